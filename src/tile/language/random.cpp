// Philox 4x32 and 4x64, of Salmon, Moraes, Dror and Shaw, keyed and scaled as in Triton.
#include <numbers>

#include "tile/language/rules.hpp"

namespace stile::tile::language {
namespace {

struct Constants {
  std::array<std::uint64_t, 2> multipliers;
  std::array<std::uint64_t, 2> key_steps;
};

constexpr Constants narrow{{0xD2511F53, 0xCD9E8D57}, {0x9E3779B9, 0xBB67AE85}};
constexpr Constants wide{{0xD2E7470EE14C6C93, 0xCA5A826395121157}, {0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B}};

int word_bits(std::string_view what, const Tile& x) {
  if (!x.type().is_integer() || x.type().bits() < 32) {
    refuse("{} must be integers of 32 or 64 bits, not {}", what, describe(x));
  }
  return x.type().bits();
}

}  // namespace

Quad philox(Quad counter, Tile key_low, Tile key_high, int rounds) {
  const int bits = word_bits("Philox's counters", counter[0]);
  const DType word = integer_of(bits, false);
  const Constants& constants = bits == 32 ? narrow : wide;
  const Tile first = cast(constants.multipliers[0], word), second = cast(constants.multipliers[1], word);
  for (Tile& part : counter) part = bitcast(part, word);
  key_low = cast(key_low, word);
  key_high = cast(key_high, word);
  for (int round = 0; round < rounds; ++round) {
    counter = {multiply_high(counter[2], second) ^ counter[1] ^ key_low, counter[2] * second,
               multiply_high(counter[0], first) ^ counter[3] ^ key_high, counter[0] * first};
    key_low = key_low + constants.key_steps[0];
    key_high = key_high + constants.key_steps[1];
  }
  return counter;
}

Quad philox(const Tile& seed, const Quad& counter, int rounds) {
  if (!is_whole(seed.type())) refuse("a seed must be an integer, not {}", describe(seed));
  const Tile key = cast(seed, DType::uint64);
  return philox(counter, key, counter[0].type().bits() == 32 ? key >> 32 : Tile(0), rounds);
}

Quad random_bits(const Tile& seed, const Tile& offsets, int rounds) {
  if (!is_whole(offsets.type())) refuse("the offsets of random numbers are integers, not {}", describe(offsets));
  const Tile zero = cast(0, DType::uint32);
  const Tile high = offsets.type().bits() > 32 ? cast(offsets >> 32, DType::uint32) : zero;
  return philox(seed, {cast(offsets, DType::uint32), high, zero, zero}, rounds);
}

Tile bits_to_uniform(const Tile& bits) {
  const int width = word_bits("random bits", bits);
  const Tile number = bitcast(bits, integer_of(width, true));
  // A little less than 2^-31 or 2^-63, so that the largest integer, rounded up, still gives less than 1.
  return where(number < 0, ~number, number) * (width == 32 ? 0x1.fffffep-32 : 0x1.fffffcp-64);
}

std::pair<Tile, Tile> uniform_to_normal(const Tile& first, const Tile& second) {
  const Tile radius = math("fast_sqrtf", {-2.0 * math("log", {maximum(first, 1e-7)})});
  const Tile angle = 2 * std::numbers::pi * second;
  return {radius * math("cos", {angle}), radius * math("sin", {angle})};
}

}  // namespace stile::tile::language
