// The hopper backend of the matrix products: prepares the operands and chooses a schedule.
#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <tuple>
#include <utility>

#include "ops/bundled.hpp"
#include "ops/card_refusal.hpp"
#include "ops/gemm/cost_model.hpp"
#include "ops/gemm/hopper_launch.hpp"
#include "ops/gemm/menu.hpp"
#include "ops/gemm/repack.hpp"
#include "ops/gemm/split_k.hpp"
#include "ops/gemm/tuning.hpp"
#include "ops/recent_choices.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

// It suits every type, grouping and epilogue, and is never split.
constexpr GemmSchedule general_schedule{.tile_m = 128, .tile_n = 128, .band = 16};

struct Operands {
  ReadableOperand a, b;
  DType a_dtype, b_dtype;

  bool pad_too_much() const { return a.padding_bytes() + b.padding_bytes() > most_padding_bytes; }
};

// Only 16-bit operands can have M or N contiguous, and TMA cannot start just anywhere in the contiguous axis, as
// groups and a gate's second half do. So FP8 operands grouped along K are widened, which is exact.
Operands readable_operands(const GemmProblem& problem, bool any_layout = false) {
  const bool along_depth = problem.grouping == Grouping::depth;
  const auto multiplied = [&](DType dtype) { return along_depth && is_fp8(dtype) ? DType::bfloat16 : dtype; };
  const auto only_major = [&](bool starts_at_any_row) -> std::optional<Major> {
    if (along_depth) return Major::column;
    if (starts_at_any_row || any_layout || size_of(problem.a.dtype) != 2) return Major::row;
    return std::nullopt;
  };
  const DType a = multiplied(problem.a.dtype), b = multiplied(problem.b.dtype);
  Operands operands{{problem.a, problem.shape, only_major(problem.grouping == Grouping::rows), a},
                    {problem.b, problem.shape, only_major(problem.epilogue.gated()), b},
                    a,
                    b};
  if (operands.pad_too_much()) operands.a.pad_least(), operands.b.pad_least();
  return operands;
}

GemmTraits traits_of(const GemmProblem& problem, const Operands& operands, const Call& call) {
  const Matrix& out = problem.out;
  const bool by_columns = out.columns > 1 && out.column_stride != 1 && (out.row_stride == 1 || out.rows == 1);
  const Major out_major =
      by_columns && problem.grouping != Grouping::rows && !call.any_layout() ? Major::column : Major::row;
  const GemmShape& shape = problem.shape;
  const auto alignment = [](const ReadableOperand& operand) {
    return std::max(16, static_cast<int>(std::gcd(operand.pitch_bytes(), GemmTraits::aligned)));
  };
  return {.m = shape.m,
          .n = shape.n,
          .k = shape.k,
          .batches = shape.batches * shape.outer_batches,
          .sm_count = call.card().sm_count,
          .a_major = operands.a.major(),
          .b_major = operands.b.major(),
          .out_major = out_major,
          .summation = size_of(operands.a_dtype) == 1 ? problem.summation : Summation::direct,
          .grouping = problem.grouping,
          .a = operands.a_dtype,
          .b = operands.b_dtype,
          .out = out.dtype,
          // A TMA store clips a ragged row only to the next 16 bytes.
          .aligned_out = out.has_whole_vectors(out_major, 16) && !call.any_layout(),
          .gated = problem.epilogue.gated(),
          .heavy_epilogue = problem.epilogue.heavy(),
          .splittable = can_split(problem),
          .batch_invariant = call.context().batch_invariant,
          .a_alignment = alignment(operands.a),
          .b_alignment = alignment(operands.b)};
}

void run(const GemmProblem& original, const Operands& operands, const HopperChoice& choice, Call& call) {
  const int split_depth =
      static_cast<int>(round_up(ceil_div(original.shape.k, choice.schedule.splits), choice.config.tile_k));
  const int parts_at_most = std::min(choice.schedule.splits, 2 + original.shape.k / choice.config.tile_k);
  const auto [a_copy, b_copy, part_sums] = call.workspace(std::array{
      operands.a.workspace_bytes(), operands.b.workspace_bytes(), split_bytes(original.shape, parts_at_most)});
  GemmProblem problem = original;
  std::tie(problem.a, problem.b) = ReadableOperand::prepare(operands.a, a_copy, operands.b, b_copy, call);
  if (parts_at_most == 1) return launch_hopper_gemm(std::move(problem), choice, call);
  const GemmProblem parts = partial_products(problem, split_depth, part_sums);
  launch_hopper_gemm(parts, choice, call);
  add_parts(problem, parts, call);
}

GemmSchedule usual_schedule(const GemmTraits& traits) {
  return rank_schedules(menu_for(traits), traits).front().schedule;
}

// The usual schedule if its kernels are bundled, or else the best that is, among those that beat the general one.
std::optional<GemmSchedule> bundled_schedule(const GemmProblem& problem, const Operands& operands,
                                             const GemmTraits& traits, const Call& call) {
  constexpr int most_tried = 256;
  const auto is_bundled = [&](const GemmSchedule& schedule) {
    const auto work = [&](Call& dry) { run(problem, operands, make_choice(traits, schedule), dry); };
    return missing_kernels(call, work).empty();
  };
  if (const GemmSchedule usual = usual_schedule(traits); is_bundled(usual)) return usual;
  const double general = estimate_microseconds(traits, general_schedule);
  const std::vector<RankedSchedule> ranked = rank_schedules(candidates_for(traits), traits);
  for (const auto& [schedule, microseconds] : ranked | std::views::take(most_tried)) {
    if (microseconds <= general && is_bundled(schedule)) return schedule;
  }
  return std::nullopt;
}

// What decides, beyond the traits, which schedules a bundle can serve.
std::string bundle_key(const GemmProblem& problem, const Operands& operands, const Call& call) {
  std::string key = problem.epilogue.definition();
  append_bytes(key, std::array<unsigned, 4>{operands.a.workspace_bytes() != 0, operands.b.workspace_bytes() != 0,
                                            call.context().private_mode, detail::bundles_loaded()});
  return key;
}

HopperChoice choose(const GemmProblem& problem, const Operands& operands, const Call& call) {
  thread_local RecentChoices<HopperChoice> choices;
  const Context& context = call.context();
  const GemmTraits traits = traits_of(problem, operands, call);
  std::string key = context.gemm_schedule ? context.gemm_schedule->to_string() : context.tune ? "tuned" : "";
  append_bytes(key, traits);
  append_bytes(key, call.generality());
  if (context.tune && context.private_mode) key += "private";
  if (in_production()) key += bundle_key(problem, operands, call);
  if (const HopperChoice* known = choices.find(key)) return *known;

  std::optional<GemmSchedule> schedule = context.gemm_schedule;
  if (!schedule && in_production()) schedule = bundled_schedule(problem, operands, traits, call);
  if (!schedule && call.general()) schedule = general_schedule;
  const bool tunes = context.tune && !in_production();
  if (!schedule && tunes) {
    schedule =
        tuned_schedule(problem, traits, call, [&](const GemmProblem& trial, const GemmSchedule& tried, Call& own) {
          run(trial, operands, make_choice(traits, tried), own);
        });
  }
  const HopperChoice choice = make_choice(traits, schedule ? *schedule : usual_schedule(traits));
  // What could not be tuned now may be later.
  if (schedule || !tunes || context.private_mode) choices.keep(std::move(key), choice);
  return choice;
}

// The estimate is made only for a plan that names a card, as explain's does.
void describe(const GemmSchedule& schedule, const GemmTraits& traits, const Call& call) {
  Plan::Choice& choice = *call.choice();
  choice.config = schedule.to_string();
  if (call.context().dry_run->card)
    choice.microseconds = choice.microseconds.value_or(0) + estimate_microseconds(traits, schedule);
}

}  // namespace

std::string hopper_gemm_refusal(const GemmProblem& problem, const DeviceInfo& card) {
  if (std::string reason = hopper_card_refusal(card); !reason.empty()) return reason;
  if (problem.a.dtype == DType::float32 && !problem.tf32)
    return "multiplies float32 only as tf32, which was not asked for";
  const DType dtype = problem.a.dtype;
  if (dtype == DType::float64) return "has no kernel for float64";
  if (problem.grouping == Grouping::depth && size_of(dtype) != 2 && !is_fp8(dtype))
    return text("cannot group {} along K", name_of(dtype));
  if (readable_operands(problem).pad_too_much()) {
    return "would need too much workspace to widen these operands, or to pad their rows to 16 bytes";
  }
  return {};
}

void run_hopper_gemm(const GemmProblem& problem, Call& call) {
  const Operands operands = readable_operands(problem, call.any_layout());
  const HopperChoice choice = choose(problem, operands, call);
  if (call.choice()) describe(choice.schedule, traits_of(problem, operands, call), call);
  run(problem, operands, choice, call);
}

}  // namespace stile::ops
