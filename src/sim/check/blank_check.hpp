// Reads of shared memory that nothing wrote. What a load reads is followed through the registers, and is a finding only
// once it is stored or decides something: kernels read one element too many, and then select another.
#pragma once

#include <unordered_map>
#include <vector>

#include "sim/check/context.hpp"

namespace stile::sim::check {

class BlankCheck {
 public:
  explicit BlankCheck(const ClusterContext& context)
      : context_(context), warps_(context.geometry.warps_per_cluster()) {}

  // Before each instruction runs.
  void note_running(const Warp& warp) { running_ = &warp; }
  // These two are needed only once it has_blanks.
  void instruction(const event::Lanes& by, const Warp& warp);
  void guard(const event::Lanes& at, const Warp& warp);
  bool has_blanks() const { return has_blanks_; }
  // The running instruction reads these bytes of a sector.
  void read(const Touch& touch, ByteMask unwritten, std::uint64_t sector);

 private:
  struct Origin {
    SiteId site = 0;
    std::uint32_t address = 0;
    unsigned lane = 0;
  };

  // The lanes of a row whose values are made from unwritten bytes.
  struct Blank {
    Mask lanes = 0;
    PerLane<Origin> origins;

    void take(unsigned lane, const Origin& origin) {
      lanes |= 1U << lane;
      origins[lane] = origin;
    }
  };

  using Rows = std::unordered_map<Row, Blank>;

  // The lanes in which the running instruction's result does not depend on `row`.
  static Mask lanes_ignoring(Row row, const Warp& warp, const Rows& rows);
  static Blank shuffled(const Blank& offered, const Warp& warp);
  void report(unsigned warp, const Blank& blank, Mask lanes) const;

  const ClusterContext& context_;
  const Warp* running_ = nullptr;
  bool has_blanks_ = false;
  std::vector<Rows> warps_;
};

}  // namespace stile::sim::check
