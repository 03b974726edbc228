// Loops and branches. What they carry lives in variables, with narrow elements packed into words.
#include "support/text.hpp"
#include "tile/emit/numbers.hpp"
#include "tile/emit/ops.hpp"
#include "tile/ir/kinds.hpp"
#include "tile/passes/loops.hpp"
#include "tile/passes/passes.hpp"

namespace stile::tile {
namespace {

// The registers of an op's results.
class Variables {
 public:
  Variables(Emitter& emitter, const Op& op) : emitter_(emitter), op_(op) {
    for (const Value* result : op.results) {
      const int values = emitter.distribution(result).values();
      const int count = is_packed(result) ? ceil_div(values * result->type.element_bytes(), 4) : values;
      for (int i = 0; i < count; ++i)
        all.push_back(emitter.ptx.variable(is_packed(result) ? Width::b32 : width_of(result->type)));
      ends_.push_back(all.size());
    }
  }

  // From the last of `values`.
  void assign(const Values& values) const {
    Operands sources;
    for (std::size_t i = 0; i < op_.results.size(); ++i) {
      const Value* result = op_.results[i];
      Operands elements = emitter_.get(values[values.size() - op_.results.size() + i], emitter_.distribution(result));
      if (is_packed(result)) elements = emitter_.ptx.pack(elements, result->type.element_bytes());
      sources.insert(sources.end(), elements.begin(), elements.end());
    }
    emitter_.ptx.assign(all, sources);
  }

  // Makes them the last of `values`.
  void bind(const Values& values) const {
    for (std::size_t i = 0; i < op_.results.size(); ++i) {
      const Value* result = op_.results[i];
      const Distribution held = emitter_.distribution(result);
      Operands elements(all.begin() + (i > 0 ? ends_[i - 1] : 0), all.begin() + ends_[i]);
      if (is_packed(result)) elements = emitter_.ptx.unpack(elements, result->type.element_bytes());
      elements.resize(held.values());
      emitter_.set(values[values.size() - op_.results.size() + i], elements, held);
    }
  }

  Operands all;

 private:
  bool is_packed(const Value* value) const {
    return is_tile(value->type) && !value->type.is_bool() && value->type.element_bytes() < 4 &&
           emitter_.distribution(value).values() > 1;
  }

  Emitter& emitter_;
  const Op& op_;
  std::vector<std::ptrdiff_t> ends_;
};

// end - step, or the type's limit if that lies beyond it.
Operand step_before(Ptx& ptx, Operand end, Operand step, DType dtype, bool counts_down) {
  const Operand nearest = ptx.add(step, counts_down ? greatest_of({dtype}) : least_of({dtype}));
  const std::string opcode = text("{}.{}", counts_down ? "min" : "max", ptx_type(dtype));
  return ptx.subtract(ptx.compute(end.width, opcode, {end, nearest}), step);
}

}  // namespace

void emit_for_loop(Emitter& emitter, const Op& op) {
  Ptx& ptx = emitter.ptx;
  const Block& body = op.blocks[0];
  const DType dtype = op.operands[0]->type.element;
  const Operand start = emitter.scalar(op.operands[0]), step = emitter.scalar(op.operands[2]);
  const Direction direction = direction_of(op);
  const bool counts_down = direction == Direction::down;
  // Where only the run knows the direction, a loop that counts down compares complements. Those rise as the numbers
  // fall, and every number has one, which is not so of negatives.
  Operand flip = immediate(0, step.width), stride = extended(ptx, step, dtype);
  if (direction == Direction::either) {
    flip = ptx.select(ptx.compare(text("lt.{}", ptx_type(dtype)), stride, flip), immediate(-1, step.width), flip);
    stride = ptx.subtract(ptx.bit_xor(stride, flip), flip);
  }
  const auto ordered = [&](Operand number) { return ptx.bit_xor(extended(ptx, number, dtype), flip); };
  const Operand end = ordered(emitter.scalar(op.operands[1]));
  const auto is_before = [&](Operand index, Operand bound) {
    const std::string how = text("lt.{}", ptx_type(dtype));
    return counts_down ? ptx.compare(how, bound, ordered(index)) : ptx.compare(how, ordered(index), bound);
  };
  // A longer step than 1 may overflow the index's type. Upward from 0 or more, the sign bit has room for that.
  // Otherwise the index is tested before the step.
  const bool is_long = !step.is(1) && !(counts_down && step.is(-1));
  const bool starts_whole = integer_constant(op.operands[0]) >= 0 || defined_by(op.operands[0], Opcode::program_id);
  const bool has_room = starts_whole && direction == Direction::up && is_offset({dtype});
  const Operand last = step_before(ptx, end, stride, dtype, counts_down);

  const Variables variables(emitter, op);
  variables.assign(op.operands);
  const Operand index = ptx.copy_of(start);
  Operands carried = variables.all;
  carried.push_back(index);
  emitter.when(is_before(start, end), [&] {
    emitter.repeat(carried, [&] {
      emitter.set_scalar(body.arguments[0], index);
      variables.bind(body.arguments);
      emitter.emit_ops(body);
      variables.assign(body.results);
      const Operand goes_on = is_before(index, last);
      ptx.assign({index}, {ptx.add(index, step)});
      if (is_long && has_room) return ptx.compare(text("lt.u{}", bits_of(index.width)), index, end);
      return is_long ? goes_on : is_before(index, end);
    });
  });
  variables.bind(op.results);
}

void emit_while_loop(Emitter& emitter, const Op& op) {
  const Block &test = op.blocks[0], &body = op.blocks[1];
  const Variables variables(emitter, op);
  variables.assign(op.operands);
  const std::string end = emitter.ptx.new_label();
  emitter.repeat(variables.all, [&] {
    variables.bind(test.arguments);
    emitter.emit_ops(test);
    // A scope of its own, because the loop may end between the test's accesses and the body's barriers.
    emitter.ptx.jump(end, emitter.ptx.negation(emitter.scalar(test.results[0])));
    emitter.when(always, [&] {
      variables.bind(body.arguments);
      emitter.emit_ops(body);
      variables.assign(body.results);
    });
    return always;
  });
  emitter.ptx.place(end);
  variables.bind(op.results);
}

void emit_branch(Emitter& emitter, const Op& op) {
  const Variables variables(emitter, op);
  const std::string end = emitter.ptx.new_label();
  const auto emit_arm = [&](const Block& arm) {
    emitter.emit_ops(arm);
    variables.assign(arm.results);
  };
  const bool has_else = !op.blocks[1].ops.empty() || !op.results.empty();
  // One scope holds both arms. What the second hoists would otherwise land between them, where the first jumps over it.
  emitter.when(always, [&] {
    emitter.when(emitter.scalar(op.operands[0]), [&] {
      emit_arm(op.blocks[0]);
      if (has_else) emitter.ptx.jump(end);
    });
    emitter.when(has_else ? always : never, [&] {
      if (op.attributes.flag("likely")) emitter.ptx.mark_rare();
      emit_arm(op.blocks[1]);
    });
    emitter.ptx.place(end);
  });
  variables.bind(op.results);
}

}  // namespace stile::tile
