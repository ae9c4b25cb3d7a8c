// Fills a pool. reference.py defines the arithmetic.

#include "backends/cuda/common.cuh"

#define POINTS (WARP_GRID * WARP_GRID)

struct Augmentation {
    int height, width, share, mirror, shift, whole_pixels, rotate, stretch, elastic, noise, dropout;
};

struct Layout {
    int first_row, rows, copies, group, first_slot, slots;
    int streamed;  // the measurements hold just this pool's rows, in slot order
};

// The row of a global slot, counted from this shard's first.
__device__ __forceinline__ int pick_row(const Layout& layout, const unsigned* keys, int slot) {
    const int group = slot / layout.copies;
    const int turn = (__umulhi(draw(keys[0], group), layout.group) + keys[1]) % layout.group;
    return group * layout.group + turn - layout.first_row;
}

__device__ __forceinline__ int signed_draw(unsigned key, int index, int largest) {
    return ((int)(draw(key, index) >> 16) - 32768) * largest >> 15;
}

__device__ int displacement(const Augmentation& settings, unsigned key, int point, int axis) {
    if ((int)(draw(key, CHOSEN) >> 16) >= settings.share || (axis && settings.height == 1)) return 0;
    int shift = signed_draw(key, SHIFT_X + axis, settings.shift);
    if (settings.whole_pixels) return (shift + 128) & ~255;
    long long across = (2 * (point % WARP_GRID) - 3) * (settings.width - 1);
    long long down = (2 * (point / WARP_GRID) - 3) * (settings.height - 1);
    int turn = signed_draw(key, ROTATION, settings.rotate);
    int scale = signed_draw(key, STRETCH_X + axis, settings.stretch);
    long long linear = axis ? scale * down + turn * across : scale * across - turn * down;
    return shift + (int)(linear * 683 >> 16) + signed_draw(key, ELASTIC + 2 * point + axis, settings.elastic);
}

__device__ __forceinline__ int2 between(int2 low, int2 high, int share) {
    return make_int2(low.x + ((high.x - low.x) * share >> 8), low.y + ((high.y - low.y) * share >> 8));
}

// One pixel's place in its image and on the grid of displacements.
struct Pixel {
    int height, width, plane, row, column, corner, row_share, column_share;

    __device__ Pixel(const Augmentation& settings, int source) : height(settings.height), width(settings.width) {
        column = source % width, row = source / width % height, plane = source - row * width - column;
        int down = row * (WARP_GRID - 1) * 256 / max(height - 1, 1);
        int across = column * (WARP_GRID - 1) * 256 / max(width - 1, 1);
        int grid_row = min(down >> 8, WARP_GRID - 2), grid_column = min(across >> 8, WARP_GRID - 2);
        corner = grid_row * WARP_GRID + grid_column;
        row_share = down - (grid_row << 8), column_share = across - (grid_column << 8);
    }

    __device__ __forceinline__ int at(const unsigned char* image, int y, int x) const {
        return (unsigned)y < (unsigned)height && (unsigned)x < (unsigned)width ? image[plane + y * width + x] : 0;
    }

    __device__ __forceinline__ int shifted(const unsigned char* image, const int2* grid, bool mirrored) const {
        return at(image, row + (grid->y >> 8), (mirrored ? width - 1 - column : column) + (grid->x >> 8));
    }

    __device__ __forceinline__ int warped(const unsigned char* image, const int2* grid, bool mirrored) const {
        int2 moved = between(between(grid[corner], grid[corner + WARP_GRID], row_share),
                             between(grid[corner + 1], grid[corner + WARP_GRID + 1], row_share), column_share);
        int x = (mirrored ? width - 1 - column : column) + (moved.x >> 8), right = moved.x & 255;
        int y = row + (moved.y >> 8), lower = moved.y & 255;
        int above = at(image, y, x) * (256 - right) + at(image, y, x + 1) * right;
        int below = at(image, y + 1, x) * (256 - right) + at(image, y + 1, x + 1) * right;
        return (above * (256 - lower) + below * lower + 32768) >> 16;
    }
};

struct Slot {
    const unsigned char* row;
    unsigned noise_key;
    int mirrored;
};

// One channel of 16 slots, which is one 16-byte store. `read(slot)` gives the measurement.
template <typename Read>
__device__ __forceinline__ uint4 channel_levels(const Augmentation& settings, const Slot* slots, int source,
                                                const unsigned char* table, Read read) {
    int values[16];
#pragma unroll
    for (int slot = 0; slot < 16; ++slot) values[slot] = read(slot);
    if (settings.noise || settings.dropout) {
#pragma unroll
        for (int slot = 0; slot < 16; ++slot) {
            unsigned bits = draw(slots[slot].noise_key, source);
            int noise = (((int)(bits >> 24) + (int)(bits >> 16 & 255) - 255) * settings.noise + 128) >> 8;
            values[slot] = (int)(bits & 0xFFFF) >= settings.dropout ? min(max(values[slot] + noise, 0), 255) : 0;
        }
    }
    unsigned words[4] = {};
#pragma unroll
    for (int slot = 0; slot < 16; ++slot) words[slot / 4] += (unsigned)table[values[slot]] << (8 * (slot % 4));
    return make_uint4(words[0], words[1], words[2], words[3]);
}

// A block takes SLOTS_PER_BLOCK slots. A warp's lanes take neighbouring channels, so they read neighbouring
// bytes of a row, and each lane writes a whole sector of its channel.
extern "C" __global__ void __launch_bounds__(THREADS)
    fill_pool(unsigned char* __restrict__ levels, int* __restrict__ targets, int pitch, int channels,
              const unsigned char* __restrict__ measurements, int width, const int* __restrict__ row_targets,
              const int* __restrict__ source_of, const int* __restrict__ table_of,
              const unsigned char* __restrict__ tables, const Layout* __restrict__ layouts,
              const Augmentation* __restrict__ augmentation, const unsigned* __restrict__ keys) {
    __shared__ Slot slots[SLOTS_PER_BLOCK];
    __shared__ int2 grids[SLOTS_PER_BLOCK][POINTS];
    const Layout layout = *layouts;
    const Augmentation settings = *augmentation;
    const int first = blockIdx.x * SLOTS_PER_BLOCK;
    const bool warps = settings.share || settings.mirror;

    if (threadIdx.x < SLOTS_PER_BLOCK) {
        int slot = layout.first_slot + first + threadIdx.x, row = pick_row(layout, keys, slot);
        bool present = first + (int)threadIdx.x < layout.slots && row >= 0 && row < layout.rows;
        unsigned key = draw(keys[2], slot);
        targets[first + threadIdx.x] = present ? row_targets[row] : (int)VOID_TARGET;
        slots[threadIdx.x] = {measurements + (long long)(!present          ? 0
                                                         : layout.streamed ? first + threadIdx.x
                                                                           : row) *
                                                 width,
                              draw(key, NOISE), (int)(draw(key, MIRRORED) >> 31) & settings.mirror};
    }
    const int points = !warps ? 0 : settings.whole_pixels ? 1 : POINTS;
    for (int index = threadIdx.x; index < SLOTS_PER_BLOCK * points; index += THREADS) {
        int slot = index % SLOTS_PER_BLOCK, point = index / SLOTS_PER_BLOCK;
        unsigned key = draw(keys[2], layout.first_slot + first + slot);
        grids[slot][point] = make_int2(displacement(settings, key, point, 0), displacement(settings, key, point, 1));
    }
    __syncthreads();

    for (int channel = threadIdx.x; channel < channels; channel += THREADS) {
        const int source = source_of[channel];
        const unsigned char* table = tables + 256ll * table_of[channel];
        const Pixel pixel(settings, source);
#pragma unroll 1
        for (int offset = 0; offset < SLOTS_PER_BLOCK; offset += 16) {
            const Slot* own = slots + offset;
            auto plain = [&](int slot) { return (int)own[slot].row[source]; };
            auto shifted = [&](int slot) {
                return pixel.shifted(own[slot].row, grids[offset + slot], own[slot].mirrored);
            };
            auto warped = [&](int slot) {
                return pixel.warped(own[slot].row, grids[offset + slot], own[slot].mirrored);
            };
            *(uint4*)(levels + (long long)channel * pitch + first + offset) =
                !warps                  ? channel_levels(settings, own, source, table, plain)
                : settings.whole_pixels ? channel_levels(settings, own, source, table, shifted)
                                        : channel_levels(settings, own, source, table, warped);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    carry_rows(int* __restrict__ by_slot, int pitch, const int* __restrict__ by_row, int values, int start, int stop,
               const Layout* __restrict__ layouts, const unsigned* __restrict__ keys) {
    const Layout layout = *layouts;
    const int slot = start + blockIdx.x * THREADS + threadIdx.x;
    if (slot >= min(stop, layout.slots)) return;
    const int row = pick_row(layout, keys, layout.first_slot + slot);
    if (row < 0 || row >= layout.rows) return;
    for (long long value = 0; value < values; ++value) by_slot[value * pitch + slot] = by_row[value * layout.rows + row];
}

// Copies a pool's rows from host memory. The bus carries whole, aligned pieces of 16 bytes best, so a thread
// reads one, and keeps the bytes that lie in its row.
extern "C" __global__ void __launch_bounds__(FETCH_THREADS)
    fetch_rows(unsigned char* __restrict__ tile, const unsigned char* __restrict__ rows, int width,
               const Layout* __restrict__ layouts, unsigned order_key, unsigned turn) {
    const Layout layout = *layouts;
    const unsigned keys[2] = {order_key, turn};
    const long long pieces = (width + 30) / 16;
    for (long long item = blockIdx.x * FETCH_THREADS + threadIdx.x; item < layout.slots * pieces;
         item += gridDim.x * FETCH_THREADS) {
        const int slot = item / pieces, row = pick_row(layout, keys, layout.first_slot + slot);
        if (row < 0 || row >= layout.rows) continue;
        const unsigned char* source = rows + (long long)row * width;
        const int at = 16 * (int)(item - slot * pieces) - (int)((unsigned long long)source % 16);
        if (at >= width) continue;
        const uint4 piece = *(const uint4*)(source + at);
        unsigned char* target = tile + (long long)slot * width + at;
        if (at >= 0 && at + 16 <= width && (unsigned long long)target % 16 == 0) {
            *(uint4*)target = piece;
            continue;
        }
        const unsigned words[4] = {piece.x, piece.y, piece.z, piece.w};
#pragma unroll
        for (int index = 0; index < 16; ++index)
            if (at + index >= 0 && at + index < width) target[index] = byte_of(words[index / 4], index % 4);
    }
}

// A row of `packed` holds LEVELS_PER_BYTE channels, the first in the lowest bits of each byte.
extern "C" __global__ void __launch_bounds__(THREADS)
    pack_levels(uint4* __restrict__ packed, const uint4* __restrict__ levels, int pitch, int channels) {
    const long long width = pitch / 16, rows = (channels + LEVELS_PER_BYTE - 1) / LEVELS_PER_BYTE;
    for (long long item = blockIdx.x * THREADS + threadIdx.x; item < rows * width; item += gridDim.x * THREADS) {
        const int first = item / width * LEVELS_PER_BYTE;
        uint4 bytes = make_uint4(0, 0, 0, 0);
#pragma unroll
        for (int index = 0; index < LEVELS_PER_BYTE; ++index) {
            const uint4 words = levels[min(first + index, channels - 1) * width + item % width];
            const int shift = index * 8 / LEVELS_PER_BYTE;
            bytes.x |= words.x << shift, bytes.y |= words.y << shift;
            bytes.z |= words.z << shift, bytes.w |= words.w << shift;
        }
        packed[item] = bytes;
    }
}
