/* Four threads, each with an out-of-order queue of its own and a share in an in-order one. */
#include <pthread.h>

#include "common.h"

enum { THREADS = 4, LAUNCHES = 600 };
static cl_command_queue shared;

static void *work(void *result) {
    cl_command_queue own = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem counted = new_buffer(64), doubled = new_buffer(64);
    cl_kernel add_one = new_kernel("add_one", counted), twice = new_kernel("twice", doubled);
    cl_event last = NULL;
    for (int i = 0; i < LAUNCHES; i++) {
        cl_event next;
        launch(own, add_one, 16, last ? &last : NULL, &next);
        if (last) CHECK(clReleaseEvent(last));
        last = next;
        if (i % 2) launch(shared, twice, 16, NULL, NULL);
        if (i % 250 == 0) CHECK(clFinish(shared));
    }
    CHECK(clWaitForEvents(1, &last));
    *(int *)result = first_value(own, counted);
    CHECK(clReleaseCommandQueue(own));
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int results[THREADS];
    set_up();
    shared = new_queue(0);
    /* PoCL may fail when threads race to compile one kernel, so each is run once first. */
    launch(shared, new_kernel("add_one", new_buffer(64)), 16, NULL, NULL);
    launch(shared, new_kernel("twice", new_buffer(64)), 16, NULL, NULL);
    CHECK(clFinish(shared));
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, &results[i]);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        printf("%d\n", results[i]);
    }
    CHECK(clFinish(shared));
    return 0;
}
