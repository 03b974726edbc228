// A product's epilogue, as the host assembles it from the types in kernels/gemm/epilogue.hpp.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/gemm/matrix.hpp"

namespace stile {
enum class Activation;
}

namespace stile::ops {

class EpilogueSteps {
 public:
  static constexpr int slots = EpilogueArguments::slots;

  struct Operand {
    bool is_tensor;
    int slot;
  };

  Operand scalar(float value);
  // The tensor's place in memory is filled in later, through tensors(). `loader` is a type in stile::epilogue that
  // takes the parameters of Tensor.
  Operand tensor(std::string_view loader = "Tensor");

  // `function` is a type in stile::epilogue.
  void add(std::string_view function, std::vector<Operand> operands = {});
  // Ends with the function `epilogue` that `source` defines.
  void add_custom(std::string_view source, std::vector<Operand> operands);
  // The steps so far become those before the gate.
  void gate(std::string_view activation);

  // For the transposed product.
  void transpose();

  // Makes the source the same for tensors of any strides and alignment.
  void promise_nothing() { promises_ = false; }

  bool empty() const { return steps_.empty(); }
  bool gated() const { return gated_; }
  // Whether it takes long enough to be worth hiding under another tile's products.
  bool heavy() const { return heavy_; }
  std::span<Matrix> tensors() { return std::span(tensors_).first(tensor_count_); }
  const Matrix& tensor_at(int slot) const { return tensors_[slot]; }

  // What each thread of a warpgroup needs to hold the operands of a tile of sums, and to work beside them.
  int registers(int rows, int columns) const;

  EpilogueArguments arguments() const;
  // Source that defines the type stile::epilogue::Fused; empty when there are no steps, so that it is cheap as a key.
  std::string definition() const;
  // The same, never empty.
  std::string source() const;

 private:
  struct Step {
    std::string_view function;
    std::vector<Operand> operands;
    bool is_gate = false;
  };

  // How many neighbouring values of the tensor a thread may load at once.
  int vector_of(const Matrix& tensor) const;

  std::vector<Step> steps_;
  std::string_view custom_source_;
  std::array<Matrix, slots> tensors_;
  std::array<std::string_view, slots> loaders_{};
  std::array<float, slots> scalars_{};
  int tensor_count_ = 0, scalar_count_ = 0;
  bool gated_ = false, heavy_ = false, promises_ = true, transposed_ = false;
};

// The type in stile::epilogue; empty for none.
std::string_view function_of(Activation activation);

}  // namespace stile::ops
