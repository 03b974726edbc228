#include "ops/gemm/repack.hpp"

#include <cstdlib>

#include "ops/bundled.hpp"
#include "ops/entry.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

constexpr int line_alignment = 16;
constexpr const char* any_strides = "stile::Promise{}";

// Rows that start on a cache line are read faster, which is worth the padding once they are long.
std::int64_t padded(std::int64_t extent, DType dtype) {
  const int element_bytes = size_of(dtype);
  return round_up(extent, (extent * element_bytes >= 1 << 13 ? 128 : line_alignment) / element_bytes);
}

// Follows the source, unless that would be mostly padding.
Major best_major(const Matrix& matrix, DType dtype) {
  const Major densest = std::abs(matrix.column_stride) <= std::abs(matrix.row_stride) ? Major::row : Major::column;
  const int inner = densest == Major::row ? matrix.columns : matrix.rows;
  if (inner * size_of(dtype) >= 16 * line_alignment) return densest;
  return matrix.columns >= matrix.rows ? Major::row : Major::column;
}

KernelRecipe repack_recipe(DType from, DType to, const char* promise) {
  const auto source = [=] {
    const std::string function = text("repack<{}, {}, {}>", element_source(from), element_source(to), promise);
    return Entry{"stile_repack", "gemm/repack", "RepackArguments", function, "stile::RepackArguments::threads"}
        .source();
  };
  return {"stile_repack", key_of(promise, from, to), source};
}

}  // namespace

ReadableOperand::ReadableOperand(const Matrix& matrix, const GemmShape& shape, std::optional<Major> only, DType dtype,
                                 bool whole_vectors)
    : matrix_(matrix),
      dtype_(dtype),
      batches_(matrix.batch_stride == 0 ? 1 : shape.batches),
      outer_batches_(matrix.outer_batch_stride == 0 ? 1 : shape.outer_batches) {
  const std::size_t matrices = std::size_t{1} * batches_ * outer_batches_;
  elements_ = matrices * matrix.rows * matrix.columns;
  for (const Major major : {Major::row, Major::column}) {
    major_ = major;
    if (only.value_or(major) != major) continue;
    const bool in_place =
        whole_vectors ? matrix.has_whole_vectors(major, line_alignment) : matrix.has_vectors(major, line_alignment);
    if (elements_ == 0 || (dtype == matrix.dtype && in_place)) return;
  }
  major_ = only ? *only : best_major(matrix, dtype);
  const Matrix lines = major_ == Major::row ? matrix : matrix.transposed();
  bytes_ = matrices * lines.rows * padded(lines.columns, dtype) * size_of(dtype);
}

Matrix ReadableOperand::prepare(void* workspace, Call& call) const {
  if (call.any_layout()) may_launch(call, repack_recipe(matrix_.dtype, dtype_, any_strides));
  if (bytes_ == 0) return matrix_;
  const Matrix from = major_ == Major::row ? matrix_ : matrix_.transposed();
  const std::int64_t pitch = padded(from.columns, dtype_), size = pitch * from.rows;
  const Matrix to{{workspace, pitch, 1, batches_ > 1 ? size : 0, outer_batches_ > 1 ? size * batches_ : 0},
                  dtype_,
                  from.rows,
                  from.columns};

  const bool transposing = from.row_stride == 1 && from.column_stride != 1 && !call.any_layout();
  const char* promise = transposing                                     ? "stile::contiguous(stile::Major::column)"
                        : from.column_stride == 1 && !call.any_layout() ? "stile::contiguous(stile::Major::row)"
                                                                        : any_strides;
  const Tiling tiling = RepackArguments::tiling(size_of(dtype_), transposing);
  const GemmShape shape{
      .m = from.rows, .n = from.columns, .batches = batches_, .outer_batches = outer_batches_, .band = 1};
  call.launch(repack_recipe(from.dtype, dtype_, promise),
              {.grid = {tile_count(shape, tiling)}, .block = {RepackArguments::threads}, .dependent_launch = true},
              RepackArguments{shape, from, to});
  return major_ == Major::row ? to : to.transposed();
}

}  // namespace stile::ops
