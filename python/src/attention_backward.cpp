#include "stile/attention_backward.hpp"

#include <nanobind/stl/optional.h>

#include "attention.hpp"
#include "support/text.hpp"

namespace stile::python {
namespace {

// `Offsets` are none, or those of the queries and of the keys.
template <class... Offsets>
constexpr auto backward_arrays = +[](nb::handle q, nb::handle k, nb::handle v, Offsets... offsets, nb::handle out,
                                     nb::handle lse, nb::handle grad_out, nb::handle grad_lse, bool causal,
                                     nb::handle mask, std::optional<float> scale, nb::handle window,
                                     std::optional<float> softcap, nb::handle score_change, nb::handle grad_q,
                                     nb::handle grad_k, nb::handle grad_v) {
  constexpr bool packed = sizeof...(Offsets) != 0;
  ArrayCall call(packed ? "varlen_attention_backward" : "attention_backward");
  const TensorView queries = call.input("q", q), keys = call.input("k", k), values = call.input("v", v);
  const TensorView result = call.input("out", out);
  AttentionOptions options = attention_options(call, causal, mask, scale, window, softcap, score_change);
  options.lse = call.input("lse", lse);
  const auto gradient = [&](std::string_view name, nb::handle given, const TensorView& like) {
    return call.result_named(name, given, like.shape, like.dtype);
  };
  const auto of_q = gradient("grad_q", grad_q, queries), of_k = gradient("grad_k", grad_k, keys);
  const auto of_v = gradient("grad_v", grad_v, values);
  const AttentionGradients gradients{call.input("grad_out", grad_out), call.optional_input("grad_lse", grad_lse),
                                     of_q.view, of_k.view, of_v.view};
  if constexpr (packed) {
    const std::array both{offsets...};
    const TensorView q_offsets = call.input("q_offsets", both[0]), k_offsets = call.input("k_offsets", both[1]);
    call.run([&](const Context& context) {
      varlen_attention_backward(queries, keys, values, q_offsets, k_offsets, result, gradients, options, context);
    });
  } else {
    call.run([&](const Context& context) {
      attention_backward(queries, keys, values, result, gradients, options, context);
    });
  }
  return nb::make_tuple(of_q.array, of_k.array, of_v.array);
};

template <class Function, class... Offsets>
void define(nb::module_& module, const char* name, Function function, const char* doc, const Offsets&... offsets) {
  const std::string signature = text(
      "def {}(q: typing.Any, k: typing.Any, v: typing.Any, {}out: typing.Any, lse: typing.Any, "
      "grad_out: typing.Any, *, grad_lse: typing.Any = None, {}, grad_q: typing.Any = None, "
      "grad_k: typing.Any = None, grad_v: typing.Any = None) -> tuple[typing.Any, typing.Any, typing.Any]",
      name, sizeof...(Offsets) == 0 ? "" : "q_offsets: typing.Any, k_offsets: typing.Any, ", options_signature);
  module.def(name, function, "q"_a.none(), "k"_a.none(), "v"_a.none(), offsets..., "out"_a.none(), "lse"_a.none(),
             "grad_out"_a.none(), nb::kw_only(), "grad_lse"_a = nb::none(), "causal"_a = false, "mask"_a = nb::none(),
             "scale"_a = nb::none(), "window"_a = nb::none(), "softcap"_a = nb::none(), "score_change"_a = nb::none(),
             "grad_q"_a = nb::none(), "grad_k"_a = nb::none(), "grad_v"_a = nb::none(), nb::sig(signature.c_str()),
             doc);
}

}  // namespace

void bind_attention_backward(nb::module_& module) {
  define(
      module, "attention_backward", backward_arrays<>,
      "The gradients (grad_q, grad_k, grad_v) for a call of `attention` that returned out and lse.\n\n"
      "Pass the same options. The gradients are written to the arrays given for them, or else to new ones. The last\n"
      "bits of grad_q differ from run to run, except under `Context(deterministic=True)`.");
  define(module, "varlen_attention_backward", backward_arrays<nb::handle, nb::handle>,
         "As `attention_backward`, for a call of `varlen_attention`.", "q_offsets"_a.none(), "k_offsets"_a.none());
}

}  // namespace stile::python
