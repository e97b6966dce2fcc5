// Times a shipped GEMM's call beside the driver's calls that it makes. It prints the microseconds of
// each, the milliseconds from opening to the first answer, and the number of sources that were compiled.
// With an argument, it hides the device's name, so that the header compiles its sources.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <string.h>
#include <time.h>

enum { SIDE = 72, CALLS = 200, ROUNDS = 200, MOST_CALLS = 256 };

// The driver's calls of one launch sequence. A launch has no argument's index.
static struct {
    cl_kernel kernel;
    int index;
    size_t size, global[3], local[3];
    char value[256];
} calls[MOST_CALLS];
static int call_count, is_recording, source_count, is_disguised;

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    if (is_recording) {
        calls[call_count].kernel = kernel, calls[call_count].index = index, calls[call_count].size = size;
        memcpy(calls[call_count++].value, value, size);
    }
    return clSetKernelArg(kernel, index, size, value);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *global, const size_t *local) {
    if (is_recording) {
        calls[call_count].kernel = kernel, calls[call_count].index = -1, calls[call_count].size = axes;
        memcpy(calls[call_count].global, global, axes * sizeof *global);
        if (local) memcpy(calls[call_count].local, local, axes * sizeof *local);
        call_count++;
    }
    return clEnqueueNDRangeKernel(queue, kernel, axes, 0, global, local, 0, 0, 0);
}

#define clSetKernelArg set_argument
#define clEnqueueNDRangeKernel(queue, kernel, axes, offset, global, local, ...) launch(queue, kernel, axes, global, local)
#define clCreateProgramWithSource(...) (source_count++, clCreateProgramWithSource(__VA_ARGS__))
#define clGetDeviceInfo(device, name, ...) (is_disguised && name == CL_DEVICE_NAME ? -1 : clGetDeviceInfo(device, name, __VA_ARGS__))
#include "gemm.h"

static void replay(cl_command_queue queue) {
    for (int at = 0; at < call_count; at++) {
        if (calls[at].index >= 0) set_argument(calls[at].kernel, calls[at].index, calls[at].size, calls[at].value);
        else launch(queue, calls[at].kernel, calls[at].size, calls[at].global, calls[at].local[0] ? calls[at].local : 0);
    }
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int count, char **words) {
    static float ones[SIDE * SIDE];
    cl_platform_id platforms[8];
    cl_device_id device = 0;
    cl_uint platform_count = 0;
    cl_mem buffers[3];
    is_disguised = count > 1;
    clGetPlatformIDs(8, platforms, &platform_count);
    for (cl_uint at = 0; at < platform_count && !device; at++) clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_CPU, 1, &device, 0);
    cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, 0);
    for (int at = 0; at < SIDE * SIDE; at++) ones[at] = 1;
    for (int at = 0; at < 3; at++) buffers[at] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof ones, ones, 0);

    double start = microseconds(), least[2] = {1e9, 1e9};
    gemm_t *gemm = gemm_open(queue);
    is_recording = 1;
    if (gemm_run(gemm, buffers[0], buffers[1], buffers[2], SIDE, SIDE, SIDE)) return 1;
    is_recording = 0;
    clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, sizeof ones, ones, 0, 0, 0);
    const double opening = microseconds() - start;
    for (int at = 0; at < SIDE * SIDE; at++) if (ones[at] != SIDE) return 1;

    for (int round = 0; round < 2 * ROUNDS; round++) {
        // The launches wait for this event, so that their work does not compete with the calls.
        cl_event gate = clCreateUserEvent(context, 0);
        clEnqueueBarrierWithWaitList(queue, 1, &gate, 0);
        start = microseconds();
        for (int call = 0; call < CALLS; call++) {
            if (round % 2) replay(queue);
            else gemm_run(gemm, buffers[0], buffers[1], buffers[2], SIDE, SIDE, SIDE);
        }
        least[round % 2] = fmin(least[round % 2], (microseconds() - start) / CALLS);
        clSetUserEventStatus(gate, CL_COMPLETE);
        clFinish(queue);
    }
    printf("%f %f %f %d\n", least[0], least[1], opening / 1e3, source_count);
}
