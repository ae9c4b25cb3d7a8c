// Trees on the GPU. model/forest.py describes the genes.
// A word holds one signal of four samples. A node function is a table [STRIDE, STRIDE] of bytes.

#include "backends/cuda/common.cuh"
#include "backends/cuda/ptx.cuh"
#include "search/batch/rows.cuh"

#define PORTS (1 << DEPTH)
#define GENES (2 * PORTS)
#define LEVELS (SCALE + 1)
#define CELLS (STRIDE * STRIDE)

__device__ __forceinline__ unsigned apply(const unsigned char* table, unsigned left, unsigned right) {
    const unsigned cells = left * STRIDE + right;
    if (CELLS == 16) {
        // Each permutation looks up half of the table, and gives 0 for the other half.
        const uint4 words = *(const uint4*)table;
        const unsigned selector = __byte_perm(cells + (cells >> 4), 0, 0x20);
        return permute_bytes(words.x, words.y, selector) + permute_bytes(words.z, words.w, selector ^ 0x8888);
    }
    unsigned outputs = 0;
#pragma unroll
    for (int index = 0; index < 4; ++index) outputs += (unsigned)table[byte_of(cells, index)] << (8 * index);
    return outputs;
}

// One tree in shared memory.
struct __align__(16) Tree {
    unsigned char tables[PORTS][CELLS];
    long long rows[PORTS];  // where each port's channel starts in the levels

    __device__ __forceinline__ void read_ports(unsigned (&signals)[GENES], const unsigned char* levels) const {
#pragma unroll
        for (int port = 0; port < PORTS; ++port) signals[PORTS + port] = *(const unsigned*)(levels + rows[port]);
    }

    __device__ __forceinline__ unsigned run(unsigned (&signals)[GENES]) const {
#pragma unroll
        for (int node = PORTS - 1; node; --node)
            signals[node] = apply(tables[node], signals[2 * node], signals[2 * node + 1]);
        return signals[1];
    }

    __device__ __forceinline__ uint2 eight_roots(const unsigned char* levels) const {
        unsigned first[GENES], second[GENES];
#pragma unroll
        for (int port = 0; port < PORTS; ++port) {
            const uint2 words = *(const uint2*)(levels + rows[port]);
            first[PORTS + port] = words.x, second[PORTS + port] = words.y;
        }
        return make_uint2(run(first), run(second));
    }
};

// The whole block copies `count` trees to shared memory.
__device__ __forceinline__ void stage_trees(Tree* trees, int count, const int* genes, const unsigned char* functions,
                                            const Rows& rows) {
    for (int index = threadIdx.x; index < count * PORTS; index += blockDim.x) {
        const int tree = index / PORTS, place = index % PORTS;
        const uint4* table = (const uint4*)(functions + genes[tree * GENES + place] * CELLS);
        trees[tree].rows[place] = rows[genes[tree * GENES + PORTS + place]];
#pragma unroll
        for (int part = 0; part < CELLS / 16; ++part) ((uint4*)trees[tree].tables[place])[part] = table[part];
    }
}

// Byte j of word i becomes byte i of word j.
__device__ __forceinline__ void transpose_bytes(unsigned (&words)[4]) {
    const unsigned low01 = __byte_perm(words[0], words[1], 0x5140), high01 = __byte_perm(words[0], words[1], 0x7362);
    const unsigned low23 = __byte_perm(words[2], words[3], 0x5140), high23 = __byte_perm(words[2], words[3], 0x7362);
    words[0] = __byte_perm(low01, low23, 0x5410), words[1] = __byte_perm(low01, low23, 0x7632);
    words[2] = __byte_perm(high01, high23, 0x5410), words[3] = __byte_perm(high01, high23, 0x7632);
}

// The channels that a step tries for the trees of one wiring group.
struct OtherChannels {
    const int* tickets;
    int count;
    unsigned key;

    __device__ __forceinline__ OtherChannels(const int* lottery, int count, const int* patches, unsigned wave_key,
                                             int replaced, int tree)
        : tickets(lottery + patches[tree / WIRING_GROUP] * count),
          count(count),
          key(draw(draw(wave_key, replaced), tree / WIRING_GROUP)) {}

    __device__ __forceinline__ int operator[](int wiring) const { return tickets[__umulhi(draw(key, wiring), count)]; }
};
