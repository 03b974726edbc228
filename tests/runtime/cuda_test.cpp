// What only a card has: contexts, graphs, and work that is still in flight.
#include <thread>

#include "ops/vendor/cublaslt.hpp"
#include "ops/vendor/cudnn.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/cuda/timing.hpp"
#include "stile/error.hpp"
#include "stile/module.hpp"
#include "support/devices.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

#if __has_include(<cublasLt.h>) && __has_include(<cudnn.h>)
#include <cublasLt.h>
#include <cudnn.h>
#endif

#if CUDA_VERSION >= 13000

// Calls a driver function by cuda.h's own declaration.
#define DRIVER(function) DRIVER_SYMBOL(function)
#define DRIVER_SYMBOL(symbol) cuda::driver().library.get<decltype(symbol)>(#symbol)

namespace stile::testing {
namespace {

using ::testing::ElementsAre;

template <auto ours, auto theirs>
constexpr bool same = static_cast<int>(ours) == static_cast<int>(theirs);

template <class Ours, class Theirs>
constexpr bool passed_alike = false;

template <class Status, class... Ours, class... Theirs>
constexpr bool passed_alike<cuda::Result(Ours...), Status(Theirs...)> = ((sizeof(Ours) == sizeof(Theirs)) && ...);

TEST(DriverDeclarations, AgreeWithCudaH) {
  using namespace cuda;
#define EXPECT_ALIKE(member, symbol, ...) EXPECT_TRUE((passed_alike<Result(__VA_ARGS__), decltype(symbol)>)) << #symbol;
  STILE_DRIVER_FUNCTIONS(EXPECT_ALIKE)
  static_assert(same<Result::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY>);
  static_assert(same<Result::not_initialized, CUDA_ERROR_NOT_INITIALIZED>);
  static_assert(same<DeviceAttribute::sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT>);
  static_assert(same<DeviceAttribute::l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE>);
  static_assert(same<DeviceAttribute::capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR>);
  static_assert(same<DeviceAttribute::capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR>);
  static_assert(same<DeviceAttribute::shared_bytes_per_block, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN>);
  static_assert(same<KernelAttribute::max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK>);
  static_assert(same<KernelAttribute::static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES>);
  static_assert(same<KernelAttribute::max_dynamic_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES>);
  static_assert(same<KernelAttribute::cluster_x, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH>);
  static_assert(same<KernelAttribute::cluster_y, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT>);
  static_assert(same<KernelAttribute::cluster_z, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH>);
  static_assert(same<KernelAttribute::allow_large_cluster, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED>);
  static_assert(same<CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED>);
  static_assert(same<PoolAttribute::release_threshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD>);
  static_assert(same<TensorMapType::int64, CU_TENSOR_MAP_DATA_TYPE_INT64>);
  static_assert(same<TensorMapType::bfloat16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16>);
  static_assert(same<LaunchAttribute::Id::cooperative, CU_LAUNCH_ATTRIBUTE_COOPERATIVE>);
  static_assert(same<LaunchAttribute::Id::cluster, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION>);
  static_assert(same<LaunchAttribute::Id::dependent_launch, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION>);
  static_assert(same<PoolProperties{}.allocation_type, CU_MEM_ALLOCATION_TYPE_PINNED>);
  static_assert(same<PoolProperties{}.location_type, CU_MEM_LOCATION_TYPE_DEVICE>);
  static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
  static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
  static_assert(sizeof(cuda::Launch) == sizeof(CUlaunchConfig));
  static_assert(offsetof(cuda::Launch, stream) == offsetof(CUlaunchConfig, hStream));
  static_assert(offsetof(cuda::Launch, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
  static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps));
  static_assert(offsetof(PoolProperties, device) == offsetof(CUmemPoolProps, location.id));
}

// The numbers of the enums are held against these headers by tests/python/mocks/vendor.c.
TEST(VendorDeclarations, AgreeWithTheirHeaders) {
#if CUBLAS_VER_MAJOR == 13 && CUDNN_MAJOR == 9
  using cuda::Result;
  {
    using namespace ops::vendor::cublaslt;
    STILE_CUBLASLT_FUNCTIONS(EXPECT_ALIKE)
    static_assert(sizeof(Heuristic) == sizeof(cublasLtMatmulHeuristicResult_t));
    static_assert(sizeof(Heuristic::algorithm) == sizeof(cublasLtMatmulAlgo_t));
  }
  using namespace ops::vendor::cudnn;
  STILE_CUDNN_FUNCTIONS(EXPECT_ALIKE)
#else
  GTEST_SKIP() << "there are no headers of cuBLAS 13 and cuDNN 9";
#endif
}

class Card : public ::testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_GPU(); }

  static Kernel add(Device device = Device::cuda()) {
    return Module::compile(device, {R"(
extern "C" __global__ void add(int* out, const int* in, int value, long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
  *out = *in + value;
})"})
        .kernel("add");
  }

  static CUcontext current_context() {
    CUcontext context = nullptr;
    DRIVER(cuCtxGetCurrent)(&context);
    return context;
  }
};

TEST_F(Card, CapturesAFirstCallAndItsScratchInAGraph) {
  const Stream stream = Stream::create(Device::cuda());
  const Buffer x = buffer_of<int>(Device::cuda(), {0});
  auto* const native = static_cast<CUstream>(stream.native());
  ASSERT_EQ(DRIVER(cuStreamBeginCapture)(native, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  const Kernel kernel = add();
  {
    const Buffer scratch = Buffer::scratch(stream, 4);
    kernel.launch(stream, {}, scratch.data(), x.data(), 1, 0LL);
    kernel.launch(stream, {}, x.data(), scratch.data(), 10, 0LL);
  }
  CUgraph graph = nullptr;
  ASSERT_EQ(DRIVER(cuStreamEndCapture)(native, &graph), CUDA_SUCCESS);
  EXPECT_THAT(contents_of<int>(x), ElementsAre(0));

  CUcontext primary = nullptr;
  DRIVER(cuDevicePrimaryCtxRetain)(&primary, 0);
  DRIVER(cuCtxPushCurrent)(primary);
  CUgraphExec replay = nullptr;
  ASSERT_EQ(DRIVER(cuGraphInstantiate)(&replay, graph, 0), CUDA_SUCCESS);
  for (int i = 0; i < 3; ++i) DRIVER(cuGraphLaunch)(replay, native);
  EXPECT_THAT(contents_of<int>(x), ElementsAre(33));
  DRIVER(cuGraphExecDestroy)(replay);
  DRIVER(cuGraphDestroy)(graph);
  DRIVER(cuCtxPopCurrent)(&primary);
}

TEST_F(Card, LaunchesAndTakesScratchWithoutWaiting) {
  const Stream stream = Stream::create(Device::cuda());
  const Buffer x = buffer_of<int>(Device::cuda(), {0});
  {
    const Kernel kernel = add();
    Buffer::scratch(stream, 1 << 20);
    kernel.launch(stream, {}, x.data(), x.data(), 1, 1'000'000'000LL);
    Buffer::scratch(stream, 1 << 20);
    kernel.launch(stream, {}, x.data(), x.data(), 1, 0LL);
    EXPECT_EQ(DRIVER(cuStreamQuery)(static_cast<CUstream>(stream.native())), CUDA_ERROR_NOT_READY);
  }
  EXPECT_THAT(contents_of<int>(x), ElementsAre(2)) << "queued work must survive its kernel's destruction";
}

TEST_F(Card, WorksInTheCallersContextAndLeavesItCurrent) {
  const Kernel kernel = add();
  std::thread([&] {
    const auto add_five = [&] {
      const Buffer x = buffer_of<int>(Device::cuda(), {1});
      kernel.launch(Stream(Device::cuda()), {}, x.data(), x.data(), 5, 0LL);
      EXPECT_THAT(contents_of<int>(x), ElementsAre(6));
      CUcontext owner = nullptr;
      DRIVER(cuPointerGetAttribute)(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, reinterpret_cast<CUdeviceptr>(x.data()));
      return owner;
    };
    add_five();
    EXPECT_EQ(current_context(), nullptr);
    CUcontext own = nullptr;
    ASSERT_EQ(DRIVER(cuCtxCreate)(&own, nullptr, 0, 0), CUDA_SUCCESS);
    EXPECT_EQ(add_five(), own);
    EXPECT_EQ(current_context(), own);
    DRIVER(cuCtxDestroy)(own);
  }).join();
}

TEST_F(Card, FollowsThePerThreadDefaultStream) {
  const Stream stream(Device::cuda(), CU_STREAM_PER_THREAD);
  const Buffer x = buffer_of<int>(Device::cuda(), {0}), scratch = Buffer::scratch(stream, 4);
  const Kernel kernel = add();
  kernel.launch(stream, {}, scratch.data(), x.data(), 1, 10'000'000LL);
  kernel.launch(stream, {}, x.data(), scratch.data(), 10, 0LL);
  stream.synchronize();
  EXPECT_THAT(contents_of<int>(x), ElementsAre(11));
}

TEST_F(Card, EndsATimersCaptureWhenItsWorkThrows) {
  const cuda::Timer timer(Stream::create(Device::cuda()));
  EXPECT_THROW(timer.capture([] { throw DeviceError("no memory"); }), DeviceError);
  EXPECT_FALSE(timer.stream_is_captured());
}

TEST_F(Card, KeepsItsKernelsAndItsPoolThroughAReset) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    const Kernel kernel = add();
    const auto eleven = [&] {
      const Stream stream(Device::cuda());
      const Buffer x = buffer_of<int>(Device::cuda(), {0}), scratch = Buffer::scratch(stream, 4);
      kernel.launch(stream, {}, scratch.data(), x.data(), 1, 0LL);
      kernel.launch(stream, {}, x.data(), scratch.data(), 10, 0LL);
      return contents_of<int>(x).front();
    };
    const int before = eleven();
    // As cudaDeviceReset and the runtime's next call do.
    CUcontext primary = nullptr;
    DRIVER(cuDevicePrimaryCtxReset)(0);
    DRIVER(cuDevicePrimaryCtxRetain)(&primary, 0);
    std::exit(before + eleven());
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(22), "");
}

TEST_F(Card, RefusesAStreamOfAnotherDevice) {
  EXPECT_REFUSED(add().launch(Stream(Device::sim()), {}), InvalidArgument,
                 "stream is on sim, but the kernel is on cuda:0");
}

TEST_F(Card, UsesASecondCardWhileTheFirstIsCurrent) {
  if (Device::cuda_count() < 2) GTEST_SKIP() << "there is only one CUDA card";
  CUcontext first = nullptr;
  DRIVER(cuDevicePrimaryCtxRetain)(&first, 0);
  DRIVER(cuCtxPushCurrent)(first);
  const Buffer x = buffer_of<int>(Device::cuda(1), {1});
  add(Device::cuda(1)).launch(Stream(Device::cuda(1)), {}, x.data(), x.data(), 5, 0LL);
  EXPECT_THAT(contents_of<int>(x), ElementsAre(6));
  EXPECT_EQ(current_context(), first);
  DRIVER(cuCtxPopCurrent)(&first);
}

TEST_F(Card, ReportsAFaultAndStillExitsCleanly) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fault = [] {
    static const Stream stream = Stream::create(Device::cuda());
    static const Buffer scratch = Buffer::scratch(stream, 4);
    static const Kernel kernel = add();
    kernel.launch(stream, {}, nullptr, scratch.data(), 1, 0LL);
    try {
      stream.synchronize();
    } catch (const DeviceError& error) {
      std::fputs(error.what(), stderr);
    }
    std::exit(0);
  };
  EXPECT_EXIT(fault(), ::testing::ExitedWithCode(0), "a kernel faulted");
}

}  // namespace
}  // namespace stile::testing

#else

TEST(Card, NeedsCudaH) { GTEST_SKIP() << "CUDA 13's cuda.h was not found when the tests were built"; }

#endif
