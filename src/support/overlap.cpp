#include "support/overlap.hpp"

#include <algorithm>
#include <cstdlib>

namespace stile {
namespace {

// The bytes covered by the axes whose strides are not multiples of `period`. Zero stands for no period.
ByteRange range_within(const TensorView& view, std::int64_t period) {
  ByteRange range{0, size_of(view.dtype)};
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t stride = view.strides[axis] * size_of(view.dtype);
    if (period != 0 && stride % period == 0) continue;
    (stride < 0 ? range.begin : range.end) += (view.shape[axis] - 1) * stride;
  }
  return range;
}

// Whether the two occupy different parts of every `period` bytes.
bool interleaved(const TensorView& a, const TensorView& b, std::int64_t distance, std::int64_t period) {
  const ByteRange in_a = range_within(a, period), in_b = range_within(b, period);
  const std::int64_t b_starts = ((distance + in_b.begin - in_a.begin) % period + period) % period;
  return b_starts >= in_a.end - in_a.begin && b_starts + (in_b.end - in_b.begin) <= period;
}

}  // namespace

ByteRange byte_range(const TensorView& view) { return view.elements() == 0 ? ByteRange{} : range_within(view, 0); }

bool may_overlap(const TensorView& a, const TensorView& b) {
  if (a.data == nullptr || b.data == nullptr) return false;
  const auto distance =
      static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(b.data) - reinterpret_cast<std::uintptr_t>(a.data));
  const ByteRange in_a = range_within(a, 0), in_b = range_within(b, 0);
  if (distance + in_b.begin >= in_a.end || distance + in_b.end <= in_a.begin) return false;
  if (a.elements() == 0 || b.elements() == 0) return false;
  return std::ranges::none_of(a.strides, [&](std::int64_t stride) {
    return stride != 0 && interleaved(a, b, distance, std::abs(stride) * size_of(a.dtype));
  });
}

bool may_overlap_itself(const TensorView& view) {
  if (view.elements() == 0) return false;
  // Each axis must step past everything that the axes with smaller strides reach.
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t stride = std::abs(view.strides[axis]);
    std::int64_t reach = 0;
    for (int other = 0; other < view.rank(); ++other) {
      const std::int64_t step = std::abs(view.strides[other]);
      if (other != axis && step <= stride) reach += (view.shape[other] - 1) * step;
    }
    if (view.shape[axis] > 1 && stride <= reach) return true;
  }
  return false;
}

bool same_elements(const TensorView& a, const TensorView& b) {
  if (a.data != b.data || a.dtype != b.dtype || a.shape != b.shape) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

}  // namespace stile
