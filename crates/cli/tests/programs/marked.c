/* Marks a pretend device through the header. It is both C and C++. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "../../../../include/devprof.h"

/* It ticks every 10 ns. */
static uint64_t read_clock(void *unused) {
    struct timespec now;
    (void)unused;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 100000000 + now.tv_nsec / 10;
}

int main(void) {
    devprof_device *device = devprof_new_device(0, "pretend");
    devprof_queue *queue = devprof_new_queue(device, "compute");
    devprof_clock *clock = devprof_new_clock(device, 10, 64);
    size_t shape[] = {64, 32};
    devprof_tensor there = {device, "f32", shape, 2, 7}, here = {NULL, "f32", shape, 2, 0};
    devprof_op matmul = {"matmul", 1000, 0, &there, 1, NULL, 0, 0}, sort = {"sort", 0, 4096, NULL, 0, NULL, 0, 0};
    devprof_copy upload = {here, there, 8192, 0, DEVPROF_ENGINE}, download = {there, here, 16, 1, DEVPROF_MEMCPY};

    devprof_allocated(device, 7, 8192);
    for (int step = 0; step < 3; step++) {
        devprof_step();
        devprof_span forward = devprof_begin("forward"), span = devprof_begin_copy(&upload);
        devprof_finish(devprof_launch_copy(span, queue, &upload), 500, 0);
        devprof_end(span);
        span = devprof_begin_op(&matmul);
        devprof_work work = devprof_launch_op(span, queue, &matmul);
        devprof_end(span);
        devprof_end(forward);
        devprof_sample_clock(clock, read_clock, NULL);
        uint64_t now = read_clock(NULL);
        if (step == 0) devprof_finish_ticks(work, clock, now, now + 200);
        else devprof_finish(work, 2000, 300);
        devprof_end(devprof_begin_fallback(&sort));
        devprof_end(devprof_begin_copy(&download));
        devprof_counter("loss", step);
    }
    devprof_freed(device, 7, 8192);
#ifdef __cplusplus
    { devprof::scope last(devprof_begin("last")); }
#else
    devprof_end(devprof_begin("last"));
#endif

    /* Nothing here may crash. */
    devprof_end(devprof_begin_op(NULL));
    devprof_finish_untimed(devprof_launch_op(0, NULL, &matmul));
    devprof_metal_buffer *buffer = devprof_metal_track(NULL);
    devprof_metal_committing(buffer);
    devprof_metal_committed(buffer);
    printf("%d %d %s\n", devprof_is_enabled(), devprof_signposts("ops"), devprof_gputrace_start(NULL, "x"));
    return 0;
}
