// The ops of stile.h that are written in the tile language.
#include "c_api/call.hpp"
#include "stile/lookup.hpp"
#include "stile/pointwise.hpp"
#include "stile/pooling.hpp"

using namespace stile;
using c_api::Call;

namespace {

Pool2dOptions pool_options(const Call& call, const stile_pool2d_options* options) {
  using Pair = Pool2dOptions::Pair;
  const auto given = call.read("options", options);
  const auto or_else = [](const std::int64_t* pair, const Pair& usual) {
    return Pair{pair[0] == 0 ? usual[0] : pair[0], pair[1] == 0 ? usual[1] : pair[1]};
  };
  const Pair size{given.kernel_size[0], given.kernel_size[1]};
  return {.kernel_size = size,
          .stride = or_else(given.stride, size),
          .padding = {given.padding[0], given.padding[1]},
          .dilation = or_else(given.dilation, {1, 1}),
          .ceil_mode = given.ceil_mode != 0,
          .count_include_pad = !given.count_include_pad || *given.count_include_pad != 0};
}

GatedActivationOptions gated_options(const Call& call, const stile_gated_activation_options* options) {
  const char* activation = call.read("options", options).activation;
  return activation ? GatedActivationOptions{parse_activation(activation)} : GatedActivationOptions{};
}

}  // namespace

stile_status stile_max_pool2d(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                              const stile_pool2d_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    max_pool2d(call.tensor("x", x), call.tensor("out", out), pool_options(call, options), call.context());
  });
}

stile_status stile_avg_pool2d(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                              const stile_pool2d_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    avg_pool2d(call.tensor("x", x), call.tensor("out", out), pool_options(call, options), call.context());
  });
}

stile_status stile_adaptive_avg_pool2d(const stile_context* context, const stile_tensor* x, const stile_tensor* out) {
  return c_api::run(__func__, context, [&](const Call& call) {
    adaptive_avg_pool2d(call.tensor("x", x), call.tensor("out", out), call.context());
  });
}

stile_status stile_batch_norm(const stile_context* context, const stile_tensor* x, const stile_tensor* mean,
                              const stile_tensor* var, const stile_tensor* out,
                              const stile_batch_norm_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const auto given = call.read("options", options);
    batch_norm(call.tensor("x", x), call.tensor("mean", mean), call.tensor("var", var), call.tensor("out", out),
               {.w = call.optional("w", given.w),
                .bias = call.optional("bias", given.bias),
                .eps = given.eps ? static_cast<float>(*given.eps) : BatchNormOptions{}.eps,
                .activation = parse_activation(given.activation ? given.activation : "none"),
                .residual = call.optional("residual", given.residual),
                .residual_first = given.residual_first != 0},
               call.context());
  });
}

stile_status stile_gated_activation(const stile_context* context, const stile_tensor* gate, const stile_tensor* up,
                                    const stile_tensor* out, const stile_gated_activation_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    gated_activation(call.tensor("gate", gate), call.tensor("up", up), call.tensor("out", out),
                     gated_options(call, options), call.context());
  });
}

stile_status stile_gated_activation_backward(const stile_context* context, const stile_tensor* gate,
                                             const stile_tensor* up, const stile_gated_activation_gradients* gradients,
                                             const stile_gated_activation_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const auto given = call.read("gradients", gradients);
    gated_activation_backward(call.tensor("gate", gate), call.tensor("up", up),
                              {call.tensor("gradients->out", given.out), call.tensor("gradients->gate", given.gate),
                               call.tensor("gradients->up", given.up)},
                              gated_options(call, options), call.context());
  });
}

stile_status stile_rotary(const stile_context* context, const stile_tensor* x, const stile_tensor* cos,
                          const stile_tensor* sin, const stile_tensor* out, const stile_rotary_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const auto given = call.read("options", options);
    rotary(call.tensor("x", x), call.tensor("cos", cos), call.tensor("sin", sin), call.tensor("out", out),
           {call.optional("positions", given.positions), given.interleaved != 0, given.inverse != 0}, call.context());
  });
}

stile_status stile_embedding(const stile_context* context, const stile_tensor* table, const stile_tensor* ids,
                             const stile_tensor* out, const stile_embedding_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    embedding(call.tensor("table", table), call.tensor("ids", ids), call.tensor("out", out),
              {call.read("options", options).oblivious != 0}, call.context());
  });
}

stile_status stile_embedding_backward(const stile_context* context, const stile_tensor* ids,
                                      const stile_tensor* grad_out, const stile_tensor* grad_table,
                                      const stile_embedding_backward_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const std::int64_t* padding_id = call.read("options", options).padding_id;
    embedding_backward(call.tensor("ids", ids), call.tensor("grad_out", grad_out),
                       call.tensor("grad_table", grad_table), {padding_id ? std::optional(*padding_id) : std::nullopt},
                       call.context());
  });
}

stile_status stile_route_to_experts(const stile_context* context, const stile_tensor* x, const stile_tensor* choices,
                                    const stile_tensor* batch, const stile_tensor* slots) {
  return c_api::run(__func__, context, [&](const Call& call) {
    route_to_experts(call.tensor("x", x), call.tensor("choices", choices), call.tensor("batch", batch),
                     call.tensor("slots", slots), call.context());
  });
}

stile_status stile_combine_from_experts(const stile_context* context, const stile_tensor* batch,
                                        const stile_tensor* slots, const stile_tensor* weights,
                                        const stile_tensor* out) {
  return c_api::run(__func__, context, [&](const Call& call) {
    combine_from_experts(call.tensor("batch", batch), call.tensor("slots", slots), call.tensor("weights", weights),
                         call.tensor("out", out), call.context());
  });
}

stile_status stile_scrub_pages(const stile_context* context, const stile_tensor* k_pages, const stile_tensor* v_pages,
                               const stile_tensor* page_ids) {
  return c_api::run(__func__, context, [&](const Call& call) {
    scrub_pages(call.tensor("k_pages", k_pages), call.tensor("v_pages", v_pages), call.tensor("page_ids", page_ids),
                call.context());
  });
}
