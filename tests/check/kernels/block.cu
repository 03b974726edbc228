// Threads of one block.
#include "common.cuh"

// race: grid 1, block 64
KERNEL(read_after_write) {
  __shared__ int slots[64];
  slots[tid] = data[tid];  // here
  if (!BROKEN) __syncthreads();
  results(data)[tid] = slots[63 - tid];  // here
}

// race: grid 1, block 64
KERNEL(write_after_read_in_loop) {
  __shared__ int slots[64];
  int sum = 0;
  for (int round = 0; round < data[3]; ++round) {
    slots[tid] = data[round * 64 + tid];  // here
    __syncthreads();
    sum += slots[63 - tid];  // here
    if (!BROKEN) __syncthreads();
  }
  results(data)[tid] = sum;
}

// race: grid 1, block 32
KERNEL(lanes_store_to_one_word) {
  __shared__ int slot;
  slot = BROKEN ? tid : data[7];  // here
  __syncthreads();
  results(data)[tid] = slot;
}

// race: grid 2, block 128
KERNEL(replicated_stores_agree) {
  const int row = tid % 32;
  data[4096 + row] = data[row] + (BROKEN ? tid / 32 : 0);  // here
}

// race: grid 1, block 64
KERNEL(neighbouring_bytes) {
  __shared__ char letters[128];
  letters[2 * tid] = tid;                     // here
  letters[(2 * tid + 1 + BROKEN) % 128] = 7;  // here
  __syncthreads();
  results(data)[tid] = letters[2 * tid];
}

// race: grid 1, block 32
KERNEL(wide_read_of_narrow_writes) {
  __shared__ __align__(16) short halves[256];
  for (int at = 0; at < 8; ++at) halves[at * 32 + tid] = data[at + tid];  // here
  if (!BROKEN) __syncwarp();
  reinterpret_cast<int4*>(results(data))[tid] = reinterpret_cast<int4*>(halves)[tid];  // here
}

// race: grid 1, block 32
KERNEL(half_warp_barrier) {
  __shared__ int slots[32];
  slots[tid] = data[tid];  // here
  __syncwarp(tid < 16 ? 0xffff : 0xffff0000);
  results(data)[tid] = slots[tid ^ (BROKEN ? 16 : 8)];  // here
}

// race: grid 1, block 32
KERNEL(shuffle_orders_no_writes) {
  __shared__ int slots[32];
  slots[tid] = data[tid];  // here
  const int source = __shfl_xor_sync(~0U, tid, 1);
  if (!BROKEN) __syncwarp();
  results(data)[tid] = slots[source];  // here
}

// race: grid 1, block 32
KERNEL(shuffle_ends_reads) {
  __shared__ int slots[32];
  slots[tid] = data[tid];
  __syncwarp();
  int value = slots[31 - tid];  // here
  if (!BROKEN) value += __shfl_xor_sync(~0U, value, 1);
  slots[tid] = value;  // here
  __syncwarp();
  results(data)[tid] = slots[tid ^ 2];
}

// race: grid 1, block 96
KERNEL(named_barrier_leaves_a_warp_out) {
  __shared__ int slots[96];
  slots[tid] = data[tid];  // here
  if (tid < 64) {
    named_sync(1, 64);
    results(data)[tid] = slots[BROKEN ? 64 + tid % 32 : tid ^ 32];  // here
  }
}

// race: grid 1, block 64
KERNEL(arrive_does_not_wait) {
  __shared__ int slots[64];
  slots[tid] = data[tid];  // here
  if (tid >= 32 && BROKEN) {
    named_arrive(1, 64);
  } else {
    named_sync(1, 64);
  }
  results(data)[tid] = slots[tid ^ 32];  // here
}

// race: grid 1, block 96
KERNEL(order_is_transitive) {
  __shared__ int slots[32];
  if (tid < 32) {
    slots[tid] = data[tid];  // here
    named_arrive(1, 64);
  } else if (tid < 64) {
    if (BROKEN) named_arrive(2, 64);
    named_sync(1, 64);
    if (!BROKEN) named_arrive(2, 64);
  } else {
    named_sync(2, 64);
    results(data)[tid] = slots[95 - tid];  // here
  }
}

// race: grid 1, block 64
KERNEL(exited_threads_have_arrived) {
  __shared__ int slots[64];
  slots[tid] = data[tid];  // here
  if (tid >= 24) return;
  if (!BROKEN) __syncthreads();
  results(data)[tid] = slots[63 - tid];  // here
}

// race: grid 1, block 128
KERNEL(histogram_is_read_early) {
  __shared__ int bins[8];
  if (tid < 8) bins[tid] = 0;
  __syncthreads();
  atomicAdd(&bins[data[tid] % 8], 1);  // here
  if (!BROKEN) __syncthreads();
  if (tid >= 120) results(data)[tid] = bins[tid % 8];  // here
}

// race: grid 1, block 64
KERNEL(volatile_flag_with_block_fences) {
  __shared__ int message;
  __shared__ volatile int ready;
  if (tid == 0) ready = 0;
  __syncthreads();
  if (tid == 32) {
    message = data[5];  // here
    if (!BROKEN) __threadfence_block();
    ready = 1;
  } else if (tid == 0) {
    while (ready == 0) {
    }
    __threadfence_block();
    results(data)[0] = message;  // here
  }
}

// race: grid 1, block 64
KERNEL(global_memory_within_a_block) {
  results(data)[tid] = data[tid];  // here
  if (!BROKEN) __syncthreads();
  results(data)[64 + tid] = results(data)[63 - tid];  // here
}

// race: grid 1, block 64
KERNEL(matrix_rows_of_another_warp) {
  __shared__ __align__(16) int rows[2][32];
  rows[tid / 32][tid % 32] = data[tid];  // here
  int value;
  const u32 row = address(&rows[tid / 32 ^ BROKEN][tid % 8 * 4]);
  PTX("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(value) : "r"(row));  // here
  results(data)[tid] = value;
}

INLINE int4 load_vector(const int* shared) {
  int4 v;
  PTX("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(address(shared)));
  return v;
}

// uninitialized-read: grid 1, block 32
KERNEL(last_element_of_a_vector_is_unwritten) {
  __shared__ __align__(16) int slots[4];
  if (tid < 3) slots[tid] = data[tid];
  __syncthreads();
  const int4 v = load_vector(slots);  // here
  results(data)[tid] = v.x + v.y + v.z + (BROKEN ? v.w : 0);
}

// uninitialized-read: grid 1, block 32
KERNEL(counter_is_never_cleared) {
  __shared__ int counter;
  if (tid == 0 && !BROKEN) atomicExch(&counter, 0);
  __syncthreads();
  results(data)[tid] = atomicAdd(&counter, 1);  // here
}

// out-of-bounds: grid 1, block 32
KERNEL(past_the_buffer) {
  results(data)[tid] = data[65504 + tid + BROKEN];  // here
}

// misaligned: grid 1, block 32
KERNEL(odd_vector) {
  *reinterpret_cast<int2*>(results(data) + 2 * tid + BROKEN) = {tid, tid};  // here
}

// deadlock: grid 1, block 64
KERNEL(warps_wait_at_different_barriers) {
  named_sync(BROKEN ? 1 + tid / 32 : 1, 64);  // here
}

// race: grid 1, block 64
KERNEL(count_is_read_after_compaction) {
  __shared__ int count;
  if (tid == 0) count = 0;
  __syncthreads();
  data[atomicAdd(&count, 1)] = tid;  // here
  if (!BROKEN) __syncthreads();
  results(data)[tid] = count;  // here
}

// trap: grid 1, block 32
KERNEL(shuffle_mask_holds_its_lanes) {
  results(data)[tid] = __shfl_sync(BROKEN || tid < 16 ? 0xFFFFU : 0xFFFF0000U, data[tid], 3, 16);  // here
}

// trap: grid 1, block 32
KERNEL(vote_mask_holds_its_lanes) {
  results(data)[tid] = __ballot_sync(BROKEN ? 1U : ~0U, data[tid] > 3);  // here
}

// out-of-bounds: grid 1, block 32
KERNEL(store_runs_into_next_array) {
  __shared__ int first[64], second[64];
  int* next = first + tid;
  for (int round = 0; round < data[2] + BROKEN; ++round, next += 32) *next = data[tid];  // here
  __syncthreads();
  second[tid] = first[63 - tid];
  __syncthreads();
  results(data)[tid] = second[31 - tid];
}

// out-of-bounds: grid 1, block 32
KERNEL(load_reaches_into_earlier_array) {
  __shared__ int first[64], second[32];
  first[tid] = second[tid] = data[tid];
  __syncthreads();
  results(data)[tid] = first[31 - tid] + second[max(tid - data[1], BROKEN ? -1 : 0)];  // here
}

// none: grid 1, block 32
KERNEL(pointers_move_between_arrays) {
  __shared__ int first[32], second[32];
  __shared__ int* volatile stashed;
  first[tid] = data[tid];
  if (tid == 0) stashed = second;
  int *from = first, *to = second;
  for (int round = 0; round < data[5]; ++round) {
    __syncthreads();
    to[tid] = from[31 - tid];
    int* const written = to;
    to = from, from = written;
  }
  __syncthreads();
  const int* chosen = tid < data[7] ? first : stashed;
  u32 distance;
  asm("sub.u32 %0, %1, %2;" : "=r"(distance) : "r"(address(second)), "r"(address(first)));
  results(data)[tid] = chosen[tid] + first[static_cast<int>(distance) / 4 + tid];
}

// race: grid 1, block 32
KERNEL(last_lane_to_count_reads_for_all) {
  __shared__ int slots[32], count;
  if (tid == 0) count = 0;
  __syncwarp();
  slots[tid] = data[tid];  // here
  int ticket;
  if (BROKEN) PTX("atom.acquire.cta.add.s32 %0, [%1], 1;" : "=r"(ticket) : "l"(&count));
  if (!BROKEN) PTX("atom.acq_rel.cta.add.s32 %0, [%1], 1;" : "=r"(ticket) : "l"(&count));
  if (ticket == 31) results(data)[0] = slots[data[3]];  // here
}

// race: grid 1, block 64
KERNEL(last_warp_needs_a_second_fence) {
  __shared__ int sums[2], count;
  if (tid == 0) count = 0;
  __syncthreads();
  if (tid % 32 != 0) return;
  sums[tid / 32] = data[tid];  // here
  __threadfence_block();
  if (atomicAdd(&count, 1) == 0) return;
  if (!BROKEN) __threadfence_block();
  results(data)[0] = sums[1 - tid / 32];  // here
}
