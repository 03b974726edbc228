// The portable convolution, for sm_80 and later: the portable GEMM, whose threads gather its operands. Taps follow
// each other along K with no padding, so a few channels waste nothing. Launch it as that GEMM.
#pragma once

#include "stile/kernels/conv/pixels.hpp"
#include "stile/kernels/gemm_portable.hpp"

namespace stile {
namespace conv_parts {

// The input as the rows of a tile read it. Rows past the edge repeat the last, since their sums are never stored.
template <class T>
struct Inputs {
  struct Row {
    const T* data;  // at the first tap
    int x, y;
  };

  static STILE_DEVICE Row row(int index, const OutputPlace& place, const ConvArguments& arguments) {
    const ConvWindow& window = arguments.window;
    const Pixel output = arguments.epilogue.pixels[min(place.row + index, place.rows_end - 1)];
    const Pixel first{window.x.first(output.x), window.y.first(output.y), output.image};
    return {address_of<const T>(arguments.x, first, place.batch * window.per_tap.value), first.x, first.y};
  }

  static STILE_DEVICE bool locate(const Row& row, const Tap& tap, const ConvArguments& arguments, const T*& pointer) {
    const ConvWindow& window = arguments.window;
    const int x = tap.x * window.x.dilation, y = tap.y * window.y.dilation;
    const StridedMatrix& image = arguments.x;
    pointer = row.data + (y * image.batch_stride + x * image.row_stride + tap.along * image.column_stride);
    return window.x.contains(row.x + x) && window.y.contains(row.y + y);
  }
};

template <class T>
struct Filters {
  using Row = const T*;

  static STILE_DEVICE Row row(int index, const OutputPlace& place, const ConvArguments& arguments) {
    const int filter = place.batch * place.rows_end + min(place.row + index, place.rows_end - 1);
    return static_cast<const T*>(arguments.w.data) + filter * arguments.w.row_stride;
  }

  static STILE_DEVICE bool locate(Row row, const Tap& tap, const ConvArguments& arguments, const T*& pointer) {
    const StridedMatrix& w = arguments.w;
    pointer = row + (tap.y * w.outer_batch_stride + tap.x * w.batch_stride + tap.along * w.column_stride);
    return true;
  }
};

// Where lanes take neighbouring pixels, each has a run of K, which it writes to shared memory as one vector.
STILE_HD constexpr ThreadValueLayout gatherers(int threads, Lines lines, int rows, int depth) {
  if (lines.major == Major::row) return portable_parts::movers(threads, lines, rows, depth);
  return tiled_copy(column_major(rows, threads / rows), row_major(1, 8), rows, depth);
}

// Walks along K as the GEMM's Operand does.
template <PortableGemmConfig config, template <class> class Source, int Rows, Lines lines>
class Gathered {
 public:
  using T = Element<config.a>;
  using Stage = SharedTensor<T, config.operand_tile(Rows, lines)>;

  const SharedArray<Stage> stages;

  STILE_DEVICE Gathered(SharedArena& arena, const OutputPlace& place, const ConvArguments& arguments)
      : stages(arena.take<Stage>(config.stages)), arguments_(arguments) {
#pragma unroll
    for (int slot = 0; slot < Slots::values; ++slot) rows_[slot] = Source<T>::row(Slots::row(slot), place, arguments);
  }

  STILE_DEVICE void fetch(u32 stage) {
    constexpr Layout offsets = detail::shared_offsets(config.operand_tile(Rows, lines), holders);
    constexpr int vector = detail::min(lines.vector, Tile::values), bytes = vector * sizeof(T);
    Tile singles{};
#pragma unroll
    for (int value = 0; value < Tile::values; value += vector) {
      const int slot = detail::slot_of_row<holders>(value);
      const int k = first_k_ + Tile::column(value);
      const T* pointer;
      const bool inside =
          Source<T>::locate(rows_[slot], arguments_.window[k], arguments_, pointer) && k < arguments_.shape.k;
      if constexpr (bytes >= 4) {
        const u32 address = stages[stage].template address<offsets>(eval<offsets.mode(0)>(Tile::thread()),
                                                                    eval<offsets.mode(1)>(value));
        ptx::cp_async<bytes>(address, pointer, inside ? bytes : 0);
      } else {
        singles.set(value, inside ? *pointer : T{});
      }
    }
    if constexpr (bytes < 4) copy(singles, stages[stage]);
    first_k_ += config.tile_k;
  }

 private:
  static constexpr ThreadValueLayout holders = gatherers(config.threads(), lines, Rows, config.tile_k);
  static constexpr ThreadValueLayout holders_of_rows = per_row(holders);
  using Tile = RegisterTile<T, holders>;
  using Slots = RegisterTile<int, holders_of_rows>;

  const ConvArguments& arguments_;
  typename Source<T>::Row rows_[Slots::values];
  int first_k_ = 0;
};

template <PortableGemmConfig config>
struct GatheredOperands {
  using Arguments = ConvArguments;

  static STILE_DEVICE auto a(SharedArena& arena, const OutputPlace& from, const Arguments& arguments) {
    return Gathered<config, Inputs, config.tile_m, config.a_lines>(arena, from, arguments);
  }

  static STILE_DEVICE auto b(SharedArena& arena, const OutputPlace& from, const Arguments& arguments) {
    return Gathered<config, Filters, config.tile_n, config.b_lines>(arena, from, arguments);
  }
};

}  // namespace conv_parts

template <PortableGemmConfig config, class Epilogue = epilogue::Chain<>>
STILE_DEVICE void portable_conv(const ConvArguments& arguments) {
  using namespace conv_parts;
  using namespace portable_parts;
  Work work;
  Scheduler<config.tiling(), Grouping::none>(arguments.shape).next(work);
  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();

  const auto sums = sum_tile<config, GatheredOperands<config>>(work, arguments);
  store_tile<config, Epilogue>(sums, work.place, arguments.epilogue, [&](const auto& lines, const OutputPlace& place) {
    constexpr Promise promise = promise_of(config.out_lines);
    scatter_rows(lines, rows_in<Element<config.out>, promise>(arguments.out, arguments.epilogue.pixels, place));
  });
}

}  // namespace stile
