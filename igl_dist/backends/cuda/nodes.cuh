// One node on four samples at once, a byte each. model/node.py defines the arithmetic.

#include "ptx.cuh"

// The bias goes in before the shift, as the dot product's addend. INT16 values cannot overflow that.
struct Node {
    unsigned weights;
    int offset;

    __device__ __forceinline__ static Node of(const int* parameters) {
        return {(parameters[0] & 0xFFFFu) | (unsigned)parameters[1] << 16, parameters[2] * (1 << SHIFT)};
    }

    // The four sums, cut off at 0 and 3P.
    __device__ __forceinline__ void sums(int (&clamped)[4], unsigned left, unsigned right) const {
        unsigned low = __byte_perm(left, right, 0x5140), high = __byte_perm(left, right, 0x7362);
        clamped[0] = dot_s16u8(weights, low, offset);
        clamped[1] = dot_s16u8_high(weights, low, offset);
        clamped[2] = dot_s16u8(weights, high, offset);
        clamped[3] = dot_s16u8_high(weights, high, offset);
#pragma unroll
        for (int sample = 0; sample < 4; ++sample)
            clamped[sample] = __vimin_s32_relu(clamped[sample] >> SHIFT, 3 * SCALE);
    }

    // Between 0 and 3P the fold is P - ||S - 2P| - P|, which needs no branch.
    __device__ __forceinline__ unsigned outputs(unsigned left, unsigned right) const {
        const unsigned tops = SCALE * 0x01010101u;
        int values[4];
        sums(values, left, right);
#if 3 * SCALE < 256
        return tops - __vabsdiffu4(__vabsdiffu4(pack(values), 2 * tops), tops);
#else
#pragma unroll
        for (int sample = 0; sample < 4; ++sample)
            values[sample] = __sad(__sad(values[sample], 2 * SCALE, 0), SCALE, 0);
        return tops - pack(values);
#endif
    }

    // The same from a table of the fold.
    __device__ __forceinline__ unsigned outputs(unsigned left, unsigned right,
                                                const unsigned char* fold) const {
        int values[4];
        sums(values, left, right);
#pragma unroll
        for (int sample = 0; sample < 4; ++sample) values[sample] = fold[values[sample]];
        return pack(values);
    }

    __device__ __forceinline__ static unsigned pack(const int (&bytes)[4]) {
        return (((unsigned)bytes[3] * 256 + bytes[2]) * 256 + bytes[1]) * 256 + bytes[0];
    }
};
