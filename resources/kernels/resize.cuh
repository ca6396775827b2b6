// How a batch is described to the resize kernels. resize_plan.py writes these structures, and the
// tables that they point to, into the workspace.
//
// A plane is an image of interleaved channels; a planar image is several planes of one channel.
// Every plane has its own sizes and takes a run of the grid's blocks.

#include "common.cuh"

// The workspace starts with one of these for each plane. Pitches are in bytes.
struct Plane {
    u8* source;
    i64 source_pitch;
    u8* target;
    i64 target_pitch;
};

// The inputs that one output is made from.
struct alignas(8) Window {
    int start, count;
};

// The table holds a Window for each output, padded to 16 bytes, then weights[tap][output].
struct Axis {
    i64 table;  // offset in the workspace
    int inputs, outputs;
    int taps;  // rows of weights
    int tile;  // outputs for each block

    INLINE const Window* windows(const u8* workspace) const {
        return (const Window*)(workspace + table);
    }
    template <typename Weight>
    INLINE const Weight* weights(const u8* workspace) const {
        return (const Weight*)(windows(workspace) + (outputs + 1 & ~1));
    }
};

struct alignas(16) Job {
    Axis first, second;  // in the order of the passes
    i64 middle;          // offset in the workspace of the image between two separate passes
    int plane, first_block, vertical_first;
    int stage_words, strip;  // the size of resize_bytes.cu's stage
    int unused;
};

// A block's share of one axis: some outputs, and the inputs that they are made from.
struct Span {
    int output, outputs, input, inputs;
};

INLINE Job find_job(const u8* workspace, i64 offset, int count) {
    const Job* jobs = (const Job*)(workspace + offset);
    const int block = blockIdx.x;
    // In a batch of equal sizes the first guess is right, which saves a chain of dependent loads.
    int low = min(blockIdx.x / max(gridDim.x / count, 1u), count - 1u), high = low + 1;
    if (jobs[low].first_block > block) low = 0;
    else if (high < count && jobs[high].first_block <= block) high = count;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        if (jobs[middle].first_block <= block) low = middle;
        else high = middle;
    }
    return jobs[low];
}

INLINE Plane find_plane(const u8* workspace, const Job& job) {
    const Plane plane = ((const Plane*)workspace)[job.plane];
#ifdef __CUDA_ARCH__
    // Otherwise pointers read from memory get the slower generic loads and stores.
    __builtin_assume(__isGlobal(plane.source));
    __builtin_assume(__isGlobal(plane.target));
#endif
    return plane;
}

INLINE Span tile_span(const u8* workspace, const Axis& axis, int tile) {
    const int output = tile * axis.tile, outputs = min(axis.tile, axis.outputs - output);
    const Window* windows = axis.windows(workspace) + output;
    const Window last = windows[outputs - 1];
    return {output, outputs, windows[0].start, last.start + last.count - windows[0].start};
}

// This block's tile. Neighbouring blocks share their overlap through the L2 cache.
INLINE void find_tile(const u8* workspace, const Job& job, Span& first, Span& second) {
    const u32 tile = blockIdx.x - job.first_block;
    const u32 tiles = (u32)(job.first.outputs + job.first.tile - 1) / job.first.tile;
    first = tile_span(workspace, job.first, tile % tiles);
    second = tile_span(workspace, job.second, tile / tiles);
}
