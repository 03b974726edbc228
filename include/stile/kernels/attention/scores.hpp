// Masks and score changes: what happens to a scaled score before the softmax. A change is any type with
//
//   static constexpr bool empty = false;
//   static float apply(float x, const ScorePlace& at, const ScoreArguments& arguments);
//   static float slope(float x, const ScorePlace& at, const ScoreArguments& arguments);  // for the backward pass
//
// and a mask is a change that returns `hidden`. The ones here compose: a soft cap and then a boolean mask are
// Chain<Step<Softcap, Scalar<0>>, Step<Keep, Tensor<0, bool>>>.
#pragma once

#include "stile/device/ptx/math.hpp"
#include "stile/kernels/attention/sequence.hpp"

namespace stile {

// The score of a key that a query does not see.
constexpr float hidden = __builtin_bit_cast(float, 0xFF800000U);

// Always a place that exists, unless the sequence has no keys. Queries and keys count from their sequence's start.
struct ScorePlace {
  int sequence, head;
  int query, key;
  int queries, keys;

  // How many keys this one lies before the query's own.
  STILE_DEVICE int distance() const { return query + (keys - queries) - key; }
};

// The nearest place that exists, for a tile that overhangs its sequence.
STILE_DEVICE ScorePlace score_place(const Sequence& sequence, int head, int query, int key) {
  return {sequence.index,   head,         max(min(query, sequence.queries - 1), 0), max(min(key, sequence.keys - 1), 0),
          sequence.queries, sequence.keys};
}

namespace scores {

constexpr float log2e = 1.44269504F;

// An operand that is arguments.scalars[Slot].
template <int Slot>
struct Scalar {
  static STILE_DEVICE float load(const ScorePlace&, const ScoreArguments& arguments) { return arguments.scalars[Slot]; }
};

// An operand that is arguments.tensors[Slot].
template <int Slot, class T>
struct Tensor {
  static STILE_DEVICE float load(const ScorePlace& at, const ScoreArguments& arguments) {
    const ScoreTensor& tensor = arguments.tensors[Slot];
    const T* row = row_of<const T>(tensor, at.sequence, at.head, min(at.query, tensor.last_row));
    return to_float(row[min(at.key, tensor.last_column) * tensor.column_stride]);
  }
};

// Function{}(x, at, operands...), whose derivative by x is Function{}.slope(x, at, operands...).
template <class Function, class... Operands>
struct Step {
  static constexpr bool empty = false;

  static STILE_DEVICE float apply(float x, const ScorePlace& at, const ScoreArguments& arguments) {
    return Function{}(x, at, Operands::load(at, arguments)...);
  }
  static STILE_DEVICE float slope(float x, const ScorePlace& at, const ScoreArguments& arguments) {
    return Function{}.slope(x, at, Operands::load(at, arguments)...);
  }
};

// The steps, in order. With none, kernels fold the scale into the softmax, and need it to be positive.
template <class... Steps>
struct Chain {
  static constexpr bool empty = sizeof...(Steps) == 0;

  static STILE_DEVICE float apply(float x, const ScorePlace& at, const ScoreArguments& arguments) {
    ((x = Steps::apply(x, at, arguments)), ...);
    return x;
  }
  static STILE_DEVICE float slope(float x, const ScorePlace& at, const ScoreArguments& arguments) {
    float product = 1;
    ((product *= Steps::slope(x, at, arguments), x = Steps::apply(x, at, arguments)), ...);
    return product;
  }
};

// A base for functions that only shift or hide scores.
struct UnitSlope {
  template <class... Ignored>
  STILE_DEVICE float slope(const Ignored&...) const {
    return 1;
  }
};

struct Add : UnitSlope {
  STILE_DEVICE float operator()(float x, const ScorePlace&, float bias) const { return x + bias; }
};

struct Keep : UnitSlope {
  STILE_DEVICE float operator()(float x, const ScorePlace&, float seen) const { return seen != 0 ? x : hidden; }
};

struct Softcap {
  STILE_DEVICE float operator()(float x, const ScorePlace&, float cap) const { return cap * squashed(x, cap); }
  STILE_DEVICE float slope(float x, const ScorePlace&, float cap) const {
    return 1 - squashed(x, cap) * squashed(x, cap);
  }

 private:
  static STILE_DEVICE float squashed(float x, float cap) { return __tanhf(x * ptx::reciprocal(cap)); }
};

}  // namespace scores

}  // namespace stile
