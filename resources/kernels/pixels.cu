// From interleaved uint8 images of IN channels to a contiguous model input of OUT channels, planar
// or interleaved: window, channel order, normalisation, type and layout in one pass.
//
// A channel has only 256 possible pixels, so all of the arithmetic is in `tables` (OUT × 256
// results, made on the host), and T only has to be as wide as a result. A thread takes 4×4 pixels.

#include "common.cuh"
#include "patch.cuh"

// Row r of a channel chosen at run time, or of 255s for channel IN. Comparisons would branch.
template <int IN>
INLINE u32 pick(const Words (&patch)[IN], int r, u32 channel) {
    const u32 odd = 0x3210 + 0x4444 * (channel & 1), late = 0x3210 + 0x2222 * (channel & 2);
    const u32 first_pair = __byte_perm(patch[0].at[r], patch[1 % IN].at[r], odd);
    const u32 second_pair = __byte_perm(patch[2 % IN].at[r], patch[3 % IN].at[r], odd);
    return __byte_perm(first_pair, second_pair, late) | (channel == IN ? ~0u : 0);
}

// Byte c of `sources` is the input channel for output channel c, or IN for a constant 255. Byte c
// of `fills` is that channel's pixel wherever the window reaches beyond the image.
template <typename T, int IN, int OUT, bool PLANAR>
__global__ void __launch_bounds__(THREADS, 3)
convert_pixels(const u8* __restrict__ images, T* __restrict__ output, const T* __restrict__ tables,
               i64 image_pitch, i64 row_pitch, int image_height, int image_width, int top, int left,
               int height, int width, int image_blocks, u32 sources, u32 fills) {
    const int image = blockIdx.x / image_blocks, patches_across = (width + 3) / 4;
    const u32 item = blockIdx.x % image_blocks * THREADS + threadIdx.x;
    const int y = item / patches_across * 4, x = item % patches_across * 4;
    Words patch[IN];
    load_patch<IN>(images + image * image_pitch, row_pitch, image_height, image_width, top + y,
                   left + x, patch);

    T* table = (T*)shared_memory;
#pragma unroll
    for (int c = 0; c < OUT; ++c) table[256 * c + threadIdx.x] = tables[256 * c + threadIdx.x];
    __syncthreads();

    u32 columns_inside = 0;
#pragma unroll
    for (int k = 0; k < 4; ++k)
        if ((u32)(left + x + k) < image_width) columns_inside |= 255u << 8 * k;
    const i64 area = (i64)height * width;
    output += image * OUT * area;
    const bool whole_packs = width % 4 == 0 && (u64)output % sizeof(Pack<T, 4>) == 0;

#pragma unroll
    for (int r = 0; r < 4; ++r) {
        if (y + r >= height) break;
        const u32 inside = (u32)(top + y + r) < image_height ? columns_inside : 0;
        Pack<T, 4> results[OUT];
#pragma unroll
        for (int c = 0; c < OUT; ++c) {
            const u32 pixels = pick(patch, r, byte_of(sources, c)) & inside |
                               byte_of(fills, c) * 0x01010101 & ~inside;
#pragma unroll
            for (int k = 0; k < 4; ++k) {
                const int place = PLANAR ? 4 * c + k : OUT * k + c;
                results[place / 4].at[place % 4] = table[256 * c + byte_of(pixels, k)];
            }
        }
        T* target = output + ((i64)(y + r) * width + x) * (PLANAR ? 1 : OUT);
        const i64 step = PLANAR ? area : 4;
        if (whole_packs) {
#pragma unroll
            for (int c = 0; c < OUT; ++c) *(Pack<T, 4>*)(target + c * step) = results[c];
        } else {
#pragma unroll
            for (int k = 0; k < 4 * OUT; ++k)
                if (x + (PLANAR ? k % 4 : k / OUT) < width)
                    target[k / 4 * step + k % 4] = results[k / 4].at[k % 4];
        }
    }
}
