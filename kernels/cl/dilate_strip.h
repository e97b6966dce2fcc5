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

#define write_strip store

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

typedef LANES_OF(uint, COUNT) Words;
typedef struct { uint even[COUNT], odd[COUNT]; } Strip;
typedef struct { uint at[COUNT + 2 * HALO]; } Window;

INLINE uint max_of_halves(uint a, uint b) {
#if WORDS == 2
    uint greater;
    __asm__("max.u16x2 %0, %1, %2;" : "=r"(greater) : "r"(a), "r"(b));
    return greater;
#else
    return as_uint(max(as_ushort2(a), as_ushort2(b)));
#endif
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

// The four pixels from `x` on, counted from the strip's first.
INLINE uint word_at(const Window *window, int x) {
    const int index = (x + 4 * HALO) / 4, bits = (x + 4 * HALO) % 4 * 8;
    return bits ? window->at[index] >> bits | window->at[index + 1] << (32 - bits) : window->at[index];
}

INLINE Strip shifted(const Window *window, int dx) {
    Strip strip;
    UNROLLED for (int i = 0; i < COUNT; i++) {
        strip.even[i] = word_at(window, 4 * i + dx - 1);
        strip.odd[i] = word_at(window, 4 * i + dx);
    }
    return strip;
}

INLINE void read_window(Window *to, const __global uchar *row, int x, int width, bool inside) {
    if (width % VECTOR == 0) {
        const __global uint *words = (const __global uint *)(row + x);
        const Words own = {inside ? *(const __global VECTOR_OF(uint, COUNT) *)words : 0};
        UNROLLED for (int i = 0; i < COUNT; i++) to->at[HALO + i] = own.at[i];
        UNROLLED for (int i = 0; i < HALO; i++) {
            to->at[HALO - 1 - i] = inside && x > 4 * i ? words[-1 - i] : 0;
            to->at[HALO + COUNT + i] = inside && x + VECTOR + 4 * i < width ? words[COUNT + i] : 0;
        }
        return;
    }
    UNROLLED for (int i = 0; i < COUNT + 2 * HALO; i++) to->at[i] = 0;
    UNROLLED for (int i = -RADIUS; i < VECTOR + RADIUS; i++) {
        const uint pixel = inside && x + i >= 0 && x + i < width ? row[x + i] : 0;
        to->at[(i + 4 * HALO) / 4] |= pixel << (i + 4 * HALO) % 4 * 8;
    }
}

INLINE void write_strip(Strip strip, __global uchar *row, int x, int width) {
    Words words;
    UNROLLED for (int i = 0; i < COUNT; i++)
        words.at[i] = (strip.odd[i] & 0xff00ff00) | (strip.even[i] >> 8 & 0x00ff00ff);
    if (width % VECTOR == 0) {
        *(__global VECTOR_OF(uint, COUNT) *)(row + x) = words.all;
        return;
    }
    UNROLLED for (int i = 0; i < VECTOR; i++) if (x + i < width) row[x + i] = words.at[i / 4] >> i % 4 * 8;
}
#endif
