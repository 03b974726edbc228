// Copies a 16-bit image of any layout into dense lines with their padding written out, so that the pixels under one row
// of a filter are one run of memory.
#pragma once

#include "stile/device/copy_global.hpp"
#include "stile/device/ptx/sync.hpp"
#include "stile/kernels/conv/arguments.hpp"

namespace stile {

// Each thread writes one vector.
STILE_DEVICE void pad_lines(const PadLinesArguments& arguments) {
  constexpr int vector = PadLinesArguments::vector;
  const u32 index = blockIdx.x * PadLinesArguments::threads + threadIdx.x;
  const u32 line = arguments.line_vectors.quotient(index), first = arguments.line_vectors.remainder(index) * vector;
  const StridedMatrix& from = arguments.from;
  const u16* source = static_cast<const u16*>(from.data) + arguments.height.remainder(line) * from.batch_stride +
                      arguments.height.quotient(line) * from.outer_batch_stride;
  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
  if (index >= arguments.vectors) return;

  struct alignas(16) Vector {
    u16 elements[vector];
  } padded{};
#pragma unroll
  for (int i = 0; i < vector; ++i) {
    const u32 x = arguments.pixel_pitch.quotient(first + i) - arguments.padding;
    const u32 channel = arguments.pixel_pitch.remainder(first + i);
    if (x < arguments.width && channel < arguments.channels)
      padded.elements[i] = source[x * from.row_stride + channel * from.column_stride];
  }
  static_cast<Vector*>(arguments.to)[index] = padded;
}

}  // namespace stile
