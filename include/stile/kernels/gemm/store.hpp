// How a consumer's finished tile reaches global memory: piece by piece through shared memory, and then by TMA.
#pragma once

#include "stile/device/copy_global.hpp"
#include "stile/device/copy_shared.hpp"
#include "stile/device/tma.hpp"
#include "stile/device/wgmma.hpp"
#include "stile/kernels/gemm/config.hpp"
#include "stile/kernels/gemm/scheduler.hpp"

namespace stile::gemm_parts {

template <GemmConfig config, class Operands>
class Store {
 public:
  using Arguments = typename Operands::Arguments;
  using Output = typename Operands::Output;
  using Out = Element<config.out>;
  using Piece = SharedTensor<Out, config.out_piece()>;

  STILE_DEVICE Store(SharedArray<Piece> buffers, int consumer)
      : buffers_(buffers),
        first_buffer_(consumer * config.piece_buffers()),
        barrier_{1 + consumer, warpgroup_threads} {}

  // No piece waits for a later tile.
  STILE_DEVICE void send_one(const Arguments&) {}
  STILE_DEVICE void send_rest(const Arguments&) {}

  // If the buffers can hold all the pieces, they share one pair of barriers.
  template <class Tile>
  STILE_DEVICE void operator()(const Tile& tile, const OutputPlace& place, const Arguments& arguments) {
    constexpr int across = Tile::columns / Piece::columns, pieces = Tile::rows / Piece::rows * across;
    constexpr int together = pieces <= config.piece_buffers() && pieces == config.consumer_pieces() ? pieces : 1;
    const Output output(place, arguments);
#pragma unroll
    for (int first = 0; first < pieces; first += together) {
      pass_on<together, across>(first, output, place, arguments, [&](int i, const Piece& buffer) {
        copy(convert<Out>(local_tile<Piece::rows, Piece::columns>(tile, i / across, i % across)), buffer);
      });
    }
  }

  // Sends `Count` pieces from `first` on, of a tile at `place`, once write(piece, buffer) has filled their buffers.
  template <int Count, int Across, class Write>
  STILE_DEVICE void pass_on(u32 first, const Output& output, const OutputPlace& place, const Arguments& arguments,
                            Write write) {
    const u32 buffer = free_buffers<Count>();
#pragma unroll
    for (int i = 0; i < Count; ++i) write(first + i, buffers_[buffer + i]);
    if constexpr (config.stores_by_tma()) ptx::fence_async_proxy();
    barrier_.sync();
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const OutputPlace at = place.from((first + i) / Across * Piece::rows, (first + i) % Across * Piece::columns);
      send(buffers_[buffer + i], output, at, arguments);
    }
    if (is_sender()) ptx::tma_store_commit();
    __syncwarp();  // or ptxas takes the warp for divergent, and keeps the main loop out of uniform registers
  }

  // Shared memory must outlive the stores that read it.
  STILE_DEVICE void finish() const {
    if (is_sender()) ptx::tma_store_wait<0>();
  }

 private:
  static STILE_DEVICE bool is_sender() { return config.stores_by_tma() && threadIdx.x % warpgroup_threads == 0; }

  // Returns the first of `Count`.
  template <int Count>
  STILE_DEVICE u32 free_buffers() {
    constexpr int turns = config.piece_buffers() / Count;
    if (is_sender()) ptx::tma_store_wait<turns - 1>();
    barrier_.sync();
    turn_ = turn_ + 1 == turns ? 0 : turn_ + 1;
    return first_buffer_ + (turns > 1 ? turn_ * Count : 0);
  }

  static STILE_DEVICE void send(const Piece& piece, const Output& output, const OutputPlace& place,
                                const Arguments& arguments) {
    // TMA stops at the tensor's edge, but knows nothing of a group's.
    if (!config.stores_by_tma() || (config.grouping == Grouping::rows && place.row + Piece::rows > place.rows_end)) {
      send_by_threads(piece, place, arguments);
    } else if (is_sender()) {
      output.by_tma(piece, place, arguments);
    }
  }

  // Neighbouring threads take neighbouring elements, so that even single ones fill their sectors.
  static STILE_DEVICE void send_by_threads(const Piece& piece, const OutputPlace& place, const Arguments& arguments) {
    if constexpr (!config.stores_by_tma() || config.grouping == Grouping::rows) {
      constexpr Promise promise = config.out_vector == 1 ? Promise{} : contiguous(config.out_major, config.out_vector);
      constexpr int vector = detail::min(config.out_vector, Piece::rows * Piece::columns / warpgroup_threads);
      RegisterTile<Out, coalesced(warpgroup_threads, vector, Piece::rows, Piece::columns, config.out_major)> lines;
      copy(piece, lines);
      Output::template by_threads<promise>(lines, place, arguments);
    }
  }

  SharedArray<Piece> buffers_;
  u32 first_buffer_;
  NamedBarrier barrier_;
  u32 turn_ = 0;
};

// Keeps a finished tile in registers, rounded, and stores a piece of it after each of the next tile's first steps. The
// tensor cores then wait only for the rounding, and the blocks' stores do not all reach L2 at once.
template <GemmConfig config, class Operands>
class LateStore {
 public:
  using Arguments = typename Operands::Arguments;
  using Piece = typename Store<config, Operands>::Piece;

  STILE_DEVICE LateStore(SharedArray<Piece> buffers, int consumer) : store_(buffers, consumer) {}

  // Every piece of the last tile must have been sent.
  template <class Tile>
  STILE_DEVICE void operator()(const Tile& tile, const OutputPlace& place, const Arguments&) {
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
      held_[i] = convert<Out>(gather<holders>(tile, i / across * Piece::rows, i % across * Piece::columns));
    }
    place_ = place;
    sent_ = 0;
  }

  STILE_DEVICE void send_one(const Arguments& arguments) {
    if (sent_ == pieces) return;
    const auto write = [&](u32 piece, const Piece& buffer) {
#pragma unroll
      for (int i = 0; i < pieces; ++i) {
        if (i == piece) copy(held_[i], buffer);  // registers cannot be indexed
      }
    };
    store_.template pass_on<1, across>(sent_++, {place_, arguments}, place_, arguments, write);
  }

  STILE_DEVICE void send_rest(const Arguments& arguments) {
#pragma unroll 1
    while (sent_ != pieces) send_one(arguments);
  }

  STILE_DEVICE void finish() const { store_.finish(); }

 private:
  using Out = Element<config.out>;
  static constexpr ThreadValueLayout holders = warpgroup_accumulator(Piece::rows, Piece::columns);
  static constexpr int pieces = config.consumer_pieces(), across = config.pieces_across();

  Store<config, Operands> store_;
  RegisterTile<Out, holders> held_[pieces];
  OutputPlace place_{};
  u32 sent_ = pieces;
};

}  // namespace stile::gemm_parts
