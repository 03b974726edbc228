// Gives the tensor-core kernels operands that they can read 16 bytes at a time.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>

#include "ops/call.hpp"
#include "ops/gemm/matrix.hpp"

namespace stile::ops {

// What the padding of both operands may add to the workspace.
constexpr std::size_t most_padding_bytes = 30'000'000;

// How a kernel is to read one operand: in place if it can, or else from a copy in the workspace.
class ReadableOperand {
 public:
  // `only` is the major that the kernel insists on, if any, and `dtype` the type that it multiplies. Unlike TMA,
  // cp.async reads the last vector of a line whole, which is what `whole_vectors` says.
  ReadableOperand(const Matrix& matrix, const GemmShape& shape, std::optional<Major> only, DType dtype,
                  bool whole_vectors = false);

  Major major() const { return major_; }
  // In bytes, from one line that the kernel reads to the next.
  std::int64_t pitch_bytes() const;
  std::size_t workspace_bytes() const { return bytes_; }
  // How much of that is padding or widening.
  std::size_t padding_bytes() const { return bytes_ == 0 ? 0 : bytes_ - elements_ * size_of(matrix_.dtype); }

  // Pads the copy's lines no more than they need, although they are then read more slowly.
  void pad_least();

  // Queues the copy, if there is to be one, and returns the matrix to read.
  Matrix prepare(void* workspace, Call& call) const;
  // The same for two operands, whose copies share a launch if they are small and alike.
  static std::pair<Matrix, Matrix> prepare(const ReadableOperand& a, void* a_workspace, const ReadableOperand& b,
                                           void* b_workspace, Call& call);

 private:
  struct Copy;

  Matrix lines() const { return major_ == Major::row ? matrix_ : matrix_.transposed(); }
  void pad_to(int alignment);
  Copy copy_to(void* workspace, const Call& call) const;

  Matrix matrix_;
  DType dtype_;
  Major major_ = Major::row;
  int batches_, outer_batches_;  // of distinct matrices
  std::int64_t pitch_ = 0;       // of the copy
  std::size_t bytes_ = 0, elements_ = 0;
};

}  // namespace stile::ops
