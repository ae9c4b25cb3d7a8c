// Slides and pools a branch's trees. model/stack defines the arithmetic. The frame's last axis is the view.

#include "backends/cuda/nodes.cuh"

// A block has one feature, and a thread four views. Blocks that run together share a cell, and so its frame.
extern "C" __global__ void __launch_bounds__(THREADS)
    pool_trees(unsigned char* __restrict__ target, int width, int first, int count, int gives_sums,
               const unsigned* __restrict__ frame, int words,
               const int* __restrict__ taps, const int* __restrict__ parameters,
               const int* __restrict__ cuts, const int* __restrict__ positions) {
    const int trees = gridDim.x / CELLS, tree = blockIdx.x % trees, cell = blockIdx.x / trees;
    const int word = blockIdx.y * THREADS + threadIdx.x;
    if (4 * word >= count) return;
    Node nodes[LEAVES - 1];
    const unsigned* leaves[LEAVES];
#pragma unroll
    for (int leaf = 0; leaf < LEAVES; ++leaf) leaves[leaf] = frame + (long long)taps[tree * LEAVES + leaf] * words + word;
#pragma unroll
    for (int node = 0; node < LEAVES - 1; ++node) nodes[node] = Node::of(parameters + 3 * (tree * (LEAVES - 1) + node));

    unsigned even = 0, odd = 0;  // two sums of 16 bits each
    for (int position = 0; position < AREA; ++position) {
        const long long offset = (long long)positions[cell * AREA + position] * words;
        unsigned signals[2 * LEAVES - 1];
#pragma unroll
        for (int leaf = 0; leaf < LEAVES; ++leaf) signals[LEAVES - 1 + leaf] = leaves[leaf][offset];
#pragma unroll
        for (int node = LEAVES - 2; node >= 0; --node)
            signals[node] = nodes[node].outputs(signals[2 * node + 1], signals[2 * node + 2]);
        even += signals[0] & 0xFF00FF, odd += signals[0] >> 8 & 0xFF00FF;
    }
    for (int view = 0; view < min(4, count - 4 * word); ++view) {
        const int total = (view & 1 ? odd : even) >> 16 * (view / 2) & 0xFFFF;
        const long long at = (long long)(4 * word + view) * width + first + tree * CELLS + cell;
        int level = 0;
#pragma unroll
        for (int cut = 0; cut < SCALE; ++cut) level += total >= cuts[tree * SCALE + cut];
        if (gives_sums)
            ((unsigned short*)target)[at] = total;
        else
            target[at] = level;
    }
}
