// Scalar types for device code, which includes no standard or toolkit header so that it compiles quickly.
#pragma once

#include "stile/layout/dtype.hpp"

#define STILE_DEVICE __device__ __forceinline__

namespace stile {

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

// Storage only: do arithmetic in float. The bits are those of the toolkit's types, so pointers may be cast.
struct bf16 {
  u16 bits;
};
struct f16 {
  u16 bits;
};
struct e4m3 {
  unsigned char bits;
};
struct e5m2 {
  unsigned char bits;
};

template <class First, class Second>
constexpr bool is_same = false;
template <class Both>
constexpr bool is_same<Both, Both> = true;

namespace detail {

template <class Scalar>
struct Identity {
  using Type = Scalar;
};
template <class Scalar>
struct WithoutConst : Identity<Scalar> {};
template <class Scalar>
struct WithoutConst<const Scalar> : Identity<Scalar> {};

template <DType>
struct ElementOf;
template <>
struct ElementOf<DType::bfloat16> : Identity<bf16> {};
template <>
struct ElementOf<DType::float16> : Identity<f16> {};
template <>
struct ElementOf<DType::float32> : Identity<float> {};
template <>
struct ElementOf<DType::float8_e4m3fn> : Identity<e4m3> {};
template <>
struct ElementOf<DType::float8_e5m2> : Identity<e5m2> {};
template <>
struct ElementOf<DType::int8> : Identity<signed char> {};
template <>
struct ElementOf<DType::int32> : Identity<int> {};

}  // namespace detail

template <DType dtype>
using Element = typename detail::ElementOf<dtype>::Type;

// The type in which the tensor cores sum products of T.
template <class Scalar>
using Accumulator = Element<is_same<Scalar, signed char> ? DType::int32 : DType::float32>;

template <class Scalar>
using WithoutConst = typename detail::WithoutConst<Scalar>::Type;

// An element's bits in the low end of a register, and back.
template <class Scalar>
STILE_DEVICE u32 bits_of(Scalar value) {
  if constexpr (is_same<Scalar, float>) {
    return __float_as_uint(value);
  } else if constexpr (requires { value.bits; }) {
    return value.bits;
  } else {
    return static_cast<u32>(value) & (~0U >> (32 - 8 * sizeof(Scalar)));
  }
}

template <class Scalar>
STILE_DEVICE Scalar from_bits(u32 bits) {
  if constexpr (is_same<Scalar, float>) {
    return __uint_as_float(bits);
  } else if constexpr (requires { Scalar::bits; }) {
    return Scalar{static_cast<decltype(Scalar::bits)>(bits)};
  } else {
    return static_cast<Scalar>(bits);
  }
}

}  // namespace stile
