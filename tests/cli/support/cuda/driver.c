// A test double for NVIDIA's driver. It has one imaginary Hopper card whose memory is the host's.
//
// It cannot run machine code. A test kernel holds the text "stand-in N", and a launch of it does on
// the host what tests/cli/support/cuda/twice.cu does with MODE == N. Any other kernel does nothing.
//
// A test changes the machine by writing a number to a file in the folder that STAND_IN names.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { RIGHT, WRONG, OVERRUN, HANG, WILD_ADDRESS, CANARY, OTHER };
enum { INVALID_VALUE = 1, ILLEGAL_ADDRESS = 700 };
typedef struct { unsigned grid[3], block[3], shared; } Config;
typedef struct { int mode, other, canary; float factor; } Module;

// An illegal address ruins the context, so that every later call fails.
static int state, hangs;
static int wait_for_device(void) { while (hangs) pause(); return state; }

// The number in the file of this name, or else the usual one.
static int setting(const char *name, int usual) {
    char path[4096];
    if (!getenv("STAND_IN")) return usual;
    snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN"), name);
    FILE *file = fopen(path, "r");
    if (file) fscanf(file, "%d", &usual), fclose(file);
    return usual;
}
// A function fails with the status in the file of its name.
#define MAY_FAIL if (setting(__func__, 0)) return setting(__func__, 0)

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuGetErrorName(int error, const char **name) {
    *name = error == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_INVALID_VALUE";
    return error == ILLEGAL_ADDRESS || error == INVALID_VALUE ? 0 : INVALID_VALUE;
}
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGetName(char *name, int size, int device) {
    strcpy(name, setting("card", 0) ? "Another stand-in" : "Stand-in for a GPU");
    return 0;
}
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, 7 + setting("card", 0), 16); return 0; }
int cuDeviceTotalMem_v2(uint64_t *bytes, int device) { *bytes = 1ull << 32; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    static const int values[128] = {
        [1] = 1024, [2] = 1024, [3] = 1024, [4] = 64, [16] = 2, [38] = 1 << 20, [39] = 2048, [75] = 9, [97] = 232448};
    *value = attribute == 75 ? setting("major", 9) : values[attribute];
    return 0;
}
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &state; return 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return 0; }
static __thread void *contexts[8];
static __thread int depth;
int cuCtxSetCurrent(void *context) { contexts[depth] = context; return 0; }
int cuCtxGetCurrent(void **context) { *context = contexts[depth]; return 0; }
int cuCtxPushCurrent_v2(void *context) { contexts[++depth] = context; return 0; }
int cuCtxPopCurrent_v2(void **context) { *context = contexts[depth--]; return 0; }
int cuCtxGetDevice(int *device) { *device = 0; return 0; }
int cuStreamGetCtx(void *stream, void **context) { return cuCtxGetCurrent(context); }
int cuCtxSynchronize(void) { return wait_for_device(); }

int cuModuleLoadData(Module **module, const char *elf) {
    const char *marker = *elf == 0x7f ? memmem(elf, *(const uint64_t *)(elf + 0x28), "stand-in ", 9) : NULL;
    *module = malloc(sizeof **module);
    **module = (Module){marker ? marker[9] - '0' : OTHER, OTHER, CANARY, 0};
    return state;
}
int cuModuleUnload(Module *module) { free(module); return 0; }
int cuModuleGetFunction(int **function, Module *module, const char *name) {
    MAY_FAIL;
    *function = strstr(name, "twice") ? &module->mode : strstr(name, "canary") ? &module->canary : &module->other;
    return state;
}
int cuModuleGetGlobal_v2(float **address, size_t *size, Module *module, const char *name) {
    MAY_FAIL;
    *address = &module->factor;
    *size = sizeof module->factor;
    return state;
}
int cuFuncSetAttribute(void *function, int attribute, int value) { return state; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void *function, int threads, size_t shared) {
    MAY_FAIL;
    *blocks = 1024 / threads;
    return state;
}

int cuMemAlloc_v2(void **address, size_t size) { *address = malloc(size); return state; }
int cuMemFree_v2(void *address) { free(address); return 0; }
int cuMemcpyHtoD_v2(void *to, const void *from, size_t size) { memcpy(to, from, size); return wait_for_device(); }
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size) { memcpy(to, from, size); return wait_for_device(); }
int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t size, void *stream) { memcpy(to, from, size); return state; }
#define FILL(name, type) \
    int name(type *to, type value, size_t count, void *stream) { while (count--) to[count] = value; return state; }
FILL(cuMemsetD8Async, uint8_t)
FILL(cuMemsetD16Async, uint16_t)
FILL(cuMemsetD32Async, uint32_t)
int cuTensorMapEncodeTiled(void) { return state; }

int cuLaunchKernelEx(const Config *config, int *function, void **arguments, void *extra) {
    if (*function == CANARY) **(float **)arguments[0] = 1;
    if (*function >= CANARY) return state;
    MAY_FAIL;
    if (setting("launch_ms", 0)) usleep(1000 * setting("launch_ms", 0));
    const float *x = *(float **)arguments[0], factor = ((Module *)function)->factor;
    float *y = *(float **)arguments[1];
    size_t count = config->grid[0] * config->block[0];
    for (size_t i = 0; i < count; i++) y[i] = factor * x[i] + (*function == WRONG);
    if (*function == OVERRUN) y[count] = 0;
    hangs = *function == HANG;
    if (*function != WILD_ADDRESS) return state;
    state = setting("crash", ILLEGAL_ADDRESS);
    return 0;
}

int cuEventCreate(double **event, unsigned flags) { *event = malloc(sizeof **event); return state; }
int cuEventRecord(double *event, void *stream) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *event = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    return state;
}
int cuEventSynchronize(double *event) { return wait_for_device(); }
int cuEventElapsedTime(float *ms, double *start, double *end) { MAY_FAIL; *ms = *end - *start; return state; }
int cuEventDestroy_v2(double *event) { free(event); return 0; }
