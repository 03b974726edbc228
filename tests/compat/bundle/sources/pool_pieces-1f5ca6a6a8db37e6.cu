#include "stile/kernels/rowwise.hpp"

extern "C" __global__ void stile_pool_pieces(const __grid_constant__ stile::RowwiseArguments arguments) {
  stile::pool_pieces<stile::RowOp::softmax, false>(arguments);
}
