// What the host and the rowwise kernels agree on.
#pragma once

#include "stile/layout/dtype.hpp"

namespace stile {

enum class RowOp : unsigned char { rms_norm, layer_norm, softmax };

// A row that one cluster cannot hold is read twice, in pieces: to measure each, and to apply what they pool to.
enum class RowPass : unsigned char { whole, measure, apply };

// The tensors of a call. `sum` is x + residual, and `addend` is added to `out`. The last two have one row, which
// repeats.
namespace row_slot {
enum Slot { x, residual, grad, addend, out, sum, weight, bias, count };
}

// What is known of a tensor's rows.
enum class RowForm : unsigned char {
  absent,
  strided,
  contiguous,
  vectors,  // as Promise::vector says, for the config's vector
};

// A block holds a tile in registers, and each thread a part of one of its rows.
struct RowwiseConfig {
  static constexpr int most_threads = 512, largest_cluster = 8, most_summary_words = 6;

  int rows = 1, row_threads = 128;
  int values = 32, vector = 8;  // in a thread, and how many of them are neighbours
  int cluster = 1;              // blocks that share a row

  unsigned short axes = 1;  // that number the rows
  RowOp op = RowOp::rms_norm;
  RowPass pass = RowPass::whole;
  bool backward = false;
  bool across = false;  // neighbouring threads take neighbouring rows, because those are neighbours in memory
  bool weight_gradient = false, bias_gradient = false;
  DType dtypes[row_slot::count] = {};
  RowForm forms[row_slot::count] = {};

  STILE_HD constexpr int threads() const { return rows * row_threads; }
  STILE_HD constexpr int columns() const { return row_threads * values; }
  STILE_HD constexpr bool has(int slot) const { return forms[slot] != RowForm::absent; }
  // Single elements each land in a register, so they are kept as floats.
  STILE_HD constexpr DType held_as(int slot) const {
    return forms[slot] == RowForm::vectors ? dtypes[slot] : DType::float32;
  }

  // Those gradients are sums down the columns, so a block takes many tiles and keeps its share in registers.
  STILE_HD constexpr bool persistent() const { return (weight_gradient || bias_gradient) && pass != RowPass::measure; }

  // Whether a thread finds all its results before it stores any.
  STILE_HD constexpr bool stores_whole() const { return vector == 1 && op == RowOp::softmax && !backward; }

  // The lanes of a warp that share a row, and the warps of a cluster that do.
  STILE_HD constexpr int row_lanes() const {
    return across ? (rows < 32 ? 32 / rows : 1) : (row_threads < 32 ? row_threads : 32);
  }
  STILE_HD constexpr int row_warps() const { return cluster * row_threads / row_lanes(); }

  STILE_HD constexpr int shared_bytes() const {
    const int exchange = 128 + (row_warps() > 1 ? 2 * most_summary_words * 4 * rows * row_warps() : 0);
    return (exchange + 127) / 128 * 128 + (persistent() ? 4 * rows * columns() : 0);
  }
};

struct RowwiseArguments {
  static constexpr int most_axes = 7;

  struct Tensor {
    void* data;
    long long column_stride;
    long long strides[most_axes];
  };

  long long rows, columns;
  unsigned pieces;  // of a row, one for each block
  float eps;
  float per_column;                       // 1 / columns
  void *measured, *pooled;                // summaries of [rows, pieces] and of [rows], between the passes
  float *weight_sums, *bias_sums;         // [the grid's blocks / pieces, columns]
  unsigned long long extents[most_axes];  // innermost first, as the strides are
  Tensor tensors[row_slot::count];
};

// The kernel between the passes has a warp for each row.
constexpr int rows_pooled_by_block = 4;

struct ColumnSumArguments {
  static constexpr int columns_by_block = 32, slices = 16, threads = columns_by_block * slices;

  struct Sum {
    const float* parts;  // [rows, columns]
    void* out;
    long long stride;
  };

  int rows;
  long long columns;
  Sum sums[2];
};

}  // namespace stile
