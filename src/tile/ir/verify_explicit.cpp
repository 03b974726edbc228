// The verifier's rules for the ops of the explicit level.
#include <algorithm>
#include <unordered_set>

#include "stile/layout/swizzle.hpp"
#include "support/text.hpp"
#include "tile/ir/kinds.hpp"
#include "tile/ir/op_check.hpp"
#include "tile/tensor/product.hpp"
#include "tile/tensor/shared_types.hpp"

namespace stile::tile {
namespace {

using Kind = Type::Kind;

void check_range(const OpCheck& c, std::string_view attribute, std::int64_t least, std::int64_t most) {
  const std::int64_t number = c.op.attributes.integer(attribute);
  c.that(number >= least && number <= most, text("{} from {} to {}, not {}", attribute, least, most, number));
}

void check_shared(const OpCheck& c, const Type& tile) {
  c.that(tile.kind == Kind::shared && tile.element != DType::boolean, "a tile of numbers in shared memory");
  shared_type(tile.element, tile.shape, layout_of(tile));
}

Type loaded_type(const Type& tile) { return {tile.element, tile.shape}; }
void check_condition(const OpCheck& c, std::size_t i) { c.that(c.operand(i) == Type{DType::boolean}, "one bool"); }

void check_barrier(const OpCheck& c, std::size_t i) {
  c.that(c.operand(i).kind == Kind::barrier && c.operand(i).is_scalar(), "one barrier");
}

void check_memory(const OpCheck& c) {
  const Opcode code = c.op.code;
  if (code == Opcode::allocate_shared) {
    c.counts(0, 1);
    if (c.result().kind != Kind::barrier) check_shared(c, c.result());
    check_range(c, "bytes", span_bytes(c.result()), 1 << 24);
    return check_range(c, "alignment", barrier_bytes, 1024);
  }
  c.counts(code == Opcode::index_shared ? 2 : 1, code == Opcode::free_shared ? 0 : 1);
  if (code == Opcode::free_shared) {
    const Op* source = c.op.operands[0]->definition;
    return c.that(source != nullptr && source->code == Opcode::allocate_shared, "the result of allocate_shared");
  }
  if (code != Opcode::index_shared || c.operand(0).kind != Kind::barrier) check_shared(c, c.operand(0));
  if (code == Opcode::index_shared) {
    c.that(!c.operand(0).is_scalar() && c.operand(1) == Type{DType::int32}, "a first axis, and one int32");
    c.gives(indexed_type(c.operand(0)));
  } else if (code == Opcode::view_shared) {
    check_shared(c, c.result());
    c.that(span_bytes(c.result()) <= span_bytes(c.operand(0)), "a view that lies inside the tile");
  } else {
    c.gives(loaded_type(c.operand(0)));
  }
}

void check_store(const OpCheck& c) {
  c.counts(2, 0);
  const Type &tile = c.operand(0), &values = c.operand(1);
  check_shared(c, tile);
  if (!c.op.attributes.find("origin"))
    return c.that(values == loaded_type(tile), "values of the tile's type and shape");
  const std::vector<int>& origin = c.op.attributes.list("origin");
  bool fits = values == loaded_type(tile).with_shape(values.shape) && values.rank() == tile.rank() &&
              std::ssize(origin) == tile.rank();
  for (int axis = 0; fits && axis < tile.rank(); ++axis) {
    fits = origin[axis] >= 0 && origin[axis] <= values.shape[axis] - tile.shape[axis];
  }
  c.that(fits, "values of the tile's type that hold all of it, counting from the origin");
}

void check_copy(const OpCheck& c) {
  const std::size_t first = c.op.code == Opcode::tma_load ? 3 : 2;
  c.counts(first + 1, c.op.code == Opcode::copy_async ? 4 : any_count, 0);
  const Type& tile = c.operand(0);
  check_shared(c, tile);
  check_condition(c, 1);
  if (c.op.code == Opcode::copy_async) {
    c.that(c.operand(2) == Type{tile.element, tile.shape, Kind::pointer}, "pointers of the tile's type and shape");
    return c.that(c.op.operands.size() == 3 || c.operand(3) == tile.with_element(DType::boolean),
                  "a mask of its shape");
  }
  if (c.op.code == Opcode::tma_load) check_barrier(c, 2);
  if (c.op.attributes.find("map")) return;
  c.that(c.operand(first) == Type{tile.element, {}, Kind::pointer}, "an array of the tile's element type");
  c.that(c.op.operands.size() == first + 1 + 3 * tile.shape.size(), "an extent, a stride and an origin for each axis");
  for (std::size_t i = first + 1; i < c.op.operands.size(); ++i) {
    c.that(c.operand(i).is_scalar() && c.operand(i).is_integer(), "integer scalars after the pointer");
  }
}

void check_mma(const OpCheck& c) {
  c.counts(3, 4, 1);
  c.one_of("unit", {"wgmma", "mma_sync", "fma"});
  const Type &a = c.operand(0), &b = c.operand(1), &sum = c.operand(2);
  check_product_shapes(c);
  if (a.kind != Kind::number) check_shared(c, a);
  check_shared(c, b);
  if (c.op.operands.size() > 3) check_condition(c, 3);
  c.that(a.element == b.element || (is_fp8(a.element) && is_fp8(b.element)), "a and b of one type");
  const DType wanted = loaded_type(b).is_real() ? DType::float32 : DType::int32;
  const bool has_instruction = sum.element == wanted && size_of(b.element) <= (wanted == DType::int32 ? 1 : 4);
  c.that(has_instruction || c.op.attributes.text("unit") == "fma",
         "a float32 sum of reals of up to 32 bits, or an int32 sum of 8-bit integers");
}

// Other threads run a role, so nothing that is held in registers can be handed to it but scalars.
void check_role(const OpCheck& c) {
  c.counts(0, 0, 0, 1);
  const Block& block = c.op.blocks[0];
  c.that(block.arguments.empty() && block.results.empty(), "a block with no arguments and no results");
  check_range(c, "warps", 1, 32);
  if (c.op.attributes.find("registers")) {
    check_range(c, "registers", 24, 256);
    c.that(c.op.attributes.integer("registers") % 8 == 0, "registers in a multiple of 8");
  }
  std::unordered_set<const Value*> own;
  walk(block, [&](const Op& op) {
    own.insert(op.results.begin(), op.results.end());
    for (const Block& inner : op.blocks) own.insert(inner.arguments.begin(), inner.arguments.end());
    for (const Value* operand : op.operands) {
      const Type& type = operand->type;
      if (type.is_scalar() || type.kind == Kind::shared || type.kind == Kind::barrier || own.contains(operand))
        continue;
      fail<CompileError>(
          "this role uses a tile of {} that was made before it; make it in the role, or pass it through "
          "shared memory",
          to_string(type));
    }
  });
}

void check(const OpCheck& c) {
  switch (c.op.code) {
    case Opcode::store_shared: return check_store(c);
    case Opcode::copy_async:
    case Opcode::tma_load:
    case Opcode::tma_store: return check_copy(c);
    case Opcode::mma: return check_mma(c);
    case Opcode::role: return check_role(c);
    case Opcode::fence_shared:
    case Opcode::commit_copies:
    case Opcode::synchronize_cluster: return c.counts(0, 0);
    case Opcode::wait:
      c.counts(0, any_count, any_count);
      c.one_of("for", {"copies", "products", "stores", "store_reads"});
      check_range(c, "pending", 0, c.op.attributes.text("for") == "products" ? 7 : 63);
      for (const Value* tile : c.op.operands)
        c.that(tile->type.kind == Kind::number && !tile->type.is_scalar(), "tiles");
      return c.same_types(c.op.results, c.op.operands, "results");
    case Opcode::barrier_init:
      c.counts(1, 0);
      if (c.op.attributes.find("arrivals")) check_range(c, "arrivals", 1, (1 << 20) - 1);
      return c.that(c.operand(0).kind == Kind::barrier, "barriers");
    case Opcode::barrier_expect: check_range(c, "bytes", 0, (1 << 20) - 1); [[fallthrough]];
    case Opcode::barrier_arrive:
      c.counts(2, 0);
      check_barrier(c, 0);
      return check_condition(c, 1);
    case Opcode::barrier_wait:
      c.counts(2, 0);
      check_barrier(c, 0);
      return c.that(c.operand(1) == Type{DType::int32}, "an int32 parity");
    default: return check_memory(c);
  }
}

}  // namespace

void check_explicit_op(const OpCheck& c) {
  try {
    check(c);
  } catch (const InvalidArgument& refusal) {
    throw CompileError(refusal.what());
  }
}

}  // namespace stile::tile
