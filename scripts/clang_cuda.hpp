// What nvcc declares by itself, so that clang-tidy can read device code. Clang 14 cannot parse CUDA 13's headers.
#pragma once

#define __CUDACC__
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __grid_constant__

#include <__clang_cuda_builtin_vars.h>
#include <stdlib.h>

__device__ void __syncwarp(unsigned lanes = ~0U);
__device__ unsigned long __cvta_generic_to_shared(const void* pointer);
__device__ bool __any_sync(unsigned lanes, bool value);
__device__ bool __all_sync(unsigned lanes, bool value);
__device__ unsigned atomicAdd(unsigned* counter, unsigned value);
__device__ void* __cvta_shared_to_generic(unsigned long address);
__device__ unsigned long __cvta_generic_to_global(const void* pointer);
__device__ void* __cvta_global_to_generic(unsigned long address);
__device__ float __logf(float x);
__device__ float __tanhf(float x);
__device__ unsigned __float_as_uint(float value);
__device__ float __uint_as_float(unsigned bits);
__device__ int __float2int_rn(float value);
__device__ unsigned __isGlobal(const void* pointer);
__device__ unsigned __reduce_max_sync(unsigned lanes, unsigned value);
__device__ unsigned atomicMax(unsigned* pointer, unsigned value);
__device__ unsigned __byte_perm(unsigned low, unsigned high, unsigned selector);
__device__ unsigned __ballot_sync(unsigned lanes, bool value);
__device__ int __float_as_int(float value);
__device__ float __int_as_float(int bits);
__device__ float __fmul_rn(float a, float b);
__device__ float __fadd_rn(float a, float b);
__device__ float __fadd_rd(float a, float b);
__device__ float __fsub_rn(float a, float b);
__device__ float fabsf(float x);
__device__ float fmaxf(float a, float b);
__device__ float fminf(float a, float b);
__device__ int __popc(unsigned bits);
__device__ float erff(float x);
__device__ float fmaf(float a, float b, float c);
template <class A, class B>
__device__ auto min(A a, B b) -> decltype(a + b);
template <class A, class B>
__device__ auto max(A a, B b) -> decltype(a + b);
template <class T>
__device__ T __shfl_sync(unsigned lanes, T value, int source);
template <class T>
__device__ T __shfl_xor_sync(unsigned lanes, T value, int mask);
template <class T>
__device__ T __shfl_up_sync(unsigned lanes, T value, unsigned distance);
template <class T>
__device__ T __reduce_add_sync(unsigned lanes, T value);
