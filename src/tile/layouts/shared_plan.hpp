// How a distribution meets a layout of shared memory: which instructions fit, and what they cost.
#pragma once

#include "stile/layout/swizzle.hpp"
#include "support/rounding.hpp"
#include "tile/layouts/distribution.hpp"

namespace stile::tile {

// Offsets are in bytes, before the swizzle. An instruction's address is the thread's offset plus its own.
struct SharedPlan {
  enum class Kind : std::uint8_t { vector, matrices, transposed_matrices };
  struct Instruction {
    std::int64_t offset;
    std::vector<int> values;
  };

  Kind kind = Kind::vector;
  int bytes = 0;  // of an element
  Swizzle swizzle;
  std::vector<std::pair<int, std::int64_t>> threads;  // extents and strides, starting with the five bits of the lane
  std::vector<Instruction> instructions;

  std::int64_t thread_offset(int thread) const;
  // The passes through the banks that one warp needs.
  int wavefronts() const;
};

enum class SharedInstructions : std::uint8_t { scalars, vectors, matrices };

// Nothing if no layout gives the offsets, which happens when a digit is cut unevenly by the memory's modes.
std::optional<SharedPlan> plan_shared_access(const Distribution& distribution, const SwizzledLayout& layout, int bytes,
                                             SharedInstructions allowed);

// `inner` is contiguous, and the other axes are in row-major order.
SwizzledLayout compact_layout(const Shape& shape, int inner);

inline int allocated_bytes(const SwizzledLayout& layout, int bytes) { return round_up(layout.cosize() * bytes, 16); }

// The layouts of one buffer, as the writer and the reader of an exchange see it. They differ if the shapes do.
struct ExchangeLayouts {
  SwizzledLayout written, read;
};

// Tries orders of the axes and swizzles, for the fewest instructions and bank conflicts. `box` bounds both tiles, and
// is empty if their shapes differ.
ExchangeLayouts choose_exchange_layouts(const Distribution& from, const Distribution& to, const Shape& box, int bytes,
                                        SharedInstructions stores, SharedInstructions loads);

}  // namespace stile::tile
