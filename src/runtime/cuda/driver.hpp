// The part of the CUDA driver API that Stile uses, declared here so that building needs no toolkit.
// tests/runtime/cuda_test.cpp holds it against cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "support/shared_library.hpp"

namespace stile::cuda {

enum class Result : int { success = 0, out_of_memory = 2, not_initialized = 3 };

using Handle = void*;   // a context, stream, library, kernel or memory pool
using Address = void*;  // CUdeviceptr

enum class DeviceAttribute : int {
  sm_count = 16,
  l2_bytes = 38,
  capability_major = 75,
  capability_minor = 76,
  shared_bytes_per_block = 97,
};

enum class KernelAttribute : int {
  max_threads = 0,
  static_shared_bytes = 1,
  max_dynamic_shared_bytes = 8,
  cluster_x = 11,
  cluster_y = 12,
  cluster_z = 13,
  allow_large_cluster = 14,
};

enum class CaptureMode : int { relaxed = 2 };
enum class PoolAttribute : int { release_threshold = 4 };
enum class TensorMapType : int { uint8, uint16, uint32, int32, uint64, int64, float16, float32, float64, bfloat16 };

struct LaunchAttribute {
  enum class Id : int { cooperative = 2, cluster = 4, dependent_launch = 6 } id;
  alignas(8) std::array<unsigned, 16> value;
};

struct Launch {
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  std::array<std::uint64_t, 9> reserved{};
};

// X(member, symbol, parameters...). Each function returns a Result.
#define STILE_DRIVER_FUNCTIONS(X)                                                                                 \
  X(init, cuInit, unsigned)                                                                                       \
  X(version, cuDriverGetVersion, int*)                                                                            \
  X(error_name, cuGetErrorName, Result, const char**)                                                             \
  X(error_text, cuGetErrorString, Result, const char**)                                                           \
  X(device_count, cuDeviceGetCount, int*)                                                                         \
  X(device, cuDeviceGet, int*, int)                                                                               \
  X(device_name, cuDeviceGetName, char*, int, int)                                                                \
  X(device_attribute, cuDeviceGetAttribute, int*, DeviceAttribute, int)                                           \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, Handle*, int)                                               \
  X(current_context, cuCtxGetCurrent, Handle*)                                                                    \
  X(current_device, cuCtxGetDevice, int*)                                                                         \
  X(context_id, cuCtxGetId, Handle, unsigned long long*)                                                          \
  X(push_context, cuCtxPushCurrent_v2, Handle)                                                                    \
  X(pop_context, cuCtxPopCurrent_v2, Handle*)                                                                     \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, CaptureMode*)                                       \
  X(create_stream, cuStreamCreate, Handle*, unsigned)                                                             \
  X(destroy_stream, cuStreamDestroy_v2, Handle)                                                                   \
  X(synchronize, cuStreamSynchronize, Handle)                                                                     \
  X(allocate, cuMemAlloc_v2, Address*, std::size_t)                                                               \
  X(free, cuMemFree_v2, Address)                                                                                  \
  X(create_pool, cuMemPoolCreate, Handle*, const PoolProperties*)                                                 \
  X(set_pool_attribute, cuMemPoolSetAttribute, Handle, PoolAttribute, void*)                                      \
  X(allocate_on, cuMemAllocFromPoolAsync, Address*, std::size_t, Handle, Handle)                                  \
  X(free_on, cuMemFreeAsync, Address, Handle)                                                                     \
  X(upload, cuMemcpyHtoD_v2, Address, const void*, std::size_t)                                                   \
  X(download, cuMemcpyDtoH_v2, void*, const void*, std::size_t)                                                   \
  X(fill, cuMemsetD8_v2, Address, unsigned char, std::size_t)                                                     \
  X(fill_on, cuMemsetD8Async, Address, unsigned char, std::size_t, Handle)                                        \
  X(copy_on, cuMemcpyDtoDAsync_v2, Address, Address, std::size_t, Handle)                                         \
  X(load_library, cuLibraryLoadData, Handle*, const void*, int*, void**, unsigned, int*, void**, unsigned)        \
  X(unload_library, cuLibraryUnload, Handle)                                                                      \
  X(kernel, cuLibraryGetKernel, Handle*, Handle, const char*)                                                     \
  X(kernel_attribute, cuKernelGetAttribute, int*, KernelAttribute, Handle, int)                                   \
  X(set_kernel_attribute, cuKernelSetAttribute, KernelAttribute, int, Handle, int)                                \
  X(kernel_parameter, cuKernelGetParamInfo, Handle, std::size_t, std::size_t*, std::size_t*)                      \
  X(launch, cuLaunchKernelEx, const Launch*, Handle, void**, void**)                                              \
  X(encode_tensor_map, cuTensorMapEncodeTiled, void*, TensorMapType, unsigned, const void*, const std::uint64_t*, \
    const std::uint64_t*, const std::uint32_t*, const std::uint32_t*, int, int, int, int)

struct Driver {
  static constexpr int oldest_version = 13000;
  static constexpr std::string_view remedy = "install NVIDIA's driver, 580 or newer, or use the simulator";

  SharedLibrary library{"libcuda.so.1", remedy};

#define STILE_DRIVER_MEMBER(member, symbol, ...) STILE_IMPORT(member, symbol, Result(__VA_ARGS__));
  STILE_DRIVER_FUNCTIONS(STILE_DRIVER_MEMBER)
#undef STILE_DRIVER_MEMBER
};

// Loaded and initialised on first use. Throws Unavailable when there is no driver or no card.
const Driver& driver();

// Throws DeviceError as "what: the driver's words".
[[noreturn]] void fail_with(Result result, std::string_view what);

inline void check(Result result, std::string_view what) {
  if (result != Result::success) fail_with(result, what);
}

}  // namespace stile::cuda
