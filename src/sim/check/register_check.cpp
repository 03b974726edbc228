#include "sim/check/register_check.hpp"

#include <algorithm>

namespace stile::sim::check {

RegisterCheck::RowState& RegisterCheck::row_of(WarpState& warp, Row row) {
  if (row >= warp.rows.size()) warp.rows.resize(row + 1);
  return warp.rows[row];
}

void RegisterCheck::instruction(const event::Lanes& by, const Instruction& instruction) {
  if (instruction.meeting == Meeting::warpgroup) return;
  if (instruction.flow == Flow::copy) return copy_rows(by, instruction);

  WarpState& warp = warps_[by.warp];
  const Time done = context_.ordering.wgmmas_done(by.warp), now = context_.ordering.now(by.warp);
  for (const Row row : instruction.reads) {
    RowState& state = row_of(warp, row);
    if (!state.holds_sums()) continue;
    if (state.wgmma > done) report(RegisterMisuse::read_in_flight, by, state.wgmma_site);
    state.used_at = now;
    state.used_by = by.instruction;
    if (state.role != Role::accumulator_copy) continue;
    // A copy is only another name, until a later wgmma takes the original.
    RowState& original = warp.rows[state.original];
    if (original.wgmma == state.wgmma) original.used_at = now, original.used_by = by.instruction;
  }
  for (const Row row : instruction.writes) write_row(by, row, {.used_at = now, .used_by = by.instruction});
}

void RegisterCheck::write_row(const event::Lanes& by, Row row, RowState value) {
  WarpState& warp = warps_[by.warp];
  RowState& state = row_of(warp, row);
  if (state.wgmma > context_.ordering.wgmmas_done(by.warp)) {
    // Triton makes all of a step's A registers up front, with a wait after each wgmma that frees the next one's.
    // ptxas moves each write down to its wait, so what counts is that the wait comes before the next use.
    const bool waits_in_turn = state.role == Role::a_operand && warp.issued_at_last_wait >= state.wgmma;
    if (waits_in_turn || state.role == Role::next_a_operand) {
      value = {Role::next_a_operand, state.wgmma, state.wgmma_site, value.used_at, by.instruction};
    } else if (state.role != Role::accumulator_copy) {
      report(RegisterMisuse::written_in_flight, by, state.wgmma_site);
    }
  }
  state = value;
}

void RegisterCheck::copy_rows(const event::Lanes& by, const Instruction& mov) {
  WarpState& warp = warps_[by.warp];
  const Time done = context_.ordering.wgmmas_done(by.warp);
  RowState value;
  bool renames_busy_row = false;
  for (const Row row : mov.reads) {
    const RowState& source = row_of(warp, row);
    renames_busy_row |= source.wgmma > done;
    if (source.used_at > value.used_at) value.used_at = source.used_at, value.used_by = source.used_by;
    if (!source.holds_sums() || source.wgmma <= value.wgmma) continue;
    const Row original = source.role == Role::accumulator_copy ? source.original : row;
    value = {Role::accumulator_copy, source.wgmma, source.wgmma_site, value.used_at, value.used_by, original};
  }
  for (const Row row : mov.writes) {
    if (!renames_busy_row || row_of(warp, row).wgmma <= done) write_row(by, row, value);
  }
}

void RegisterCheck::wgmma(const event::Wgmma& wgmma, SiteId site) {
  const Touch touch = context_.touch_of(wgmma, site);
  for (unsigned member = 0; member < warps_per_warpgroup; ++member) {
    const event::Lanes by{wgmma.by.instruction, wgmma.by.warp + member, all_lanes};
    if (warps_[by.warp].fenced_at == 0) report(RegisterMisuse::never_fenced, by, site);
    take_rows(by, touch, wgmma.a_registers, Role::a_operand);
    take_rows(by, touch, wgmma.accumulator, Role::accumulator);
  }
}

void RegisterCheck::take_rows(const event::Lanes& by, const Touch& wgmma, std::span<const Row> rows, Role role) {
  WarpState& warp = warps_[by.warp];
  const Time done = context_.ordering.wgmmas_done(by.warp);
  for (const Row row : rows) {
    RowState& state = row_of(warp, row);
    if (state.wgmma > done && state.holds_sums() && role == Role::a_operand) {
      report(RegisterMisuse::read_in_flight, by, state.wgmma_site);
    }
    if (state.wgmma > done && state.role == Role::next_a_operand) {
      report(RegisterMisuse::written_in_flight, {state.used_by, by.warp, by.mask}, state.wgmma_site);
    }
    // Compilers sink arithmetic past the fence that opens a batch, and ptxas moves the fence after it.
    if (state.used_at > warp.fenced_at && !warp.batch_is_fenced) {
      report(RegisterMisuse::not_fenced, {state.used_by, by.warp, by.mask}, wgmma.site);
    }
    state = {role, wgmma.time, wgmma.site};
  }
}

void RegisterCheck::fence(unsigned warp) {
  warps_[warp].fenced_at = context_.ordering.now(warp);
  warps_[warp].batch_is_fenced = true;
}

void RegisterCheck::report(RegisterMisuse misuse, const event::Lanes& by, SiteId wgmma_site) {
  const Touch wgmma = context_.touch_of(event::Wgmma{by, {}, {}, {}, {}}, wgmma_site);
  const Touch other = context_.touch_by(by, sites_.facts_of(*by.instruction).site, Operation::read);
  context_.findings.add_register_misuse(misuse, context_.actor(wgmma), context_.actor(other));
}

}  // namespace stile::sim::check
