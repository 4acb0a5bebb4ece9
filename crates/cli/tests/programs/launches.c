/* launches COUNT BATCH PAUSE_US [profile]: tiny kernels, with a wait and a pause after each batch.
 * Prints the nanoseconds that they took. With `profile` it reads its own events, as any profiler must. */
#include <time.h>

#include "common.h"

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int count, char **words) {
    int launches = atoi(words[1]), batch = atoi(words[2]), pause = atoi(words[3]), profile = count > 4;
    cl_event *events = calloc(batch, sizeof *events);
    set_up();
    cl_command_queue queue = new_queue(profile ? CL_QUEUE_PROFILING_ENABLE : 0);
    cl_kernel kernel = new_kernel("add_one", new_buffer(64));
    /* The first launch compiles the kernel. */
    launch(queue, kernel, 1, NULL, NULL);
    CHECK(clFinish(queue));

    long long began = now();
    for (int done = 0; done < launches; done += batch) {
        for (int i = 0; i < batch; i++) launch(queue, kernel, 1, NULL, profile ? &events[i] : NULL);
        CHECK(clFinish(queue));
        for (int i = 0; profile && i < batch; i++) {
            cl_ulong time;
            for (int name = CL_PROFILING_COMMAND_QUEUED; name <= CL_PROFILING_COMMAND_END; name++) {
                CHECK(clGetEventProfilingInfo(events[i], name, sizeof time, &time, NULL));
            }
            CHECK(clReleaseEvent(events[i]));
        }
        if (pause) usleep(pause);
    }
    printf("%lld\n", now() - began);
    return 0;
}
