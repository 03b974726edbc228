#include "ops/gemm/tuning.hpp"

#include <algorithm>
#include <cstdint>

#include "ops/gemm/candidates.hpp"
#include "ops/gemm/hopper_launch.hpp"
#include "ops/gemm/tuning_file.hpp"
#include "runtime/cuda/timing.hpp"
#include "stile/error.hpp"
#include "support/overlap.hpp"
#include "support/statistics.hpp"

namespace stile::ops {
namespace {

constexpr std::size_t most_candidates = 6;
constexpr int rounds = 9;

// A stored schedule may be another version's, or typed. Only the model's own are known to be batch-invariant.
bool can_run(const GemmTraits& traits, const GemmSchedule& schedule) {
  if (traits.batch_invariant) return std::ranges::count(schedules_of(candidates_for(traits), traits), schedule) != 0;
  try {
    make_choice(traits, schedule);
    return true;
  } catch (const InvalidArgument&) {
    return false;
  }
}

GemmSchedule fastest(GemmProblem problem, const std::vector<RankedSchedule>& candidates, const Call& call,
                     const cuda::Timer& timer, const Trial& trial) {
  // A stand-in for the output, with its strides and alignment.
  constexpr std::int64_t alignment = 256;
  Matrix& out = problem.out;
  const ByteRange range =
      byte_range({.dtype = out.dtype,
                  .shape = {problem.shape.outer_batches, problem.shape.batches, out.rows, out.columns},
                  .strides = {out.outer_batch_stride, out.batch_stride, out.row_stride, out.column_stride}});
  const std::int64_t start = round_up(-range.begin, alignment) + reinterpret_cast<std::intptr_t>(out.data) % alignment;
  const Buffer stand_in = Buffer::private_scratch(call.stream(), start + range.end);
  out.data = static_cast<char*>(stand_in.data()) + start;

  const Context context{.stream = call.stream(), .tenant = call.context().tenant};
  Call own(call.op(), context);
  const Buffer evictor(call.stream().device(), 2 * call.card().l2_bytes);
  std::vector<std::vector<double>> samples(candidates.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      samples[i].push_back(
          timer.milliseconds([&] { timer.overwrite(evictor); }, [&] { trial(problem, candidates[i].schedule, own); }));
    }
  }
  return candidates[std::ranges::min_element(samples, {}, median) - samples.begin()].schedule;
}

}  // namespace

std::optional<GemmSchedule> tuned_schedule(const GemmProblem& problem, const GemmTraits& traits, const Call& call,
                                           const Trial& trial) {
  if (const auto stored = load_winner(call.card().name, traits); stored && can_run(traits, *stored)) return stored;
  // Time depends on the data, so a winner that was timed on secrets would depend on them.
  if (call.stream().device().is_sim() || call.context().private_mode) return std::nullopt;
  std::vector<RankedSchedule> candidates = rank_schedules(candidates_for(traits), traits);
  candidates.resize(std::min(candidates.size(), most_candidates));
  if (Plan* plan = call.context().dry_run) {
    // Any of the candidates may win, so the workspace must do for all.
    Plan trials;
    const Context context{.stream = call.stream(), .dry_run = &trials};
    Call dry(call.op(), context);
    for (const RankedSchedule& candidate : candidates) trial(problem, candidate.schedule, dry);
    plan->workspace_bytes = std::max(plan->workspace_bytes, trials.workspace_bytes);
    return std::nullopt;
  }
  const cuda::Timer timer(call.stream());
  if (timer.stream_is_captured()) return std::nullopt;
  const GemmSchedule winner = fastest(problem, candidates, call, timer, trial);
  store_winner(call.card().name, traits, winner);
  return winner;
}

}  // namespace stile::ops
