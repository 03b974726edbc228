// The cards that can be named.
#pragma once

#include <optional>

#include "stile/context.hpp"

namespace stile::ops {

// `card`, as if it were of another generation.
DeviceInfo with_capability(DeviceInfo card, int compute_capability);

// None for a card that is not among them.
std::optional<double> roofline_microseconds(const DeviceInfo& card, const Plan::Choice& choice);

}  // namespace stile::ops
