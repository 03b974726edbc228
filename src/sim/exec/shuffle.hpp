// Which lane a shuffle reads.
#pragma once

#include <cstdint>
#include <utility>

#include "sim/instruction.hpp"

namespace stile::sim {

enum class Shuffle : std::uint8_t { up, down, butterfly, index };

inline Shuffle shuffle_of(const ptx::Instruction& shfl) {
  return shfl.has("up")     ? Shuffle::up
         : shfl.has("down") ? Shuffle::down
         : shfl.has("bfly") ? Shuffle::butterfly
                            : Shuffle::index;
}

// The lane to read, and whether it was in range. `limits` holds the clamp in bits 0-4 and the segment mask in 8-12.
inline std::pair<unsigned, bool> shuffle_source(Shuffle mode, int lane, std::uint32_t operand, std::uint32_t limits) {
  const int b = operand % warp_size, segment = (limits >> 8) % warp_size;
  const int bound = (lane & segment) | (limits % warp_size & ~segment);
  const int source = mode == Shuffle::up          ? lane - b
                     : mode == Shuffle::down      ? lane + b
                     : mode == Shuffle::butterfly ? lane ^ b
                                                  : (lane & segment) | (b & ~segment);
  const bool in_range = mode == Shuffle::up ? source >= bound : source <= bound;
  return {in_range ? source : lane, in_range};
}

}  // namespace stile::sim
