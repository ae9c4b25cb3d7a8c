// Deals a batch. contract.py describes the arrays.
// A parcel is the notes, then [field, room], then [channel, bit, room / 32].

#include "backends/cuda/common.cuh"
#include "search/batch/rows.cuh"

#define FIELDS (SCORES + 3)
#define LOW_BITS 0x01010101u

extern "C" __global__ void __launch_bounds__(THREADS)
    seat_histogram(int* __restrict__ histograms, const long long* __restrict__ histogram, int rank) {
    const int word = blockIdx.y * THREADS + threadIdx.x;
    if (word >= HISTOGRAM_WORDS) return;
    const int value = histogram[min(word, KEY_BINS)] >> 32 * (word > KEY_BINS);
    histograms[blockIdx.x * HISTOGRAM_WORDS + word] = blockIdx.x == rank ? value : 0;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    join_histograms(long long* __restrict__ histogram, const int* __restrict__ histograms, int ranks) {
    const int bin = blockIdx.x * THREADS + threadIdx.x;
    if (bin > KEY_BINS) return;
    long long total = 0;
#pragma unroll 16
    for (int rank = 0; rank < ranks; ++rank) {
        const int* word = histograms + rank * HISTOGRAM_WORDS + bin;
        total += bin < KEY_BINS ? *word : *(const long long*)word;
    }
    histogram[bin] = total;
}

// Each rank's samples start at a multiple of 32 in the whole batch. A rank's own padding fills the gap.
extern "C" __global__ void __launch_bounds__(COUNT_THREADS)
    count_shares(int* counts, int* __restrict__ starts, int* __restrict__ whole_sizes, const int* __restrict__ sizes,
                 const int* __restrict__ histograms, int ranks, const int* __restrict__ lowest) {
    const int lane = threadIdx.x % 32;
    for (int rank = threadIdx.x / 32; rank < ranks; rank += COUNT_THREADS / 32) {
        int own = 0;
#pragma unroll 8
        for (int bin = *lowest + lane; bin < KEY_BINS; bin += 32) own += histograms[rank * HISTOGRAM_WORDS + bin];
        own = __reduce_add_sync(FULL_WARP, own);
        if (lane == 0) counts[rank] = own;
    }
    __syncthreads();
    for (int rank = threadIdx.x; rank <= ranks; rank += COUNT_THREADS) {
        int start = 0;
        for (int before = 0; before < rank; ++before) start += (counts[before] + 31) / 32 * 32;
        starts[rank] = start;
        if (rank < ranks) continue;
        whole_sizes[SIZE_COUNT] = start, whole_sizes[SIZE_HEAVIEST] = sizes[SIZE_HEAVIEST];
        whole_sizes[SIZE_END] = whole_sizes[SIZE_PART_END] = (start + SAMPLE_TILE - 1) / SAMPLE_TILE * SAMPLE_TILE;
    }
}

struct Fields {
    int *scores, *targets, *weights, *dither;
    long long pitch;

    __device__ __forceinline__ int* operator[](int field) const {
        return field < SCORES ? scores + field * pitch : field == SCORES ? targets : field == SCORES + 1 ? weights : dither;
    }
};

// Blocks along x take a parcel, and those along y share it. Its items are too few to pass 32 bits.
#define FOR_ITEMS(item, count) \
    for (unsigned item = blockIdx.y * THREADS + threadIdx.x; item < (count); item += gridDim.y * THREADS)

extern "C" __global__ void __launch_bounds__(THREADS)
    pack_parcels(int* __restrict__ parcels, long long size, int room, const int* __restrict__ notes, int note_words,
                 const int* __restrict__ channels, const int* __restrict__ places, int rows,
                 const int* __restrict__ starts, int rank, const unsigned char* __restrict__ levels,
                 const int* __restrict__ row_of, int listed, int* scores, int* targets, int* weights, int* dither,
                 int pitch) {
    const Fields fields{scores, targets, weights, dither, pitch};
    const int samples = starts[rank + 1] - starts[rank], words = samples / 32;
    int* parcel = parcels + blockIdx.x * size;
    FOR_ITEMS(word, note_words) parcel[word] = notes[rank * note_words + word];
    parcel += note_words;
    FOR_ITEMS(item, (unsigned)FIELDS * samples) {
        const long long field = item / samples, sample = item - field * samples;
        parcel[field * room + sample] = fields[field][sample];
    }
    parcel += (long long)FIELDS * room;
    FOR_ITEMS(item, (unsigned)rows * words) {
        const long long row = item / words, word = item - row * words;
        const int channel = channels[places[(long long)blockIdx.x * rows + row]];
        const uint4* source = (const uint4*)(levels + Rows{row_of, listed, pitch}[channel]) + 2 * word;
        const uint4 low = source[0], high = source[1];
        const unsigned fours[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
        for (int bit = 0; bit < LEVEL_BITS; ++bit) {
            unsigned plane = 0;
#pragma unroll
            for (int index = 0; index < 8; ++index) plane |= (fours[index] >> bit & LOW_BITS) << index;
            parcel[(row * LEVEL_BITS + bit) * (room / 32) + word] = plane;
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    unpack_parcels(const int* __restrict__ parcels, long long size, int room, int* __restrict__ notes, int note_words,
                   const int* __restrict__ channels, const int* __restrict__ places, int rows,
                   const int* __restrict__ starts, int rank, unsigned char* __restrict__ levels, int* row_of, int,
                   int* scores, int* targets, int* weights, int* dither, int pitch) {
    const Fields fields{scores, targets, weights, dither, pitch};
    const int start = starts[blockIdx.x], samples = starts[blockIdx.x + 1] - start, halves = samples / 16;
    const int* parcel = parcels + blockIdx.x * size;
    FOR_ITEMS(word, note_words) notes[blockIdx.x * note_words + word] = parcel[word];
    parcel += note_words;
    // The last parcel pads the batch to whole tiles.
    const int padded = samples + (blockIdx.x == gridDim.x - 1 ? -(start + samples) & (SAMPLE_TILE - 1) : 0);
    FOR_ITEMS(item, (unsigned)FIELDS * padded) {
        const long long field = item / padded, sample = item - field * padded;
        fields[field][start + sample] = sample < samples ? parcel[field * room + sample] : 0;
    }
    parcel += (long long)FIELDS * room;
    if (!blockIdx.x) FOR_ITEMS(row, rows) row_of[channels[places[(long long)rank * rows + row]]] = row;
    FOR_ITEMS(item, (unsigned)rows * halves) {
        const long long row = item / halves, half = item - row * halves;
        unsigned fours[4] = {};
#pragma unroll
        for (int bit = 0; bit < LEVEL_BITS; ++bit) {
            const unsigned plane = (unsigned)parcel[(row * LEVEL_BITS + bit) * (room / 32) + half / 2] >> half % 2 * 4;
#pragma unroll
            for (int index = 0; index < 4; ++index) fours[index] |= (plane >> index & LOW_BITS) << bit;
        }
        ((uint4*)(levels + row * pitch + start))[half] = make_uint4(fours[0], fours[1], fours[2], fours[3]);
    }
}
