/* Prints all that a program could notice of a layer. */
#include <stdatomic.h>

#include "common.h"

static atomic_int called;

static void CL_CALLBACK note(cl_event event, cl_int state, void *data) {
    (void)event;
    called = *(int *)data + state;
}

static void describe(cl_command_queue queue, cl_kernel kernel) {
    cl_command_queue_properties properties;
    cl_ulong list[8] = {0}, time;
    cl_uint references;
    cl_command_type type;
    size_t size = 0;
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
    status = clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size);
    printf("properties %d, list %d %zu %d %d\n", (int)properties, status, size, (int)list[0], (int)list[1]);

    cl_event event;
    int seven = 7;
    called = 0;
    launch(queue, kernel, 4, NULL, &event);
    CHECK(clSetEventCallback(event, CL_COMPLETE, note, &seven));
    CHECK(clFinish(queue));
    while (!called) usleep(100);
    /* The driver's thread drops its own references a moment after the event completes. */
    usleep(100000);
    CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL));
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
    status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
    printf("callback %d, references %u, type %x, profiling %d\n", called, references, type, status);
    CHECK(clReleaseEvent(event));
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof references, &references, NULL));
    printf("queue references %u\n", references);
}

int main(int count, char **words) {
    set_up();
    cl_mem buffer = new_buffer(64);
    cl_kernel kernel = new_kernel("add_one", buffer);
    cl_queue_properties none[] = {0}, plain[] = {CL_QUEUE_PROPERTIES, 0, 0};
    cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_queue_properties *lists[] = {NULL, none, plain, profiled};
    /* Oclgrind never returns from this call. */
    for (int i = 0; i < 4 && !(count > 1 && !strcmp(words[1], "oclgrind")); i++) {
        describe(clCreateCommandQueueWithProperties(context, device, lists[i], NULL), kernel);
    }
    describe(new_queue(CL_QUEUE_PROFILING_ENABLE), kernel);
    cl_command_queue queue = new_queue(0);
    describe(queue, kernel);

    clCreateCommandQueue(context, device, 1 << 20, &status);
    printf("bad properties %d, bad queue %d\n", status, clFinish(NULL));
    printf("bad read %d\n", clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 65, lists, 0, NULL, NULL));

    /* Work that is held back must not hold the program back, even with --sync. */
    cl_event gate = clCreateUserEvent(context, NULL);
    launch(queue, kernel, 4, &gate, NULL);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    printf("value %d\n", first_value(queue, buffer));
    return 0;
}
