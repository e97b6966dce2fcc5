// How one operand of GEMM travels from global memory into slabs.
//
// Included once for A and once for B: OF(NAME) and of(name) append the operand's letter. Both are
// seen alike here, as rows (along M or N) by K.

#define ROWS_A MACRO_M
#define ROWS_B MACRO_N
#define ROWS OF(ROWS)

INLINE Source of(open)(const __global Operand *matrix, long down, long across, int row, int rows,
                       Tile tile) {
#if OF(PACK)
    // `down` is the length of a padded row, so this finds the panel that starts at `row`.
    const Source source = {matrix + row * down + (long)tile.start * ROWS, 1, ROWS, ROWS, tile.depth};
#else
    const Source source = {matrix + row * down + tile.start * across, down, across, rows - row,
                           tile.depth};
#endif
    return source;
}

#if !DIRECT
// In global memory a slab is LINES lines of RUN neighbours, which are moved in chunks of WIDTH.
#define LENGTHWISE OF(BY_K)
#define RUN (LENGTHWISE ? DEPTH : ROWS)
#define LINES (LENGTHWISE ? ROWS : DEPTH)
#define TURNED (LENGTHWISE && !TENSOR) // a chunk's elements are not neighbours in local memory
#define WIDEST (!STAGES && !TENSOR ? LOAD : TURNED ? 1 : LOAD * INPUT_BITS > 128 ? 128 / INPUT_BITS : LOAD)
#define FITS(width) (WIDEST >= width && RUN % width == 0 && (!STAGES || OF(PAD) % width == 0))
#if FITS(8)
#define WIDTH 8
#elif FITS(4)
#define WIDTH 4
#elif FITS(2)
#define WIDTH 2
#else
#define WIDTH 1
#endif
#define CHUNKS (ROWS * DEPTH / WIDTH)
#define PASSES CEIL_DIV(CHUNKS, ITEMS)

// Chunks are dealt out strip by strip. Narrow strips spread turned chunks over the banks.
#define STRIP (TURNED && RUN % 8 == 0 ? 8 : RUN)
#define ABREAST (STRIP / WIDTH)

typedef struct { LANES_OF(STAGED, WIDTH) chunks[PASSES]; } of(Fetched);

// The row and K of a chunk's first element.
INLINE int2 of(chunk)(uint index) {
    const uint strip = STRIP == RUN ? 0 : index / (ABREAST * LINES);
    const int line = index / ABREAST - strip * LINES, at = strip * STRIP + index % ABREAST * WIDTH;
    return LENGTHWISE ? (int2)(line, at) : (int2)(at, line);
}

// How far the chunk of a later pass lies from the work-item's first: if possible, as a constant.
INLINE int2 of(hop)(int pass) {
    const uint item = get_local_id(0), per_strip = ABREAST * LINES;
    if (ITEMS % ABREAST == 0 && (STRIP == RUN || per_strip % ITEMS == 0 || ITEMS % per_strip == 0))
        return of(chunk)(pass * ITEMS);
    return of(chunk)(item + pass * ITEMS) - of(chunk)(item);
}

#define EACH_PASS(loop)                            \
    loop for (int pass = 0; pass < PASSES; pass++) \
        if ((pass + 1) * ITEMS <= CHUNKS || pass * ITEMS + get_local_id(0) < CHUNKS)
#define OWN_CHUNK of(chunk)(get_local_id(0))
#define LANE(lane) (LENGTHWISE ? (int2)(0, lane) : (int2)(lane, 0))

// Moves a source from the slab's corner to the work-item's first chunk.
INLINE void of(enter)(Source *from) {
    const long along = LENGTHWISE ? from->across : from->down;
    const long between = LENGTHWISE ? from->down : from->across;
    from->aligned = along == 1 && between % WIDTH == 0 && IS_ALIGNED(from->at, WIDTH * sizeof(Operand));
    from->at += OWN_CHUNK.x * from->down + OWN_CHUNK.y * from->across;
}

// Whether the loop over whole slabs can move this operand.
INLINE bool of(is_whole)(const Source *from) {
    return OF(TEST) || ((EDGE == 0 || from->rows >= ROWS) && from->aligned);
}

INLINE long of(distance)(const Source *from, int2 hop, bool whole) {
    return hop.x * (whole && !LENGTHWISE ? 1 : from->down) + hop.y * (whole && LENGTHWISE ? 1 : from->across);
}

INLINE bool of(holds)(const Source *from, int2 at) {
    return (EDGE == 0 || at.x < from->rows) && (LOOP_TAIL ? at.y : 0) < from->depth;
}

// The element that lies `hop` from the work-item's first, or zero outside the matrix.
INLINE Staged of(element)(const Source *from, int2 hop) {
    return of(holds)(from, OWN_CHUNK + hop) ? LOAD_OPERAND(1, from->at + of(distance)(from, hop, false)) : 0;
}

INLINE void of(step)(Source *from, bool whole) {
    from->depth -= DEPTH;
    from->at += whole && from->depth <= 0 ? 0 : of(distance)(from, (int2)(0, DEPTH), whole);
}

// Reads the next slab into registers.
INLINE void of(fetch)(of(Fetched) *to, Source *from, bool whole) {
    whole = whole && !OF(TEST);
    if (whole) {
        EACH_PASS(HOT_LOOP)
            to->chunks[pass].all = LOAD_OPERAND(WIDTH, from->at + of(distance)(from, of(hop)(pass), true));
    } else {
        EACH_PASS(HOT_LOOP) HOT_LOOP for (int lane = 0; lane < WIDTH; lane++)
            to->chunks[pass].at[lane] = of(element)(from, of(hop)(pass) + LANE(lane));
    }
    of(step)(from, whole);
}

INLINE void of(stash)(const of(Fetched) *from, __local Staged *slab) {
    EACH_PASS(HOT_LOOP) {
        __local Staged *to = place(slab, OWN_CHUNK, of(hop)(pass), OF(LAYOUT));
        if (UNROLL && !TURNED && OF(PAD) % WIDTH == 0)
            *(__local VECTOR_OF(STAGED, WIDTH) *)to = from->chunks[pass].all;
        else HOT_LOOP for (int lane = 0; lane < WIDTH; lane++)
            to[lane * (TURNED ? ROWS + OF(PAD) : 1)] = from->chunks[pass].at[lane];
    }
}

#if STAGES
// Starts to copy the next slab. Only chunks that are cut off or unaligned go through registers.
INLINE void of(copy)(Source *from, __local Staged *slab, bool whole) {
    whole = whole && !OF(TEST);
    if (whole) {
        EACH_PASS(UNROLLED)
            start_copying(place(slab, OWN_CHUNK, of(hop)(pass), OF(LAYOUT)),
                          from->at + of(distance)(from, of(hop)(pass), true), WIDTH * sizeof(Staged));
    } else if (from->depth > 0) {
        EACH_PASS(UNROLL_BY(1)) {
            const int2 hop = of(hop)(pass);
            __local Staged *to = place(slab, OWN_CHUNK, hop, OF(LAYOUT));
            if (from->aligned && of(holds)(from, OWN_CHUNK + hop + LANE(WIDTH - 1)))
                start_copying(to, from->at + of(distance)(from, hop, false), WIDTH * sizeof(Staged));
            else UNROLLED for (int lane = 0; lane < WIDTH; lane++)
                to[lane] = of(element)(from, hop + LANE(lane));
        }
    }
    of(step)(from, whole);
}
#endif

#undef LENGTHWISE
#undef RUN
#undef LINES
#undef TURNED
#undef WIDEST
#undef FITS
#undef WIDTH
#undef CHUNKS
#undef PASSES
#undef STRIP
#undef ABREAST
#undef EACH_PASS
#undef OWN_CHUNK
#undef LANE
#endif

#undef ROWS
#undef OF
#undef of
