// Chooses the Hopper convolution's schedule and patch, with the GEMM's cost model and no GPU.
#pragma once

#include <optional>

#include "ops/conv/problem.hpp"
#include "ops/gemm/hopper_launch.hpp"

namespace stile::ops {

// All that the choice depends on. It has no padding, so its bytes are a key.
struct ConvTraits {
  static constexpr int longest_stride = 8;  // of TMA

  Pixel ends;
  int stride_x, stride_y;
  int taps, channels, filters, groups;
  int sm_count;
  DType dtype, out;
  bool aligned_out;
  bool has_epilogue;
  int residuals;
};

struct HopperConvPlan {
  HopperChoice choice;
  Pixel patch_bits;
  double microseconds;
};

// Refuses a forced schedule that a convolution cannot use.
HopperConvPlan hopper_conv_plan(const ConvTraits& traits, const std::optional<GemmSchedule>& forced = {});

}  // namespace stile::ops
