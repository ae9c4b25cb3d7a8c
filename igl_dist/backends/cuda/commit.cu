// The joint commit. backends/reference/commit.py defines the arithmetic.
// A block takes one tile of samples at a time, and losses are reduced by warp, block and grid.

#include "loss.cuh"

#define PROPOSALS_PER_ITEM 8
#define PREFIXES_PER_ITEM 4
#define WARPS (SAMPLE_TILE / 32)

#define BATCH_ARGUMENTS                                                                                  \
    int* __restrict__ batch_scores, const int* __restrict__ targets, const int* __restrict__ weights,    \
        const int* __restrict__ sizes, int pitch, int step, int reach,                                   \
        const unsigned char* __restrict__ values, const int* __restrict__ factors,                       \
        const int* __restrict__ offsets, int proposals, int cells

struct Proposals {
    const unsigned char *after, *before;  // at one sample
    const int *factors, *offsets;
    int pitch, cells;

    __device__ __forceinline__ int move(int row) const {
        return (int)after[(long long)row * pitch] - (int)before[(long long)row * pitch];
    }

    __device__ __forceinline__ void add(int (&scores)[SCORES], int proposal, int first_move) const {
        FOR_EACH_SCORE(index)
            scores[index] += offsets[proposal * SCORES + index] + first_move * factors[proposal * cells * SCORES + index];
        for (int row = proposal * cells + 1; row < (proposal + 1) * cells; ++row) {
            const int moved = move(row);
            FOR_EACH_SCORE(index) scores[index] += moved * factors[row * SCORES + index];
        }
    }

    // Loads several proposals' moves before it uses any, to wait for memory once.
    __device__ __forceinline__ void add_range(int (&scores)[SCORES], const int* order, int start, int stop) const {
        for (; start < stop; start += 8) {
            int chosen[8], moves[8];
#pragma unroll
            for (int index = 0; index < 8; ++index) chosen[index] = order[min(start + index, stop - 1)];
#pragma unroll
            for (int index = 0; index < 8; ++index) moves[index] = move(chosen[index] * cells);
#pragma unroll
            for (int index = 0; index < 8; ++index)
                if (start + index < stop) add(scores, chosen[index], moves[index]);
        }
    }
};

#define PROPOSALS_AT(sample) \
    Proposals { values + sample, values + (long long)proposals * cells * pitch + sample, factors, offsets, pitch, cells }

__device__ __forceinline__ int prefix_length(int index, int count) {
    const int span = 2 * (PREFIXES - 1) * (PREFIXES - 1);
    return min(count, max(index + 1, (count * index * (index + PREFIXES - 1) + span - 1) / span));
}

// Adds up the warps' sums, and adds the first `count` results to `totals`.
template <int WIDTH>
__device__ __forceinline__ void flush(long long* totals, long long (&sums)[WARPS][WIDTH], int count) {
    __syncthreads();
    if (threadIdx.x < count) {
        long long total = 0;
        for (int warp = 0; warp < WARPS; ++warp) total += sums[warp][threadIdx.x];
        if (total) atomic_add(totals + threadIdx.x, total);
    }
    __syncthreads();
}

extern "C" __global__ void __launch_bounds__(SAMPLE_TILE)
    measure_proposals(long long* changes, const int* __restrict__ accepted, int first_round, BATCH_ARGUMENTS) {
    __shared__ long long sums[WARPS][PROPOSALS_PER_ITEM];
    const Loss loss{step, reach};
    const int start = sizes[SIZE_PART_START], tiles = (sizes[SIZE_PART_END] - start) / SAMPLE_TILE;
    const int groups = (proposals + PROPOSALS_PER_ITEM - 1) / PROPOSALS_PER_ITEM;
    for (int item = blockIdx.x; item < tiles * groups; item += gridDim.x) {
        const int sample = start + item / groups * SAMPLE_TILE + threadIdx.x;
        const int first = item % groups * PROPOSALS_PER_ITEM, count = min(PROPOSALS_PER_ITEM, proposals - first);
        const Proposals own = PROPOSALS_AT(sample);
        int reference[SCORES];
        load_scores(reference, batch_scores, pitch, sample);
        int next_move = own.move(first * cells);
        const int target = targets[sample], weight = weights[sample], before = sample_loss(loss, reference, target);
        for (int index = 0; index < count; ++index) {
            const int first_move = next_move;
            if (index + 1 < count) next_move = own.move((first + index + 1) * cells);
            long long change = 0;
            if (first_round || !accepted[first + index]) {
                int scores[SCORES];
                FOR_EACH_SCORE(score) scores[score] = reference[score];
                own.add(scores, first + index, first_move);
                change = warp_sum((long long)(sample_loss(loss, scores, target) - before) * weight);
            }
            if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32][index] = change;
        }
        flush(changes + first, sums, count);
    }
}

// A warp ranks one proposal.
extern "C" __global__ void __launch_bounds__(SAMPLE_TILE)
    rank_proposals(int* __restrict__ order, long long* __restrict__ prefix_changes, int* __restrict__ accepted,
                   long long* __restrict__ tally, const long long* __restrict__ changes, int proposals,
                   long long min_gain, int first_round) {
    const int proposal = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (proposal >= proposals) return;
    const long long own = changes[proposal];
    int better = 0, gainful = 0;
    for (int other = lane; other < proposals; other += 32) {
        better += changes[other] < own || (changes[other] == own && other < proposal);
        gainful += changes[other] < -min_gain;
    }
    better = __reduce_add_sync(FULL_WARP, better), gainful = __reduce_add_sync(FULL_WARP, gainful);
    if (proposal == 0 && lane < PREFIXES) prefix_changes[lane] = 0;
    if (lane) return;
    order[better] = proposal;
    if (first_round) accepted[proposal] = 0;
    if (proposal) return;
    order[proposals] = gainful;
    if (first_round) tally[TALLY_PROPOSALS] += gainful;
}

extern "C" __global__ void __launch_bounds__(SAMPLE_TILE)
    measure_prefixes(long long* prefix_changes, const int* __restrict__ order, BATCH_ARGUMENTS) {
    __shared__ long long sums[WARPS][PREFIXES_PER_ITEM];
    const Loss loss{step, reach};
    const int start = sizes[SIZE_PART_START], tiles = (sizes[SIZE_PART_END] - start) / SAMPLE_TILE;
    const int count = order[proposals];
    // Few tiles would leave the GPU idle, so then the prefixes are split too, at the price of repeated sums.
    const int groups = tiles * (PREFIXES / PREFIXES_PER_ITEM) <= gridDim.x ? PREFIXES / PREFIXES_PER_ITEM : 1;
    for (int item = blockIdx.x; item < (count ? tiles * groups : 0); item += gridDim.x) {
        const int sample = start + item / groups * SAMPLE_TILE + threadIdx.x, group = item % groups;
        const Proposals own = PROPOSALS_AT(sample);
        int scores[SCORES], added = 0;
        load_scores(scores, batch_scores, pitch, sample);
        const int target = targets[sample], weight = weights[sample], before = sample_loss(loss, scores, target);
        long long change = 0;
        for (int prefix = group * PREFIXES / groups; prefix < (group + 1) * PREFIXES / groups; ++prefix) {
            const int length = prefix_length(prefix, count), place = prefix % PREFIXES_PER_ITEM;
            if (length > added) {
                own.add_range(scores, order, added, length);
                change = warp_sum((long long)(sample_loss(loss, scores, target) - before) * weight);
                added = length;
            }
            if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32][place] = change;
            if (place == PREFIXES_PER_ITEM - 1) flush(prefix_changes + prefix - place, sums, PREFIXES_PER_ITEM);
        }
    }
}

// Also clears `changes` for the next round.
extern "C" __global__ void __launch_bounds__(SAMPLE_TILE)
    accept_prefix(int* __restrict__ accepted, long long* __restrict__ tally, long long* __restrict__ changes,
                  const long long* __restrict__ prefix_changes, const int* __restrict__ order, BATCH_ARGUMENTS) {
    int best = 0;
    long long lowest = prefix_changes[0];
#pragma unroll
    for (int prefix = 1; prefix < PREFIXES; ++prefix)
        if (prefix_changes[prefix] < lowest) best = prefix, lowest = prefix_changes[prefix];
    const int length = prefix_length(best, order[proposals]);
    if (blockIdx.x == gridDim.x - 1) {
        for (int index = threadIdx.x; index < proposals; index += SAMPLE_TILE) {
            changes[index] = 0;
            if (index < length) accepted[order[index]] = 1;
        }
        if (threadIdx.x == 0) tally[TALLY_COMMITS] += length, tally[TALLY_GAIN] += -lowest / WEIGHT_ONE;
    }
    const int first = sizes[SIZE_PART_START] + blockIdx.x * SAMPLE_TILE + threadIdx.x;
    for (int sample = first; length && sample < sizes[SIZE_PART_END]; sample += gridDim.x * SAMPLE_TILE) {
        int scores[SCORES];
        load_scores(scores, batch_scores, pitch, sample);
        PROPOSALS_AT(sample).add_range(scores, order, 0, length);
        FOR_EACH_SCORE(index) batch_scores[(long long)index * pitch + sample] = scores[index];
    }
}
