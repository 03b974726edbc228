// The portable backend of attention's backward pass: launches its two kernels.
#include "ops/attention/backward.hpp"
#include "ops/entry.hpp"
#include "stile/kernels/attention/portable_backward_config.hpp"
#include "support/text.hpp"

namespace stile::ops {

void run_portable_backward(const AttentionBackwardProblem& original, Call& call) {
  AttentionBackwardProblem problem = original;
  const AttentionShape& shape = problem.shape;
  const PortableBackwardConfig config{problem.q.dtype, static_cast<int>(round_up(shape.head_dim, 64)),
                                      problem.out_vector(call), needs_precision(problem, call)};
  const std::int64_t sequence_queries = std::int64_t{shape.queries} * shape.heads;
  const auto [means] = make_readable(std::array{&problem.q, &problem.k, &problem.v, &problem.out, &problem.grad_out},
                                     std::array{problem.all_queries() * sizeof(float)}, call);
  const AttentionProblem by_keys = problem.mirrored();
  const PortableBackwardArguments arguments{
      problem.arguments(), by_keys.shape,
      problem.grad_out,    problem.grad_lse,
      problem.grad_q,      problem.grad_k,
      problem.grad_v,      {means, 1, 0, shape.queries, problem.q.packed ? 0 : sequence_queries}};

  const std::string definitions = text(
      "constexpr stile::PortableBackwardConfig config{{.dtype = {}, .dim = {}, .out_vector = {}, .precise = {}}};\n{}",
      source_of(config.dtype), config.dim, config.out_vector, config.precise, problem.scores.source());
  const auto launch = [&](std::string_view name, std::int64_t tiles, int parts) {
    if (tiles == 0) return;
    const Entry entry{name,
                      "attention_portable_backward",
                      "PortableBackwardArguments",
                      text("{}<config, stile::scores::Fused>", name.substr(name.find('_') + 1)),
                      "config.threads, 1",
                      definitions};
    call.launch(entry.recipe(),
                {.grid = {countable(tiles, call), static_cast<unsigned>(parts)},
                 .block = {PortableBackwardConfig::threads},
                 .shared_bytes = config.shared_bytes(),
                 .dependent_launch = true},
                arguments);
  };
  launch("stile_portable_query_gradient", problem.slots(PortableBackwardConfig::held_rows) * shape.heads, 1);
  launch("stile_portable_key_gradients", by_keys.slots(PortableBackwardConfig::held_rows) * shape.kv_heads,
         config.dim / config.key_columns());
}

}  // namespace stile::ops
