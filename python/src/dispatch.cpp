// Backends written in Python, explain and warmup.
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "arrays.hpp"
#include "stile/backend.hpp"
#include "stile/explain.hpp"
#include "stile/warmup.hpp"

namespace stile::python {
namespace {

// The fields of stile.OpCall, in order. None if a tensor is not one of a Python caller's arrays.
std::optional<nb::tuple> fields_of(const OpCall& call) {
  nb::dict tensors, options;
  nb::list written;
  for (const OpCall::Tensor& tensor : call.tensors) {
    TensorView given = tensor.view;
    if (tensor.host) given.data = tensor.host;
    const nb::handle array = ArrayCall::array_behind(given);
    if (!array) return std::nullopt;
    tensors[nb::cast(tensor.name)] = array;
    if (tensor.written) written.append(tensor.name);
  }
  for (const OpCall::Option& option : call.options) {
    options[nb::cast(option.name)] = std::visit(
        []<class T>(const T& value) -> nb::object {
          if constexpr (std::is_same_v<T, Dims>) {
            return to_tuple(value);
          } else {
            return nb::cast(value);
          }
        },
        option.value);
  }
  const Context& context = call.context;
  return nb::make_tuple(call.op, tensors, nb::tuple(written), options, call.card.name, call.card.compute_capability,
                        *context.stream, context.batch_invariant, context.deterministic, context.tenant,
                        context.private_mode);
}

// Each function takes the fields of an OpCall. nanobind's std::function takes the GIL to call, copy or destroy one.
void register_functions(std::string name, std::vector<std::string> ops, std::function<void(nb::tuple)> run,
                        std::function<std::string(nb::tuple)> refusal) {
  ArrayCall::remember_arrays();
  register_backend({std::move(name), std::move(ops),
                    [run = std::move(run)](const OpCall& call) {
                      const AcquireGil acquire;
                      run(fields_of(call).value());
                    },
                    [refusal = std::move(refusal)](const OpCall& call) -> std::string {
                      const AcquireGil acquire;
                      const std::optional<nb::tuple> fields = fields_of(call);
                      return fields ? refusal(*fields) : "takes only Python's arrays";
                    }});
}

Explanation explain_op(const std::string& op, const std::vector<std::int64_t>& sizes, nb::handle dtype,
                       const std::string& layout, const std::string& activation, bool causal, bool tf32,
                       std::string_view card) {
  const SampleCall sample{
      op, sizes, dtype.is_none() ? "" : std::string(name_of(to_dtype(dtype))), layout, activation, causal, tf32};
  Explanation explanation;
  ArrayCall("explain").run([&](const Context& context) { explanation = explain(sample, card, context); });
  return explanation;
}

Explanation explain_calls(nb::handle calls, std::string_view card) {
  return explain([&](const Context& context) { calls(nb::cast(context.dry_run, nb::rv_policy::reference)); }, card);
}

void bind_explanation(nb::module_& module) {
  nb::class_<Explanation>(module, "Explanation", "Which backend serves each call and why. Print it.")
      .def_ro("plan", &Explanation::plan)
      .def_prop_ro("served", &Explanation::served, "Whether every call has a backend.")
      .def("roofline_microseconds", &Explanation::roofline_microseconds, "choice"_a,
           "The time to move the operands once or to multiply, whichever is longer, at the card's specified rates.")
      .def("json", &Explanation::json, "As `stile explain --json` prints it.")
      .def("__repr__", &Explanation::text);
}

}  // namespace

void bind_dispatch(nb::module_& module) {
  bind_explanation(module);
  module.def("op_names", op_names, "Every op that is dispatched.");
  module.def("backend_names", backend_names, "Every backend, in the order that holds when none is pinned.");
  module.def("register_backend", register_functions);
  module.def("unregister_backend", unregister_backend, "name"_a, "Removes a backend that was registered.");
  module.def("explain", explain_calls);
  module.def("explain_op", explain_op, "op"_a, "sizes"_a, "dtype"_a.none(), "layout"_a, "activation"_a, "causal"_a,
             "tf32"_a, "card"_a);
  module.def("warmup", [](const Plan& plan, int threads, std::function<void(int, int, std::string_view)> progress) {
    const WarmupOptions options{threads, std::move(progress)};
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): with the GIL released, the caller's may grow
    const Plan kept = plan;
    const ReleaseGil release;
    return warmup(kept, options);
  });
}

}  // namespace stile::python
