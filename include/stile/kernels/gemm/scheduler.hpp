// Which tiles a block of a persistent GEMM computes. Each of its warps walks the same list by itself.
#pragma once

#include "stile/device/global_tensor.hpp"
#include "stile/device/scheduler.hpp"
#include "stile/kernels/gemm/arguments.hpp"

namespace stile {

// Where a tile, or a part of one, lies in the output.
struct OutputPlace {
  int row, column;
  int batch, outer_batch;  // the same in every operand; the strides say which ones move
  int rows_end, columns_end;

  STILE_DEVICE OutputPlace from(int rows, int columns) const {
    return {row + rows, column + columns, batch, outer_batch, rows_end, columns_end};
  }

  // The output, or an operand of its shape, from here on.
  template <class T, Promise promise>
  STILE_DEVICE auto in(const StridedMatrix& matrix) const {
    T* data = static_cast<T*>(matrix.data) + batch * matrix.batch_stride + outer_batch * matrix.outer_batch_stride;
    const GlobalTensor<T, 2, promise> whole{data, {rows_end, columns_end}, {matrix.row_stride, matrix.column_stride}};
    return whole.from(row, column);
  }
};

struct Work {
  OutputPlace place;
  int k_first, k_blocks;
};

template <Tiling tiling, Grouping grouping>
class Scheduler {
 public:
  static constexpr int blocks = tiling.cluster_rows * tiling.cluster_columns;
  static constexpr int cluster_height = tiling.rows * tiling.cluster_rows;
  static constexpr int cluster_width = tiling.columns * tiling.cluster_columns;

  STILE_DEVICE explicit Scheduler(const GemmShape& shape) : shape_(shape) {}

  // This block's place in its cluster.
  static STILE_DEVICE u32 row_rank() { return blockIdx.x % blocks % tiling.cluster_rows; }
  static STILE_DEVICE u32 column_rank() { return blockIdx.x % blocks / tiling.cluster_rows; }

  // False when no tile is left. A block whose tile lies past an edge still gets it, to load its share for the cluster.
  STILE_DEVICE bool next(Work& work) {
    bool found;
    if constexpr (grouping == Grouping::none) {
      found = next_in_batches(work);
    } else {
      found = next_in_groups(work);
    }
    index_ += gridDim.x / blocks;
    return found;
  }

 private:
  static STILE_DEVICE u32 cover(u32 length, u32 step) { return (length + step - 1) / step; }

  STILE_DEVICE u32 tiles_in(int rows) const { return cover(rows, cluster_height) * cover(shape_.n, cluster_width); }

  STILE_DEVICE OutputPlace place_of(u32 tile, int rows_begin, int rows_end, int batch, int outer_batch) const {
    const u32 rows = cover(rows_end - rows_begin, cluster_height), columns = cover(shape_.n, cluster_width);
    const bool upright = shape_.upright_bands;
    const auto [across, along] = banded_tile(tile, upright ? columns : rows, upright ? rows : columns, shape_.band);
    const u32 row = upright ? along : across, column = upright ? across : along;
    const OutputPlace corner{rows_begin, 0, batch, outer_batch, rows_end, shape_.n};
    return corner.from(row * cluster_height + row_rank() * tiling.rows,
                       column * cluster_width + column_rank() * tiling.columns);
  }

  STILE_DEVICE bool next_in_batches(Work& work) const {
    const u32 tiles = tiles_in(shape_.m), matrix = detail::rarely_divided(index_, tiles);
    const u32 outer_batch = detail::rarely_divided(matrix, shape_.batches),
              batch = matrix - outer_batch * shape_.batches;
    if (outer_batch >= shape_.outer_batches) return false;
    const int k_first = outer_batch * shape_.split_depth;
    const int depth = shape_.split_depth == 0 ? shape_.k : min(shape_.split_depth, shape_.k - k_first);
    work = {place_of(index_ - matrix * tiles, 0, shape_.m, batch, outer_batch), k_first,
            static_cast<int>(cover(depth, tiling.depth))};
    return true;
  }

  // `ends` is device data that nobody has checked, so each is clamped between the one before and the axis's length.
  // Rows after the last group form one more, which sums nothing and so comes out as zeros.
  STILE_DEVICE bool next_in_groups(Work& work) {
    constexpr bool by_rows = grouping == Grouping::rows;
    const int length = by_rows ? shape_.m : shape_.k, groups = shape_.batches;
    for (; index_ >= group_tiles_; group_tiles_ = tiles_in(by_rows ? end_ - begin_ : shape_.m)) {
      if (++group_ >= groups + (by_rows ? 1 : 0)) return false;
      index_ -= group_tiles_;
      begin_ = end_;
      end_ = group_ < groups ? min(max(shape_.ends[group_], begin_), length) : length;
    }
    if constexpr (by_rows) {
      const int k_blocks = group_ < groups ? cover(shape_.k, tiling.depth) : 0;
      work = {place_of(index_, begin_, end_, min(group_, groups - 1), 0), 0, k_blocks};
    } else {
      // The outer batch axis steps along K, to the group's start. Beginning before that, where loads give zeros,
      // makes the last block end with the group.
      const int k_blocks = cover(end_ - begin_, tiling.depth);
      work = {place_of(index_, 0, shape_.m, group_, begin_), end_ - begin_ - k_blocks * tiling.depth, k_blocks};
    }
    return true;
  }

  const GemmShape& shape_;
  // Of the next tile; with groups, counted from the current group's first.
  u32 index_ = blocks == 2 && shape_.gathers_pairs ? gathered_pair(blockIdx.x / 2) : blockIdx.x / blocks;
  int group_ = -1, begin_ = 0, end_ = 0;
  u32 group_tiles_ = 0;
};

}  // namespace stile
