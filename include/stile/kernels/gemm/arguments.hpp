// The run-time arguments that the GEMM kernels share. The host includes this too.
#pragma once

#include "stile/layout/macros.hpp"

namespace stile {

// Matrices along two batch axes. Strides are in elements, and 0 repeats an operand.
struct StridedMatrix {
  void* data = nullptr;
  long long row_stride = 0, column_stride = 0;
  long long batch_stride = 0, outer_batch_stride = 0;
};

// The operands that an epilogue's steps refer to by number.
struct EpilogueArguments {
  static constexpr int slots = 6;

  StridedMatrix tensors[slots] = {};
  float scalars[slots] = {};
};

// How a product is divided into groups, which take the place of batches.
enum class Grouping {
  none,
  rows,   // each group of rows has its own b
  depth,  // each stretch of K has its own output
};

struct GemmShape {
  int m = 0, n = 0, k = 0;  // the output is m x n
  int batches = 1, outer_batches = 1;
  int split_depth = 0;         // if not 0, outer batch s sums only this much of K, from s times it
  int band = 8;                // see banded_tile()
  const int* ends = nullptr;   // where each group ends
  bool upright_bands = false;  // whether a band is that many columns wide instead
  bool gathers_pairs = false;  // see gathered_pair()
};

// What one block and one cluster cover at a time.
struct Tiling {
  int rows, columns, depth;
  int cluster_rows = 1, cluster_columns = 1;
};

struct ReduceArguments {
  static constexpr int threads = 128, vector = 4;
  static constexpr Tiling tiling{4, 128, 1};

  GemmShape shape;
  int splits;
  StridedMatrix parts;  // split s is outer batch s; rows are padded to whole vectors
  StridedMatrix out;
  EpilogueArguments epilogue;
};

struct RepackArguments {
  static constexpr int threads = 256;
  static STILE_HD constexpr Tiling tiling(int element_bytes, bool transposing) {
    return transposing ? Tiling{64, 256 / element_bytes, 1} : Tiling{32, 512 / element_bytes, 1};
  }

  struct Copy {
    GemmShape shape;
    StridedMatrix from, to;
  };

  Copy copies[2];  // one for each row of the grid
};

}  // namespace stile
