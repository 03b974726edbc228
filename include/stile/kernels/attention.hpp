// Attention on Hopper. Blocks are persistent. In each, a producer loads a tile of queries and streams its
// keys and values through two rings. Consumer warpgroups each take some of the queries. They take turns at the
// tensor cores, so that one's softmax hides under another's products, and within its turn each multiplies the next
// block's scores together with the last block's weights. That goes on from one tile to the next without a pause.
//
//   constexpr HopperAttentionConfig config{.tile_dim = 128, .q_in_registers = true};
//   __global__ void __launch_bounds__(config.threads(), 1) kernel(const __grid_constant__ HopperAttentionArguments a) {
//     hopper_attention<config, scores::Step<scores::Softcap, scores::Scalar<0>>>(a);
//   }
//
// Launch at most one block per SM, with config.shared_bytes() of dynamic shared memory.
#pragma once

#include "stile/device/copy_shared.hpp"
#include "stile/device/shared_value.hpp"
#include "stile/device/wgmma.hpp"
#include "stile/kernels/attention/key_sources.hpp"
#include "stile/kernels/attention/score_tiles.hpp"
#include "stile/kernels/attention/softmax.hpp"

namespace stile {
namespace attention_parts {

template <HopperAttentionConfig config>
struct Stages {
  using T = Element<config.dtype>;
  using Queries = SharedTensor<T, config.q_tile()>;
  using Block = SharedTensor<T, config.kv_tile()>;

  // A slot holds one consumer's queries and what they are. Consumers take the slots in turn.
  SharedArray<Queries> q;
  SharedArray<Block> k, v;
  SharedArray<SharedValue<AttentionTile>> tiles;
  SharedValue<AttentionTile> drawn;  // for a producer of several warps
  Ring<config.q_slots()> q_ring;
  Ring<config.stages> k_ring, v_ring;

  STILE_DEVICE explicit Stages(SharedArena& arena)
      : q(arena.take<Queries>(config.q_slots())),
        k(arena.take<Block>(config.stages)),
        v(arena.take<Block>(config.stages)),
        tiles(arena.take<SharedValue<AttentionTile>>(config.q_slots())),
        drawn(arena.take<SharedValue<AttentionTile>>()),
        q_ring(arena),
        k_ring(arena),
        v_ring(arena) {}
};

// By one thread or, from pages, by a warpgroup. Its leader then draws the tiles and loads their queries.
template <HopperAttentionConfig config>
STILE_DEVICE void produce(Stages<config>& stages, const HopperAttentionArguments& arguments) {
  const bool packed = arguments.shape.q_offsets.data != nullptr;
  const bool leads = !config.paged || threadIdx.x % warpgroup_threads == 0;
  AttentionScheduler<config.tile_queries(), config.tile_keys> tiles(arguments.shape, arguments.order);

  const auto draw_tile = [&] {
    if constexpr (!config.paged) return tiles.next();
    const NamedBarrier producers{1 + config.consumers, warpgroup_threads};
    if (leads) stages.drawn.put(tiles.next());
    producers.sync();
    const AttentionTile tile = stages.drawn.get();
    producers.sync();
    return tile;
  };
  const auto hand_out_queries = [&](AttentionTile tile) {
    auto& ring = stages.q_ring;
#pragma unroll 1
    for (int consumer = 0; consumer < config.consumers; ++consumer, ring.advance()) {
      ring.wait_until_free();
      stages.tiles[ring.stage()].put(tile);
      const Mbarrier landed = ring.acquire(config.q_bytes());
      const int outer = packed ? tile.sequence.q_first : tile.sequence.index;
      const TmaTensor queries{&arguments.q_map, tile.first_query, 0, tile.head, outer, Eviction::first};
      copy(queries, stages.q[ring.stage()], landed);
      tile.first_query += config.consumer_rows;
    }
  };

  // A lone slot is not free until the last tile's last scores are done, so keys and values must not wait behind it.
  constexpr bool queries_first = config.q_in_registers || config.q_stages > 1;
  KeySource<config> behind;  // values follow a block behind the keys, as the consumers use them
  bool any_behind = false;
  AttentionTile tile;
  do {
    tile = draw_tile();
    if (leads && queries_first) hand_out_queries(tile);
#pragma unroll 1
    for (int block = 0; block < max(tile.blocks, 1); ++block) {
      const KeySource<config> source(arguments, tile, tile.keys_end - (block + 1) * config.tile_keys);
      source.load(arguments, Operand::k, stages.k[stages.k_ring.stage()], stages.k_ring);
      stages.k_ring.advance();
      if (any_behind) {
        behind.load(arguments, Operand::v, stages.v[stages.v_ring.stage()], stages.v_ring);
        stages.v_ring.advance();
      }
      if (leads && !queries_first && block == 0) hand_out_queries(tile);
      behind = source, any_behind = true;
    }
  } while (tile.blocks != 0);
  if constexpr (config.paged) ptx::cp_async_commit(), ptx::cp_async_wait<0>();
}

template <HopperAttentionConfig config, class Change>
STILE_DEVICE void consume(int consumer, Stages<config>& stages, const AttentionArguments& arguments) {
  using T = Element<config.dtype>;
  constexpr int rows = config.consumer_rows;
  constexpr ThreadValueLayout score_layout = warpgroup_accumulator(rows, config.tile_keys);
  constexpr ThreadValueLayout weight_layout = warpgroup_operand(rows, config.tile_keys, sizeof(T));
  // Private mode rescales at every block, but with no branch, so it can do that while the scores are multiplied.
  constexpr bool rescales_late = oblivious;
  auto& q_ring = stages.q_ring;
  auto &k_ring = stages.k_ring, &v_ring = stages.v_ring;

  RegisterTile<T, warpgroup_operand(rows, config.tile_dim, sizeof(T))> queries;
  RegisterTile<float, score_layout> scores;
  RegisterTile<T, weight_layout> weights;
  RegisterTile<float, warpgroup_accumulator(rows, config.tile_dim)> sums;
  fill(scores, 0);
  fill(sums, 0);
  const float scale = softmax_scale<Change>(arguments.scores.scale);
  OnlineSoftmax<score_layout> softmax(scale);

  const NamedBarrier own_turn{1 + consumer, 2 * warpgroup_threads};
  const NamedBarrier next_turn{1 + (consumer + 1) % config.consumers, 2 * warpgroup_threads};

  const auto free_slot = [&] {
    q_ring.release(q_ring.stage());
    q_ring.skip(config.consumers);
  };
  const auto receive_tile = [&] {
    q_ring.wait();
    return stages.tiles[q_ring.stage()].get();
  };
  const auto fetch_queries = [&] {
    if constexpr (config.q_in_registers) {
      copy(stages.q[q_ring.stage()], queries);
      ptx::fence_async_proxy();
      __syncwarp();
      free_slot();
    }
  };
  const auto multiply_keys = [&] {
    if constexpr (config.q_in_registers) {
      wgmma_fence(scores, queries);
      wgmma(scores, queries, stages.k[k_ring.stage()], false);
    } else {
      wgmma_fence(scores);
      wgmma(scores, stages.q[q_ring.stage()], stages.k[k_ring.stage()], false);
    }
    wgmma_commit();
  };
  const auto multiply_values = [&] {
    v_ring.wait();
    wgmma_fence(sums, weights);
    wgmma(sums, weights, transposed(stages.v[v_ring.stage()]));
    wgmma_commit();
  };
  const auto free_values = [&] {
    v_ring.release(v_ring.stage());
    v_ring.advance();
  };
  const auto places_in = [](const AttentionTile& tile) {
    return [&](int row) { return QueryPlace{tile.head, tile.first_query + row}; };
  };
  // Once a block's scores are done: frees what they came from, and turns them into weights in place.
  const auto weigh_block = [&](const AttentionTile& tile, int block) {
    k_ring.release(k_ring.stage());
    k_ring.advance();
    if (!config.q_in_registers && block == tile.blocks - 1) free_slot();
    prepare_scores<Change>(scores, arguments, arguments.scores.scale, tile.sequence,
                           {tile.first_query, tile.first_query + rows}, places_in(tile),
                           tile.keys_end - (block + 1) * config.tile_keys);
    softmax.weigh(scores);
    // For the next block. Here, its loop also keeps ptxas from hoisting the wait for the values above the exponentials.
    k_ring.wait();
  };

  q_ring.skip(consumer);
  AttentionTile tile = receive_tile();
  fetch_queries();
  k_ring.wait();
  if (consumer != 0) own_turn.sync();
  multiply_keys();
  next_turn.arrive();
  wgmma_wait<0>(scores);

  while (tile.blocks != 0) {
    weigh_block(tile, 0);
    weights = convert<T>(gather<weight_layout>(scores));

#pragma unroll 1
    for (int block = 1; block < tile.blocks; ++block) {
      own_turn.sync();
      multiply_keys();
      if (rescales_late) softmax.rescale(sums);
      multiply_values();
      next_turn.arrive();
      wgmma_wait<1>(scores);
      weigh_block(tile, block);
      wgmma_wait<0>(sums, scores);
      free_values();
      if (!rescales_late) softmax.rescale(sums);
      weights = convert<T>(gather<weight_layout>(scores));
    }

    // The tile's last values go with the next one's first keys, and it is stored while those are multiplied. The end
    // comes as one more block of keys, since ptxas would serialise the products if a branch lay between them.
    if (rescales_late) softmax.rescale(sums);
    own_turn.sync();
    multiply_values();
    const AttentionTile next = receive_tile();
    fetch_queries();
    multiply_keys();
    next_turn.arrive();
    wgmma_wait<1>(sums);
    free_values();
    store_output<T, config.out_vector>(sums, softmax, scale, 1, arguments, tile.sequence, places_in(tile));
    wgmma_wait<0>(scores);
    tile = next;
    fill(sums, 0);
    softmax.restart();
  }
  if (consumer == 0) own_turn.sync();  // the last consumer has passed it one more turn
}

}  // namespace attention_parts

template <HopperAttentionConfig config, class Change = scores::Chain<>>
STILE_DEVICE void hopper_attention(const HopperAttentionArguments& arguments) {
  using namespace attention_parts;
  static_assert(config.validate());

  SharedArena arena;
  Stages<config> stages(arena);
  if (threadIdx.x == 0) {
    ptx::prefetch(arguments.q_map);
    if (!config.paged) ptx::prefetch(arguments.k_map), ptx::prefetch(arguments.v_map);
    stages.q_ring.init(4);
    stages.k_ring.init(4 * config.consumers, config.producer_threads());
    stages.v_ring.init(4 * config.consumers, config.producer_threads());
  }
  publish_barriers<1>();
  // All of the above overlaps the end of the previous kernel.
  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();

  const u32 warpgroup = warpgroup_index();
  if (warpgroup == config.consumers) {
    ptx::shrink_registers<config.producer_registers()>();
    if (config.paged || (warp_index() % 4 == 0 && ptx::elect())) produce(stages, arguments);
  } else {
    ptx::grow_registers<config.consumer_registers()>();
    consume<config, Change>(warpgroup, stages, arguments);
  }
}

}  // namespace stile
