// The Hopper GEMM. Blocks are persistent. In each, one producer thread streams tiles of a and b through a ring of
// shared-memory stages by TMA, and consumer warpgroups multiply them by wgmma, apply the epilogue and store.
//
//   constexpr GemmConfig config{.tile_m = 128, .tile_n = 256, .cluster_m = 2};
//   __global__ void __launch_bounds__(config.threads(), 1) kernel(const __grid_constant__ GemmArguments arguments) {
//     hopper_gemm<config, epilogue::Map<epilogue::Relu>>(arguments);
//   }
//
// Launch whole clusters, at most one block per SM, with config.shared_bytes() of dynamic shared memory.
#pragma once

#include "stile/device/oblivious.hpp"
#include "stile/kernels/gemm/block_scales.hpp"
#include "stile/kernels/gemm/epilogue.hpp"
#include "stile/kernels/gemm/main_loop.hpp"
#include "stile/kernels/gemm/operands.hpp"
#include "stile/kernels/gemm/store.hpp"

namespace stile {
namespace gemm_parts {

// In ping-pong, each consumer syncs on its own barrier before it multiplies, and then arrives on the other's.
STILE_DEVICE NamedBarrier turn_barrier(int consumer) { return {3 + consumer, 2 * warpgroup_threads}; }

template <GemmConfig config, class Operands>
STILE_DEVICE void produce(Stages<config>& stages, const typename Operands::Arguments& arguments) {
  // The previous kernel may write the groups' ends. Any other first tile is found while it runs.
  constexpr bool grouped = config.grouping != Grouping::none;
  if constexpr (grouped) ptx::wait_for_previous_kernel();
  Tiles<config> tiles(arguments.shape);
  Work work;
  for (bool must_wait = !grouped; tiles.next(work); must_wait = false) {
    if (must_wait) {
      Operands::prefetch(stages, work, arguments);
      ptx::wait_for_previous_kernel();
    }
    Operands::load_tile(stages, work, arguments);
  }
  ptx::let_next_kernel_start();
  stages.ring.drain();
}

// Block scales have any strides and are too few for TMA, so a spare warp brings them by cp.async.
template <GemmConfig config>
STILE_DEVICE void produce_scales(Stages<config>& stages, const GemmArguments& arguments) {
  ptx::wait_for_previous_kernel();
  auto& ring = stages.ring;
  Tiles<config> tiles(arguments.shape);
  for (Work work; tiles.next(work);) {
    BlockScales scales(arguments, work.place, work.k_first);
#pragma unroll 1
    for (int k = 0; k < work.k_blocks; ++k, ring.advance(), scales.advance()) {
      ring.wait_until_free();
      copy_async<coalesced(warp_threads, 1, config.tile_m, 1)>(scales.of_a, stages.a_scales[ring.stage()]);
      copy_async<coalesced(warp_threads, 1, warp_threads, 1)>(scales.of_b, stages.b_scales[ring.stage()]);
      ring.publish_async();
    }
  }
  ptx::cp_async_commit();
  ptx::cp_async_wait<0>();
}

// The epilogue takes all the sums at once, so that it waits for its operands once, unless they would not fit in
// registers together. A piece then holds its columns from each part of b.
template <GemmConfig config, class Epilogue, class Store>
STILE_DEVICE void finish_tile(const Sums<config>& sums, const OutputPlace& place, Store& store,
                              const typename Store::Arguments& arguments) {
  if constexpr (!config.epilogue_by_piece) {
    store(Epilogue::apply(sums, place, arguments.epilogue), place, arguments);
  } else {
    constexpr int rows = config.piece_rows, columns = config.piece_columns(), across = config.pieces_across();
#pragma unroll
    for (int piece = 0; piece < config.consumer_pieces(); ++piece) {
      const int i = piece / across, j = piece % across;
      RegisterTile<typename Sums<config>::Value, warpgroup_accumulator(rows, columns * config.b_parts)> parts;
#pragma unroll
      for (int part = 0; part < config.b_parts; ++part)
        set_tile(parts, 0, part, local_tile<rows, columns>(sums, i, j + part * across));
      const OutputPlace at = place.from(i * rows, j * columns);
      store(Epilogue::apply(parts, at, arguments.epilogue), at, arguments);
    }
  }
}

template <GemmConfig config, class Epilogue, class Store>
STILE_DEVICE void consume(u32 consumer, Stages<config>& stages, Store store,
                          const typename Store::Arguments& arguments) {
  const u32 share = config.ping_pong ? 0 : consumer;
  ptx::wait_for_previous_kernel();
  Tiles<config> tiles(arguments.shape);
  Work next;
  bool more = tiles.next(next);
  Sums<config> sums{};
  for (u32 count = 0; more; ++count) {
    const Work work = next;
    if constexpr (config.ping_pong) {
      if (count % 2 != consumer) {
        stages.ring.skip(work.k_blocks);
        more = tiles.next(next);
        continue;
      }
      // Waiting also keeps this consumer within a lap of the producer, which is all that a barrier's parity can tell.
      if (count > 0) turn_barrier(consumer).sync();
    }

    // Finding a tile takes several divisions, so it is done while the tensor cores work.
    const auto issued = [&] {
      if (config.ping_pong) turn_barrier(1 - consumer).arrive();
      store.send_rest(arguments);
      more = tiles.next(next);
    };
    if constexpr (config.summation == Summation::direct) {
      const auto send_piece = [&] { store.send_one(arguments); };
      sum_directly(sums, stages, share, work.k_blocks, send_piece, issued);
    } else {
      sum_promoted(sums, stages, share, work.k_blocks, issued);
    }
    finish_tile<config, Epilogue>(sums, work.place.from(share * config.consumer_rows(), 0), store, arguments);
  }
  store.send_rest(arguments);
  store.finish();
}

}  // namespace gemm_parts

template <GemmConfig config, class Epilogue = epilogue::Chain<>, class Operands = gemm_parts::Matrices<config>>
STILE_DEVICE void hopper_gemm(const typename Operands::Arguments& arguments) {
  using namespace gemm_parts;
  static_assert(config.validate());

  SharedArena arena;
  const auto pieces = arena.take<typename Store<config, Operands>::Piece>(config.consumers * config.piece_buffers());
  Stages<config> stages(arena);

  if (threadIdx.x == 0) {
    ptx::prefetch(arguments.a_map);
    ptx::prefetch(arguments.b_map);
    if (config.stores_by_tma()) ptx::prefetch(arguments.out_map);
    stages.init();
  }
  publish_barriers<config.cluster_blocks()>();

  const u32 warpgroup = warpgroup_index();
  if (warpgroup == config.consumers) {
    if constexpr (config.consumers > 1) ptx::shrink_registers<config.producer_registers(oblivious)>();
    const u32 warp = warp_index() % 4;
    if (warp == 0) {
      if (ptx::elect()) produce<config, Operands>(stages, arguments);
    } else if constexpr (Stages<config>::has_scales) {
      if (warp == 1) produce_scales(stages, arguments);
    }
  } else {
    if constexpr (config.consumers > 1) ptx::grow_registers<config.consumer_registers(oblivious)>();
    if constexpr (config.stores_late()) {
      consume<config, Epilogue>(warpgroup, stages, LateStore<config, Operands>(pieces, warpgroup), arguments);
    } else {
      consume<config, Epilogue>(warpgroup, stages, Store<config, Operands>(pieces, warpgroup), arguments);
    }
  }
}

}  // namespace stile
