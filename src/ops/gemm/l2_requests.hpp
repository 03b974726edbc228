// What a block of the Hopper GEMM asks of L2 in one step of K, for the cost model.
#pragma once

#include "ops/gemm/hopper_config.hpp"

namespace stile::ops {

// All are counted in rows of 128 bytes.
struct L2Requests {
  double filled;    // that reach its shared memory
  double issued;    // its own share of those
  double asked;     // the same, with a misaligned row as more than one
  double answered;  // what is left once L2 has merged those of neighbouring blocks
  // Whether one operand alone has rows that start within a sector, and each of its readers loads all of them.
  bool unshared_misalignment;
};

// `down` and `across` are the output's sides, in tiles of a whole cluster.
L2Requests l2_requests(const GemmTraits& traits, const GemmSchedule& schedule, const GemmConfig& config, double down,
                       double across);

}  // namespace stile::ops
