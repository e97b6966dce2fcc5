/* Timers and result variables for CK programs, compatible with xOpenME. */
#ifndef GRAPHRUN_XOPENME_H
#define GRAPHRUN_XOPENME_H

#ifdef __cplusplus
extern "C" {
#endif

/* Makes `timers` timers, all zero, and `variables` empty slots. */
void xopenme_init(int timers, int variables);

/* A timer holds the wall-clock seconds of its last interval. */
void xopenme_clock_start(int timer);
void xopenme_clock_end(int timer);
double xopenme_get_timer(int timer);

/* Fills a slot with one JSON member, which `format` prints: "\"n\":%d". */
void xopenme_add_var_i(int slot, const char *format, int value);
void xopenme_add_var_f(int slot, const char *format, float value);
void xopenme_add_var_d(int slot, const char *format, double value);
void xopenme_add_var_s(int slot, const char *format, const void *value);

/* Writes raw bytes to a file. */
void xopenme_dump_memory(const char *path, const void *data, long bytes);

/* Writes timers and slots to $XOPENME_TIME_FILE, or else to tmp-ck-timer.json. */
void xopenme_dump_state(void);

/* Frees the timers and slots. */
void xopenme_finish(void);

#ifdef __cplusplus
}
#endif

#endif
