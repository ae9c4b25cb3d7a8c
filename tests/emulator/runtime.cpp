// Runs a kernel's blocks one after another, and each block's threads as fibers on one host thread.
//
// A warp runs as far as it can before the next one starts, and the order of blocks, warps and lanes flips from
// launch to launch, so that a missing barrier tends to give a wrong answer.

#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "runtime.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

using emulator::Argument;
using emulator::Value;
using Entry = void (*)(const Argument*, int);

constexpr int MAX_THREADS = 1024, MAX_SHARED = 256 << 10, SHARED_GUARD = 4096, STACK_BYTES = 256 << 10;
constexpr unsigned char POISON = 0xCD;

enum class State { runnable, at_meeting, at_barrier, exited };

struct Fiber {
    void* registers[5];
    bool created;
    State state;
    dim3 index;
    const char* operation;
    unsigned mask, present;
    Value brought;
};

Fiber fibers[MAX_THREADS], *current;
Value published[MAX_THREADS];
void* scheduler[5];
Entry entry;
const Argument* arguments;
int argument_count, threads, votes, counted_votes;
bool backwards;
int product[16][8];
bool multiplied;  // `product` is that of the latest meeting.
char message[512];

// The compiler's own setjmp saves three words and makes no system call, unlike swapcontext.
[[gnu::noipa]] void jump(void** registers) { __builtin_longjmp(registers, 1); }

[[gnu::noipa]] void transfer(void** from, void** to) {
    if (!__builtin_setjmp(from)) jump(to);
}

void wait(State state) {
    current->state = state;
    transfer(current->registers, scheduler);
}

void fiber_main() {
    for (;;) {
        entry(arguments, argument_count);
        wait(State::exited);
    }
}

[[gnu::noipa]] void create(int thread) {
    static char* stacks = static_cast<char*>(mmap(nullptr, size_t(MAX_THREADS) * STACK_BYTES,
                                                  PROT_READ | PROT_WRITE,
                                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks + size_t(thread) * STACK_BYTES;
    // Staggered, or the tops of all stacks would compete for one cache set.
    context.uc_stack.ss_size = STACK_BYTES - thread % 128 * 448;
    makecontext(&context, fiber_main, 0);
    fibers[thread].created = true;
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

void resume(int thread) {
    current = &fibers[thread];
    threadIdx = current->index;
    emulator::lane = thread % 32;
    if (current->created)
        transfer(scheduler, current->registers);
    else
        create(thread);
}

int ordered(int place, int count) { return backwards ? count - 1 - place : place; }

// Releases each group of lanes that is complete. Returns whether there was one.
bool settle_meetings(int first, int lanes) {
    Fiber* warp = fibers + first;
    bool released = false;
    for (int leader = 0; leader < lanes; leader++) {
        if (warp[leader].state != State::at_meeting) continue;
        unsigned present = 0;
        bool complete = true;
        for (int lane = 0; lane < lanes && complete; lane++) {
            if (!(warp[leader].mask >> lane & 1) || warp[lane].state == State::exited) continue;
            present |= 1u << lane;
            complete = warp[lane].state == State::at_meeting && warp[lane].mask == warp[leader].mask &&
                       (warp[lane].operation == warp[leader].operation ||
                        !strcmp(warp[lane].operation, warp[leader].operation));
        }
        if (!complete) continue;
        for (int lane = 0; lane < lanes; lane++)
            if (present >> lane & 1) {
                published[first + lane] = warp[lane].brought;
                warp[lane].present = present;
                warp[lane].state = State::runnable;
            }
        released = true;
        multiplied = false;
    }
    return released;
}

void run_warp(int first, int lanes) {
    do {
        for (int place = 0; place < lanes && !*message; place++) {
            int thread = first + ordered(place, lanes);
            if (fibers[thread].state == State::runnable) resume(thread);
        }
    } while (!*message && settle_meetings(first, lanes));
    for (int thread = first; thread < first + lanes && !*message; thread++)
        if (fibers[thread].state == State::at_meeting)
            snprintf(message, sizeof message, "deadlock: thread %d waits in %s for lanes that never come",
                     thread, fibers[thread].operation);
}

void run_block() {
    for (int thread = 0; thread < threads; thread++) fibers[thread].state = State::runnable;
    int warps = (threads + 31) / 32;
    for (bool waiting = true; waiting && !*message;) {
        votes = 0;
        for (int place = 0; place < warps; place++) {
            int first = 32 * ordered(place, warps);
            run_warp(first, std::min(32, threads - first));
        }
        counted_votes = votes;
        waiting = false;
        for (int thread = 0; thread < threads; thread++)
            if (fibers[thread].state == State::at_barrier) {
                fibers[thread].state = State::runnable;
                waiting = true;
            }
    }
}

void multiply(const Value* lanes) {
    short rows[16][32], columns[8][32];
    for (int lane = 0; lane < 32; lane++) {
        auto* bytes = reinterpret_cast<const unsigned char*>(lanes[lane].words);
        for (int half = 0; half < 2; half++)
            for (int byte = 0; byte < 4; byte++) {
                int group = lane / 4, depth = 16 * half + lane % 4 * 4 + byte;
                rows[group][depth] = bytes[8 * half + byte];
                rows[group + 8][depth] = bytes[8 * half + 4 + byte];
                columns[group][depth] = (signed char)bytes[16 + 4 * half + byte];
            }
    }
    for (int row = 0; row < 16; row++)
        for (int column = 0; column < 8; column++) {
            int sum = 0;
            for (int depth = 0; depth < 32; depth++) sum += rows[row][depth] * columns[column][depth];
            product[row][column] = sum;
        }
}

// Static shared variables are the module's thread-local storage, so they can be poisoned all at once.
struct StaticShared {
    const char* anchor;
    void* start;
    size_t size;
};

int find_static_shared(dl_phdr_info* module, size_t, void* result) {
    auto* shared = static_cast<StaticShared*>(result);
    const char* start = static_cast<const char*>(module->dlpi_tls_data);
    for (int index = 0; start && index < module->dlpi_phnum; index++) {
        const auto& segment = module->dlpi_phdr[index];
        if (segment.p_type == PT_TLS && start <= shared->anchor && shared->anchor < start + segment.p_memsz) {
            shared->start = module->dlpi_tls_data;
            shared->size = segment.p_memsz;
            return 1;
        }
    }
    return 0;
}

dim3 unflatten(size_t index, dim3 size) {
    return {unsigned(index % size.x), unsigned(index / size.x % size.y), unsigned(index / size.x / size.y)};
}

struct SourceLocation {
    const char* file;
    unsigned line;
};

}  // namespace

namespace emulator {

int lane;
alignas(1024) unsigned char dynamic_shared[MAX_SHARED + SHARED_GUARD];

Meeting meet(const char* operation, unsigned mask, const Value& value) {
    if (!(mask >> lane & 1)) fail("%s was called by a lane outside its mask", operation);
    current->operation = operation;
    current->mask = mask;
    current->brought = value;
    wait(State::at_meeting);
    return {current->present, published + (current - fibers - lane)};
}

void add_product(int (&sums)[4], const Value& operands) {
    Meeting warp = meet("mma", ~0u, operands);
    if (warp.present != ~0u) fail("mma needs all 32 lanes");
    // The first lane to go on multiplies for all. The others follow before any further meeting is settled.
    if (!multiplied) multiply(warp.values);
    multiplied = true;
    for (int cell = 0; cell < 4; cell++) sums[cell] += product[lane / 4 + cell / 2 * 8][lane % 4 * 2 + cell % 2];
}

int barrier(bool vote) {
    votes += vote;
    wait(State::at_barrier);
    return counted_votes;
}

void fail(const char* format, ...) {
    int length = snprintf(message, sizeof message, "block (%u, %u, %u), thread (%u, %u, %u): ", blockIdx.x,
                          blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z);
    va_list values;
    va_start(values, format);
    vsnprintf(message + length, sizeof message - length, format, values);
    va_end(values);
    jump(scheduler);
    __builtin_unreachable();
}

}  // namespace emulator

extern "C" {

// The hooks of the compiler's -fsanitize checks.
void __ubsan_handle_type_mismatch_v1(const SourceLocation* place) {
    emulator::fail("misaligned or null access at %s:%u", place->file, place->line);
}
void __ubsan_handle_out_of_bounds(const SourceLocation* place) {
    emulator::fail("index out of bounds at %s:%u", place->file, place->line);
}
void __ubsan_handle_shift_out_of_bounds(const SourceLocation* place) {
    emulator::fail("shift count out of range at %s:%u", place->file, place->line);
}
void __ubsan_handle_divrem_overflow(const SourceLocation* place) {
    emulator::fail("division by zero at %s:%u", place->file, place->line);
}

// Returns an empty string, or what went wrong.
const char* run_kernel(Entry kernel, const char* (*anchor)(), const dim3* shape, int shared_bytes,
                       const Argument* values, int count, bool reversed) {
    entry = kernel, arguments = values, argument_count = count, backwards = reversed;
    gridDim = shape[0], blockDim = shape[1];
    threads = blockDim.x * blockDim.y * blockDim.z;
    *message = 0;
    for (int thread = 0; thread < threads; thread++) fibers[thread].index = unflatten(thread, blockDim);
    StaticShared shared{anchor(), nullptr, 0};
    dl_iterate_phdr(find_static_shared, &shared);
    unsigned char* guard = emulator::dynamic_shared + shared_bytes;
    memset(guard, POISON, SHARED_GUARD);

    size_t blocks = size_t(gridDim.x) * gridDim.y * gridDim.z;
    for (size_t place = 0; place < blocks && !*message; place++) {
        blockIdx = unflatten(backwards ? blocks - 1 - place : place, gridDim);
        memset(shared.start, POISON, shared.size);
        memset(emulator::dynamic_shared, POISON, shared_bytes);
        run_block();
    }
    if (!*message && std::count(guard, guard + SHARED_GUARD, POISON) != SHARED_GUARD)
        snprintf(message, sizeof message, "wrote past its %d bytes of dynamic shared memory", shared_bytes);
    if (*message)
        for (Fiber& fiber : fibers) fiber.created = false;  // Some stopped in the middle of the kernel.
    return message;
}
}
