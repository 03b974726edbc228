// What the cases share. Data gets in and out one element at a time, by paths that the blocks under test do not take.
#pragma once

#include <stile/device/copy_global.hpp>
#include <stile/device/copy_rows.hpp>
#include <stile/device/copy_shared.hpp>
#include <stile/device/mma.hpp>
#include <stile/device/quads.hpp>
#include <stile/device/shared_value.hpp>
#include <stile/device/tma.hpp>
#include <stile/device/wgmma.hpp>

using namespace stile;

using i8 = signed char;
constexpr Major by_rows = Major::row, by_columns = Major::column;

// Two arrays of any type, a tensor map of the first, and a log of (row, column, value).
struct Case {
  void* x;
  void* y;
  const TensorMap* map;
  int* count;
  float* entries;

  __device__ void log(int row, int column, float value) const {
    float* entry = entries + 3 * atomicAdd(count, 1);
    entry[0] = row, entry[1] = column, entry[2] = value;
  }

  template <class T, ThreadValueLayout P>
  __device__ void log(const RegisterTile<T, P>& tile) const {
    float values[RegisterTile<T, P>::values];
#pragma unroll
    for (int value = 0; value < tile.values; ++value) values[value] = to_float(tile[value]);
#pragma unroll 1
    for (int value = 0; value < tile.values; ++value) log(tile.row(value), tile.column(value), values[value]);
  }

  template <class T, SwizzledLayout L>
  __device__ void log(const SharedTensor<T, L>& tile) const {
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < tile.rows * tile.columns; i += blockDim.x) {
      log(i % tile.rows, i / tile.rows, to_float(tile.get(i % tile.rows, i / tile.rows)));
    }
  }
};

// Both take a dense row-major array.
template <class T, ThreadValueLayout P>
__device__ auto in_registers(const void* array) {
  RegisterTile<T, P> tile{};
#pragma unroll
  for (int value = 0; value < tile.values; ++value) {
    tile.set(value, static_cast<const T*>(array)[tile.row(value) * tile.columns + tile.column(value)]);
  }
  return tile;
}

template <class T, SwizzledLayout L>
__device__ auto in_shared(SharedArena& arena, const void* array) {
  const auto tile = arena.take<SharedTensor<T, L>>();
#pragma unroll 1
  for (int i = threadIdx.x; i < tile.rows * tile.columns; i += blockDim.x) {
    tile.set(i / tile.columns, i % tile.columns, static_cast<const T*>(array)[i]);
  }
  ptx::fence_async_proxy();
  __syncthreads();
  return tile;
}
