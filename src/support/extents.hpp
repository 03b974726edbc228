// Arithmetic on the extents of grids, clusters and blocks. Everything counts along x first.
#pragma once

#include <array>
#include <cstdint>

#include "stile/module.hpp"

namespace stile {

inline std::uint64_t volume(Dim3 dim) { return std::uint64_t{dim.x} * dim.y * dim.z; }

inline Dim3 as_dim3(const std::array<std::uint32_t, 3>& extents) { return {extents[0], extents[1], extents[2]}; }

inline Dim3 divided(Dim3 a, Dim3 b) { return {a.x / b.x, a.y / b.y, a.z / b.z}; }

inline Dim3 position_in(Dim3 extents, std::uint64_t index) {
  return {static_cast<unsigned>(index % extents.x), static_cast<unsigned>(index / extents.x % extents.y),
          static_cast<unsigned>(index / extents.x / extents.y)};
}

// The blockIdx of a block, by the number of its cluster and its rank there.
inline Dim3 block_index(const LaunchConfig& config, std::uint64_t cluster, unsigned rank) {
  const Dim3 shape = config.cluster;
  const Dim3 outer = position_in(divided(config.grid, shape), cluster), inner = position_in(shape, rank);
  return {outer.x * shape.x + inner.x, outer.y * shape.y + inner.y, outer.z * shape.z + inner.z};
}

}  // namespace stile
