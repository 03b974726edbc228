// The modifiers that the memory instructions share.
#pragma once

#include <optional>

#include "sim/decoder.hpp"
#include "sim/observer.hpp"

namespace stile::sim {

// .weak, .relaxed, .acquire, .release, .acq_rel or .sc.
inline event::Order take_order(Decoder& d, event::Order otherwise) {
  const std::optional<unsigned> index = d.optional_choice({"weak", "relaxed", "acquire", "release", "acq_rel", "sc"});
  return index ? static_cast<event::Order>(*index) : otherwise;
}

inline event::Scope take_scope(Decoder& d, event::Scope otherwise) {
  const std::optional<unsigned> index = d.optional_choice({"cta", "cluster", "gpu", "sys"});
  return index ? static_cast<event::Scope>(*index) : otherwise;
}

// 1 with no .v2, .v4 or .v8.
inline unsigned take_vector_length(Decoder& d) {
  const std::optional<unsigned> index = d.optional_choice({"v2", "v4", "v8"});
  return index ? 2 << *index : 1;
}

// The simulator has no caches, so these change nothing. Call it last: it takes the operand of .L2::cache_hint.
inline void take_cache_hints(Decoder& d) {
  d.optional_choice(
      {"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  d.optional_choice({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  d.optional_choice({"L2::64B", "L2::128B", "L2::256B"});
  if (d.flag("L2::cache_hint") && d.operands_left() > 0) d.source(Type::b64);
}

}  // namespace stile::sim
