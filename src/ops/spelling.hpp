// Values of the kernels' configs, as generated source spells them.
#pragma once

#include <string>

#include "stile/dtype.hpp"
#include "stile/kernels/gemm/config.hpp"

namespace stile::ops {

std::string source_of(DType dtype);
std::string element_source(DType dtype);
std::string source_of(Major major);
std::string source_of(Grouping grouping);
std::string source_of(Summation summation);

}  // namespace stile::ops
