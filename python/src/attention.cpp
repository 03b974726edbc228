#include "attention.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <span>

#include "messages.hpp"
#include "stile/error.hpp"

namespace stile::python {
namespace {

std::variant<float, TensorView> number_or_array(ArrayCall& call, std::string_view name, nb::handle value) {
  if (float number = 0; !is_array(value) && nb::try_cast(value, number)) return number;
  return call.input(name, value);
}

[[noreturn]] void refuse_value(const char* name, nb::handle value, const char* wanted) {
  throw InvalidArgument(std::string(name) + " is " + shown(value) + "; it must be " + wanted);
}

Window to_window(nb::handle window) {
  std::pair<std::optional<std::int64_t>, std::optional<std::int64_t>> sides;
  if (!window.is_none() && !nb::try_cast(window, sides)) {
    refuse_value("window", window, "(keys to the left, keys to the right), with None for no limit");
  }
  return {sides.first.value_or(-1), sides.second.value_or(-1)};
}

PagedCache import_cache(ArrayCall& call, const TensorView& k_pages, const TensorView& v_pages, nb::handle page_table,
                        nb::handle lengths, nb::handle k_scale, nb::handle v_scale) {
  PagedCache cache{k_pages, v_pages, call.input("page_table", page_table), call.input("lengths", lengths)};
  if (!k_scale.is_none()) cache.k_scale = number_or_array(call, "k_scale", k_scale);
  if (!v_scale.is_none()) cache.v_scale = number_or_array(call, "v_scale", v_scale);
  return cache;
}

// Makes the results, and calls op(out, options, context).
template <class Op>
nb::object attend(ArrayCall& call, const TensorView& q, AttentionOptions options, bool return_lse, nb::handle out,
                  const Op& op) {
  const auto result = call.result(out, q.shape, nb::none(), q.dtype);
  nb::object lse;
  if (return_lse) {
    const Dims shape(std::span(q.shape.begin(), std::max(q.rank() - 1, 0)));
    const auto made = call.result(nb::none(), shape, nb::none(), DType::float32);
    lse = made.array, options.lse = made.view;
  }
  call.run([&](const Context& context) { op(result.view, options, context); });
  return return_lse ? nb::make_tuple(result.array, lse) : result.array;
}

nb::object attention_arrays(nb::handle q, nb::handle k, nb::handle v, bool causal, nb::handle mask,
                            std::optional<float> scale, nb::handle window, std::optional<float> softcap,
                            nb::handle score_change, bool return_lse, nb::handle out) {
  ArrayCall call("attention");
  const TensorView queries = call.input("q", q), keys = call.input("k", k), values = call.input("v", v);
  return attend(call, queries, attention_options(call, causal, mask, scale, window, softcap, score_change), return_lse,
                out, [&](const auto&... rest) { attention(queries, keys, values, rest...); });
}

nb::object varlen_arrays(nb::handle q, nb::handle k, nb::handle v, nb::handle q_offsets, nb::handle k_offsets,
                         bool causal, nb::handle mask, std::optional<float> scale, nb::handle window,
                         std::optional<float> softcap, nb::handle score_change, bool return_lse, nb::handle out) {
  ArrayCall call("varlen_attention");
  const TensorView queries = call.input("q", q), keys = call.input("k", k), values = call.input("v", v);
  const TensorView q_starts = call.input("q_offsets", q_offsets), k_starts = call.input("k_offsets", k_offsets);
  return attend(call, queries, attention_options(call, causal, mask, scale, window, softcap, score_change), return_lse,
                out,
                [&](const auto&... rest) { varlen_attention(queries, keys, values, q_starts, k_starts, rest...); });
}

nb::object paged_arrays(nb::handle q, nb::handle k_pages, nb::handle v_pages, nb::handle page_table, nb::handle lengths,
                        nb::handle q_offsets, nb::handle k_scale, nb::handle v_scale, bool causal, nb::handle mask,
                        std::optional<float> scale, nb::handle window, std::optional<float> softcap,
                        nb::handle score_change, bool return_lse, nb::handle out) {
  ArrayCall call("paged_attention");
  const TensorView queries = call.input("q", q), keys = call.input("k_pages", k_pages);
  const PagedCache cache =
      import_cache(call, keys, call.input("v_pages", v_pages), page_table, lengths, k_scale, v_scale);
  const std::optional<TensorView> starts = call.optional_input("q_offsets", q_offsets);
  return attend(call, queries, attention_options(call, causal, mask, scale, window, softcap, score_change), return_lse,
                out, [&](const auto&... rest) { paged_attention(queries, cache, starts, rest...); });
}

void append_arrays(nb::handle k, nb::handle v, nb::handle k_pages, nb::handle v_pages, nb::handle page_table,
                   nb::handle lengths, nb::handle q_offsets, nb::handle k_scale, nb::handle v_scale) {
  ArrayCall call("append_to_pages");
  const TensorView keys = call.input("k", k), values = call.input("v", v);
  const PagedCache cache = import_cache(call, call.output("k_pages", k_pages), call.output("v_pages", v_pages),
                                        page_table, lengths, k_scale, v_scale);
  const std::optional<TensorView> starts = call.optional_input("q_offsets", q_offsets);
  call.run([&](const Context& context) { append_to_pages(keys, values, cache, starts, context); });
}

void validate_arrays(nb::handle q, nb::handle k_pages, nb::handle v_pages, nb::handle page_table, nb::handle lengths,
                     nb::handle q_offsets) {
  ArrayCall call("validate_pages");
  const TensorView queries = call.input("q", q), keys = call.input("k_pages", k_pages);
  const PagedCache cache =
      import_cache(call, keys, call.input("v_pages", v_pages), page_table, lengths, nb::none(), nb::none());
  const std::optional<TensorView> starts = call.optional_input("q_offsets", q_offsets);
  call.run([&](const Context& context) { validate_pages(queries, cache, starts, context); });
}

// Defines an op whose own arguments are followed by the options that all three take.
template <class Function, class... Arguments>
void def_attention(nb::module_& module, const char* name, Function function, const std::string& own, const char* doc,
                   const Arguments&... arguments) {
  const std::string signature = "def " + std::string(name) + "(" + own + ", " + options_signature +
                                ", return_lse: bool = False, out: typing.Any = None) -> typing.Any";
  module.def(name, function, arguments..., "causal"_a = false, "mask"_a = nb::none(), "scale"_a = nb::none(),
             "window"_a = nb::none(), "softcap"_a = nb::none(), "score_change"_a = nb::none(), "return_lse"_a = false,
             "out"_a = nb::none(), nb::sig(signature.c_str()), doc);
}

}  // namespace

AttentionOptions attention_options(ArrayCall& call, bool causal, nb::handle mask, std::optional<float> scale,
                                   nb::handle window, std::optional<float> softcap, nb::handle score_change) {
  AttentionOptions options{causal, call.optional_input("mask", mask), scale, to_window(window), softcap};
  if (score_change.is_none()) return options;
  if (!nb::isinstance(score_change, nb::module_::import_("stile").attr("ScoreChange"))) {
    refuse_value("score_change", score_change, "a stile.ScoreChange");
  }
  ScoreChange& change = options.score_change.emplace(ScoreChange{nb::cast<std::string>(score_change.attr("source"))});
  for (const nb::handle operand : nb::tuple(score_change.attr("operands"))) {
    change.operands.push_back(number_or_array(call, "an operand of score_change", operand));
  }
  return options;
}

void bind_attention(nb::module_& module) {
  const std::string qkv = "q: typing.Any, k: typing.Any, v: typing.Any, ";
  const std::string pages =
      "k_pages: typing.Any, v_pages: typing.Any, page_table: typing.Any, lengths: typing.Any, *, "
      "q_offsets: typing.Any = None";
  const std::string scales = ", k_scale: typing.Any = None, v_scale: typing.Any = None";
  def_attention(module, "attention", attention_arrays, qkv + "*",
                "softmax(scale * q @ k.T) @ v, for q of [B, H, queries, D] and k and v of [B, Hkv, keys, D].\n\n"
                "`causal` and `window`, which is (keys to the left, keys to the right), line the last query up with\n"
                "the last key. A boolean `mask` is true where a key is seen; a float one is added to the scores.\n"
                "With `return_lse`, the result is (out, each query's log-sum-exp).",
                "q"_a.none(), "k"_a.none(), "v"_a.none(), nb::kw_only());
  def_attention(module, "varlen_attention", varlen_arrays, qkv + "q_offsets: typing.Any, k_offsets: typing.Any, *",
                "Attention on sequences packed end to end, as [tokens, heads, D].\n\n"
                "Sequence i runs from offsets[i] to offsets[i + 1]. They are int32, and are read only on the device.",
                "q"_a.none(), "k"_a.none(), "v"_a.none(), "q_offsets"_a.none(), "k_offsets"_a.none(), nb::kw_only());
  def_attention(module, "paged_attention", paged_arrays, "q: typing.Any, " + pages + scales,
                "Attention of q, [tokens, H, D], over a cache of [pages, page, Hkv, D].\n\n"
                "Each request has one token, unless `q_offsets` says otherwise; with more, pass causal=True. The\n"
                "int32 `page_table` and `lengths` are read only on the device, and the lengths count the new tokens.",
                "q"_a.none(), "k_pages"_a.none(), "v_pages"_a.none(), "page_table"_a.none(), "lengths"_a.none(),
                nb::kw_only(), "q_offsets"_a = nb::none(), "k_scale"_a = nb::none(), "v_scale"_a = nb::none());
  module.def("append_to_pages", append_arrays, "k"_a.none(), "v"_a.none(), "k_pages"_a.none(), "v_pages"_a.none(),
             "page_table"_a.none(), "lengths"_a.none(), nb::kw_only(), "q_offsets"_a = nb::none(),
             "k_scale"_a = nb::none(), "v_scale"_a = nb::none(),
             nb::sig(("def append_to_pages(k: typing.Any, v: typing.Any, " + pages + scales + ") -> None").c_str()),
             "Writes k / k_scale and v / v_scale, of [tokens, Hkv, D], as the last tokens of their requests.\n\n"
             "`lengths` already counts them, as it does for paged_attention.");
  module.def("validate_pages", validate_arrays, "q"_a.none(), "k_pages"_a.none(), "v_pages"_a.none(),
             "page_table"_a.none(), "lengths"_a.none(), nb::kw_only(), "q_offsets"_a = nb::none(),
             nb::sig(("def validate_pages(q: typing.Any, " + pages + ") -> None").c_str()),
             "Waits for the stream, and raises InvalidArgument for a page, length or offset that is out of range.");
}

}  // namespace stile::python
