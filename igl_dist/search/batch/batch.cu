// Draws a batch. reference.py defines the arithmetic.

#include "search/loss/loss.cuh"

// The first three kernels give a block SLOTS_PER_BLOCK consecutive slots, one for each thread.
#define WARPS (SLOTS_PER_BLOCK / 32)
#define BINS_PER_THREAD ((KEY_BINS + SLOTS_PER_BLOCK - 1) / SLOTS_PER_BLOCK)

__device__ __forceinline__ int full_score(const int* scores, int pitch, int slot, const int* bias, int margin,
                                          int target, int index) {
    return scores[(long long)index * pitch + slot] + bias[index] - (index == target ? margin : 0);
}

// The sum of `value` over the block's threads up to and including this one. `total` gets the whole sum.
__device__ int running_sum(int value, int& total) {
    __shared__ int warp_totals[WARPS];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    for (int distance = 1; distance < 32; distance *= 2) {
        int before = __shfl_up_sync(FULL_WARP, value, distance);
        if (lane >= distance) value += before;
    }
    __syncthreads();
    if (lane == 31) warp_totals[warp] = value;
    __syncthreads();
    const int warp_total = lane < WARPS ? warp_totals[lane] : 0;
    total = __reduce_add_sync(FULL_WARP, warp_total);
    return value + __reduce_add_sync(FULL_WARP, lane < warp ? warp_total : 0);
}

extern "C" __global__ void __launch_bounds__(SLOTS_PER_BLOCK)
    rate_pool(int* __restrict__ hardness, int* __restrict__ bins, long long* histogram,
              const int* __restrict__ pool_scores, const int* __restrict__ pool_targets, int pitch, int start, int stop,
              int first_slot, const int* __restrict__ bias, const int* __restrict__ row_weights, int step, int reach,
              int margin, const unsigned* __restrict__ plan) {
    __shared__ int counts[KEY_BINS];
    __shared__ long long total_loss;
    for (int bin = threadIdx.x; bin < KEY_BINS; bin += SLOTS_PER_BLOCK) counts[bin] = 0;
    if (threadIdx.x == 0) total_loss = 0;
    __syncthreads();

    const Loss loss{step, reach};
    long long own_loss = 0;
    for (int slot = blockIdx.x * SLOTS_PER_BLOCK + threadIdx.x; slot < pitch; slot += gridDim.x * SLOTS_PER_BLOCK) {
        const int target = pool_targets[slot];
        int bin = -1;
        if (target != (int)VOID_TARGET && slot >= start && slot < stop) {
            int scores[SCORES];
            FOR_EACH_SCORE(index) scores[index] = full_score(pool_scores, pitch, slot, bias, margin, target, index);
            const int value = sample_loss(loss, scores, target);
            int hard = OBJECTIVE == CROSS_ENTROPY ? min(value, LOSS_ONE)
                       : OBJECTIVE == SQUARED     ? min(max(loss.residual(scores[0], target), 16), 1024) << 10
                                                  : LOSS_ONE;
            if (WEIGHTED) hard = (long long)hard * row_weights[slot] >> FULL_WEIGHT_BITS;
            hard = max(hard, MIN_HARDNESS);
            const unsigned long long key =
                ((unsigned long long)hard << 20) / ((draw(plan[1], first_slot + slot) >> 12) + 1);
            const int octave = max(57 - __clzll(key), 0);
            bin = 64 * octave + (int)(key >> octave);
            hardness[slot] = hard;
            own_loss += value;
            atomicAdd(counts + bin, 1);
        }
        bins[slot] = bin;
    }
    own_loss = warp_sum(own_loss);
    if (threadIdx.x % 32 == 0) atomic_add(&total_loss, own_loss);
    __syncthreads();
    for (int bin = threadIdx.x; bin < KEY_BINS; bin += SLOTS_PER_BLOCK)
        if (counts[bin]) atomic_add(histogram + bin, counts[bin]);
    if (threadIdx.x == 0) atomic_add(histogram + KEY_BINS, total_loss);
}

// Every block finds the lowest bin that fits the batch, and counts its own slots from that bin on.
extern "C" __global__ void __launch_bounds__(SLOTS_PER_BLOCK)
    count_batch(int* __restrict__ counts, int* __restrict__ lowest_bin, long long* __restrict__ tally,
                const int* __restrict__ bins, int pitch, const long long* __restrict__ histogram,
                const int* __restrict__ plan) {
    int keys[BINS_PER_THREAD], own = 0, all;
    const int top = KEY_BINS - 1 - threadIdx.x * BINS_PER_THREAD;
#pragma unroll
    for (int index = 0; index < BINS_PER_THREAD; ++index)
        own += keys[index] = top >= index ? histogram[top - index] : 0;
    int from_top = running_sum(own, all) - own, overfull = 0, fitting = 0;
#pragma unroll
    for (int index = 0; index < BINS_PER_THREAD; ++index) {
        from_top += keys[index];
        if (from_top <= plan[0])
            fitting += keys[index];
        else
            overfull += top >= index;
    }
    int lowest, samples;
    running_sum(overfull, lowest);
    const int slot = blockIdx.x * SLOTS_PER_BLOCK + threadIdx.x;
    const int chosen = __syncthreads_count(slot < pitch && bins[slot] >= lowest);
    if (threadIdx.x == 0) counts[blockIdx.x] = chosen;
    if (blockIdx.x) return;
    running_sum(fitting, samples);
    if (threadIdx.x) return;
    *lowest_bin = lowest;
    tally[TOTAL_SAMPLES] += samples, tally[LAST_SAMPLES] = samples;
    tally[POOL_SAMPLES] = all, tally[POOL_LOSS] = histogram[KEY_BINS];
}

// Writes all of the batch but its levels, and clears the histogram for the next wave.
extern "C" __global__ void __launch_bounds__(SLOTS_PER_BLOCK)
    place_batch(int* __restrict__ slots, int* __restrict__ scores, int* __restrict__ targets, int* __restrict__ weights,
                int* __restrict__ dither, int* __restrict__ sizes, int pitch, long long* __restrict__ histogram,
                const int* __restrict__ counts, const int* __restrict__ lowest_bin, const int* __restrict__ bins,
                const int* __restrict__ hardness, const int* __restrict__ pool_scores,
                const int* __restrict__ pool_targets, int pool_pitch,
                int first_slot, const int* __restrict__ bias, const int* __restrict__ row_weights, int margin,
                const unsigned* __restrict__ plan, int part, int parts) {
    const int lowest = *lowest_bin, octave = max(lowest / 64 - 1, 0);
    const long long threshold = (long long)(lowest - 64 * octave) << octave;
    const int slot = blockIdx.x * SLOTS_PER_BLOCK + threadIdx.x;
    const bool chosen = slot < pool_pitch && bins[slot] >= lowest;
    int earlier = 0, before, own;
    for (int block = threadIdx.x; block < blockIdx.x; block += SLOTS_PER_BLOCK) earlier += counts[block];
    running_sum(earlier, before);
    const int sample = before + running_sum(chosen, own) - 1;

    if (chosen) {
        const int target = pool_targets[slot];
        const long long hard = hardness[slot];
        FOR_EACH_SCORE(index)
            scores[(long long)index * pitch + sample] =
                full_score(pool_scores, pool_pitch, slot, bias, margin, target, index);
        slots[sample] = slot, targets[sample] = target;
        const unsigned luck = draw(plan[2], first_slot + slot);
        const long long raised = max(hard, min(threshold, 1ll << THRESHOLD_BITS));
        const long long weight =
            WEIGHTED ? (row_weights[slot] * raised / hard + (draw(luck, 0) >> (32 - FINE_BITS))) >> FINE_BITS
                     : WEIGHT_ONE * raised / hard;
        weights[sample] = min(weight, (long long)MAX_WEIGHT);
        dither[sample] = luck >> 8;
    }
    if (blockIdx.x != gridDim.x - 1) return;
    const int count = before + own, tiles = (count + SAMPLE_TILE - 1) / SAMPLE_TILE, padding = count + threadIdx.x;
    if (padding < tiles * SAMPLE_TILE) {
        FOR_EACH_SCORE(index) scores[(long long)index * pitch + padding] = 0;
        slots[padding] = targets[padding] = weights[padding] = dither[padding] = 0;
    }
    for (int bin = threadIdx.x; bin <= KEY_BINS; bin += SLOTS_PER_BLOCK) histogram[bin] = 0;
    if (threadIdx.x) return;
    sizes[SIZE_COUNT] = count, sizes[SIZE_END] = tiles * SAMPLE_TILE;
    sizes[SIZE_PART_START] = tiles * part / parts * SAMPLE_TILE;
    sizes[SIZE_PART_END] = tiles * (part + 1) / parts * SAMPLE_TILE;
    sizes[SIZE_HEAVIEST] = min(WEIGHT_ONE * max(threshold, (long long)LOSS_ONE) / LOSS_ONE, (long long)MAX_WEIGHT);
}

// A thread copies four samples of GATHERED_ROWS rows of the packed pool.
extern "C" __global__ void __launch_bounds__(SAMPLE_TILE)
    gather_levels(unsigned char* __restrict__ levels, int pitch, const unsigned char* __restrict__ packed,
                  int pool_pitch, int channels, const int* __restrict__ slots, const int* __restrict__ sizes) {
    constexpr int BITS = 8 / LEVELS_PER_BYTE, CHANNELS = GATHERED_ROWS * LEVELS_PER_BYTE;
    const int tiles = sizes[SIZE_END] / 128, groups = (channels + CHANNELS - 1) / CHANNELS, warps = SAMPLE_TILE / 32;
    for (int item = blockIdx.x * warps + threadIdx.x / 32; item < tiles * groups; item += gridDim.x * warps) {
        const int sample = item % tiles * 128 + threadIdx.x % 32 * 4, first = item / tiles * CHANNELS;
        const int4 own = *(const int4*)(slots + sample);
        unsigned words[GATHERED_ROWS];
#pragma unroll
        for (int row = 0; row < GATHERED_ROWS; ++row) {
            const int channel = min(first + row * LEVELS_PER_BYTE, channels - 1);
            const unsigned char* source = packed + (long long)(channel / LEVELS_PER_BYTE) * pool_pitch;
            words[row] = source[own.x] | source[own.y] << 8 | source[own.z] << 16 | (unsigned)source[own.w] << 24;
        }
#pragma unroll
        for (int index = 0; index < CHANNELS; ++index)
            if (first + index < channels)
                *(unsigned*)(levels + (long long)(first + index) * pitch + sample) =
                    words[index / LEVELS_PER_BYTE] >> index % LEVELS_PER_BYTE * BITS & 0x01010101u * ((1 << BITS) - 1);
    }
}

// The same for GATHERED_ROWS of the listed channels, each to its place in the list. Either place serves a
// channel that is listed twice.
extern "C" __global__ void __launch_bounds__(SAMPLE_TILE)
    gather_listed(unsigned char* __restrict__ levels, int pitch, const unsigned char* __restrict__ packed,
                  int pool_pitch, int* row_of, const int* __restrict__ channels, int count,
                  const int* __restrict__ slots, const int* __restrict__ sizes) {
    constexpr int BITS = 8 / LEVELS_PER_BYTE;
    const int tiles = sizes[SIZE_END] / 128, groups = (count + GATHERED_ROWS - 1) / GATHERED_ROWS, warps = SAMPLE_TILE / 32;
    for (int item = blockIdx.x * warps + threadIdx.x / 32; item < tiles * groups; item += gridDim.x * warps) {
        const int sample = item % tiles * 128 + threadIdx.x % 32 * 4, first = item / tiles * GATHERED_ROWS;
        const int4 own = *(const int4*)(slots + sample);
        unsigned words[GATHERED_ROWS];
        int listed[GATHERED_ROWS];
#pragma unroll
        for (int row = 0; row < GATHERED_ROWS; ++row) {
            listed[row] = channels[min(first + row, count - 1)];
            const unsigned char* source = packed + (long long)(listed[row] / LEVELS_PER_BYTE) * pool_pitch;
            words[row] = source[own.x] | source[own.y] << 8 | source[own.z] << 16 | (unsigned)source[own.w] << 24;
        }
#pragma unroll
        for (int row = 0; row < GATHERED_ROWS; ++row) {
            if (first + row >= count) break;
            *(unsigned*)(levels + (long long)(first + row) * pitch + sample) =
                words[row] >> listed[row] % LEVELS_PER_BYTE * BITS & 0x01010101u * ((1 << BITS) - 1);
            if (!sample) row_of[listed[row]] = first + row;
        }
    }
}
