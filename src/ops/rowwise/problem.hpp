// Every rowwise op, in the one form that the backends take.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "ops/dispatch.hpp"
#include "stile/kernels/rowwise/config.hpp"

namespace stile::ops {

struct RowwiseProblem {
  // Rows of `columns` elements, along the axes of `extents`.
  struct Tensor {
    void* data;
    DType dtype;
    std::int64_t column_stride;
    Dims strides;  // none for a tensor of one row
  };

  RowOp op;
  bool backward = false;
  float eps = 0;
  std::int64_t rows = 1, columns = 0;
  Dims extents = {};  // at least one, in the order of the result's strides, smallest first
  std::array<std::optional<Tensor>, row_slot::count> tensors = {};
  std::optional<Tensor> weight_gradient = {}, bias_gradient = {};
  std::string type_refusal = {};  // why Stile's own kernels cannot serve it
};

// Dispatches to a backend. There are columns, and with no rows only the gradients of the weights are written.
void run_rowwise(const RowwiseProblem& problem, Call& call, LazyOptions options);

}  // namespace stile::ops
