// The distributions that single ops prefer.
#pragma once

#include "tile/layouts/distribution.hpp"
#include "tile/passes/facts.hpp"

namespace stile::tile {

// Of a load, a store or an atomic, or null.
inline Value* mask_of(const Op& access) {
  const std::size_t index = access.code == Opcode::load ? 1 : 2;
  return access.code != Opcode::compare_and_swap && index < access.operands.size() ? access.operands[index] : nullptr;
}

// The distribution with the widest and best coalesced accesses through `pointers`. `mask` may be null.
Distribution coalesced_access(const Facts& facts, const Value* pointers, const Value* mask, int threads,
                              int longest = 16);
// The most elements that one instruction of an atomic op takes.
int longest_atomic(const Op& atomic, int compute_capability);
// For a tile of which nothing is known.
Distribution plain_distribution(const Shape& shape, int threads);
// With the same threads along each axis, but where a thread held lone elements along `axis`, it holds runs.
Distribution in_runs(const Distribution& distribution, int axis, int longest);
Distribution pinned_distribution(const Op& pin, int threads);

// For an op that only moves elements, or works on each alone: the distribution of its operands that gives `result`
// with no exchange between threads, if there is one.
std::optional<Distribution> operand_distribution(const Op& op, const Distribution& result);
// The other way, for the ops whose result follows from the operand.
std::optional<Distribution> result_distribution(const Op& op, const Distribution& operand);

// For loads, stores and atomics.
struct AccessPreferences {
  const Facts& facts;
  int compute_capability;

  // For accesses that run through memory and are best made in one distribution: what the leading ones want.
  std::vector<Distribution> wishes(std::span<const Op* const> accesses, int threads) const;
  // The distribution in which to touch memory, when the values are held in `held`.
  Distribution distribution(const Op& access, const Distribution& held) const;
  int vector_length(const Op& access, int axis) const;
};

}  // namespace stile::tile
