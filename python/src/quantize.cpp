#include "stile/quantize.hpp"

#include <nanobind/stl/string_view.h>

#include "arrays.hpp"

namespace stile::python {
namespace {

nb::tuple quantize_arrays(nb::handle x, nb::handle dtype, std::string_view per_name, nb::handle out,
                          nb::handle scales) {
  ArrayCall call("quantize");
  const ScalePer per = parse_scale_per(per_name);
  const TensorView from = call.input("x", x);
  const auto rounded = call.result(out, from.shape, dtype, DType::float8_e4m3fn);
  const auto factors = call.result_named("scales", scales, scales_shape(from.shape, per), DType::float32);
  call.run([&](const Context& context) { quantize(from, rounded.view, factors.view, {per}, context); });
  return nb::make_tuple(rounded.array, factors.array);
}

}  // namespace

void bind_quantize(nb::module_& module) {
  module.def("quantize", quantize_arrays, "x"_a.none(), "dtype"_a = nb::none(), nb::kw_only(), "per"_a = "row",
             "out"_a = nb::none(), "scales"_a = nb::none(),
             nb::sig("def quantize(x: typing.Any, dtype: typing.Any = None, *, per: str = 'row', "
                     "out: typing.Any = None, scales: typing.Any = None) -> tuple[typing.Any, typing.Any]"),
             "Rounds x to float8_e4m3fn (the default), float8_e5m2 or int8. Returns that and its float32 scales.\n\n"
             "`per` says which elements share a scale: 'tensor', 'row', '1x128' or '128x128'. The scales have the\n"
             "shapes that scaled_matmul takes. For its b, quantise b.T and transpose both results.");
}

}  // namespace stile::python
