// Adds a float32 reference and its candidate, both contiguous (outer, channels, inner) and 16-byte
// aligned, to a table of float64 sums with a row for each channel. The columns are those of
// sums.py, and the arithmetic is that of statistics_cpu.py; only the order of additions differs.
//
// An integer candidate is dequantized on the way, and the codes that it holds are marked in `seen`.
// A block takes `chunk` elements of one channel. WIDTH divides `inner` and `chunk`.

#include "common.cuh"

enum Column {
    COUNT, SIGNAL, ENERGY, NOISE, ABS_ERROR, ERROR, STEP_NOISE, CLIPPED,
    REFERENCE_NAN, REFERENCE_INF, CANDIDATE_NAN, CANDIDATE_INF, BROKEN,
    MAX_ERROR, MAX_STEPS, HIGHEST, MINUS_LOWEST, COLUMNS
};

constexpr int MAGNITUDE = 0x7FFFFFFF, INFINITE = 0x7F800000;
constexpr int WARPS = THREADS / 32;

INLINE int magnitude(float value) { return __float_as_uint(value) & MAGNITUDE; }

// Float bits as an integer that sorts as the float does. It is its own inverse.
INLINE int ordered(int bits) { return bits ^ (bits >> 31 & MAGNITUDE); }

INLINE void atomic_max(double* address, double value) {
    const i64 bits = __double_as_longlong(value);
    if (bits >= 0) atomicMax((i64*)address, bits);
    else atomicMin((u64*)address, (u64)bits);
}

// The sums over finite pairs. Extremes are kept as bits.
struct Partial {
    double signal, energy, noise, absolute, error;
    int count, clipped, worst, least, most;

    INLINE void add(float expected, float found) {
        const double x = widen(expected), y = widen(found), difference = y - x;
        signal += x * x;
        energy += y * y;
        noise += difference * difference;
        absolute += fabs(difference);
        error += difference;
        ++count;
        worst = max(worst, magnitude(subtract(found, expected)));
        least = min(least, ordered(__float_as_uint(expected)));
        most = max(most, ordered(__float_as_uint(expected)));
    }

    // Joins the lanes' partials, `lanes` at a time.
    INLINE void join_lanes(int lanes) {
#pragma unroll
        for (int mask = 1; mask < lanes; mask *= 2) {
            const auto other = [=](auto value) { return __shfl_xor_sync(~0u, value, mask); };
            signal += other(signal);
            energy += other(energy);
            noise += other(noise);
            absolute += other(absolute);
            error += other(error);
            count += other(count);
            clipped += other(clipped);
            worst = max(worst, other(worst));
            least = min(least, other(least));
            most = max(most, other(most));
        }
    }

    // A step of 0 stands for a candidate that has none.
    INLINE void write(double* row, double* totals, double step) const {
        const double largest = widen(__uint_as_float(worst));
        atomicAdd(row + COUNT, (double)count);
        atomicAdd(row + SIGNAL, signal);
        atomicAdd(row + ENERGY, energy);
        atomicAdd(row + NOISE, noise);
        atomicAdd(row + ABS_ERROR, absolute);
        atomicAdd(row + ERROR, error);
        if (clipped) atomicAdd(row + CLIPPED, (double)clipped);
        atomic_max(row + MAX_ERROR, largest);
        atomic_max(row + HIGHEST, widen(__uint_as_float(ordered(most))));
        atomic_max(row + MINUS_LOWEST, -widen(__uint_as_float(ordered(least))));
        if (step != 0) {
            atomicAdd(row + STEP_NOISE, noise / (step * step));
            atomic_max(row + MAX_STEPS, largest / fabs(step));
        }
        atomicAdd(totals, signal);
        atomicAdd(totals + 1, noise);
    }
};

// `counts` holds the columns from REFERENCE_NAN to BROKEN.
INLINE void count_non_finite(u32* counts, float expected, float found) {
    const auto count = [=](Column column) { atomicAdd(counts + (column - REFERENCE_NAN), 1u); };
    const int x = magnitude(expected), y = magnitude(found);
    if (x >= INFINITE) count(x > INFINITE ? REFERENCE_NAN : REFERENCE_INF);
    if (y >= INFINITE) count(y > INFINITE ? CANDIDATE_NAN : CANDIDATE_INF);
    if (expected != found && !(x > INFINITE && y > INFINITE)) count(BROKEN);
}

// A row of `seen` has a byte for each 8-bit code, or a bit for each 16-bit one.
template <typename Code>
INLINE void mark(u32* marks, int seen_bytes, u32 code) {
    if (sizeof(Code) == 1 || seen_bytes == 256) ((volatile u8*)marks)[code & 255] = 1;
    else if (seen_bytes) atomicOr(marks + (code >> 5 & 2047), 1u << (code & 31));
}

// `totals` gains the signal, the noise and the broken count of all channels. `scale_step` and
// `seen_step` lead from one channel's entry to the next, and are 0 where channels share one.
template <typename Code, int WIDTH>
__global__ void __launch_bounds__(THREADS, 3)
accumulate(const float* __restrict__ reference, const Code* __restrict__ candidate,
           const float* __restrict__ scales, const int* __restrict__ zero_points, double* sums,
           double* totals, u32* seen, i64 outer, i64 channels, i64 inner, i64 chunk, int scale_step,
           int lowest, int highest, int seen_bytes, int seen_step) {
    constexpr bool QUANTIZED = !same_type<Code, float>;
    constexpr int LOADS = 4, STRIDE = WIDTH * THREADS, COUNTS = BROKEN - REFERENCE_NAN + 1;
    // statistics_gpu.py allows 1024 bytes and a row of `seen`, so 256 marks always fit.
    Partial* partials = (Partial*)shared_memory;
    u32 *counts = (u32*)(partials + WARPS), *marks = counts + COUNTS;
    for (int k = threadIdx.x; k < COUNTS + seen_bytes / 4; k += THREADS) counts[k] = 0;
    __syncthreads();

    const i64 channel = blockIdx.x % (u32)channels, start = blockIdx.x / (u32)channels * chunk;
    const int length = min(chunk, outer * inner - start);
    const float step = scales[channel * scale_step], zero = zero_points[channel * scale_step];
    const float low_end = narrow((lowest - 0.5 - zero) * widen(step));
    const float high_end = narrow((highest + 0.5 - zero) * widen(step));
    const float floor = fminf(low_end, high_end), ceiling = fmaxf(low_end, high_end);

    // A thread steps through its channel's rows with no further division.
    const i64 first = start + WIDTH * threadIdx.x, gap = (channels - 1) * inner;
    const int column_step = STRIDE % inner;
    const i64 index_step = STRIDE + STRIDE / inner * gap;
    i64 column = first % inner, index = channel * inner + first + first / inner * gap;

    Partial own = {0, 0, 0, 0, 0, 0, 0, 0, MAGNITUDE, -MAGNITUDE};
    for (int done = WIDTH * threadIdx.x; done < length; done += LOADS * STRIDE) {
        Pack<float, WIDTH> references[LOADS];
        Pack<Code, WIDTH> candidates[LOADS];
#pragma unroll
        for (int k = 0; k < LOADS; ++k) {
            if (done + k * STRIDE < length) {
                references[k] = *(const Pack<float, WIDTH>*)(reference + index);
                candidates[k] = *(const Pack<Code, WIDTH>*)(candidate + index);
            }
            index += index_step, column += column_step;
            if (column >= inner) index += gap, column -= inner;
        }
#pragma unroll
        for (int k = 0; k < LOADS; ++k) {
            if (done + k * STRIDE >= length) break;
#pragma unroll
            for (int j = 0; j < WIDTH; ++j) {
                const Code code = candidates[k].at[j];
                const float expected = references[k].at[j];
                const float found = QUANTIZED ? multiply((float)code - zero, step) : code;
                if constexpr (QUANTIZED) mark<Code>(marks, seen_bytes, (u32)code - lowest);
                if (max(magnitude(expected), magnitude(found)) < INFINITE) {
                    own.add(expected, found);
                    own.clipped += QUANTIZED && (expected < floor || expected > ceiling);
                } else {
                    count_non_finite(counts, expected, found);
                }
            }
        }
    }

    own.join_lanes(32);
    if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = own;
    __syncthreads();
    double* row = sums + channel * COLUMNS;
    if (threadIdx.x < 32) {
        own = partials[threadIdx.x % WARPS];
        own.join_lanes(WARPS);
        if (threadIdx.x == 0 && own.count) own.write(row, totals, QUANTIZED ? widen(step) : 0);
    }
    if (threadIdx.x < COUNTS && counts[threadIdx.x]) {
        atomicAdd(row + REFERENCE_NAN + threadIdx.x, (double)counts[threadIdx.x]);
        if (REFERENCE_NAN + threadIdx.x == BROKEN)
            atomicAdd(totals + 2, (double)counts[threadIdx.x]);
    }
    for (int k = threadIdx.x; k < seen_bytes / 4; k += THREADS)
        if (marks[k]) atomicOr(seen + channel * (seen_step / 4) + k, marks[k]);
}
