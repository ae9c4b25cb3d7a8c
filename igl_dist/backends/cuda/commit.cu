// The joint commit. backends/reference/commit.py defines the arithmetic.

#include "loss.cuh"

#define PROPOSALS_PER_ITEM 8
#define WARPS (SAMPLE_TILE / 32)
#define EXCHANGED_SCORES (SCORES < 32 ? SCORES : 32)

static_assert(WARPS == PREFIXES, "each warp of a block measures one prefix");

#define BATCH_ARGUMENTS                                                                                          \
    int *__restrict__ batch_scores, const int *__restrict__ targets, const int *__restrict__ weights,            \
        const int *__restrict__ sizes, int pitch, int step, int reach, const unsigned char *__restrict__ values, \
        const int *__restrict__ factors, const int *__restrict__ offsets, int proposals, int cells

struct Proposals {
    const unsigned char *after, *before;  // at one sample
    const int *factors, *offsets;
    int pitch, cells;

    __device__ __forceinline__ int move(int row) const {
        return (int)after[(long long)row * pitch] - (int)before[(long long)row * pitch];
    }

    __device__ __forceinline__ void add_row(int (&scores)[SCORES], int row, int moved) const {
        if (SCORES % 2 == 0 && SCORES <= 32) {
#pragma unroll
            for (int pair = 0; pair < SCORES / 2; ++pair) {
                const int2 two = ((const int2*)factors)[row * (SCORES / 2) + pair];
                scores[2 * pair] += moved * two.x, scores[2 * pair + 1] += moved * two.y;
            }
        } else {
            FOR_EACH_SCORE(index) scores[index] += moved * factors[row * SCORES + index];
        }
    }

    // Adds the rows of some proposals, without their offsets. Several moves are loaded before any is used, to
    // wait for memory once.
    __device__ __forceinline__ void add_rows(int (&scores)[SCORES], const int* order, int start, int stop) const {
        for (int cell = 0; cell < cells; ++cell) {
            for (int first = start; first < stop; first += 8) {
                int rows[8], moves[8];
#pragma unroll
                for (int index = 0; index < 8; ++index)
                    rows[index] = order[min(first + index, stop - 1)] * cells + cell;
#pragma unroll
                for (int index = 0; index < 8; ++index) moves[index] = first + index < stop ? move(rows[index]) : 0;
#pragma unroll
                for (int index = 0; index < 8; ++index) add_row(scores, rows[index], moves[index]);
            }
        }
    }
};

#define PROPOSALS_AT(sample)                                                                                    \
    Proposals {                                                                                                 \
        values + sample, values + (long long)proposals * cells * pitch + sample, factors, offsets, pitch, cells \
    }

__device__ __forceinline__ int prefix_length(int index, int count) {
    const int share = PREFIX_SHARES >> (5 * max(index, 0)) & 31;
    return index < 0 ? 0 : min(count, max(index + 1, (count * share + 15) / 16));
}

// The warp's sum of some proposals' offsets.
__device__ __forceinline__ void sum_offsets(int (&sums)[SCORES], const int* offsets, const int* order, int start,
                                            int stop) {
    FOR_EACH_SCORE(index) sums[index] = 0;
    for (int place = start + threadIdx.x % 32; place < stop; place += 32)
        FOR_EACH_SCORE(index) sums[index] += offsets[order[place] * SCORES + index];
    FOR_EACH_SCORE(index) sums[index] = __reduce_add_sync(FULL_WARP, sums[index]);
}

// Adds to each warp's scores those of the block's earlier warps, lane by lane.
__device__ __forceinline__ void add_earlier_warps(int (&scores)[SCORES]) {
    __shared__ int exchange[EXCHANGED_SCORES][WARPS][32];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    for (int first = 0; first < SCORES; first += EXCHANGED_SCORES) {
#pragma unroll
        for (int index = 0; index < EXCHANGED_SCORES; ++index)
            if (first + index < SCORES) exchange[index][warp][lane] = scores[first + index];
        __syncthreads();
        for (int index = warp; index < EXCHANGED_SCORES && first + index < SCORES; index += WARPS) {
            int total = 0;
#pragma unroll
            for (int other = 0; other < WARPS; ++other)
                exchange[index][other][lane] = total += exchange[index][other][lane];
        }
        __syncthreads();
#pragma unroll
        for (int index = 0; index < EXCHANGED_SCORES; ++index)
            if (first + index < SCORES) scores[first + index] = exchange[index][warp][lane];
    }
}

// A block takes a tile of samples and a few proposals at a time.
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
        const int target = targets[sample], weight = weights[sample], before = sample_loss(loss, reference, target);
        for (int index = 0; index < count; ++index) {
            long long change = 0;
            if (first_round || !accepted[first + index]) {
                int scores[SCORES];
                FOR_EACH_SCORE(score) scores[score] = reference[score] + offsets[(first + index) * SCORES + score];
                for (int row = (first + index) * cells; row < (first + index + 1) * cells; ++row)
                    own.add_row(scores, row, own.move(row));
                change = warp_sum((long long)(sample_loss(loss, scores, target) - before) * weight);
            }
            if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32][index] = change;
        }
        __syncthreads();
        if (threadIdx.x < count) {
            long long total = 0;
            for (int warp = 0; warp < WARPS; ++warp) total += sums[warp][threadIdx.x];
            if (total) atomic_add(changes + first + threadIdx.x, total);
        }
        __syncthreads();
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

// A block takes 32 samples at a time. Each warp adds the proposals between the previous prefix and its own.
extern "C" __global__ void __launch_bounds__(SAMPLE_TILE)
    measure_prefixes(long long* prefix_changes, const int* __restrict__ order, BATCH_ARGUMENTS) {
    __shared__ long long before;
    const Loss loss{step, reach};
    const int warp = threadIdx.x / 32, count = order[proposals];
    const int start = prefix_length(warp - 1, count), stop = prefix_length(warp, count);
    const int first = sizes[SIZE_PART_START] + 32 * blockIdx.x + threadIdx.x % 32, end = sizes[SIZE_PART_END];
    if (!count || first >= end) return;
    int own_offsets[SCORES];
    sum_offsets(own_offsets, offsets, order, start, stop);

    long long total = 0, reference = 0;
    for (int sample = first; sample < end; sample += 32 * gridDim.x) {
        const int target = targets[sample], weight = weights[sample];
        int scores[SCORES] = {};
        if (warp == 0) {
            load_scores(scores, batch_scores, pitch, sample);
            reference += warp_sum((long long)sample_loss(loss, scores, target) * weight);
        }
        FOR_EACH_SCORE(index) scores[index] += own_offsets[index];
        PROPOSALS_AT(sample).add_rows(scores, order, start, stop);
        add_earlier_warps(scores);
        total += warp_sum((long long)sample_loss(loss, scores, target) * weight);
    }
    if (threadIdx.x == 0) before = reference;
    __syncthreads();
    if (threadIdx.x % 32 == 0) atomic_add(prefix_changes + warp, total - before);
}

// The warps split the accepted proposals evenly. Also clears `changes` for the next round.
extern "C" __global__ void __launch_bounds__(SAMPLE_TILE)
    accept_prefix(int* __restrict__ accepted, long long* __restrict__ tally, long long* __restrict__ changes,
                  const long long* __restrict__ prefix_changes, const int* __restrict__ order, BATCH_ARGUMENTS) {
    int best = -1;
    long long lowest = 0;
#pragma unroll
    for (int prefix = 0; prefix < PREFIXES; ++prefix)
        if (prefix_changes[prefix] < lowest) best = prefix, lowest = prefix_changes[prefix];
    const int length = prefix_length(best, order[proposals]), warp = threadIdx.x / 32;
    if (blockIdx.x == gridDim.x - 1) {
        for (int index = threadIdx.x; index < proposals; index += SAMPLE_TILE) {
            changes[index] = 0;
            if (index < length) accepted[order[index]] = 1;
        }
        if (threadIdx.x == 0) tally[TALLY_COMMITS] += length, tally[TALLY_GAIN] += -lowest / WEIGHT_ONE;
    }
    const int start = length * warp / WARPS, stop = length * (warp + 1) / WARPS;
    const int first = sizes[SIZE_PART_START] + 32 * blockIdx.x + threadIdx.x % 32, end = sizes[SIZE_PART_END];
    if (!length || first >= end) return;
    int own_offsets[SCORES];
    sum_offsets(own_offsets, offsets, order, start, stop);

    for (int sample = first; sample < end; sample += 32 * gridDim.x) {
        int scores[SCORES] = {};
        if (warp == 0) load_scores(scores, batch_scores, pitch, sample);
        FOR_EACH_SCORE(index) scores[index] += own_offsets[index];
        PROPOSALS_AT(sample).add_rows(scores, order, start, stop);
        add_earlier_warps(scores);
        if (warp == WARPS - 1)
            FOR_EACH_SCORE(index) batch_scores[(long long)index * pitch + sample] = scores[index];
    }
}
