#include "sim/check/blank_check.hpp"

#include "sim/exec/shuffle.hpp"
#include "sim/warp.hpp"

namespace stile::sim::check {
namespace {

bool only_computes(const Instruction& instruction) {
  return instruction.flow <= Flow::copy && instruction.meeting == Meeting::none && !instruction.steers &&
         !instruction.writes.empty() && instruction.operands->addresses.empty() && instruction.source->name() != "call";
}

bool has_row(const OperandValue& value, Row row) { return row - value.reg.low < value.rows; }

}  // namespace

void BlankCheck::read(const Touch& touch, ByteMask unwritten, std::uint64_t sector) {
  Blank blank;
  for (const unsigned byte : BytesOf{unwritten}) {
    for (const unsigned lane : LanesOf{touch.lanes_at(byte) & ~blank.lanes}) {
      blank.take(lane, {touch.site, static_cast<std::uint32_t>(sector * sector_bytes + byte), lane});
    }
  }
  const Instruction& load = *running_->instruction;
  const Origin first = blank.origins[first_lane(blank.lanes)];
  if (touch.operation != Operation::read || touch.engine != Engine::thread) {
    return context_.findings.add_blank_read({touch, context_.cluster, first.lane}, first.address);
  }
  // A matrix's rows are dealt out to all the lanes.
  if (load.meeting == Meeting::warp) {
    for (const unsigned lane : LanesOf{~blank.lanes}) blank.take(lane, first);
  }
  has_blanks_ = true;
  for (const Row row : load.writes) {
    Blank& held = warps_[touch.warp][row];
    for (const unsigned lane : LanesOf{blank.lanes}) held.take(lane, blank.origins[lane]);
  }
}

void BlankCheck::guard(const event::Lanes& at, const Warp& warp) {
  const Rows& rows = warps_[at.warp];
  if (const auto held = rows.find(warp.instruction->guard.low); held != rows.end())
    report(at.warp, held->second, at.mask);
}

void BlankCheck::instruction(const event::Lanes& by, const Warp& warp) {
  const Instruction& instruction = *warp.instruction;
  Rows& rows = warps_[by.warp];
  if (rows.empty()) return;
  Blank result;
  bool shuffles = false;
  for (const Row row : instruction.reads) {
    const auto held = rows.find(row);
    if (held == rows.end()) continue;
    if (instruction.source->name() == "shfl" && row == instruction.offer.low && warp.party == by.mask) {
      result = shuffled(held->second, warp);
      shuffles = true;
    } else if (only_computes(instruction)) {
      const Mask lanes = held->second.lanes & by.mask & ~lanes_ignoring(row, warp, rows);
      for (const unsigned lane : LanesOf{lanes}) result.take(lane, held->second.origins[lane]);
    } else {
      report(by.warp, held->second, by.mask);
    }
  }
  for (const Row row : instruction.writes) {
    if (const auto held = rows.find(row); held != rows.end()) {
      held->second.lanes &= ~by.mask;
      if (held->second.lanes == 0) rows.erase(held);
    }
    for (const unsigned lane : LanesOf{result.lanes}) rows[row].take(lane, result.origins[lane]);
    if (shuffles) result.lanes = 0;  // its second result says only whether the source was in range
  }
}

Mask BlankCheck::lanes_ignoring(Row row, const Warp& warp, const Rows& rows) {
  const ptx::Instruction& source = *warp.instruction->source;
  const std::span<const OperandValue> operands = warp.instruction->operands->sources;
  const auto known = [&](const OperandValue& predicate, bool value) {
    const auto held = rows.find(predicate.reg.low);
    const Mask set = warp.ballot(predicate.reg);
    return (value ? set : ~set) & (held != rows.end() ? ~held->second.lanes : all_lanes);
  };
  if (source.name() == "selp") {
    return (has_row(operands[0], row) ? known(operands[2], false) : all_lanes) &
           (has_row(operands[1], row) ? known(operands[2], true) : all_lanes) &
           (has_row(operands[2], row) ? 0 : all_lanes);
  }
  if (source.opcode != "and.pred" && source.opcode != "or.pred") return 0;
  return known(operands[has_row(operands[0], row) ? 1 : 0], source.name() == "or");
}

BlankCheck::Blank BlankCheck::shuffled(const Blank& offered, const Warp& warp) {
  const Shuffle mode = shuffle_of(*warp.instruction->source);
  const std::span<const OperandValue> operands = warp.instruction->operands->sources;
  Blank result;
  for (const unsigned lane : LanesOf{warp.active}) {
    const auto word = [&](const OperandValue& value) { return warp.read<std::uint32_t>(value.reg, lane); };
    const unsigned source = shuffle_source(mode, static_cast<int>(lane), word(operands[1]), word(operands[2])).first;
    if (offered.lanes >> source & 1) result.take(lane, offered.origins[source]);
  }
  return result;
}

void BlankCheck::report(unsigned warp, const Blank& blank, Mask lanes) const {
  for (const unsigned lane : LanesOf{blank.lanes & lanes}) {
    const Origin& origin = blank.origins[lane];
    const Touch touch = context_.touch_by({nullptr, warp, 1U << origin.lane}, origin.site, Operation::read);
    context_.findings.add_blank_read(context_.actor(touch), origin.address);
  }
}

}  // namespace stile::sim::check
