#include "ops/explain/cards.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>

#include "stile/error.hpp"
#include "stile/explain.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

struct Specification {
  std::string_view name, full_name;  // the second is the driver's
  int compute_capability, sm_count, shared_kib_per_block, l2_mib;
  double gigabytes_per_second;
  // Dense rates for operands of 1, 2, 4 and 8 bytes: int8's, float16's with float32 sums, and tf32's where there is
  // one.
  std::array<double, 4> teraflops;
};

constexpr auto cards = std::to_array<Specification>({
    {"t4", "Tesla T4", 75, 40, 64, 4, 320, {130, 65, 8.1, 0.25}},
    {"a100", "NVIDIA A100-SXM4-80GB", 80, 108, 163, 40, 2039, {624, 312, 156, 19.5}},
    {"rtx3090", "NVIDIA GeForce RTX 3090", 86, 82, 99, 6, 936, {284, 71, 35.6, 0.56}},
    {"l4", "NVIDIA L4", 89, 58, 99, 48, 300, {242, 121, 60, 0.47}},
    {"l40s", "NVIDIA L40S", 89, 142, 99, 96, 864, {733, 362, 183, 1.4}},
    {"rtx4090", "NVIDIA GeForce RTX 4090", 89, 128, 99, 72, 1008, {661, 165, 82.6, 1.3}},
    {"h100", "NVIDIA H100 80GB HBM3", 90, 132, 227, 50, 3350, {1979, 989, 495, 67}},
    {"h100-pcie", "NVIDIA H100 PCIe", 90, 114, 227, 50, 2000, {1513, 756, 378, 51}},
    {"h200", "NVIDIA H200", 90, 132, 227, 60, 4800, {1979, 989, 495, 67}},
    {"b200", "NVIDIA B200", 100, 148, 227, 126, 7700, {4500, 2250, 1100, 37}},
    {"rtx5090", "NVIDIA GeForce RTX 5090", 120, 170, 99, 96, 1792, {838, 210, 105, 1.6}},
});

// So that "RTX 4090" and "h100_pcie" are found.
std::string letters_and_digits(std::string_view name) {
  std::string plain;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) plain += static_cast<char>(std::tolower(letter));
  }
  return plain;
}

}  // namespace

std::vector<std::string> card_names() {
  std::vector<std::string> names(cards.size());
  std::ranges::transform(cards, names.begin(), &Specification::name);
  return names;
}

DeviceInfo named_card(std::string_view name) {
  if (name.empty()) return Device::cuda_count() > 0 ? Device::cuda().info() : named_card("h100");
  for (const Specification& card : cards) {
    if (letters_and_digits(name) != letters_and_digits(card.name) && name != card.full_name) continue;
    return {std::string(card.full_name), card.compute_capability, card.sm_count, card.shared_kib_per_block << 10,
            std::int64_t{card.l2_mib} << 20};
  }
  fail<InvalidArgument>("card is '{}'; the cards are {}", name, fmt::join(card_names(), ", "));
}

DeviceInfo ops::with_capability(DeviceInfo card, int compute_capability) {
  if (compute_capability == card.compute_capability) return card;
  card.name = text("sm_{}", compute_capability);
  card.compute_capability = compute_capability;
  // The table is in order of generation, so the last that matches is the nearest.
  for (const Specification& known : cards) {
    if (known.compute_capability <= compute_capability) card.shared_bytes_per_block = known.shared_kib_per_block << 10;
  }
  return card;
}

std::optional<double> ops::roofline_microseconds(const DeviceInfo& card, const Plan::Choice& choice) {
  const auto* found = std::ranges::find(cards, card.name, &Specification::full_name);
  if (found == cards.end()) return std::nullopt;
  const double teraflops = found->teraflops[std::countr_zero<unsigned>(size_of(choice.dtype))];
  return std::max(choice.bytes / found->gigabytes_per_second / 1e3, choice.flops / teraflops / 1e6);
}

}  // namespace stile
