// Loads and stores by threads: vectors, cp.async, ldmatrix and stmatrix. Shared addresses are 32-bit.
#pragma once

#include "stile/device/ptx/text.hpp"

namespace stile::ptx {

STILE_DEVICE u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

// The same pointer to global memory, of which the compiler no longer knows how it was computed.
template <class Scalar>
STILE_DEVICE Scalar* opaque_global(Scalar* pointer) {
  const void* address = pointer;  // NVVM fails on the same with a pointer to FP8
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return static_cast<Scalar*>(const_cast<void*>(address));
}

// Fewer than four bytes travel in the low end of words[0].
template <int Bytes>
STILE_DEVICE void load_shared(u32* words, u32 address) {
  if constexpr (Bytes == 16) {
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
  } else if constexpr (Bytes == 8) {
    asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];" : "=r"(words[0]), "=r"(words[1]) : "r"(address));
  } else {
    asm volatile("ld.shared.u%2 %0, [%1];" : "=r"(words[0]) : "r"(address), "n"(8 * Bytes));
  }
}

template <int Bytes>
STILE_DEVICE void store_shared(u32 address, const u32* words) {
  if constexpr (Bytes == 16) {
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(words[0]), "r"(words[1]), "r"(words[2]),
                 "r"(words[3]));
  } else if constexpr (Bytes == 8) {
    asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(address), "r"(words[0]), "r"(words[1]));
  } else {
    asm volatile("st.shared.u%2 [%0], %1;" ::"r"(address), "r"(words[0]), "n"(8 * Bytes));
  }
}

// Only whole 16-byte copies can bypass L1.
template <int Bytes>
using CacheLevel = Spelt<Text{Bytes == 16 ? "cg" : "ca"}>;

template <int Bytes>
STILE_DEVICE void cp_async(u32 address, const void* source) {
  asm volatile("cp.async.%3.shared.global [%0], [%1], %2;" ::"r"(address), "l"(source), "n"(Bytes),
               "C"(CacheLevel<Bytes>::chars)
               : "memory");
}

// Reads `valid_bytes` and fills the rest with zeros. With none valid, `source` is not read.
template <int Bytes>
STILE_DEVICE void cp_async(u32 address, const void* source, int valid_bytes) {
  asm volatile("cp.async.%4.shared.global [%0], [%1], %2, %3;" ::"r"(address), "l"(source), "n"(Bytes),
               "r"(valid_bytes), "C"(CacheLevel<Bytes>::chars)
               : "memory");
}

// The same for data that is read once, which L2 then gives up first.
template <int Bytes>
STILE_DEVICE void cp_async_once(u32 address, const void* source, int valid_bytes) {
  // With a policy, ptxas 13.0 encodes an illegal instruction if it can split the address into a uniform part and the
  // rest. This mask changes no address, and keeps it whole.
  asm("and.b32 %0, %0, 0x7fffffff;" : "+r"(address));
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("cp.async.%5.shared.global.L2::cache_hint [%0], [%1], %2, %3, %4;" ::"r"(address), "l"(source),
               "n"(Bytes), "r"(valid_bytes), "l"(policy), "C"(CacheLevel<Bytes>::chars)
               : "memory");
}

STILE_DEVICE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Pending>
STILE_DEVICE void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

#if __CUDA_ARCH__ >= 900
constexpr bool has_stmatrix = true;
#else
constexpr bool has_stmatrix = false;
#endif

// Each of `Matrices` (2 or 4) 8x8 matrices of 16-bit elements fills one word. Lane l gives row l % 8 of matrix l / 8.
template <int Matrices, bool Transpose>
STILE_DEVICE void ldmatrix(u32* words, u32 address) {
  using Form = Spelt<Text{Matrices, Transpose ? ".trans" : ""}>;
  if constexpr (Matrices == 4) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x%5.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address), "C"(Form::chars));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x%3.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(address), "C"(Form::chars));
  }
}

template <int Matrices, bool Transpose>
STILE_DEVICE void stmatrix(u32 address, const u32* words) {
  using Form = Spelt<Text{Matrices, Transpose ? ".trans" : ""}>;
  if constexpr (Matrices == 4) {
    asm volatile("stmatrix.sync.aligned.m8n8.x%5.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(words[0]),
                 "r"(words[1]), "r"(words[2]), "r"(words[3]), "C"(Form::chars));
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x%3.shared.b16 [%0], {%1, %2};" ::"r"(address), "r"(words[0]),
                 "r"(words[1]), "C"(Form::chars));
  }
}

}  // namespace stile::ptx
