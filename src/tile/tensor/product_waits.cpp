// A wgmma's sum is in flight until a wait. Until then it may only be handed on: to another wgmma as its accumulator,
// or to the next iteration. It must stay in its registers all the while, since ptxas serialises wgmma around a move.
#include <algorithm>

#include "tile/layouts/assignment.hpp"
#include "tile/passes/passes.hpp"
#include "tile/passes/rewriting.hpp"
#include "tile/tensor/pipeline.hpp"
#include "tile/tensor/product.hpp"

namespace stile::tile {
namespace {

bool is_wgmma(const Op& op) {
  return op.code == Opcode::mma && op.attributes.flag("automatic") && op.attributes.text("unit") == "wgmma";
}

bool is_wait(const Op& op) { return op.code == Opcode::wait && op.attributes.text("for") == "products"; }
bool is_refill_barrier(const Op& op) { return op.attributes.flag("before_refill"); }

// So that defining it converts nothing.
bool is_only_held_in(const Assignment& assignment, const Value* value, const Distribution& distribution) {
  const auto early = assignment.early.find(value);
  return assignment.held[value->id] && assignment.held[value->id] == distribution &&
         (early == assignment.early.end() ||
          std::ranges::count(early->second, distribution) == std::ssize(early->second));
}

int count_in(const Block& block, const Value* value) {
  auto count = std::ranges::count(block.results, value);
  for (const Op* op : block.ops) {
    count += std::ranges::count(op->operands, value);
    for (const Block& inner : op->blocks) count += count_in(inner, value);
  }
  return static_cast<int>(count);
}

bool uses(const Op& op, const Value* value) {
  return std::ranges::count(op.operands, value) > 0 ||
         std::ranges::any_of(op.blocks, [&](const Block& block) { return count_in(block, value) > 0; });
}

// Products that start inside it would upset the count of groups, and freed memory may be an operand.
bool ends_all_products(const Op& op) {
  if (op.code == Opcode::free_shared || op.code == Opcode::exit || is_loop(op)) return true;
  return std::ranges::any_of(op.blocks, [](const Block& block) {
    return std::ranges::any_of(block.ops,
                               [](const Op* inner) { return inner->code == Opcode::mma || ends_all_products(*inner); });
  });
}

class WaitPlacer {
 public:
  WaitPlacer(Function& function, const Assignment& assignment)
      : function_(function), assignment_(assignment), uses_(count_uses(function)), outline_(function) {}

  void visit(Block& block, Op* owner, int warps) {
    for (Op* op : std::vector(block.ops)) {
      const auto inner_warps = op->code == Opcode::role ? op->attributes.integer("warps") : warps;
      for (Block& inner : op->blocks) visit(inner, op, static_cast<int>(inner_warps));
    }
    for (Op* op : block.ops) {
      if (op->code == Opcode::mma && owns_accumulator(*op)) op->attributes.set("in_place", 1);
    }
    if (owner && owner->code == Opcode::for_loop)
      std::ranges::for_each(carried_by(*owner), [&](auto sum) { give_home(sum); });
    const Flight flight = within_block(block, warps);
    if (!flight.empty() && owner && owner->code == Opcode::for_loop && can_carry(*owner, flight)) {
      in_next_iteration(block, flight);
      wait_for(Insertion::after(function_, outline_.block_of(*owner), *owner), "products", 0);
      return;
    }
    if (!flight.empty()) wait_for({&function_, &block, flight.front().product->location}, "products", 0);
    std::erase_if(block.ops, [](const Op* op) { return op->attributes.flag("only_for_products"); });
  }

 private:
  struct Group {
    Op* product;
    const Value* sum;  // null once a later product has taken it as its accumulator
  };
  using Flight = std::vector<Group>;  // the oldest first

  bool are_held_alike(const Value* a, const Value* b) const {
    return is_only_held_in(assignment_, b, assignment_.held[a->id]);
  }

  // Then it may add to those very registers.
  bool owns_accumulator(const Op& product) const {
    const Value* c = product.operands[2];
    const Op* around = outline_.parent(product);
    const bool has_own_registers = c->definition ? c->definition->attributes.text("unit", "") == "wgmma"
                                                 : around != nullptr && around->code == Opcode::for_loop;
    return has_own_registers && uses_[c->id] == 1 && outline_.parent(c) == around &&
           are_held_alike(product.result(), c);
  }

  bool takes_as_accumulator(const Op& op, const Group& group) const {
    return is_wgmma(op) && op.operands[2] == group.sum && uses_[group.sum->id] == 1 &&
           op.attributes.list("grid") == group.product->attributes.list("grid");
  }

  // So that in a persistent loop that is flattened by hand, only the iterations that end a tile wait.
  void wait_in_arms(Op& branch, const Value* sum) {
    for (Block& arm : branch.blocks) {
      if (count_in(arm, sum) > 0) wait_for(Insertion(function_, arm, 0, branch.location), "products", 0);
    }
  }

  // Of the products that add to the same registers.
  static Op* first_of_chain(Op* last) {
    while (last->attributes.flag("in_place") && last->operands[2]->definition) last = last->operands[2]->definition;
    return last;
  }

  // Whether `value` is all that is made of `source`, element by element.
  bool consumes(const Value* value, const Value* source, int depth = 3) const {
    if (uses_[value->id] != 1 || value == source) return uses_[value->id] == 1;
    const Op* op = value->definition;
    return depth > 0 && op != nullptr && effect_of(op->code) == Effect::elementwise &&
           std::ranges::any_of(op->operands,
                               [&](const Value* operand) { return consumes(operand, source, depth - 1); });
  }

  // A carried sum that is rescaled and then added to goes back into its own registers, or ptxas copies it in every
  // iteration. The product gets the carried value as a further operand.
  void give_home(const Carried<Op>& sum) const {
    Op* last = sum.next()->definition;
    if (!last || !is_wgmma(*last) || outline_.parent(*last) != &sum.loop) return;
    Op* first = first_of_chain(last);
    if (!is_wgmma(*first) || first->attributes.flag("in_place") || !are_held_alike(first->result(), sum.argument()))
      return;
    if (first->operands.size() == 3 && consumes(first->operands[2], sum.argument()))
      first->operands.push_back(sum.argument());
  }

  // Returns what is in flight at the block's end.
  Flight within_block(Block& block, int warps) {
    Flight flight;
    for (Op* op : std::vector(block.ops)) {
      std::size_t ended = ends_all_products(*op) ? flight.size() : 0;
      for (std::size_t i = ended; i < flight.size(); ++i) {
        Group& group = flight[i];
        if (!group.sum || !uses(*op, group.sum)) continue;
        if (takes_as_accumulator(*op, group)) {
          group.sum = nullptr;
        } else if (op->code == Opcode::branch) {
          wait_in_arms(*op, group.sum);
        } else {
          ended = i + 1;
        }
      }
      if (ended > 0) {
        flight.erase(flight.begin(), flight.begin() + static_cast<int>(ended));
        wait_for(Insertion::before(function_, block, *op), "products", static_cast<int>(flight.size()));
      }
      if (!is_wgmma(*op)) continue;
      flight.push_back({op, op->result()});
      // The emitter waits for a sum that it must convert at once.
      if (!stays_in_place(assignment_, *op, warps)) flight.clear();
    }
    return flight;
  }

  // All or none: ptxas loses track of a loop that waits for some products and carries others, and serialises them.
  bool can_carry(Op& loop, const Flight& flight) const {
    const Block& body = loop.blocks[0];
    const auto can_stay = [&](const Group& group) {
      const Value* a = group.product->operands[0];
      const bool is_made_here = defined_by(a, Opcode::convert) && outline_.parent(a) == &loop;
      if (a->type.kind != Type::Kind::shared && !is_made_here) return false;
      if (!group.sum) return true;
      const Op* first = first_of_chain(group.product);
      if (!first->attributes.flag("in_place") || std::ranges::count(body.results, group.sum) != 1) return false;
      const Carried<Op> carried = carried_as(loop, first->operands[2]);
      return carried.next() == group.sum && are_held_alike(group.sum, carried.result());
    };
    return std::ranges::none_of(body.ops, [](const Op* op) { return is_wait(*op); }) &&
           std::ranges::all_of(flight, can_stay);
  }

  // They end before their a is written, or their stage is refilled.
  void in_next_iteration(Block& body, const Flight& carried) {
    int issued = 0;
    for (const Op* op : body.ops) {
      const auto rewrites_a = [&](const Group& group) {
        return op->code == Opcode::convert && op->result() == group.product->operands[0];
      };
      if (is_refill_barrier(*op) || ends_all_products(*op) || std::ranges::any_of(carried, rewrites_a)) {
        return wait_for(Insertion::before(function_, body, *op), "products", issued);
      }
      issued += is_wgmma(*op) ? 1 : 0;
    }
  }

  Function& function_;
  const Assignment& assignment_;
  const std::vector<int> uses_;
  const Outline outline_;
};

}  // namespace

bool stays_in_place(const Assignment& assignment, const Op& product, int warps) {
  return is_only_held_in(assignment, product.result(), Product(product, warps).sum_distribution());
}

void place_product_waits(Compilation& unit, const Assignment& assignment) {
  WaitPlacer(unit.function, assignment).visit(unit.function.body(), nullptr, unit.group.warps);
}

}  // namespace stile::tile
