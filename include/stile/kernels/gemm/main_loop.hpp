// A consumer's walk along K for one tile, in the ways that Summation names.
#pragma once

#include "stile/device/copy_shared.hpp"
#include "stile/device/wgmma.hpp"
#include "stile/kernels/gemm/stages.hpp"

namespace stile::gemm_parts {

template <GemmConfig config>
using Sums = RegisterTile<Accumulator<Element<config.a>>, warpgroup_accumulator(config.consumer_rows(), config.tile_n)>;

// One group of products is always in flight, so each stage is released a step late. The tensor cores are busy during
// chore(), which follows a step for each piece of a late store, and during issued(), once they have all of this tile's
// work.
template <GemmConfig config, class Chore, class Issued>
STILE_DEVICE void sum_directly(Sums<config>& sums, Stages<config>& stages, u32 share, int k_blocks, Chore chore,
                               Issued issued) {
  // Beside a late store, clearing the sums would be half of the tensor cores' wait, so the first product overwrites
  // them. They start as zeros, and only a group can be empty after a full tile.
  constexpr bool overwrites = config.stores_late();
  if (!overwrites || (config.grouping != Grouping::none && k_blocks == 0)) sums = {};
  auto& ring = stages.ring;
  u32 previous = 0;
  const auto step = [&](bool is_first) {
    ring.wait();
    wgmma_fence(sums);
    wgmma(sums, stages.rows(stages.a, share), stages.b[ring.stage()], !overwrites || !is_first);
    wgmma_commit();
    wgmma_wait<1>();
    if (!is_first) ring.release(previous);
    previous = ring.stage();
    ring.advance();
  };
  constexpr int chores = config.stores_late() ? config.consumer_pieces() : 0;
#pragma unroll 1
  for (int k = 0; k < min(chores, k_blocks); ++k) {
    step(k == 0);
    chore();
  }
#pragma unroll 1
  for (int k = chores; k < k_blocks; ++k) step(chores == 0 && k == 0);
  issued();
  wgmma_wait<0>(sums);
  if (k_blocks > 0) ring.release(previous);
}

// For each of a consumer's rows, what the current stage's products are multiplied by.
template <GemmConfig config>
STILE_DEVICE auto stage_scales(const Stages<config>& stages, u32 share) {
  RegisterTile<float, per_row(warpgroup_accumulator(config.consumer_rows(), config.tile_n))> scales{};
  if constexpr (Stages<config>::has_scales) {
    copy(stages.rows(stages.a_scales, share), scales);
    const float of_b = stages.b_scales[stages.ring.stage()].get(0, 0);
    __syncwarp();  // one lane will release the stage for all
    return map([=](float of_a) { return of_a * of_b; }, scales);
  } else {
    fill(scales, 1);
    return scales;
  }
}

// Each stage is summed from zero, 64 rows at a time, and added to the total in float. The other consumer has the
// tensor cores meanwhile. That leaves neither any time to spare, so each waits for its next stage, and reads the
// scales, while its last products run.
template <GemmConfig config, class Issued>
STILE_DEVICE void sum_promoted(Sums<config>& sums, Stages<config>& stages, u32 share, int k_blocks, Issued issued) {
  sums = {};
  if (k_blocks == 0) return issued();
  constexpr int last_block = config.consumer_rows() / 64 - 1;
  auto& ring = stages.ring;
  RegisterTile<float, warpgroup_accumulator(64, config.tile_n)> partial{};
  ring.wait();
  auto scales = stage_scales(stages, share);

  const auto promote = [&](int block) {
    const auto total = map([](float sum, float term, float scale) { return fmaf(term, scale, sum); },
                           local_tile<64, config.tile_n>(sums, block, 0), partial, local_tile<64, 1>(scales, block, 0));
    set_tile(sums, block, 0, total);
  };
  // Leaves the stage's last block in flight.
  const auto start_stage = [&] {
#pragma unroll
    for (int block = 0; block <= last_block; ++block) {
      const auto a = local_tile<64, config.tile_k>(stages.rows(stages.a, share), block, 0);
      wgmma_fence(partial);
      wgmma(partial, a, stages.b[ring.stage()], false);
      wgmma_commit();
      if (block == last_block) break;
      wgmma_wait<0>(partial);
      promote(block);
    }
  };
  const auto end_stage = [&](u32 stage) {
    wgmma_wait<0>(partial);
    ring.release(stage);
    promote(last_block);
  };

  start_stage();
#pragma unroll 1
  for (int k = 1; k < k_blocks; ++k) {
    const u32 previous = ring.stage();
    ring.advance();
    ring.wait();
    const auto next_scales = stage_scales(stages, share);
    end_stage(previous);
    scales = next_scales;
    start_stage();
  }
  issued();
  end_stage(ring.stage());
  ring.advance();
}

}  // namespace stile::gemm_parts
