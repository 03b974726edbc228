// What the host and the convolution kernels agree on.
//
// As a product, a convolution has a row for each output pixel, a column for each filter, and a batch for each group.
// Along K lie the filter's taps, each with its channels. Tensors are StridedMatrix too: the rows, columns, batches and
// outer batches of an image are its x, channel, y and image number, and those of the weights filter, channel, x and y.
#pragma once

#include "stile/kernels/gemm/arguments.hpp"
#include "stile/layout/tensor_map.hpp"

namespace stile {

// Divides numbers below 2^31 by a multiplication.
struct Divisor {
  unsigned value = 1, multiplier = 1, shift = 0;

  static STILE_HD constexpr Divisor of(unsigned value) {
    unsigned shift = 0;
    while (1ULL << shift < value) ++shift;
    return {value, static_cast<unsigned>((((1ULL << shift) - value) << 32) / value + 1), shift};
  }

  STILE_HD constexpr unsigned quotient(unsigned number) const {
    return (static_cast<unsigned>(1ULL * number * multiplier >> 32) + number) >> shift;
  }
  STILE_HD constexpr unsigned remainder(unsigned number) const { return number - quotient(number) * value; }
};

struct Pixel {
  int x, y, image;
};

// Which output pixel each row of the product is. Rows run through a patch whose sides are powers of two, and then from
// patch to patch, each time along x, then y, then the images. A patch may overhang the edges.
struct PixelOrder {
  Pixel ends;
  Pixel patch_bits;      // the logarithms of its sides
  Divisor across, down;  // patches in an image

  STILE_HD constexpr Pixel in_patch(int row) const {
    const auto side = [=](int below, int bits) { return row >> below & ((1 << bits) - 1); };
    return {side(0, patch_bits.x), side(patch_bits.x, patch_bits.y),
            side(patch_bits.x + patch_bits.y, patch_bits.image)};
  }

  STILE_HD constexpr Pixel operator[](int row) const {
    const unsigned patch = row >> (patch_bits.x + patch_bits.y + patch_bits.image), line = across.quotient(patch);
    const Pixel within = in_patch(row);
    return {static_cast<int>(across.remainder(patch) << patch_bits.x) + within.x,
            static_cast<int>(down.remainder(line) << patch_bits.y) + within.y,
            static_cast<int>(down.quotient(line) << patch_bits.image) + within.image};
  }

  STILE_HD constexpr bool contains(const Pixel& pixel) const {
    return pixel.x < ends.x && pixel.y < ends.y && pixel.image < ends.image;
  }
};

// How the filter moves along one axis.
struct ConvAxis {
  int input, taps;
  int stride, padding, dilation;

  // The input that the first tap reads for this output.
  STILE_HD constexpr int first(int output) const { return output * stride - padding; }
  STILE_HD constexpr bool contains(int index) const {
    return static_cast<unsigned>(index) < static_cast<unsigned>(input);
  }
};

// One of a filter's taps, and a place along it.
struct Tap {
  int x, y, along;
};

struct ConvWindow {
  ConvAxis x, y;
  Divisor per_tap;  // channels, or their blocks of K
  Divisor taps_x;

  STILE_HD constexpr Tap operator[](unsigned index) const {
    const unsigned tap = per_tap.quotient(index);
    return {static_cast<int>(taps_x.remainder(tap)), static_cast<int>(taps_x.quotient(tap)),
            static_cast<int>(per_tap.remainder(index))};
  }
};

struct ConvEpilogueArguments : EpilogueArguments {
  PixelOrder pixels;
};

struct ConvArguments {
  GemmShape shape;
  ConvWindow window;
  StridedMatrix x, w, out;
  ConvEpilogueArguments epilogue;
};

struct HopperConvArguments : ConvArguments {
  TensorMap a_map, b_map, out_map;
};

struct PadLinesArguments {
  static constexpr int threads = 256, vector = 8;

  StridedMatrix from;
  void* to;
  unsigned width, channels;  // of the source
  unsigned padding;          // pixels of zeros before each line
  unsigned vectors;          // in the whole copy
  Divisor pixel_pitch, line_vectors, height;
};

// The tile of the depthwise kernel, whose columns are channels.
struct DepthwiseConfig {
  static constexpr int threads = 128;

  int vector;  // of channels that both images hold as Promise::vector says, or 1

  STILE_HD constexpr Tiling tiling() const { return vector > 1 ? Tiling{64, 8 * vector, 1} : Tiling{threads, 8, 1}; }
};

}  // namespace stile
