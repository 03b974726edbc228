// Copies an operand that TMA or cp.async cannot read into rows that are contiguous and padded with zeros to 16 bytes.
#pragma once

#include "stile/device/copy_global.hpp"
#include "stile/device/ptx/sync.hpp"
#include "stile/kernels/gemm/scheduler.hpp"

namespace stile {

// One block for each tile of each batch. Neighbouring threads follow the axis along which the source is densest.
template <class From, class To, Promise source>
STILE_DEVICE void repack(const RepackArguments& arguments) {
  constexpr int vector = 16 / sizeof(To), threads = RepackArguments::threads;
  constexpr bool transposing = source.row_stride == Promise::one;
  constexpr Tiling tiling = RepackArguments::tiling(sizeof(To), transposing);
  // When transposing, each thread writes two vectors, which fill a sector.
  constexpr ThreadValueLayout holders = transposing ? tiled_copy(column_major(tiling.rows, threads / tiling.rows),
                                                                 row_major(1, 2 * vector), tiling.rows, tiling.columns)
                                                    : coalesced(threads, vector, tiling.rows, tiling.columns);

  const RepackArguments::Copy& mine = arguments.copies[blockIdx.y];
  Work work;
  if (!Scheduler<tiling, Grouping::none>(mine.shape).next(work)) return;
  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();

  RegisterTile<From, holders> tile;
  copy(work.place.in<const From, source>(mine.from), tile);
  work.place.columns_end = (work.place.columns_end + vector - 1) / vector * vector;
  copy(convert<To>(tile), work.place.in<To, contiguous(Major::row, vector)>(mine.to));
}

}  // namespace stile
