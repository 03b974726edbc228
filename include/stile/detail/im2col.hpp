// Tensor maps for TMA's im2col mode, which launch files can describe for the simulator.
#pragma once

#include <array>

#include "stile/tensor_map.hpp"

namespace stile::detail {

// Where a filter's base may lie along W, H and D: from `lower` to the last pixel plus `upper`.
struct PixelBox {
  std::array<int, TensorMapSpec::max_rank - 2> lower{}, upper{};
};

// The tensor's dimensions are C, W, H, D and N, and `spec.box` holds just the channels and the pixels of one copy.
TensorMap make_im2col_map(Device device, const TensorMapSpec& spec, const PixelBox& pixels);

}  // namespace stile::detail
