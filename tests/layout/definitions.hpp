// Each operation's definition, worked out by enumeration, and random inputs to compare on.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <random>
#include <set>
#include <span>

#include "layout/helpers.hpp"

namespace stile::testing {

// How many inputs each property is tried on.
inline Index property_rounds() {
  const char* wanted = std::getenv("STILE_LAYOUT_ROUNDS");
  return wanted != nullptr ? std::stoll(wanted) : 1500;
}

class RandomLayouts {
 public:
  explicit RandomLayouts(unsigned seed) : engine_(seed) {}

  Index below(Index limit) { return static_cast<Index>(engine_() % limit); }
  Index one_of(std::initializer_list<Index> choices) { return choices.begin()[below(std::ssize(choices))]; }

  // Half are a compact layout with its leaves shuffled and some gaps, which mostly divide. The others are anything.
  Layout layout(Index max_size, bool negative_strides = false) {
    std::vector<Leaf> leaves;
    const bool regular = below(2) == 0;
    const bool powers_of_two = below(2) == 0;
    Index span = one_of({1, 1, 1, 2, 3});
    for (Index count = 1 + below(4), size = 1; count > 0; --count) {
      Index extent = powers_of_two ? one_of({1, 2, 2, 4, 8}) : 1 + below(6);
      if (size * extent > max_size) extent = 1;
      const Index stride = below(8) == 0 ? 0 : regular ? span : below(13);
      leaves.push_back({extent, negative_strides && below(8) == 0 ? -stride : stride});
      size *= extent;
      span = span * extent * one_of({1, 1, 1, 2}) + (below(12) == 0 ? 1 : 0);
    }
    for (Index k = std::ssize(leaves) - 1; k > 0; --k) std::swap(leaves[k], leaves[below(k + 1)]);
    return nest(leaves);
  }

 private:
  Layout nest(std::span<const Leaf> leaves) {
    if (leaves.size() == 1 && below(8) != 0) return {leaves[0].extent, leaves[0].stride};
    Layout result;
    for (const std::size_t all = leaves.size(); !leaves.empty();) {
      const std::size_t taken = all > 2 && leaves.size() > 1 && below(3) == 0 ? 2 : 1;
      result.append(taken == 1 ? Layout(leaves[0].extent, leaves[0].stride) : nest(leaves.first(taken)));
      leaves = leaves.subspan(taken);
    }
    return result;
  }

  std::mt19937_64 engine_;
};

// Past the size, the last leaf keeps counting.
inline Index value_at(const Layout& layout, Index index) {
  Index value = 0;
  for (int k = 0; k < layout.leaves(); ++k) {
    const auto [extent, stride] = layout.leaf(k);
    value += (k + 1 < layout.leaves() ? index % extent : index) * stride;
    index /= extent;
  }
  return value;
}

inline Table mapped(const Layout& layout, Table indices) {
  for (Index& index : indices) index = value_at(layout, index);
  return indices;
}

// The table of a pair of modes.
inline Table sums(const Table& fast, const Table& slow) {
  Table table;
  for (const Index second : slow) {
    for (const Index first : fast) table.push_back(first + second);
  }
  return table;
}

inline bool has_repeats(const Table& table) {
  return std::set<Index>(table.begin(), table.end()).size() < table.size();
}

inline bool is_layout(const Table& table) {
  const Index size = std::ssize(table);
  for (Index extent = 2; extent <= size; ++extent) {
    if (size % extent != 0) continue;
    Table rest;
    for (Index i = 0; i < size; i += extent) rest.push_back(table[i]);
    if (sums(table_of(Layout(extent, table[1])), rest) == table && is_layout(rest)) return true;
  }
  return size == 1;
}

// Whether some layout that nests like `inner` gives outer(inner(i)).
inline bool composes(const Layout& outer, const Layout& inner) {
  Table total = {0};
  for (const auto [extent, stride] : inner) {
    const Table piece = mapped(outer, table_of(Layout(extent, stride)));
    if (!is_layout(piece)) return false;
    total = sums(total, piece);
  }
  return total == mapped(outer, table_of(inner));
}

// The shifts at which copies of a set fill 0..N-1, for the least N >= length. The first hole forces each shift.
inline std::optional<Table> tiling_shifts(const Table& offsets, Index length) {
  const std::set<Index> set(offsets.begin(), offsets.end());
  if (*set.begin() < 0) return std::nullopt;
  std::vector<bool> filled(length + 4 * *set.rbegin() + 4);
  Table shifts;
  Index hole = 0;
  while (hole < length || hole < std::ssize(shifts) * std::ssize(set)) {
    if (hole + *set.rbegin() + 1 >= std::ssize(filled)) return std::nullopt;
    for (const Index offset : set) {
      if (filled[hole + offset]) return std::nullopt;
      filled[hole + offset] = true;
    }
    shifts.push_back(hole);
    while (filled[hole]) ++hole;
  }
  return shifts;
}

// The leaves that move, by increasing stride.
inline std::vector<Leaf> sorted_leaves(const Layout& layout) {
  std::vector<Leaf> leaves;
  std::copy_if(layout.begin(), layout.end(), std::back_inserter(leaves),
               [](Leaf x) { return x.extent > 1 && x.stride != 0; });
  std::sort(leaves.begin(), leaves.end(), [](Leaf x, Leaf y) { return x.stride < y.stride; });
  return leaves;
}

// From a slot's number to its offset: each gap holds as many as fit, and more follow the last leaf without end.
inline std::optional<Layout> free_slots(const Layout& block) {
  Layout slots;
  Index span = 1;
  for (const auto [extent, stride] : sorted_leaves(block)) {
    if (stride < span) return std::nullopt;
    slots.append(Layout(stride / span, span));
    span = extent * stride;
  }
  slots.append(Layout(1, span));
  return slots;
}

// The table of the indices with their coordinates in modes of stride 0 set to 0.
inline Table canonical_indices(const Layout& layout) {
  Layout indices = column_major(layout.shape());
  for (int k = 0; k < layout.leaves(); ++k) indices.items[k].stride *= layout.leaf(k).stride == 0 ? 0 : 1;
  return table_of(indices);
}

// The length of the longest right inverse that begins with `start`, by trying every next leaf.
inline Index longest_right_inverse(const Table& offsets, const Table& canonical, const Table& start = {0}) {
  Index longest = std::ssize(start);
  for (Index stride = 0; stride < std::ssize(offsets); ++stride) {
    if (offsets[stride] != std::ssize(start)) continue;
    for (Table longer = start;;) {
      const Index index = longer[longer.size() - start.size()] + stride;
      if (index >= std::ssize(offsets) || offsets[index] != std::ssize(longer) || canonical[index] != index) break;
      longer.push_back(index);
      if (longer.size() % start.size() == 0)
        longest = std::max(longest, longest_right_inverse(offsets, canonical, longer));
    }
  }
  return longest;
}

// The steps by which CuTe composes one leaf. They do not always give the right offsets.
inline std::optional<Layout> cute_composition(const Layout& layout, Leaf leaf) {
  const Layout outer = detail::coalesce_unbounded(layout);
  auto [extent, stride] = leaf;
  if (stride == 0) return Layout(extent, 0);
  Layout pieces;
  for (int k = 0; k + 1 < outer.leaves(); ++k) {
    const Leaf mode = outer.leaf(k);
    const Index taken = std::min((mode.extent + stride - 1) / stride, extent);
    if (extent % taken != 0 || (stride > mode.extent && stride % mode.extent != 0)) return std::nullopt;
    if (taken > 1) pieces.append(Layout(taken, stride * mode.stride));
    extent /= taken;
    stride = (stride + mode.extent - 1) / mode.extent;
  }
  if (extent > 1 || pieces.leaves() == 0) pieces.append(Layout(extent, stride * outer.leaf(outer.leaves() - 1).stride));
  return pieces.rank() == 1 ? pieces.mode(0) : pieces;
}

}  // namespace stile::testing
