/* graphrun's implementation of xopenme.h. */
#define _POSIX_C_SOURCE 200809L

#include "xopenme.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct timer {
    struct timespec started;
    double seconds;
};

static struct timer *timers;
static int timer_count;
static char **slots;
static int slot_count;

static void fail(const char *what) {
    fputs("xopenme: ", stderr);
    perror(what);
    exit(EXIT_FAILURE);
}

/* Programs do use more timers and slots than they asked for, so both arrays grow on demand. */
static void *grown(void *items, int *count, int index, size_t size) {
    size_t byte;
    if (index < 0) {
        fprintf(stderr, "xopenme: there is no timer or slot %d\n", index);
        exit(EXIT_FAILURE);
    }
    if (index < *count) return items;
    items = realloc(items, ((size_t)index + 1) * size);
    if (!items) fail("realloc");
    for (byte = *count * size; byte < ((size_t)index + 1) * size; byte++) ((char *)items)[byte] = 0;
    *count = index + 1;
    return items;
}

static struct timer *timer_at(int index) {
    timers = (struct timer *)grown(timers, &timer_count, index, sizeof *timers);
    return &timers[index];
}

static char **slot_at(int index) {
    slots = (char **)grown(slots, &slot_count, index, sizeof *slots);
    return &slots[index];
}

static void fill(int index, const char *format, ...) {
    char **slot = slot_at(index);
    size_t length;
    va_list value;
    FILE *text;
    free(*slot);
    text = open_memstream(slot, &length);
    if (!text) fail("open_memstream");
    va_start(value, format);
    vfprintf(text, format, value);
    va_end(value);
    if (fclose(text)) fail(format);
}

void xopenme_init(int timers_wanted, int variables) {
    xopenme_finish();
    if (timers_wanted > 0) timer_at(timers_wanted - 1);
    if (variables > 0) slot_at(variables - 1);
}

void xopenme_clock_start(int timer) { clock_gettime(CLOCK_MONOTONIC, &timer_at(timer)->started); }

void xopenme_clock_end(int index) {
    struct timespec now;
    struct timer *timer;
    clock_gettime(CLOCK_MONOTONIC, &now);
    timer = timer_at(index);
    timer->seconds = (double)(now.tv_sec - timer->started.tv_sec) +
                     (double)(now.tv_nsec - timer->started.tv_nsec) * 1e-9;
}

double xopenme_get_timer(int timer) { return timer_at(timer)->seconds; }

void xopenme_add_var_i(int slot, const char *format, int value) { fill(slot, format, value); }
void xopenme_add_var_f(int slot, const char *format, float value) { fill(slot, format, value); }
void xopenme_add_var_d(int slot, const char *format, double value) { fill(slot, format, value); }
void xopenme_add_var_s(int slot, const char *format, const void *value) { fill(slot, format, value); }

void xopenme_dump_memory(const char *path, const void *data, long bytes) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, (size_t)bytes, file) != (size_t)bytes || fclose(file)) fail(path);
}

void xopenme_dump_state(void) {
    const char *path = getenv("XOPENME_TIME_FILE");
    const char *separator = "";
    FILE *file;
    int i;
    if (!path || !*path) path = "tmp-ck-timer.json";
    file = fopen(path, "w");
    if (!file) fail(path);
    fputs("{", file);
    if (timer_count > 0) {
        fprintf(file, "\n  \"execution_time\": %.9f", timers[0].seconds);
        separator = ",";
    }
    for (i = 0; i < timer_count; i++)
        fprintf(file, ",\n  \"execution_time_kernel_%d\": %.9f", i, timers[i].seconds);
    if (slot_count > 0) {
        fprintf(file, "%s\n  \"run_time_state\": {", separator);
        separator = "";
        for (i = 0; i < slot_count; i++) {
            if (!slots[i] || !*slots[i]) continue;
            fprintf(file, "%s\n    %s", separator, slots[i]);
            separator = ",";
        }
        fputs("\n  }", file);
    }
    fputs("\n}\n", file);
    if (fclose(file)) fail(path);
}

void xopenme_finish(void) {
    while (slot_count > 0) free(slots[--slot_count]);
    free(slots);
    free(timers);
    slots = NULL;
    timers = NULL;
    timer_count = 0;
}
