// Chooses a schedule by measuring the cost model's best few, and keeps the winner in the tuning file.
#pragma once

#include <functional>
#include <optional>

#include "ops/gemm/cost_model.hpp"

namespace stile::ops {

// Runs the problem with a schedule, in a call whose workspace is not the caller's.
using Trial = std::function<void(const GemmProblem&, const GemmSchedule&, Call&)>;

// Trials read the problem's inputs and write to memory of their own. Nothing, if none is stored and nothing can
// be timed: on the simulator, in a dry run or under graph capture.
std::optional<GemmSchedule> tuned_schedule(const GemmProblem& problem, const GemmTraits& traits, const Call& call,
                                           const Trial& trial);

}  // namespace stile::ops
