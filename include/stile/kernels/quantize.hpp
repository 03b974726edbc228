// Finds the scales of a tile and rounds it to 8 bits, reading it once.
#pragma once

#include "stile/device/copy_global.hpp"
#include "stile/device/threads.hpp"
#include "stile/kernels/gemm/scheduler.hpp"
#include "stile/kernels/quantize_config.hpp"

namespace stile {
namespace quantize_parts {

template <class T>
constexpr float largest_finite = is_same<T, signed char> ? 127 : (is_same<T, e4m3> ? 448 : 57344);

// Magnitudes and scales are compared by their bits, which keeps their order and puts NaN above all.
constexpr u32 magnitude_bits = 0x7FFFFFFF;
constexpr u32 least_scale = 0x00800000;  // 2^-126, whose reciprocal is still finite

// The largest value among each `Sharers` neighbouring threads.
template <int Sharers, int Threads>
STILE_DEVICE u32 shared_maximum(u32 value) {
#pragma unroll
  for (int lane = 1; lane < min(Sharers, warp_threads); lane *= 2) {
    value = max(value, __shfl_xor_sync(~0U, value, lane));
  }
  if constexpr (constexpr int warps = Sharers / warp_threads; warps > 1) {
    __shared__ u32 of_warps[Threads / warp_threads];
    if (lane_index() == 0) of_warps[threadIdx.x / warp_threads] = value;
    __syncthreads();
    value = __reduce_max_sync(~0U, of_warps[threadIdx.x / Sharers * warps + lane_index() % warps]);
  }
  return value;
}

// One Newton step makes the product with the reciprocal round as the quotient does, in three instructions.
STILE_DEVICE float divide(float x, float scale, float reciprocal) {
  const float quotient = x * reciprocal;
  return fmaf(fmaf(-quotient, scale, x), reciprocal, quotient);
}

template <class To, ThreadValueLayout P>
STILE_DEVICE auto round_to(const RegisterTile<float, P>& tile) {
  if constexpr (is_same<To, signed char>) {
    return map([](float x) { return static_cast<To>(__float2int_rn(x)); }, tile);
  } else {
    return convert<To>(tile);
  }
}

}  // namespace quantize_parts

// One block for each tile of each batch.
template <QuantizeConfig config>
STILE_DEVICE void quantize_tile(const QuantizeArguments& arguments) {
  using namespace quantize_parts;
  using From = Element<config.from>;
  using To = Element<config.to>;
  constexpr int vector = config.vectors ? 8 : 1, row_threads = config.columns / config.values;
  constexpr int sharers = config.scale_per_row ? row_threads : config.threads();
  constexpr Promise promise = config.vectors ? contiguous(Major::row, vector) : Promise{};
  using Tile = RegisterTile<From, tiled_copy(row_major(config.rows, row_threads), row_major(1, vector), config.rows,
                                             config.columns)>;

  Work work;
  Scheduler<config.tiling(), Grouping::none>(arguments.shape).next(work);
  const OutputPlace& place = work.place;
  OutputPlace in_scales = place;
  in_scales.row = config.scale_per_row ? place.row + Tile::row(0) : place.row / config.rows;
  in_scales.column = place.column / config.columns;
  u32* const slot = in_scales.in<u32, Promise{}>(arguments.scales).data;
  const bool has_row = !config.scale_per_row || in_scales.row < place.rows_end;
  const bool writes_scale = has_row && threadIdx.x % sharers == 0;
  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();

  if (arguments.pass == QuantizePass::clear) {
    if (writes_scale) *slot = least_scale;
    return;
  }
  Tile tile;
  copy(place.in<const From, promise>(arguments.x), tile);

  u32 scale_bits = least_scale;
  if (arguments.pass == QuantizePass::apply) {
    if (has_row) scale_bits = *slot;
  } else {
    u32 peak = 0;
#pragma unroll
    for (int value = 0; value < Tile::values; ++value) {
      peak = max(peak, bits_of(to_float(tile[value])) & magnitude_bits);
    }
    peak = shared_maximum<sharers, config.threads()>(peak);
    scale_bits = max(scale_bits, bits_of(from_bits<float>(peak) / largest_finite<To>));
    if (arguments.pass == QuantizePass::measure) {
      if (writes_scale) atomicMax(slot, scale_bits);
      return;
    }
    if (writes_scale) *slot = scale_bits;
  }

  const float scale = from_bits<float>(scale_bits), reciprocal = 1 / scale;
  const auto quotients = map([=](From x) { return divide(to_float(x), scale, reciprocal); }, tile);
  copy(round_to<To>(quotients), place.in<To, promise>(arguments.out));
}

}  // namespace stile
