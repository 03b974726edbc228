#include "ops/gemm/repack.hpp"

#include <algorithm>
#include <cstdlib>

#include "ops/bundled.hpp"
#include "ops/entry.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

constexpr int line_alignment = 16;
constexpr const char* any_strides = "stile::Promise{}";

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

void launch_copies(const KernelRecipe& recipe, Dim3 grid, const RepackArguments& arguments, const Call& call) {
  call.launch(recipe, {.grid = grid, .block = {RepackArguments::threads}, .dependent_launch = true}, arguments);
}

}  // namespace

struct ReadableOperand::Copy {
  RepackArguments::Copy arguments;
  KernelRecipe recipe;
  unsigned tiles;
  Matrix result;
};

ReadableOperand::ReadableOperand(const Matrix& matrix, const GemmShape& shape, std::optional<Major> only, DType dtype,
                                 bool whole_vectors)
    : matrix_(matrix),
      dtype_(dtype),
      batches_(matrix.batch_stride == 0 ? 1 : shape.batches),
      outer_batches_(matrix.outer_batch_stride == 0 ? 1 : shape.outer_batches) {
  elements_ = std::size_t{1} * batches_ * outer_batches_ * matrix.rows * matrix.columns;
  for (const Major major : {Major::row, Major::column}) {
    major_ = major;
    if (only.value_or(major) != major) continue;
    const bool in_place =
        whole_vectors ? matrix.has_whole_vectors(major, line_alignment) : matrix.has_vectors(major, line_alignment);
    if (elements_ == 0 || (dtype == matrix.dtype && in_place)) return;
  }
  major_ = only ? *only : best_major(matrix, dtype);
  // A product runs up to twice as fast on lines that start on a cache line as on those that start within a sector.
  for (const int alignment : {128, 32}) {
    pad_to(alignment);
    if (4 * pitch_ <= std::int64_t{5} * lines().columns && padding_bytes() <= most_padding_bytes / 2) return;
  }
  pad_to(line_alignment);
}

void ReadableOperand::pad_to(int alignment) {
  pitch_ = round_up(lines().columns, alignment / size_of(dtype_));
  bytes_ = std::size_t{1} * batches_ * outer_batches_ * lines().rows * pitch_ * size_of(dtype_);
}

void ReadableOperand::pad_least() {
  if (bytes_ != 0) pad_to(line_alignment);
}

std::int64_t ReadableOperand::pitch_bytes() const {
  return (bytes_ != 0 ? pitch_ : lines().row_stride) * size_of(dtype_);
}

ReadableOperand::Copy ReadableOperand::copy_to(void* workspace, const Call& call) const {
  const Matrix from = lines();
  const std::int64_t size = pitch_ * from.rows;
  const Matrix to{{workspace, pitch_, 1, batches_ > 1 ? size : 0, outer_batches_ > 1 ? size * batches_ : 0},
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
  return {{shape, from, to},
          repack_recipe(from.dtype, dtype_, promise),
          tile_count(shape, tiling),
          major_ == Major::row ? to : to.transposed()};
}

Matrix ReadableOperand::prepare(void* workspace, Call& call) const {
  if (call.any_layout()) may_launch(call, repack_recipe(matrix_.dtype, dtype_, any_strides));
  if (bytes_ == 0) return matrix_;
  const Copy copy = copy_to(workspace, call);
  launch_copies(copy.recipe, {copy.tiles}, {{copy.arguments}}, call);
  return copy.result;
}

std::pair<Matrix, Matrix> ReadableOperand::prepare(const ReadableOperand& a, void* a_workspace,
                                                   const ReadableOperand& b, void* b_workspace, Call& call) {
  constexpr unsigned most_tiles = 4096;  // or the smaller copy's idle blocks could cost more than a launch
  if (a.bytes_ == 0 || b.bytes_ == 0) return {a.prepare(a_workspace, call), b.prepare(b_workspace, call)};
  const Copy of_a = a.copy_to(a_workspace, call), of_b = b.copy_to(b_workspace, call);
  const unsigned tiles = std::max(of_a.tiles, of_b.tiles);
  if (of_a.recipe.key == of_b.recipe.key && tiles <= most_tiles) {
    launch_copies(of_a.recipe, {tiles, 2}, {{of_a.arguments, of_b.arguments}}, call);
  } else {
    for (const Copy* copy : {&of_a, &of_b}) launch_copies(copy->recipe, {copy->tiles}, {{copy->arguments}}, call);
  }
  return {of_a.result, of_b.result};
}

}  // namespace stile::ops
