// Stands in for igl_dist/backends/cuda/ptx.cuh.

inline unsigned multiply_add(unsigned left, unsigned right, unsigned addend) { return left * right + addend; }

inline int dot_s16u8(unsigned weights, unsigned levels, int sum) {
    return sum + short(weights) * int(levels & 255) + short(weights >> 16) * int(levels >> 8 & 255);
}

inline int dot_s16u8_high(unsigned weights, unsigned levels, int sum) {
    return dot_s16u8(weights, levels >> 16, sum);
}

inline int dot_s8u8(unsigned weights, unsigned levels, int sum) {
    for (int bit = 0; bit < 32; bit += 8) sum += (signed char)(weights >> bit) * int(levels >> bit & 255);
    return sum;
}

#if __CUDA_ARCH__ >= 800
inline void mma_u8s8(int (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    emulator::add_product(sums, {{a[0], a[1], a[2], a[3], b[0], b[1]}});
}
#else
inline void small_mma_u8s8(int& first, int& second, unsigned a, unsigned b) {
    emulator::Meeting warp = emulator::meet("mma", ~0u, {{a, b}});
    if (warp.present != ~0u) emulator::fail("mma needs all 32 lanes");
    int group = emulator::lane / 4, quad = emulator::lane % 4;
    for (int part = 0; part < 4; part++) {
        unsigned row = warp.values[4 * group + part].words[0];
        first = dot_s8u8(warp.values[8 * quad + part].words[1], row, first);
        second = dot_s8u8(warp.values[8 * quad + 4 + part].words[1], row, second);
    }
}
#endif

inline unsigned permute_bytes(unsigned low, unsigned high, unsigned selector) {
    unsigned result = __byte_perm(low, high, selector);
    for (int place = 0; place < 4; place++)
        if (selector >> 4 * place & 8) {
            unsigned byte = 255u << 8 * place;
            result = result >> 8 * place & 128 ? result | byte : result & ~byte;
        }
    return result;
}
