// Launches the winner for a size, using only dispatch.h.
//   cc launch.c -I results/saxpy -lOpenCL -o launch && ./launch 16384
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "dispatch.h"

int main(int count, char **words) {
    int n = count > 1 ? atoi(words[1]) : 256;
    const saxpy_winner *winner = saxpy_pick(n);
    const saxpy_launch *launch = &winner->launches[0];

    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    const char *texts[] = {launch->defines, launch->source};
    cl_program program = clCreateProgramWithSource(context, 2, texts, NULL, NULL);
    if (clBuildProgram(program, 1, &device, launch->options, NULL, NULL)) return 1;
    cl_kernel kernel = clCreateKernel(program, launch->entry, NULL);

    float *values = malloc(n * sizeof(float));
    for (int i = 0; i < n; i++) values[i] = i;
    clSetKernelArg(kernel, 0, sizeof n, &n);
    cl_mem buffer;
    for (int position = 1; position <= 2; position++) {
        buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, n * sizeof(float), values, NULL);
        clSetKernelArg(kernel, position, sizeof buffer, &buffer);
    }
    // The winner's global size is for the size that was tuned, so it is scaled to this one.
    size_t group = launch->local_size[0];
    size_t groups = launch->global_size[0] / group * (size_t)(n / winner->sizes[0] + 1);
    size_t items = groups * group;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, n * sizeof(float), values, 0, NULL, NULL);

    int wrong = 0;
    for (int i = 0; i < n; i++) wrong += values[i] != 4.0f * i;
    printf("%s %s: %d wrong\n", winner->problem, winner->params, wrong);
    return wrong > 0;
}
