// Conversions between float and the storage types, and the hardware's fast functions.
#pragma once

#include "stile/device/ptx/text.hpp"

namespace stile {

template <class Scalar>
STILE_DEVICE float to_float(Scalar value) {
  if constexpr (is_same<Scalar, bf16>) {
    return __uint_as_float(u32{value.bits} << 16);
  } else if constexpr (is_same<Scalar, f16>) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
  } else if constexpr (is_same<Scalar, e4m3> || is_same<Scalar, e5m2>) {
    u32 halves;
    asm("cvt.rn.f16x2.%2x2 %0, %1;"
        : "=r"(halves)
        : "h"(u16{value.bits}), "C"(ptx::Spelt<ptx::Text{ptx::operand_type<Scalar>()}>::chars));
    return to_float(from_bits<f16>(halves));
  } else {
    return static_cast<float>(value);
  }
}

namespace ptx {

// Two floats rounded to nearest, `low` in the low bits. FP8 saturates at its largest finite value.
template <class Scalar>
STILE_DEVICE u32 round_pair(float low, float high) {
  using Type = Spelt<Text{operand_type<Scalar>()}>;
  if constexpr (sizeof(Scalar) == 2) {
    u32 pair;
    asm("cvt.rn.%3x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low), "C"(Type::chars));
    return pair;
  } else {
    u16 pair;
    asm("cvt.rn.satfinite.%3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low), "C"(Type::chars));
    return pair;
  }
}

// Two FP8 values as two of a 16-bit type, which holds them exactly. Conversions are slow instructions, so this has one.
template <class To, class From>
STILE_DEVICE u32 widen_pair(u16 pair) {
  u32 halves;
  asm("cvt.rn.f16x2.%2x2 %0, %1;" : "=r"(halves) : "h"(pair), "C"(Spelt<Text{operand_type<From>()}>::chars));
  if constexpr (is_same<To, f16>) return halves;
  return __byte_perm(bits_of(to_float(from_bits<f16>(halves))), bits_of(to_float(from_bits<f16>(halves >> 16))),
                     0x7632);
}

// The compiler may turn `?:` into a branch around the work of one side, and never does so with this.
STILE_DEVICE float select(bool condition, float when_true, float when_false) {
  float chosen;
  asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; selp.f32 %0, %2, %3, p; }"
      : "=f"(chosen)
      : "r"(u32{condition}), "f"(when_true), "f"(when_false));
  return chosen;
}

STILE_DEVICE float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

STILE_DEVICE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

STILE_DEVICE float reciprocal_sqrt(float x) {
  asm("rsqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace ptx

template <class Scalar>
STILE_DEVICE Scalar from_float(float value) {
  if constexpr (requires { Scalar::bits; }) {
    return from_bits<Scalar>(ptx::round_pair<Scalar>(value, 0));
  } else {
    return static_cast<Scalar>(value);
  }
}

}  // namespace stile
