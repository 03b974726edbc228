#include "ops/gemm/tile_map.hpp"

#include "stile/layout/tma_boxes.hpp"

namespace stile::ops {

Box box_of(const SwizzledLayout& tile, DType dtype, int sharers) {
  const TmaBoxes boxes = tma_boxes(tile, size_of(dtype), sharers);
  return {boxes.major, boxes.swizzle_bytes, static_cast<std::uint32_t>(boxes.inner),
          static_cast<std::uint32_t>(boxes.outer)};
}

TensorMapSpec map_spec(const Matrix& matrix, const Box& box, int batches, int outer_batches) {
  const Matrix lines = box.major == Major::row ? matrix : matrix.transposed();
  const auto count = [](int extent) { return static_cast<std::uint64_t>(extent); };
  const auto bytes = [&](std::int64_t stride) { return static_cast<std::uint64_t>(stride * size_of(matrix.dtype)); };
  // The stride of a single line is never used, and may be anything.
  const std::int64_t pitch = lines.rows > 1 ? lines.row_stride : 0;
  // Fetching two cache lines at a time slows a box whose rows each straddle two.
  const bool on_cache_lines = (bytes(pitch) | reinterpret_cast<std::uintptr_t>(lines.data)) % 128 == 0;
  return {.data = lines.data,
          .dtype = lines.dtype,
          .rank = 4,
          .dims = {count(lines.columns), count(lines.rows), count(batches), count(outer_batches)},
          .strides_bytes = {bytes(pitch), bytes(lines.batch_stride), bytes(lines.outer_batch_stride)},
          .box = {box.inner, box.outer, 1, 1},
          .swizzle_bytes = box.swizzle_bytes,
          .l2_promotion_bytes = on_cache_lines ? 256 : 128};
}

}  // namespace stile::ops
