#include "ops/rowwise/plan.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "ops/entry.hpp"
#include "stile/error.hpp"
#include "support/rounding.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

using Tensor = RowwiseProblem::Tensor;

constexpr int vector_bytes = 16, line_bytes = 128;
constexpr int most_threads = RowwiseConfig::most_threads, usual_threads = 256;
// What a thread's values may take of its registers, in bytes. A persistent block holds two rows and its sums.
constexpr int usual_bytes = 64, most_bytes = 128, persistent_bytes = 96;
constexpr int fewest_threads_per_sm = 512;

int power_above(std::int64_t count) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(count, 1 << 30)));
}
int power_below(int count) { return static_cast<int>(std::bit_floor<unsigned>(std::max(count, 1))); }

bool has_vectors(const Tensor& tensor, int vector) {
  const int bytes = std::min(vector * size_of(tensor.dtype), vector_bytes);
  const auto aligned = [&](std::int64_t stride) { return stride * size_of(tensor.dtype) % bytes == 0; };
  return reinterpret_cast<std::uintptr_t>(tensor.data) % bytes == 0 && std::ranges::all_of(tensor.strides, aligned);
}

// Whether a warp writes fuller sectors if its lanes take neighbouring rows.
bool runs_across(const RowwiseProblem& problem) {
  const Tensor& out = *problem.tensors[row_slot::out];
  return problem.columns > 1 && problem.extents[0] >= 8 && std::abs(out.strides[0]) < std::abs(out.column_stride);
}

// The longest that every contiguous tensor of many rows has. Weights come from L1, so they may do without.
int common_vector(const RowwiseProblem& problem) {
  int vector = vector_bytes / 2;
  for (int slot = 0; slot < row_slot::weight; ++slot) {
    const std::optional<Tensor>& tensor = problem.tensors[slot];
    if (!tensor) continue;
    vector = std::min(vector, vector_bytes / size_of(tensor->dtype));
    while (problem.columns % vector != 0 || (tensor->column_stride == 1 && !has_vectors(*tensor, vector))) vector /= 2;
  }
  return vector;
}

RowwiseConfig untiled_config(const RowwiseProblem& problem) {
  const bool across = runs_across(problem);
  RowwiseConfig config{.vector = across ? 1 : common_vector(problem),
                       .axes = static_cast<unsigned short>(problem.extents.rank()),
                       .op = problem.op,
                       .backward = problem.backward,
                       .across = across,
                       .weight_gradient = problem.weight_gradient.has_value(),
                       .bias_gradient = problem.bias_gradient.has_value()};
  for (int slot = 0; slot < row_slot::count; ++slot) {
    const std::optional<Tensor>& tensor = problem.tensors[slot];
    config.dtypes[slot] = tensor ? tensor->dtype : DType::float32;
    if (!tensor) continue;
    const bool vectors = config.vector > 1 && has_vectors(*tensor, config.vector);
    config.forms[slot] = tensor->column_stride != 1 ? RowForm::strided
                         : vectors                  ? RowForm::vectors
                                                    : RowForm::contiguous;
  }
  return config;
}

// In a thread's registers, for each of its columns.
int input_bytes(const RowwiseConfig& config) {
  int bytes = 0;
  for (int slot = 0; slot < row_slot::out; ++slot) bytes += config.has(slot) ? size_of(config.held_as(slot)) : 0;
  return bytes;
}

// How many values of each tensor fit in so many bytes of a thread's registers, as inputs and as results.
int values_within(int bytes, const RowwiseConfig& config) {
  const auto held = [&](int slot) { return config.has(slot) ? size_of(config.held_as(slot)) : 0; };
  return std::max(config.vector,
                  power_below(bytes / std::max(input_bytes(config), held(row_slot::out) + held(row_slot::sum))));
}

struct Limits {
  int usual_values, most_values;
  int cluster;
};

// As few values in each thread as cover the row, or `most`.
void fit_values(RowwiseConfig& config, std::int64_t columns, int most) {
  const std::int64_t needed = round_up(ceil_div(columns, config.cluster * config.row_threads), config.vector);
  config.values = static_cast<int>(std::min<std::int64_t>(needed, most));
}

// A longer row takes more threads, then more values in each, then more blocks, then larger ones, then two passes.
// A row that one large block holds with the usual values is the exception: its threads have fewer weights to wait for.
void tile_along(RowwiseConfig& config, std::int64_t columns, const Limits& limits) {
  const int vectors = power_above(columns / config.vector);
  const int line_lanes = std::min(32, line_bytes / (config.vector * size_of(config.dtypes[row_slot::x])));
  const int fewest = std::clamp(vectors / 2, 1, line_lanes);
  const bool weighted = config.has(row_slot::weight) && !config.backward;
  // A long row with weights is faster with 1.5 times the values in each thread than with twice the threads.
  const bool stretches = weighted && config.vector > 1 && columns > usual_threads / 2 * limits.usual_values;
  const int usual = power_above(ceil_div(columns, limits.usual_values * (stretches ? 3 : 2) / 2));
  const bool large_block = usual == most_threads && weighted;
  config.row_threads = large_block ? most_threads : std::clamp(usual, fewest, usual_threads);

  const int threads = power_above(ceil_div(columns, limits.most_values));
  const bool two_passes = threads > limits.cluster * most_threads;
  if (threads > usual_threads && !two_passes) {
    const bool alone = config.persistent() && threads == most_threads;  // which saves an exchange in every round
    config.cluster = alone ? 1 : std::min(threads / usual_threads, limits.cluster);
    config.row_threads = threads / config.cluster;
  }
  config.rows = std::max(1, (config.persistent() ? usual_threads : usual_threads / 2) / config.row_threads);
  fit_values(config, columns, two_passes ? limits.usual_values : limits.most_values);
}

// A warp takes 32 rows, or 16 if that lets a block hold them whole, which still fills sectors.
void tile_across(RowwiseConfig& config, std::int64_t columns, const Limits& limits) {
  const int threads = power_above(ceil_div(columns, limits.most_values));
  const bool two_passes = threads > most_threads / 16;
  config.row_threads = two_passes ? usual_threads / 32 : threads;
  config.rows = std::clamp(usual_threads / config.row_threads, std::min(32, most_threads / config.row_threads), 128);
  fit_values(config, columns, limits.most_values);
}

void force_tile(RowwiseConfig& config, std::int64_t columns, const Limits& limits, const std::string& tile) {
  int length = 0;
  std::sscanf(tile.c_str(), "%3dx%3dx%3d%n", &config.rows, &config.row_threads, &config.values, &length);  // NOLINT
  const auto is_power = [](int count) { return count > 0 && std::has_single_bit<unsigned>(count); };
  if (length != std::ssize(tile) || !is_power(config.rows) || !is_power(config.row_threads) || config.threads() < 32 ||
      config.threads() > most_threads || config.values < 1 || config.values > 64) {
    fail<InvalidArgument>(
        "STILE_ROWWISE_TILE is '{}'; write ROWSxTHREADSxVALUES, such as 2x64x32, with powers of two that make a block "
        "of 32 to {} threads, and 1 to 64 values",
        tile, most_threads);
  }
  config.values = static_cast<int>(round_up(config.values, config.vector));
  const int blocks = power_above(ceil_div(columns, config.columns()));
  if (blocks <= std::min(limits.cluster, config.row_lanes())) config.cluster = blocks;
}

// What ptxas is to leave room for. The more threads, the more loads in flight, but only a softmax of single
// elements and the plainest kernels of whole vectors fit in 64 or 80 registers.
int threads_per_sm(const RowwiseConfig& config) {
  const bool contiguous = config.axes == 1 && config.forms[row_slot::x] == RowForm::contiguous &&
                          config.forms[row_slot::out] == RowForm::contiguous;
  if (config.stores_whole() && contiguous && config.values <= 32) return 1024;
  bool plain = !config.backward && config.axes == 1 && config.values / config.vector <= 8;
  for (int slot = 0; slot < row_slot::count; ++slot) {
    if (config.has(slot)) plain = plain && config.vector * size_of(config.held_as(slot)) == vector_bytes;
  }
  return !plain ? fewest_threads_per_sm : config.values * input_bytes(config) <= usual_bytes ? 1024 : 768;
}

// An H100 fits clusters of more than two blocks on only 120 of its 132 SMs.
std::int64_t resident_blocks(const RowwiseConfig& config, const DeviceInfo& card) {
  return (config.cluster > 2 ? card.sm_count * 10 / 11 : card.sm_count) * threads_per_sm(config) / config.threads();
}

RowwisePlan with_grid(const RowwiseConfig& config, const RowwiseProblem& problem, const DeviceInfo& card) {
  const std::int64_t pieces = std::max<std::int64_t>(ceil_div(problem.columns, config.columns()), config.cluster);
  std::int64_t groups = ceil_div(problem.rows, config.rows);
  if (config.persistent() && groups > 0) {
    const std::int64_t most = std::max<std::int64_t>(1, resident_blocks(config, card) / pieces);
    groups = ceil_div(groups, ceil_div(groups, most));  // more would not shorten the last round
  }
  return {config, pieces, groups};
}

std::string spelt(RowOp op) {
  constexpr std::array names{"rms_norm", "layer_norm", "softmax"};
  return text("stile::RowOp::{}", names.at(static_cast<int>(op)));
}

}  // namespace

RowwisePlan rowwise_plan(const RowwiseProblem& problem, const DeviceInfo& card, bool has_clusters,
                         std::string_view tile) {
  RowwiseConfig config = untiled_config(problem);
  const Limits limits{values_within(config.persistent() ? persistent_bytes : usual_bytes, config),
                      values_within(config.persistent() ? persistent_bytes : most_bytes, config),
                      has_clusters ? RowwiseConfig::largest_cluster : 1};
  if (!tile.empty()) {
    force_tile(config, problem.columns, limits, std::string(tile));
  } else if (config.across) {
    tile_across(config, problem.columns, limits);
  } else {
    tile_along(config, problem.columns, limits);
  }
  if (problem.columns > config.cluster * config.columns()) config.pass = RowPass::apply;
  return with_grid(config, problem, card);
}

RowwisePlan general_rowwise_plan(const RowwiseProblem& problem, const DeviceInfo& card) {
  RowwiseConfig config = untiled_config(problem);
  config.rows = 8, config.row_threads = 32, config.values = 8, config.vector = 1;
  config.axes = RowwiseArguments::most_axes, config.pass = RowPass::apply, config.across = false;
  for (RowForm& form : config.forms) form = std::min(form, RowForm::strided);
  return with_grid(config, problem, card);
}

Source rowwise_source(const RowwiseConfig& config) {
  constexpr std::array passes{"whole", "measure", "apply"};
  constexpr std::array form_names{"absent", "strided", "contiguous", "vectors"};
  std::string dtypes, forms;
  for (int slot = 0; slot < row_slot::count; ++slot) {
    dtypes += text("{}, ", name_of(config.dtypes[slot]));
    forms += text("{}, ", form_names.at(static_cast<int>(config.forms[slot])));
  }
  const std::string definition =
      text(R"(using enum stile::DType;
using enum stile::RowForm;
constexpr stile::RowwiseConfig stile_config{{
    .rows = {}, .row_threads = {}, .values = {}, .vector = {}, .cluster = {}, .axes = {},
    .op = {}, .pass = stile::RowPass::{}, .backward = {}, .across = {},
    .weight_gradient = {}, .bias_gradient = {},
    .dtypes = {{{}}},
    .forms = {{{}}}}};
)",
           config.rows, config.row_threads, config.values, config.vector, config.cluster, config.axes, spelt(config.op),
           passes.at(static_cast<int>(config.pass)), config.backward, config.across, config.weight_gradient,
           config.bias_gradient, dtypes, forms);
  const std::string bounds = text("stile_config.threads(), {}", threads_per_sm(config) / config.threads());
  return Entry{.name = "stile_rowwise",
               .header = "rowwise",
               .arguments = "RowwiseArguments",
               .function = "rowwise<stile_config>",
               .bounds = bounds,
               .definitions = definition,
               .cluster = config.cluster}
      .source();
}

Source pool_source(const RowwiseConfig& config) {
  const std::string function = text("pool_pieces<{}, {}>", spelt(config.op), config.backward);
  return Entry{"stile_pool_pieces", "rowwise", "RowwiseArguments", function}.source();
}

}  // namespace stile::ops
