/* What the OpenCL test programs share: one device, and two kernels. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call) check(call, #call)

static cl_device_id device;
static cl_context context;
static cl_program program;
static cl_int status;

static inline void check(cl_int outcome, const char *call) {
    if (outcome != CL_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", call, outcome);
        exit(99);
    }
}

static inline void set_up(void) {
    const char *source =
        "kernel void add_one(global int *x) { x[get_global_id(0)] += 1; }"
        "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }";
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    CHECK(status);
    program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
}

static inline cl_command_queue new_queue(cl_command_queue_properties properties) {
    cl_int outcome;
    cl_command_queue queue = clCreateCommandQueue(context, device, properties, &outcome);
    CHECK(outcome);
    return queue;
}

static inline cl_mem new_buffer(size_t bytes) {
    cl_int outcome;
    void *zeros = calloc(bytes, 1);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, zeros, &outcome);
    CHECK(outcome);
    free(zeros);
    return buffer;
}

static inline cl_kernel new_kernel(const char *name, cl_mem buffer) {
    cl_int outcome;
    cl_kernel kernel = clCreateKernel(program, name, &outcome);
    CHECK(outcome);
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    return kernel;
}

static inline void launch(cl_command_queue queue, cl_kernel kernel, size_t threads, cl_event *after, cl_event *event) {
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &threads, NULL, after ? 1 : 0, after, event));
}

static inline int first_value(cl_command_queue queue, cl_mem buffer) {
    int value;
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    return value;
}
