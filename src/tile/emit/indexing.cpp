// The ops whose data says where in shared memory to go.
#include "tile/emit/numbers.hpp"
#include "tile/emit/ops.hpp"
#include "tile/emit/shared_tiles.hpp"
#include "tile/layouts/shared_plan.hpp"

namespace stile::tile {

// An index outside the axis gives 0.
Operands gather(Emitter& emitter, const Op& op, const Distribution& wanted) {
  Ptx& ptx = emitter.ptx;
  const Type& type = op.operands[0]->type;
  const int axis = static_cast<int>(op.attributes.integer("axis")), bytes = type.element_bytes();
  const Distribution source = emitter.distribution(op.operands[0]);
  const Operands stored = to_stored(ptx, emitter.get(op.operands[0], source), type);
  const Operands indices =
      convert(ptx, 0, emitter.get(op.operands[1], wanted), op.operands[1]->type.element, DType::int32);

  const SwizzledLayout layout = compact_layout(type.shape, type.rank() - 1);
  const SharedBuffer buffer = emitter.memory.allocate(allocated_bytes(layout, bytes));
  emitter.memory.access(buffer, Access::write);
  store_shared(emitter, stored, source, buffer.address, layout, bytes);
  emitter.memory.access(buffer, Access::read);
  Operands results;
  for (int value = 0; value < wanted.values(); ++value) {
    Operand address = buffer.address;
    for (int other = 0; other < type.rank(); ++other) {
      const Operand at = other == axis ? indices[value] : emitter.coordinate(wanted, value, other);
      address = ptx.add(address, ptx.multiply(at, layout.layout.leaf(other).stride * bytes));
    }
    const Operand guard = ptx.bit_and(emitter.is_inside(wanted, value),
                                      ptx.compare("lt.u32", indices[value], immediate(type.shape[axis])));
    results.push_back(load_vector(ptx, "ld.shared", address, {immediate(0, stored[0].width)}, bytes, guard)[0]);
  }
  return from_stored(ptx, results, type);
}

Operands histogram(Emitter& emitter, const Op& op, const Distribution& wanted) {
  constexpr int bytes = 4;
  Ptx& ptx = emitter.ptx;
  const Shape& bins = wanted.shape();
  const Distribution source = emitter.distribution(op.operands[0]);
  const Operands values = emitter.get(op.operands[0], source);

  const SwizzledLayout layout = compact_layout(bins, 0);
  const SharedBuffer counts = emitter.memory.allocate(allocated_bytes(layout, bytes));
  emitter.memory.access(counts, Access::write);
  store_shared(emitter, Operands(wanted.values(), immediate(0)), wanted, counts.address, layout, bytes);
  emitter.memory.access(counts, Access::update);
  for (int value = 0; value < source.values(); ++value) {
    const Operand exists = ptx.bit_and(emitter.is_owner(source), emitter.is_inside(source, value));
    ptx.emit("red.shared.add.u32 [$0], 1", {}, {ptx.add(counts.address, ptx.multiply(values[value], bytes))},
             ptx.bit_and(exists, ptx.compare("lt.u32", values[value], immediate(bins[0]))));
  }
  emitter.memory.access(counts, Access::read);
  return load_shared(emitter, wanted, counts.address, layout, bytes);
}

}  // namespace stile::tile
