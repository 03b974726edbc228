// Kernels on NVIDIA's own device libraries, whose PTX nobody here chose.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cub/block/block_histogram.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/semaphore>

namespace cg = cooperative_groups;
using Barrier = cuda::barrier<cuda::thread_scope_block>;
#pragma nv_diag_suppress static_var_with_dynamic_init

extern "C" __global__ void tiles(int* out, const int* in) {
  const cg::thread_block block = cg::this_thread_block();
  const int t = threadIdx.x, x = in[t];
  out[4 * t] = cg::reduce(cg::tiled_partition<64>(block), x, cg::plus<int>());
  out[4 * t + 1] = cg::inclusive_scan(cg::tiled_partition<8>(block), x);
  out[4 * t + 2] = cg::reduce(cg::labeled_partition(cg::tiled_partition<32>(block), x % 3), x, cg::greater<int>());
  if (x % 2 == 0) out[4 * t + 3] = cg::coalesced_threads().thread_rank();
}

// With 16-byte alignment the copy is a bulk one on the barrier's byte count.
extern "C" __global__ void reverses_through_barrier(int* out, const int* in) {
  __shared__ alignas(16) int tile[128];
  __shared__ Barrier barrier;
  const cg::thread_block block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  block.sync();
  for (int start = 0; start < 512; start += 128) {
    cuda::memcpy_async(block, tile, in + start, cuda::aligned_size_t<16>(sizeof tile), barrier);
    barrier.arrive_and_wait();
    out[start + threadIdx.x] = tile[127 - threadIdx.x];
    cuda::ptx::fence_proxy_async();
    barrier.wait(barrier.arrive());
  }
}

// One warp produces and one consumes.
extern "C" __global__ void reverses_through_pipeline(int* out, const int* in) {
  __shared__ int stages[2][128];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const int lane = threadIdx.x % 32;
  const bool produces = threadIdx.x < 32;
  auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state,
                                      produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer);
  for (int step = 0; step < 4; ++step) {
    if (produces) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&stages[step % 2][4 * lane], in + 128 * step + 4 * lane, 4 * sizeof(int), pipeline);
      pipeline.producer_commit();
    } else {
      pipeline.consumer_wait();
      for (int i = lane; i < 128; i += 32) out[128 * step + i] = stages[step % 2][127 - i];
      pipeline.consumer_release();
    }
  }
}

extern "C" __global__ void barrier_expects_too_many() {
  __shared__ Barrier barrier;
  if (threadIdx.x == 0) init(&barrier, blockDim.x + 1);
  __syncthreads();
  barrier.arrive_and_wait();
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> semaphore(1);

extern "C" __global__ void counts_under_semaphore(int* count, int* largest) {
  semaphore.acquire();
  ++*count;
  semaphore.release();
  cuda::atomic_ref<int, cuda::thread_scope_device>(*largest).fetch_max(blockIdx.x * blockDim.x + threadIdx.x);
}

extern "C" __global__ void sorts_and_counts(int* keys, unsigned* bins) {
  using Sort = cub::BlockMergeSort<int, 128, 4>;
  using Histogram = cub::BlockHistogram<int, 128, 4, 64, cub::BLOCK_HISTO_ATOMIC>;
  __shared__ Sort::TempStorage sort;
  __shared__ Histogram::TempStorage histogram;
  int items[4];
  for (int i = 0; i < 4; ++i) items[i] = keys[4 * threadIdx.x + i];
  Histogram(histogram).Histogram(items, bins);
  Sort(sort).Sort(items, [](int a, int b) { return a < b; });
  for (int i = 0; i < 4; ++i) keys[4 * threadIdx.x + i] = items[i];
}

extern "C" __global__ void rotates_across_the_grid(int* values, int rounds, int leaver) {
  const cg::grid_group grid = cg::this_grid();
  if (blockIdx.x == leaver) return;
  for (int round = 0; round < rounds; ++round) {
    const int next = values[(grid.thread_rank() + blockDim.x) % grid.size()];
    grid.sync();
    values[grid.thread_rank()] = next;
    grid.sync();
  }
}
