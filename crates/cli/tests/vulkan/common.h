/* A device with all its queues, one storage buffer, and pipelines that scramble it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define CHECK(call) \
    do { \
        VkResult status = (call); \
        if (status != VK_SUCCESS) exit(fprintf(stderr, "%s gave %d\n", #call, status) > 0); \
    } while (0)
#define INFO(type, tag, ...) (&(type){.sType = VK_STRUCTURE_TYPE_##tag, __VA_ARGS__})
#define FIND(name) ((PFN_##name)vkGetInstanceProcAddr(instance, #name))

enum { BYTES = 8192, MOST = 8 };

static const uint32_t named_code[] =
#include "named.inc"
    ;
static const uint32_t stripped_code[] =
#include "stripped.inc"
    ;

static VkInstance instance;
static VkPhysicalDevice physical;
static VkDevice device;
static VkQueueFamilyProperties families[MOST];
static uint32_t family_count = MOST;
static VkCommandPool pools[MOST];
static VkQueue queue;
static VkDescriptorSetLayout set_layout;
static VkPipelineLayout layout;
static VkDescriptorPool sets;
static VkDescriptorSet set;
static VkPipeline pipelines[16];
static int pipeline_count;
static struct Buffer {
    VkBuffer buffer;
    VkDeviceMemory memory;
} words, staging;

static struct Buffer new_buffer(VkMemoryPropertyFlags wanted) {
    struct Buffer made;
    VkPhysicalDeviceMemoryProperties memory;
    VkMemoryRequirements needs;
    VkBufferUsageFlags usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    CHECK(vkCreateBuffer(device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = BYTES, .usage = usage), NULL, &made.buffer));
    vkGetBufferMemoryRequirements(device, made.buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(physical, &memory);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (memory.memoryTypes[type].propertyFlags & wanted) != wanted) type++;
    CHECK(vkAllocateMemory(device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = needs.size, .memoryTypeIndex = type), NULL, &made.memory));
    CHECK(vkBindBufferMemory(device, made.buffer, made.memory, 0));
    return made;
}

static void set_up(void) {
    const char *naming = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    VkApplicationInfo *program = INFO(VkApplicationInfo, APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3);
    CHECK(vkCreateInstance(
        INFO(VkInstanceCreateInfo, INSTANCE_CREATE_INFO, .pApplicationInfo = program, .enabledExtensionCount = 1, .ppEnabledExtensionNames = &naming),
        NULL, &instance));
    vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical);
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &family_count, families);
    VkDeviceQueueCreateInfo queues[MOST];
    static const float priorities[2];
    for (uint32_t i = 0; i < family_count; i++) {
        if (families[i].queueCount > 2) families[i].queueCount = 2;
        queues[i] = *INFO(VkDeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = i, .queueCount = families[i].queueCount,
                          .pQueuePriorities = priorities);
    }
    void *features = INFO(VkPhysicalDeviceSynchronization2Features, PHYSICAL_DEVICE_SYNCHRONIZATION_2_FEATURES, .synchronization2 = 1,
                          .pNext = INFO(VkPhysicalDeviceTimelineSemaphoreFeatures, PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES, .timelineSemaphore = 1));
    features = INFO(VkPhysicalDeviceDynamicRenderingFeatures, PHYSICAL_DEVICE_DYNAMIC_RENDERING_FEATURES, .pNext = features, .dynamicRendering = 1);
    CHECK(vkCreateDevice(physical, INFO(VkDeviceCreateInfo, DEVICE_CREATE_INFO, .pNext = features, .queueCreateInfoCount = family_count,
                                        .pQueueCreateInfos = queues), NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);
    for (uint32_t i = 0; i < family_count; i++)
        CHECK(vkCreateCommandPool(device, INFO(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = i,
                                               .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT), NULL, &pools[i]));
    words = new_buffer(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    staging = new_buffer(VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);

    VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    VkDescriptorSetLayoutBinding binding = {0, type, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    CHECK(vkCreateDescriptorSetLayout(device, INFO(VkDescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = 1,
                                                   .pBindings = &binding), NULL, &set_layout));
    VkPushConstantRange rounds = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 4};
    CHECK(vkCreatePipelineLayout(device, INFO(VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &set_layout,
                                              .pushConstantRangeCount = 1, .pPushConstantRanges = &rounds), NULL, &layout));
    VkDescriptorPoolSize size = {type, 1};
    CHECK(vkCreateDescriptorPool(device, INFO(VkDescriptorPoolCreateInfo, DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1, .poolSizeCount = 1,
                                              .pPoolSizes = &size), NULL, &sets));
    CHECK(vkAllocateDescriptorSets(device, INFO(VkDescriptorSetAllocateInfo, DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = sets,
                                                .descriptorSetCount = 1, .pSetLayouts = &set_layout), &set));
    VkDescriptorBufferInfo whole = {words.buffer, 0, BYTES};
    vkUpdateDescriptorSets(device, 1, INFO(VkWriteDescriptorSet, WRITE_DESCRIPTOR_SET, .dstSet = set, .descriptorCount = 1, .descriptorType = type,
                                           .pBufferInfo = &whole), 0, NULL);
}

static VkPipeline new_pipeline(const char *name, int is_stripped) {
    VkShaderModule module;
    VkPipeline *made = &pipelines[pipeline_count++];
    CHECK(vkCreateShaderModule(device, INFO(VkShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO, .pCode = is_stripped ? stripped_code : named_code,
                                            .codeSize = is_stripped ? sizeof stripped_code : sizeof named_code), NULL, &module));
    VkPipelineShaderStageCreateInfo *stage =
        INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = "main");
    CHECK(vkCreateComputePipelines(device, 0, 1, INFO(VkComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO, .stage = *stage, .layout = layout), NULL, made));
    vkDestroyShaderModule(device, module, NULL);
    if (name)
        CHECK(FIND(vkSetDebugUtilsObjectNameEXT)(device, INFO(VkDebugUtilsObjectNameInfoEXT, DEBUG_UTILS_OBJECT_NAME_INFO_EXT, .pObjectName = name,
                                                              .objectType = VK_OBJECT_TYPE_PIPELINE, .objectHandle = (uint64_t)*made)));
    return *made;
}

static VkCommandBuffer begin_again(VkCommandBuffer commands, VkCommandBufferUsageFlags flags) {
    VkCommandBufferInheritanceInfo inherited = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
    CHECK(vkBeginCommandBuffer(commands, INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO, .flags = flags, .pInheritanceInfo = &inherited)));
    return commands;
}

static VkCommandBuffer begin(uint32_t family, VkCommandBufferLevel level, VkCommandBufferUsageFlags flags) {
    VkCommandBuffer made;
    CHECK(vkAllocateCommandBuffers(device, INFO(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pools[family], .level = level,
                                                .commandBufferCount = 1), &made));
    return begin_again(made, flags);
}

static void barrier(VkCommandBuffer commands) {
    VkPipelineStageFlags all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkMemoryBarrier *memory = INFO(VkMemoryBarrier, MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                   .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
    vkCmdPipelineBarrier(commands, all, all, 0, 1, memory, 0, NULL, 0, NULL);
}

static void bind(VkCommandBuffer commands, VkPipeline pipeline, uint32_t rounds) {
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, NULL);
    vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, 4, &rounds);
}

static void run_on(VkQueue own, VkCommandBuffer commands) {
    CHECK(vkQueueSubmit(own, 1, INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands), 0));
    CHECK(vkQueueWaitIdle(own));
}

static VkQueryPool new_timestamps(uint32_t count) {
    VkQueryPool made;
    CHECK(vkCreateQueryPool(device, INFO(VkQueryPoolCreateInfo, QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = count), NULL, &made));
    return made;
}

static void tear_down(void) {
    for (int i = 0; i < pipeline_count; i++) vkDestroyPipeline(device, pipelines[i], NULL);
    for (uint32_t i = 0; i < family_count; i++) vkDestroyCommandPool(device, pools[i], NULL);
    vkDestroyDescriptorPool(device, sets, NULL);
    vkDestroyPipelineLayout(device, layout, NULL);
    vkDestroyDescriptorSetLayout(device, set_layout, NULL);
    for (int i = 0; i < 2; i++) {
        vkDestroyBuffer(device, (i ? words : staging).buffer, NULL);
        vkFreeMemory(device, (i ? words : staging).memory, NULL);
    }
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
}
