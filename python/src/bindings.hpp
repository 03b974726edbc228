// The areas of the extension module. Each has its own file.
#pragma once

#include <nanobind/nanobind.h>

#include "gil.hpp"

namespace stile::python {

namespace nb = nanobind;
using namespace nb::literals;

using WithoutGil = nb::call_guard<ReleaseGil>;

void bind_errors(nb::module_& module);
void bind_layout(nb::module_& parent);
void bind_device(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_module(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_dispatch(nb::module_& module);
void bind_trust(nb::module_& module);
void bind_timing_test(nb::module_& module);
void bind_check(nb::module_& module);
void bind_audit(nb::module_& module);
void bind_matmul(nb::module_& module);
void bind_quantize(nb::module_& module);
void bind_rowwise(nb::module_& module);
void bind_conv(nb::module_& module);
void bind_pooling(nb::module_& module);
void bind_pointwise(nb::module_& module);
void bind_lookup(nb::module_& module);
void bind_attention(nb::module_& module);
void bind_attention_backward(nb::module_& module);
void bind_tile_kernel(nb::module_& parent);
void bind_tile_builder(nb::module_& parent);
void bind_tile_explicit(nb::module_& module);

}  // namespace stile::python
