// Tiles in shared memory, with compile-time layouts and 32-bit addresses.
#pragma once

#include "stile/device/ptx/memory.hpp"
#include "stile/layout/coordinates.hpp"
#include "stile/layout/eval.hpp"

namespace stile {
namespace detail {

// Offsets that differ by a multiple of this are swizzled alike.
STILE_HD constexpr Index swizzle_period(const Swizzle& swizzle) {
  return swizzle.bits == 0 ? 1 : Index{1} << (swizzle.base + swizzle.bits + abs(swizzle.shift));
}

// Whether each leaf moves bits of its own within the swizzle's period. Sums of the leaves' offsets then carry
// nowhere, so each part can be swizzled alone, and a constant part at compile time.
STILE_HD constexpr bool swizzles_leaf_by_leaf(const Swizzle& swizzle, const Layout& layout) {
  const Index within_period = swizzle_period(swizzle) - 1;
  Index taken = 0;
  for (const Leaf leaf : layout) {
    if (leaf.extent == 1 || (leaf.stride & within_period) == 0) continue;
    Index top = 1;
    while (top <= (leaf.extent - 1) * leaf.stride) top *= 2;
    const Index moved = (top - (leaf.stride & -leaf.stride)) & within_period;
    if ((taken & moved) != 0) return false;
    taken |= moved;
  }
  return true;
}

// Whether the swizzle leaves aligned runs of this many elements whole.
STILE_HD constexpr bool swizzle_keeps(const Swizzle& swizzle, Index run) {
  return swizzle.bits == 0 || run <= Index{1} << swizzle.base;
}

// (thread, value) -> the offset in the tile, before swizzling.
STILE_HD constexpr Layout shared_offsets(const SwizzledLayout& tile, const ThreadValueLayout& holders) {
  if (tile.layout.mode(0).size() != holders.rows || tile.layout.mode(1).size() != holders.columns) {
    refuse("copy: the threads hold ", holders.rows, " x ", holders.columns, " elements, but the shared tile is ", tile);
  }
  return composition(tile.layout, holders.layout);
}

template <class Scalar>
STILE_HD constexpr int shared_vector(const SwizzledLayout& tile, const Layout& offsets) {
  int limit = 16 / sizeof(Scalar);
  while (!swizzle_keeps(tile.swizzle, limit)) limit /= 2;
  return vector_values(offsets, limit);
}

}  // namespace detail

template <class Scalar, SwizzledLayout Places>
struct SharedTensor {
  static_assert(Places.rank() == 2 && Places.offset == 0,
                "a shared tile has modes (rows, columns) and starts at offset 0");

  static constexpr int rows = Places.layout.mode(0).size();
  static constexpr int columns = Places.layout.mode(1).size();
  static constexpr int bytes = Places.layout.cosize() * sizeof(Scalar);
  static constexpr Swizzle byte_swizzle = downcast(Places.over(Layout(1, 1)), sizeof(Scalar)).swizzle;
  static constexpr u32 period = detail::swizzle_period(byte_swizzle);

  u32 base;      // a multiple of the period
  u32 skew = 0;  // a sub-tile's start within the period, swizzled

  // The address of the element at offset `by_thread + by_value` in Places. The second is a constant once loops are
  // unrolled, and costs an XOR or nothing. `Parts` is the layout that the two offsets come from.
  template <Layout Parts>
  STILE_DEVICE u32 address(u32 by_thread, u32 by_value) const {
    constexpr Swizzle swizzle = byte_swizzle;
    if constexpr (detail::swizzles_leaf_by_leaf(Places.swizzle, Parts)) {
      constexpr u32 flipped = swizzle.target_mask();
      const u32 constant = swizzle(by_value * u32{sizeof(Scalar)});
      return base + (swizzle(by_thread * u32{sizeof(Scalar)}) ^ skew ^ (constant & flipped)) + (constant & ~flipped);
    } else {
      return base + (swizzle((by_thread + by_value) * u32{sizeof(Scalar)}) ^ skew);
    }
  }

  // Where the tile starts before swizzling, which is what TMA and wgmma take.
  STILE_DEVICE u32 start() const {
    constexpr Swizzle swizzle = byte_swizzle;
    return base + swizzle(skew);
  }

  // One element. Whole tiles move faster through `copy`.
  STILE_DEVICE Scalar get(int row, int column) const {
    u32 word;
    ptx::load_shared<sizeof(Scalar)>(&word, address<Places.layout>(eval<Places.layout>(row, column), 0));
    return from_bits<Scalar>(word);
  }

  STILE_DEVICE void set(int row, int column, Scalar value) const {
    const u32 word = bits_of(value);
    ptx::store_shared<sizeof(Scalar)>(address<Places.layout>(eval<Places.layout>(row, column), 0), &word);
  }
};

// Tile (i, j) of a grid of Rows x Columns tiles.
template <int Rows, int Columns, class Scalar, SwizzledLayout Places>
STILE_DEVICE auto local_tile(const SharedTensor<Scalar, Places>& tensor, u32 i, u32 j) {
  using Whole = SharedTensor<Scalar, Places>;
  static_assert(Whole::rows % Rows == 0 && Whole::columns % Columns == 0, "the tiles must divide the tensor");
  constexpr Layout down = logical_divide(Places.layout.mode(0), Rows),
                   across = logical_divide(Places.layout.mode(1), Columns);
  static_assert(detail::swizzles_leaf_by_leaf(Places.swizzle, make_layout(down, across)),
                "these tiles start at uneven places within the swizzle's period");
  constexpr Swizzle swizzle = Whole::byte_swizzle;
  const u32 offset = (eval<down.mode(1)>(i) + eval<across.mode(1)>(j)) * u32{sizeof(Scalar)};
  const u32 within = offset % Whole::period;
  return SharedTensor<Scalar, Places.over(make_layout(down.mode(0), across.mode(0)))>{tensor.base + (offset - within),
                                                                                      tensor.skew ^ swizzle(within)};
}

// The same memory with rows and columns exchanged.
template <class Scalar, SwizzledLayout Places>
STILE_DEVICE auto transposed(const SharedTensor<Scalar, Places>& tensor) {
  return SharedTensor<Scalar, Places.over(make_layout(Places.layout.mode(1), Places.layout.mode(0)))>{tensor.base,
                                                                                                      tensor.skew};
}

// Tiles of one type, one after another: the stages of a pipeline.
template <class Tile>
struct SharedArray {
  static constexpr u32 alignment = Tile::period < 128 ? 128 : Tile::period;
  static constexpr u32 pitch = (Tile::bytes + alignment - 1) / alignment * alignment;

  u32 base;

  STILE_DEVICE Tile operator[](u32 index) const { return {base + index * pitch}; }
};

// Hands out a block's dynamic shared memory in order. Every thread makes the same requests.
class SharedArena {
 public:
  STILE_DEVICE SharedArena() {
    extern __shared__ __align__(1024) char stile_dynamic_shared[];
    start_ = ptx::shared_address(stile_dynamic_shared);
  }

  STILE_DEVICE u32 take_bytes(u32 bytes, u32 alignment) {
    used_ = (used_ + alignment - 1) / alignment * alignment + bytes;
    return start_ + (used_ - bytes);
  }

  template <class Tile>
  STILE_DEVICE SharedArray<Tile> take(u32 count) {
    static_assert(Tile::period <= 1024, "dynamic shared memory is aligned to 1024 bytes");
    return {take_bytes(count * SharedArray<Tile>::pitch, SharedArray<Tile>::alignment)};
  }

  template <class Tile>
  STILE_DEVICE Tile take() {
    return take<Tile>(1)[0];
  }

 private:
  u32 start_;
  u32 used_ = 0;
};

}  // namespace stile
