#include "ops/gemm/epilogue.hpp"

#include <algorithm>

#include "ops/spelling.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

// A thread holds neighbouring sums in pairs.
constexpr int pair = 2;

int take_slot(int& count, std::string_view kind) {
  if (count == EpilogueSteps::slots) {
    fail<InvalidArgument>("epilogue: a product can take {} {} in all, counting those of its other options; pass fewer",
                          EpilogueSteps::slots, kind);
  }
  return count++;
}

// ptxas loads a later step's operands before it works out an activation. Without this much room, it then spills.
int working_registers(std::string_view function) {
  if (function == "Gelu") return 24;
  return function == "GeluTanh" || function == "Silu" ? 8 : 0;
}

}  // namespace

EpilogueSteps::Operand EpilogueSteps::scalar(float value) {
  const int slot = take_slot(scalar_count_, "numbers");
  scalars_[slot] = value;
  return {false, slot};
}

EpilogueSteps::Operand EpilogueSteps::tensor(std::string_view loader) {
  const int slot = take_slot(tensor_count_, "tensors");
  loaders_[slot] = loader;
  return {true, slot};
}

void EpilogueSteps::add(std::string_view function, std::vector<Operand> operands) {
  heavy_ = heavy_ || function != "Multiply";
  steps_.push_back({function, std::move(operands)});
}

void EpilogueSteps::add_custom(std::string_view source, std::vector<Operand> operands) {
  custom_source_ = source;
  add("stile_custom_step", std::move(operands));
}

void EpilogueSteps::gate(std::string_view activation) {
  gated_ = heavy_ = true;
  steps_.push_back({activation, {}, true});
}

void EpilogueSteps::transpose() {
  for (Matrix& tensor : tensors()) tensor = tensor.transposed();
  transposed_ = !transposed_;
}

// A tensor with one value for each row of the caller's product has no pairs, or odd and even M would each need a
// kernel.
int EpilogueSteps::vector_of(const Matrix& tensor) const {
  const bool follows_m = transposed_ && tensor.row_stride == 0;
  return tensor.column_stride == 1 && !follows_m && tensor.has_whole_vectors(Major::row, pair * size_of(tensor.dtype))
             ? pair
             : 1;
}

int EpilogueSteps::registers(int rows, int columns) const {
  if (tensor_count_ == 0) return 0;
  int working = 0;
  for (const Step& step : steps_) working = std::max(working, working_registers(step.function));
  if (!promises_) return working + tensor_count_ * (rows / 32) * (columns / 4);
  int bytes = 0;
  for (int slot = 0; slot < tensor_count_; ++slot) {
    const Matrix& tensor = tensors_[slot];
    const auto along = [&](std::int64_t stride, int count) {
      return stride == 0 && loaders_[slot] == "Tensor" ? 1 : count;
    };
    const int values = along(tensor.row_stride, rows / 32) * along(tensor.column_stride, columns / 4);
    bytes += values * (vector_of(tensor) == pair && size_of(tensor.dtype) == 2 ? 2 : 4);
    if (loaders_[slot] != "Tensor") bytes += rows / 32 * 16;  // where each row lies
  }
  return working + bytes / 4;
}

EpilogueArguments EpilogueSteps::arguments() const {
  EpilogueArguments arguments;
  std::copy_n(tensors_.begin(), tensor_count_, arguments.tensors);
  std::copy_n(scalars_.begin(), scalar_count_, arguments.scalars);
  return arguments;
}

std::string EpilogueSteps::definition() const { return empty() ? std::string() : source(); }

std::string EpilogueSteps::source() const {
  std::string chain;
  for (const Step& step : steps_) {
    if (step.is_gate) {
      chain = text("Gated<Chain<{}>, {}>", chain, step.function);
      continue;
    }
    chain += text("{}Map<{}", chain.empty() ? "" : ", ", step.function);
    for (const auto [is_tensor, slot] : step.operands) {
      const Matrix& tensor = tensors_[slot];
      chain += is_tensor ? text(", {}<{}, {}, {}>", loaders_[slot], slot, element_source(tensor.dtype),
                                promises_ ? promise_source(tensor, vector_of(tensor)) : "stile::Promise{}")
                         : text(", Scalar<{}>", slot);
    }
    chain += ">";
  }
  // The caller's text comes first and by itself, so that its errors carry its own line numbers.
  const std::string custom = custom_source_.data() == nullptr ? ""
                                                              : text(R"(#line 1 "epilogue"
{}

#line 1 "generated.cu"
struct stile_custom_step {{
  template <class... Floats>
  __device__ float operator()(Floats... values) const {{ return ::epilogue(values...); }}
}};
)",
                                                                     custom_source_);
  return text("{}namespace stile::epilogue {{\nusing Fused = Chain<{}>;\n}}\n", custom, chain);
}

}  // namespace stile::ops
