// The products that take cuBLAS's arguments.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "c_api/call.hpp"
#include "stile/error.hpp"
#include "stile/matmul.hpp"
#include "support/float_format.hpp"
#include "support/text.hpp"

namespace stile::c_api {
namespace {

struct Compute {
  DType factors;  // the type of alpha and beta
  bool tf32 = false;
};

// Beyond those of stile.h there are cuBLAS's pedantic and emulated types, and the cudaDataType that older callers pass.
Compute compute_of(const Call& call, int number) {
  constexpr int pedantic = 1, fast_16f = 74, fast_16bf = 75, emulated_32f = 78, emulated_64f = 79;
  switch (number) {
    case STILE_FLOAT16:
    case STILE_COMPUTE_16F:
    case STILE_COMPUTE_16F + pedantic: return {DType::float16};
    case STILE_FLOAT32:
    case STILE_COMPUTE_32F:
    case STILE_COMPUTE_32F + pedantic:
    case emulated_32f: return {DType::float32};
    case fast_16f:
    case fast_16bf:
    case STILE_COMPUTE_32F_FAST_TF32: return {DType::float32, true};
    case STILE_FLOAT64:
    case STILE_COMPUTE_64F:
    case STILE_COMPUTE_64F + pedantic:
    case emulated_64f: return {DType::float64};
    case STILE_INT32:
    case STILE_COMPUTE_32I:
    case STILE_COMPUTE_32I + pedantic: return {DType::int32};
    default: fail<InvalidArgument>("{}: compute_type is {}; use one of enum stile_compute", call.function(), number);
  }
}

template <class T>
T load(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

double factor(const Call& call, std::string_view name, const void* address, DType dtype) {
  if (!address) fail<InvalidArgument>("{}: {} is NULL; point it to a {}", call.function(), name, name_of(dtype));
  if (dtype == DType::float16) return numerics::decode(numerics::f16, load<std::uint16_t>(address));
  if (dtype == DType::int32) return load<std::int32_t>(address);
  return dtype == DType::float32 ? load<float>(address) : load<double>(address);
}

struct ColumnMajor {
  std::string_view name;
  const void* data;
  int type, operation, pitch;
  long long batch_stride;
};

// As [batches, rows, columns] of op(matrix).
TensorView view_of(const Call& call, const ColumnMajor& matrix, int batches, int rows, int columns) {
  if (matrix.operation < STILE_OP_N || matrix.operation > STILE_OP_C) {
    fail<InvalidArgument>("{}: trans{} is {}; use STILE_OP_N or STILE_OP_T", call.function(), matrix.name,
                          matrix.operation);
  }
  const bool transposed = matrix.operation != STILE_OP_N;
  const int stored_rows = transposed ? columns : rows;
  if (matrix.pitch < std::max(stored_rows, 1)) {
    fail<InvalidArgument>("{}: ld{} is {}; it must be at least {}, the rows of {} as it is stored, by columns",
                          call.function(), matrix.name, matrix.pitch, std::max(stored_rows, 1), matrix.name);
  }
  const TensorView stored =
      call.view(matrix.data, call.dtype(matrix.name, matrix.type), {batches, stored_rows, transposed ? rows : columns},
                {matrix.batch_stride, 1, matrix.pitch});
  return transposed ? stored.transposed() : stored;
}

}  // namespace
}  // namespace stile::c_api

using namespace stile;

stile_status stile_gemm_strided_batched_ex(const stile_context* context, int transa, int transb, int m, int n, int k,
                                           const void* alpha, const void* a, int a_type, int lda, long long stride_a,
                                           const void* b, int b_type, int ldb, long long stride_b, const void* beta,
                                           void* c, int c_type, int ldc, long long stride_c, int batch_count,
                                           int compute_type, int /*algo*/) {
  const char* function = batch_count == 1 ? "stile_gemm_ex" : "stile_gemm_strided_batched_ex";
  return c_api::run(function, context, [&](const c_api::Call& call) {
    if (std::min({m, n, k, batch_count}) < 0) {
      fail<InvalidArgument>("{}: m is {}, n {}, k {} and batch_count {}; none may be negative", function, m, n, k,
                            batch_count);
    }
    TensorView left = c_api::view_of(call, {"a", a, a_type, transa, lda, stride_a}, batch_count, m, k);
    TensorView right = c_api::view_of(call, {"b", b, b_type, transb, ldb, stride_b}, batch_count, k, n);
    const TensorView out = c_api::view_of(call, {"c", c, c_type, STILE_OP_N, ldc, stride_c}, batch_count, m, n);
    const c_api::Compute compute = c_api::compute_of(call, compute_type);
    if ((compute.factors == DType::float64) != (left.dtype == DType::float64) ||
        (compute.factors == DType::int32) != (out.dtype == DType::int32)) {
      fail<InvalidArgument>(
          "{}: a is {}, c is {} and compute_type is {}; float64 goes with 64F, and an int32 c with 32I", function,
          name_of(left.dtype), name_of(out.dtype), compute_type);
    }
    MatmulOptions options{out, c_api::factor(call, "alpha", alpha, compute.factors),
                          c_api::factor(call, "beta", beta, compute.factors), compute.tf32};
    if (out.elements() == 0) return;
    // BLAS then reads neither a nor b, which may be null or hold NaN.
    if (options.alpha == 0 || k == 0) left.shape[2] = right.shape[1] = 0, options.alpha = 1;
    if (out.dtype == DType::int32 && (options.alpha != 1 || options.beta != 0)) {
      fail<InvalidArgument>("{}: alpha is {} and beta is {}; with an int32 c they must be 1 and 0, so make c float32",
                            function, options.alpha, options.beta);
    }
    matmul(left, right, out, options, call.context());
  });
}

stile_status stile_gemm_ex(const stile_context* context, int transa, int transb, int m, int n, int k, const void* alpha,
                           const void* a, int a_type, int lda, const void* b, int b_type, int ldb, const void* beta,
                           void* c, int c_type, int ldc, int compute_type, int algo) {
  return stile_gemm_strided_batched_ex(context, transa, transb, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0,
                                       beta, c, c_type, ldc, 0, 1, compute_type, algo);
}
