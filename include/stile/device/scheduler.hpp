// The order in which the clusters of a persistent kernel take a matrix's tiles.
#pragma once

#include "stile/device/types.hpp"

namespace stile {

struct TileIndex {
  u32 row, column;
};

namespace detail {

// A division is a long chain of instructions, and a kernel's first load waits for several whose quotients are mostly 0.
STILE_DEVICE u32 rarely_divided(u32 number, u32 divisor) { return number < divisor ? 0 : number / divisor; }

}  // namespace detail

// Tiles are taken in bands `band` rows high, column by column, so that those in flight together share few operand
// rows. Every other band runs backwards, to start on the columns that the last one left in L2.
STILE_DEVICE TileIndex banded_tile(u32 index, u32 rows, u32 columns, u32 band) {
  const u32 band_index = detail::rarely_divided(index, band * columns), within = index - band_index * band * columns;
  const u32 height = min(band, rows - band_index * band), column = within / height;
  return {band_index * band + within % height, band_index % 2 == 0 ? column : columns - 1 - column};
}

}  // namespace stile
