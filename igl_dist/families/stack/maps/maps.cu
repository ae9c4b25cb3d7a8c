// Slides and pools a branch's trees. model/stack defines the arithmetic. The frame's last axis is the view.

#include "backends/cuda/nodes.cuh"

#define VIEWS_PER_THREAD 16
#define VIEWS_PER_BLOCK (32 * VIEWS_PER_THREAD)
#define RUN (255 / SCALE)  // positions whose sum fits a byte

// Writes one tree's sum in one cell, for a thread's views. `length` is that of the frame's last axis.
__device__ __forceinline__ void sum_cell(unsigned* sums, const uint4* __restrict__ frame, int length,
                                         const int* __restrict__ taps, const int* __restrict__ parameters,
                                         const int* __restrict__ positions) {
    Node nodes[LEAVES - 1];
    const uint4* leaves[LEAVES];
#pragma unroll
    for (int leaf = 0; leaf < LEAVES; ++leaf) leaves[leaf] = frame + taps[leaf] * length;
#pragma unroll
    for (int node = 0; node < LEAVES - 1; ++node) nodes[node] = Node::of(parameters + 3 * node);

    unsigned pairs[8] = {};  // two sums of 16 bits each
    for (int begin = 0; begin < AREA; begin += RUN) {
        unsigned bytes[4] = {};
#pragma unroll 2
        for (int position = begin; position < min(begin + RUN, AREA); ++position) {
            const int offset = positions[position] * length;
            unsigned signals[2 * LEAVES - 1][4];
#pragma unroll
            for (int leaf = 0; leaf < LEAVES; ++leaf) {
                const uint4 read = leaves[leaf][offset];
                unsigned* words = signals[LEAVES - 1 + leaf];
                words[0] = read.x, words[1] = read.y, words[2] = read.z, words[3] = read.w;
            }
#pragma unroll
            for (int word = 0; word < 4; ++word) {
#pragma unroll
                for (int node = LEAVES - 2; node >= 0; --node)
                    signals[node][word] = nodes[node].outputs(signals[2 * node + 1][word], signals[2 * node + 2][word]);
                bytes[word] += signals[0][word];
            }
        }
#pragma unroll
        for (int pair = 0; pair < 8; ++pair) pairs[pair] += __byte_perm(bytes[pair / 2], 0, pair % 2 ? 0x4342 : 0x4140);
    }
#pragma unroll
    for (int pair = 0; pair < 8; ++pair) sums[pair] = pairs[pair];
}

// A warp sums one feature at a time. A block has 32 features, so that it writes whole sectors of the rows.
// A row is the sum of SIDES views in a row.
extern "C" __global__ void __launch_bounds__(THREADS)
    pool_trees(unsigned char* __restrict__ target, int width, int first, int rows, int features, int gives_sums,
               const uint4* __restrict__ frame, int pitch, const int* __restrict__ taps,
               const int* __restrict__ parameters, const int* __restrict__ cuts, const int* __restrict__ positions) {
    __shared__ unsigned sums[32][VIEWS_PER_BLOCK / 2 + 1];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, own = min(32, features - 32 * (int)blockIdx.x);
    for (int index = warp; index < own; index += THREADS / 32) {
        const int feature = 32 * blockIdx.x + index, tree = feature / CELLS;
        sum_cell(sums[index] + lane * VIEWS_PER_THREAD / 2, frame + blockIdx.y * 32 + lane, pitch / VIEWS_PER_THREAD,
                 taps + tree * LEAVES, parameters + 3 * tree * (LEAVES - 1), positions + feature % CELLS * AREA);
    }
    __syncthreads();
    if (lane >= own) return;
    const int feature = 32 * blockIdx.x + lane, first_row = blockIdx.y * (VIEWS_PER_BLOCK / SIDES);
    int steps[SCALE];
#pragma unroll
    for (int cut = 0; cut < SCALE; ++cut) steps[cut] = cuts[feature / CELLS * SCALE + cut];
    for (int row = warp; row < min(VIEWS_PER_BLOCK / SIDES, rows - first_row); row += THREADS / 32) {
        const unsigned pair = sums[lane][row * SIDES / 2];
        const int total = SIDES == 2 ? (pair & 0xFFFF) + (pair >> 16) : pair >> row % 2 * 16 & 0xFFFF;
        const long long at = (long long)(first_row + row) * width + first + feature;
        int level = 0;
#pragma unroll
        for (int cut = 0; cut < SCALE; ++cut) level += total >= steps[cut];
        if (gives_sums)
            ((unsigned short*)target)[at] = total;
        else
            target[at] = level;
    }
}
