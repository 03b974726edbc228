#include "tile/tensor/emit.hpp"

#include <numeric>

#include "stile/layout/swizzle.hpp"
#include "support/text.hpp"
#include "tile/emit/shared_tiles.hpp"
#include "tile/passes/rewriting.hpp"
#include "tile/tensor/explicit_level.hpp"
#include "tile/tensor/pipeline.hpp"
#include "tile/tensor/product.hpp"
#include "tile/tensor/shared_types.hpp"

namespace stile::tile {
namespace {

ThreadGroup group_of(const Op& role) {
  const int first_warp = static_cast<int>(role.attributes.integer("first_warp"));
  return {static_cast<int>(role.attributes.integer("warps")), first_warp, 1 + first_warp / warpgroup_warps};
}

void emit_cluster_barrier(Emitter& emitter) {
  if (cluster_blocks(emitter.unit.function) == 1) return emitter.memory.barrier();
  emitter.ptx.emit("barrier.cluster.arrive");
  emitter.ptx.emit("barrier.cluster.wait");
}

// A whole warpgroup changes its registers, even for a role of fewer warps.
void emit_role(Emitter& emitter, const Op& op) {
  const ThreadGroup role = group_of(op);
  ThreadGroup whole = role;
  whole.warps = round_up(role.warps, warpgroup_warps);
  if (role.first_warp == 0) emitter.memory.barrier();
  emitter.as_role(whole, [&] {
    if (const std::int64_t registers = op.attributes.integer("registers", 0)) {
      const bool grows = registers > emitter.unit.function.attributes().integer("max_registers");
      emitter.ptx.emit(text("setmaxnreg.{}.sync.aligned.u32 {}", grows ? "inc" : "dec", registers));
    }
    const auto body = [&] { emitter.emit_ops(op.blocks[0]); };
    whole == role ? body() : emitter.as_role(role, body);
    // Were roles to meet again, each would hold the registers that the later ones need.
    if (cluster_blocks(emitter.unit.function) > 1) emit_cluster_barrier(emitter);
    emitter.ptx.emit("ret");
  });
}

void emit_wait(Emitter& emitter, const Op& op) {
  const std::string& what = op.attributes.text("for");
  const char* instruction = "cp.async.wait_group";
  if (what == "products") instruction = "wgmma.wait_group.sync.aligned";
  if (what == "stores") instruction = "cp.async.bulk.wait_group";
  if (what == "store_reads") instruction = "cp.async.bulk.wait_group.read";
  emitter.ptx.emit(text("{} {}", instruction, op.attributes.integer("pending")));
  for (std::size_t i = 0; i < op.operands.size(); ++i) {
    const Distribution held = emitter.distribution(op.operands[i]);
    // Copied, so that nothing computed from them counts as known before the wait.
    Operands elements = emitter.get(op.operands[i], held);
    for (Operand& element : elements) element = emitter.ptx.copy_of(element);
    emitter.set(op.results[i], std::move(elements), held);
  }
}

// To transpose a tile between two places in shared memory with no bank conflict, neighbouring threads read along the
// first's contiguous axis, and each writes a vector along the second's.
std::optional<Distribution> transposing_distribution(const Op& store, int threads) {
  const Op* load = store.operands[1]->definition;
  const Type& to = store.operands[0]->type;
  if (!load || load->code != Opcode::load_shared || to.rank() != 2 || to.shape != load->result()->type.shape) return {};
  const int read = contiguous_axis(load->operands[0]->type), written = contiguous_axis(to);
  if (read < 0 || written != 1 - read) return {};
  const int vector = 16 / size_of(to.element), across = std::gcd(to.shape[read], threads), along = threads / across;
  if (to.shape[written] % (vector * along) != 0 || (threads & (threads - 1)) != 0) return {};
  const std::array thread_digits{Digit{across, read, 1}, Digit{along, written, vector}};
  const std::array value_digits{Digit{vector, written, 1}, Digit{to.shape[read] / across, read, across},
                                Digit{to.shape[written] / (vector * along), written, vector * along}};
  return Distribution(to.shape, thread_digits, value_digits);
}

// For a tile that has no other reason to be held in any way.
Distribution storing_distribution(const Op& store, int threads) {
  if (std::optional<Distribution> transposing = transposing_distribution(store, threads)) return *transposing;
  const Type& tile = store.operands[0]->type;
  const int axis = std::max(0, contiguous_axis(tile));
  return Distribution::coalesced(tile.shape, threads, axis, aligned_run(tile, axis));
}

void constrain(Constraints& constraints, const Op& op) {
  const int threads = constraints.group().threads();
  if (op.code == Opcode::mma) {
    const Product product(op, constraints.group().warps);
    const Distribution sum = product.sum_distribution();
    if (op.operands[0]->type.kind != Type::Kind::shared)
      constraints.demand(op.operands[0], product.a_distribution(product.k));
    constraints.demand(op.operands[2], sum);
    constraints.fix(op.result(), sum);
  } else if (op.code == Opcode::copy_async) {
    for (const Value* tile : std::span(op.operands).subspan(2))
      constraints.demand(tile, copy_distribution(op, threads));
  } else if (op.code == Opcode::store_shared) {
    if (!op.attributes.find("origin")) constraints.demand(op.operands[1], storing_distribution(op, threads));
  } else if (op.code == Opcode::wait) {
    for (std::size_t i = 0; i < op.operands.size(); ++i) constraints.tie(op.results[i], op.operands[i]);
  } else if (op.code == Opcode::role) {
    constraints.visit(op.blocks[0], group_of(op));
  }
}

void emit(Emitter& emitter, const Op& op) {
  Ptx& ptx = emitter.ptx;
  switch (op.code) {
    case Opcode::index_shared: {
      const Operand offset = ptx.multiply(emitter.scalar(op.operands[1]), index_stride_bytes(op.operands[0]->type));
      return emitter.set_scalar(op.result(), ptx.add(emitter.scalar(op.operands[0]), offset));
    }
    case Opcode::view_shared: return emitter.set_scalar(op.result(), emitter.scalar(op.operands[0]));
    case Opcode::load_shared: {
      const Type& tile = op.operands[0]->type;
      const Distribution held = emitter.distribution(op.result());
      const Operand base = emitter.scalar(op.operands[0]);
      return emitter.set(op.result(), load_shared(emitter, held, base, layout_of(tile), size_of(tile.element)), held);
    }
    case Opcode::store_shared: return emit_store_shared(emitter, op);
    case Opcode::fence_shared:
      if (emitter.compute_capability() >= 90) ptx.emit("fence.proxy.async.shared::cta");
      return;
    case Opcode::copy_async: return emit_copy_async(emitter, op);
    case Opcode::commit_copies: return ptx.emit("cp.async.commit_group");
    case Opcode::tma_load:
    case Opcode::tma_store: return emit_tma(emitter, op);
    case Opcode::mma: return emit_mma(emitter, op);
    case Opcode::wait: return emit_wait(emitter, op);
    case Opcode::synchronize_cluster: return emit_cluster_barrier(emitter);
    case Opcode::role: return emit_role(emitter, op);
    default: return emit_barrier(emitter, op);
  }
}

}  // namespace

Operand uniform_warp(Emitter& emitter) {
  const std::array widths{Width::b32};
  return emitter.ptx.compute(widths, "shfl.sync.idx.b32 $0, $1, 0, 31, -1", {emitter.warp()}).front();
}

Operand elect_one(Emitter& emitter, Operand condition) {
  Ptx& ptx = emitter.ptx;
  if (emitter.group().warps > 1)
    condition = ptx.bit_and(condition, ptx.compare("eq.u32", uniform_warp(emitter), immediate(0)));
  const Operand elected = ptx.variable(Width::pred);
  ptx.emit("elect.sync _|$0, -1", {elected});
  return ptx.bit_and(condition, elected);
}

void constrain_tensor_op(Constraints& constraints, const Op& op) {
  at_line_of(op, [&] { constrain(constraints, op); });
}

void emit_tensor_op(Emitter& emitter, const Op& op) {
  at_line_of(op, [&] { emit(emitter, op); });
}

void begin_tensor_kernel(Emitter& emitter) {
  place_product_waits(emitter.unit, emitter.assignment);
  declare_tensor_maps(emitter);
  if (const int blocks = cluster_blocks(emitter.unit.function); blocks > 1) {
    emitter.ptx.add_directive(text(".reqnctapercluster {}, 1, 1", blocks));
  }
}

}  // namespace stile::tile
