// Why a backend cannot serve a card, in the words of every op. Each reason is empty if it can.
#pragma once

#include <string>

#include "stile/device.hpp"
#include "support/text.hpp"

namespace stile::ops {

// Hopper's own instructions are in no later card.
inline std::string hopper_card_refusal(const DeviceInfo& card) {
  if (card.compute_capability == 90) return {};
  return text("needs compute capability 9.0, not {:.1f}", card.compute_capability / 10.0);
}

inline std::string portable_card_refusal(const DeviceInfo& card, bool has_fp8 = false) {
  if (card.compute_capability >= (has_fp8 ? 89 : 80)) return {};
  return text("needs compute capability {}, not {:.1f}", has_fp8 ? "8.9 for FP8" : "8.0",
              card.compute_capability / 10.0);
}

}  // namespace stile::ops
