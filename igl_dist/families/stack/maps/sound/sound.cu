// The front end for sound. model/stack/sound.py and reference.py define it. Every array's last axis is the view.

struct View {
    int clip, shift, stretch, pitch, warp, contrast, tilt, mask_start, mask_width;
    int noise, noise_start, noise_peak, noise_tilt;
};

struct Neighbours {
    int first, second, share;
};

#define FINE (1 << FINE_BITS)
#define ROWS (BANDS / SHRINK)

__device__ __forceinline__ Neighbours neighbours(int place, int size, int shift, int stretch) {
    const int fine = min(max(place * FINE + (place - size / 2) * stretch + shift, 0), (size - 1) * FINE);
    return {fine >> FINE_BITS, min((fine >> FINE_BITS) + 1, size - 1), fine & (FINE - 1)};
}

__device__ __forceinline__ int between(const unsigned char* band, const Neighbours& time) {
    return band[time.first] * (FINE - time.share) + band[time.second] * time.share;
}

__device__ __forceinline__ int viewed(const unsigned char* maps, const View& view, int band, int segment) {
    const unsigned char* own = maps + (long long)view.clip * BANDS * SEGMENTS;
    const unsigned char* noise = maps + ((long long)view.noise * BANDS + band) * SEGMENTS;
    const Neighbours time = neighbours(segment, SEGMENTS, view.shift, view.stretch);
    const Neighbours pitch = neighbours(band, BANDS, view.pitch, view.warp);
    const int lower = between(own + pitch.first * SEGMENTS, time), upper = between(own + pitch.second * SEGMENTS, time);
    const int slope = 2 * FINE * band / BANDS - FINE;
    int level = (lower * (FINE - pitch.share) + upper * pitch.share) >> 2 * FINE_BITS;
    level += ((level - PEAK) * view.contrast + view.tilt * slope) >> FINE_BITS;
    if ((unsigned)(band - view.mask_start) < (unsigned)view.mask_width) level -= MASK_DEPTH;
    const int lift = view.noise_peak - PEAK + (view.noise_tilt * slope >> FINE_BITS);
    return max(max(level, noise[(segment + view.noise_start) % SEGMENTS] + lift), 0);
}

// A block has one row and THREADS views. A row ends with its mean.
extern "C" __global__ void __launch_bounds__(THREADS)
    view_maps(short* __restrict__ tones, int pitch, const unsigned char* __restrict__ maps,
              const View* __restrict__ views, int count) {
    const int row = blockIdx.x, index = blockIdx.y * THREADS + threadIdx.x;
    if (index >= count) return;
    const View view = views[index];
    short* own = tones + (long long)row * (SEGMENTS + 1) * pitch + index;
    int total = 0;
    for (int segment = 0; segment < SEGMENTS; ++segment, own += pitch) {
        int box = 0;
#pragma unroll
        for (int band = 0; band < SHRINK; ++band) box += viewed(maps, view, row * SHRINK + band, segment);
        total += *own = box / SHRINK;
    }
    *own = total / SEGMENTS;
}

// A block has one place and THREADS views.
extern "C" __global__ void __launch_bounds__(THREADS)
    fill_sound_frame(unsigned char* __restrict__ frame, int pitch, int count, int gives_responses,
                     const short* __restrict__ tones, const int* __restrict__ cuts) {
    const int row = blockIdx.x / SEGMENTS, segment = blockIdx.x % SEGMENTS, index = blockIdx.y * THREADS + threadIdx.x;
    if (index >= count) return;
    const auto tone = [&](int y, int x) { return tones[((long long)y * (SEGMENTS + 1) + x) * pitch + index]; };
    const int onward = tone(row, min(segment + 1, SEGMENTS - 1)) - tone(row, max(segment - 1, 0));
    const int upward = tone(min(row + 1, ROWS - 1), segment) - tone(max(row - 1, 0), segment);
    const int values[FILTERS] = {tone(row, segment) - tone(row, SEGMENTS), onward, -onward, upward, -upward};
#pragma unroll
    for (int filter = 0; filter < FILTERS; ++filter) {
        int level = 0;
#pragma unroll
        for (int cut = 0; cut < SCALE; ++cut) level += max(values[filter], 0) >= cuts[filter * SCALE + cut];
        const long long at = (filter * (ROWS + 2 * PADDING) + row + PADDING) * (SEGMENTS + 2 * PADDING) + segment + PADDING;
        if (gives_responses)
            ((unsigned short*)frame)[at * pitch + index] = max(values[filter], 0);
        else
            frame[at * pitch + index] = level;
    }
}
