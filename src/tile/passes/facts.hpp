// What is known of integers, masks and pointers at compile time. It decides how wide an access may be.
#pragma once

#include "tile/compilation.hpp"

namespace stile::tile {

// An axis is cut into equal runs, starting at 0. The length of a run divides the extent.
struct AxisFacts {
  int contiguous = 1;          // in runs of this length, each element is one more than the last
  int constant = 1;            // in runs of this length, the elements are equal
  std::int64_t divisible = 1;  // a power of two that divides the first element of each contiguous run

  bool operator==(const AxisFacts&) const = default;
};

// Pointers count in elements for `contiguous`, and in bytes for `divisible`.
struct ValueFacts {
  std::vector<AxisFacts> axes;  // a scalar has one
  // The parameter that a pointer is derived from, if it is known. Of those that overlap, or that one pointer chooses
  // between, one stands for all: that with the widest elements.
  const Value* origin = nullptr;
  bool may_be_negative = false;

  bool operator==(const ValueFacts&) const = default;
};

// A snapshot: it knows nothing of values made later.
class Facts {
 public:
  explicit Facts(const Compilation& unit);

  const ValueFacts& operator[](const Value* value) const { return facts_.at(value->id); }
  // A power of two that divides every element.
  std::int64_t divisor(const Value* value) const;
  // How many elements along `axis` one aligned access of up to 16 bytes may take. `mask` may be null.
  int vector_length(const Value* pointers, const Value* mask, int axis) const;
  // The axis along which the pointers run furthest through memory, or -1 if they do along none.
  int contiguous_axis(const Value* pointers) const;

 private:
  // From now on, and for the values seen so far, the arrays that the two point into count as one.
  void unite(const Value* a, const Value* b);
  // Unites the pointers among the values. Null if one has no origin.
  const Value* common_origin(const Values& values);
  void visit(const Block& block);
  void visit_mixing(const Op& op);
  void visit_loop(const Op& loop);

  std::vector<ValueFacts> facts_;
};

}  // namespace stile::tile
