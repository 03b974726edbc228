// The ops of stile.h that take tensors.
#include <utility>

#include "c_api/call.hpp"
#include "stile/attention_backward.hpp"
#include "stile/conv.hpp"
#include "stile/error.hpp"
#include "stile/matmul.hpp"
#include "stile/quantize.hpp"
#include "stile/rowwise.hpp"
#include "support/text.hpp"

using namespace stile;
using c_api::Call;

namespace {

Activation activation_of(const char* name) { return parse_activation(name ? name : "none"); }

// An Epilogue or a ScoreChange.
template <class Function>
std::optional<Function> function_of(const Call& call, std::string_view name, const stile_function* function) {
  if (!function) return std::nullopt;
  const auto given = call.read(name, function);
  Function known{c_api::required(call.function(), text("{}->source", name), given.source)};
  for (std::size_t i = 0; i < given.operand_count; ++i) {
    const std::string place = text("{}->operands[{}]", name, i);
    const auto operand =
        call.read(place, c_api::required(call.function(), place, given.operands ? given.operands[i] : nullptr));
    if (operand.tensor) {
      known.operands.emplace_back(call.tensor(place, operand.tensor));
    } else {
      known.operands.emplace_back(static_cast<float>(operand.number));
    }
  }
  return known;
}

AttentionOptions options_of(const Call& call, const stile_attention_options* options) {
  const auto given = call.read("options", options);
  return {.causal = given.causal != 0,
          .mask = call.optional("mask", given.mask),
          .scale = given.scale ? std::optional<float>(*given.scale) : std::nullopt,
          .window = given.window ? Window{given.window[0], given.window[1]} : Window{},
          .softcap = given.softcap != 0 ? std::optional<float>(given.softcap) : std::nullopt,
          .score_change = function_of<ScoreChange>(call, "score_change", given.score_change),
          .lse = call.optional("lse", given.lse)};
}

RmsNormOptions options_of(const Call& call, const stile_rms_norm_options* options) {
  const auto given = call.read("options", options);
  return {given.eps ? static_cast<float>(*given.eps) : RmsNormOptions{}.eps, call.optional("residual", given.residual),
          call.optional("sum", given.sum)};
}

LayerNormOptions options_of(const Call& call, const stile_layer_norm_options* options) {
  const auto given = call.read("options", options);
  return {call.optional("bias", given.bias), given.eps ? static_cast<float>(*given.eps) : LayerNormOptions{}.eps};
}

SoftmaxOptions options_of(const Call& call, const stile_softmax_options* options) {
  const std::int64_t* axis = call.read("options", options).axis;
  if (!axis) return {};
  if (!std::in_range<int>(*axis)) fail<InvalidArgument>("{}: axis is {}; name one that x has", call.function(), *axis);
  return {static_cast<int>(*axis)};
}

PagedCache cache_of(const Call& call, const stile_paged_cache* cache) {
  const auto given = call.read("cache", cache);
  PagedCache known{call.tensor("k_pages", given.k_pages), call.tensor("v_pages", given.v_pages),
                   call.tensor("page_table", given.page_table), call.tensor("lengths", given.lengths)};
  if (given.k_scale) known.k_scale = call.tensor("k_scale", given.k_scale);
  if (given.v_scale) known.v_scale = call.tensor("v_scale", given.v_scale);
  return known;
}

AttentionGradients gradients_of(const Call& call, const stile_attention_gradients* gradients) {
  const auto given = call.read("gradients", gradients);
  return {call.tensor("gradients->out", given.out), call.optional("gradients->lse", given.lse),
          call.tensor("gradients->q", given.q), call.tensor("gradients->k", given.k),
          call.tensor("gradients->v", given.v)};
}

}  // namespace

stile_status stile_matmul(const stile_context* context, const stile_tensor* a, const stile_tensor* b,
                          const stile_tensor* out, const stile_matmul_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const auto given = call.read("options", options);
    matmul(call.tensor("a", a), call.tensor("b", b), call.tensor("out", out),
           {call.optional("c", given.c), given.alpha ? *given.alpha : 1, given.beta, given.tf32 != 0,
            function_of<Epilogue>(call, "epilogue", given.epilogue)},
           call.context());
  });
}

stile_status stile_linear(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                          const stile_tensor* out, const stile_linear_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const auto given = call.read("options", options);
    linear(
        call.tensor("x", x), call.tensor("w", w), call.tensor("out", out),
        {call.optional("bias", given.bias), activation_of(given.activation), call.optional("residual", given.residual),
         given.tf32 != 0, function_of<Epilogue>(call, "epilogue", given.epilogue)},
        call.context());
  });
}

stile_status stile_scaled_matmul(const stile_context* context, const stile_tensor* a, const stile_tensor* b,
                                 const stile_tensor* scale_a, const stile_tensor* scale_b, const stile_tensor* out,
                                 const stile_scaled_matmul_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const auto given = call.read("options", options);
    scaled_matmul(call.tensor("a", a), call.tensor("b", b), call.tensor("scale_a", scale_a),
                  call.tensor("scale_b", scale_b), call.tensor("out", out),
                  {call.optional("bias", given.bias), given.fast_accumulation != 0,
                   function_of<Epilogue>(call, "epilogue", given.epilogue)},
                  call.context());
  });
}

stile_status stile_grouped_matmul(const stile_context* context, const stile_tensor* a, const stile_tensor* b,
                                  const stile_tensor* ends, const stile_tensor* out,
                                  const stile_grouped_matmul_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const auto given = call.read("options", options);
    grouped_matmul(call.tensor("a", a), call.tensor("b", b), call.tensor("ends", ends), call.tensor("out", out),
                   {call.optional("scale_a", given.scale_a), call.optional("scale_b", given.scale_b)}, call.context());
  });
}

stile_status stile_quantize(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                            const stile_tensor* scales, const stile_quantize_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const char* per = call.read("options", options).per;
    quantize(call.tensor("x", x), call.tensor("out", out), call.tensor("scales", scales),
             per ? QuantizeOptions{parse_scale_per(per)} : QuantizeOptions{}, call.context());
  });
}

stile_status stile_attention(const stile_context* context, const stile_tensor* q, const stile_tensor* k,
                             const stile_tensor* v, const stile_tensor* out, const stile_attention_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    attention(call.tensor("q", q), call.tensor("k", k), call.tensor("v", v), call.tensor("out", out),
              options_of(call, options), call.context());
  });
}

stile_status stile_varlen_attention(const stile_context* context, const stile_tensor* q, const stile_tensor* k,
                                    const stile_tensor* v, const stile_tensor* q_offsets, const stile_tensor* k_offsets,
                                    const stile_tensor* out, const stile_attention_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    varlen_attention(call.tensor("q", q), call.tensor("k", k), call.tensor("v", v), call.tensor("q_offsets", q_offsets),
                     call.tensor("k_offsets", k_offsets), call.tensor("out", out), options_of(call, options),
                     call.context());
  });
}

stile_status stile_paged_attention(const stile_context* context, const stile_tensor* q, const stile_paged_cache* cache,
                                   const stile_tensor* q_offsets, const stile_tensor* out,
                                   const stile_attention_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    paged_attention(call.tensor("q", q), cache_of(call, cache), call.optional("q_offsets", q_offsets),
                    call.tensor("out", out), options_of(call, options), call.context());
  });
}

stile_status stile_append_to_pages(const stile_context* context, const stile_tensor* k, const stile_tensor* v,
                                   const stile_paged_cache* cache, const stile_tensor* q_offsets) {
  return c_api::run(__func__, context, [&](const Call& call) {
    append_to_pages(call.tensor("k", k), call.tensor("v", v), cache_of(call, cache),
                    call.optional("q_offsets", q_offsets), call.context());
  });
}

stile_status stile_validate_pages(const stile_context* context, const stile_tensor* q, const stile_paged_cache* cache,
                                  const stile_tensor* q_offsets) {
  return c_api::run(__func__, context, [&](const Call& call) {
    validate_pages(call.tensor("q", q), cache_of(call, cache), call.optional("q_offsets", q_offsets), call.context());
  });
}

stile_status stile_attention_backward(const stile_context* context, const stile_tensor* q, const stile_tensor* k,
                                      const stile_tensor* v, const stile_tensor* out,
                                      const stile_attention_gradients* gradients,
                                      const stile_attention_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    attention_backward(call.tensor("q", q), call.tensor("k", k), call.tensor("v", v), call.tensor("out", out),
                       gradients_of(call, gradients), options_of(call, options), call.context());
  });
}

stile_status stile_varlen_attention_backward(const stile_context* context, const stile_tensor* q, const stile_tensor* k,
                                             const stile_tensor* v, const stile_tensor* q_offsets,
                                             const stile_tensor* k_offsets, const stile_tensor* out,
                                             const stile_attention_gradients* gradients,
                                             const stile_attention_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    varlen_attention_backward(call.tensor("q", q), call.tensor("k", k), call.tensor("v", v),
                              call.tensor("q_offsets", q_offsets), call.tensor("k_offsets", k_offsets),
                              call.tensor("out", out), gradients_of(call, gradients), options_of(call, options),
                              call.context());
  });
}

stile_status stile_rms_norm(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                            const stile_tensor* out, const stile_rms_norm_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    rms_norm(call.tensor("x", x), call.optional("w", w), call.tensor("out", out), options_of(call, options),
             call.context());
  });
}

stile_status stile_layer_norm(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                              const stile_tensor* out, const stile_layer_norm_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    layer_norm(call.tensor("x", x), call.optional("w", w), call.tensor("out", out), options_of(call, options),
               call.context());
  });
}

stile_status stile_rms_norm_backward(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                                     const stile_rms_norm_gradients* gradients, const stile_rms_norm_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const auto given = call.read("gradients", gradients);
    rms_norm_backward(call.tensor("x", x), call.optional("w", w),
                      {call.tensor("gradients->out", given.out), call.optional("gradients->sum", given.sum),
                       call.tensor("gradients->x", given.x), call.optional("gradients->w", given.w)},
                      options_of(call, options), call.context());
  });
}

stile_status stile_layer_norm_backward(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                                       const stile_layer_norm_gradients* gradients,
                                       const stile_layer_norm_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const auto given = call.read("gradients", gradients);
    layer_norm_backward(call.tensor("x", x), call.optional("w", w),
                        {call.tensor("gradients->out", given.out), call.tensor("gradients->x", given.x),
                         call.optional("gradients->w", given.w), call.optional("gradients->bias", given.bias)},
                        options_of(call, options), call.context());
  });
}

stile_status stile_softmax(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                           const stile_softmax_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    softmax(call.tensor("x", x), call.tensor("out", out), options_of(call, options), call.context());
  });
}

stile_status stile_softmax_backward(const stile_context* context, const stile_tensor* out, const stile_tensor* grad_out,
                                    const stile_tensor* grad_x, const stile_softmax_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    softmax_backward(call.tensor("out", out), call.tensor("grad_out", grad_out), call.tensor("grad_x", grad_x),
                     options_of(call, options), call.context());
  });
}

stile_status stile_conv2d(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                          const stile_tensor* out, const stile_conv2d_options* options) {
  return c_api::run(__func__, context, [&](const Call& call) {
    const auto given = call.read("options", options);
    const auto or_one = [](std::int64_t value) { return value == 0 ? 1 : value; };
    conv2d(call.tensor("x", x), call.tensor("w", w), call.tensor("out", out),
           {.bias = call.optional("bias", given.bias),
            .stride = {or_one(given.stride[0]), or_one(given.stride[1])},
            .padding = {given.padding[0], given.padding[1]},
            .dilation = {or_one(given.dilation[0]), or_one(given.dilation[1])},
            .groups = or_one(given.groups),
            .activation = activation_of(given.activation),
            .residual = call.optional("residual", given.residual),
            .residual_first = given.residual_first != 0},
           call.context());
  });
}
