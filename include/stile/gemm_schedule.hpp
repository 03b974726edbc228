// How a matrix product is cut up and spread over a card. A cost model chooses this; Context::gemm_schedule overrides
// it.
#pragma once

#include <string>
#include <string_view>

namespace stile {

// The first eight fields are those of GemmConfig in kernels/gemm/config.hpp.
struct GemmSchedule {
  int tile_m = 128, tile_n = 256;
  int tile_k = 0;  // 0 for 128 bytes' worth
  int consumers = 2;
  int stages = 0;  // 0 for as many as fit
  int cluster_m = 1, cluster_n = 1;
  bool ping_pong = false;
  bool swap = false;  // computes the transposed product, so that a small M becomes the tile's N
  int splits = 1;     // of K; a second kernel adds the parts in order
  int band = 8;       // rows of clusters that are walked together
  int blocks = 0;     // of the persistent grid; 0 for the fewest that need no extra wave
  // Starts only once the previous kernel has ended, with a block on every SM unless `blocks` is set. The card then
  // places the blocks in a known order, so that those which read the same rows can share L2's answers.
  bool placed = false;

  bool operator==(const GemmSchedule&) const = default;

  // Reads and writes "tile_m=128 tile_n=192 ping_pong=1". Fields that are not named keep their defaults.
  static GemmSchedule parse(std::string_view text);
  std::string to_string() const;
};

}  // namespace stile
