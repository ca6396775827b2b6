// QuantizeLinear and DequantizeLinear over contiguous, 16-byte-aligned tensors, seen as
// (outer, length, inner) around the quantized axis.
//
// Quantizing divides in float32, rounds ties to even, adds the zero point and saturates; NaN
// becomes the lowest code. Dequantizing subtracts in int32, then multiplies in float32.

#include "common.cuh"

enum Mode { PER_TENSOR, PER_AXIS, BLOCKED };

struct Shape {
    u64 size, length, inner, block_size;
};

// Follows consecutive elements to their scales, dividing only at the start.
template <int MODE>
struct Cursor {
    const Shape& shape;
    u64 outer, along, within;

    INLINE Cursor(const Shape& shape, u64 element) : shape(shape) {
        const u64 line = element / shape.inner;
        outer = line / shape.length;
        along = line - outer * shape.length;
        within = element - line * shape.inner;
    }

    INLINE u64 entry() const {
        if (MODE != BLOCKED) return MODE == PER_AXIS ? along : 0;
        const u64 blocks = (shape.length - 1) / shape.block_size + 1;
        return (outer * blocks + along / shape.block_size) * shape.inner + within;
    }

    // Whether the next `count` elements have one scale.
    INLINE bool is_steady(int count) const {
        return MODE == PER_TENSOR || (MODE == PER_AXIS && within + count <= shape.inner);
    }

    INLINE void advance() {
        if (++within < shape.inner) return;
        within = 0;
        if (++along == shape.length) along = 0, ++outer;
    }
};

// target = convert(source, scale, zero point). A block takes 16 × THREADS elements.
template <int MODE, typename Source, typename Target, typename Convert>
INLINE void map(const Source* source, Target* target, const float* scales, const int* zero_points,
                const Shape& shape, Convert convert) {
    constexpr int LOADS = 4, BLOCK = 4 * LOADS * THREADS;
    const u64 start = (u64)blockIdx.x * BLOCK;
    if (start + BLOCK > shape.size) {
        for (u64 element = start + threadIdx.x; element < shape.size; element += THREADS) {
            const u64 entry = Cursor<MODE>(shape, element).entry();
            target[element] = convert(source[element], scales[entry], zero_points[entry]);
        }
        return;
    }

    Pack<Source, 4> packs[LOADS];
#pragma unroll
    for (int k = 0; k < LOADS; ++k)
        packs[k] = ((const Pack<Source, 4>*)(source + start))[k * THREADS + threadIdx.x];
    // Most blocks of a large tensor lie in one channel, and need no more divisions.
    const Cursor<MODE> block(shape, start);
#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
        const u64 element = start + 4 * (k * THREADS + threadIdx.x);
        Pack<Target, 4> results;
        if (block.is_steady(BLOCK)) {
#pragma unroll
            for (int j = 0; j < 4; ++j)
                results.at[j] =
                    convert(packs[k].at[j], scales[block.entry()], zero_points[block.entry()]);
        } else {
            Cursor<MODE> cursor(shape, element);
#pragma unroll
            for (int j = 0; j < 4; ++j, cursor.advance()) {
                const u64 entry = cursor.entry();
                results.at[j] = convert(packs[k].at[j], scales[entry], zero_points[entry]);
            }
        }
        *(Pack<Target, 4>*)(target + element) = results;
    }
}

template <typename Code, int MODE>
__global__ void __launch_bounds__(THREADS, 4)
quantize(const float* __restrict__ values, Code* __restrict__ codes,
         const float* __restrict__ scales, const int* __restrict__ zero_points, i64 size,
         i64 length, i64 inner, i64 block_size, int lowest, int highest) {
    const Shape shape = {(u64)size, (u64)length, (u64)inner, (u64)block_size};
    map<MODE>(values, codes, scales, zero_points, shape, [=](float value, float scale, int zero) {
        // fmax gives its other argument for NaN.
        const float steps = divide(value, scale);
        if constexpr (sizeof(Code) == 4) {
            return (Code)fmin(fmax((double)rintf(steps) + zero, (double)lowest), (double)highest);
        } else {
            const float floor = lowest - zero, ceiling = highest - zero;
            return (Code)(__float2int_rn(fminf(fmaxf(steps, floor), ceiling)) + zero);
        }
    });
}

template <typename Code, int MODE>
__global__ void __launch_bounds__(THREADS, 4)
dequantize(const Code* __restrict__ codes, float* __restrict__ values,
           const float* __restrict__ scales, const int* __restrict__ zero_points, i64 size,
           i64 length, i64 inner, i64 block_size) {
    const Shape shape = {(u64)size, (u64)length, (u64)inner, (u64)block_size};
    map<MODE>(codes, values, scales, zero_points, shape, [](Code code, float scale, int zero) {
        return multiply((int)((u32)code - (u32)zero), scale);
    });
}
