// How TMA copies a shared tile, derived from the tile's layout. The host builds the tensor map from this, and the
// kernel issues the copies from it, so the two cannot disagree.
#pragma once

#include "stile/layout/shared_layout.hpp"
#include "stile/layout/tensor_map.hpp"

namespace stile {

// Which lines L2 gives up first. The values are what `createpolicy` returns.
enum class Eviction : unsigned long long {
  normal = 0x1000000000000000,
  first = 0x12F0000000000000,
  last = 0x14F0000000000000,
};

// TMA takes about four times as long to fill a row with zeros as to load one. So a load into a tile that still holds
// the zeros of an earlier one can be trimmed: it leaves out the boxes past the tensor's last row, and if the tensor is
// row-major, takes the box across that row through a map that stops there.
struct TmaEdge {
  static constexpr int none = 0x7FFFFFFF;

  TensorMap map;
  int rows = none;
};

struct TmaBoxes {
  Major major;
  int swizzle_bytes;  // 0 for none
  int inner, outer;   // one box's extents; `inner` is the contiguous one
  Layout inners;      // box number -> its coordinate along the contiguous axis
  Layout outers;      // box number -> its coordinate along the other
  Layout offsets;     // box number -> its offset in the tile, in elements

  STILE_HD constexpr int rows() const { return major == Major::row ? outer : inner; }
  STILE_HD constexpr int count() const { return static_cast<int>(offsets.size()); }
};

// The fewest boxes that cover the tile and can be shared out equally among `sharers` blocks that multicast.
STILE_HD constexpr TmaBoxes tma_boxes(const SwizzledLayout& tile, int element_bytes, int sharers = 1) {
  constexpr int longest = 256;
  const auto [major, span_bytes, across, along] = detail::slabs_of("TMA", tile, element_bytes);
  const bool swizzled = span_bytes > 16;
  const Index inner = along.leaf(0).extent, slabs = along.size() / inner;
  if (inner > longest || inner * element_bytes % 16 != 0 || (swizzled && inner * element_bytes != span_bytes) ||
      across.leaves() != 1 || (across.size() > 1 && across.leaf(0).stride != inner)) {
    refuse("TMA cannot use the tile ", tile, ": it must be made of dense slabs as wide as the swizzle, or with no ",
           "swizzle a multiple of 16 bytes and at most ", +longest, " elements wide");
  }
  const Index alignment = (swizzled ? 8 * span_bytes : 128) / element_bytes;
  for (Index cuts = 1; cuts <= across.size(); ++cuts) {
    const Index outer = across.size() / cuts;
    if (outer * cuts != across.size() || outer > longest || cuts * slabs % sharers != 0) continue;
    const Layout offsets = make_layout(Layout(cuts, outer * inner), composition(along, Layout(slabs, inner)));
    bool aligned = true;
    for (const Leaf leaf : offsets) aligned = aligned && (leaf.extent == 1 || leaf.stride % alignment == 0);
    if (!aligned) continue;
    return {major,
            swizzled ? span_bytes : 0,
            static_cast<int>(inner),
            static_cast<int>(outer),
            make_layout(Layout(cuts, 0), Layout(slabs, inner)),
            make_layout(Layout(cuts, outer), Layout(slabs, 0)),
            offsets};
  }
  refuse("TMA cannot use the tile ", tile, ": it does not split into ", sharers, " equal sets of aligned boxes");
}

}  // namespace stile
