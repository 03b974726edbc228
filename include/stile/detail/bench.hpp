// Times Stile beside cuBLAS on a card, by the method of docs/performance.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "stile/context.hpp"
#include "stile/dtype.hpp"

namespace stile::detail {

struct GemmBenchmark {
  std::int64_t m = 0, n = 0, k = 0;
  DType dtype = DType::bfloat16;  // or float16
  std::string layout = "nt";      // for a[M, K] and then b[K, N]: n if it is row-major, t if column-major
};

struct GemmTimes {
  double stile_microseconds = 0;
  std::optional<double> cublas_microseconds;  // none if cuBLAS is not installed
  double first_call_milliseconds = 0;         // on the host, with whatever had to be compiled
  double host_microseconds = 0;               // of a warm call
};

// Checks a sample of Stile's result against float64 first. The context's stream is not used.
GemmTimes bench_gemm(Device card, const GemmBenchmark& problem, const Context& context = {});

}  // namespace stile::detail
