// What is fixed when the portable backward pass is compiled, and what its kernels take. The host includes this too.
#pragma once

#include "stile/kernels/attention/arguments.hpp"
#include "stile/layout/dtype.hpp"

namespace stile {

struct PortableBackwardConfig {
  static constexpr int warps = 4, threads = 32 * warps, held_rows = 16 * warps, stages = 2;

  DType dtype = DType::bfloat16;
  int dim = 128;       // the head dimension, padded with zeros to a multiple of 64
  int out_vector = 8;  // as Promise::vector, for the gradients
  // Keeps about twice the type's bits until the last rounding, for twelve products in place of seven.
  bool precise = false;
  int streamed_rows = 32;  // or 16

  // A block has registers for this many columns of grad_k and grad_v.
  STILE_HD constexpr int key_columns() const { return dim % 128 == 0 ? 128 : 64; }
  STILE_HD constexpr int shared_bytes() const { return 2 * (held_rows + stages * streamed_rows) * dim * 2; }
};

struct PortableBackwardArguments : AttentionArguments {
  AttentionShape mirrored;  // with queries and keys exchanged, so that its slots number the tiles of keys
  StridedMatrix grad_out;
  StridedMatrix grad_lse;  // zeros if its data is null
  StridedMatrix grad_q, grad_k, grad_v;
  StridedMatrix means;  // a float for each query, which the first kernel leaves for the second
};

}  // namespace stile
