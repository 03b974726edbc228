// The bundled kernel: transposes a 4 x 8 matrix.
#include <stile/layout/algebra.hpp>

using namespace stile;

constexpr Layout by_rows = "(4,8):(8,1)"_layout;

extern "C" __global__ void transpose(const int* x, int* out) { out[threadIdx.x] = x[eval<by_rows>(threadIdx.x)]; }
