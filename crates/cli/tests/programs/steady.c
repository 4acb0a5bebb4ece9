/* Does the same work on the host before each of some launches. */
#include "common.h"

int main(void) {
    set_up();
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = new_kernel("add_one", new_buffer(4));
    for (int step = 0; step < 100; step++) {
        launch(queue, kernel, 1, NULL, NULL);
        CHECK(clFinish(queue));
        for (volatile int turn = 0; turn < 20000000; turn++) {}
    }
    return 0;
}
