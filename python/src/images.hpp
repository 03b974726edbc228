// What the bindings of ops on [N, C, H, W] share.
#pragma once

#include <nanobind/stl/vector.h>

#include <array>

#include "arrays.hpp"
#include "messages.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::python {

inline std::array<std::int64_t, 2> pair_of(std::string_view op, std::string_view name, nb::handle value) {
  if (std::int64_t both = 0; PyIndex_Check(value.ptr()) && nb::try_cast(value, both)) return {both, both};
  if (std::vector<std::int64_t> each; nb::try_cast(value, each) && (each.size() == 1 || each.size() == 2)) {
    return {each.front(), each.back()};
  }
  fail<InvalidArgument>("{}: {} is {}; pass an integer, or two for H and W", op, name, shown(value));
}

// A new result is channels-last if x is, so that the next layer is fast too.
inline ArrayCall::Result result_for(ArrayCall& call, nb::handle x, const TensorView& image, const Dims& shape,
                                    nb::handle out_dtype, nb::handle out) {
  const char* permute = nb::hasattr(x, "permute") ? "permute" : "transpose";
  const bool channels_last =
      image.rank() == 4 && image.shape[1] > 1 && image.shape[2] * image.shape[3] > 1 && image.strides[1] == 1;
  if (!out.is_none() || !channels_last || !nb::hasattr(x, permute))
    return call.result(out, shape, out_dtype, image.dtype);
  const auto stored = call.result(out, {shape[0], shape[2], shape[3], shape[1]}, out_dtype, image.dtype);
  const nb::object array = stored.array.attr(permute)(0, 3, 1, 2);
  return {array, call.output("out", array)};
}

}  // namespace stile::python
