// Which instruction multiplies two tiles, and how the threads share the work.
#pragma once

#include <array>
#include <cstdint>

#include "tile/compilation.hpp"
#include "tile/layouts/distribution.hpp"

namespace stile::tile {

// Its tiles are a of (batch, m, k), b of (batch, k, n) and the sum. With no batch they have two axes.
struct Product {
  enum class Unit : std::uint8_t { wgmma, mma_sync, fma };

  Unit unit = Unit::fma;
  DType a, b, sum;
  int batch = 0, m, n, k;
  int warps;
  // Warpgroups, warps or threads, by the unit, along batch, m and n. Any that are left over repeat the work.
  std::array<int, 3> grid = {1, 1, 1};
  // mma.sync gives a thread tf32 terms that are four apart, but sums that are neighbours. The order of terms is free,
  // so with a in registers, a thread takes neighbours of both operands, and one product's sum is the next one's a as it
  // is.
  bool pairs_terms = false;

  // Of a dot or an mma. It has the op's `unit` and `grid`, if there are any.
  Product(const Op& op, int warps);

  void choose_unit(int compute_capability, bool may_round);
  // A product whose sum is the next one's a is best cut only along m, so that the sum stays in its threads.
  void choose_grid(bool chained);
  void record(Op& op) const;
  // What it lacks for wgmma, or else null.
  const char* wgmma_needs() const;

  // Below this many registers for each thread, ptxas cannot assemble one of its wgmmas.
  int least_registers() const { return unit == Unit::wgmma ? step_n() / 2 + 32 : 0; }

  // What one instruction covers. For fma, one thread's patch.
  int step_m() const;
  int step_n() const;
  int step_k() const;

  // Where a thread's values lie in one instruction's a, b or sum (0, 1 or 2), in the order of its registers.
  std::vector<std::array<int, 2>> instruction_values(int operand) const;

  Distribution sum_distribution() const;
  // For `depth` elements of k.
  Distribution a_distribution(int depth) const;
  Distribution b_distribution(int depth) const;

  // Whether it can read operand 0 or 1 from this shared tile.
  bool can_read(int operand, const Type& tile) const;
};

// A shared tile as wgmma's a or b. The constructor throws InvalidArgument if wgmma cannot read it.
struct WgmmaOperand {
  WgmmaOperand(const Product& product, int operand, const Type& tile);

  std::uint64_t descriptor;  // without the address
  bool transposed;
  // These are in bytes, and add up to where an instruction starts.
  int group_stride = 0;    // from one warpgroup to the next, along m or n
  std::vector<int> parts;  // for each of a warpgroup's instructions along m or n
  std::vector<int> steps;  // along k
};

}  // namespace stile::tile
