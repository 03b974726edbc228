// The questions that the verifier asks of one op. Each throws CompileError at the op's line.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>

#include "stile/tile/ir.hpp"

namespace stile::tile {

inline constexpr std::size_t any_count = ~std::size_t{0};

struct OpCheck {
  const Op& op;

  const Type& operand(std::size_t i) const { return op.operands[i]->type; }
  const Type& result(std::size_t i = 0) const { return op.results[i]->type; }

  // `rule` is what the op needs, as "a mask of bool".
  void that(bool holds, std::string_view rule) const;
  // Ask this first: the other questions index the operands and results.
  void counts(std::size_t least_operands, std::size_t most_operands, std::size_t results, std::size_t blocks = 0) const;
  void counts(std::size_t operands, std::size_t results) const { counts(operands, operands, results); }
  void gives(const Type& type, std::size_t i = 0) const;
  void same_types(const Values& values, const Values& wanted, std::string_view what) const;
  void one_of(std::string_view attribute, std::initializer_list<std::string_view> words, bool required = true) const;
  // The attribute `axis`, which must be below `rank`.
  int axis(int rank) const;
};

// Of a dot or an mma, whose operands have been counted.
void check_product_shapes(const OpCheck& c);
void check_explicit_op(const OpCheck& c);

}  // namespace stile::tile
