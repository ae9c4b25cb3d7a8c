// Runs trees forward, and seeds new ones.

#include "forest.cuh"

#define TREES_IN_FLIGHT (DEPTH <= 3 ? 4 : 1)  // whose levels a thread loads before it uses any

// Adds `*count` trees to the scores. Neighbouring blocks take the same samples and other trees, so that the
// levels come from L2. Blocks along y take other scores.
extern "C" __global__ void __launch_bounds__(THREADS, SCORES_PER_BLOCK <= 12 && DEPTH <= 4 ? 2 : 1)
    add_forest_scores(int* scores, const unsigned char* __restrict__ levels, int pitch, int start, int stop,
                      const int* __restrict__ genes, const int* __restrict__ weights, const int* __restrict__ count,
                      const unsigned char* __restrict__ functions, int splits) {
    __shared__ Tree trees[STAGED_TREES];
    __shared__ __align__(16) signed char factors[STAGED_TREES / 4][SCORES_PER_BLOCK][4];
    const int split = blockIdx.x % splits, first_sample = start + blockIdx.x / splits * 4 * THREADS;
    const int sample = first_sample + 4 * threadIdx.x, first_score = blockIdx.y * SCORES_PER_BLOCK;
    const unsigned char* own_levels = levels + min(sample, stop - 4);
    bool any = false;
    int totals[SCORES_PER_BLOCK][4] = {};
    for (int first = split * STAGED_TREES; first < *count; first += splits * STAGED_TREES) {
        const int staged = min(STAGED_TREES, *count - first);
        // Trees that have not grown yet give nothing.
        if (!__syncthreads_or(threadIdx.x < staged && genes[(long long)(first + threadIdx.x) * GENES + 1] != ZERO))
            continue;
        any = true;
        stage_trees(trees, staged, genes + (long long)first * GENES, functions, Rows{nullptr, 0, pitch});
        for (int index = threadIdx.x; index < STAGED_TREES * SCORES_PER_BLOCK; index += THREADS) {
            const int tree = index / SCORES_PER_BLOCK, score = index % SCORES_PER_BLOCK;
            const bool real = tree < staged && first_score + score < SCORES;
            factors[tree / 4][score][tree % 4] =
                real ? weights[(long long)(first + tree) * SCORES + first_score + score] : 0;
        }
        __syncthreads();
        for (int tree = 0; tree < staged; tree += 4) {
            unsigned roots[4];
#pragma unroll
            for (int group = 0; group < 4; group += TREES_IN_FLIGHT) {
                unsigned signals[TREES_IN_FLIGHT][GENES];
#pragma unroll
                for (int index = 0; index < TREES_IN_FLIGHT; ++index)
                    trees[min(tree + group + index, staged - 1)].read_ports(signals[index], own_levels);
#pragma unroll
                for (int index = 0; index < TREES_IN_FLIGHT; ++index)
                    roots[group + index] = trees[min(tree + group + index, staged - 1)].run(signals[index]);
            }
            transpose_bytes(roots);
#pragma unroll
            for (int score = 0; score < SCORES_PER_BLOCK; ++score) {
                const unsigned four = *(const unsigned*)factors[tree / 4][score];
#pragma unroll
                for (int index = 0; index < 4; ++index)
                    totals[score][index] = dot_s8u8(four, roots[index], totals[score][index]);
            }
        }
    }

    if (!any) return;

    // Through shared memory, so that a warp's atomics fall on consecutive words.
    __shared__ __align__(16) int exchange[4 * THREADS];
#pragma unroll
    for (int score = 0; score < SCORES_PER_BLOCK; ++score) {
        const int own = threadIdx.x / 32 * 128 + threadIdx.x % 32;
        __syncwarp();
        ((int4*)exchange)[threadIdx.x] =
            make_int4(totals[score][0], totals[score][1], totals[score][2], totals[score][3]);
        __syncwarp();
        if (first_score + score >= SCORES || sample >= stop) continue;
#pragma unroll
        for (int index = own; index < own + 128; index += 32)
            atomicAdd(scores + (long long)(first_score + score) * pitch + first_sample + index, exchange[index]);
    }
}

// Writes the outputs of tree blockIdx.y, over the whole batch or this rank's part.
extern "C" __global__ void __launch_bounds__(THREADS)
    write_roots(unsigned char* __restrict__ target, const unsigned char* __restrict__ levels,
                const int* __restrict__ row_of, int listed, int pitch, const int* __restrict__ sizes, int whole,
                const int* __restrict__ genes, const unsigned char* __restrict__ functions) {
    __shared__ Tree tree;
    stage_trees(&tree, 1, genes + blockIdx.y * GENES, functions, Rows{row_of, listed, pitch});
    const int start = whole ? 0 : sizes[SIZE_PART_START], stop = sizes[whole ? SIZE_END : SIZE_PART_END];
    const bool grown = genes[blockIdx.y * GENES + 1] != ZERO;
    __syncthreads();
    for (int sample = start + 8 * (blockIdx.x * THREADS + threadIdx.x); sample < stop;
         sample += 8 * gridDim.x * THREADS) {
        uint2 roots = make_uint2(0, 0);
        if (grown) roots = tree.eight_roots(levels + sample);
        *(uint2*)(target + (long long)blockIdx.y * pitch + sample) = roots;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    list_channels(int* __restrict__ listed, int count, const int* __restrict__ genes, const int* __restrict__ members,
                  int wave, const int* __restrict__ lottery, int tickets, const int* __restrict__ patches,
                  const unsigned* __restrict__ plan, const int* __restrict__ replaced, int steps, int rewirings) {
    const int place = blockIdx.x * THREADS + threadIdx.x, other = place - wave * PORTS;
    if (place >= count) return;
    if (other < 0) {
        listed[place] = genes[(long long)members[place / PORTS] * GENES + PORTS + place % PORTS];
        return;
    }
    const int step = other / rewirings % steps, tree = other / rewirings / steps * WIRING_GROUP;
    listed[place] = OtherChannels(lottery, tickets, patches, plan[0], replaced[step], tree)[other % rewirings];
}

extern "C" __global__ void __launch_bounds__(THREADS)
    draw_seeds(unsigned long long* seeds, int wave, const int* __restrict__ scores, const int* __restrict__ targets,
               const int* __restrict__ dithers, const int* __restrict__ sizes, int pitch) {
    const int stop = sizes[SIZE_COUNT];
    for (int sample = blockIdx.x * THREADS + threadIdx.x; sample < stop; sample += gridDim.x * THREADS) {
        const int dither = dithers[sample], target = targets[sample];
        long long highest = -(1ll << 62);
        int rival = 0;
#pragma unroll 16
        for (int index = 0; index < SCORES; ++index) {
            const long long standing =
                (long long)scores[(long long)index * pitch + sample] * SCORES + (index + dither) % SCORES;
            if (index != target && standing > highest) highest = standing, rival = index;
        }
        atomicMax(seeds + dither % wave, ((unsigned long long)dither << SEED_BITS | target) << SEED_BITS | rival);
    }
}

// A block takes one tree of the wave.
extern "C" __global__ void plant_seeds(int* __restrict__ weights, const int* __restrict__ genes,
                                       const int* __restrict__ members, long long* __restrict__ seeds, int seats,
                                       const int* __restrict__ plan) {
    const long long tree = members[blockIdx.x];
    long long seed = 0;
    for (int seat = 0; seat < seats; ++seat) seed = max(seed, seeds[seat * gridDim.x + blockIdx.x]);
    __syncthreads();
    for (int seat = threadIdx.x; seat < seats; seat += blockDim.x) seeds[seat * gridDim.x + blockIdx.x] = 0;
    if (!seed || genes[tree * GENES + 1] != ZERO) return;
    const int size = tree % 2 ? -plan[2] : plan[2], field = (1 << SEED_BITS) - 1;
    for (int score = threadIdx.x; score < SCORES; score += blockDim.x)
        weights[tree * SCORES + score] = score == (seed >> SEED_BITS & field) ? size : score == (seed & field) ? -size : 0;
}
