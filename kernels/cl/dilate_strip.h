// Two ways for dilation to hold a work-item's pixels. A Strip is VECTOR of them, and a Window is
// those of one row with RADIUS more on either side.

#if WORDS == 0
// Vectors of bytes, which a CPU loads from any address and compares in one instruction.
typedef Pixels Strip;
typedef struct { Pixels at[2 * RADIUS + 1]; } Window;

INLINE Strip no_pixels(void) { return 0; }
INLINE Strip brighter(Strip a, Strip b) { return max(a, b); }
INLINE Strip shifted(const Window *window, int dx) { return window->at[RADIUS + dx]; }

INLINE void read_window(Window *to, const __global uchar *row, int x, int width, bool inside) {
    if (inside && x >= RADIUS && x + VECTOR + RADIUS <= width) {
        UNROLLED for (int i = 0; i <= 2 * RADIUS; i++) to->at[i] = VLOAD(VECTOR, row + x - RADIUS + i);
        return;
    }
    uchar padded[VECTOR + 2 * RADIUS];
    for (int i = 0, at = x - RADIUS; i < VECTOR + 2 * RADIUS; i++, at++)
        padded[i] = inside && at >= 0 && at < width ? row[at] : 0;
    UNROLLED for (int i = 0; i <= 2 * RADIUS; i++) to->at[i] = VLOAD(VECTOR, padded + i);
}

#else
// Little-endian words, for GPUs, which have no maximum of bytes. The greater of two 16-bit halves
// has the greater upper byte whatever lies below it, so a word carries two pixels without masking.
#if VECTOR == 16
#define COUNT 4
#elif VECTOR == 8
#define COUNT 2
#else
#define COUNT 1
#endif
#define HALO (RADIUS / 4 + 1)
#define SPAN (COUNT + 2 * HALO)

typedef LANES_OF(uint, COUNT) Words;
typedef struct { uint even[COUNT], odd[COUNT]; } Strip;
typedef struct { uint at[SPAN + REALIGN]; } Window;

INLINE uint max_of_halves(uint a, uint b) {
#if WORDS == 2
    uint greater;
    __asm__("max.u16x2 %0, %1, %2;" : "=r"(greater) : "r"(a), "r"(b));
    return greater;
#else
    return as_uint(max(as_ushort2(a), as_ushort2(b)));
#endif
}

// The word that starts `bytes` modulo 4 into a pair of words.
INLINE uint straddling(uint low, uint high, uint bytes) {
#if WORDS == 2
    uint word;
    __asm__("shf.r.wrap.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(8 * bytes));
    return word;
#else
    return upsample(high, low) >> bytes % 4 * 8;
#endif
}

INLINE void fetch_early(const __global uchar *pixel) {
#if WORDS == 2
    __asm__ volatile("prefetch.global.L2 [%0];" : : "l"(pixel));
#else
    prefetch(pixel, 1);
#endif
}

// Puts the upper bytes of the halves back in order.
INLINE Words merged(Strip strip) {
    Words words;
    UNROLLED for (int i = 0; i < COUNT; i++) {
#if WORDS == 2
        __asm__("prmt.b32 %0, %1, %2, 0x7351;" : "=r"(words.at[i]) : "r"(strip.even[i]), "r"(strip.odd[i]));
#else
        words.at[i] = (strip.odd[i] & 0xff00ff00) | (strip.even[i] >> 8 & 0x00ff00ff);
#endif
    }
    return words;
}

INLINE Strip no_pixels(void) {
    const Strip zeros = {{0}, {0}};
    return zeros;
}

INLINE Strip brighter(Strip a, Strip b) {
    UNROLLED for (int i = 0; i < COUNT; i++) {
        a.even[i] = max_of_halves(a.even[i], b.even[i]);
        a.odd[i] = max_of_halves(a.odd[i], b.odd[i]);
    }
    return a;
}

// A word whose upper bytes are the pixels `x + 1` and `x + 3`, counted from the strip's first. A plain
// shift to the left can be a multiplication, which leaves the unit that takes the maxima free.
INLINE uint word_at(const Window *window, int x) {
    const int even = (x + 4 * HALO + 1) & -2, index = even / 4;
    const uint word = even % 4 ? straddling(window->at[index], window->at[index + 1], 2) : window->at[index];
    return x & 1 ? word << 8 : word;
}

INLINE Strip shifted(const Window *window, int dx) {
    Strip strip;
    UNROLLED for (int i = 0; i < COUNT; i++) {
        strip.even[i] = word_at(window, 4 * i + dx - 1);
        strip.odd[i] = word_at(window, 4 * i + dx);
    }
    return strip;
}

#if REALIGN
// A row may start anywhere, but a GPU is fast only at aligned addresses. So a work-item reads the
// aligned words around its window and shifts them, and results change hands in local memory.
#define LINES (BATCH ? BATCH : ROWS)

// One row of a group's results. The spare vector keeps the last work-item's reads inside.
typedef union {
    VECTOR_OF(uint, COUNT) vectors[WG_X + 1];
    uint words[(WG_X + 1) * COUNT];
    uchar pixels[(WG_X + 1) * VECTOR];
} Line;

#define EACH_WORD(count) UNROLLED for (int i = 0; i < READS; i++) UNROLLED for (int j = 0; j < (count); j++)

INLINE void read_windows(Window *to, const __global uchar *image, const long *starts, int x, int width,
                         int height) {
    const __global uint *words = (const __global uint *)image;
    const long size = (long)width * height, whole = size >> 2;
    const int left = x / 4 - HALO;
    if ((starts[0] >> 2) + left >= 0 && (starts[READS - 1] >> 2) + left + SPAN < whole) {
        EACH_WORD(SPAN + 1) to[i].at[j] = words[(starts[i] >> 2) + left + j];
    } else {
        // The image's last pixels may not fill a word. They stand in for all words outside it.
        uint last = 0;
        UNROLLED for (int i = 0; i < 3; i++) last |= i < (size & 3) ? image[4 * whole + i] << 8 * i : 0;
        EACH_WORD(SPAN + 1) {
            const long first = (starts[i] >> 2) + left;
            const int room = clamp(whole - first, 0L, SPAN + 1L);
            to[i].at[j] = left + j >= 0 && j < room ? words[first + j] : last;
        }
    }
    EACH_WORD(SPAN) to[i].at[j] = straddling(to[i].at[j], to[i].at[j + 1], starts[i]);
    // At the ends of a row, the words hold pixels of other rows.
    EACH_WORD(SPAN) {
        const int inside = left + j < 0 ? 0 : clamp(width - 4 * (left + j), 0, 4);
        to[i].at[j] &= (1ul << 8 * inside) - 1;
    }
}

INLINE void stage_words(Words words, __local Line *line) {
    line->vectors[(uint)get_local_id(0) % WG_X] = words.all;
}

// Writes the work-item's share of a line, whose row starts at `start`.
INLINE void write_line(const __local Line *line, __global uchar *out, long start, int x, int width) {
    const int item = (uint)get_local_id(0) % WG_X, left = x - item * VECTOR;
    const int length = min(WG_X * VECTOR, width - left), head = -start & (VECTOR - 1);
    const __local uint *from = line->words + head / 4 + item * COUNT;
    __global uchar *to = out + start + left;
    if (head + (item + 1) * VECTOR <= length) {
        Words words;
        UNROLLED for (int i = 0; i < COUNT; i++) words.at[i] = straddling(from[i], from[i + 1], head);
        *(__global VECTOR_OF(uint, COUNT) *)(to + head + item * VECTOR) = words.all;
    }
    // The pixels before the first aligned vector and after the last go one by one.
    UNROLLED for (int pass = 0; pass < CEIL_DIV(2 * VECTOR, WG_X); pass++) {
        const int i = pass * WG_X + item, at = i < head ? i : i + (max(length - head, 0) & -VECTOR);
        if (i < 2 * VECTOR && at < length) to[at] = line->pixels[at];
    }
}

#else
INLINE void read_window(Window *to, const __global uchar *row, int x, int width) {
    const __global uint *words = (const __global uint *)(row + x);
    const Words own = {*(const __global VECTOR_OF(uint, COUNT) *)words};
    UNROLLED for (int i = 0; i < COUNT; i++) to->at[HALO + i] = own.at[i];
    UNROLLED for (int i = 0; i < HALO; i++) {
        to->at[HALO - 1 - i] = x > 4 * i ? words[-1 - i] : 0;
        to->at[HALO + COUNT + i] = x + VECTOR + 4 * i < width ? words[COUNT + i] : 0;
    }
}

INLINE void write_words(Words words, __global uchar *to) { *(__global VECTOR_OF(uint, COUNT) *)to = words.all; }
#endif
#endif
