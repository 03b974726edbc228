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

// L2 answers up to four like requests at once if they come from one GPC, so its blocks should have neighbouring tiles.
// An idle card gives a GPC consecutive blocks, but deals clusters out in turn. One of 132 SMs deals its 66 pairs so:
// four to SMs apart from the rest, four rounds to eight GPCs, four rounds to the seven larger ones, and two more.
// This renumbers them so that each eight in a row share a GPC. Dealt otherwise, they lose only that sharing.
STILE_DEVICE u32 gathered_pair(u32 pair) {
  if (pair < 4) return 60 + pair;
  if (pair < 36) return (pair + 3) % 8 * 8 + (pair - 4) / 8;
  return pair < 64 ? (pair - 36) % 7 * 8 + 4 + (pair - 36) / 7 : pair;
}

}  // namespace stile
