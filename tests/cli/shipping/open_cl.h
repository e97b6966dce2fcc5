/* What the test programs share: a queue on the CPU, and ways to move arrays. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <assert.h>

static cl_context context;
static cl_command_queue queue;

static void start(cl_command_queue_properties properties) {
    cl_platform_id platforms[8];
    cl_device_id device = 0;
    cl_uint count = 0;
    clGetPlatformIDs(8, platforms, &count);
    for (cl_uint at = 0; at < count && !device; at++) clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_CPU, 1, &device, 0);
    context = clCreateContext(0, 1, &device, 0, 0, 0);
    queue = clCreateCommandQueue(context, device, properties, 0);
}

static cl_mem buffer(void *values, size_t bytes) { return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, values, 0); }

static void fetch(cl_mem from, void *values, size_t bytes) {
    assert(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, bytes, values, 0, 0, 0) == CL_SUCCESS);
}
