/* dispatches COUNT BATCH BARRIERS [timestamps]: tiny dispatches, each batch recorded, submitted and waited for. Prints the nanoseconds
 * that they took. With `timestamps` it writes and reads one on either side of each, as any profiler must. */
#include <time.h>

#include "common.h"

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int count, char **arguments) {
    int all = atoi(arguments[1]), batch = atoi(arguments[2]), has_barriers = atoi(arguments[3]), is_timed = count > 4;
    uint64_t *ticks = calloc(2 * batch, 8);
    set_up();
    VkPipeline pipeline = new_pipeline("tiny", 0);
    VkQueryPool stamps = new_timestamps(2 * batch);
    VkCommandBuffer commands = begin(0, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 0);
    CHECK(vkEndCommandBuffer(commands));
    long long began = 0;
    /* The first batch compiles the shader. */
    for (int done = -batch; done < all; done += batch) {
        if (done == 0) began = now();
        bind(begin_again(commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT), pipeline, 1);
        if (is_timed) vkCmdResetQueryPool(commands, stamps, 0, 2 * batch);
        for (int i = 0; i < batch; i++) {
            if (is_timed) vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps, 2 * i);
            vkCmdDispatch(commands, 1, 1, 1);
            if (is_timed) vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps, 2 * i + 1);
            if (has_barriers) barrier(commands);
        }
        CHECK(vkEndCommandBuffer(commands));
        run_on(queue, commands);
        if (is_timed) CHECK(vkGetQueryPoolResults(device, stamps, 0, 2 * batch, 16 * batch, ticks, 8, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
    }
    printf("%lld\n", now() - began);
    vkDestroyQueryPool(device, stamps, NULL);
    tear_down();
    return 0;
}
