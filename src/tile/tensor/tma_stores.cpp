#include <algorithm>

#include "tile/tensor/pipeline.hpp"
#include "tile/tensor/shared_types.hpp"
#include "tile/tensor/streams.hpp"
#include "tile/tensor/tensor_maps.hpp"

namespace stile::tile {
namespace {

Value*& stored(Op& store) { return store.code == Opcode::store ? store.operands[1] : store.operands.back(); }

// Whether it is held as a product's sum is, and so must pass through shared memory in any case.
bool follows_from_product(Value* value) {
  std::unordered_set<const Value*> seen;
  for (Values open{value}; !open.empty();) {
    const Value* next = open.back();
    open.pop_back();
    const Op* op = next->definition;
    if (!op || !seen.insert(next).second || next->type.is_scalar()) continue;
    if (op->code == Opcode::dot) return true;
    if (op->blocks.empty() && effect_of(op->code) != Effect::reads)
      open.insert(open.end(), op->operands.begin(), op->operands.end());
    for (const Block& block : op->blocks) open.insert(open.end(), block.results.begin(), block.results.end());
  }
  return false;
}

struct Store {
  Op* op;
  const Value* origin;
  Box box;
  Type tile;
};

// TMA refuses a negative coordinate, so if there may be one the threads stand by to store the tile.
void send(Compilation& unit, const Builder& at, const Store& store, Value* tile) {
  const Values coordinates = box_coordinates(at, store.box, store.tile);
  Value* inside = true_constant(at);
  for (Value* coordinate : store.box.origin_may_be_negative ? coordinates : Values{}) {
    inside = apply(at, Opcode::bit_and, inside, apply(at, Opcode::less_equal, int32_constant(at, 0), coordinate));
  }
  Values operands{tile, inside};
  operands.insert(operands.end(), coordinates.begin(), coordinates.end());
  at.op(Opcode::tma_store, operands, {}, {{"map", add_tensor_map(unit, store.box, store.tile)}});
  if (!store.box.origin_may_be_negative) return;

  Op* branch = at.op(Opcode::branch, {inside}, {}, {{"likely", 1}});
  branch->blocks.resize(2);
  const Builder otherwise = at.inside(branch->blocks[1]);
  wait_for(otherwise, "stores", 0);
  otherwise.op(Opcode::synchronize, {});
  Value* values = otherwise.value(Opcode::load_shared, {tile}, stored(*store.op)->type);
  stored(*otherwise.op(store.op->code, store.op->operands, {}, store.op->attributes)) = values;
  otherwise.op(Opcode::synchronize, {});
}

// Whether the two write to different elements, as the parts of a tile do.
bool are_apart(const Store& a, const Store& b) {
  if (a.origin != b.origin) return true;
  if (a.box.base != b.box.base || a.tile != b.tile || a.box.shift != b.box.shift || a.box.offset != b.box.offset)
    return false;
  bool apart = false;
  for (int axis = 0; axis < a.tile.rank(); ++axis) {
    const Box::Axis &x = a.box.axes[axis], &y = b.box.axes[axis];
    if (x.stride != y.stride || x.extent != y.extent) return false;
    const Polynomial::Terms gap = (x.origin - y.origin).terms();
    apart = apart || (gap.size() == 1 && gap.contains({}) && std::abs(gap.at({})) >= a.tile.shape[axis]);
  }
  return apart;
}

// A store in a loop drains during the next iteration. Those that may overlap go one after another.
class StoreLowering {
 public:
  StoreLowering(Compilation& unit, const Outline& outline, const std::vector<Store>& stores)
      : unit_(unit), outline_(outline), stores_(stores) {}

  void lower(const Store& store, bool spans_tiles) {
    const Op& loop = outline_.outermost_loop(*store.op, nullptr);
    const auto may_exit = [](const Block& block) { return !ops_with(block, Opcode::exit).empty(); };
    const Op& span = spans_tiles && std::ranges::none_of(loop.blocks, may_exit) ? loop : *store.op;
    Value* tile = buffer_for(store, span);
    Block& block = outline_.block_of(*store.op);
    {
      const Insertion at = Insertion::before(unit_.function, block, *store.op);
      if (&span != store.op) {
        wait_for(at, follows_others(store) ? "store_reads" : "stores", 0);
        at.op(Opcode::synchronize, {});
      }
      at.op(Opcode::store_shared, {tile, stored(*store.op)});
      at.op(Opcode::fence_shared, {});
      at.op(Opcode::synchronize, {});
      send(unit_, at, store, tile);
    }
    std::erase(block.ops, store.op);
  }

 private:
  // An earlier store of this iteration has waited for those of the last, and none since overlaps this one.
  bool follows_others(const Store& store) const {
    const std::span earlier(stores_.data(), &store);
    return !earlier.empty() && std::ranges::all_of(earlier, [&](const Store& other) {
      return &outline_.block_of(*other.op) == &outline_.block_of(*store.op) && are_apart(other, store);
    });
  }

  Value* buffer_for(const Store& store, const Op& span) {
    for (const auto& [owner, tile] : buffers_) {
      if (owner == &span && tile->type == store.tile) return tile;
    }
    Block& block = outline_.block_of(span);
    Value* tile = allocate_shared(Insertion::before(unit_.function, block, span), store.tile);
    // What no later store can overlap need only have left shared memory.
    const bool is_last = !outline_.parent(span) && std::ranges::all_of(stores_, [&](const Store& other) {
      if (&other <= &store || &outline_.outermost_loop(*other.op, nullptr) == &span) return true;
      return &span == store.op && !outline_.parent(*other.op) && are_apart(other, store);
    });
    const Insertion at = Insertion::after(unit_.function, block, span);
    wait_for(at, is_last ? "store_reads" : "stores", 0);
    at.op(Opcode::free_shared, {tile});
    return buffers_.emplace_back(&span, tile).second;
  }

  Compilation& unit_;
  const Outline& outline_;
  const std::vector<Store>& stores_;
  std::vector<std::pair<const Op*, Value*>> buffers_;  // each with the loop or store for which it lives
};

// Each iteration would wait for the store of the one before to reach memory.
bool is_in_short_loop(const Op& store, const Outline& outline) {
  const Op* around = outline.parent(store);
  return around != nullptr && is_loop(*around) && ops_with(outline.block_of(store), Opcode::for_loop).empty();
}

}  // namespace

void lower_stores_to_tma(Compilation& unit, SharedBudget& budget) {
  if (!std::exchange(budget.stores_by_tma, false) || !has_tma(unit)) return;
  Survey survey(unit);
  const MemoryEffects& kernel = survey.kernel;
  if (kernel.may_signal()) return;
  std::vector<Op*> accesses;
  walk(unit.function.body(), [&](Op& op) {
    if (op.code == Opcode::store || op.code == Opcode::store_tile) accesses.push_back(&op);
  });

  std::vector<Store> stores;
  std::unordered_set<const Value*> by_threads;
  for (Op* access : accesses) {
    const Type& type = stored(*access)->type;
    const bool is_wanted = !type.is_bool() && !type.is_pointer() && follows_from_product(stored(*access)) &&
                           !kernel.may_read(access->operands[0]) && !is_in_short_loop(*access, survey.outline);
    const std::optional<Box> box = is_wanted ? survey.finder.find(*access) : std::nullopt;
    const Type tile = box ? swizzled_type(type.element, type.shape, box->contiguous) : Type{};
    const Value* origin = survey.facts[access->operands[0]].origin;
    if (box && tma_can_copy(tile)) {
      stores.push_back({access, origin, *box, tile});
    } else {
      by_threads.insert(origin);
    }
  }
  // Nothing orders TMA's writes with those of threads.
  std::erase_if(stores,
                [&](const Store& store) { return by_threads.contains(store.origin) || by_threads.contains(nullptr); });
  budget.stores_by_tma = !stores.empty();
  StoreLowering lowering(unit, survey.outline, stores);
  for (const Store& store : stores) lowering.lower(store, budget.stores_span_tiles);
}

}  // namespace stile::tile
