/* Learns in four ways that 25 kernels are done, prints its id, and then waits for one that never runs. */
#include "common.h"

int main(void) {
    set_up();
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = new_buffer(64);
    cl_kernel add_one = new_kernel("add_one", buffer), twice = new_kernel("twice", buffer);
    for (int way = 0; way < 4; way++) {
        cl_event event;
        for (int i = 0; i < 24; i++) launch(queue, add_one, 1, NULL, NULL);
        launch(queue, add_one, 1, NULL, &event);
        if (way == 0) CHECK(clFinish(queue));
        if (way == 1) CHECK(clWaitForEvents(1, &event));
        if (way == 2) first_value(queue, buffer);
        CHECK(clFlush(queue));
        for (cl_int state = CL_QUEUED; way == 3 && state != CL_COMPLETE;) {
            CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
        }
    }
    cl_event gate = clCreateUserEvent(context, NULL);
    launch(queue, twice, 1, &gate, NULL);
    printf("%d\n", getpid());
    fflush(stdout);
    alarm(120);
    return clFinish(queue);
}
