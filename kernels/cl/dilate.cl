// Dilation of an 8-bit grey image: each pixel becomes the maximum under a structuring element
// centred on it. Pixels outside the image do not count.
//
// Each row of the element is one centred run. For a small element, a work-item slides down a strip
// of the image, reading each row once and keeping the unfinished results in registers. For a large
// one, tables hold the maxima of all runs of 1, 2, 4... pixels, and any run is two look-ups.

// The problem's kind.
#ifndef SHAPE
#define SHAPE 0 // 0 ellipse, 1 cross, 2 rectangle
#endif
#ifndef RADIUS
#define RADIUS 2 // half the element's size, rounded down; with TABLES it is an argument
#endif

#ifndef WG_X
#define WG_X 32 // work-items of a group along a row
#endif
#ifndef WG_Y
#define WG_Y 2 // and down the image
#endif
#ifndef VECTOR
#define VECTOR 16 // adjacent pixels of a work-item
#endif
#ifndef TABLES
#define TABLES 0 // 1: use tables, on which the parameters below have no bearing
#endif
#ifndef ROWS
#define ROWS 16 // rows that a work-item writes
#endif
#ifndef BATCH
#define BATCH 1 // rows that it reads before it uses any; 0 is all of its strip
#endif
#ifndef AHEAD
#define AHEAD 0 // with WORDS, a batch this many rows after the next one is fetched into the cache
#endif
#ifndef WORDS
#define WORDS 0 // 0 compares bytes; 1 pairs of pixels in 32-bit words; 2 those with Hopper's instruction
#endif
#ifndef REALIGN
#define REALIGN 0 // 1: with WORDS, rows may start at any address; 0 needs VECTOR to divide the width
#endif

#include "vector.h"

typedef VECTOR_OF(uchar, VECTOR) Pixels;
typedef LANES_OF(uchar, VECTOR) Lanes;

// Whether the element covers a point. The ellipse's half widths are rounded to the nearest pixel.
INLINE bool covers(long radius, long dx, long dy) {
    if (SHAPE == 0) return dx == 0 || dx * (dx - 1) < radius * radius - dy * dy;
    return SHAPE == 2 || dx == 0 || dy == 0;
}

// The first pixel and the row or strip of a work-item. Groups run along a row first.
INLINE int2 own_place(int width) {
    const uint abreast = CEIL_DIV(width, WG_X * VECTOR), group = get_group_id(0), item = get_local_id(0);
    return (int2)((group % abreast * WG_X + item % WG_X) * VECTOR, group / abreast * WG_Y + item / WG_X);
}

// Reads pixels, with zeros beyond both ends of the row.
INLINE Pixels load(const __global uchar *row, int x, int width) {
    if (x >= 0 && x + VECTOR <= width) return VLOAD(VECTOR, row + x);
    Lanes read;
    for (int i = 0; i < VECTOR; i++) read.at[i] = x + i >= 0 && x + i < width ? row[x + i] : 0;
    return read.all;
}

INLINE void store(Pixels pixels, __global uchar *row, int x, int width) {
    const Lanes written = {pixels};
    if (x + VECTOR <= width) VSTORE(VECTOR, pixels, row + x);
    else for (int i = 0; x + i < width; i++) row[x + i] = written.at[i];
}

#define GROUP __attribute__((reqd_work_group_size(WG_X * WG_Y, 1, 1)))

#if TABLES
// Fills one table, whose rows start `margin` pixels left of the image's. Entry x of table n is the
// maximum of the 2^n pixels from x on.
__kernel GROUP void dilate_table(int width, int height, int margin, int pitch, int level,
                                 const __global uchar *image, __global uchar *tables) {
    const int2 own = own_place(pitch);
    if (own.x >= pitch || own.y >= height) return;
    __global uchar *row = tables + ((long)level * height + own.y) * pitch;
    Pixels maxima;
    if (level == 0) {
        maxima = load(image + (long)own.y * width, own.x - margin, width);
    } else {
        const __global uchar *finer = row - (long)height * pitch;
        maxima = max(load(finer, own.x, pitch), load(finer, own.x + (1 << (level - 1)), pitch));
    }
    store(maxima, row, own.x, pitch);
}

__kernel GROUP void dilate(int width, int height, int margin, int pitch, int radius,
                           const __global uchar *tables, __global uchar *out) {
    const int2 own = own_place(width);
    if (own.x >= width || own.y >= height) return;
    Pixels maxima = 0;
    int reach = margin;
    for (int dy = 0; dy <= min(radius, height - 1); dy++) {
        while (!covers(radius, reach, dy)) reach--;
        const int level = 31 - clz(2 * reach + 1);
        for (int side = dy ? -1 : 1; side <= 1; side += 2) {
            const long y = own.y + (long)side * dy;
            if (y < 0 || y >= height) continue;
            const __global uchar *at = tables + ((long)level * height + y) * pitch + margin + own.x;
            maxima = max(maxima, VLOAD(VECTOR, at - reach));
            maxima = max(maxima, VLOAD(VECTOR, at + reach + 1 - (1 << level)));
        }
    }
    store(maxima, out + (long)own.y * width, own.x, width);
}

#else
#define SIZE (2 * RADIUS + 1)
// The rows that are read together.
#define READS (BATCH ? BATCH : ROWS + 2 * RADIUS)

#include "dilate_strip.h"

// Sets runs[RADIUS + dy] to the maxima under row dy of the element.
INLINE void find_runs(Strip *runs, const Window *window) {
    Strip run = shifted(window, 0);
    UNROLLED for (int dx = 0; dx <= RADIUS; dx++) {
        if (dx > 0) run = brighter(brighter(run, shifted(window, -dx)), shifted(window, dx));
        UNROLLED for (int dy = -RADIUS; dy <= RADIUS; dy++) if (covers(RADIUS, dx, dy)) runs[RADIUS + dy] = run;
    }
}

// Takes in the next row. After row y, pending[i] is the maximum so far for row y - RADIUS + i.
INLINE void add_row(Strip *pending, const Window *window) {
    Strip runs[SIZE];
    find_runs(runs, window);
    UNROLLED for (int i = 0; i < SIZE; i++) pending[i] = i + 1 < SIZE ? brighter(pending[i + 1], runs[i]) : runs[i];
}

// Takes in two rows, and returns the result that the first one finishes. This needs half as many
// instructions where a maximum can have three inputs.
INLINE Strip add_two_rows(Strip *pending, const Window *windows) {
    Strip upper[SIZE], lower[SIZE];
    find_runs(upper, &windows[0]);
    find_runs(lower, &windows[1]);
    const Strip finished = SIZE > 1 ? brighter(pending[1 % SIZE], upper[0]) : upper[0];
    UNROLLED for (int i = 0; i < SIZE; i++) {
        if (i + 2 < SIZE) pending[i] = brighter(brighter(pending[i + 2], upper[i + 1]), lower[i]);
        else pending[i] = i + 1 < SIZE ? brighter(upper[i + 1], lower[i]) : lower[i];
    }
    return finished;
}

#if WORDS == 0
__kernel GROUP void dilate(int width, int height, const __global uchar *restrict image,
                           __global uchar *restrict out) {
    const int2 own = own_place(width);
    if (own.x >= width || (long)own.y * ROWS >= height) return;
    const int top = own.y * ROWS, bottom = min(top + ROWS, height);

    Strip pending[SIZE];
    UNROLLED for (int i = 0; i < SIZE; i++) pending[i] = no_pixels();
    for (int first = top - RADIUS; first < bottom + RADIUS; first += READS) {
        Window windows[READS];
        UNROLLED for (int i = 0; i < READS; i++) {
            const int y = first + i;
            const bool inside = y >= 0 && y < min(height, bottom + RADIUS);
            read_window(&windows[i], image + (long)y * width, own.x, width, inside);
        }
        UNROLLED for (int i = 0; i < READS; i++) {
            add_row(pending, &windows[i]);
            const int y = first + i - RADIUS;
            if (y >= top && y < bottom) store(pending[0], out + (long)y * width, own.x, width);
        }
    }
}

#else
// The start of row `read` of those that the strip from `top` needs. The nearest row stands in for one
// outside the image. That adds no pixel to any maximum, because the element's runs never grow away
// from its centre.
INLINE long row_start(int top, int read, int width, int height) {
    return (long)clamp(top + read - RADIUS, 0, min(height, top + ROWS + RADIUS) - 1) * width;
}

// A GPU needs many loads in flight, so no test comes between one row's loads and the next's. The
// loop above is faster on a CPU.
__kernel GROUP void dilate(int width, int height, const __global uchar *restrict image,
                           __global uchar *restrict out) {
    const int2 own = own_place(width);
    const int top = own.y * ROWS, rows = min(ROWS, height - top);
    const int strip = (uint)get_local_id(0) / WG_X;
#if REALIGN
    __local Line lines[WG_Y][LINES];
#else
    if (own.x >= width || rows <= 0) return;
#endif
    // All work-items must reach the same barriers, so they go on as long as the group's first strip.
    const int reads = (REALIGN ? min(ROWS, height - top + strip * ROWS) : rows) + 2 * RADIUS;

    Strip pending[SIZE];
    UNROLLED for (int i = 0; i < SIZE; i++) pending[i] = no_pixels();
    int first = 0;
    do {
        long starts[READS];
        UNROLLED for (int i = 0; i < READS; i++) starts[i] = row_start(top, first + i, width, height);
        Window windows[READS];
#if REALIGN
        read_windows(windows, image, starts, own.x, width, height);
#else
        UNROLLED for (int i = 0; i < READS; i++) read_window(&windows[i], image + starts[i], own.x, width);
#endif
        if (AHEAD) UNROLLED for (int i = 0; i < READS; i++)
            fetch_early(image + row_start(top, first + READS + AHEAD + i, width, height) + min(own.x, width - 1));
        Words results[READS];
        UNROLLED for (int i = 0; i < READS; i += 2) {
            const int last = i + 1 < READS ? i + 1 : i;
            if (last > i) results[i] = merged(add_two_rows(pending, &windows[i]));
            else add_row(pending, &windows[i]);
            results[last] = merged(pending[0]);
        }
        UNROLLED for (int i = 0; i < READS; i++) {
            const int row = first + i - 2 * RADIUS;
            if (row < 0) continue;
#if REALIGN
            stage_words(results[i], &lines[strip][BATCH ? i : row]);
#else
            if (row < rows) write_words(results[i], out + (long)(top + row) * width + own.x);
#endif
        }
#if REALIGN
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED for (int i = 0; i < LINES; i++) {
            const int row = BATCH ? first + i - 2 * RADIUS : i;
            if (row >= 0 && row < rows) write_line(&lines[strip][i], out, (long)(top + row) * width, own.x, width);
        }
        if (BATCH) barrier(CLK_LOCAL_MEM_FENCE);
#endif
        first += READS;
    } while (BATCH && first < reads);
}
#endif
#endif
