// Instruction text built at compile time, for the "C" constraint of inline PTX.
#pragma once

#include "stile/device/types.hpp"

namespace stile::ptx {

struct Text {
  char chars[32] = {};
  int length = 0;

  template <class... Parts>
  constexpr STILE_HD explicit Text(Parts... parts) {
    (append(parts), ...);
  }

  constexpr STILE_HD void append(const char* part) {
    while (*part != 0) chars[length++] = *part++;
  }

  constexpr STILE_HD void append(int number) {
    if (number >= 10) append(number / 10);
    chars[length++] = static_cast<char>('0' + number % 10);
  }
};

// The constraint wants a plain array with no padding, so the text is spelt out again at its exact length.
template <Text text, int... i>
struct Spelt : Spelt<text, i..., sizeof...(i)> {};

template <Text text, int... i>
requires(sizeof...(i) == text.length) struct Spelt<text, i...> {
  static constexpr char chars[] = {text.chars[i]..., 0};
};

// As the operand of a matrix instruction; float is read as tf32.
template <class Scalar>
constexpr STILE_HD const char* operand_type() {
  if (is_same<Scalar, bf16>) return "bf16";
  if (is_same<Scalar, f16>) return "f16";
  if (is_same<Scalar, e4m3>) return "e4m3";
  if (is_same<Scalar, e5m2>) return "e5m2";
  return is_same<Scalar, float> ? "tf32" : "s8";
}

template <class Scalar>
constexpr STILE_HD const char* accumulator_type() {
  return is_same<Scalar, signed char> ? "s32" : "f32";
}

}  // namespace stile::ptx
