// Commits cascades that were grown abreast. ../contract.py describes the arrays.

#include "cascade.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    measure_trials(long long* changes, int count, int room, const int2* __restrict__ gates,
                   const signed char* __restrict__ values, const unsigned char* __restrict__ levels,
                   const int* __restrict__ all_scores, const int* __restrict__ targets,
                   const int* __restrict__ weights, const int* __restrict__ sizes, int pitch, int step, int reach) {
    __shared__ long long totals[MAX_ABREAST];
    if (threadIdx.x < count) totals[threadIdx.x] = 0;
    __syncthreads();
    const Loss loss{step, reach};
    FOR_OWN_SAMPLES(sample, 1) {
        int scores[SCORES];
        load_scores(scores, all_scores, pitch, sample);
        const int target = targets[sample], weight = weights[sample], before = sample_loss(loss, scores, target);
        for (int trial = 0; trial < count; ++trial) {
            const long long tip = trial * room + tip_of(gates + trial * room, levels + sample, pitch);
            FOR_EACH_SCORE(index) scores[index] += values[tip * SCORES + index];
            const long long change = warp_sum((long long)(sample_loss(loss, scores, target) - before) * weight);
            if (threadIdx.x % 32 == 0) atomic_add(totals + trial, change);
        }
    }
    __syncthreads();
    if (threadIdx.x < count && totals[threadIdx.x]) atomic_add(changes + threadIdx.x, totals[threadIdx.x]);
}

// Blocks along y take a trial.
extern "C" __global__ void __launch_bounds__(THREADS)
    adopt_trials(int2* __restrict__ gates, signed char* __restrict__ values, int* starts, long long* tally,
                 int* __restrict__ trial_plan, const int2* __restrict__ trial_gates,
                 const signed char* __restrict__ trial_values, const int2* __restrict__ spans, int room,
                 const long long* __restrict__ changes, const int* __restrict__ plan, long long min_gain) {
    const int first = plan[GROWN], count = plan[CASCADE] - first, trial = blockIdx.y;
    if (trial >= count) return;
    int accepted = 0, start = starts[first];
    long long least = -min_gain;
    for (int other = 0; other < count; ++other)
        if (changes[other] < least) least = changes[other], accepted = other + 1;
    for (int other = 0; other < trial; ++other) start += other < accepted ? spans[other].y : 1;
    const bool kept = trial < accepted;
    const int size = kept ? spans[trial].y : 1, gate = blockIdx.x * THREADS + threadIdx.x;
    if (gate >= size) return;
    const long long source = trial * room + gate, target = start + gate;
    gates[target] = kept ? trial_gates[source] : make_int2(0, 0);
    FOR_EACH_SCORE(index) values[target * SCORES + index] = kept ? trial_values[source * SCORES + index] : 0;
    if (gate) return;
    starts[first + trial + 1] = start + size;
    if (trial) return;
    trial_plan[GROWN] = accepted;
    tally[TALLY_PROPOSALS] += count, tally[TALLY_COMMITS] += accepted;
    if (accepted) tally[TALLY_GAIN] += -least / WEIGHT_ONE;
}
