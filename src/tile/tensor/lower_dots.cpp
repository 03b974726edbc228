#include <algorithm>
#include <unordered_set>

#include "tile/passes/facts.hpp"
#include "tile/passes/passes.hpp"
#include "tile/passes/rewriting.hpp"
#include "tile/tensor/dots.hpp"
#include "tile/tensor/product.hpp"
#include "tile/tensor/shared_types.hpp"

namespace stile::tile {
namespace {

// An operand, as some source seen through ops that cost nothing on a shared tile.
struct View {
  Value* source;
  std::vector<const Op*> steps;

  explicit View(Value* operand) : source(operand) {
    while (const Op* op = source->definition) {
      const bool regroups = (op->code == Opcode::reshape || op->code == Opcode::expand_dims) &&
                            !op->operands[0]->type.is_scalar() &&
                            without_ones(op->operands[0]->type.shape) == without_ones(source->type.shape);
      if (op->code != Opcode::transpose && !regroups) break;
      steps.insert(steps.begin(), op);
      source = op->operands[0];
    }
  }

  Type of(Type tile) const {
    for (const Op* op : steps) {
      tile = op->code == Opcode::transpose ? transposed_type(tile, op->attributes.list("order"))
                                           : reshaped_type(tile, op->result()->type.shape);
    }
    return tile;
  }
};

// The stage of a ring that a pipelined load has left in shared memory, or null.
Value* stage_of(const Value* value) {
  const Op* load = defined_by(value, Opcode::load_shared);
  return load && load->attributes.flag("staged") ? load->operands[0] : nullptr;
}

// The widest slabs along `axis` that `suit`.
std::optional<Type> widest_type(const Type& type, int axis, const std::function<bool(const Type&)>& suit) {
  for (int span_bytes = 128; span_bytes >= 16; span_bytes /= 2) {
    if (Type tile = swizzled_type(type.element, type.shape, axis, span_bytes); suit(tile)) return tile;
  }
  return std::nullopt;
}

// Visits the values from which `value` follows element by element, itself first, until `found` says yes.
bool any_input(const Value* value, const std::function<bool(const Value*)>& found) {
  std::vector<const Value*> open{value};
  std::unordered_set<const Value*> seen{value};
  while (!open.empty()) {
    const Value* next = open.back();
    open.pop_back();
    if (found(next)) return true;
    if (!next->definition || effect_of(next->definition->code) != Effect::elementwise) continue;
    for (const Value* operand : next->definition->operands) {
      if (seen.insert(operand).second) open.push_back(operand);
    }
  }
  return false;
}

class DotLowering {
 public:
  explicit DotLowering(Compilation& unit) : unit_(unit), facts_(unit), outline_(unit.function) {}

  void lower(Op& dot) {
    const Product product(dot, outline_.warps(dot, unit_.group.warps));
    for (const int operand : {0, 1}) {
      const View view(dot.operands[operand]);
      Value* tile = stage_of(view.source);
      if (!tile || !product.can_read(operand, view.of(tile->type))) {
        if (operand == 0 && is_best_in_registers(dot, product)) continue;
        tile = copy_for(dot, product, operand, view);
      }
      const Insertion at = Insertion::before(unit_.function, outline_.block_of(dot), dot);
      dot.operands[operand] = view_shared(at, tile, view.of(tile->type));
    }
    dot.code = Opcode::mma;
    dot.attributes.set("automatic", 1);
  }

  void finish() {
    std::unordered_set<const Op*> published;
    for (const Copy& copy : copies_) {
      Block& block = outline_.block_of(*copy.first);
      if (published.insert(copy.first).second) {
        const Insertion at = Insertion::before(unit_.function, block, *copy.first);
        const auto needs_fence = [&](const Copy& other) { return other.first == copy.first && other.is_for_wgmma; };
        if (std::ranges::any_of(copies_, needs_fence)) at.op(Opcode::fence_shared, {});
        at.op(Opcode::synchronize, {});
      }
      Insertion::after(unit_.function, block, *copy.last).op(Opcode::free_shared, {copy.tile});
    }
  }

 private:
  // A tile in shared memory, from before the dot or loop `first` until after `last`, which is in the same block.
  struct Copy {
    const Value* source;
    Value* tile;
    const Op *first, *last;
    bool is_for_wgmma;
  };

  // Threads that compute a from a sum, or from a stage, can do so in the very places where the product wants it.
  bool is_best_in_registers(Op& dot, const Product& product) const {
    const Value* a = dot.operands[0];
    if (product.unit == Product::Unit::fma || &outline_.outermost_loop(dot, a) != &dot) return false;
    return any_input(a, [&](const Value* input) {
      return stage_of(input) != nullptr || (defined_by(input, Opcode::mma) && product.grid[2] == 1);
    });
  }

  // The axis along which threads will hold neighbours, so that they can store vectors.
  int held_axis(const Value* value) const {
    int axis = -1;
    any_input(value, [&](const Value* input) {
      if (const Value* stage = stage_of(input)) axis = contiguous_axis(stage->type);
      if (const Op* load = defined_by(input, Opcode::load)) axis = facts_.contiguous_axis(load->operands[0]);
      if (const Op* load = defined_by(input, Opcode::load_tile)) {
        const int rank = input->type.rank();
        for (int i = 0; i < rank; ++i) axis = integer_constant(load->operands[1 + rank + i]) == 1 ? i : axis;
      }
      return axis >= 0;
    });
    return axis >= 0 ? axis : value->type.rank() - 1;
  }

  Value* copy_for(Op& dot, const Product& product, int operand, const View& view) {
    const auto suit = [&](const Type& tile) { return product.can_read(operand, view.of(tile)); };
    const Op& user = outline_.outermost_loop(dot, view.source);
    Block& block = outline_.block_of(user);
    const bool is_for_wgmma = product.unit == Product::Unit::wgmma;
    for (Copy& copy : copies_) {
      if (copy.source != view.source || &outline_.block_of(*copy.first) != &block || !suit(copy.tile->type)) continue;
      copy.last = &user;
      copy.is_for_wgmma |= is_for_wgmma;
      return copy.tile;
    }
    const Type& type = view.source->type;
    std::optional<Type> layout = widest_type(type, held_axis(view.source), suit);
    for (int axis = 0; !layout && axis < type.rank(); ++axis) layout = widest_type(type, axis, suit);

    Insertion at = Insertion::before(unit_.function, block, user);
    at.location = dot.location;
    Value* tile = allocate_shared(at, layout.value());
    at.op(Opcode::store_shared, {tile, view.source});
    copies_.push_back({view.source, tile, &user, &user, is_for_wgmma});
    return tile;
  }

  Compilation& unit_;
  const Facts facts_;
  const Outline outline_;
  std::vector<Copy> copies_;
};

// Where a branch may reset a loop's sum to zero, the loop carries the sum as it is, and the next product is told to
// drop it. Then the sum need not move, and may stay in flight past the branch.
void reset_by_flag(Function& function, Block& block, Op& loop, const std::vector<int>& uses) {
  for (const auto sum : carried_by(loop)) {
    const Op* branch = defined_by(sum.next(), Opcode::branch);
    if (!branch || uses[sum.next()->id] != 1 || uses[sum.argument()->id] != 1) continue;
    const auto place = std::ranges::find(branch->results, sum.next()) - branch->results.begin();
    const int keeping_arm = is_zero(branch->blocks[0].results[place]) ? 1 : 0;
    Value* kept = branch->blocks[keeping_arm].results[place];
    Op* product = defined_by(kept, Opcode::mma);
    if (!product || !is_zero(branch->blocks[1 - keeping_arm].results[place]) || product->operands.size() != 3 ||
        product->operands[2] != sum.argument() || product->attributes.text("unit") != "wgmma" ||
        std::ranges::count(loop.blocks[0].ops, product) == 0) {
      continue;
    }
    const auto keeps = add_carried(function, loop, true_constant(Insertion::before(function, block, loop)));
    keeps.next() =
        apply({&function, loop.blocks.data(), branch->location}, Opcode::bit_xor, branch->operands[0], keeping_arm);
    product->operands.push_back(keeps.argument());
    sum.next() = kept;

    Value* last = function.new_value(kept->type);
    last->definition = &loop;
    Value* old = std::exchange(sum.result(), last);
    Value* whole = nullptr;
    {
      const Insertion at = Insertion::after(function, block, loop);
      Value* condition = at.value(Opcode::splat, {keeps.result()}, last->type.with_element(DType::boolean));
      whole = select(at, condition, last, at.constant(last->type, 0));
    }
    replace_uses(block, {{old, whole}});
  }
}

// Reading a stage has no effect, though the same op at the explicit level must keep its place.
void remove_unused_reads(Function& function) {
  remove_dead_code(function);
  const std::vector<int> uses = count_uses(function);
  const Outline outline(function);
  for (Op* load : ops_with(function.body(), Opcode::load_shared)) {
    if (uses[load->result()->id] == 0) std::erase(outline.block_of(*load).ops, load);
  }
}

}  // namespace

Type staging_type(const Value* value, int contiguous_axis, const Block& block, int warps) {
  const std::vector<Op*> dots = ops_with(block, Opcode::dot);
  const auto suit = [&](const Type& tile) {
    return std::ranges::all_of(dots, [&](const Op* dot) {
      return std::ranges::all_of(std::array{0, 1}, [&](int operand) {
        const View view(dot->operands[operand]);
        return view.source != value || Product(*dot, warps).can_read(operand, view.of(tile));
      });
    });
  };
  const std::optional<Type> suited = widest_type(value->type, contiguous_axis, suit);
  return suited ? *suited : swizzled_type(value->type.element, value->type.shape, contiguous_axis);
}

void lower_dots(Compilation& unit) {
  DotLowering lowering(unit);
  for (Op* dot : ops_with(unit.function.body(), Opcode::dot)) at_line_of(*dot, [&] { lowering.lower(*dot); });
  lowering.finish();
  const Outline outline(unit.function);
  for (Op* loop : ops_with(unit.function.body(), Opcode::for_loop)) {
    reset_by_flag(unit.function, outline.block_of(*loop), *loop, count_uses(unit.function));
  }
  remove_unused_reads(unit.function);
}

}  // namespace stile::tile
