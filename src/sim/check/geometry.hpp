// From the indices that events carry to the threads and blocks that a kernel's author knows.
#pragma once

#include <cstdint>
#include <string>

#include "sim/instruction.hpp"
#include "sim/observer.hpp"

namespace stile::sim::check {

class Geometry {
 public:
  explicit Geometry(const LaunchConfig& config);

  unsigned blocks_per_cluster() const { return blocks_per_cluster_; }
  unsigned warps_per_block() const { return warps_per_block_; }
  unsigned warps_per_cluster() const { return blocks_per_cluster_ * warps_per_block_; }
  unsigned rank_of_warp(unsigned warp) const { return warp / warps_per_block_; }
  // The first warp of the warpgroup.
  unsigned warpgroup_of(unsigned warp) const { return warp - warp % warps_per_block_ % warps_per_warpgroup; }
  bool has_one_cluster() const { return config_.grid == config_.cluster; }
  std::uint32_t cluster_index(Dim3 first_block) const;

  // "block (1,0,0)", "thread (32,0,0) of block (1,0,0)" and "warpgroup 1 of block (1,0,0)".
  std::string block_name(std::uint32_t cluster, unsigned rank) const;
  std::string thread_name(std::uint32_t cluster, unsigned warp, unsigned lane) const;
  std::string warpgroup_name(std::uint32_t cluster, unsigned warp) const;

 private:
  LaunchConfig config_;
  Dim3 clusters_;
  unsigned blocks_per_cluster_, warps_per_block_;
};

}  // namespace stile::sim::check
