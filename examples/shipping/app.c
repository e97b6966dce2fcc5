// Computes y += 3 x for the size on the command line. It needs only saxpy.h and OpenCL.
#include "saxpy.h"

int main(int count, char **words) {
    const int n = count > 1 ? atoi(words[1]) : 1000;
    const size_t bytes = n * sizeof(float);
    float *values = malloc(bytes);
    if (n < 1 || !values) return 2;
    for (int i = 0; i < n; i++) values[i] = i % 1000;

    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 2;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, values, NULL);
    cl_mem y = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, values, NULL);

    saxpy_t *saxpy = saxpy_open(queue);
    const int error = saxpy_run(saxpy, x, y, 3.0, n);
    if (error) {
        fprintf(stderr, "saxpy_run has returned %d\n", error);
        return 1;
    }
    clEnqueueReadBuffer(queue, y, CL_TRUE, 0, bytes, values, 0, NULL, NULL);

    int wrong = 0;
    for (int i = 0; i < n; i++) wrong += values[i] != 4 * (i % 1000);
    printf("n=%d %s: %d wrong\n", n, saxpy_choice(saxpy, 3.0, n), wrong);
    saxpy_close(saxpy);
    return wrong > 0;
}
