// Where a sequence lies in its tensors, and which of its keys each query sees.
#pragma once

#include "stile/device/global_tensor.hpp"
#include "stile/kernels/attention/arguments.hpp"

namespace stile {

struct Span {
  int begin, end;

  STILE_DEVICE int size() const { return max(end - begin, 0); }
  STILE_DEVICE bool contains(int i) const { return i >= begin && i < end; }
};

struct Sequence {
  int index;
  int q_first, queries;  // rows of q
  int k_first, keys;     // rows of k and v

  STILE_DEVICE Sequence mirrored() const { return {index, k_first, keys, q_first, queries}; }
};

// The query that a row of scores belongs to.
struct QueryPlace {
  int head, query;
};

namespace detail {

STILE_DEVICE int clamped(const DeviceIndices& indices, int i, int most) {
  return ::min(::max(indices.data[i * indices.stride], 0), most);
}

// The tokens before the first offset count as sequence -1, and those after the last as one more sequence.
STILE_DEVICE int offset_of(const DeviceIndices& offsets, int index, int sequences, int tokens) {
  return index < 0 ? 0 : index > sequences ? tokens : clamped(offsets, index, tokens);
}

STILE_DEVICE Span tokens_of(const DeviceIndices& offsets, int index, int sequences, int tokens) {
  if (offsets.data == nullptr) return {0, tokens};
  return {offset_of(offsets, index, sequences, tokens), offset_of(offsets, index + 1, sequences, tokens)};
}

}  // namespace detail

// Whatever the offsets and lengths hold, the result lies inside the tensors. Sequences -1 and shape.sequences are the
// packed queries that belong to none. They have no keys, and so come out as zeros.
STILE_DEVICE Sequence sequence_at(const AttentionShape& shape, int index) {
  const Span queries = detail::tokens_of(shape.q_offsets, index, shape.sequences, shape.queries);
  if (index < 0 || index >= shape.sequences) return {0, queries.begin, queries.size(), 0, 0};
  const Span keys = shape.lengths.data != nullptr
                        ? Span{0, detail::clamped(shape.lengths, index, shape.keys)}
                        : detail::tokens_of(shape.k_offsets, index, shape.sequences, shape.keys);
  return {index, queries.begin, queries.size(), keys.begin, keys.size()};
}

// The window of one sequence. A causal mask is a window with nothing to the right. Both ends of a span never fall as
// the query or key rises, so a tile's first and last rows tell which blocks it needs and which of them need a mask.
class Band {
 public:
  STILE_DEVICE Band(const AttentionShape& shape, const Sequence& sequence)
      : queries_(sequence.queries),
        keys_(sequence.keys),
        first_(keys_ - queries_ - shape.left),
        last_(keys_ - queries_ + shape.right) {}

  STILE_DEVICE Span keys_of(int query) const { return {max(query + first_, 0), min(query + last_ + 1, keys_)}; }
  STILE_DEVICE Span queries_of(int key) const { return {max(key - last_, 0), min(key - first_ + 1, queries_)}; }

  // The keys that any of these queries sees, and those that all of them see.
  STILE_DEVICE Span keys_of_any(Span queries) const {
    return {keys_of(queries.begin).begin, max(keys_of(queries.end - 1).end, 0)};
  }
  STILE_DEVICE Span keys_of_all(Span queries) const {
    return {keys_of(queries.end - 1).begin, keys_of(queries.begin).end};
  }

 private:
  int queries_, keys_;
  int first_, last_;  // the keys that query 0 would see if there were no ends
};

// Where a token's row starts.
template <class T>
STILE_DEVICE T* row_of(const StridedMatrix& matrix, int sequence, int head, int token) {
  return static_cast<T*>(matrix.data) + sequence * matrix.outer_batch_stride + head * matrix.batch_stride +
         token * matrix.row_stride;
}

}  // namespace stile
