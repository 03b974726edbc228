// Layouts for people, on the host: expressions, pictures and memory-access analysis. See docs/layouts.md.
// Everything here throws InvalidArgument for a syntax error or a refusal.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "stile/dtype.hpp"
#include "stile/layout/algebra.hpp"
#include "stile/layout/atoms.hpp"

namespace stile {

// Whatever an expression can give. An integer is a Tuple.
using LayoutValue =
    std::variant<Tuple, Layout, SwizzledLayout, Swizzle, Tiler, ThreadValueLayout, MmaLayouts, MatrixCopyLayouts>;

// Such as "composition((4,8):(8,1), <2:2, 4>)" or "wgmma.m64n128k16.c".
LayoutValue evaluate_layout(std::string_view expression);

// One line, in the notation that expressions use.
std::string to_string(const LayoutValue& value);

// Pictures. A layout shows the offset in each cell, with its first mode down the rows. The other kinds show which
// thread holds each element, as which of its values.
inline constexpr Index max_picture_cells = 1 << 16;
std::string to_grid(const LayoutValue& value, bool color);
std::string to_svg(const LayoutValue& value, std::string_view title = {});

// What it costs for threads to read or write their values, in order, in a tile that starts on a 128-byte boundary.
struct AccessAnalysis {
  int vector_bytes = 0;  // of each thread's accesses
  Index requests = 0;    // instructions, counted once for each warp

  // If the tile is in shared memory: passes through the banks, and their number with no conflict.
  Index wavefronts = 0;
  Index ideal_wavefronts = 0;
  int worst_conflict = 0;  // 1 if there is none

  // If it is in global memory: the 32-byte sectors that the requests touch, and the fewest that could hold their bytes.
  Index sectors = 0;
  Index ideal_sectors = 0;

  // The swizzle, in elements, that leaves the fewest conflicts, if it beats the memory layout's own.
  std::optional<Swizzle> swizzle;
  Index wavefronts_with_swizzle = 0;
};

// `threads` is a thread-value layout, or a layout from (thread, value) to an index of `memory`. `memory` maps
// (row, column) to an offset in elements. Accesses are as wide as the layouts allow, up to `max_vector_bytes`.
inline constexpr Index max_analyzed_accesses = 1 << 18;
AccessAnalysis analyze_access(const LayoutValue& threads, const LayoutValue& memory, DType dtype,
                              Index max_vector_bytes = 16);
std::string to_string(const AccessAnalysis& analysis);

}  // namespace stile
