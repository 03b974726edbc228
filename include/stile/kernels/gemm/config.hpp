// Everything about the Hopper GEMM that is fixed when it is compiled. The host includes this too.
#pragma once

#include "stile/kernels/gemm/arguments.hpp"
#include "stile/layout/dtype.hpp"
#include "stile/layout/tensor_map.hpp"
#include "stile/layout/tma_boxes.hpp"

namespace stile {

enum class Summation {
  direct,        // the tensor cores keep the whole sum
  promoted,      // they keep 128 terms at a time, because for FP8 they hold only 14 bits
  block_scaled,  // promoted, with a scale for each 1 x 128 of a and each 128 x 128 of b
};

// out[M, N] = epilogue(a[M, K] * transposed(b[N, K])).
struct GemmConfig {
  static constexpr int shared_budget = 232448;
  static constexpr int sum_register_budget = 208;
  static constexpr int scale_block = 128;
  static constexpr int piece_rows = 64;

  int tile_m = 128, tile_n = 256, tile_k = 64;
  int consumers = 2;  // warpgroups that multiply
  int stages = 4;
  int cluster_m = 1, cluster_n = 1;  // neighbours along M share b by multicast, and along N share a
  // Consumers take whole tiles in turn, so that one's epilogue hides under the other's products. Otherwise they share
  // each tile's rows.
  bool ping_pong = false;

  DType a = DType::bfloat16, b = DType::bfloat16, out = DType::bfloat16;
  Major a_major = Major::row, b_major = Major::row, out_major = Major::row;
  Summation summation = Summation::direct;
  Grouping grouping = Grouping::none;
  // 2 when the epilogue makes each output from two halves of b. A tile then holds half its width from each.
  int b_parts = 1;
  int out_vector = 8;         // as Promise::vector; with 16 bytes' worth, TMA stores the output
  int epilogue_by_piece = 0;  // see finish_tile()

  STILE_HD constexpr int threads() const { return 128 * (consumers + 1); }
  STILE_HD constexpr int cluster_blocks() const { return cluster_m * cluster_n; }
  STILE_HD constexpr int consumer_rows() const { return ping_pong ? tile_m : tile_m / consumers; }
  STILE_HD constexpr int out_columns() const { return tile_n / b_parts; }
  STILE_HD constexpr bool stores_by_tma() const { return out_vector * size_of(out) == 16; }
  STILE_HD constexpr Tiling tiling() const { return {tile_m, out_columns(), tile_k, cluster_m, cluster_n}; }

  STILE_HD constexpr SwizzledLayout a_tile() const { return swizzled_tile(tile_m, tile_k, size_of(a), a_major); }
  // Where N is contiguous, b is loaded in whole cache lines, and a tile may use only some of the last one.
  STILE_HD constexpr int b_rows() const {
    const bool padded = b_major == Major::column && b_parts == 1 && tile_n > 32;
    return padded ? static_cast<int>(detail::divide_up(tile_n, 64)) * 64 : tile_n;
  }
  STILE_HD constexpr SwizzledLayout b_tile() const { return swizzled_tile(b_rows(), tile_k, size_of(b), b_major); }
  STILE_HD constexpr SwizzledLayout b_part() const { return composition(b_tile(), tuple(b_rows() / b_parts, tile_k)); }

  // The output passes through shared memory in pieces, so that most of it is left for the stages.
  STILE_HD constexpr int piece_columns() const {
    return static_cast<int>(detail::gcd(out_columns(), 128 / size_of(out)));
  }
  STILE_HD constexpr int pieces_across() const { return out_columns() / piece_columns(); }
  STILE_HD constexpr int consumer_pieces() const { return consumer_rows() / piece_rows * pieces_across(); }
  STILE_HD constexpr SwizzledLayout out_piece() const {
    return swizzled_tile(piece_rows, piece_columns(), size_of(out), out_major);
  }

  STILE_HD constexpr int stage_bytes() const { return (tile_m + b_rows()) * tile_k * size_of(a); }
  STILE_HD constexpr int scale_bytes() const { return summation == Summation::block_scaled ? (tile_m + 32) * 4 : 0; }
  STILE_HD constexpr int slot_bytes() const { return stage_bytes() + scale_bytes() + 16; }  // with its two barriers
  STILE_HD constexpr int piece_bytes() const { return piece_rows * piece_columns() * size_of(out); }

  // Each consumer has two buffers for pieces, and more, up to a whole tile's, if the stages leave room.
  STILE_HD constexpr int most_stages(int budget = shared_budget) const {
    return (budget - 2 * consumers * piece_bytes()) / slot_bytes();
  }
  STILE_HD constexpr int piece_buffers() const {
    const int room = (shared_budget - stages * slot_bytes()) / (consumers * piece_bytes());
    return static_cast<int>(detail::max(2, detail::min(room, consumer_pieces())));
  }
  STILE_HD constexpr int shared_bytes() const {
    return stages * slot_bytes() + consumers * piece_buffers() * piece_bytes();
  }

  // Whether a finished tile waits in registers, to be stored under the next one's products. See LateStore.
  STILE_HD constexpr bool stores_late() const {
    return consumers == 2 && !ping_pong && summation == Summation::direct && stores_by_tma() && !epilogue_by_piece &&
           sum_registers() + out_registers() <= 192;
  }

  // With two consumers, each thread starts with 168 registers, and the producers hand most of theirs over. In
  // private mode a producer can spill with 24, so it is left so few only where the sums could not do without.
  STILE_HD constexpr int producer_registers(bool private_mode) const {
    const int tile_registers = sum_registers() + (stores_late() ? out_registers() : 0);
    const bool crowded = private_mode ? tile_registers > 192 : tile_registers >= 192;
    return scale_bytes() > 0 ? 56 : crowded && grouping == Grouping::none ? 24 : 40;
  }
  STILE_HD constexpr int consumer_registers(bool private_mode) const {
    return (3 * 168 - producer_registers(private_mode)) / 2;
  }
  STILE_HD constexpr int sum_registers() const {
    return (consumer_rows() + (summation == Summation::direct ? 0 : 64)) * tile_n / 128;
  }
  STILE_HD constexpr int out_registers() const { return consumer_rows() * out_columns() * size_of(out) / (4 * 128); }

  // Refuses a config that cannot run, at compile time or on the host.
  STILE_HD constexpr bool validate() const {
    // These bounds keep the sizes below from overflowing.
    if (tile_m > 1024 || tile_k > 1024 || stages > 256 || cluster_m > 8 || cluster_n > 8) {
      refuse("gemm: the tile is ", tile_m, " x ", tile_n, " x ", tile_k, " with ", stages, " stages in a cluster of ",
             cluster_m, " x ", cluster_n, "; a tile's side can be at most 1024, the stages 256 and a cluster's side 8");
    }
    if (consumers < 1 || consumers > 2 || (ping_pong && (consumers != 2 || summation != Summation::direct))) {
      refuse("gemm: consumers is ", consumers,
             "; it must be 1 or 2, and ping-pong needs 2 and a sum that is not promoted");
    }
    if (tile_m < 64 || tile_m % 64 != 0 || consumer_rows() % 64 != 0 || (!ping_pong && tile_m % consumers != 0)) {
      refuse("gemm: tile_m is ", tile_m, "; it must give each of the ", consumers, " consumers a multiple of 64 rows");
    }
    if (tile_n < 8 || tile_n > 256 || tile_n % (8 * b_parts) != 0) {
      refuse("gemm: tile_n is ", tile_n, "; it must be a multiple of ", 8 * b_parts, ", at most 256");
    }
    if (tile_k < 1 || tile_k * size_of(a) % 64 != 0) {
      refuse("gemm: tile_k is ", tile_k, "; it must be a multiple of ", 64 / size_of(a));
    }
    if (summation != Summation::direct && tile_k != scale_block) {
      refuse("gemm: tile_k is ", tile_k, "; it must be ", +scale_block, " for FP8 without fast accumulation");
    }
    if (summation == Summation::block_scaled && scale_block % tile_n != 0) {
      refuse("gemm: tile_n is ", tile_n, "; with block scales it must divide ", +scale_block);
    }
    if (cluster_m < 1 || cluster_n < 1 || cluster_blocks() > 8 || (grouping == Grouping::rows && cluster_m != 1)) {
      refuse("gemm: the cluster is ", cluster_m, " x ", cluster_n,
             "; it may have 1 to 8 blocks, and one row of them if rows are grouped");
    }
    if (stages < 2) refuse("gemm: stages is ", stages, "; it must be at least 2");
    if (shared_bytes() > shared_budget) {
      refuse("gemm: ", stages, " stages of ", stage_bytes(), " bytes and the output's staging need ", shared_bytes(),
             " bytes of shared memory, ", shared_bytes() - shared_budget, " over the budget of ", +shared_budget,
             "; use fewer stages or a smaller tile");
    }
    if (sum_registers() > sum_register_budget) {
      refuse("gemm: the sums take ", sum_registers(), " registers a thread, ", sum_registers() - sum_register_budget,
             " over the budget of ", +sum_register_budget, "; use a smaller tile or more consumers");
    }
    return true;
  }
};

struct GemmArguments {
  TensorMap a_map, b_map, out_map;  // with the boxes of the config's tiles
  GemmShape shape = {};
  StridedMatrix out = {};
  StridedMatrix a_scales = {}, b_scales = {};  // for block scales: M x blocks of K, and blocks of N x blocks of K
  EpilogueArguments epilogue = {};
  int prefetch_blocks = 0;  // of K, fetched into L2 while the previous kernel ends
  Eviction a_eviction = Eviction::normal, b_eviction = Eviction::normal;
  TmaEdge a_edge = {}, b_edge = {};
};

}  // namespace stile
