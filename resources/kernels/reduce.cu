// Each block of a contiguous float32 plane becomes its element of largest magnitude, with its
// sign. Values are handled as bits: with the sign rotated to the lowest bit, floats order as
// integers by magnitude, then infinity, then NaN.
//
// A thread block makes `columns` neighbouring outputs of one row. WIDTH divides the plane's width.

#include "common.cuh"

template <int WIDTH>
__global__ void __launch_bounds__(THREADS)
reduce_by_magnitude(const u32* __restrict__ plane, u32* __restrict__ reduced, int height, int width,
                    int block_height, int block_width, int reduced_width, int columns) {
    u32* largest = (u32*)shared_memory;
    const u32 parts = (reduced_width - 1) / columns + 1;
    const int row = blockIdx.x / parts, first = blockIdx.x % parts * columns;
    const int outputs = min(columns, reduced_width - first);
    for (int k = threadIdx.x; k < outputs; k += THREADS) largest[k] = 0;
    __syncthreads();

    const int top = row * block_height, left = first * block_width;
    const int rows = min(block_height, height - top);
    const u32 span = min((i64)outputs * block_width, (i64)width - left);
    for (u32 x = WIDTH * threadIdx.x; x < span; x += WIDTH * THREADS) {
        const u32* column = plane + (i64)top * width + left + x;
        u32 keys[WIDTH] = {};
#pragma unroll 4
        for (int y = 0; y < rows; ++y, column += width) {
            const Pack<u32, WIDTH> bits = *(const Pack<u32, WIDTH>*)column;
#pragma unroll
            for (int k = 0; k < WIDTH; ++k)
                keys[k] = max(keys[k], bits.at[k] << 1 | bits.at[k] >> 31);
        }
        // Neighbours in one block are joined first, to spare the atomics.
        u32 output = x / block_width, within = x % block_width, key = 0;
#pragma unroll
        for (int k = 0; k < WIDTH; ++k) {
            key = max(key, keys[k]);
            if (++within < block_width && k < WIDTH - 1) continue;
            atomicMax(largest + output++, key);
            within = key = 0;
        }
    }
    __syncthreads();

    for (int k = threadIdx.x; k < outputs; k += THREADS)
        reduced[(i64)row * reduced_width + first + k] = largest[k] >> 1 | largest[k] << 31;
}
