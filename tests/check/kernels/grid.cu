// Blocks that meet in global memory. Word 0 of `data` is their flag or counter.
#include "common.cuh"

// race: grid 8, block 32
KERNEL(halos_overlap) {
  data[4096 + bid * (BROKEN ? 31 : 32) + tid] = bid;  // here
}

// race: grid 8, block 32
KERNEL(stencil_in_place) {
  const int at = 32 + bid * 32 + tid;
  const int sum = data[at - 32] + data[at];  // here
  data[BROKEN ? at : 4096 + at] = sum;       // here
}

// race: grid 4, block 32
KERNEL(block_scoped_atomics) {
  atomicAdd_block(&data[BROKEN ? 0 : bid], 1);  // here
}

// race: grid 4, block 32
KERNEL(cleared_by_one_block) {
  if (BROKEN && bid == 0 && tid == 0) data[1] = 0;  // here
  if (bid != 0) atomicAdd(&data[1], tid);           // here
}

// race: grid 2, block 32
KERNEL(message_with_release) {
  if (tid != 0) return;
  if (bid == 1) {
    data[100] = 5;  // here
    BROKEN ? store_relaxed(data, 1) : store_release(data, 1);
  } else {
    while (load_acquire(data) == 0) {
    }
    results(data)[0] = data[100];  // here
  }
}

// race: grid 2, block 32
KERNEL(message_with_acquire_fence) {
  if (tid != 0) return;
  if (bid == 0) {
    data[100] = 5;  // here
    store_release(data, 1);
  } else {
    while (load_relaxed(data) == 0) {
    }
    BROKEN ? __threadfence_block() : __threadfence();
    results(data)[0] = data[100];  // here
  }
}

// race: grid 2, block 32
KERNEL(written_after_the_fence) {
  if (tid != 0) return;
  if (bid == 0) {
    if (BROKEN) __threadfence();
    data[100] = 5;  // here
    if (!BROKEN) __threadfence();
    store_relaxed(data, 1);
  } else {
    while (load_acquire(data) == 0) {
    }
    results(data)[0] = data[100];  // here
  }
}

// race: grid 3, block 32
KERNEL(only_atomics_continue_a_release) {
  if (tid != 0) return;
  if (bid == 0) {
    data[100] = 5;  // here
    store_release(data, 1);
    return;
  }
  while (load_relaxed(data) != bid) {
  }
  if (bid == 1 && BROKEN) store_relaxed(data, 2);
  if (bid == 1 && !BROKEN) atomicAdd(data, 1);
  if (bid == 2) {
    __threadfence();
    results(data)[0] = data[100];  // here
  }
}

// race: grid 20, block 64
KERNEL(last_block_sums_and_resets) {
  __shared__ bool is_last;
  data[4096 + bid * 64 + tid] = data[1 + tid] + bid;  // here
  if (!BROKEN) __syncthreads();
  if (tid == 0) {
    __threadfence();
    is_last = atomicAdd(data, 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (!is_last) return;
  int sum = 0;
  for (int block = 0; block < gridDim.x; ++block) sum += data[4096 + block * 64 + tid];  // here
  results(data)[tid] = sum;
  if (tid == 0) data[0] = 0;
}

// race: grid 20, block 64
KERNEL(last_block_needs_no_second_fence) {
  __shared__ bool is_last;
  if (tid == 0) {
    data[4096 + bid] = bid;  // here
    if (!BROKEN) __threadfence();
    is_last = atomicAdd(data, 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && tid < gridDim.x) results(data)[tid] = data[4096 + tid];  // here
}

// race: grid 20, block 32
KERNEL(last_block_needs_a_fence_or_a_barrier) {
  if (tid != 0) return;
  data[4096 + bid] = bid;  // here
  __threadfence();
  if (atomicAdd(data, 1) != gridDim.x - 1) return;
  if (!BROKEN) __threadfence();
  results(data)[0] = data[4096 + (bid + 1) % gridDim.x];  // here
}

// race: grid 5, block 64
KERNEL(all_threads_fence_and_one_signals) {
  __shared__ bool is_last;
  if (BROKEN) __threadfence();
  data[4096 + bid * 64 + tid] = bid;  // here
  if (!BROKEN) __threadfence();
  __syncthreads();
  if (tid == 0) is_last = atomicAdd(data, 1) == gridDim.x - 1;
  __syncthreads();
  if (is_last) results(data)[tid] = data[4096 + (bid + 1) % gridDim.x * 64 + tid];  // here
}

// race: grid 6, block 32
KERNEL(lock_with_no_fence_reads_a_stale_cache) {
  while (tid == 0 && atomicCAS(data, 0, 1) != 0) {
  }
  if (!BROKEN) __threadfence();
  __syncthreads();
  if (tid != 0) return;
  data[100] += 1;  // here
  __threadfence();
  atomicExch(data, 0);
}

// race: grid 2, block 32
KERNEL(an_atomic_that_says_relaxed_acquires_nothing) {
  if (tid != 0) return;
  if (bid == 0) {
    data[100] = 5;  // here
    store_release(data, 1);
    return;
  }
  for (int flag = 0; flag == 0;) {
    if (BROKEN) PTX("atom.relaxed.gpu.or.b32 %0, [%1], 0;" : "=r"(flag) : "l"(data));
    if (!BROKEN) flag = atomicOr(data, 0);
  }
  __syncthreads();
  results(data)[0] = data[100];  // here
}

// race: grid 4, block 32
KERNEL(only_the_last_ticket_resets) {
  if (tid != 0) return;
  const int ticket = atomicAdd(data, 1);                    // here
  if (ticket == (BROKEN ? 0 : gridDim.x - 1)) data[0] = 0;  // here
}

// race: grid 4, block 32
KERNEL(only_the_last_ticket_reads_the_total) {
  if (tid != 0) return;
  const int ticket = atomicAdd(data, 1);                                // here
  if (BROKEN || ticket == gridDim.x - 1) data[100 + ticket] = data[0];  // here
}

// race: grid 12, block 64
KERNEL(turns_under_a_semaphore) {
  if (tid == 0) {
    while (load_acquire(data) != bid) {
    }
  }
  if (!BROKEN) __syncthreads();
  data[4096 + tid] += bid + 1;  // here
  __syncthreads();
  if (tid == 0) store_release(data, bid + 1);
}

// race: grid 2, block 32
KERNEL(one_lane_acquires_and_shuffles) {
  if (bid == 0) {
    data[100 + tid] = 5;  // here
    __syncwarp();
    if (tid == 0) store_release(data, 1);
    return;
  }
  int flag = 0;
  while (tid == 0 && flag == 0) flag = load_acquire(data);
  if (!BROKEN) flag = __shfl_sync(~0U, flag, 0);
  results(data)[tid] = data[100 + tid] + flag;  // here
}

// race: grid 6, block 64
KERNEL(spin_lock) {
  if (tid % 32 != 0) return;
  while (atomicCAS(data, 0, 1) != 0) {
  }
  __threadfence();
  data[100] += 1;  // here
  if (!BROKEN) __threadfence();
  atomicExch(data, 0);
}

INLINE void grid_sync(int* counter, int round) {
  __syncthreads();
  if (tid == 0) {
    PTX("red.release.gpu.add.s32 [%0], 1;" ::"l"(counter));
    while (load_acquire(counter) < (round + 1) * gridDim.x) {
    }
  }
  __syncthreads();
}

// race: grid 6, block 64
KERNEL(rounds_between_grid_barriers) {
  int value = tid, barriers = 0;
  for (int round = 0; round < 3; ++round) {
    data[4096 + bid * 64 + tid] = value + round;  // here
    grid_sync(data, barriers++);
    value += data[4096 + (bid + 1) % gridDim.x * 64 + tid];  // here
    if (!BROKEN) grid_sync(data, barriers++);
  }
  results(data)[tid] = value;
}

// race: grid 16, block 32
KERNEL(one_of_many_readers_has_not_finished) {
  const bool signals = !BROKEN || bid != 7;
  if (bid < 15) {
    results(data)[tid] = data[100];  // here
    __syncwarp();
    if (tid == 0 && signals) PTX("red.release.gpu.add.s32 [%0], 1;" ::"l"(data));
  } else if (tid == 0) {
    while (load_acquire(data) < 15 - BROKEN) {
    }
    data[100] = 0;  // here
  }
}

// async-hazard: grid 2, block 32
KERNEL(bulk_store_is_published) {
  __shared__ __align__(16) int row[32];
  if (bid == 0) {
    row[tid] = tid;
    proxy_fence();
    __syncthreads();
    if (tid != 0) return;
    bulk_store(data + 4096, row, sizeof row);  // here
    BROKEN ? bulk_wait_read() : bulk_wait();
    store_release(data, 1);
  } else {
    while (load_acquire(data) == 0) {
    }
    results(data)[tid] = data[4096 + tid];  // here
  }
}

// async-hazard: grid 2, block 32
KERNEL(bulk_load_of_another_blocks_writes) {
  __shared__ __align__(16) int row[32];
  __shared__ u64 full;
  if (bid == 0) {
    data[4096 + tid] = tid;  // here
    __syncthreads();
    if (tid == 0) store_release(data, 1);
  } else if (tid == 0) {
    init(&full, 1);
    while (load_acquire(data) == 0) {
    }
    if (!BROKEN) proxy_fence();
    expect(&full, sizeof row);
    bulk_load(row, data + 4096, sizeof row, &full);  // here
    wait(&full, 0);
  }
}

// async-hazard: grid 4, block 32
KERNEL(bulk_reductions_commute) {
  __shared__ __align__(16) int row[32];
  row[tid] = bid;
  proxy_fence();
  __syncthreads();
  if (tid != 0) return;
  if (BROKEN) bulk_store(data, row, sizeof row);  // here
  if (!BROKEN) {
    PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 128; cp.async.bulk.commit_group;" ::"l"(
            data),
        "r"(address(row)));
  }
  bulk_wait_read();
}
