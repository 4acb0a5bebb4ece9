/* The rarer ways to hold and move data. With an argument, also two extensions that PoCL 7 has. */
#include "common.h"

#define EXTENSION(result, name, ...) \
    result (*name)(__VA_ARGS__) = (result(*)(__VA_ARGS__))clGetExtensionFunctionAddressForPlatform(platform, #name)

static char host[4096];

static void extensions(cl_command_queue queue) {
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    EXTENSION(void *, clDeviceMemAllocINTEL, cl_context, cl_device_id, void *, size_t, cl_uint, cl_int *);
    EXTENSION(cl_int, clEnqueueMemcpyINTEL, cl_command_queue, cl_bool, void *, void *, size_t, cl_uint, void *, void *);
    EXTENSION(cl_int, clMemFreeINTEL, cl_context, void *);
    void *unified = clDeviceMemAllocINTEL(context, device, NULL, 4096, 0, &status);
    CHECK(status);
    CHECK(clEnqueueMemcpyINTEL(queue, CL_TRUE, unified, host, 3000, 0, NULL, NULL));
    CHECK(clMemFreeINTEL(context, unified));

    EXTENSION(void *, clCreateCommandBufferKHR, cl_uint, cl_command_queue *, void *, cl_int *);
    EXTENSION(cl_int, clCommandNDRangeKernelKHR, void *, void *, void *, cl_kernel, cl_uint, void *, size_t *, void *,
              cl_uint, void *, void *, void *);
    EXTENSION(cl_int, clFinalizeCommandBufferKHR, void *);
    EXTENSION(cl_int, clEnqueueCommandBufferKHR, cl_uint, void *, void *, cl_uint, void *, void *);
    size_t threads = 4;
    void *commands = clCreateCommandBufferKHR(1, &queue, NULL, &status);
    CHECK(status);
    cl_kernel kernel = new_kernel("add_one", new_buffer(16));
    CHECK(clCommandNDRangeKernelKHR(commands, NULL, NULL, kernel, 1, NULL, &threads, NULL, 0, NULL, NULL, NULL));
    CHECK(clFinalizeCommandBufferKHR(commands));
    CHECK(clEnqueueCommandBufferKHR(0, NULL, commands, 0, NULL, NULL));
    CHECK(clFinish(queue));
}

int main(int count, char **words) {
    (void)words;
    set_up();
    cl_command_queue queue = new_queue(0);
    if (count > 1) return extensions(queue), 0;

    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
    cl_mem image = clCreateImage(context, 0, &format, &shape, NULL, &status), whole = new_buffer(2048);
    CHECK(status);
    size_t origin[3] = {0, 0, 0}, region[3] = {4, 2, 1};
    CHECK(clEnqueueWriteImage(queue, image, CL_TRUE, origin, region, 0, 0, host, 0, NULL, NULL));
    CHECK(clEnqueueCopyImageToBuffer(queue, image, whole, origin, region, 0, 0, NULL, NULL));
    CHECK(clFinish(queue));
    CHECK(clReleaseMemObject(image));

    /* A part keeps its whole alive, and takes no memory of its own. */
    cl_buffer_region stretch = {0, 256};
    clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &stretch, &status);
    CHECK(status);
    CHECK(clReleaseMemObject(whole));

    char *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, 512, 0);
    CHECK(clEnqueueSVMMemFill(queue, shared, "x", 1, 512, 0, NULL, NULL));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, host, shared + 100, 300, 0, NULL, NULL));
    clSVMFree(context, shared);
    printf("%c\n", host[299]);
    return 0;
}
