#include "stile/timing_test.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"

namespace stile::python {
namespace {

using Input = std::tuple<nb::object, nb::object, nb::object>;

// One array, or a list of them.
std::vector<TensorView> values_of(ArrayCall& call, std::string_view name, nb::handle values) {
  if (!nb::isinstance<nb::list>(values) && !nb::isinstance<nb::tuple>(values)) return {call.input(name, values)};
  std::vector<TensorView> views;
  for (const nb::handle value : values) views.push_back(call.input(name, value));
  return views;
}

TimingReport run(const nb::callable& work, const std::vector<Input>& arrays, std::int64_t samples, std::uint64_t seed) {
  ArrayCall tensors("timing_test"), values("timing_test");
  std::vector<TimingInput> inputs;
  inputs.reserve(arrays.size());
  for (const auto& [tensor, first, second] : arrays) {
    inputs.push_back(
        {tensors.output("an input", tensor), values_of(values, "first", first), values_of(values, "second", second)});
  }
  const auto work_with_gil = [&] {
    const AcquireGil acquire;
    work();
  };
  TimingReport report;
  tensors.run([&](const Context& context) {
    const Device device = inputs.empty() ? Device::sim() : inputs.front().tensor.device.value_or(Device::sim());
    report = timing_test(context.stream.value_or(Stream(device)), inputs, work_with_gil, {samples, seed});
  });
  return report;
}

}  // namespace

void bind_timing_test(nb::module_& module) {
  nb::class_<TimingReport>(module, "TimingReport", "What stile.timing_test found.")
      .def_prop_ro("differs", &TimingReport::differs, "Whether |t| is above 10.")
      .def_ro("t", &TimingReport::t, "Welch's t; positive when the first class is slower.")
      .def_ro("samples", &TimingReport::samples)
      .def_ro("first_mean", &TimingReport::first_mean)
      .def_ro("second_mean", &TimingReport::second_mean)
      .def_ro("smallest_effect", &TimingReport::smallest_effect, "Smaller differences may have gone unseen.")
      .def_ro("unit", &TimingReport::unit, "'us', or on the simulator 'warp instructions'.")
      .def("json", &TimingReport::json)
      .def("__str__", &TimingReport::text);
  module.def("timing_test", run, "work"_a, "inputs"_a, nb::kw_only(), "samples"_a = TimingOptions::fewest_samples,
             "seed"_a = 1,
             "Tests whether the time of work() depends on its inputs. Each input is (array, first, second): an array "
             "that the work reads, and for each class a host array or a list of them, which the test writes into it.");
}

}  // namespace stile::python
