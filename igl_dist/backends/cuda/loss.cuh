// The integer loss. backends/reference/loss.py defines the arithmetic.

#include "common.cuh"

#define CLASSIFIES (OBJECTIVE <= ERRORS)

// A few scores stay in registers, which takes unrolled loops. Many live in local memory.
#if SCORES <= 32
#define FOR_EACH_SCORE(index) _Pragma("unroll") for (int index = 0; index < SCORES; ++index)
#else
#define FOR_EACH_SCORE(index) _Pragma("unroll 4") for (int index = 0; index < SCORES; ++index)
#endif

struct Loss {
    int step, reach;

    __device__ __forceinline__ unsigned exponent(int gap) const { return min(gap, reach) * step; }

    __device__ __forceinline__ int residual(int score, int target) const {
        return abs((max(min(score, reach), -reach) * step >> 8) - target);
    }
};

__device__ __forceinline__ unsigned exp2_negative(unsigned exponent) {
    unsigned fraction = exponent & 0xFFFF;
    unsigned fall = fraction * (45426 - (fraction * (15261 - (fraction * 2603 >> 16)) >> 16)) >> 16;
    return (65536 - fall) << 5 >> (exponent >> 16);
}

__device__ __forceinline__ int fixed_log2(unsigned total) {
    int zeros = __clz(total);
    unsigned fraction = (total << zeros >> 10) & 0x1FFFFF, coarse = fraction >> 5;
    unsigned bow = (65536 - coarse) * (29013 - (coarse * (16214 - (coarse * 5466 >> 16)) >> 16)) >> 16;
    return (10 - zeros) * LOSS_ONE + (int)((fraction + ((fraction >> 4) * bow >> 12)) >> 1);
}

__device__ __forceinline__ int regression_loss(Loss loss, int score, int target) {
    int error = loss.residual(score, target);
    if (OBJECTIVE == ABSOLUTE) return min(error, 0xFFFF) << 9;
    return min(error, MAX_RESIDUAL) * min(error, MAX_RESIDUAL);
}

// `score(k)` gives score k. `true_score` is score(target); regression ignores it.
template <typename Scores>
__device__ __forceinline__ int loss_given_true(Loss loss, Scores score, int true_score, int target) {
    if (!CLASSIFIES) return regression_loss(loss, score(0), target);
    if (OBJECTIVE == ERRORS) {
        int rivals = 0;
        FOR_EACH_SCORE(index) rivals += score(index) >= true_score;
        return rivals > 1 ? LOSS_ONE : 0;
    }
    int top = true_score;
    FOR_EACH_SCORE(index) top = max(top, score(index));
    unsigned total = 0;
    FOR_EACH_SCORE(index) total += exp2_negative(loss.exponent(top - score(index)));
    return min(fixed_log2(total) + (int)(loss.exponent(top - true_score) << 4), MAX_LOSS);
}

__device__ __forceinline__ int sample_loss(Loss loss, const int (&scores)[SCORES], int target) {
    int true_score = scores[0];
    FOR_EACH_SCORE(index) true_score = index == target ? scores[index] : true_score;
    return loss_given_true(loss, [&](int index) { return scores[index]; }, true_score, target);
}

__device__ __forceinline__ void load_scores(int (&scores)[SCORES], const int* source, int pitch, int sample) {
    FOR_EACH_SCORE(index) scores[index] = source[(long long)index * pitch + sample];
}

// Rounds weighted losses to table entries, at the scale that suits scores moving `span` apart.
struct TableScale {
    long long limit;
    int dropped;
    unsigned factor;

    __device__ __forceinline__ static TableScale of(int objective, Loss loss, int span, int heaviest) {
        int move = (int)min((long long)span * loss.step, 1ll << 21);
        int change = objective == CROSS_ENTROPY ? move << 4
                     : objective == SQUARED     ? ((move >> 8) + 1) * (2049 + (move >> 8))
                     : objective == ABSOLUTE    ? 2 * move + 512
                                                : LOSS_ONE;
        long long limit = (long long)min(max(change, 1), MAX_LOSS) * heaviest;
        int dropped = max(44 - __clzll(limit), 0);
        return {limit, dropped, ((unsigned)TABLE_MAX << 24) / (unsigned)(limit >> dropped)};
    }

    __device__ __forceinline__ long long unit() const { return (limit >> TABLE_BITS) + 1; }

    __device__ __forceinline__ unsigned round(int value, int weight, unsigned dither) const {
        return ((unsigned)(min((long long)value * weight, limit) >> dropped) * factor + dither) >> 24;
    }
};
