// wgmma's accumulator and A registers: hands off until the wait, and a wgmma.fence after any other use.
#pragma once

#include <vector>

#include "sim/check/context.hpp"

namespace stile::sim::check {

// A mov is taken for a change of name: compilers copy accumulators around loops, and ptxas removes the copies.
class RegisterCheck {
 public:
  RegisterCheck(const ClusterContext& context, Sites& sites)
      : context_(context), sites_(sites), warps_(context.geometry.warps_per_cluster()) {}

  // False until the warp's first wgmma: there is nothing to watch.
  bool watches(unsigned warp) const { return !warps_[warp].rows.empty(); }
  void instruction(const event::Lanes& by, const Instruction& instruction);
  // After the Ordering has heard of it.
  void wgmma(const event::Wgmma& wgmma, SiteId site);
  void fence(unsigned warp);
  void commit(unsigned warp) { warps_[warp].batch_is_fenced = false; }
  void wait(unsigned warp) { warps_[warp].issued_at_last_wait = context_.ordering.wgmmas_issued(warp); }

 private:
  enum class Role : std::uint8_t {
    none,
    accumulator,
    accumulator_copy,  // made by a mov
    a_operand,
    next_a_operand,  // written anew while the wgmma that has it as A may be in flight
  };

  struct RowState {
    // What it is to the latest wgmma that had it, and that wgmma's number in the warpgroup.
    Role role = Role::none;
    Time wgmma = 0;
    SiteId wgmma_site = 0;
    // The latest use by another instruction.
    Time used_at = 0;
    const ptx::Instruction* used_by = nullptr;
    Row original = 0;  // of an accumulator's copy

    bool holds_sums() const { return role == Role::accumulator || role == Role::accumulator_copy; }
  };

  struct WarpState {
    std::vector<RowState> rows;
    Time fenced_at = 0;
    bool batch_is_fenced = false;  // since the last commit
    Time issued_at_last_wait = 0;
  };

  static RowState& row_of(WarpState& warp, Row row);
  void write_row(const event::Lanes& by, Row row, RowState value);
  void copy_rows(const event::Lanes& by, const Instruction& mov);
  void take_rows(const event::Lanes& by, const Touch& wgmma, std::span<const Row> rows, Role role);
  void report(RegisterMisuse misuse, const event::Lanes& by, SiteId wgmma_site);

  const ClusterContext& context_;
  Sites& sites_;
  std::vector<WarpState> warps_;
};

}  // namespace stile::sim::check
