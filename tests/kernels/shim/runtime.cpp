// Runs a kernel's blocks one after another, and each block's threads as fibres that take turns
// between barriers.
//
// Kernels are compiled with GCC's thread and alignment instrumentation, but linked against the
// hooks below instead of the sanitizers' libraries. So every load and store passes through
// `access`, which stops the launch at an address outside device memory or a shared-memory race.

#include <dlfcn.h>
#include <setjmp.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>

struct Index3 { unsigned x, y, z; };
struct Indices { Index3 thread, block, block_size, grid_size; };

constexpr unsigned MAX_THREADS = 1024, WARP = 32, STACK_BYTES = 64 << 10, SHARED_BYTES = 48 << 10;
constexpr unsigned SHARED_GUARD = 1 << 20;  // so that an overrun cannot land in another variable

extern "C" {
Indices shim_indices;
alignas(16) unsigned char shared_memory[SHARED_BYTES + SHARED_GUARD];
}

namespace {

enum State { AT_BARRIER, AT_SHUFFLE, DONE };
enum Access { READ, WRITE, ATOMIC };

struct Fibre {
    jmp_buf resume;
    State state;
    int barrier_line, lane_mask;
    uint64_t offered, received;
};

// Who touched a byte of shared memory since the last barrier, for each kind of access.
constexpr short NOBODY = -1, SEVERAL = -2;
struct Touch { uint64_t phase; short by[3]; };

struct Range {
    uintptr_t start, size;
    bool holds(uintptr_t address, size_t bytes) const {
        return address - start < size && bytes <= size - (address - start);
    }
};

Fibre fibres[MAX_THREADS];
alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
Touch touches[SHARED_BYTES];
std::map<uintptr_t, uintptr_t> allocations;
Range recent[4];
unsigned next_recent, fibre_count, current, shared_size;
uint64_t phase;
bool running;
jmp_buf scheduler, failed;
char failure[256];
void (*entry)(void**);
void** arguments;

[[noreturn]] void fail(const char* what) {
    snprintf(failure, sizeof failure, "%s (block %u, thread %u)", what,
             shim_indices.block.x, current);
    _longjmp(failed, 1);
}

void check_shared(uintptr_t offset, size_t bytes, Access kind) {
    if (offset + bytes > shared_size) fail("out-of-bounds access to shared memory");
    for (Touch* touch = touches + offset; bytes--; ++touch) {
        if (touch->phase != phase) *touch = {phase, {NOBODY, NOBODY, NOBODY}};
        for (Access other : {READ, WRITE, ATOMIC}) {
            const short by = touch->by[other];
            if ((kind == WRITE || other != kind) && by != NOBODY && by != (short)current)
                fail("race in shared memory: a barrier is missing");
        }
        short& by = touch->by[kind];
        by = by == NOBODY || by == (short)current ? current : SEVERAL;
    }
}

bool is_kernel_constant(const void* pointer) {
    Dl_info data, code;
    return dladdr(pointer, &data) && dladdr((void*)entry, &code) &&
           data.dli_fbase == code.dli_fbase;
}

inline void access(const void* pointer, size_t bytes, Access kind) {
    const uintptr_t address = (uintptr_t)pointer;
    if (address - (uintptr_t)stacks[current] < STACK_BYTES || !running) return;
    if (address - (uintptr_t)&shim_indices < sizeof shim_indices) return;
    if (address - (uintptr_t)shared_memory < sizeof shared_memory)
        return check_shared(address - (uintptr_t)shared_memory, bytes, kind);
    for (const Range& range : recent)
        if (range.holds(address, bytes)) return;
    auto found = allocations.upper_bound(address);
    if (found != allocations.begin()) {
        --found;
        const Range range{found->first, found->second};
        if (range.holds(address, bytes)) return void(recent[next_recent++ % 4] = range);
    }
    if (kind != READ) fail("out-of-bounds write");
    if (!is_kernel_constant(pointer)) fail("out-of-bounds read");
}

void pause_as(State state) {
    fibres[current].state = state;
    if (!_setjmp(fibres[current].resume)) _longjmp(scheduler, 1);
}

void fibre_main() {
    for (;;) {
        pause_as(DONE);
        entry(arguments);
    }
}

// A context only gives a fibre its stack. Later switches are jumps, which need no system call.
void create_fibre(unsigned index) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[index], 0, STACK_BYTES};
    makecontext(&context, fibre_main, 0);
    current = index;
    if (!_setjmp(scheduler)) setcontext(&context);
}

void resume(unsigned index) {
    const Index3 size = shim_indices.block_size;
    shim_indices.thread = {index % size.x, index / size.x % size.y, index / size.x / size.y};
    current = index;
    if (!_setjmp(scheduler)) _longjmp(fibres[index].resume, 1);
}

// Runs one warp until each of its threads has ended or reached a barrier.
void run_warp(unsigned first, unsigned count) {
    Fibre* lanes = fibres + first;
    for (;;) {
        unsigned shuffling = 0;
        for (unsigned lane = 0; lane < count; ++lane) {
            resume(first + lane);
            shuffling += lanes[lane].state == AT_SHUFFLE;
        }
        if (!shuffling) return;
        if (shuffling != WARP) fail("a shuffle that only part of the warp reaches");
        for (unsigned lane = 0; lane < WARP; ++lane)
            lanes[lane].received = lanes[lane ^ lanes[lane].lane_mask].offered;
    }
}

void run_block(unsigned threads) {
    memset(shared_memory, 0xA5, shared_size);  // a GPU does not clear it either
    do {
        ++phase;
        for (unsigned first = 0; first < threads; first += WARP)
            run_warp(first, threads - first < WARP ? threads - first : WARP);
        for (current = 0; current < threads; ++current) {
            const Fibre &fibre = fibres[current], &leader = fibres[0];
            if (fibre.state != leader.state ||
                (fibre.state == AT_BARRIER && fibre.barrier_line != leader.barrier_line))
                fail("a barrier that only part of the block reaches");
        }
    } while (fibres[0].state != DONE);
}

}  // namespace

extern "C" {

void shim_allocated(uintptr_t address, uintptr_t size) { allocations[address] = size; }
void shim_freed(uintptr_t address) { allocations.erase(address); }

// Returns null, or what went wrong. `shape` holds the grid's size, then the block's.
const char* shim_launch(void (*kernel)(void**), void** values, const Index3* shape,
                        unsigned shared) {
    const Index3 grid = shape[0], size = shape[1];
    const unsigned threads = size.x * size.y * size.z;
    while (fibre_count < threads) create_fibre(fibre_count++);
    entry = kernel, arguments = values, shared_size = shared;
    shim_indices = {{}, {}, size, grid};
    memset(recent, 0, sizeof recent);
    if (_setjmp(failed)) {
        running = false;
        fibre_count = 0;  // the fibres were abandoned in mid-kernel
        return failure;
    }
    running = true;
    Index3& block = shim_indices.block;
    for (block.z = 0; block.z < grid.z; ++block.z)
        for (block.y = 0; block.y < grid.y; ++block.y)
            for (block.x = 0; block.x < grid.x; ++block.x) run_block(threads);
    running = false;
    return nullptr;
}

void shim_barrier(int line) {
    fibres[current].barrier_line = line;
    pause_as(AT_BARRIER);
}

uint64_t shim_shuffle(uint64_t value, int lane_mask) {
    fibres[current].offered = value;
    fibres[current].lane_mask = lane_mask;
    pause_as(AT_SHUFFLE);
    return fibres[current].received;
}

void shim_atomic(const void* address, size_t size) { access(address, size, ATOMIC); }

#define HOOKS(size)                                                          \
    void __tsan_read##size(void* address) { access(address, size, READ); }   \
    void __tsan_write##size(void* address) { access(address, size, WRITE); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
// A kernel marks a store as volatile where threads may all write the same value.
void __tsan_volatile_write1(void* address) { access(address, 1, ATOMIC); }
void __tsan_read_range(void* address, size_t size) { access(address, size, READ); }
void __tsan_write_range(void* address, size_t size) { access(address, size, WRITE); }
void __tsan_init() {}
void __ubsan_handle_type_mismatch_v1(void*, void*) { fail("misaligned access"); }

}  // extern "C"
