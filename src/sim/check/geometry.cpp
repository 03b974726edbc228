#include "sim/check/geometry.hpp"

#include "support/extents.hpp"
#include "support/text.hpp"

namespace stile::sim::check {

Geometry::Geometry(const LaunchConfig& config)
    : config_(config),
      clusters_(divided(config.grid, config.cluster)),
      blocks_per_cluster_(volume(config.cluster)),
      warps_per_block_((volume(config.block) + warp_size - 1) / warp_size) {}

std::uint32_t Geometry::cluster_index(Dim3 first_block) const {
  const Dim3 at = divided(first_block, config_.cluster);
  return at.x + clusters_.x * (at.y + clusters_.y * at.z);
}

std::string Geometry::block_name(std::uint32_t cluster, unsigned rank) const {
  const Dim3 at = block_index(config_, cluster, rank);
  return text("block ({},{},{})", at.x, at.y, at.z);
}

std::string Geometry::thread_name(std::uint32_t cluster, unsigned warp, unsigned lane) const {
  const Dim3 at = position_in(config_.block, warp % warps_per_block_ * warp_size + lane);
  return text("thread ({},{},{}) of {}", at.x, at.y, at.z, block_name(cluster, rank_of_warp(warp)));
}

std::string Geometry::warpgroup_name(std::uint32_t cluster, unsigned warp) const {
  return text("warpgroup {} of {}", warp % warps_per_block_ / warps_per_warpgroup,
              block_name(cluster, rank_of_warp(warp)));
}

}  // namespace stile::sim::check
