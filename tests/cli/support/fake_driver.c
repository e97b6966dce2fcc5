/* An OpenCL loader that passes every call on to the real one, but misbehaves as variables ask:
 *
 *   OCL_FAKE_LOG     a file that gets a line when it is loaded, and the text of every program
 *   OCL_FAKE_DRIVER  the driver's version
 *   OCL_FAKE_REFUSE  refuse every binary
 *   OCL_FAKE_SWAP    a file to which FILE.next is renamed just before a build
 *   OCL_FAKE_TIMER   a launch of 1 work-item takes no time, of 2 ends before it starts, of N takes N ns
 *   OCL_FAKE_NANOSECONDS  the time that every launch is said to take
 *   OCL_FAKE_LARGEST      the bytes in the largest buffer
 *   OCL_FAKE_PAUSE        the seconds for which the process is stopped during its first launch
 *   OCL_FAKE_BUILD_LOG    the log of every build
 *   OCL_FAKE_AMD_BOARD    the board's name, with AMD's extension and a work-group limit of 8192
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DRIVER_VERSION = 0x102D, COMMAND_START = 0x1282, INVALID_BINARY = -42 };
enum { MAX_MEM_ALLOC_SIZE = 0x1010, INVALID_BUFFER_SIZE = -61, BUILD_LOG = 0x1183 };
enum { EXTENSIONS = 0x1030, MAX_WORK_GROUP_SIZE_AMD = 0x4031, BOARD_NAME_AMD = 0x4038 };

#define REAL(name) ((__typeof__(&name))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))

static size_t last_items;

static void note(const char *text, size_t length) {
    FILE *log = getenv("OCL_FAKE_LOG") ? fopen(getenv("OCL_FAKE_LOG"), "a") : NULL;
    if (log) {
        fwrite(text, 1, length, log);
        fclose(log);
    }
}

__attribute__((constructor)) static void loaded(void) { note("loaded\n", 7); }

static int answer(const char *text, size_t size, void *value, size_t *needed) {
    if (needed) *needed = strlen(text) + 1;
    if (value) snprintf(value, size, "%s", text);
    return 0;
}

int clGetProgramBuildInfo(void *program, void *device, unsigned what, size_t size, void *value,
                          size_t *needed) {
    const char *log = getenv("OCL_FAKE_BUILD_LOG");
    if (what == BUILD_LOG && log) return answer(log, size, value, needed);
    return REAL(clGetProgramBuildInfo)(program, device, what, size, value, needed);
}

int clGetDeviceInfo(void *device, unsigned what, size_t size, void *value, size_t *needed) {
    const char *version = getenv("OCL_FAKE_DRIVER"), *largest = getenv("OCL_FAKE_LARGEST");
    if (what == MAX_MEM_ALLOC_SIZE && largest && value) {
        *(uint64_t *)value = atoll(largest);
        return 0;
    }
    const char *board = getenv("OCL_FAKE_AMD_BOARD");
    if (board && what == BOARD_NAME_AMD) return answer(board, size, value, needed);
    if (board && what == EXTENSIONS)
        return answer("cl_amd_device_attribute_query", size, value, needed);
    if (board && what == MAX_WORK_GROUP_SIZE_AMD) {
        if (needed) *needed = sizeof(size_t);
        if (value) *(size_t *)value = 8192;
        return 0;
    }
    if (version && what == DRIVER_VERSION) return answer(version, size, value, needed);
    return REAL(clGetDeviceInfo)(device, what, size, value, needed);
}

void *clCreateProgramWithSource(void *context, unsigned count, const char **texts,
                                const size_t *lengths, int *error) {
    const char *swapped = getenv("OCL_FAKE_SWAP");
    char next[4096];
    if (swapped && snprintf(next, sizeof next, "%s.next", swapped) > 0) rename(next, swapped);
    note(texts[0], lengths ? lengths[0] : strlen(texts[0]));
    return REAL(clCreateProgramWithSource)(context, count, texts, lengths, error);
}

void *clCreateProgramWithBinary(void *context, unsigned count, void **devices, const size_t *lengths,
                                const unsigned char **binaries, int *statuses, int *error) {
    if (!getenv("OCL_FAKE_REFUSE"))
        return REAL(clCreateProgramWithBinary)(context, count, devices, lengths, binaries, statuses, error);
    *error = INVALID_BINARY;
    return NULL;
}

int clEnqueueNDRangeKernel(void *queue, void *kernel, unsigned axes, const size_t *offset,
                           const size_t *global, const size_t *local, unsigned waits, void **list,
                           void **event) {
    last_items = global[0];
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, global, local, waits, list, event);
}

int clGetEventProfilingInfo(void *event, unsigned what, size_t size, void *value, size_t *needed) {
    int status = REAL(clGetEventProfilingInfo)(event, what, size, value, needed);
    if (getenv("OCL_FAKE_TIMER") && value) {
        int64_t taken = last_items == 1 ? 0 : last_items == 2 ? -5 : (int64_t)last_items;
        *(uint64_t *)value = 1000000 + (what == COMMAND_START ? 0 : taken);
    }
    const char *always = getenv("OCL_FAKE_NANOSECONDS");
    if (always && value) *(uint64_t *)value = 1000000 + (what == COMMAND_START ? 0 : atoll(always));
    return status;
}

void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *host, int *error) {
    const char *largest = getenv("OCL_FAKE_LARGEST");
    if (!largest || size <= (size_t)atoll(largest))
        return REAL(clCreateBuffer)(context, flags, size, host, error);
    *error = INVALID_BUFFER_SIZE;
    return NULL;
}

int clWaitForEvents(unsigned count, void **events) {
    static int has_paused;
    int status = REAL(clWaitForEvents)(count, events);
    if (getenv("OCL_FAKE_PAUSE") && !has_paused++) {
        int seconds = atoi(getenv("OCL_FAKE_PAUSE"));
        /* The short sleeps let graphrun's watchdog look at the launch before and after the pause. */
        usleep(200000);
        if (fork() == 0) {
            kill(getppid(), SIGSTOP);
            sleep(seconds);
            kill(getppid(), SIGCONT);
            _exit(0);
        }
        wait(NULL);
        note("resumed\n", 8);
        usleep(200000);
    }
    return status;
}
