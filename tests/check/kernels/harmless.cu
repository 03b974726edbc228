// Reads that break a rule and do no harm, each with a twin in which the value matters.
#include "common.cuh"

INLINE int load(const int* from) {
  int value;
  PTX("ld.b32 %0, [%1];" : "=r"(value) : "l"(from));
  return value;
}

INLINE void add_by_swapping(int* to, int value) {
  for (int expected, found = *to; expected = found, (found = atomicCAS(to, expected, expected + value)) != expected;) {
  }
}

// race: grid 3, block 64
KERNEL(swap_loop_starts_from_a_plain_read) {
  __shared__ int total;
  if (tid == 0) total = 0;
  __syncthreads();
  add_by_swapping(data, tid);
  add_by_swapping(&total, tid);  // here
  if (!BROKEN) __syncthreads();
  results(data)[tid] = total;  // here
}

// race: grid 1, block 64
KERNEL(plain_store_under_a_swap_loop) {
  if (tid == 63) data[1] = 7;  // here
  if (!BROKEN) __syncthreads();
  add_by_swapping(data + 1, 1);  // here
}

// race: grid 2, block 128
KERNEL(all_threads_load_and_some_store) {
  int* const element = results(data) + tid % 16;
  int value;
  PTX("ld.global.b32 %0, [%1];" : "=r"(value) : "l"(element));  // here
  if (tid < 16) *element = 2 * value;                           // here
  if (tid == (BROKEN ? 100 : 3)) results(data)[500] = value;
}

// race: grid 1, block 64
KERNEL(a_spare_load_is_shuffled_to_a_store) {
  int value;
  PTX("ld.global.b32 %0, [%1];" : "=r"(value) : "l"(data + tid % 32));  // here
  if (tid == 5) data[5] = 1;                                            // here
  value = __shfl_sync(~0U, value, 5);
  if (tid == (BROKEN ? 32 : 0)) results(data)[0] = value;
}

// uninitialized-read: grid 1, block 32
KERNEL(the_element_past_the_last_is_not_selected) {
  __shared__ int keys[33];
  keys[tid] = data[tid];
  __syncwarp();
  const int own = keys[tid], next = load(keys + tid + 1);  // here
  const bool takes_next = (tid + 1 < data[32 + BROKEN]) & (next < own);
  results(data)[tid] = takes_next ? next : own;
}

// uninitialized-read: grid 1, block 32
KERNEL(unwritten_lanes_stay_out_of_a_shuffled_sum) {
  __shared__ int sums[32];
  if (tid < 8) sums[tid] = data[tid];
  __syncwarp();
  int sum = sums[tid];  // here
  for (int step = BROKEN ? 8 : 4; step > 0; step /= 2) sum += __shfl_down_sync(~0U, sum, step);
  if (tid == 0) results(data)[0] = sum;
}

// uninitialized-read: grid 1, block 32
KERNEL(an_unwritten_value_decides_a_branch) {
  __shared__ int limits[32];
  if (tid < 32 - BROKEN) limits[tid] = data[tid];
  __syncwarp();
  if (load(limits + 31 - tid) > 5) atomicAdd(data + 100, 1);  // here
}

// uninitialized-read: grid 1, block 32
KERNEL(a_matrix_is_prefetched_from_the_stage_past_the_last) {
  __shared__ __align__(16) int stages[3][32];
  stages[0][tid] = stages[1][tid] = data[tid];
  int fragment = 0, sum = 0;
  for (int stage = 0; stage < data[3]; ++stage) {
    sum += fragment;
    const u32 row = address(&stages[stage][tid % 8 * 4]);
    PTX("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(fragment) : "r"(row));  // here
  }
  if (tid == 31) results(data)[0] = BROKEN ? sum + fragment : sum;
}
