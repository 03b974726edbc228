// cp.async, bulk copies and mbarriers within one block.
#include "common.cuh"

// async-hazard: grid 1, block 32
KERNEL(own_copy_needs_its_wait) {
  __shared__ int slots[32];
  copy_word(&slots[tid], &data[tid]);  // here
  if (!BROKEN) copy_commit();
  copy_wait();
  results(data)[tid] = slots[tid];  // here
}

// async-hazard: grid 1, block 32
KERNEL(neighbours_copy_needs_a_barrier_after_the_wait) {
  __shared__ int slots[32];
  copy_word(&slots[tid], &data[tid]);  // here
  copy_commit();
  if (BROKEN) __syncwarp();
  copy_wait();
  if (!BROKEN) __syncwarp();
  results(data)[tid] = slots[tid ^ 1];  // here
}

// async-hazard: grid 1, block 64
KERNEL(double_buffer_is_refilled_early) {
  __shared__ int stages[2][64];
  int sum = 0;
  for (int k = 0; k <= data[5]; ++k) {
    copy_word(&stages[k % 2][tid], &data[k * 64 + tid]);  // here
    copy_commit();
    copy_wait<1>();
    __syncthreads();
    if (k > 0) sum += stages[(k - 1) % 2][63 - tid];  // here
    if (!BROKEN) __syncthreads();
  }
  results(data)[tid] = sum;
}

// async-hazard: grid 1, block 64
KERNEL(replicated_copies_agree) {
  __shared__ int slots[32];
  copy_word(&slots[tid % 32], &data[BROKEN ? tid : tid % 32]);  // here
  PTX("cp.async.wait_all;" ::);
  __syncthreads();
  results(data)[tid] = slots[tid / 2];
}

// async-hazard: grid 1, block 32
KERNEL(source_is_overwritten_in_flight) {
  __shared__ int slots[32];
  copy_word(&slots[tid], &data[tid]);  // here
  copy_commit();
  if (!BROKEN) copy_wait();
  data[tid] = 0;  // here
}

// async-hazard: grid 1, block 64
KERNEL(copies_arrive_on_an_mbarrier) {
  __shared__ int slots[32];
  __shared__ u64 full;
  if (tid == 0) init(&full, 32);
  __syncthreads();
  if (tid < 32) {
    copy_word(&slots[tid], &data[tid]);  // here
    if (BROKEN) arrive(&full);
    if (!BROKEN) PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address(&full)));
  } else {
    wait(&full, 0);
    results(data)[tid] = slots[63 - tid];  // here
  }
}

// async-hazard: grid 1, block 64
KERNEL(only_the_issuer_waits) {
  __shared__ __align__(16) int row[64];
  __shared__ u64 full;
  if (tid == 32) {
    init(&full, 1);
    expect(&full, sizeof row);
    bulk_load(row, data, sizeof row, &full);  // here
    wait(&full, 0);
  }
  if (!BROKEN) __syncthreads();
  results(data)[tid] = row[tid];  // here
}

// A producer warp feeds two consumer warps, which read with plain loads and need no proxy fence for that.
struct Ring {
  alignas(16) int stages[2][64];
  u64 full[2], empty[2];

  __device__ __forceinline__ void set_up(int releases) {
    if (tid == 0) {
      for (int stage = 0; stage < 2; ++stage) init(&full[stage], 1), init(&empty[stage], releases);
    }
    __syncthreads();
  }

  __device__ __forceinline__ void produce(const int* data, bool waits = true) {
    for (int k = 0; k < data[6]; ++k) {
      if (waits) wait(&empty[k % 2], k / 2 % 2 ^ 1);
      expect(&full[k % 2], sizeof stages[0]);
      bulk_load(stages[k % 2], data + 64 * k, sizeof stages[0], &full[k % 2]);
    }
  }
};

// async-hazard: grid 1, block 96
KERNEL(one_lane_releases_for_its_warp) {
  __shared__ Ring ring;
  ring.set_up(2);
  if (tid == 64) ring.produce(data);  // here
  for (int k = 0; k < data[6] && tid < 64; ++k) {
    wait(&ring.full[k % 2], k / 2 % 2);
    results(data)[k * 64 + tid] = ring.stages[k % 2][tid];  // here
    if (!BROKEN) __syncwarp();
    if (tid % 32 == 0) arrive(&ring.empty[k % 2]);
  }
}

// async-hazard: grid 1, block 96
KERNEL(released_before_the_read) {
  __shared__ Ring ring;
  ring.set_up(64);
  if (tid == 64) ring.produce(data);  // here
  for (int k = 0; k < data[6] && tid < 64; ++k) {
    wait(&ring.full[k % 2], k / 2 % 2);
    if (BROKEN) arrive(&ring.empty[k % 2]);
    results(data)[k * 64 + tid] = ring.stages[k % 2][tid];  // here
    if (!BROKEN) arrive(&ring.empty[k % 2]);
  }
}

// async-hazard: grid 1, block 96
KERNEL(producer_does_not_wait) {
  __shared__ Ring ring;
  ring.set_up(64);
  if (tid == 64) ring.produce(data, !BROKEN);  // here
  for (int k = 0; k < data[6] && tid < 64; ++k) {
    wait(&ring.full[k % 2], k / 2 % 2);
    results(data)[k * 64 + tid] = ring.stages[k % 2][tid];  // here
    arrive(&ring.empty[k % 2]);
  }
}

// async-hazard: grid 1, block 96
KERNEL(empty_barrier_counts_too_few) {
  __shared__ Ring ring;
  ring.set_up(BROKEN ? 32 : 64);
  if (tid == 64) ring.produce(data);
  for (int k = 0; k < data[6] && tid < 64; ++k) {
    wait(&ring.full[k % 2], k / 2 % 2);
    results(data)[k * 64 + tid] = ring.stages[k % 2][tid];
    arrive(&ring.empty[k % 2]);  // here
  }
}

// async-hazard: grid 1, block 96
KERNEL(consumer_skips_its_last_waits) {
  __shared__ Ring ring;
  ring.set_up(64);
  if (tid == 64) ring.produce(data);  // here
  for (int k = 0; k < data[6] && tid < 64; ++k) {
    if (!BROKEN || k < 4) wait(&ring.full[k % 2], k / 2 % 2);
    results(data)[k * 64 + tid] = ring.stages[k % 2][tid];  // here
    arrive(&ring.empty[k % 2]);
  }
}

// async-hazard: grid 1, block 64
KERNEL(only_the_issuer_fences_before_the_barrier) {
  __shared__ __align__(16) int row[64];
  row[tid] = data[tid];  // here
  if (BROKEN && tid == 0) proxy_fence();
  __syncthreads();
  if (tid != 0) return;
  if (!BROKEN) proxy_fence();
  bulk_store(results(data), row, sizeof row);  // here
  bulk_wait_read();
}

// async-hazard: grid 1, block 32
KERNEL(fence_covers_the_wrong_space) {
  __shared__ __align__(16) int row[32];
  row[tid] = data[tid];  // here
  if (BROKEN) PTX("fence.proxy.async.global;" ::);
  if (!BROKEN) PTX("fence.proxy.async.shared::cta;" ::);
  __syncwarp();
  if (tid == 0) bulk_store(results(data), row, sizeof row);  // here
  bulk_wait_read();
}

// async-hazard: grid 1, block 32
KERNEL(cleared_then_loaded) {
  __shared__ __align__(16) int row[32];
  __shared__ u64 full;
  row[tid] = 0;  // here
  if (tid == 0) init(&full, 1);
  if (!BROKEN) proxy_fence();
  __syncthreads();
  if (tid == 0) expect(&full, 64), bulk_load(row, data, 64, &full);  // here
  wait(&full, 0);
  results(data)[tid] = row[tid];
}

// none: grid 1, block 32
KERNEL(staging_is_reloaded_after_it_was_read) {
  __shared__ __align__(16) int row[32];
  __shared__ u64 full;
  row[tid] = data[tid];
  if (tid == 0) init(&full, 1);
  __syncthreads();
  results(data)[tid] = row[31 - tid];
  __syncthreads();
  if (tid == 0) expect(&full, sizeof row), bulk_load(row, data, sizeof row, &full);
  wait(&full, 0);
}

// async-hazard: grid 1, block 64
KERNEL(store_buffers_alternate) {
  __shared__ __align__(16) int rows[2][64];
  for (int k = 0; k < data[5]; ++k) {
    if (tid == 0) bulk_wait_read<1 + BROKEN>();
    __syncthreads();
    rows[k % 2][tid] = data[k + tid];  // here
    proxy_fence();
    __syncthreads();
    if (tid == 0) bulk_store(results(data) + 64 * k, rows[k % 2], sizeof rows[0]);  // here
  }
  if (tid == 0) bulk_wait_read();
}

// async-hazard: grid 1, block 32
KERNEL(every_lane_issues_the_same_store) {
  __shared__ __align__(16) int row[32];
  row[tid] = data[tid];
  proxy_fence();
  __syncwarp();
  bulk_store(results(data), row + (BROKEN ? tid % 2 * 16 : 0), 64);  // here
  bulk_wait_read();
}

// async-hazard: grid 1, block 32
KERNEL(exit_while_a_store_reads) {
  __shared__ __align__(16) int row[32];
  row[tid] = data[tid];
  proxy_fence();
  __syncthreads();
  if (tid == 0) bulk_store(results(data), row, sizeof row);  // here
  if (tid == BROKEN) bulk_wait_read();
}

// async-hazard: grid 1, block 32
KERNEL(exit_while_a_load_writes) {
  __shared__ __align__(16) int row[32];
  __shared__ u64 full;
  if (tid != 0) return;
  init(&full, 1);
  expect(&full, sizeof row);
  bulk_load(row, data, sizeof row, &full);  // here
  if (!BROKEN) wait(&full, 0);
}

// uninitialized-read: grid 1, block 32
KERNEL(half_filled_row_is_stored) {
  __shared__ __align__(16) int row[32];
  if (tid < 16 || !BROKEN) row[tid] = data[tid];
  proxy_fence();
  __syncthreads();
  if (tid == 0) bulk_store(results(data), row, sizeof row);  // here
  bulk_wait_read();
}

// race: grid 1, block 64
KERNEL(wait_is_not_ordered_after_init) {
  __shared__ u64 done;
  if (tid == 32) init(&done, 1);  // here
  if (!BROKEN) __syncthreads();
  if (tid == 32) arrive(&done);
  if (tid == 0) wait(&done, 0);  // here
}

// race: grid 1, block 64
KERNEL(invalidated_while_in_use) {
  __shared__ u64 done;
  if (tid == 0) init(&done, 64);
  __syncthreads();
  arrive(&done);
  wait(&done, 0);  // here
  if (!BROKEN) __syncthreads();
  if (tid == 32) PTX("mbarrier.inval.shared.b64 [%0];" ::"r"(address(&done)));  // here
}

// race: grid 1, block 64
KERNEL(relaxed_arrival_releases_nothing) {
  __shared__ int message;
  __shared__ u64 sent;
  if (tid == 0) init(&sent, 1);
  __syncthreads();
  if (tid == 0) {
    message = data[9];  // here
    if (!BROKEN) __threadfence_block();
    PTX("mbarrier.arrive.relaxed.cta.shared.b64 _, [%0];" ::"r"(address(&sent)));
  } else {
    wait(&sent, 0);
    results(data)[tid] = message;  // here
  }
}

// race: grid 1, block 96
KERNEL(waiter_can_fall_two_phases_behind) {
  __shared__ u64 ping, pong;
  if (tid == 0) init(&ping, 1), init(&pong, BROKEN ? 1 : 2);
  __syncthreads();
  if (tid == 64) {
    arrive(&ping);
    wait(&pong, 0);
    arrive(&ping);  // here
  } else if (tid % 32 == 0) {
    wait(&ping, 0);  // here
    if (tid == 32 || !BROKEN) arrive(&pong);
  }
}

// race: grid 1, block 64
KERNEL(arrival_can_land_in_the_earlier_phase) {
  __shared__ u64 barrier;
  if (tid == 0) init(&barrier, 2);
  __syncthreads();
  for (int round = 0; round < data[2]; ++round) {
    if (tid % 32 == 0) arrive(&barrier);  // here
    if (!BROKEN) __syncthreads();
  }
}

// deadlock: grid 1, block 32
KERNEL(barrier_expects_an_arrival_too_many) {
  __shared__ u64 barrier;
  if (tid == 0) init(&barrier, 32 + BROKEN);
  __syncthreads();
  arrive(&barrier);
  wait(&barrier, 0);  // here
}

// out-of-bounds: grid 1, block 32
KERNEL(copy_runs_into_next_array) {
  __shared__ int first[32], second[32];
  copy_word(first + tid + BROKEN * data[1], data + tid);  // here
  copy_commit();
  copy_wait();
  __syncthreads();
  second[tid] = first[tid | 1];
  __syncthreads();
  results(data)[tid] = second[31 - tid];
}
