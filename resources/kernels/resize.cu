// Pillow's resize for planes of C interleaved channels of any type T. ALIGNMENT divides every
// pixel's address; where it is the pixel's size, a pixel moves in one load.
//
// A pass sums weight × pixel in float64 over ascending taps, rounding each product and each sum,
// then rounds to T: half away from zero for integers, to nearest for float. 8- and 16-bit results
// are clipped, and their signed types are resized as unsigned with an offset. An int32 that
// overflows becomes −2³¹. 8-bit weights come rounded to 22 bits, which makes those sums exact.

#include "resize.cuh"

constexpr int LINES = 4;  // for each thread: they share each weight, and their loads overlap

template <typename T> constexpr int OFFSET = same_type<T, i8> ? 128 : same_type<T, i16> ? 32768 : 0;

template <typename T>
INLINE double to_double(T value) {
    if constexpr (same_type<T, float>) return widen(value);
    else return value + OFFSET<T>;
}

template <typename T>
INLINE T from_double(double sum) {
    if constexpr (same_type<T, float>) {
        return narrow(sum);
    } else if constexpr (same_type<T, int>) {
        const double away = sum + (sum >= 0 ? 0.5 : -0.5);
        return fabs(away) < 2147483648.0 ? (int)away : -2147483647 - 1;
    } else {
        return min(max((int)(sum + 0.5), 0), (1 << 8 * sizeof(T)) - 1) - OFFSET<T>;
    }
}

// An image as a pass sees it: steps in bytes along the filtered axis, and from line to line.
template <typename Step>
struct View {
    u8* start;
    Step along, across;

    INLINE View(u8* start, Step pitch, Step pixel, bool vertical)
        : start(start), along(vertical ? pitch : pixel), across(vertical ? pixel : pitch) {}
};

INLINE u32 line_groups(int lines) { return (u32)(lines + LINES - 1) / LINES; }

// Output `index` of a span, for line `line` and the three others of its group. A group's lines
// are spread out, so that neighbouring threads can take neighbouring lines.
template <typename T, int C, int ALIGNMENT, typename Source, typename Target>
INLINE void filter_lines(const u8* workspace, const Axis& axis, const Span& span,
                         const Source& source, const Target& target, int lines, int index,
                         int line) {
    typedef Pack<T, C, ALIGNMENT> Pixel;
    const int groups = line_groups(lines);
    const Window window = axis.windows(workspace)[span.output + index];
    const double* weight = axis.weights<double>(workspace) + span.output + index;

    // Pillow skips an unchanged axis. Its one weight is 1 here, and −0 + x keeps even −0.
    const double zero = axis.inputs == axis.outputs ? -0.0 : 0.0;
    double sums[LINES][C];
    const u8* inputs[LINES];
#pragma unroll
    for (int k = 0; k < LINES; ++k) {
        inputs[k] = source.start + (window.start - span.input) * source.along +
                    min(line + k * groups, lines - 1) * source.across;
#pragma unroll
        for (int c = 0; c < C; ++c) sums[k][c] = zero;
    }
#pragma unroll 1
    for (int left = window.count; left > 0; --left, weight += axis.outputs) {
        Pixel pixels[LINES];
#pragma unroll
        for (int k = 0; k < LINES; ++k) {
            pixels[k] = *(const Pixel*)inputs[k];
            inputs[k] += source.along;
        }
        const double factor = *weight;
#pragma unroll
        for (int k = 0; k < LINES; ++k)
#pragma unroll
            for (int c = 0; c < C; ++c)
                sums[k][c] = __dadd_rn(sums[k][c], __dmul_rn(to_double(pixels[k].at[c]), factor));
    }
    u8* outputs = target.start + index * target.along;
#pragma unroll
    for (int k = 0; k < LINES; ++k) {
        if (line + k * groups >= lines) break;
        Pixel pixel;
#pragma unroll
        for (int c = 0; c < C; ++c) pixel.at[c] = from_double<T>(sums[k][c]);
        *(Pixel*)(outputs + (line + k * groups) * target.across) = pixel;
    }
}

// A block's pass over its tile. Neighbouring threads are neighbours in x.
template <typename T, int C, int ALIGNMENT, bool VERTICAL, typename Source, typename Target>
INLINE void filter_tile(const u8* workspace, const Axis& axis, const Span& span,
                        const Source& source, const Target& target, int lines) {
    const int across = VERTICAL ? line_groups(lines) : span.outputs;
    const Divisor by_across(across);
#pragma unroll 1
    for (int item = threadIdx.x; item < span.outputs * line_groups(lines); item += THREADS) {
        const int row = by_across.divide(item), column = item - row * across;
        filter_lines<T, C, ALIGNMENT>(workspace, axis, span, source, target, lines,
                                      VERTICAL ? row : column, VERTICAL ? column : row);
    }
}

template <typename T, int C, int ALIGNMENT, bool VERTICAL_FIRST>
INLINE void resize_tile(const u8* workspace, const Job& job) {
    constexpr int PIXEL = sizeof(T) * C;
    const Plane plane = find_plane(workspace, job);
    Span first, second;
    find_tile(workspace, job, first, second);
    const int pitch = PIXEL * (VERTICAL_FIRST ? second.inputs : first.outputs);

    View<i64> source(plane.source, plane.source_pitch, PIXEL, VERTICAL_FIRST);
    source.start += first.input * source.along + second.input * source.across;
    const View<int> written((u8*)shared_memory, pitch, PIXEL, VERTICAL_FIRST);
    filter_tile<T, C, ALIGNMENT, VERTICAL_FIRST>(workspace, job.first, first, source, written,
                                                 second.inputs);
    __syncthreads();

    const View<int> read((u8*)shared_memory, pitch, PIXEL, !VERTICAL_FIRST);
    View<i64> target(plane.target, plane.target_pitch, PIXEL, !VERTICAL_FIRST);
    target.start += second.output * target.along + first.output * target.across;
    filter_tile<T, C, ALIGNMENT, !VERTICAL_FIRST>(workspace, job.second, second, read, target,
                                                  first.outputs);
}

// Both passes over one tile, with the image between them in shared memory.
template <typename T, int C, int ALIGNMENT>
__global__ void __launch_bounds__(THREADS)
resize_fused(const u8* __restrict__ workspace, i64 jobs, int job_count) {
    const Job job = find_job(workspace, jobs, job_count);
    if (job.vertical_first) resize_tile<T, C, ALIGNMENT, true>(workspace, job);
    else resize_tile<T, C, ALIGNMENT, false>(workspace, job);
}

// One pass over whole planes, to or from the workspace: for reductions too strong for a tile.
template <typename T, int C, int ALIGNMENT>
__global__ void __launch_bounds__(THREADS)
resize_pass(u8* workspace, i64 jobs, int job_count, int is_second) {
    constexpr int PIXEL = sizeof(T) * C;
    const Job job = find_job(workspace, jobs, job_count);
    Plane plane = find_plane(workspace, job);
    Axis axis = job.first;
    int lines = job.second.inputs;
    const i64 middle_pitch = PIXEL * (job.vertical_first ? job.second.inputs : job.first.outputs);
    if (is_second) {
        plane.source = workspace + job.middle, plane.source_pitch = middle_pitch;
        axis = job.second, lines = job.first.outputs;
    } else {
        plane.target = workspace + job.middle, plane.target_pitch = middle_pitch;
    }
    const bool vertical = job.vertical_first != is_second;
    const View<i64> source(plane.source, plane.source_pitch, PIXEL, vertical);
    const View<i64> target(plane.target, plane.target_pitch, PIXEL, vertical);
    const u32 item = (blockIdx.x - job.first_block) * THREADS + threadIdx.x;
    if (item >= axis.outputs * line_groups(lines)) return;
    const u32 across = vertical ? line_groups(lines) : axis.outputs;
    const int row = item / across, column = item % across;
    filter_lines<T, C, ALIGNMENT>(workspace, axis, {0, axis.outputs, 0, axis.inputs}, source,
                                  target, lines, vertical ? row : column, vertical ? column : row);
}

// Copies the pixel at each window's start. The first axis is x.
template <typename T, int C, int ALIGNMENT>
__global__ void __launch_bounds__(THREADS)
resize_nearest(const u8* __restrict__ workspace, i64 jobs, int job_count) {
    typedef Pack<T, C, ALIGNMENT> Pixel;
    const Job job = find_job(workspace, jobs, job_count);
    const Plane plane = find_plane(workspace, job);
    const u32 item = (blockIdx.x - job.first_block) * THREADS + threadIdx.x;
    const int x = item % job.first.outputs, y = item / job.first.outputs * LINES;
    const int height = job.second.outputs, column = job.first.windows(workspace)[x].start;
    Pixel pixels[LINES];
#pragma unroll
    for (int k = 0; k < LINES; ++k) {
        const int row = job.second.windows(workspace)[min(y + k, height - 1)].start;
        pixels[k] = ((const Pixel*)(plane.source + row * plane.source_pitch))[column];
    }
#pragma unroll
    for (int k = 0; k < LINES; ++k)
        if (y + k < height) ((Pixel*)(plane.target + (y + k) * plane.target_pitch))[x] = pixels[k];
}
