// The front end for pictures. model/stack/front.py and reference.py define it. Every array's last axis is the view.

struct View {
    int image, mirrored, down, across, hole_top, hole_left, hole_side;
};

// Both are padded, to be read in words of 16 bytes.
struct alignas(16) Edge {
    int tone, weights[11];
};

struct alignas(16) Cuts {
    int at[8];
};

#define HEIGHT (FULL_HEIGHT / SHRINK)
#define WIDTH (FULL_WIDTH / SHRINK)

__device__ __forceinline__ int reflected(int place, int size) { return size - 1 - abs(size - 1 - abs(place)); }

// The place nearest to this one, among HEIGHT x WIDTH.
__device__ __forceinline__ int nearest(int row, int column) {
    return min(max(row, 0), HEIGHT - 1) * WIDTH + min(max(column, 0), WIDTH - 1);
}

__device__ __forceinline__ int pixel(const unsigned char* plane, const View& view, int row, int column) {
    if ((unsigned)(row - view.hole_top) < (unsigned)view.hole_side &&
        (unsigned)(column - view.hole_left) < (unsigned)view.hole_side)
        return HOLE_GREY;
    const int turned = view.mirrored ? FULL_WIDTH - 1 - column : column;
    return plane[reflected(row + view.down, FULL_HEIGHT) * FULL_WIDTH + reflected(turned + view.across, FULL_WIDTH)];
}

// In the front end's kernels, a block has one place and THREADS views.
extern "C" __global__ void __launch_bounds__(THREADS)
    mix_tones(short* __restrict__ tones, int pitch, const unsigned char* __restrict__ images,
              const View* __restrict__ views, int count, const int* __restrict__ mix) {
    const int place = blockIdx.x, index = blockIdx.y * THREADS + threadIdx.x;
    if (index >= count) return;
    const View view = views[index];
    int boxes[PLANES];
    for (int plane = 0; plane < PLANES; ++plane) {
        const unsigned char* source = images + ((long long)view.image * PLANES + plane) * FULL_HEIGHT * FULL_WIDTH;
        int box = 0;
        for (int down = 0; down < SHRINK; ++down)
            for (int across = 0; across < SHRINK; ++across)
                box += pixel(source, view, place / WIDTH * SHRINK + down, place % WIDTH * SHRINK + across);
        boxes[plane] = box / (SHRINK * SHRINK);
    }
    for (int tone = 0; tone < PLANES; ++tone) {
        int mixed = mix[tone * (PLANES + 1) + PLANES];
        for (int plane = 0; plane < PLANES; ++plane) mixed += mix[tone * (PLANES + 1) + plane] * boxes[plane];
        tones[((long long)tone * HEIGHT * WIDTH + place) * pitch + index] = mixed >> MIX_BITS;
    }
}

// The 3 x 3 values of one tone around a place.
struct Around {
    int values[9];

    __device__ Around(const short* tone, int pitch, int place) {
#pragma unroll
        for (int index = 0; index < 9; ++index)
            values[index] = tone[(long long)nearest(place / WIDTH + index / 3 - 1, place % WIDTH + index % 3 - 1) * pitch];
    }

    __device__ __forceinline__ int response(const Edge edge) const {
        int total = 0;
#pragma unroll
        for (int index = 0; index < 9; ++index) total += edge.weights[index] * values[index];
        return total;
    }
};

// A frame of bytes holds levels, and a wider one the responses themselves.
template <class Entry>
__device__ __forceinline__ int entry_of(const Cuts cuts, int value) {
    if (sizeof(Entry) > 1) return value;
    int level = 0;
#pragma unroll
    for (int cut = 0; cut < SCALE; ++cut) level += value >= cuts.at[cut];
    return level;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_steps(short* __restrict__ steps, int pitch, int count, const short* __restrict__ tones,
              const Edge* __restrict__ edges) {
    const int place = blockIdx.x, index = blockIdx.y * THREADS + threadIdx.x;
    if (index >= count) return;
    const Around around(tones + index, pitch, place);
    int total = 0;
    for (int edge = 0; edge < CONTRAST_EDGES; ++edge) total += abs(around.response(edges[edge]));
    steps[(long long)place * pitch + index] = total;
}

template <class Entry>
__device__ __forceinline__ void fill(Entry* __restrict__ frame, int pitch, int count, const short* __restrict__ tones,
                                     const short* __restrict__ steps, const Edge* __restrict__ edges,
                                     const Cuts* __restrict__ cuts) {
    const int place = blockIdx.x, row = place / WIDTH, column = place % WIDTH;
    const int index = blockIdx.y * THREADS + threadIdx.x;
    if (index >= count) return;
    unsigned contrast = CONTRAST_FLOOR;
    for (int down = -CONTRAST_REACH; down <= CONTRAST_REACH; ++down)
        for (int across = -CONTRAST_REACH; across <= CONTRAST_REACH; ++across)
            contrast += steps[(long long)nearest(row + down, column + across) * pitch + index];
    const long long plane = (long long)(HEIGHT + 2 * PADDING) * (WIDTH + 2 * PADDING) * pitch;
    frame += (long long)((row + PADDING) * (WIDTH + 2 * PADDING) + column + PADDING) * pitch + index;
    for (int tone = 0, edge = 0; tone < PLANES; ++tone) {
        const Around around(tones + (long long)tone * HEIGHT * WIDTH * pitch + index, pitch, place);
        frame[tone * plane] = entry_of<Entry>(cuts[tone], around.values[4]);
        for (; edge < EDGES && edges[edge].tone == tone; ++edge) {
            const int value = around.response(edges[edge]), rise = PLANES + 2 * edge;
            const int level = entry_of<Entry>(cuts[rise + (value < 0)], (abs(value) << RESPONSE_BITS) / contrast);
            frame[rise * plane] = value < 0 ? 0 : level, frame[(rise + 1) * plane] = value < 0 ? level : 0;
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    fill_frame(unsigned char* frame, int pitch, int count, const short* tones, const short* steps, const Edge* edges,
               const Cuts* cuts) {
    fill(frame, pitch, count, tones, steps, edges, cuts);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    fill_responses(unsigned short* frame, int pitch, int count, const short* tones, const short* steps,
                   const Edge* edges, const Cuts* cuts) {
    fill(frame, pitch, count, tones, steps, edges, cuts);
}
