// The part of CUDA C++ that the kernels use, for a host compiler. Like NVRTC, it has no standard headers.

#include "runtime.h"

#define __global__
#define __device__
#define __host__
#define __constant__ const
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __thread
#define __builtin_assume(condition) ((condition) ? void() : emulator::fail("a false assumption"))

using size_t = unsigned long;
constexpr int warpSize = 32;

#define VECTORS(name, Element)                                                                               \
    struct alignas(2 * sizeof(Element)) name##2 {                                                            \
        Element x, y;                                                                                        \
    };                                                                                                       \
    struct alignas(sizeof(Element) < 4 ? 4 * sizeof(Element) : 16) name##4 {                                 \
        Element x, y, z, w;                                                                                  \
    };                                                                                                       \
    inline name##2 make_##name##2(Element x, Element y) { return {x, y}; }                                   \
    inline name##4 make_##name##4(Element x, Element y, Element z, Element w) { return {x, y, z, w}; }
VECTORS(char, signed char)
VECTORS(uchar, unsigned char)
VECTORS(short, short)
VECTORS(ushort, unsigned short)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(longlong, long long)
VECTORS(ulonglong, unsigned long long)
VECTORS(float, float)
#undef VECTORS

// Scalar arithmetic

template <class Left, class Right> auto min(Left left, Right right) {
    decltype(left + right) first = left, second = right;
    return first < second ? first : second;
}
template <class Left, class Right> auto max(Left left, Right right) {
    decltype(left + right) first = left, second = right;
    return first > second ? first : second;
}
template <class Number> auto abs(Number value) { return value < 0 ? -value : +value; }
inline long long llabs(long long value) { return abs(value); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline unsigned __brev(unsigned bits) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; bit++) reversed |= (bits >> bit & 1) << (31 - bit);
    return reversed;
}
inline int __mulhi(int left, int right) { return (long long)left * right >> 32; }
inline unsigned __umulhi(unsigned left, unsigned right) { return (unsigned long long)left * right >> 32; }
inline unsigned long long __umul64hi(unsigned long long left, unsigned long long right) {
    return (unsigned __int128)left * right >> 64;
}
inline unsigned __sad(int left, int right, unsigned sum) { return sum + abs((long long)left - right); }

namespace emulator {
inline unsigned long long join(unsigned low, unsigned high) { return (unsigned long long)high << 32 | low; }
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return emulator::join(low, high) << (shift & 31) >> 32;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
    return emulator::join(low, high) << min(shift, 32u) >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return emulator::join(low, high) >> (shift & 31);
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
    return emulator::join(low, high) >> min(shift, 32u);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned result = 0;
    for (int place = 0; place < 4; place++)
        result |= unsigned(emulator::join(low, high) >> 8 * (selector >> 4 * place & 7) & 255) << 8 * place;
    return result;
}
inline int __dp4a(int left, int right, int sum) {
    for (int bit = 0; bit < 32; bit += 8) sum += (signed char)(left >> bit) * (signed char)(right >> bit);
    return sum;
}
inline unsigned __dp4a(unsigned left, unsigned right, unsigned sum) {
    for (int bit = 0; bit < 32; bit += 8) sum += (left >> bit & 255) * (right >> bit & 255);
    return sum;
}
inline int __vimin_s32_relu(int left, int right) { return max(min(left, right), 0); }
inline int __viaddmin_s32(int left, int right, int bound) { return min(left + right, bound); }
inline int __viaddmax_s32(int left, int right, int bound) { return max(left + right, bound); }
inline int __viaddmin_s32_relu(int left, int right, int bound) { return max(min(left + right, bound), 0); }

// Packed lanes. `result` is an expression in one lane of each operand: a, b and c.

#define PACKED(name, Lane, parameters, second, third, result)                                                \
    inline unsigned name parameters {                                                                        \
        constexpr int bits = 8 * sizeof(Lane);                                                               \
        unsigned packed = 0;                                                                                 \
        for (int bit = 0; bit < 32; bit += bits) {                                                           \
            int a = (Lane)(first >> bit), b = (Lane)(second >> bit), c = (Lane)(third >> bit);               \
            packed |= (unsigned(result) & ((1u << bits) - 1)) << bit;                                        \
        }                                                                                                    \
        return packed;                                                                                       \
    }
#define PACKED1(name, Lane, result) PACKED(name, Lane, (unsigned first), 0, 0, result)
#define PACKED2(name, Lane, result) PACKED(name, Lane, (unsigned first, unsigned second), second, 0, result)
#define PACKED3(name, Lane, result)                                                                          \
    PACKED(name, Lane, (unsigned first, unsigned second, unsigned third), second, third, result)
#define VIDEO(lanes, Signed, Unsigned, top)                                                                  \
    PACKED1(__vabs##lanes, Signed, abs(a))                                                                   \
    PACKED1(__vneg##lanes, Signed, -a)                                                                       \
    PACKED2(__vadd##lanes, Unsigned, a + b)                                                                  \
    PACKED2(__vsub##lanes, Unsigned, a - b)                                                                  \
    PACKED2(__vaddus##lanes, Unsigned, min(a + b, top))                                                      \
    PACKED2(__vsubus##lanes, Unsigned, max(a - b, 0))                                                        \
    PACKED2(__vabsdiffu##lanes, Unsigned, abs(a - b))                                                        \
    PACKED2(__vabsdiffs##lanes, Signed, abs(a - b))                                                          \
    PACKED2(__vminu##lanes, Unsigned, min(a, b))                                                             \
    PACKED2(__vmaxu##lanes, Unsigned, max(a, b))                                                             \
    PACKED2(__vmins##lanes, Signed, min(a, b))                                                               \
    PACKED2(__vmaxs##lanes, Signed, max(a, b))                                                               \
    PACKED2(__vcmpeq##lanes, Unsigned, -(a == b))                                                            \
    PACKED2(__vcmpne##lanes, Unsigned, -(a != b))                                                            \
    PACKED2(__vcmpgtu##lanes, Unsigned, -(a > b))                                                            \
    PACKED2(__vcmpgeu##lanes, Unsigned, -(a >= b))                                                           \
    PACKED2(__vseteq##lanes, Unsigned, a == b)
#define DPX(suffix, Lane)                                                                                    \
    PACKED3(__vimin3_##suffix, Lane, min(min(a, b), c))                                                      \
    PACKED3(__vimax3_##suffix, Lane, max(max(a, b), c))                                                      \
    PACKED3(__viaddmin_##suffix, Lane, min((Lane)(a + b), c))                                                  \
    PACKED3(__viaddmax_##suffix, Lane, max((Lane)(a + b), c))
VIDEO(2, short, unsigned short, 65535)
VIDEO(4, signed char, unsigned char, 255)
DPX(s16x2, short)
DPX(u16x2, unsigned short)
PACKED2(__vimin_s16x2_relu, short, max(min(a, b), 0))
PACKED2(__vimax_s16x2_relu, short, max(max(a, b), 0))
PACKED3(__viaddmin_s16x2_relu, short, max(min(short(a + b), c), 0))
PACKED3(__viaddmax_s16x2_relu, short, max(max(short(a + b), c), 0))
#undef DPX
#undef VIDEO
#undef PACKED3
#undef PACKED2
#undef PACKED1
#undef PACKED

// Memory. Threads never run at the same time, so plain updates are atomic.

template <class Item> Item __ldg(const Item* address) { return *address; }
template <class Item> Item __ldcg(const Item* address) { return *address; }
template <class Item> Item __ldcs(const Item* address) { return *address; }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __trap() { emulator::fail("trap"); }

#define ATOMIC(name, Word, result)                                                                           \
    inline Word name(Word* address, Word value) {                                                            \
        Word old = *address;                                                                                 \
        *address = result;                                                                                   \
        return old;                                                                                          \
    }
#define ATOMICS(Word)                                                                                        \
    ATOMIC(atomicAdd, Word, old + value)                                                                     \
    ATOMIC(atomicExch, Word, value)                                                                          \
    ATOMIC(atomicMin, Word, min(old, value))                                                                 \
    ATOMIC(atomicMax, Word, max(old, value))                                                                 \
    ATOMIC(atomicAnd, Word, old & value)                                                                     \
    ATOMIC(atomicOr, Word, old | value)                                                                      \
    ATOMIC(atomicXor, Word, old ^ value)                                                                     \
    inline Word atomicCAS(Word* address, Word expected, Word value) {                                        \
        return *address == expected ? atomicExch(address, value) : *address;                                 \
    }
ATOMICS(int)
ATOMICS(unsigned)
ATOMICS(unsigned long long)
ATOMIC(atomicSub, int, old - value)
ATOMIC(atomicSub, unsigned, old - value)
ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)
ATOMIC(atomicMin, long long, min(old, value))
ATOMIC(atomicMax, long long, max(old, value))
#undef ATOMICS
#undef ATOMIC

// Barriers and warp collectives

namespace emulator {

template <class Item> Meeting meet_with(const char* operation, unsigned mask, Item item) {
    static_assert(sizeof item <= 8);
    Value value{};
    __builtin_memcpy(&value, &item, sizeof item);
    return meet(operation, mask, value);
}

// A lane that took no part gives an undefined value on a GPU, and rubbish here.
template <class Item> Item read(Meeting warp, int source) {
    Item item;
    __builtin_memset(&item, 0xCD, sizeof item);
    if (warp.present >> source & 1) __builtin_memcpy(&item, &warp.values[source], sizeof item);
    return item;
}

template <class Item> Item shuffle(unsigned mask, Item item, int source) {
    return read<Item>(meet_with("a shuffle", mask, item), source);
}

template <class Item> unsigned lanes_with(const char* operation, unsigned mask, Item item, Item wanted) {
    Meeting warp = meet_with(operation, mask, item);
    unsigned lanes = 0;
    for (int source = 0; source < 32; source++) lanes |= unsigned(read<Item>(warp, source) == wanted) << source;
    return lanes & warp.present;
}

}  // namespace emulator

inline void __syncthreads() { emulator::barrier(false); }
inline int __syncthreads_count(int vote) { return emulator::barrier(vote); }
inline int __syncthreads_or(int vote) { return emulator::barrier(vote) > 0; }
inline int __syncthreads_and(int vote) { return emulator::barrier(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { emulator::meet("__syncwarp", mask, {}); }

template <class Item> auto __shfl_sync(unsigned mask, Item item, int source, int width = 32) {
    return emulator::shuffle(mask, +item, (emulator::lane & -width) | (source & (width - 1)));
}
template <class Item> auto __shfl_up_sync(unsigned mask, Item item, int distance, int width = 32) {
    int lane = emulator::lane;
    return emulator::shuffle(mask, +item, lane % width >= distance ? lane - distance : lane);
}
template <class Item> auto __shfl_down_sync(unsigned mask, Item item, int distance, int width = 32) {
    int lane = emulator::lane;
    return emulator::shuffle(mask, +item, lane % width + distance < width ? lane + distance : lane);
}
template <class Item> auto __shfl_xor_sync(unsigned mask, Item item, int flipped, int width = 32) {
    int lane = emulator::lane, source = lane ^ (flipped & 31);
    return emulator::shuffle(mask, +item, source / width <= lane / width ? source : lane);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
    return emulator::lanes_with("a vote", mask, int(vote != 0), 1);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <class Item> unsigned __match_any_sync(unsigned mask, Item item) {
    return emulator::lanes_with("__match_any_sync", mask, +item, +item);
}

#define REDUCE(name, Word, result)                                                                           \
    inline Word name(unsigned mask, Word total) {                                                            \
        emulator::Meeting warp = emulator::meet_with(#name, mask, total);                                    \
        for (int source = 0; source < 32; source++) {                                                        \
            Word value = warp.values[source].words[0];                                                       \
            if (source != emulator::lane && warp.present >> source & 1) total = result;                      \
        }                                                                                                    \
        return total;                                                                                        \
    }
REDUCE(__reduce_add_sync, int, total + value)
REDUCE(__reduce_min_sync, int, min(total, value))
REDUCE(__reduce_max_sync, int, max(total, value))
REDUCE(__reduce_add_sync, unsigned, total + value)
REDUCE(__reduce_min_sync, unsigned, min(total, value))
REDUCE(__reduce_max_sync, unsigned, max(total, value))
REDUCE(__reduce_and_sync, unsigned, total & value)
REDUCE(__reduce_or_sync, unsigned, total | value)
REDUCE(__reduce_xor_sync, unsigned, total ^ value)
#undef REDUCE

static __thread char shared_anchor;
extern "C" const char* find_shared() { return &shared_anchor; }
