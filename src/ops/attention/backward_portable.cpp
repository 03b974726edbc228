// The portable backend of attention's backward pass: launches its two kernels.
#include "ops/attention/backward.hpp"
#include "ops/entry.hpp"
#include "stile/kernels/attention/portable_backward_config.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

PortableBackwardConfig backward_config_for(const AttentionBackwardProblem& problem, const Call& call) {
  PortableBackwardConfig config{problem.q.dtype, static_cast<int>(round_up(problem.shape.head_dim, 64)),
                                problem.out_vector(call), needs_precision(problem, call)};
  // So that every card from sm_80 on has the shared memory, and a score change the registers.
  if (config.dim > (problem.scores.empty() ? 192 : 64)) config.streamed_rows = 16;
  return config;
}

std::string config_source(const PortableBackwardConfig& config) {
  return text(R"(constexpr stile::PortableBackwardConfig config{{
    .dtype = {}, .dim = {}, .out_vector = {}, .precise = {}, .streamed_rows = {}}};
)",
              source_of(config.dtype), config.dim, config.out_vector, config.precise, config.streamed_rows);
}

}  // namespace

void run_portable_backward(const AttentionBackwardProblem& original, Call& call) {
  AttentionBackwardProblem problem = original;
  const AttentionShape& shape = problem.shape;
  PortableBackwardConfig config = backward_config_for(problem, call);
  const std::int64_t sequence_queries = std::int64_t{shape.queries} * shape.heads;
  const auto [means] = make_readable(std::array{&problem.q, &problem.k, &problem.v, &problem.out, &problem.grad_out},
                                     std::array{problem.all_queries() * sizeof(float)}, call);
  const AttentionProblem by_keys = problem.mirrored();
  const PortableBackwardArguments arguments{
      problem.arguments(), by_keys.shape,
      problem.grad_out,    problem.grad_lse,
      problem.grad_q,      problem.grad_k,
      problem.grad_v,      {means, 1, 0, shape.queries, problem.q.packed ? 0 : sequence_queries}};

  const auto launch = [&](std::string_view name, std::int64_t tiles, int parts) {
    if (tiles == 0) return;
    const Entry entry{name,
                      "attention_portable_backward",
                      "PortableBackwardArguments",
                      text("{}<config, stile::scores::Fused>", name.substr(name.find('_') + 1)),
                      "config.threads, 1",
                      config_source(config) + problem.scores.source()};
    call.launch(entry.recipe(),
                {.grid = {countable(tiles, call), static_cast<unsigned>(parts)},
                 .block = {PortableBackwardConfig::threads},
                 .shared_bytes = config.shared_bytes(),
                 .dependent_launch = true},
                arguments);
  };
  launch("stile_portable_query_gradient", problem.slots(PortableBackwardConfig::held_rows) * shape.heads, 1);
  if (config.precise) config.streamed_rows = 16;  // two sums and a second term leave no registers for more
  launch("stile_portable_key_gradients", by_keys.slots(PortableBackwardConfig::held_rows) * shape.kv_heads,
         config.dim / config.key_columns());
}

}  // namespace stile::ops
