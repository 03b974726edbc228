#include "sim/check/array_check.hpp"

namespace stile::sim::check {
namespace {

bool leaves(const Placed* array, std::uint64_t address, std::uint64_t bytes) {
  const std::uint64_t offset = offset_of(address);
  return array != nullptr && (offset < array->address || offset + bytes > array->address + array->bytes);
}

}  // namespace

void check_array(const ClusterContext& context, const event::Access& access, const InstructionFacts& facts) {
  const Placed* array = facts.arrays[0];
  if (array == nullptr || access.space != event::Space::shared) return;
  // Compilers widen a load past the end of an array, as far as its alignment allows.
  const unsigned bytes = access.kind == event::Access::Kind::load ? 1 : access.bytes;
  for (const unsigned lane : LanesOf{access.by.mask}) {
    if (!leaves(array, access.address[lane], bytes)) continue;
    const Actor actor{context.touch_of(access, facts.site), context.cluster, lane};
    return context.findings.add_overrun(actor, *array, {access.address[lane], access.bytes});
  }
}

void check_array(const ClusterContext& context, const event::Copy& copy, const InstructionFacts& facts) {
  const auto check = [&](const Placed* array, Operation operation, std::uint64_t address, const event::Piece& piece) {
    if (!leaves(array, address, piece.bytes)) return;
    const Actor actor{context.touch_of(copy, facts.site, operation), context.cluster, piece.lane};
    context.findings.add_overrun(actor, *array, {address, piece.bytes});
  };
  for (const event::Piece& piece : copy.pieces) {
    if (copy.to == event::Space::shared) check(facts.arrays[0], Operation::write, piece.to, piece);
    if (copy.from == event::Space::shared && piece.from != event::Piece::no_source) {
      check(facts.arrays[1], Operation::read, piece.from, piece);
    }
  }
}

void check_array(const ClusterContext& context, const event::Mbarrier& operation, const InstructionFacts& facts) {
  if (!leaves(facts.arrays[0], operation.address, event::Mbarrier::bytes)) return;
  context.findings.add_overrun(context.actor(context.touch_of(operation, facts.site)), *facts.arrays[0],
                               {operation.address, event::Mbarrier::bytes});
}

}  // namespace stile::sim::check
