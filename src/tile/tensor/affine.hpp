// Reads tiles of integers and pointers as affine functions of an element's coordinates. Like all arithmetic that leads
// to an address, these do not wrap.
#pragma once

#include <map>
#include <optional>
#include <unordered_set>

#include "tile/passes/rewriting.hpp"

namespace stile::tile {

// A sum of products of scalars that are not looked into.
class Polynomial {
 public:
  struct ById {
    bool operator()(const Values& a, const Values& b) const;
  };
  using Terms = std::map<Values, std::int64_t, ById>;  // factors, in the order of their ids, to a coefficient

  Polynomial(std::int64_t constant = 0) { add({}, constant); }  // NOLINT(google-explicit-constructor)
  Polynomial(Values factors, std::int64_t coefficient) { add(std::move(factors), coefficient); }

  const Terms& terms() const { return terms_; }
  bool operator==(const Polynomial&) const = default;
  friend Polynomial operator+(Polynomial a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * -1; }

  // As an int32, which is right if the whole fits, whatever its terms do.
  Value* compute(const Builder& builder) const;

 private:
  void add(Values factors, std::int64_t coefficient);

  Terms terms_;
};

// As "64*n*%12 + 1".
std::string to_string(const Polynomial& polynomial);

// base + first + the sum of coordinate * stride.
struct Affine {
  const Value* base = nullptr;  // a parameter, for pointers
  Polynomial first = {};
  std::vector<Polynomial> strides = {};

  bool is_uniform() const;
};

// The host can compute it: it follows from the kernel's arguments alone.
bool is_known_at_launch(const Value* value);
// The terms that are, and the others.
std::pair<Polynomial, Polynomial> split_at_launch(const Polynomial& polynomial);

class AffineAnalysis {
 public:
  // It adds ops that count the iterations of loops.
  AffineAnalysis(Function& function, const Outline& outline) : function_(function), outline_(outline) {}

  // Every integer scalar has a form, if only as itself.
  const std::optional<Affine>& of(Value* value);
  // Forms that are all negative exactly where `mask` is true.
  std::optional<std::vector<Affine>> bounds_of(Value* mask, int depth = 0);
  // If so, only as long as none of what it adds to `assumed` is negative at the launch.
  bool is_never_negative(const Polynomial& polynomial, std::vector<Polynomial>& assumed) const;
  // The factors that it has added, of which no snapshot knows.
  bool is_counter(const Value* value) const { return is_counter_.contains(value); }

 private:
  std::optional<Affine> of_result(const Op& op);
  std::optional<Affine> of_argument(Value* argument);
  Polynomial iterations_before(Op& loop);
  bool add_sign_sources(Value* value, Values& sources) const;

  Function& function_;
  const Outline& outline_;
  std::unordered_map<const Value*, std::optional<Affine>> forms_;
  std::unordered_map<const Op*, Value*> counters_;
  std::unordered_set<const Value*> is_counter_;
  int depth_ = 0;  // of calls of `of`
};

}  // namespace stile::tile
