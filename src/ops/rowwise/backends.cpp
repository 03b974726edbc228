// The backends of the rowwise ops. They share their kernels, and only hopper spreads a row over a cluster.
#include <algorithm>
#include <limits>

#include "ops/card_refusal.hpp"
#include "ops/entry.hpp"
#include "ops/rowwise/plan.hpp"
#include "runtime/trust.hpp"
#include "stile/error.hpp"
#include "support/rounding.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

unsigned grid_of(std::int64_t blocks, const Call& call) {
  if (blocks > std::numeric_limits<int>::max()) {
    fail<InvalidArgument>("{}: the call needs {} blocks, and can have 2^31; split the rows", call.op(), blocks);
  }
  return static_cast<unsigned>(blocks);
}

RowwiseArguments arguments_of(const RowwiseProblem& problem, const RowwisePlan& plan) {
  RowwiseArguments arguments{};
  arguments.rows = problem.rows, arguments.columns = problem.columns;
  arguments.pieces = static_cast<unsigned>(plan.pieces);
  arguments.eps = problem.eps;
  arguments.per_column = static_cast<float>(1 / static_cast<double>(problem.columns));
  std::ranges::fill(arguments.extents, 1);
  std::ranges::copy(problem.extents, arguments.extents);
  for (int slot = 0; slot < row_slot::count; ++slot) {
    const auto& tensor = problem.tensors[slot];
    if (!tensor) continue;
    arguments.tensors[slot].data = tensor->data;
    arguments.tensors[slot].column_stride = tensor->column_stride;
    std::ranges::copy(tensor->strides, arguments.tensors[slot].strides);
  }
  return arguments;
}

void launch(const RowwiseConfig& config, std::int64_t blocks, const RowwiseArguments& arguments, Call& call) {
  call.launch({"stile_rowwise", key_of({}, config), [&] { return rowwise_source(config); }},
              {.grid = {grid_of(blocks, call)},
               .block = {static_cast<unsigned>(config.threads())},
               .cluster = {static_cast<unsigned>(config.cluster)},
               .shared_bytes = config.shared_bytes(),
               .dependent_launch = true},
              arguments);
}

void summarise_rows(RowwiseConfig config, const RowwiseArguments& arguments, Call& call) {
  config.pass = RowPass::measure;
  config.forms[row_slot::addend] = RowForm::absent;
  launch(config, ceil_div(arguments.rows, config.rows) * arguments.pieces, arguments, call);

  call.launch({"stile_pool_pieces", key_of({}, config.op, config.backward), [&] { return pool_source(config); }},
              {.grid = {grid_of(ceil_div(arguments.rows, rows_pooled_by_block), call)},
               .block = {32 * rows_pooled_by_block},
               .dependent_launch = true},
              arguments);
}

void add_column_sums(const RowwiseProblem& problem, const RowwisePlan& plan, const RowwiseArguments& summed,
                     Call& call) {
  ColumnSumArguments arguments{static_cast<int>(plan.groups), problem.columns, {}};
  std::array dtypes{DType::float32, DType::float32};
  unsigned count = 0;
  const auto add = [&](const std::optional<RowwiseProblem::Tensor>& gradient, const float* parts) {
    if (!gradient) return;
    dtypes.at(count) = gradient->dtype;
    arguments.sums[count++] = {parts, gradient->data, gradient->column_stride};
  };
  add(problem.weight_gradient, summed.weight_sums);
  add(problem.bias_gradient, summed.bias_sums);

  const auto source = [&] {
    const std::string function = text("add_column_sums<{}, {}>", element_source(dtypes[0]), element_source(dtypes[1]));
    return Entry{"stile_column_sums", "rowwise", "ColumnSumArguments", function, "stile::ColumnSumArguments::threads"}
        .source();
  };
  call.launch({"stile_column_sums", key_of({}, dtypes), source},
              {.grid = {grid_of(ceil_div(problem.columns, ColumnSumArguments::columns_by_block), call), count},
               .block = {ColumnSumArguments::threads},
               .dependent_launch = true},
              arguments);
}

template <bool has_clusters>
void run(const RowwiseProblem& problem, Call& call) {
  const RowwisePlan plan =
      call.general() ? general_rowwise_plan(problem, call.card())
                     : rowwise_plan(problem, call.card(), has_clusters, diagnostic_variable("STILE_ROWWISE_TILE"));
  const RowwiseConfig& config = plan.config;
  const bool two_passes = config.pass == RowPass::apply;
  const std::size_t summary_bytes = two_passes ? problem.rows * sizeof(float) * RowwiseConfig::most_summary_words : 0;
  const std::size_t sum_bytes = plan.groups * problem.columns * sizeof(float);
  const auto [measured, pooled, weight_sums, bias_sums] = call.workspace(
      std::array<std::size_t, 4>{summary_bytes * plan.pieces, summary_bytes, config.weight_gradient ? sum_bytes : 0,
                                 config.bias_gradient ? sum_bytes : 0});

  RowwiseArguments arguments = arguments_of(problem, plan);
  arguments.measured = measured, arguments.pooled = pooled;
  arguments.weight_sums = static_cast<float*>(weight_sums), arguments.bias_sums = static_cast<float*>(bias_sums);
  if (problem.rows > 0) {
    if (two_passes) summarise_rows(config, arguments, call);
    launch(config, plan.groups * plan.pieces, arguments, call);
  }
  if (config.persistent()) add_column_sums(problem, plan, arguments, call);
}

std::string hopper_refusal(const RowwiseProblem& problem, const DeviceInfo& card) {
  const std::string reason = hopper_card_refusal(card);
  return reason.empty() ? problem.type_refusal : reason;
}

std::string portable_refusal(const RowwiseProblem& problem, const DeviceInfo& card) {
  const std::string reason = portable_card_refusal(card);
  return reason.empty() ? problem.type_refusal : reason;
}

}  // namespace

void run_rowwise(const RowwiseProblem& problem, Call& call, LazyOptions options) {
  static constexpr std::array<Backend<RowwiseProblem>, 2> backends{
      {{"hopper", hopper_refusal, run<true>}, {"portable", portable_refusal, run<false>}}};
  dispatch<RowwiseProblem>(backends, problem, call, options);
}

}  // namespace stile::ops
