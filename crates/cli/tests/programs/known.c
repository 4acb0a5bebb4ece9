/* Does a known amount of each kind of work. */
#include "common.h"

int main(void) {
    static int host[1024];
    set_up();
    cl_command_queue queue = new_queue(0);
    cl_mem a = new_buffer(4096), b = new_buffer(4096), brief = new_buffer(65536);
    CHECK(clReleaseMemObject(brief));
    cl_kernel add_one = new_kernel("add_one", a), twice = new_kernel("twice", a);

    CHECK(clEnqueueWriteBuffer(queue, a, CL_TRUE, 0, 4096, host, 0, NULL, NULL));
    CHECK(clEnqueueWriteBuffer(queue, b, CL_FALSE, 0, 1000, host, 0, NULL, NULL));
    for (int i = 0; i < 30; i++) launch(queue, add_one, 64, NULL, NULL);
    for (int i = 0; i < 10; i++) launch(queue, add_one, 128, NULL, NULL);
    for (int i = 0; i < 7; i++) {
        size_t threads = 32, block = 8;
        CHECK(clEnqueueNDRangeKernel(queue, twice, 1, NULL, &threads, &block, 0, NULL, NULL));
        printf("%d\n", first_value(queue, a));
    }
    /* A launch that the driver refuses is a call, and no kernel. */
    printf("%d\n", clEnqueueNDRangeKernel(queue, twice, 0, NULL, NULL, NULL, 0, NULL, NULL));

    int pattern = 5;
    size_t origin[3] = {0, 0, 0}, region[3] = {16, 4, 1};
    CHECK(clEnqueueFillBuffer(queue, b, &pattern, sizeof pattern, 0, 2048, 0, NULL, NULL));
    CHECK(clEnqueueCopyBuffer(queue, a, b, 0, 0, 512, 0, NULL, NULL));
    CHECK(clEnqueueReadBufferRect(queue, b, CL_FALSE, origin, origin, region, 64, 0, 0, 0, host, 0, NULL, NULL));
    int *mapped = clEnqueueMapBuffer(queue, b, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, 1024, 0, NULL, NULL, &status);
    CHECK(status);
    printf("%d %d %d\n", host[0], mapped[0], mapped[200]);
    CHECK(clEnqueueUnmapMemObject(queue, b, mapped, 0, NULL, NULL));
    CHECK(clFinish(queue));
    CHECK(clReleaseMemObject(b));
    return 0;
}
