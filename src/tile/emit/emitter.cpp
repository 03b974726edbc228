#include "tile/emit/emitter.hpp"

#include "stile/layout/layout.hpp"
#include "support/text.hpp"
#include "tile/emit/ops.hpp"
#include "tile/emit/shared_tiles.hpp"
#include "tile/ir/kinds.hpp"
#include "tile/passes/passes.hpp"
#include "tile/tensor/tensor.hpp"

namespace stile::tile {
namespace {

const std::pair<int, std::string> role_start{-1, {}};  // marks the scope of a role

}  // namespace

Emitter::Emitter(Compilation& unit, const Facts& facts, const Assignment& assignment)
    : unit(unit),
      facts(facts),
      assignment(assignment),
      uses_(count_uses(unit.function)),
      groups_{unit.group},
      scalars_{Distribution::replicated({}, unit.group.threads())},
      known_(1) {}

void Emitter::emit_kernel() {
  memory.open(Ptx::Scope::role, group());
  load_parameters();
  ptx.add_directive(text(".reqntid {}", unit.result.threads));
  if (const std::int64_t registers = unit.function.attributes().integer("max_registers", 0); registers > 0) {
    // With more than its share of the SM's registers, the block could not be launched.
    const int share = std::min(255, register_share(unit.result.threads));
    ptx.add_directive(text(".maxnreg {}", std::min<std::int64_t>(registers, share)));
  }
  begin_tensor_kernel(*this);
  try {
    emit_ops(unit.function.body());
  } catch (const InvalidArgument& refusal) {
    fail_at(ptx.location, text("no layout fits this tile: {}", refusal.what()));
  }
  for (const auto& [tile, buffer] : buffers) memory.keep(buffer);
  memory.close();
  unit.result.shared_bytes = memory.finish(unit.card.shared_bytes_per_block);
  unit.result.ptx = ptx.finish(unit.function.name(), compute_capability());
}

void Emitter::load_parameters() {
  for (const Value* parameter : unit.function.body().arguments) {
    const Type& type = parameter->type;
    const int bits = 8 * type.element_bytes();
    const char kind = type.is_real() ? bits >= 32 ? 'f' : 'b' : type.is_signed() ? 's' : 'u';
    const std::string own = is_identifier(parameter->name) ? parameter->name : std::to_string(parameter->id);
    const std::string name = text("{}_param_{}", unit.function.name(), own);
    ptx.add_parameter(text(".param .{}{} {}", kind, bits, name));
    const Width width = type.is_bool() ? Width::b32 : width_of(type);
    const Operands loaded = ptx.compute({&width, 1}, text("ld.param.{}{} $0, [{}]", kind, bits, name), {});
    set_scalar(parameter, from_stored(ptx, loaded, type).front());
  }
}

void Emitter::emit_ops(const Block& block) {
  const Location* outer = ptx.location;
  for (const Op* op : block.ops) {
    ptx.location = op->location ? op->location : outer;
    emit_op(*op);
  }
  ptx.location = outer;
}

void Emitter::emit_op(const Op& op) {
  switch (op.code) {
    case Opcode::load: return emit_load(*this, op);
    case Opcode::store: return emit_store(*this, op);
    case Opcode::atomic:
    case Opcode::compare_and_swap: return emit_atomic(*this, op);
    case Opcode::reduce: return emit_reduce(*this, op);
    case Opcode::scan: return emit_scan(*this, op);
    case Opcode::for_loop: return emit_for_loop(*this, op);
    case Opcode::while_loop: return emit_while_loop(*this, op);
    case Opcode::branch: return emit_branch(*this, op);
    case Opcode::exit: return ptx.emit("ret");
    case Opcode::synchronize: return memory.barrier();
    case Opcode::print: return emit_print(*this, op);
    case Opcode::require: return emit_require(*this, op);
    case Opcode::allocate_shared: {
      const SharedBuffer buffer = buffers[op.result()] = memory.allocate(
          static_cast<int>(op.attributes.integer("bytes")), static_cast<int>(op.attributes.integer("alignment", 16)));
      memory.claim(buffer);
      return set_scalar(op.result(), buffer.address);
    }
    case Opcode::free_shared:
      if (const auto freed = buffers.extract(op.operands[0])) memory.note(freed.mapped(), Access::read);
      return;
    default: break;
  }
  if (is_tensor_op(op.code)) return emit_tensor_op(*this, op);
  if (is_tile(op.result()->type) && !assignment.held[op.result()->id]) return;
  const Distribution held = distribution(op.result());
  Tiles results = evaluate(*this, op, held);
  for (std::size_t i = 0; i < results.size(); ++i) set(op.results[i], std::move(results[i]), held);
}

Distribution Emitter::distribution(const Value* value) const {
  if (!is_tile(value->type)) return scalars_.back();
  const Distribution& held = assignment.held[value->id];
  return held ? held : plain_distribution(value->type.shape, group().threads());
}

const Operands* Emitter::find(const Key& key) const {
  for (std::size_t depth = known_.size(); depth > 0; --depth) {
    const std::map<Key, Operands>& scope = known_[depth - 1];
    if (const auto found = scope.find(key); found != scope.end()) return &found->second;
    // What the threads computed before a role is numbered by another group.
    if (!key.second.empty() && scope.contains(role_start)) break;
  }
  return nullptr;
}

Operand Emitter::scalar(const Value* value) {
  const Operands* found = find({value->id, ""});
  if (!found) fail_at(ptx.location, "a value is used before it is defined");
  return found->front();
}

Operands Emitter::get(const Value* value, const Distribution& wanted) {
  if (!is_tile(value->type)) return {scalar(value)};
  const Key key{value->id, wanted.name()};
  if (const Operands* found = find(key)) return *found;
  if (const Distribution& held = assignment.held[value->id]) {
    const Operands* source = find({value->id, held.name()});
    if (!source) fail_at(ptx.location, "a role cannot use a tile that other warps hold; pass it through shared memory");
    Operands converted = redistribute(*this, *source, value->type, held, wanted);
    return known_.back()[key] = std::move(converted);
  }
  const Op& op = *value->definition;
  const Location* user = std::exchange(ptx.location, op.location ? op.location : ptx.location);
  Tiles results = evaluate(*this, op, wanted);
  ptx.location = user;
  for (std::size_t i = 0; i < results.size(); ++i)
    known_.back()[{op.results[i]->id, key.second}] = std::move(results[i]);
  return known_.back()[key];
}

void Emitter::set(const Value* value, Operands elements, const Distribution& made) {
  if (!is_tile(value->type)) return set_scalar(value, elements.front());
  const Distribution& held = assignment.held[value->id];
  if (held != made) {
    Operands converted = redistribute(*this, elements, value->type, made, held);
    known_.back()[{value->id, held.name()}] = std::move(converted);
  }
  known_.back()[{value->id, made.name()}] = std::move(elements);
  if (const auto early = assignment.early.find(value); early != assignment.early.end()) {
    for (const Distribution& wanted : early->second) get(value, wanted);
  }
}

void Emitter::set_scalar(const Value* value, Operand operand) { known_.back()[{value->id, ""}] = {operand}; }

Operand Emitter::thread() {
  const Operand in_block = ptx.special("%tid.x");
  if (group().threads() == unit.result.threads) return ptx.bounded(in_block, unit.result.threads);
  const Operand first = immediate(group().first_warp * warp_size);
  // The minimum changes nothing. It makes a register of this group's own, which may be given its bound.
  const Operand in_group = ptx.compute(Width::b32, "sub.u32", {in_block, first});
  return ptx.bounded(ptx.compute(Width::b32, "min.u32", {in_group, immediate(group().threads() - 1)}),
                     group().threads());
}

Operand Emitter::thread_offset(std::span<const std::pair<int, std::int64_t>> extents_and_strides) {
  Operand offset = immediate(0);
  int below = 1;
  for (std::size_t i = 0; i < extents_and_strides.size(); ++i) {
    auto [extent, stride] = extents_and_strides[i];
    while (i + 1 < extents_and_strides.size() && extents_and_strides[i + 1].second == extent * stride) {
      extent *= extents_and_strides[++i].first;
    }
    if (stride != 0) offset = ptx.add(offset, ptx.multiply(ptx.remainder(ptx.divide(thread(), below), extent), stride));
    below *= extent;
  }
  return offset;
}

Operand Emitter::thread_offset(const Layout& threads) {
  std::vector<std::pair<int, std::int64_t>> leaves;
  for (const Leaf leaf : threads) leaves.emplace_back(leaf.extent, leaf.stride);
  return thread_offset(leaves);
}

Operand Emitter::coordinate(const Distribution& distribution, int value, int axis) {
  std::vector<std::pair<int, std::int64_t>> leaves;
  for (const Digit digit : distribution.thread_digits())
    leaves.emplace_back(digit.extent, digit.axis == axis ? digit.step : 0);
  return ptx.add(thread_offset(leaves), distribution.value_coordinate(value, axis));
}

Operand Emitter::is_inside(const Distribution& distribution, int value, int axis) {
  const int extent = distribution.shape()[axis];
  if (extent == distribution.padded()[axis]) return always;
  return ptx.compare("lt.s32", coordinate(distribution, 0, axis),
                     immediate(extent - distribution.value_coordinate(value, axis)));
}

Operand Emitter::is_inside(const Distribution& distribution, int value) {
  Operand inside = always;
  for (int axis = 0; axis < distribution.rank(); ++axis)
    inside = ptx.bit_and(inside, is_inside(distribution, value, axis));
  return inside;
}

Operand Emitter::is_owner(const Distribution& distribution) {
  std::vector<std::pair<int, std::int64_t>> leaves;
  int below = 1;
  for (const Digit digit : distribution.thread_digits()) {
    leaves.emplace_back(digit.extent, digit.axis < 0 ? below : 0);
    below *= digit.extent;
  }
  return ptx.compare("eq.s32", thread_offset(leaves), immediate(0));
}

void Emitter::scoped(Ptx::Scope scope, const Operands& carried, const std::function<void()>& body) {
  memory.open(scope, group());
  ptx.open(scope, carried);
  known_.emplace_back();
  if (scope == Ptx::Scope::role) known_.back()[role_start];
  body();
  known_.pop_back();
  ptx.close();
  memory.close();
}

void Emitter::when(Operand condition, const std::function<void()>& body) {
  if (condition == never) return;
  const std::string end = ptx.new_label();
  scoped(Ptx::Scope::conditional, {}, [&] {
    ptx.jump(end, ptx.negation(condition));
    body();
  });
  ptx.place(end);
}

void Emitter::repeat(const Operands& carried, const std::function<Operand()>& body) {
  scoped(Ptx::Scope::loop, carried, [&] {
    const std::string start = ptx.new_label();
    ptx.place(start);
    ptx.jump(start, body());
  });
}

void Emitter::as_role(ThreadGroup role, const std::function<void()>& body) {
  // The shuffle tells ptxas that a warp takes the branch together.
  const Operand own_warp =
      shuffle(ptx, "idx", {ptx.divide(ptx.special("%tid.x"), warp_size)}, {DType::int32}, immediate(0))[0];
  const std::string end = ptx.new_label();
  const Operand is_other = ptx.compare("ge.u32", ptx.add(own_warp, -role.first_warp), immediate(role.warps));
  groups_.push_back(role);
  scalars_.push_back(Distribution::replicated({}, role.threads()));
  scoped(Ptx::Scope::role, {}, [&] {
    ptx.jump(end, is_other);
    body();
  });
  scalars_.pop_back();
  groups_.pop_back();
  ptx.place(end);
}

}  // namespace stile::tile
