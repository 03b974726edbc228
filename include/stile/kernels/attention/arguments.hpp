// The run-time arguments that the attention kernels share. The host includes this too.
//
// In the StridedMatrix of q, k, v or out, rows are tokens, the batch is the head and the outer batch is the sequence,
// or the page. Packed tensors have an outer batch stride of 0. A log-sum-exp is such a matrix of one column.
#pragma once

#include "stile/kernels/gemm/arguments.hpp"

namespace stile {

// int32 device data that nobody has checked. Kernels clamp what they read.
struct DeviceIndices {
  const int* data = nullptr;
  long long stride = 0;
};

struct AttentionShape {
  // No length is greater, so sums of three fit an int. As a side of the window, it is no limit.
  static constexpr int longest = 1 << 29;

  int sequences = 0, heads = 0, kv_heads = 0, head_dim = 0;
  int queries = 0, keys = 0;  // of each sequence; with offsets, of all together; with lengths, of the longest possible
  int left = longest, right = longest;  // the keys that a query sees on each side of its own
  DeviceIndices q_offsets = {}, k_offsets = {}, lengths = {};
  int heads_per_kv = 1;  // heads / kv_heads
  // If two kernels share the sequences: where this one's slots start, for sequences -1 to sequences + 1.
  const unsigned* first_slots = nullptr;

  STILE_HD constexpr int group() const { return heads_per_kv; }
};

// Rows are queries and columns are keys. A place past an extent reads the last element.
struct ScoreTensor : StridedMatrix {
  int last_row = 0, last_column = 0;
};

// The scale, and the operands that a score change refers to by number.
struct ScoreArguments {
  static constexpr int slots = 4;

  float scale = 1;
  float scalars[slots] = {};
  ScoreTensor tensors[slots] = {};
  int dense_keys = AttentionShape::longest;  // every tensor has this many columns at least, and a column stride of 1
};

// `value`, times the KV head's element of `per_head` if there is one.
struct CacheScale {
  float value = 1;
  const float* per_head = nullptr;
  long long stride = 0;

  STILE_HD float of(int kv_head) const { return per_head == nullptr ? value : value * per_head[kv_head * stride]; }
};

struct Paging {
  StridedMatrix table = {};  // int32, requests x pages
  int pages = 0, page_size = 0;
  CacheScale k_scale = {}, v_scale = {};
};

// Two kernels share a packed batch, by how many queries each sequence has.
struct SharingArguments {
  struct Share {
    int fewest_queries, most_queries;
    unsigned tile_rows, query_rows;
    unsigned* first_slots;
  };

  AttentionShape shape;
  Share shares[2];
};

// What every forward kernel takes.
struct AttentionArguments {
  AttentionShape shape;
  StridedMatrix q, k, v, out;
  StridedMatrix lse;  // written unless its data is null
  ScoreArguments scores;
  Paging paging = {};
};

}  // namespace stile
