// ld, ldu and st, and the instructions that only advise the caches.
#include "sim/access.hpp"
#include "sim/exec/families.hpp"
#include "sim/exec/memory_modifiers.hpp"
#include "sim/exec/payload.hpp"

namespace stile::sim {
namespace {

using event::Order;

Access take_access(Decoder& d, event::Access::Kind kind) {
  Access access;
  access.kind = kind;
  access.order = take_order(d, Order::weak);
  access.scope = take_scope(d, event::Scope::gpu);
  if (d.optional_choice({"volatile", "mmio", "cv"})) {
    access.order = Order::relaxed;
    access.scope = event::Scope::system;
  }
  return access;
}

// ld{.weak,.volatile,.relaxed,.acquire}{.scope}{.space}{.nc}{.cop}{.hints}{.vec}.type d, [a]{, policy}
void decode_load(Decoder& d) {
  Access access = take_access(d, event::Access::Kind::load);
  d.flag("nc");
  d.optional_choice({"ca", "cg", "cs", "lu"});
  const unsigned count = take_vector_length(d);
  const Payload payload = Payload::destination(d, d.type(), count);
  access.address = d.address(d.space());
  access.bytes = payload.bytes();
  take_cache_hints(d);
  d.flow(Flow::memory);
  d.emit([=](Warp& warp) {
    const Located from(warp, access, warp.active);
    if (!from.in_order(warp, access)) return;
    if (access.order != Order::weak) from.poll(warp);
    from.report(warp, access);
    payload.load(warp, from.host);
  });
}

// st{.weak,.volatile,.relaxed,.release}{.scope}{.space}{.cop}{.hints}{.vec}.type [a], b{, policy}
void decode_store(Decoder& d) {
  Access access = take_access(d, event::Access::Kind::store);
  d.optional_choice({"wb", "cg", "cs", "wt"});
  const unsigned count = take_vector_length(d);
  access.address = d.address(d.space());
  const Payload payload = Payload::source(d, d.type(), count);
  access.bytes = payload.bytes();
  take_cache_hints(d);
  emit_store(d, access, payload);
}

// prefetch{.space}{.L1,.L2,.tensormap} [a]. As on the card, a bad address does no harm.
void decode_prefetch(Decoder& d) {
  d.choice({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
  d.address(d.space());
  d.emit_nothing();
}

// applypriority{.global}.L2::evict_normal [a], 128 and discard{.global}.L2 [a], 128
void decode_line_advice(Decoder& d) {
  d.choice({"L2", "L2::evict_normal"});
  d.address(d.space());
  d.immediate();
  d.emit_nothing();
}

// createpolicy.fractional.primary{.secondary}.b64 d{, fraction}
// createpolicy.range{.global}.primary{.secondary}.b64 d, [a], primary_size, total_size
// createpolicy.cvt.L2.b64 d, property
void decode_create_policy(Decoder& d) {
  enum Form { fractional, range, converted };
  const unsigned form = d.choice({"fractional", "range", "cvt"});
  d.choice({"L2", "L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"});
  d.optional_choice({"L2::evict_first", "L2::evict_unchanged"});
  const Register out = d.destination(d.type({Type::b64}));
  if (form == fractional && d.operands_left() > 0) d.source(Type::f32);
  if (form == converted) d.source(Type::b64);
  if (form == range) {
    d.address(d.space());
    d.source(Type::b32);
    d.source(Type::b32);
  }
  d.lanewise([] { return std::uint64_t{0}; }, out);
}

}  // namespace

Opcodes load_store_opcodes() {
  return {{"ld", decode_load},
          {"ldu", decode_load},
          {"st", decode_store},
          {"prefetch", decode_prefetch},
          {"prefetchu", decode_prefetch},
          {"applypriority", decode_line_advice},
          {"discard", decode_line_advice},
          {"createpolicy", decode_create_policy}};
}

}  // namespace stile::sim
