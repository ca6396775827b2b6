// Reading interleaved 8-bit pixels a word at a time, whatever their alignment.

INLINE u32 byte_of(u32 word, int k) { return word >> 8 * k & 255; }

// Transposes the 4×4 bytes of four words.
INLINE Words transpose_bytes(u32 a, u32 b, u32 c, u32 d) {
    const u32 ab_low = __byte_perm(a, b, 0x5140), ab_high = __byte_perm(a, b, 0x7362);
    const u32 cd_low = __byte_perm(c, d, 0x5140), cd_high = __byte_perm(c, d, 0x7362);
    return {{__byte_perm(ab_low, cd_low, 0x5410), __byte_perm(ab_low, cd_low, 0x7632),
             __byte_perm(ab_high, cd_high, 0x5410), __byte_perm(ab_high, cd_high, 0x7632)}};
}

// From the C words that hold four interleaved pixels to one word for each channel.
template <int C>
INLINE Words split_channels(const u32 (&w)[C]) {
    if constexpr (C == 1) {
        return {{w[0]}};
    } else if constexpr (C == 2) {
        return {{__byte_perm(w[0], w[1], 0x6420), __byte_perm(w[0], w[1], 0x7531)}};
    } else if constexpr (C == 3) {
        const u32 early = __byte_perm(w[0], w[1], 0x4130), late = __byte_perm(w[1], w[2], 0x6352);
        return {{__byte_perm(early, late, 0x5410), __byte_perm(early, late, 0x7632),
                 __byte_perm(__byte_perm(w[0], w[1], 0x0052), w[2], 0x7410)}};
    } else {
        return transpose_bytes(w[0], w[1], w[2], w[3]);
    }
}

// Reads the 4×4 pixels whose corner is (y, x): patch[c].at[r] holds channel c of row r, leftmost
// pixel in the lowest byte. Pixels outside the image repeat its edge. All of a patch's loads are
// issued before any is used, which is what keeps the memory busy.
template <int C>
INLINE void load_patch(const u8* image, i64 pitch, int height, int width, int y, int x,
                       Words (&patch)[C]) {
    const u8* rows[4];
#pragma unroll
    for (int r = 0; r < 4; ++r) rows[r] = image + min(max(y + r, 0), height - 1) * pitch;

    const i64 offset = (i64)x * C;
    u32 words[4][C];
    if (x >= 0 && x + 4 <= width && (((u64)image + offset) | pitch) % 4 == 0) {
#pragma unroll
        for (int r = 0; r < 4; ++r)
#pragma unroll
            for (int k = 0; k < C; ++k) words[r][k] = ((const u32*)(rows[r] + offset))[k];
    } else if (x >= 4 && x + 8 <= width) {
        // The aligned words around the pixels lie inside the row, so they are safe to read.
#pragma unroll
        for (int r = 0; r < 4; ++r) {
            const u32 skew = (u64)(rows[r] + offset) % 4;
            const u32* around = (const u32*)(rows[r] + offset - skew);
#pragma unroll
            for (int k = 0; k < C; ++k)
                words[r][k] = __funnelshift_r(around[k], around[k + 1], 8 * skew);
        }
    } else {
#pragma unroll
        for (int r = 0; r < 4; ++r) {
#pragma unroll
            for (int k = 0; k < C; ++k) words[r][k] = 0;
#pragma unroll
            for (int b = 0; b < 4 * C; ++b) {
                const u32 value = rows[r][min(max(x + b / C, 0), width - 1) * C + b % C];
                words[r][b / 4] |= value << 8 * (b % 4);
            }
        }
    }

#pragma unroll
    for (int r = 0; r < 4; ++r) {
        const Words channels = split_channels<C>(words[r]);
#pragma unroll
        for (int c = 0; c < C; ++c) patch[c].at[r] = channels.at[c];
    }
}
