#include "tile/tensor/explicit_level.hpp"

#include <algorithm>

#include "stile/layout/tma_boxes.hpp"
#include "support/text.hpp"
#include "tile/tensor/product.hpp"
#include "tile/tensor/shared_types.hpp"
#include "tile/tensor/tensor_maps.hpp"

namespace stile::tile {
namespace {

constexpr int most_warps = 32;

bool needs_hopper(const Op& op) {
  if (op.code == Opcode::mma) return op.attributes.text("unit") == "wgmma";
  if (op.code == Opcode::wait) return op.attributes.text("for") != "copies";
  if (op.code == Opcode::role) return op.attributes.find("registers") != nullptr;
  return op.code == Opcode::tma_load || op.code == Opcode::tma_store ||
         (op.code >= Opcode::barrier_init && op.code <= Opcode::barrier_wait);
}

void plan_roles(Compilation& unit, const Outline& outline) {
  const std::vector<Op*> roles = ops_with(unit.function.body(), Opcode::role);
  if (roles.empty()) return;
  const auto warps_of = [](const Op* role) {
    return round_up(static_cast<int>(role->attributes.integer("warps")), warpgroup_warps);
  };
  int warps = 0;
  for (Op* role : roles) {
    if (outline.parent(*role)) fail_at(role->location, "roles must start outside every loop, branch and other role");
    role->attributes.set("first_warp", warps);
    warps += warps_of(role);
  }
  const std::vector<Op*>& ops = unit.function.body().ops;
  for (auto op = std::ranges::find(ops, roles.front()); op != ops.end(); ++op) {
    if ((*op)->code != Opcode::role && has_side_effects(**op)) fail_at((*op)->location, "nothing may follow the roles");
  }
  if (warps > most_warps) {
    fail_at(roles.back()->location,
            text("the roles take {} warps in whole warpgroups; a block has at most {}", warps, most_warps));
  }
  unit.group.warps = warps;
  unit.result.threads = unit.group.threads();
  if (std::ranges::none_of(roles, [](const Op* role) { return role->attributes.find("registers"); })) return;

  const int at_entry = std::min(248, register_share(unit.result.threads));
  unit.function.attributes().set("max_registers", at_entry);
  std::int64_t taken = 0;
  for (const Op* role : roles) taken += role->attributes.integer("registers", at_entry) * warps_of(role) * warp_size;
  if (const int pool = at_entry * unit.result.threads; taken > pool) {
    fail_at(roles.back()->location, text("the roles ask for {} registers in all, counting whole warpgroups, and {} "
                                         "threads have {}; lower some role's registers",
                                         taken, unit.result.threads, pool));
  }
}

void plan_product(Op& op, int warps, int registers) {
  Product product(op, warps);
  const bool is_wgmma = product.unit == Product::Unit::wgmma;
  if (const char* lack = is_wgmma ? product.wgmma_needs() : nullptr) {
    fail_at(op.location, text("wgmma needs {}; this is {} x {} x {} of {} on {} warps", lack, product.m, product.n,
                              product.k, name_of(product.a), warps));
  }
  product.choose_grid(op.operands[0]->type.kind != Type::Kind::shared);
  if (product.least_registers() > registers) {
    fail_at(op.location, text("a wgmma of {} columns needs {} registers, and each thread here has {}", product.step_n(),
                              product.least_registers(), registers));
  }
  product.record(op);
}

void choose_vectors(Op& copy, const Facts& facts) {
  if (copy.attributes.find("vector")) return;
  const Type& tile = copy.operands[0]->type;
  const int axis = std::max(0, contiguous_axis(tile));
  const Value* mask = copy.operands.size() > 3 ? copy.operands[3] : nullptr;
  const int vector = std::min(facts.vector_length(copy.operands[2], mask, axis), aligned_run(tile, axis));
  if (vector * size_of(tile.element) < least_copy_bytes) {
    fail_at(copy.location,
            text("copy_async moves aligned runs of 4 bytes or more, but along axis {}, where the shared "
                 "tile is contiguous, runs of only {} elements are known to be so and to share their mask",
                 axis, vector));
  }
  copy.attributes.set("axis", axis);
  copy.attributes.set("vector", vector);
}

}  // namespace

int register_limit(const Compilation& unit, const Outline& outline, const Op& op) {
  const std::int64_t share = register_share(unit.result.threads);
  const std::int64_t asked = unit.function.attributes().integer("max_registers", 0);
  const std::int64_t at_entry = asked > 0 ? std::min(asked, share) : share;
  const Op* role = outline.role_of(op);
  return static_cast<int>(role ? role->attributes.integer("registers", at_entry) : at_entry);
}

void plan_explicit_ops(Compilation& unit) {
  const Outline outline(unit.function);
  const int capability = unit.card.compute_capability;
  plan_roles(unit, outline);
  walk(unit.function.body(), [&](Op& op) {
    const bool uses_cluster = op.code == Opcode::synchronize_cluster && cluster_blocks(unit.function) > 1;
    if ((needs_hopper(op) || uses_cluster) && capability != 90) {
      fail_at(op.location, text("{} needs compute capability 9.0, and this is compiled for {}.{}", name_of(op.code),
                                capability / 10, capability % 10));
    }
    if (op.code == Opcode::synchronize_cluster && outline.role_of(op)) {
      fail_at(op.location, "barriers must be made before the roles start");
    }
    if (op.code == Opcode::mma)
      plan_product(op, outline.warps(op, unit.group.warps), register_limit(unit, outline, op));
  });
  // A block must outlive the copies and arrivals that others send it. A role sees to that itself.
  Block& body = unit.function.body();
  if (cluster_blocks(unit.function) > 1 && ops_with(body, Opcode::role).empty()) {
    Builder{&unit.function, &body}.op(Opcode::synchronize_cluster, {});
  }
}

void plan_explicit_copies(Compilation& unit) {
  const Facts facts(unit);
  const Outline outline(unit.function);
  for (Op* copy : ops_with(unit.function.body(), Opcode::copy_async)) choose_vectors(*copy, facts);
  BoxFinder finder(unit, facts, outline);
  std::vector<Op*> copies = ops_with(unit.function.body(), Opcode::tma_load);
  std::ranges::copy(ops_with(unit.function.body(), Opcode::tma_store), std::back_inserter(copies));
  for (Op* copy : copies) {
    if (copy->attributes.find("map")) continue;
    const Type& tile = copy->operands[0]->type;
    const int blocks = copy->attributes.flag("multicast") ? cluster_blocks(unit.function) : 1;
    at_line_of(*copy, [&] { copies_of(tile, blocks); });
    const std::size_t first = copy->code == Opcode::tma_load ? 3 : 2;
    std::optional<Box> box = finder.find(std::span(copy->operands).subspan(first), tile);
    if (!box) {
      fail_at(copy->location,
              "the host makes TMA's maps, so the array must be one of the kernel's arguments, with at "
              "most 5 axes whose extents and strides follow from the arguments alone");
    }
    if (!unit.specialization.tensor_maps) {
      fail_at(copy->location,
              "TMA cannot address an array of this launch. Each must be contiguous along the same axis "
              "as its shared tile and not empty. Its address and other strides, and the length of the "
              "rows that are stored to, must be multiples of 16 bytes");
    }
    if (copy->code == Opcode::tma_store) box->whole_granules.push_back(box->axes[contiguous_axis(tile)].extent);
    copy->operands.resize(first);
    const Insertion at = Insertion::before(unit.function, outline.block_of(*copy), *copy);
    std::ranges::copy(box_coordinates(at, *box, tile), std::back_inserter(copy->operands));
    copy->attributes.set("map", add_tensor_map(unit, *box, tile, blocks));
  }
}

}  // namespace stile::tile
