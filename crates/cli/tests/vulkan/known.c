/* Known dispatches and copies, in each way that a command buffer can be used. Prints a hash of the result, and to stderr the
 * nanoseconds between its own timestamps around `long`. With `killed` it dies at the end, and cleans nothing up. */
#include <pthread.h>
#include <signal.h>

#include "common.h"

#define PRIMARY VK_COMMAND_BUFFER_LEVEL_PRIMARY
#define SECONDARY VK_COMMAND_BUFFER_LEVEL_SECONDARY
#define SIMULTANEOUS VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT

static VkCommandBuffer dispatch(VkCommandBuffer commands, VkPipeline pipeline, int times) {
    bind(commands, pipeline, 1);
    for (int i = 0; i < times; i++) {
        vkCmdDispatch(commands, 2, 1, 1);
        barrier(commands);
    }
    return commands;
}

static VkCommandBuffer copy(VkCommandBuffer commands, struct Buffer from, struct Buffer to, VkDeviceSize bytes) {
    vkCmdCopyBuffer(commands, from.buffer, to.buffer, 1, &(VkBufferCopy){0, 0, bytes});
    barrier(commands);
    return commands;
}

static VkCommandBuffer ended(VkCommandBuffer commands) {
    CHECK(vkEndCommandBuffer(commands));
    return commands;
}

static void plain(void) {
    VkCommandBuffer commands = begin(0, PRIMARY, 0);
    vkCmdFillBuffer(commands, staging.buffer, 0, VK_WHOLE_SIZE, 7);
    barrier(commands);
    dispatch(copy(commands, staging, words, BYTES), new_pipeline("plain", 0), 70);
    dispatch(dispatch(commands, new_pipeline(NULL, 0), 2), new_pipeline(NULL, 1), 3);
    FIND(vkCmdBeginDebugUtilsLabelEXT)(commands, INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = "labelled"));
    /* With no rounds they change nothing, so they need no barriers. */
    bind(commands, new_pipeline(NULL, 1), 0);
    for (int i = 0; i < 4; i++) vkCmdDispatch(commands, 2, 1, 1);
    barrier(commands);
    FIND(vkCmdEndDebugUtilsLabelEXT)(commands);
    run_on(queue, ended(commands));
}

static void reused(void) {
    VkCommandBuffer commands = ended(dispatch(begin(0, PRIMARY, 0), new_pipeline("reused", 0), 2));
    for (int i = 0; i < 100; i++) run_on(queue, commands);
    VkPipeline pipeline = new_pipeline("recorded anew", 0);
    for (int i = 0; i < 300; i++) run_on(queue, ended(dispatch(begin_again(commands, 0), pipeline, 1)));
    ended(dispatch(begin_again(commands, 0), new_pipeline("never submitted", 0), 1));
}

static void secondaries(void) {
    VkCommandBuffer again = ended(dispatch(begin(0, SECONDARY, SIMULTANEOUS), new_pipeline("secondary, again", 0), 1));
    VkCommandBuffer all[] = {again, ended(dispatch(begin(0, SECONDARY, 0), new_pipeline("secondary", 0), 2)), again, again};
    VkCommandBuffer commands = begin(0, PRIMARY, 0);
    vkCmdExecuteCommands(commands, 4, all);
    run_on(queue, ended(commands));
    run_on(queue, commands);
}

/* Nothing runs until all is submitted, so a layer that waited for the device would hang. */
static void in_flight(void) {
    VkSemaphore gate;
    VkFence fence;
    void *timeline = INFO(VkSemaphoreTypeCreateInfo, SEMAPHORE_TYPE_CREATE_INFO, .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE);
    CHECK(vkCreateSemaphore(device, INFO(VkSemaphoreCreateInfo, SEMAPHORE_CREATE_INFO, .pNext = timeline), NULL, &gate));
    CHECK(vkCreateFence(device, INFO(VkFenceCreateInfo, FENCE_CREATE_INFO, .flags = 0), NULL, &fence));
    VkCommandBuffer commands = ended(dispatch(begin(0, PRIMARY, SIMULTANEOUS), new_pipeline("in flight", 0), 1)), twice[] = {commands, commands};
    void *value = INFO(VkTimelineSemaphoreSubmitInfo, TIMELINE_SEMAPHORE_SUBMIT_INFO, .waitSemaphoreValueCount = 1, .pWaitSemaphoreValues = &(uint64_t){1});
    VkSubmitInfo *batch = INFO(VkSubmitInfo, SUBMIT_INFO, .pNext = value, .commandBufferCount = 2, .pCommandBuffers = twice, .waitSemaphoreCount = 1,
                               .pWaitSemaphores = &gate, .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT});
    for (int i = 0; i < 40; i++) CHECK(vkQueueSubmit(queue, 1, batch, i == 39 ? fence : 0));
    CHECK(vkSignalSemaphore(device, INFO(VkSemaphoreSignalInfo, SEMAPHORE_SIGNAL_INFO, .semaphore = gate, .value = 1)));
    CHECK(vkWaitForFences(device, 1, &fence, 1, UINT64_MAX));
    vkDestroyFence(device, fence, NULL);
    vkDestroySemaphore(device, gate, NULL);
}

static void pass_in_three_buffers(void) {
    VkRenderingFlags flags[] = {VK_RENDERING_SUSPENDING_BIT, VK_RENDERING_RESUMING_BIT | VK_RENDERING_SUSPENDING_BIT, VK_RENDERING_RESUMING_BIT};
    VkCommandBuffer parts[3];
    for (int i = 0; i < 3; i++) {
        vkCmdBeginRendering(parts[i] = begin(0, PRIMARY, 0), INFO(VkRenderingInfo, RENDERING_INFO, .flags = flags[i], .renderArea.extent = {8, 8}, .layerCount = 1));
        vkCmdEndRendering(parts[i]);
        ended(parts[i]);
    }
    CHECK(vkQueueSubmit(queue, 1, INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 3, .pCommandBuffers = parts), 0));
}

static void *from_a_thread(void *commands) {
    VkCommandBufferSubmitInfo *entry = INFO(VkCommandBufferSubmitInfo, COMMAND_BUFFER_SUBMIT_INFO, .commandBuffer = commands);
    CHECK(vkQueueSubmit2(queue, 1, INFO(VkSubmitInfo2, SUBMIT_INFO_2, .commandBufferInfoCount = 1, .pCommandBufferInfos = entry), 0));
    CHECK(vkDeviceWaitIdle(device));
    return NULL;
}

static void timed_by_itself(void) {
    VkQueryPool stamps = new_timestamps(2);
    VkCommandBuffer commands = begin(0, PRIMARY, 0);
    bind(commands, new_pipeline("long", 0), 60000);
    vkCmdResetQueryPool(commands, stamps, 0, 2);
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps, 0);
    vkCmdDispatch(commands, BYTES / 4 / 32, 1, 1);
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps, 1);
    run_on(queue, ended(commands));
    uint64_t ticks[2];
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(physical, &properties);
    CHECK(vkGetQueryPoolResults(device, stamps, 0, 2, sizeof ticks, ticks, 8, VK_QUERY_RESULT_64_BIT));
    fprintf(stderr, "long took %.0f ns\n", (ticks[1] - ticks[0]) * (double)properties.limits.timestampPeriod);
    vkDestroyQueryPool(device, stamps, NULL);
}

/* Each queue that can reads the result back, twice. */
static void on_every_queue(void) {
    for (uint32_t family = 0; family < family_count; family++)
        for (uint32_t index = 0; index < families[family].queueCount; index++) {
            if (families[family].queueFlags & ~(VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT)) continue;
            VkQueue own;
            vkGetDeviceQueue(device, family, index, &own);
            VkCommandBuffer commands = ended(copy(begin(family, PRIMARY, 0), words, staging, BYTES / 2));
            run_on(own, commands);
            run_on(own, commands);
        }
}

int main(int count, char **arguments) {
    set_up();
    plain();
    reused();
    secondaries();
    pass_in_three_buffers();
    in_flight();
    pthread_t thread;
    pthread_create(&thread, NULL, from_a_thread, ended(dispatch(begin(0, PRIMARY, 0), new_pipeline("second submit", 0), 5)));
    pthread_join(thread, NULL);
    timed_by_itself();
    on_every_queue();

    uint32_t *result, hash = 0;
    CHECK(vkMapMemory(device, staging.memory, 0, BYTES, 0, (void **)&result));
    for (int i = 0; i < BYTES / 4; i++) hash = hash * 31 + result[i];
    printf("%08x, and calibration is %s\n", hash, vkGetDeviceProcAddr(device, "vkGetCalibratedTimestampsEXT") ? "there" : "not there");
    fflush(stdout);
    if (count > 1 && !strcmp(arguments[1], "killed")) raise(SIGKILL);
    tear_down();
    return 0;
}
