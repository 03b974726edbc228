#include "support/overlap.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace stile {
namespace {

TensorView view_at(std::uintptr_t element, const Dims& shape, const Dims& strides, DType dtype = DType::float16) {
  return {reinterpret_cast<void*>(4096 + element * size_of(dtype)), dtype, shape, strides};
}

std::multiset<std::uintptr_t> bytes_of(const TensorView& view) {
  std::multiset<std::uintptr_t> bytes;
  for (std::int64_t i = 0; i < view.elements(); ++i) {
    const std::int64_t offset = i / view.shape[1] * view.strides[0] + i % view.shape[1] * view.strides[1];
    for (int byte = 0; byte < size_of(view.dtype); ++byte) {
      bytes.insert(reinterpret_cast<std::uintptr_t>(view.data) + offset * size_of(view.dtype) + byte);
    }
  }
  return bytes;
}

TEST(Overlap, IsNeverMissed) {
  std::mt19937 random(4);
  const auto below = [&](int limit) { return static_cast<std::int64_t>(random() % limit); };
  const auto any_view = [&] {
    return view_at(below(24), {below(4), below(4)}, {4 * below(5) - 8, below(7) - 3},
                   below(2) ? DType::float16 : DType::float32);
  };
  for (int i = 0; i < 20000; ++i) {
    const TensorView a = any_view(), b = any_view();
    const auto of_a = bytes_of(a), of_b = bytes_of(b);
    const bool shared = std::ranges::any_of(of_a, [&](auto byte) { return of_b.contains(byte); });
    ASSERT_TRUE(!shared || may_overlap(a, b));
    ASSERT_TRUE(std::ranges::adjacent_find(of_a) == of_a.end() || may_overlap_itself(a));
  }
}

TEST(Overlap, ColumnBlocksOfOneMatrixAreApart) {
  const TensorView left = view_at(0, {100, 64}, {192, 1});
  EXPECT_FALSE(may_overlap(left, view_at(64, {100, 128}, {192, 1})));
  EXPECT_FALSE(may_overlap(view_at(64, {128, 100}, {1, 192}), left));
  EXPECT_TRUE(may_overlap(left, view_at(63, {100, 128}, {192, 1})));
  EXPECT_TRUE(may_overlap(left, view_at(64, {100, 129}, {192, 1})));
  EXPECT_FALSE(may_overlap_itself(left));
  EXPECT_FALSE(may_overlap_itself(view_at(0, {1, 5}, {0, 1})));
}

}  // namespace
}  // namespace stile
