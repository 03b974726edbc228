// The rules of opcodes.hpp.
#include <algorithm>
#include <numeric>

#include "stile/error.hpp"
#include "support/text.hpp"
#include "tile/ir/kinds.hpp"
#include "tile/ir/op_check.hpp"

namespace stile::tile {
namespace {

bool in_registers(const Type& type) { return type.kind == Type::Kind::number || type.is_pointer(); }
bool is_index(const Type& type) { return type.is_integer() && type.is_scalar(); }

bool are_dealt(const Values& values, std::size_t pack) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i]->type != values[i - i % pack]->type) return false;
  }
  return values.size() % pack == 0;
}

Shape without(Shape shape, int axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

void check_source(const OpCheck& c) {
  using enum Opcode;
  c.counts(0, 1);
  const Type& type = c.result();
  if (c.op.code == constant) {
    c.that(in_registers(type), "a result of numbers or pointers");
    type.is_real() ? void(c.op.attributes.real("value")) : void(c.op.attributes.integer("value"));
  } else if (c.op.code == range) {
    c.op.attributes.integer("start");
    c.that(type.is_integer() && type.rank() == 1, "a result of integers along one axis");
  } else {
    c.axis(3);
    c.gives({DType::int32});
  }
}

void check_shape_change(const OpCheck& c) {
  using enum Opcode;
  const Opcode code = c.op.code;
  c.counts(code == join || code == gather ? 2 : 1, code == split ? 2 : 1);
  const Type& from = c.operand(0);
  c.that(in_registers(from), "numbers or pointers");
  Shape shape = from.shape;
  if (code == splat) {
    c.that(from.is_scalar(), "a scalar");
    shape = c.result().shape;
  } else if (code == expand_dims) {
    shape.insert(shape.begin() + c.axis(from.rank() + 1), 1);
  } else if (code == broadcast) {
    shape = c.result().shape;
    c.that(std::ranges::equal(from.shape, shape, [](int old, int wanted) { return old == 1 || old == wanted; }),
           "the same rank, and only extents of 1 to change");
  } else if (code == reshape) {
    c.that(from.elements() == c.result().elements(), "the same number of elements");
    shape = c.result().shape;
  } else if (code == transpose) {
    const std::vector<int>& order = c.op.attributes.list("order");
    std::iota(shape.begin(), shape.end(), 0);
    c.that(std::ranges::is_permutation(order, shape), "an order that names each axis once");
    std::ranges::transform(order, shape.begin(), [&](int axis) { return from.shape[axis]; });
  } else if (code == join) {
    c.that(c.operand(1) == from, "operands of one type");
    shape.push_back(2);
  } else if (code == split) {
    c.that(!from.is_scalar() && shape.back() == 2, "a last extent of 2");
    shape.pop_back();
    c.gives(from.with_shape(shape), 1);
  } else if (code == gather) {
    const int axis = c.axis(from.rank());
    shape = c.operand(1).shape;
    c.that(c.operand(1).is_integer() && shape.size() == from.shape.size() &&
               without(shape, axis) == without(from.shape, axis),
           "integer indices, whose shape differs only along the axis");
  } else {
    c.op.attributes.text("layout");
  }
  c.gives(from.with_shape(shape));
}

void check_arithmetic(const OpCheck& c, std::size_t operands) {
  using enum Opcode;
  c.counts(operands, 1);
  const Opcode code = c.op.code;
  const Type& type = c.operand(0);
  for (std::size_t i = 1; i < operands; ++i) c.that(c.operand(i) == type, "operands of one type");
  if (is_comparison(code)) return c.gives(type.with_element(DType::boolean));
  if (code >= bit_and && code <= bit_xor) {
    c.that(is_whole(type), "integers or bool");
  } else if (code == shift_left || code == shift_right || code == multiply_high) {
    c.that(type.is_integer(), "integers");
  } else if (code == math) {
    c.op.attributes.text("function");
    c.that(type.is_real() && size_of(type.element) >= 4, "float32 or float64");
  } else {
    c.that(type.is_integer() || type.is_real(), "integers or reals");
  }
  c.gives(type);
}

void check_elementwise(const OpCheck& c) {
  using enum Opcode;
  const Attributes& attributes = c.op.attributes;
  c.that(!c.op.results.empty(), "a result");
  for (const Values* values : {&c.op.operands, &c.op.results}) {
    for (const Value* value : *values) {
      c.that(in_registers(value->type) && value->type.shape == c.result().shape, "numbers or pointers of one shape");
    }
  }
  switch (c.op.code) {
    case negate:
    case absolute: return check_arithmetic(c, 1);
    case fma: return check_arithmetic(c, 3);
    case math: return check_arithmetic(c, std::clamp<std::size_t>(c.op.operands.size(), 1, 4));
    case select:
      c.counts(3, 1);
      c.that(c.operand(0).is_bool() && c.operand(1) == c.operand(2), "a bool, then two operands of one type");
      return c.gives(c.operand(1));
    case convert: c.counts(1, 1); return c.that(!c.operand(0).is_pointer() && !c.result().is_pointer(), "numbers");
    case bitcast:
      c.counts(1, 1);
      return c.that(
          c.operand(0).element_bytes() == c.result().element_bytes() && c.operand(0).is_bool() == c.result().is_bool(),
          "types of one size");
    case pointer_add:
      c.counts(2, 1);
      c.that(c.operand(0).is_pointer() && c.operand(1).is_integer(), "pointers and integers");
      return c.gives(c.operand(0));
    case assembly:
      c.counts(0, any_count, any_count);
      attributes.text("text");
      attributes.text("constraints");
      c.that(attributes.integer("pack") >= 1 && attributes.integer("pack") <= 64, "a pack from 1 to 64");
      if (!attributes.flag("dealt")) return;
      return c.that(
          are_dealt(c.op.operands, attributes.integer("pack")) && are_dealt(c.op.results, attributes.integer("pack")),
          "operands and results in whole packs of one type");
    case hint:
      c.counts(1, 1);
      for (const char* promise : {"multiple_of", "contiguous", "constant"}) {
        if (!attributes.find(promise)) continue;
        const std::vector<int>& values = attributes.list(promise);
        c.that(std::ssize(values) == std::max(1, c.result().rank()) && *std::ranges::min_element(values) > 0,
               "one positive number for each axis");
      }
      return c.gives(c.operand(0));
    default: return check_arithmetic(c, 2);
  }
}

void check_pointer_access(const OpCheck& c) {
  using enum Opcode;
  const Opcode code = c.op.code;
  c.counts(code == load ? 1 : code == compare_and_swap ? 3 : 2, 3, code == store ? 0 : 1);
  c.that(c.operand(0).is_pointer(), "pointers");
  const Type values = c.operand(0).with_element(c.operand(0).element);
  const std::size_t mask = code == load ? 1 : code == compare_and_swap ? any_count : 2;
  for (std::size_t i = 1; i < c.op.operands.size(); ++i) {
    if (i == mask) {
      c.that(c.operand(i) == values.with_element(DType::boolean), "a mask of bool, in the pointers' shape");
    } else {
      c.that(c.operand(i) == values, "values of the pointers' shape and element type");
    }
  }
  if (code != store) c.gives(values);
  if (code == atomic) c.one_of("operation", {"add", "min", "max", "and", "or", "xor", "exch"});
  if (code == atomic || code == compare_and_swap) {
    c.one_of("order", {"relaxed", "acquire", "release", "acq_rel"});
    c.one_of("scope", {"cta", "cluster", "gpu", "sys"});
  } else {
    c.one_of("cache", {"ca", "cg", "cv", "cs", "wb", "wt"}, false);
    c.one_of("eviction", {"evict_first", "evict_last", "evict_normal"}, false);
  }
}

void check_tile_access(const OpCheck& c) {
  using enum Opcode;
  const bool loads = c.op.code == load_tile;
  c.counts(4, any_count, loads ? 1 : 0);
  const Type& tile = loads ? c.result() : c.op.operands.back()->type;
  const std::size_t indices = 3 * tile.shape.size();
  c.that(c.op.operands.size() == indices + (loads ? 1 : 2), "an extent, a stride and an origin for each axis");
  c.that(tile.kind == Type::Kind::number && c.operand(0) == Type{tile.element, {}, Type::Kind::pointer},
         "one pointer to the tile's element type");
  for (std::size_t i = 1; i <= indices; ++i) c.that(is_index(c.operand(i)), "integer scalars after the pointer");
  for (const int axis : c.op.attributes.list("checked")) c.that(axis >= 0 && axis < tile.rank(), "axes of the tile");
  c.one_of("operation", {"add", "min", "max", "and", "or", "xor"}, false);
}

void check_combining(const OpCheck& c) {
  using enum Opcode;
  const std::size_t count = c.op.operands.size();
  c.counts(1, any_count, count, 1);
  const Shape& shape = c.operand(0).shape;
  const int axis = c.axis(c.operand(0).rank());
  const Block& block = c.op.blocks[0];
  c.that(block.arguments.size() == 2 * count && block.results.size() == count,
         "a block that takes two scalars for each operand and gives one");
  for (std::size_t i = 0; i < count; ++i) {
    const Type scalar = c.operand(i).with_shape({});
    c.that(in_registers(scalar) && c.operand(i).shape == shape, "operands of one shape");
    c.that(block.arguments[i]->type == scalar && block.arguments[count + i]->type == scalar &&
               block.results[i]->type == scalar,
           "a block that takes and gives scalars of the operands' types");
    c.gives(scalar.with_shape(c.op.code == reduce ? without(shape, axis) : shape), i);
  }
  walk(block, [&](const Op& inner) {
    c.that(effect_of(inner.code) != Effect::reads && effect_of(inner.code) != Effect::writes &&
               std::ranges::all_of(inner.results, [](const Value* value) { return value->type.is_scalar(); }),
           "a block that only computes with scalars");
  });
}

void check_dot(const OpCheck& c) {
  c.counts(3, 1);
  check_product_shapes(c);
  c.that(c.operand(0).kind == Type::Kind::number && c.operand(1).kind == Type::Kind::number, "numbers");
  c.one_of("precision", {"ieee", "tf32", "tf32x3"}, false);
}

void check_control(const OpCheck& c) {
  using enum Opcode;
  const Op& op = c.op;
  const Type condition{DType::boolean};
  if (op.code == branch) {
    c.counts(1, 1, any_count, 2);
    c.that(c.operand(0) == condition, "one bool");
    for (const Block& block : op.blocks) {
      c.same_types(block.arguments, {}, "block arguments");
      c.same_types(block.results, op.results, "block results");
    }
    return;
  }
  const std::size_t bounds = op.code == for_loop ? 3 : 0;
  c.counts(bounds, any_count, any_count, op.code == for_loop ? 1 : 2);
  Values carried(op.operands.begin() + bounds, op.operands.end());
  c.same_types(op.results, carried, "results");
  c.same_types(op.blocks.back().results, carried, "block results");
  if (op.code == for_loop) {
    c.that(is_index(c.operand(0)) && c.operand(1) == c.operand(0) && c.operand(2) == c.operand(0),
           "a start, an end and a step of one integer type");
    carried.insert(carried.begin(), op.operands[0]);
  } else {
    c.that(op.blocks[0].results.size() == 1 && op.blocks[0].results[0]->type == condition,
           "a test that gives one bool");
  }
  for (const Block& block : op.blocks) c.same_types(block.arguments, carried, "block arguments");
}

void check_op(const OpCheck& c) {
  using enum Opcode;
  if (effect_of(c.op.code) == Effect::elementwise) return check_elementwise(c);
  switch (c.op.code) {
    case constant:
    case program_id:
    case program_count:
    case range: return check_source(c);
    case load:
    case store:
    case atomic:
    case compare_and_swap: return check_pointer_access(c);
    case load_tile:
    case store_tile: return check_tile_access(c);
    case reduce:
    case scan: return check_combining(c);
    case dot: return check_dot(c);
    case for_loop:
    case while_loop:
    case branch: return check_control(c);
    case exit:
    case synchronize: return c.counts(0, 0);
    case print: c.op.attributes.text("prefix"); return c.counts(0, any_count, 0);
    case require:
      c.counts(1, 0);
      c.op.attributes.text("message");
      return c.that(c.operand(0).is_bool(), "bool");
    case histogram:
      c.counts(1, 1);
      return c.that(c.operand(0).rank() == 1 && c.result().rank() == 1 &&
                        c.operand(0).with_shape({}) == Type{DType::int32} &&
                        c.result().with_shape({}) == Type{DType::int32},
                    "int32 on one axis, and a result of the same kind");
    case splat:
    case expand_dims:
    case broadcast:
    case reshape:
    case transpose:
    case join:
    case split:
    case gather:
    case pin: return check_shape_change(c);
    default: check_explicit_op(c);
  }
}

void check_size(const Type& type) {
  std::int64_t elements = 1;
  for (const int extent : type.shape) elements = extent < 1 ? 0 : std::min<std::int64_t>(elements * extent, 1LL << 31);
  if (type.rank() > max_rank || elements < 1 || elements > max_elements) {
    fail<CompileError>("a tile is {}; it may have {} axes of positive extent and {} elements at most", to_string(type),
                       max_rank, max_elements);
  }
}

class Verifier {
 public:
  explicit Verifier(const Function& function) : in_scope_(function.value_count()) {}

  void check_block(const Block& block, const Location* location) {
    at(location, [&] { define(block.arguments); });
    for (const Op* op : block.ops) {
      for (const Block& inner : op->blocks) check_block(inner, op->location);
      at(op->location, [&] {
        use(op->operands);
        define(op->results);
        check_op({*op});
      });
    }
    at(location, [&] { use(block.results); });
    for (const Value* argument : block.arguments) in_scope_[argument->id] = nullptr;
    for (const Op* op : block.ops) {
      for (const Value* result : op->results) in_scope_[result->id] = nullptr;
    }
  }

 private:
  template <class Check>
  static void at(const Location* location, const Check& check) {
    try {
      check();
    } catch (const CompileError& error) {
      fail_at(location, error.what());
    }
  }

  void define(const Values& values) {
    for (const Value* value : values) {
      check_size(value->type);
      in_scope_.at(value->id) = value;
    }
  }

  void use(const Values& values) const {
    for (const Value* value : values) {
      if (value && value->id < std::ssize(in_scope_) && in_scope_[value->id] == value) continue;
      fail<CompileError>("a value is used outside the block that defines it");
    }
  }

  std::vector<const Value*> in_scope_;
};

}  // namespace

void check_product_shapes(const OpCheck& c) {
  const Type &a = c.operand(0), &b = c.operand(1), &sum = c.operand(2);
  const int rank = a.rank();
  c.that((rank == 2 || rank == 3) && b.rank() == rank && sum.rank() == rank, "tiles that all have two axes, or three");
  c.that(sum.is_integer() || sum.is_real(), "a sum of numbers");
  c.that(a.shape[rank - 1] == b.shape[rank - 2] && sum.shape[rank - 2] == a.shape[rank - 2] &&
             sum.shape[rank - 1] == b.shape[rank - 1] &&
             (rank == 2 || (a.shape[0] == b.shape[0] && a.shape[0] == sum.shape[0])),
         "the shapes (m, k), (k, n) and (m, n)");
  c.gives(sum);
}

void verify(const Function& function) {
  for (const Value* parameter : function.body().arguments) {
    if (parameter->type.is_scalar() && in_registers(parameter->type)) continue;
    fail<CompileError>("{}: the parameter {} is {}; it must be one number or one pointer", function.name(),
                       parameter->name, to_string(parameter->type));
  }
  if (!function.body().results.empty()) fail<CompileError>("{}: a kernel returns nothing", function.name());
  Verifier(function).check_block(function.body(), nullptr);
}

}  // namespace stile::tile
