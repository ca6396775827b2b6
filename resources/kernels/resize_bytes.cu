// Pillow's resize for uint8 and int8 planes of C interleaved channels, both passes in one launch.
//
// Each pass computes (2²¹ + Σ weight × pixel) >> 22 with 22-bit fixed-point weights, and clips to
// a byte. int8 is resized as uint8 with the top bit flipped.
//
// Arithmetic, not memory, limits a plain implementation, so this one is built on the instruction
// that multiplies four pairs of bytes. A weight is split into its three bytes, and a row of the
// table holds four taps as Words {low bytes, middle bytes, signed high bytes, unused}. That needs
// neighbours along the filtered axis to share a word. So a block
//   1. stages a strip of its tile's inputs in shared memory: a word runs along the first axis,
//      and Words hold four neighbouring lines;
//   2. filters those four lines at once, which yields a word that runs along the second axis;
//   3. after the last strip, filters these words in the same way and writes the result.

#include "resize.cuh"
#include "patch.cuh"

// sum + Σ pixel × weight over the four bytes of each word.
template <bool SIGNED_WEIGHTS>
INLINE u32 dot(u32 pixels, u32 weights, u32 sum) {
#if __CUDA_ARCH__ >= 610
    if (SIGNED_WEIGHTS) asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(pixels), "r"(weights));
    else asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(pixels), "r"(weights));
#else
    for (int k = 0; k < 32; k += 8)
        sum += (u8)(pixels >> k) * (SIGNED_WEIGHTS ? (i8)(weights >> k) : (u8)(weights >> k));
#endif
    return sum;
}

// Clips two values to bytes and shifts them into a word from below.
INLINE u32 push_clipped(u32 word, int high, int low) {
#if __CUDA_ARCH__ >= 750
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
    return word;
#else
    return word << 16 | min(max(high, 0), 255) << 8 | min(max(low, 0), 255);
#endif
}

// One output for each of four lines, as a word. The window starts `skew` bytes into words[0].
// Words past the window's end may hold anything, since their weights are zero.
INLINE u32 filter_lines(const Words* words, int word_step, int skew, const Words* weights,
                        int weight_step, int groups) {
    u32 low[4] = {1 << 21, 1 << 21, 1 << 21, 1 << 21}, middle[4] = {}, high[4] = {};
    Words before = words[0];
#pragma unroll 2
    for (int group = 0; group < groups; ++group) {
        const Words after = words[(group + 1) * word_step], weight = weights[group * weight_step];
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            const u32 pixels = __funnelshift_r(before.at[k], after.at[k], 8 * skew);
            low[k] = dot<false>(pixels, weight.at[0], low[k]);
            middle[k] = dot<false>(pixels, weight.at[1], middle[k]);
            high[k] = dot<true>(pixels, weight.at[2], high[k]);
        }
        before = after;
    }
    int sums[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) sums[k] = (int)(low[k] + (middle[k] << 8) + (high[k] << 16)) >> 22;
    return push_clipped(push_clipped(0, sums[3], sums[2]), sums[1], sums[0]);
}

// What makes output `index` of a span.
struct Filter {
    int start;
    const Words* weights;
    int weight_step;

    INLINE Filter(const u8* workspace, const Axis& axis, const Span& span, int index)
        : start(axis.windows(workspace)[span.output + index].start - span.input),
          weights(axis.weights<Words>(workspace) + span.output + index),
          weight_step(axis.outputs) {}

    // Filters C sets of four lines that lie `set_step` apart.
    template <int C>
    INLINE void apply(const Words* words, int word_step, int set_step, int groups,
                      u32 (&results)[C]) const {
        words += (start >> 2) * word_step;
#pragma unroll
        for (int c = 0; c < C; ++c)
            results[c] = filter_lines(words + c * set_step, word_step, start & 3, weights,
                                      weight_step, groups);
    }
};

template <int C, u32 FLIP, bool VERTICAL_FIRST>
struct Tile {
    const u8* workspace;
    const Job& job;
    const Plane& plane;
    Span first, second;

    // Shared memory holds stage[strip][C][stage_words], then middle[quad][first.tile][C], where a
    // quad is four lines. Odd pitches keep threads that walk across quads in different banks.
    INLINE int stage_pitch() const { return C * job.stage_words | 1; }
    INLINE int middle_pitch() const { return C * (job.first.tile >> 2) | 1; }
    INLINE Words* middle() const { return shared_memory + job.strip * stage_pitch(); }

    INLINE void stage(int first_quad, int quads) const {
        const int words = first.inputs + 3 >> 2, across = VERTICAL_FIRST ? quads : words;
        const Axis& y_axis = VERTICAL_FIRST ? job.first : job.second;
        const Axis& x_axis = VERTICAL_FIRST ? job.second : job.first;
        const Divisor by_across(across);
        for (int item = threadIdx.x; item < words * quads; item += THREADS) {
            const int row = by_across.divide(item), column = item - row * across;
            const int word = VERTICAL_FIRST ? row : column, quad = VERTICAL_FIRST ? column : row;
            const int along = first.input + 4 * word, line = second.input + 4 * (first_quad + quad);
            Words patch[C];
            load_patch<C>(plane.source, plane.source_pitch, y_axis.inputs, x_axis.inputs,
                          VERTICAL_FIRST ? along : line, VERTICAL_FIRST ? line : along, patch);
#pragma unroll
            for (int c = 0; c < C; ++c) {
                Words w = patch[c];
                if (VERTICAL_FIRST) w = transpose_bytes(w.at[0], w.at[1], w.at[2], w.at[3]);
                shared_memory[quad * stage_pitch() + c * job.stage_words + word] = {
                    {w.at[0] ^ FLIP, w.at[1] ^ FLIP, w.at[2] ^ FLIP, w.at[3] ^ FLIP}};
            }
        }
    }

    // A thread keeps one output, and so one set of weights, for all its quads. Tiles' sides are
    // powers of two.
    INLINE void first_pass(int first_quad, int quads, int groups) const {
        typedef Pack<u32, C, C == 3 ? 4 : 4 * C> Channels;
        const int index = threadIdx.x & job.first.tile - 1, shift = __ffs(job.first.tile) - 1;
        if (index >= first.outputs) return;
        const Filter filter(workspace, job.first, first, index);
#pragma unroll 1
        for (int quad = threadIdx.x >> shift; quad < quads; quad += THREADS >> shift) {
            Channels results;
            filter.apply(shared_memory + quad * stage_pitch(), 1, job.stage_words, groups,
                         results.at);
            ((Channels*)(middle() + (first_quad + quad) * middle_pitch()))[index] = results;
        }
    }

    // The lines are now the tile's (first output, channel) pairs. Each thread takes C quads.
    INLINE void second_pass(int groups) const {
        const int quads = first.outputs + 3 >> 2, across = VERTICAL_FIRST ? second.outputs : quads;
        const Span &y = VERTICAL_FIRST ? first : second, &x = VERTICAL_FIRST ? second : first;
        u8* corner = plane.target + y.output * plane.target_pitch + x.output * C;
        const bool whole_words = !VERTICAL_FIRST && first.outputs % 4 == 0 &&
                                 ((u64)corner | plane.target_pitch) % 4 == 0;
        const Divisor by_across(across);
        for (int item = threadIdx.x; item < second.outputs * quads; item += THREADS) {
            const int row = by_across.divide(item), column = item - row * across;
            const int index = VERTICAL_FIRST ? column : row, quad = VERTICAL_FIRST ? row : column;
            u32 results[C];
            Filter(workspace, job.second, second, index)
                .apply(middle() + quad, middle_pitch(), quads, groups, results);
            u8* start = corner + index * (VERTICAL_FIRST ? C : plane.target_pitch);
            if (whole_words) {
#pragma unroll
                for (int c = 0; c < C; ++c) ((u32*)start)[quad + c * quads] = results[c] ^ FLIP;
            } else {
#pragma unroll
                for (int c = 0; c < C; ++c) store_bytes(start, quad + c * quads, results[c] ^ FLIP);
            }
        }
    }

    INLINE void store_bytes(u8* start, int quad, u32 word) const {
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            const u32 line = 4 * quad + k;
            if (line < first.outputs * C)
                start[VERTICAL_FIRST ? line / C * plane.target_pitch + line % C : line] =
                    byte_of(word, k);
        }
    }

    INLINE void resize() {
        find_tile(workspace, job, first, second);
        // Starting at a multiple of four columns lets aligned images be read in whole words.
        Span& x = VERTICAL_FIRST ? second : first;
        x.inputs += x.input & 3;
        x.input &= ~3;
        const int quads = second.inputs + 3 >> 2;
        for (int quad = 0; quad < quads; quad += job.strip) {
            const int strip = min(job.strip, quads - quad);
            stage(quad, strip);
            __syncthreads();
            // As constants, the usual counts of groups unroll, and their weights load only once.
            if (job.first.taps == 1) first_pass(quad, strip, 1);
            else if (job.first.taps == 2) first_pass(quad, strip, 2);
            else first_pass(quad, strip, job.first.taps);
            __syncthreads();
        }
        if (job.second.taps == 1) second_pass(1);
        else if (job.second.taps == 2) second_pass(2);
        else second_pass(job.second.taps);
    }
};

// RGB fits in the registers of four blocks for each multiprocessor. The others would spill.
template <typename T, int C>
__global__ void __launch_bounds__(THREADS, C == 3 ? 4 : 3)
resize_bytes(const u8* __restrict__ workspace, i64 jobs, int job_count) {
    constexpr u32 FLIP = same_type<T, i8> ? 0x80808080 : 0;
    const Job job = find_job(workspace, jobs, job_count);
    const Plane plane = find_plane(workspace, job);
    if (job.vertical_first) Tile<C, FLIP, true>{workspace, job, plane}.resize();
    else Tile<C, FLIP, false>{workspace, job, plane}.resize();
}
