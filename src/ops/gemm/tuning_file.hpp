// The file that keeps the winners of tuning. See docs/matmul.md.
#pragma once

#include <optional>
#include <string>

#include "ops/gemm/hopper_config.hpp"

namespace stile::ops {

// Throws InvalidArgument, naming the file, if it is not a tuning file that this version reads.
std::optional<GemmSchedule> load_winner(const std::string& card, const GemmTraits& traits);

// Readers see the whole file, and processes that store at one moment keep each other's entries.
void store_winner(const std::string& card, const GemmTraits& traits, const GemmSchedule& schedule);

}  // namespace stile::ops
