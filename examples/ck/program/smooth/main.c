/* Smooths a signal on the OpenCL device that CK names. Usage: a.out KERNEL.cl SAMPLES.txt */
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <xopenme.h>

#include "samples.h"

enum { MAX_SAMPLES = 1 << 16, MAX_SOURCE = 1 << 16, MAX_CHOICES = 16 };

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "cannot %s\n", what);
    exit(EXIT_FAILURE);
}

static cl_uint setting(const char *name) {
    const char *value = getenv(name);
    return value ? (cl_uint)atoi(value) : 0;
}

static cl_device_id chosen_device(void) {
    cl_platform_id platforms[MAX_CHOICES];
    cl_device_id devices[MAX_CHOICES];
    cl_uint platform = setting("CK_COMPUTE_PLATFORM_ID"), device = setting("CK_COMPUTE_DEVICE_ID");
    cl_uint count = 0;
    clGetPlatformIDs(MAX_CHOICES, platforms, &count);
    require(platform < count && platform < MAX_CHOICES, "find the platform");
    count = 0;
    clGetDeviceIDs(platforms[platform], CL_DEVICE_TYPE_ALL, MAX_CHOICES, devices, &count);
    require(device < count && device < MAX_CHOICES, "find the device");
    return devices[device];
}

static cl_kernel build(cl_context context, cl_device_id device, const char *path) {
    static char text[MAX_SOURCE];
    const char *source = text;
    FILE *file = fopen(path, "r");
    require(file && fread(text, 1, sizeof text - 1, file) > 0, "read the kernel");
    fclose(file);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 1, &device, "", NULL, NULL) != CL_SUCCESS) {
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL);
        fputs(text, stderr);
    }
    cl_kernel kernel = clCreateKernel(program, "smooth", NULL);
    require(kernel != NULL, "build the kernel");
    return kernel;
}

static void launch(cl_command_queue queue, cl_kernel kernel, size_t count, cl_uint times) {
    while (times--)
        require(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL), "launch");
    require(!clFinish(queue), "finish");
}

int main(int argc, char **argv) {
    static float samples[MAX_SAMPLES];
    require(argc == 3, "run without a kernel and a signal");
    size_t count = read_samples(argv[2], samples, MAX_SAMPLES), bytes = count * sizeof(float);
    require(count > 0, "read the signal");
    cl_int radius = (cl_int)setting("RADIUS");

    xopenme_init(2, 1);
    xopenme_add_var_i(0, "\"samples\": %d", (int)count);

    xopenme_clock_start(1);
    cl_device_id device = chosen_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_kernel kernel = build(context, device, argv[1]);
    cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, samples, NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, bytes, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof out, &out);
    clSetKernelArg(kernel, 2, sizeof radius, &radius);
    /* Some drivers finish compiling at the first launch. */
    launch(queue, kernel, count, 1);
    xopenme_clock_end(1);

    xopenme_clock_start(0);
    launch(queue, kernel, count, setting("CT_REPEAT_MAIN"));
    xopenme_clock_end(0);

    require(!clEnqueueReadBuffer(queue, out, CL_TRUE, 0, bytes, samples, 0, NULL, NULL), "read back");
    print_samples(samples, count);
    xopenme_dump_state();
    xopenme_finish();
    return 0;
}
