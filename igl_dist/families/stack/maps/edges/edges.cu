// The front end for pictures. model/stack/front.py and reference.py define it. Every array's last axis is the view.

struct View {
    int image, mirrored, down, across, hole_top, hole_left, hole_side;
};

struct Term {
    int tone, weight, down, across;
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

// In the front end's three kernels, a block has one place and THREADS views.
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

__device__ __forceinline__ int response(const short* tones, int pitch, const Term* terms, int place) {
    int total = 0;
#pragma unroll
    for (int index = 0; index < TERMS; ++index) {
        const Term term = terms[index];
        const int near = nearest(place / WIDTH + term.down, place % WIDTH + term.across);
        total += term.weight * tones[((long long)term.tone * HEIGHT * WIDTH + near) * pitch];
    }
    return max(total, 0);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_steps(short* __restrict__ steps, int pitch, const short* __restrict__ tones, const Term* __restrict__ filters) {
    const int place = blockIdx.x, index = blockIdx.y * THREADS + threadIdx.x;
    int total = 0;
    for (int filter = PLANES; filter < PLANES + CONTRAST_FILTERS; ++filter)
        total += response(tones + index, pitch, filters + filter * TERMS, place);
    steps[(long long)place * pitch + index] = total;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    fill_frame(unsigned char* __restrict__ frame, int pitch, const short* __restrict__ tones,
               const short* __restrict__ steps, const Term* __restrict__ filters, const int* __restrict__ cuts) {
    const int place = blockIdx.x, row = place / WIDTH, column = place % WIDTH;
    const int index = blockIdx.y * THREADS + threadIdx.x;
    int contrast = CONTRAST_FLOOR;
    for (int down = -CONTRAST_REACH; down <= CONTRAST_REACH; ++down)
        for (int across = -CONTRAST_REACH; across <= CONTRAST_REACH; ++across)
            contrast += steps[(long long)nearest(row + down, column + across) * pitch + index];
    for (int filter = 0; filter < FILTERS; ++filter) {
        // Multiplying the cuts saves dividing the response.
        const int value = response(tones + index, pitch, filters + filter * TERMS, place) << RESPONSE_BITS;
        const int divisor = filter < PLANES ? 1 << RESPONSE_BITS : contrast;
        int level = 0;
#pragma unroll
        for (int cut = 0; cut < SCALE; ++cut) level += value >= divisor * cuts[filter * SCALE + cut];
        const long long at = (filter * (HEIGHT + 2 * PADDING) + row + PADDING) * (WIDTH + 2 * PADDING) + column + PADDING;
        frame[at * pitch + index] = level;
    }
}
