// Correctly rounded arithmetic on the bit patterns of any format, with the NaNs that an H100 gives.
// The host's floating-point environment must be the default one.
#pragma once

#include "support/float_format.hpp"

namespace stile::numerics {

Bits add(Format format, Bits a, Bits b, Mode mode = {});
Bits subtract(Format format, Bits a, Bits b, Mode mode = {});
Bits multiply(Format format, Bits a, Bits b, Mode mode = {});
Bits multiply_add(Format format, Bits a, Bits b, Bits c, Mode mode = {});
Bits divide(Format format, Bits a, Bits b, Mode mode = {});
Bits square_root(Format format, Bits a, Mode mode = {});

// A NaN loses to a number, and -0 is less than +0.
Bits minimum(Format format, Bits a, Bits b);
Bits maximum(Format format, Bits a, Bits b);

Bits convert(Format to, Format from, Bits x, Mode mode = {});
double round_to_integral(double value, Rounding rounding);

}  // namespace stile::numerics
