// Lengths in whole steps.
#pragma once

#include <cstdint>

namespace stile {

constexpr std::int64_t ceil_div(std::int64_t length, std::int64_t step) { return (length + step - 1) / step; }
constexpr std::int64_t round_up(std::int64_t length, std::int64_t step) { return ceil_div(length, step) * step; }

}  // namespace stile
