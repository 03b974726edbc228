#include "ops/attention/backward.hpp"

#include <utility>

#include "ops/attention/operands.hpp"
#include "ops/dispatch.hpp"
#include "stile/attention_backward.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {

ops::AttentionProblem ops::AttentionBackwardProblem::mirrored() const {
  AttentionProblem result;
  result.shape = shape, result.q = k;
  std::swap(result.shape.queries, result.shape.keys);
  std::swap(result.shape.q_offsets, result.shape.k_offsets);
  return result;
}

int ops::AttentionBackwardProblem::out_vector(const Call& call) const {
  const auto has_vectors = [](const Heads& heads) { return heads.has_vectors(Major::row, 16); };
  return !call.any_layout() && has_vectors(grad_q) && has_vectors(grad_k) && has_vectors(grad_v) ? 8 : 1;
}

bool ops::needs_precision(const AttentionBackwardProblem& problem, const Call& call) {
  constexpr int few_queries = 256;
  return !call.general() && problem.all_queries() > 0 && problem.all_queries() <= few_queries;
}

namespace {

using ops::Operand;

using Backend = ops::Backend<ops::AttentionBackwardProblem>;

constexpr std::array backends{
    Backend{"hopper",
            [](const auto& problem, const DeviceInfo& card) { return ops::hopper_attention_refusal(problem, card); },
            ops::run_hopper_backward},
    Backend{"portable",
            [](const auto& problem, const DeviceInfo& card) { return ops::portable_attention_refusal(problem, card); },
            ops::run_portable_backward}};

void check_options(std::string_view op, const AttentionOptions& options) {
  if (!options.lse) fail<InvalidArgument>("{}: there is no lse; ask the forward call for one, and pass it here", op);
  if (options.score_change && options.score_change->source.find("score_slope") == std::string::npos) {
    fail<InvalidArgument>(
        "{}: score_change has no derivative; define score_slope in its source, with the parameters of score", op);
  }
}

// `set_inputs` names q, k and v, in the way of the op.
template <class SetInputs>
void run(std::string_view op, SetInputs set_inputs, const TensorView& out, const AttentionGradients& gradients,
         const AttentionOptions& options, const Context& context) {
  check_options(op, options);
  ops::AttentionBackwardProblem problem;
  ops::AttentionOperands operands(op, problem);
  set_inputs(operands);
  operands.set_options(options);
  operands.add_like_q("out", out, Operand::input, problem.out);
  operands.add_per_query("lse", *options.lse, Operand::input, problem.lse);
  operands.add_like_q("grad_out", gradients.out, Operand::input, problem.grad_out);
  if (gradients.lse) operands.add_per_query("grad_lse", *gradients.lse, Operand::input, problem.grad_lse);
  operands.add_like_q("grad_q", gradients.q, Operand::output, problem.grad_q);
  operands.add_like_k("grad_k", gradients.k, Operand::output, problem.grad_k);
  operands.add_like_k("grad_v", gradients.v, Operand::output, problem.grad_v);
  ops::Call call = operands.start(context);
  if (gradients.q.elements() == 0 && gradients.k.elements() == 0) return;
  call.count_flops(2.5 * operands.forward_flops(), out.dtype);  // five products for the forward pass's two
  ops::dispatch<ops::AttentionBackwardProblem>(backends, problem, call, [&] { return operands.listed(&options); });
}

}  // namespace

void attention_backward(const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& out,
                        const AttentionGradients& gradients, const AttentionOptions& options, const Context& context) {
  const auto set_inputs = [&](ops::AttentionOperands& operands) { operands.set_fixed(q, k, v); };
  run("attention_backward", set_inputs, out, gradients, options, context);
}

void varlen_attention_backward(const TensorView& q, const TensorView& k, const TensorView& v,
                               const TensorView& q_offsets, const TensorView& k_offsets, const TensorView& out,
                               const AttentionGradients& gradients, const AttentionOptions& options,
                               const Context& context) {
  const auto set_inputs = [&](ops::AttentionOperands& operands) { operands.set_packed(q, k, v, q_offsets, k_offsets); };
  run("varlen_attention_backward", set_inputs, out, gradients, options, context);
}

}  // namespace stile
