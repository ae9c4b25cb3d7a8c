// Where a channel starts in a batch's levels, which may have rows for the listed channels alone.

struct Rows {
    const int* row_of;
    int listed, pitch;

    __device__ __forceinline__ long long operator[](int channel) const {
        return (long long)(listed ? row_of[channel] : channel) * pitch;
    }
};
