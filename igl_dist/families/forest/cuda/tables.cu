// A node's table, and its sums over the samples on the tensor cores. ../reference.py defines both.

#include "forest.cuh"
#include "backends/cuda/one_hot.cuh"

// The planes [tree, limb, PLANES, pitch] that `chain_tables` hands to `table_sums`: the losses of outputs
// 1 to SCALE less that of output 0 (in selector order), the kept input, and the replaced input.
#define KEPT_PLANE SCALE
#define REPLACED_PLANE (SCALE + 1)
#define PLANES (SCALE + 2)
#define WORDS (STRIDE / 4)

// Blocks along y take a tree and limb. The tree is mirrored so that the replaced input lies on its left edge;
// then every index below is known to the compiler, and the signals stay in registers.
extern "C" __global__ void __launch_bounds__(THREADS)
    chain_tables(unsigned char* __restrict__ planes, const unsigned char* __restrict__ root_tables,
                 const unsigned char* __restrict__ levels, const int* __restrict__ row_of, int listed, int pitch,
                 const int* __restrict__ sizes, const int* __restrict__ trial,
                 const unsigned char* __restrict__ functions, int replaced) {
    __shared__ Tree tree;
    // For each node of the chain and value of its right input: its outputs for every left input, as nibbles.
    __shared__ unsigned selectors[DEPTH][STRIDE];
    const int* genes = trial + blockIdx.y / LIMBS * GENES;
    const int searched = 30 - __clz(replaced), end = sizes[SIZE_END];  // the searched node's level
    if (4 * blockIdx.x * THREADS >= end) return;
    const int turns = (replaced << (DEPTH - 1 - searched)) - PORTS;  // a bit for each level that is mirrored
    auto output_of = [&](int node, int left, int right) {
        const int below = DEPTH - (31 - __clz(node));
        const int cell = turns >> (below - 1) & 1 ? right * STRIDE + left : left * STRIDE + right;
        return functions[genes[node ^ (turns >> below)] * CELLS + cell];
    };
    for (int index = CELLS + threadIdx.x; index < PORTS * CELLS; index += THREADS)
        tree.tables[index / CELLS][index % CELLS] = output_of(index / CELLS, index % CELLS / STRIDE, index % STRIDE);
    if (threadIdx.x < PORTS) {
        // Ports that a young tree does not use yet all read the first row, which then stays in L1.
        const int port = PORTS + (threadIdx.x ^ turns);
        bool used = true;
#pragma unroll
        for (int below = 0; below < DEPTH; ++below) {
            const int child = port >> below;
            used &= child % 2 == 0 || child / 2 == replaced / 2 || genes[child / 2] != PASS_LEFT;
        }
        tree.rows[threadIdx.x] = Rows{row_of, listed, pitch}[genes[port]] * used;
    }
    if (THREADS - 1 - threadIdx.x < DEPTH * STRIDE) {
        const int level = (THREADS - 1 - threadIdx.x) / STRIDE, right = (THREADS - 1 - threadIdx.x) % STRIDE;
        unsigned selector = 0;
#pragma unroll
        for (int left = 0; left < STRIDE; ++left)
            selector |= (unsigned)output_of(1 << level, left, right) << (4 * left);
        selectors[level][right] = selector;
    }
    __syncthreads();

    unsigned char* own_planes = planes + (long long)blockIdx.y * PLANES * pitch;
    for (int sample = 4 * (blockIdx.x * THREADS + threadIdx.x); sample < end; sample += 4 * gridDim.x * THREADS) {
        unsigned signals[GENES], entries[4 * WORDS], kept = 0, present = 0;
        tree.read_ports(signals, levels + sample);
#pragma unroll
        for (int part = 0; part < WORDS; ++part) {
            const uint4 words = ((const uint4*)(root_tables + ((long long)blockIdx.y * pitch + sample) * STRIDE))[part];
            entries[4 * part] = words.x, entries[4 * part + 1] = words.y;
            entries[4 * part + 2] = words.z, entries[4 * part + 3] = words.w;
        }
#pragma unroll
        for (int node = PORTS - 1; node > 1; --node) {
            const bool on_edge = (node & (node - 1)) == 0;
            signals[node] = 0;
            if (!on_edge || node > 1 << searched)
                signals[node] = apply(tree.tables[node], signals[2 * node], signals[2 * node + 1]);
        }
        // Chain evaluation: going down the chain, one byte permutation runs a node for all its left inputs.
#pragma unroll
        for (int level = 0; level < DEPTH; ++level) {
            if (level == searched) present = signals[2 << level], kept = signals[(2 << level) + 1];
            if (level >= searched) continue;
#pragma unroll
            for (int index = 0; index < 4; ++index) {
                const unsigned selector = selectors[level][byte_of(signals[(2 << level) + 1], index)];
                const unsigned low = entries[index * WORDS], high = entries[index * WORDS + WORDS - 1];
#pragma unroll
                for (int part = 0; part < WORDS; ++part)
                    entries[index * WORDS + part] = permute_bytes(low, high, selector >> (16 * part));
            }
        }
        unsigned at_zero = 0;
#pragma unroll
        for (int part = 0; part < WORDS; ++part) {
            unsigned losses[4] = {entries[part], entries[2 * WORDS + part], entries[WORDS + part],
                                  entries[3 * WORDS + part]};
            transpose_bytes(losses);
            if (part == 0) at_zero = losses[0];
#pragma unroll
            for (int index = 0; index < 4; ++index) {
                const int output = 4 * part + index;
                if (output == 0 || output > SCALE) continue;
                // Setting each byte's top bit keeps the subtraction from borrowing across bytes.
                *(unsigned*)(own_planes + (long long)(output - 1) * pitch + sample) =
                    ((losses[index] | 0x80808080u) - at_zero) ^ 0x80808080u;
            }
        }
        *(unsigned*)(own_planes + (long long)KEPT_PLANE * pitch + sample) = kept;
        *(unsigned*)(own_planes + (long long)REPLACED_PLANE * pitch + sample) = present;
    }
}

struct Operands {
    uint4 rows[2], kept, losses[OUTPUTS_PER_WARP];
};

// A tile of the product is 16 wirings x SCALE levels by 8 trees x KEPT_PER_WARP x OUTPUTS_PER_WARP. Its rows are
// the other channels, then its 8 trees' present inputs, then ones. WARPS_PER_TILE warps, and the blocks along y,
// split its samples.
extern "C" __global__ void __launch_bounds__(PRODUCT_THREADS, 1)
    table_sums(int* sums, int wirings, const unsigned char* __restrict__ planes,
               const unsigned char* __restrict__ levels, const int* __restrict__ row_of, int listed,
               const unsigned char* __restrict__ ones, int pitch, const int* __restrict__ sizes,
               const int* __restrict__ lottery, int tickets,
               const int* __restrict__ patches, const unsigned* __restrict__ plan, int replaced, int rewirings,
               int own_start, int own_stop, int tree_tiles, int row_tiles) {
    constexpr int KEPT_SLICES = (LEVELS + KEPT_PER_WARP - 1) / KEPT_PER_WARP, OUTPUT_SLICES = SCALE / OUTPUTS_PER_WARP;
    constexpr int GROUP_TILES = WIRING_GROUP / 8;
    // Neighbouring warps share rows or trees, so most of their loads hit L1.
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int task = blockIdx.x * (PRODUCT_THREADS / 32) + warp;
    auto next_digit = [&](int base) {
        const int digit = task % base;
        task /= base;
        return digit;
    };
    const int turn = next_digit(WARPS_PER_TILE), first_kept = next_digit(KEPT_SLICES) * KEPT_PER_WARP;
    const int first_output = next_digit(OUTPUT_SLICES) * OUTPUTS_PER_WARP;
    const int first_row = next_digit(row_tiles) * 16, tile_in_group = next_digit(GROUP_TILES);
    const int limb = next_digit(LIMBS), tree_tile = task * GROUP_TILES + tile_in_group;
    const int first_tree = own_start / WIRING_GROUP * WIRING_GROUP + 8 * tree_tile;
    const int part = blockIdx.y * WARPS_PER_TILE + turn, parts = gridDim.y * WARPS_PER_TILE;
    const int start = step_edge(0, sizes[SIZE_END], part, parts), stop = step_edge(0, sizes[SIZE_END], part + 1, parts);
    if (tree_tile >= tree_tiles) return;

    const int group = lane / 4, quad = lane % 4;
    auto planes_of = [&](int tree) {
        const long long slot = min(max(tree, own_start), own_stop - 1) - own_start;
        return planes + (slot * LIMBS + limb) * PLANES * pitch;
    };
    const OtherChannels others(lottery, tickets, patches, plan[0], replaced, first_tree);
    const unsigned char *rows[2], *own_planes = planes_of(first_tree + group);
#pragma unroll
    for (int index = 0; index < 2; ++index) {
        const int row = first_row + group + 8 * index;
        rows[index] = row < rewirings ? levels + Rows{row_of, listed, pitch}[others[row]]
                      : row < rewirings + 8
                          ? planes_of(first_tree + row - rewirings) + (long long)REPLACED_PLANE * pitch
                          : ones;
    }
    auto load = [&](int step) {
        const int sample = max(min(step, stop - PRODUCT_STEP), 0) + 16 * quad;
        Operands operands;
        operands.rows[0] = *(const uint4*)(rows[0] + sample), operands.rows[1] = *(const uint4*)(rows[1] + sample);
        operands.kept = *(const uint4*)(own_planes + (long long)KEPT_PLANE * pitch + sample);
#pragma unroll
        for (int output = 0; output < OUTPUTS_PER_WARP; ++output)
            operands.losses[output] = *(const uint4*)(own_planes + (long long)(first_output + output) * pitch + sample);
        return operands;
    };

    int totals[KEPT_PER_WARP][OUTPUTS_PER_WARP][SCALE][4] = {};
    auto multiply = [&](const Operands& operands) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            unsigned one_hot[SCALE][4];
            one_hot_rows(one_hot, operands.rows, half, 1);
            const unsigned selectors[2] = {as_selector(word_of(operands.kept, half, 0)),
                                           as_selector(word_of(operands.kept, half, 1))};
#pragma unroll
            for (int kept = 0; kept < KEPT_PER_WARP; ++kept) {
                const int level = KEPT_SLICES == 1 ? kept : first_kept + kept;
                const unsigned masks[2] = {matches(selectors[0], level, 0xFF), matches(selectors[1], level, 0xFF)};
#pragma unroll
                for (int output = 0; output < OUTPUTS_PER_WARP; ++output) {
                    const unsigned losses[2] = {word_of(operands.losses[output], half, 0) & masks[0],
                                                word_of(operands.losses[output], half, 1) & masks[1]};
#pragma unroll
                    for (int value = 0; value < SCALE; ++value)
                        mma_u8s8(totals[kept][output][value], one_hot[value], losses);
                }
            }
        }
    };
    // Two buffers take turns, so that one step's loads are in flight while the other multiplies.
    Operands even = load(start);
    for (int step = start; step < stop; step += 2 * PRODUCT_STEP) {
        const Operands odd = load(step + PRODUCT_STEP);
        multiply(even);
        if (step + PRODUCT_STEP == stop) break;
        even = load(step + 2 * PRODUCT_STEP);
        multiply(odd);
    }

    int* targets[4];
#pragma unroll
    for (int index = 0; index < 4; ++index) {
        const int row = first_row + group + 8 * (index / 2), column = 2 * quad + index % 2, tree = first_tree + column;
        const int wiring = row < rewirings             ? row
                           : row == rewirings + column ? rewirings
                           : row == rewirings + 8      ? rewirings + 1
                                                       : -1;
        const bool real = wiring >= 0 && tree >= own_start && tree < own_stop;
        targets[index] =
            real ? sums + ((tree - own_start) * LIMBS + limb) * (SCALE * LEVELS * SCALE) * wirings + wiring : nullptr;
    }
    // Atomics in memory are slow, so a tile's warps first add up their sums here.
    constexpr int KEPT_CELLS = OUTPUTS_PER_WARP * SCALE;
    __shared__ int4 exchange[PRODUCT_THREADS / 32][KEPT_CELLS][32];
#pragma unroll
    for (int kept = 0; kept < KEPT_PER_WARP; ++kept) {
        if (kept) __syncthreads();
#pragma unroll
        for (int cell = 0; cell < KEPT_CELLS; ++cell) {
            const int* own = totals[kept][cell / SCALE][cell % SCALE];
            exchange[warp][cell][lane] = make_int4(own[0], own[1], own[2], own[3]);
        }
        __syncthreads();
#pragma unroll
        for (int round = 0; round < KEPT_CELLS; round += WARPS_PER_TILE) {
            const int cell = round + (turn + kept) % WARPS_PER_TILE, output = cell / SCALE, value = cell % SCALE;
            if (cell >= KEPT_CELLS || first_kept + kept >= LEVELS) continue;
            int all[4] = {};
#pragma unroll
            for (int other = 0; other < WARPS_PER_TILE; ++other) {
                const int4 more = exchange[warp - turn + other][cell][lane];
                all[0] += more.x, all[1] += more.y, all[2] += more.z, all[3] += more.w;
            }
            const int place = ((value * LEVELS + first_kept + kept) * SCALE + first_output + output) * wirings;
#pragma unroll
            for (int index = 0; index < 4; ++index)
                if (targets[index]) atomicAdd(targets[index] + place, all[index]);
        }
    }
}
