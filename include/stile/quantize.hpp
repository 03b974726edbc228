// Rounding a tensor to 8 bits, with scales in the shapes that scaled_matmul takes. See docs/quantize.md.
#pragma once

#include <string_view>

#include "stile/context.hpp"
#include "stile/tensor_view.hpp"

namespace stile {

// Which elements share a scale. Blocks lie in the last two axes, and are cut short at the edges.
enum class ScalePer { tensor, row, block_1x128, block_128x128 };

// "tensor", "row", "1x128" or "128x128".
ScalePer parse_scale_per(std::string_view name);

// As many axes as x has: for x of [M, K], it is [1, 1], [M, 1], [M, ceil(K / 128)] or [ceil(M / 128), ceil(K / 128)].
Dims scales_shape(const Dims& x, ScalePer per);

struct QuantizeOptions {
  ScalePer per = ScalePer::row;
};

// Each float32 scale is the largest magnitude among its elements, divided by the largest finite value of out's type,
// and at least 2^-126. Then out = x / scale, rounded to nearest. An infinity or a NaN in x becomes its scale. x is
// bfloat16, float16 or float32 with 2 to 4 axes, and out is FP8 or int8.
void quantize(const TensorView& x, const TensorView& out, const TensorView& scales, const QuantizeOptions& options = {},
              const Context& context = {});

}  // namespace stile
