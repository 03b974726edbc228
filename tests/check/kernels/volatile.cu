// Shared memory that is reached through volatile pointers.
#include "common.cuh"

// race: grid 1, block 128
KERNEL(volatile_sum_ends_in_lockstep) {
  __shared__ volatile int sums[128];
  sums[tid] = data[tid];
  __syncthreads();
  if (tid < 64) sums[tid] += sums[tid + 64];  // here
  if (!BROKEN) __syncthreads();
  if (tid >= 32) return;
  for (int step = 32; step > 0; step /= 2) sums[tid] += sums[tid + step];  // here
  if (tid == 0 && sums[0] > 0) results(data)[0] = 1;
}

// race: grid 1, block 64
KERNEL(volatile_neighbour_in_the_next_warp) {
  __shared__ volatile int slots[64];
  slots[tid] = data[tid];  // here
  if (!BROKEN) __syncthreads();
  results(data)[tid] = slots[(tid + 1) % 64];  // here
}

// race: grid 1, block 128
KERNEL(volatile_warp_sums_read_past_their_slots) {
  __shared__ volatile int sums[128 + 16];
  const int at = BROKEN ? tid % 64 : tid;
  int sum = sums[at] = data[tid];                                              // here
  for (int step = 16; step > 0; step /= 2) sums[at] = sum += sums[at + step];  // here
  if (tid % 32 == 0) results(data)[tid] = sum;
}

// race: grid 1, block 32
KERNEL(volatile_lanes_lose_an_update) {
  __shared__ volatile int counts[32];
  counts[tid] = 0;
  __syncwarp();
  const int bin = data[tid] * (BROKEN ? 6 : 7) % 32;
  const int count = counts[bin];  // here
  counts[bin] = count + 1;        // here
}

// race: grid 1, block 64
KERNEL(volatile_warps_lose_an_update) {
  __shared__ volatile int total;
  if (tid == 0) total = 0;
  __syncthreads();
  if (tid % 32 != 0) return;
  while (!BROKEN && atomicCAS(data, 0, 1) != 0) {
  }
  total = total + data[tid + 1];  // here
  if (!BROKEN) atomicExch(data, 0);
}

// race: grid 1, block 64
KERNEL(volatile_mailbox_needs_no_fence) {
  __shared__ volatile int message, sent, taken;
  if (tid == 0) message = sent = taken = 0;
  __syncthreads();
  for (int round = 1; round <= 3 && tid % 32 == 0; ++round) {
    if (tid == 32) {
      message = data[round];  // here
      sent = round;
      while (!BROKEN && taken != round) {
      }
    } else {
      while (!BROKEN && sent != round) {
      }
      results(data)[round] = message;  // here
      taken = round;
    }
  }
}

// none: grid 1, block 128
KERNEL(volatile_flags_and_winners) {
  __shared__ volatile int found, winner, best;
  if (tid == 0) found = winner = 0, best = 1 << 30;
  __syncthreads();
  for (int at = tid; at < 1024 && !found; at += 128) {
    if (data[at] % 300 == 299) found = 1, winner = tid;
    if (data[at] < best) atomicMin(const_cast<int*>(&best), data[at]);
  }
  __syncthreads();
  results(data)[tid] = winner + best;
}

// none: grid 1, block 32
KERNEL(volatile_updates_retry_until_their_tag_stays) {
  __shared__ volatile int counts[4];
  if (tid < 4) counts[tid] = 0;
  __syncwarp();
  int tagged;
  do {
    counts[data[tid] % 4] = tagged = tid << 16 | ((counts[data[tid] % 4] & 0xffff) + 1);
  } while (counts[data[tid] % 4] != tagged);
}
