#include "stile/lookup.hpp"

#include <nanobind/stl/optional.h>

#include "arrays.hpp"
#include "output_sizes.hpp"

namespace stile::python {
namespace {

nb::object embedding_arrays(nb::handle table, nb::handle ids, bool oblivious, nb::handle out) {
  ArrayCall call("embedding");
  const TensorView rows = call.input("table", table), wanted = call.input("ids", ids);
  const auto result = call.result_named("out", out, embedding_shape(rows.shape, wanted.shape), rows.dtype);
  call.run([&](const Context& context) { embedding(rows, wanted, result.view, {oblivious}, context); });
  return result.array;
}

nb::object embedding_gradient(nb::handle ids, nb::handle grad_out, std::int64_t rows,
                              std::optional<std::int64_t> padding_id, nb::handle grad_table) {
  require_count("embedding_backward", "rows", rows);
  ArrayCall call("embedding_backward");
  const TensorView grads = call.input("grad_out", grad_out), wanted = call.input("ids", ids);
  const Dims shape{rows, grads.shape[std::max(grads.rank() - 1, 0)]};
  const auto result = call.result_named("grad_table", grad_table, shape, grads.dtype);
  require_shape("embedding_backward", "grad_table", result.view, shape);
  call.run([&](const Context& context) { embedding_backward(wanted, grads, result.view, {padding_id}, context); });
  return result.array;
}

nb::tuple route_arrays(nb::handle x, nb::handle choices, std::int64_t experts, std::int64_t capacity,
                       nb::handle batch_out, nb::handle slots_out) {
  require_count("route_to_experts", "experts", experts);
  require_count("route_to_experts", "capacity", capacity);
  ArrayCall call("route_to_experts");
  const TensorView tokens = call.input("x", x), chosen = call.input("choices", choices);
  const Dims shape{experts, capacity, tokens.shape[1]};
  const auto batch = call.result_named("batch", batch_out, shape, tokens.dtype);
  const auto slots = call.result_named("slots", slots_out, chosen.shape, DType::int32);
  require_shape("route_to_experts", "batch", batch.view, shape);
  call.run([&](const Context& context) { route_to_experts(tokens, chosen, batch.view, slots.view, context); });
  return nb::make_tuple(batch.array, slots.array);
}

nb::object combine_arrays(nb::handle batch, nb::handle slots, nb::handle weights, nb::handle out) {
  ArrayCall call("combine_from_experts");
  const TensorView rows = call.input("batch", batch), places = call.input("slots", slots);
  const TensorView factors = call.input("weights", weights);
  const auto result = call.result_named("out", out, {places.shape[0], rows.shape[2]}, rows.dtype);
  call.run([&](const Context& context) { combine_from_experts(rows, places, factors, result.view, context); });
  return result.array;
}

void scrub_arrays(nb::handle k_pages, nb::handle v_pages, nb::handle page_ids) {
  ArrayCall call("scrub_pages");
  const TensorView k = call.output("k_pages", k_pages), v = call.output("v_pages", v_pages);
  const TensorView ids = call.input("page_ids", page_ids);
  call.run([&](const Context& context) { scrub_pages(k, v, ids, context); });
}

}  // namespace

void bind_lookup(nb::module_& module) {
  const auto none = nb::none();
  module.def("embedding", embedding_arrays, "table"_a.none(), "ids"_a.none(), nb::kw_only(), "oblivious"_a = false,
             "out"_a = none,
             nb::sig("def embedding(table: typing.Any, ids: typing.Any, *, oblivious: bool = False, out: typing.Any = "
                     "None) -> typing.Any"),
             "table[ids], with zeros for an id out of range.\n\n"
             "oblivious reads the whole table, so that no address or branch depends on an id.");
  module.def("embedding_backward", embedding_gradient, "ids"_a.none(), "grad_out"_a.none(), nb::kw_only(), "rows"_a,
             "padding_id"_a = none, "grad_table"_a = none,
             nb::sig("def embedding_backward(ids: typing.Any, grad_out: typing.Any, *, rows: int, "
                     "padding_id: int | None = None, grad_table: typing.Any = None) -> typing.Any"),
             "The gradient of a table with that many rows. Each row is summed in the order of the ids.");
  module.def("route_to_experts", route_arrays, "x"_a.none(), "choices"_a.none(), nb::kw_only(), "experts"_a,
             "capacity"_a, "batch"_a = none, "slots"_a = none,
             nb::sig("def route_to_experts(x: typing.Any, choices: typing.Any, *, experts: int, capacity: int, "
                     "batch: typing.Any = None, slots: typing.Any = None) -> tuple[typing.Any, typing.Any]"),
             "Obliviously copies the tokens of x of [T, D] to the experts that choices of [T, K] names.\n\n"
             "Returns the batch of [experts, capacity, D], and each choice's slot in it, or -1 if it was dropped.");
  module.def("combine_from_experts", combine_arrays, "batch"_a.none(), "slots"_a.none(), "weights"_a.none(),
             nb::kw_only(), "out"_a = none,
             nb::sig("def combine_from_experts(batch: typing.Any, slots: typing.Any, weights: typing.Any"
                     ", *, out: typing.Any = None) -> typing.Any"),
             "Obliviously sums, for each token, the rows of batch in its slots times its weights of [T, K].");
  module.def("scrub_pages", scrub_arrays, "k_pages"_a.none(), "v_pages"_a.none(), "page_ids"_a.none(),
             nb::sig("def scrub_pages(k_pages: typing.Any, v_pages: typing.Any, page_ids: typing.Any) -> None"),
             "Zeroes the listed pages of a cache in stream order. Ids out of range are passed over.");
}

}  // namespace stile::python
