#include "bindings.hpp"

NB_MODULE(_core, module) {
  using namespace stile::python;
  module.attr("version") = STILE_VERSION;
  // Contexts and the table of array types live until the process ends.
  nb::set_leak_warnings(false);
  make_exit_wait_for_calls();
  bind_errors(module);
  bind_layout(module);
  bind_device(module);
  bind_kernel(module);
  bind_module(module);
  bind_plan(module);
  bind_trust(module);
  bind_timing_test(module);
  bind_dispatch(module);
  bind_check(module);
  bind_audit(module);
  bind_matmul(module);
  bind_quantize(module);
  bind_rowwise(module);
  bind_conv(module);
  bind_pooling(module);
  bind_pointwise(module);
  bind_lookup(module);
  bind_attention(module);
  bind_attention_backward(module);
  bind_tile_kernel(module);
  bind_tile_builder(module);
  bind_tile_explicit(module);
}
