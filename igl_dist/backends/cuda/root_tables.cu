// The loss of each sample for each output of a tree's root. backends/reference/forest.py defines it.

#include "forest.cuh"
#include "loss.cuh"

// `tables` is [tree, limb, sample, STRIDE] bytes. A thread takes one sample of a few trees, and measures
// the loss at their present outputs once for all.
extern "C" __global__ void __launch_bounds__(SAMPLE_TILE)
    root_tables(unsigned char* __restrict__ tables, long long* __restrict__ units,
                const unsigned char* __restrict__ roots, const int* __restrict__ factors, int trees,
                const int* __restrict__ batch_scores, const int* __restrict__ targets, const int* __restrict__ weights,
                const int* __restrict__ dithers, const int* __restrict__ sizes, int pitch, int step, int reach) {
    __shared__ TableScale scales[TREES_PER_ITEM];
    __shared__ int own_factors[TREES_PER_ITEM][SCORES];
    const Loss loss{step, reach};
    const int first = blockIdx.y * TREES_PER_ITEM, count = min(TREES_PER_ITEM, trees - first);
    if (threadIdx.x < count) {
        const int* row = factors + (first + threadIdx.x) * SCORES;
        int lowest = CLASSIFIES ? row[0] : 0, highest = lowest;
        FOR_EACH_SCORE(index) {
            own_factors[threadIdx.x][index] = row[index];
            lowest = min(lowest, row[index]), highest = max(highest, row[index]);
        }
        scales[threadIdx.x] = TableScale::of(OBJECTIVE, loss, (highest - lowest) * SCALE, sizes[SIZE_HEAVIEST]);
        if (blockIdx.x == 0) units[first + threadIdx.x] = LIMBS == 1 ? scales[threadIdx.x].unit() : 1;
    }
    __syncthreads();

    for (int sample = blockIdx.x * SAMPLE_TILE + threadIdx.x; sample < sizes[SIZE_END];
         sample += gridDim.x * SAMPLE_TILE) {
        int scores[SCORES];
        load_scores(scores, batch_scores, pitch, sample);
        const int target = targets[sample], weight = weights[sample], dither = dithers[sample];
        const int true_class = CLASSIFIES ? target : 0,
                  true_score = batch_scores[(long long)true_class * pitch + sample];
        const int present_loss = loss_given_true(loss, [&](int index) { return scores[index]; }, true_score, target);
        for (int tree = 0; tree < count; ++tree) {
            const int present = roots[(long long)(first + tree) * pitch + sample], *row = own_factors[tree];
            int losses[LEVELS], outputs[LEVELS], least = losses[0] = present_loss;
            outputs[0] = present;
#pragma unroll
            for (int other = 1; other < LEVELS; ++other) {
                outputs[other] = other <= present ? other - 1 : other;
                const int move = outputs[other] - present;
                auto moved = [&](int index) { return scores[index] + move * row[index]; };
                losses[other] = loss_given_true(loss, moved, true_score + move * row[true_class], target);
                least = min(least, losses[other]);
            }
#pragma unroll
            for (int limb = 0; limb < LIMBS; ++limb) {
                unsigned long long packed = 0;
#pragma unroll
                for (int other = 0; other < LEVELS; ++other) {
                    const int above = losses[other] - least;
                    const unsigned entry = LIMBS == 1 ? scales[tree].round(above, weight, dither)
                                                      : ((long long)above * weight >> (TABLE_BITS * limb)) & TABLE_MAX;
                    packed |=
                        STRIDE == 4 ? entry << (8 * outputs[other]) : (unsigned long long)entry << (8 * outputs[other]);
                }
                const long long at = ((long long)(first + tree) * LIMBS + limb) * pitch + sample;
                if (STRIDE == 4)
                    ((unsigned*)tables)[at] = (unsigned)packed;
                else
                    ((unsigned long long*)tables)[at] = packed;
            }
        }
    }
}
