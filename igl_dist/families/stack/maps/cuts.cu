// Finds quantiles without sorting. `cuts_at` in contract.py defines them.

#include "backends/cuda/common.cuh"

// A block takes one row, whose values are `runs` runs of `length`, `stride` apart. Bit by bit, it finds for each cut
// the largest value that more than the cut's share reach. Before the first bit, it counts the values above 0.
extern "C" __global__ void __launch_bounds__(THREADS)
    find_cuts(unsigned short* __restrict__ cuts, const unsigned short* __restrict__ values, int runs, int length,
              int stride, const int* __restrict__ shares, int share_rows) {
    __shared__ int counts[17][SCALE];
    for (int index = threadIdx.x; index < 17 * SCALE; index += THREADS) counts[index / SCALE][index % SCALE] = 0;
    __syncthreads();
    values += (long long)blockIdx.x * length;
    shares += min((int)blockIdx.x, share_rows - 1) * SCALE;
    int found[SCALE] = {}, reaching[SCALE] = {};
    for (int bit = 16; bit >= 0; --bit) {
        const int step = bit == 16 ? 1 : 1 << bit;
        int own[SCALE] = {};
#pragma unroll 4
        for (int index = threadIdx.x; index < runs * length; index += THREADS) {
            const int value = values[(long long)(index / length) * stride + index % length];
#pragma unroll
            for (int cut = 0; cut < SCALE; ++cut) own[cut] += value >= found[cut] + step;
        }
#pragma unroll
        for (int cut = 0; cut < SCALE; ++cut) {
            const int total = __reduce_add_sync(FULL_WARP, own[cut]);
            if (threadIdx.x % 32 == 0) atomicAdd(&counts[bit][cut], total);
        }
        __syncthreads();
#pragma unroll
        for (int cut = 0; cut < SCALE; ++cut) {
            if (bit == 16)
                reaching[cut] = (long long)counts[bit][cut] * shares[cut] / 1000;
            else if (counts[bit][cut] > reaching[cut])
                found[cut] += step;
        }
    }
    if (threadIdx.x) return;
#pragma unroll
    for (int cut = 0; cut < SCALE; ++cut) cuts[blockIdx.x * SCALE + cut] = found[cut] + 1;
}
