// Times kernels inside a CUDA graph, where host timers and events cannot see them.

// Adds the nanoseconds since the previous reading, which clock[0] holds, to clock[slot]. Slot 0 only starts.
extern "C" __global__ void read_clock(long long* clock, int slot) {
    long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    if (slot) clock[slot] += now - clock[0];
    clock[0] = now;
}
