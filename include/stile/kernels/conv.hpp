// The Hopper convolution is the Hopper GEMM with other operands. A tile's pixels are one patch of the output, so what
// they read at one tap is one box of the input, moved by that tap. TMA steps through it by the stride, and fills the
// padding with zeros. Each piece of the output is a box too.
//
//   hopper_gemm<config, Epilogue, conv_parts::Images<config>>(arguments);
#pragma once

#include "stile/kernels/conv/pixels.hpp"
#include "stile/kernels/gemm.hpp"

namespace stile::conv_parts {

// `Swapped` computes the transposed product. With few filters that gives wgmma a long N, and so it reads shared memory
// less. The blocks of a cluster have different pixels, and share the weights.
template <GemmConfig config, bool Swapped = false>
struct Images {
  using Arguments = HopperConvArguments;

  static_assert((Swapped ? config.cluster_m : config.cluster_n) == 1 && (config.stores_by_tma() || !Swapped));

  static STILE_DEVICE void prefetch(const gemm_parts::Stages<config>&, const Work&, const Arguments&) {}

  // One thread issues every load, so its loop counts the taps and divides nothing.
  static STILE_DEVICE void load_tile(gemm_parts::Stages<config>& stages, const Work& work, const Arguments& arguments) {
    const OutputPlace& place = work.place;
    const ConvAxis &along_x = arguments.window.x, &along_y = arguments.window.y;
    const int channels_end = arguments.window.per_tap.value * config.tile_k;
    const Pixel corner = arguments.epilogue.pixels[first_pixel(place)];
    const int filter = place.batch * (Swapped ? place.rows_end : place.columns_end) + first_filter(place);
    const auto cluster = sharers<config.cluster_blocks()>(blockIdx.x % config.cluster_blocks(), 0, 1);
    Tap tap{};
#pragma unroll 1
    for (int k = 0; k < work.k_blocks; ++k, stages.ring.advance()) {
      const ptx::BoxOrigin5 origin{tap.along, along_x.first(corner.x) + tap.x * along_x.dilation,
                                   along_y.first(corner.y) + tap.y * along_y.dilation, corner.image, place.batch};
      const TmaTensor weights{Swapped ? &arguments.a_map : &arguments.b_map, filter, tap.along, tap.x, tap.y};
      const Mbarrier landed = stages.ring.acquire(config.stage_bytes());
      const u32 stage = stages.ring.stage();
      if constexpr (Swapped) {
        ptx::tma_load(stages.b[stage].start(), arguments.b_map, origin, landed.address);
        copy(weights, stages.a[stage], landed, cluster);
      } else {
        ptx::tma_load(stages.a[stage].start(), arguments.a_map, origin, landed.address);
        copy(weights, stages.b[stage], landed, cluster);
      }
      tap.along += config.tile_k;
      if (tap.along == channels_end) tap.along = 0, ++tap.x;
      if (tap.x == along_x.taps) tap.x = 0, ++tap.y;
    }
  }

  // A warpgroup waits while each piece is sent, so the patch is found only once.
  class Output {
   public:
    STILE_DEVICE Output(const OutputPlace& place, const Arguments& arguments)
        : first_(first_pixel(place)), corner_(arguments.epilogue.pixels[first_]) {
      // The shuffles put it in uniform registers, and keep the compiler from finding it again for each piece.
      corner_ = {__shfl_sync(~0U, corner_.x, 0), __shfl_sync(~0U, corner_.y, 0), __shfl_sync(~0U, corner_.image, 0)};
    }

    template <class Piece>
    STILE_DEVICE void by_tma(const Piece& piece, const OutputPlace& place, const Arguments& arguments) const {
      const Pixel step = arguments.epilogue.pixels.in_patch(first_pixel(place) - first_);
      ptx::tma_store(
          arguments.out_map,
          {first_filter(place), corner_.x + step.x, corner_.y + step.y, corner_.image + step.image, place.batch},
          piece.start());
    }

    template <Promise promise, class Tile>
    static STILE_DEVICE void by_threads(const Tile& tile, const OutputPlace& place, const Arguments& arguments) {
      scatter_rows(tile, rows_in<typename Tile::Value, promise>(arguments.out, arguments.epilogue.pixels, place));
    }

   private:
    int first_;
    Pixel corner_;
  };

 private:
  static STILE_DEVICE int first_pixel(const OutputPlace& place) { return Swapped ? place.column : place.row; }
  static STILE_DEVICE int first_filter(const OutputPlace& place) { return Swapped ? place.row : place.column; }
};

}  // namespace stile::conv_parts
