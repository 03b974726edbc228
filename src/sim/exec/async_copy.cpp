// cp.async, the bulk copies that need no tensor map, st.async and red.async, and the groups that track copies.
#include <algorithm>
#include <cstring>

#include "sim/access.hpp"
#include "sim/exec/families.hpp"
#include "sim/exec/memory_modifiers.hpp"
#include "sim/exec/payload.hpp"
#include "sim/exec/transfer.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

using event::Group;
using event::Piece;
using event::Space;
using Kind = event::Copy::Kind;

constexpr unsigned bulk_alignment = 16;

struct ThreadCopy {
  Address to, from;
  std::uint32_t bytes = 0;
  Register source_bytes;  // the rest are filled with zeros
  Register ignores_source;

  void operator()(Warp& warp) const {
    AsyncCopy copy{Kind::cp_async, Space::global, Space::shared};
    copy.pieces.reserve(2 * warp_size);
    for (const unsigned lane : LanesOf{warp.active}) {
      const std::uint64_t target = resolve_in(Space::shared, warp, to, lane, bytes);
      const std::uint32_t read =
          warp.read<bool>(ignores_source, lane) ? 0 : warp.read<std::uint32_t>(source_bytes, lane);
      if (read > bytes) {
        warp.fault(event::Fault::Kind::trap, lane,
                   text("the source size is {}, but the copy is of {} bytes", read, bytes));
      }
      if (read > 0) copy.pieces.push_back({resolve_in(Space::global, warp, from, lane, bytes), target, read, lane});
      if (read < bytes) copy.pieces.push_back({Piece::no_source, target + read, bytes - read, lane});
    }
    copy.perform(warp, warp.active);
  }
};

// cp.async.{ca,cg}.shared.global{.hints} [to], [from], size{, source size or ignore}{, policy}
void decode_copy(Decoder& d) {
  const bool global_level_only = d.choice({"ca", "cg"}) == 1;
  const auto [to_space, from_space] = take_copy_spaces(d);
  if (from_space != Address::Space::global) d.malformed("it copies from .global to .shared");
  ThreadCopy copy;
  copy.to = d.address(to_space);
  copy.from = d.address(from_space);
  const std::int64_t bytes = d.immediate();
  if (bytes != 16 && (global_level_only || (bytes != 4 && bytes != 8))) {
    d.malformed("the size must be 16, or with .ca 4 or 8");
  }
  copy.bytes = bytes;
  copy.source_bytes = d.constant(bytes);
  const bool has_policy = d.flag("L2::cache_hint");
  if (d.operands_left() > (has_policy ? 1 : 0)) {
    if (d.next_is_predicate()) {
      copy.ignores_source = d.source(Type::pred);
    } else {
      copy.source_bytes = d.source(Type::u32);
    }
  }
  if (has_policy) d.source(Type::b64);
  take_cache_hints(d);
  d.emit(copy);
}

void emit_commit(Decoder& d, Group group) {
  d.emit([=](Warp& warp) {
    if (warp.observer() != nullptr) warp.observer()->commit_group(warp.lanes(), group);
  });
}

// Copies are done when they are issued, so a wait matters only to observers.
void emit_wait(Decoder& d, Group group, bool commits) {
  const bool reads_only = group == Group::bulk && d.flag("read");
  const std::int64_t pending = commits ? 0 : d.immediate();
  if (pending < 0) d.malformed("the number of groups must not be negative");
  d.emit([=](Warp& warp) {
    if (warp.observer() == nullptr) return;
    if (commits) warp.observer()->commit_group(warp.lanes(), group);
    warp.observer()->wait_group(warp.lanes(), group, std::min<std::int64_t>(pending, INT32_MAX), reads_only);
  });
}

// cp.async.bulk.to.from.completion{.multicast::cluster}{.hint} [to], [from], size{, [mbarrier]}{, mask}{, policy}
// cp.reduce.async.bulk is the same with .op.type.
void decode_bulk_copy(Decoder& d, std::optional<Reduction> reduction) {
  const auto spaces = take_copy_spaces(d);
  const Address to = d.address(spaces.first), from = d.address(spaces.second);
  const Register size = d.source(Type::u32);
  Completion completion(d, to.space);
  completion.take_multicast(d);
  take_cache_hints(d);
  d.emit([=](Warp& warp) {
    AsyncCopy copy{Kind::bulk, event_space(from.space), event_space(to.space), reduction};
    if (reduction && copy.to == Space::global && !warp.take_turn()) return;
    for (const unsigned lane : LanesOf{warp.active}) {
      const auto bytes = warp.read<std::uint32_t>(size, lane);
      if (bytes % bulk_alignment != 0) {
        warp.fault(event::Fault::Kind::misaligned, lane, text("the size is {}; it must be a multiple of 16", bytes));
      }
      if (bytes == 0) continue;
      copy.pieces = {{resolve_in(copy.from, warp, from, lane, bulk_alignment),
                      resolve_in(copy.to, warp, to, lane, bulk_alignment), bytes, lane}};
      if (!completion.deliver(warp, lane, copy)) return;
    }
  });
}

Reduction take_async_reduction(Decoder& d) {
  const Reduction reduction = Reduction::take(d);
  if (reduction.operation >= Reduction::Operation::exch) d.malformed("it has no such operation");
  return reduction;
}

// cp.async.bulk.prefetch.L2.global{.hint} [a], size{, policy}
void decode_bulk_prefetch(Decoder& d) {
  d.require("L2");
  d.address(d.space());
  d.source(Type::u32);
  take_cache_hints(d);
  d.emit_nothing();
}

// st.async{.weak}{.shared::cluster}.mbarrier::complete_tx::bytes{.vec}.type [a], b, [mbarrier]
// red.async.relaxed.cluster{.shared::cluster}.mbarrier::complete_tx::bytes.op.type [a], b, [mbarrier]
void decode_async_store(Decoder& d) {
  d.optional_choice({"weak", "relaxed"});
  d.flag("cluster");
  const Address::Space space = d.flag("shared::cluster") ? Address::Space::shared_cluster : Address::Space::generic;
  const std::optional<Reduction> reduction = d.name() == "red" ? std::optional(take_async_reduction(d)) : std::nullopt;
  const unsigned count = take_vector_length(d);
  const Address to = d.address(space);
  const Payload payload = Payload::source(d, reduction ? reduction->type : d.type(), count);
  const Completion completion(d, space);
  d.emit([=](Warp& warp) {
    const PayloadBuffer values(payload.bytes());
    payload.store(warp, values.lanes);
    AsyncCopy copy{Kind::st_async, Space::shared, Space::shared, reduction};
    for (const unsigned lane : LanesOf{warp.active}) {
      const std::uint64_t target = resolve_in(Space::shared, warp, to, lane, payload.bytes());
      copy.pieces = {{Piece::no_source, target, payload.bytes(), lane}};
      std::memcpy(&copy.fill[target % copy.fill.size()], values.lanes[lane], payload.bytes());
      if (!completion.deliver(warp, lane, copy)) return;
    }
  });
}

}  // namespace

Opcodes async_copy_opcodes() {
  return {{"cp.async", decode_copy},
          {"cp.async.commit_group", [](Decoder& d) { emit_commit(d, Group::cp_async); }},
          {"cp.async.wait_group", [](Decoder& d) { emit_wait(d, Group::cp_async, /*commits=*/false); }},
          {"cp.async.wait_all", [](Decoder& d) { emit_wait(d, Group::cp_async, /*commits=*/true); }},
          {"cp.async.bulk", [](Decoder& d) { decode_bulk_copy(d, std::nullopt); }},
          {"cp.reduce.async.bulk", [](Decoder& d) { decode_bulk_copy(d, take_async_reduction(d)); }},
          {"cp.async.bulk.commit_group", [](Decoder& d) { emit_commit(d, Group::bulk); }},
          {"cp.async.bulk.wait_group", [](Decoder& d) { emit_wait(d, Group::bulk, /*commits=*/false); }},
          {"cp.async.bulk.prefetch", decode_bulk_prefetch},
          {"st.async", decode_async_store},
          {"red.async", decode_async_store}};
}

}  // namespace stile::sim
