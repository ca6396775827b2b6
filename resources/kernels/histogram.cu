// Adds contiguous, 16-byte-aligned float32 values to equal bins. The bin is computed in float64 and
// truncated; `high` falls in the last. Values outside the range, and NaN, are left out.
//
// Each block counts in shared memory first, if the bins fit there.

#include "common.cuh"

constexpr int BLOCK_VALUES = 32768;

template <bool IN_SHARED>
__global__ void __launch_bounds__(THREADS)
histogram(const float* __restrict__ values, i64 size, double low, double high, double bins_per_unit,
          int bins, u64* __restrict__ counts) {
    u32* own_counts = (u32*)shared_memory;
    if (IN_SHARED) {
        for (int bin = threadIdx.x; bin < bins; bin += THREADS) own_counts[bin] = 0;
        __syncthreads();
    }
    const auto count = [&](float narrow_value) {
        const double value = widen(narrow_value);
        if (!(value >= low && value <= high)) return;
        const int bin = min((int)((value - low) * bins_per_unit), bins - 1);
        if (IN_SHARED) atomicAdd(own_counts + bin, 1u);
        else atomicAdd(counts + bin, 1ull);
    };

    const i64 start = (i64)blockIdx.x * BLOCK_VALUES;
    const int length = min(size - start, (i64)BLOCK_VALUES);
    constexpr int LOADS = 4, ROUND = 4 * LOADS * THREADS;
    values += start;
    int done = 0;
    for (; done + ROUND <= length; done += ROUND) {
        Pack<float, 4> packs[LOADS];
#pragma unroll
        for (int k = 0; k < LOADS; ++k)
            packs[k] = ((const Pack<float, 4>*)(values + done))[k * THREADS + threadIdx.x];
#pragma unroll
        for (int k = 0; k < 4 * LOADS; ++k) count(packs[k / 4].at[k % 4]);
    }
    for (int k = done + threadIdx.x; k < length; k += THREADS) count(values[k]);

    if (IN_SHARED) {
        __syncthreads();
        for (int bin = threadIdx.x; bin < bins; bin += THREADS)
            if (own_counts[bin]) atomicAdd(counts + bin, (u64)own_counts[bin]);
    }
}
