// Whether strided tensors share memory. "May" errs toward yes, but tells apart column blocks of one matrix.
#pragma once

#include <cstdint>

#include "stile/tensor_view.hpp"

namespace stile {

// Relative to `data`. A negative stride makes `begin` negative.
struct ByteRange {
  std::int64_t begin, end;
};

ByteRange byte_range(const TensorView& view);
bool may_overlap(const TensorView& a, const TensorView& b);
bool may_overlap_itself(const TensorView& view);
bool same_elements(const TensorView& a, const TensorView& b);

}  // namespace stile
