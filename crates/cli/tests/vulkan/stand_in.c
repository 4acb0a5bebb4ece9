/* A layer that makes lavapipe look like a card with memory of its own, for one instance and one device.
 *
 * It has two general queues, one that only transfers, and one with no timestamps, which are all the one real queue. Its clock
 * has 36 bits of 256 ns, with rubbish above them. STAND_IN_UNCALIBRATED takes away the reading of that clock. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

static VkInstance instance;
static VkDevice device;
static VkQueue real_queue;
static PFN_vkGetInstanceProcAddr next_of_instance;
static PFN_vkGetDeviceProcAddr next_of_device;
static void *queues[3][2];
static int query_pools;

/* While the instance is being made, the loader's answers are those of the chain below. */
#define INSTANCE_FUNCTIONS(X) \
    X(CreateDevice) X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceQueueFamilyProperties) \
    X(GetPhysicalDeviceMemoryProperties) X(EnumerateDeviceExtensionProperties)
#define KEEP(name) static PFN_vk##name next_##name;
INSTANCE_FUNCTIONS(KEEP)
#define NEXT(name) ((PFN_vk##name)next_of_device(device, "vk" #name))

static void *link_in(const void *info, VkStructureType type) {
    VkLayerInstanceCreateInfo *link = (void *)info;
    while (link->sType != type || link->function != VK_LAYER_LINK_INFO) link = (void *)link->pNext;
    VkLayerInstanceLink *own = link->u.pLayerInfo;
    link->u.pLayerInfo = own->pNext;
    return own;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator, VkInstance *made) {
    next_of_instance = ((VkLayerInstanceLink *)link_in(info, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO))->pfnNextGetInstanceProcAddr;
    VkResult status = ((PFN_vkCreateInstance)next_of_instance(NULL, "vkCreateInstance"))(info, allocator, made);
    instance = *made;
#define LOAD(name) next_##name = (PFN_vk##name)next_of_instance(instance, "vk" #name);
    INSTANCE_FUNCTIONS(LOAD)
    return status;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *own) {
    next_GetPhysicalDeviceProperties(physical, own);
    own->limits.timestampPeriod = 256;
}

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice physical, uint32_t *count, VkQueueFamilyProperties *all) {
    *count = 3;
    if (!all) return;
    next_GetPhysicalDeviceQueueFamilyProperties(physical, &(uint32_t){1}, all);
    all[0].timestampValidBits = 36;
    all[1] = all[2] = all[0];
    all[0].queueCount = 2;
    all[1].queueFlags = VK_QUEUE_TRANSFER_BIT;
    all[2].timestampValidBits = 0;
}

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *own) {
    next_GetPhysicalDeviceMemoryProperties(physical, own);
    own->memoryTypeCount = 2;
    own->memoryTypes[1] = own->memoryTypes[0];
    own->memoryTypes[0].propertyFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    own->memoryTypes[1].propertyFlags &= ~VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char *layer, uint32_t *count, VkExtensionProperties *all) {
    VkResult status = next_EnumerateDeviceExtensionProperties(physical, layer, count, all);
    for (uint32_t i = 0; all && getenv("STAND_IN_UNCALIBRATED") && i < *count; i++)
        if (strstr(all[i].extensionName, "calibrated_timestamps")) all[i--] = all[--*count];
    return status;
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, const VkAllocationCallbacks *allocator, VkDevice *made) {
    next_of_device = ((VkLayerDeviceLink *)link_in(info, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO))->pfnNextGetDeviceProcAddr;
    VkDeviceCreateInfo changed = *info;
    VkDeviceQueueCreateInfo one = info->pQueueCreateInfos[0];
    one.queueCount = changed.queueCreateInfoCount = 1;
    changed.pQueueCreateInfos = &one;
    VkResult status = next_CreateDevice(physical, &changed, allocator, made);
    device = *made;
    NEXT(GetDeviceQueue)(device, 0, 0, &real_queue);
    return status;
}

static void DestroyDevice(VkDevice own, const VkAllocationCallbacks *allocator) {
    fprintf(stderr, "%d query pools were made\n", query_pools);
    NEXT(DestroyDevice)(own, allocator);
}

static void GetDeviceQueue(VkDevice own, uint32_t family, uint32_t index, VkQueue *found) {
    queues[family][index] = *(void **)own;
    *found = (VkQueue)&queues[family][index];
}

#define ON_THE_REAL_QUEUE(name, parameters, ...) \
    static VkResult name parameters { return (void)own, NEXT(name)(real_queue, ##__VA_ARGS__); }
ON_THE_REAL_QUEUE(QueueSubmit, (VkQueue own, uint32_t count, const VkSubmitInfo *all, VkFence fence), count, all, fence)
ON_THE_REAL_QUEUE(QueueSubmit2, (VkQueue own, uint32_t count, const VkSubmitInfo2 *all, VkFence fence), count, all, fence)
ON_THE_REAL_QUEUE(QueueWaitIdle, (VkQueue own))

static VkResult CreateCommandPool(VkDevice own, const VkCommandPoolCreateInfo *info, const VkAllocationCallbacks *allocator, VkCommandPool *made) {
    VkCommandPoolCreateInfo changed = *info;
    changed.queueFamilyIndex = 0;
    return NEXT(CreateCommandPool)(own, &changed, allocator, made);
}

static void GetBufferMemoryRequirements(VkDevice own, VkBuffer buffer, VkMemoryRequirements *needs) {
    NEXT(GetBufferMemoryRequirements)(own, buffer, needs);
    needs->memoryTypeBits = 3;
}

static VkResult AllocateMemory(VkDevice own, const VkMemoryAllocateInfo *info, const VkAllocationCallbacks *allocator, VkDeviceMemory *made) {
    VkMemoryAllocateInfo changed = *info;
    changed.memoryTypeIndex = 0;
    return NEXT(AllocateMemory)(own, &changed, allocator, made);
}

static VkResult CreateQueryPool(VkDevice own, const VkQueryPoolCreateInfo *info, const VkAllocationCallbacks *allocator, VkQueryPool *made) {
    query_pools++;
    return NEXT(CreateQueryPool)(own, info, allocator, made);
}

/* Moving the results down by a byte divides each by 256. Lavapipe allows the overlap. */
static void CmdCopyQueryPoolResults(VkCommandBuffer commands, VkQueryPool pool, uint32_t first, uint32_t count, VkBuffer to, VkDeviceSize at,
                                    VkDeviceSize stride, VkQueryResultFlags flags) {
    NEXT(CmdCopyQueryPoolResults)(commands, pool, first, count, to, at, stride, flags);
    NEXT(CmdCopyBuffer)(commands, to, to, 1, &(VkBufferCopy){at + 1, at, count * stride - 1});
}

static VkResult GetQueryPoolResults(VkDevice own, VkQueryPool pool, uint32_t first, uint32_t count, size_t size, uint64_t *ticks, VkDeviceSize stride,
                                    VkQueryResultFlags flags) {
    VkResult status = NEXT(GetQueryPoolResults)(own, pool, first, count, size, ticks, stride, flags);
    for (uint32_t i = 0; i < count; i++) ticks[i] = ticks[i] >> 8 | 5ULL << 40;
    return status;
}

static VkResult GetCalibratedTimestampsEXT(VkDevice own, uint32_t count, const VkCalibratedTimestampInfoEXT *infos, uint64_t *ticks, uint64_t *deviation) {
    VkResult status = NEXT(GetCalibratedTimestampsEXT)(own, count, infos, ticks, deviation);
    ticks[0] = ticks[0] >> 8 | 3ULL << 40;
    return status;
}

#define OWN(name) \
    if (!strcmp(wanted, "vk" #name)) return (PFN_vkVoidFunction)name;

PFN_vkVoidFunction of_device(VkDevice own, const char *wanted) {
    PFN_vkVoidFunction next = next_of_device(own, wanted);
    if (!next) return NULL;
    if (!strcmp(wanted, "vkGetDeviceProcAddr")) return (PFN_vkVoidFunction)of_device;
    OWN(DestroyDevice) OWN(GetDeviceQueue) OWN(QueueSubmit) OWN(QueueSubmit2) OWN(QueueWaitIdle) OWN(CreateCommandPool) OWN(GetBufferMemoryRequirements)
    OWN(AllocateMemory) OWN(CreateQueryPool) OWN(CmdCopyQueryPoolResults) OWN(GetQueryPoolResults) OWN(GetCalibratedTimestampsEXT)
    return next;
}

PFN_vkVoidFunction of_instance(VkInstance own, const char *wanted) {
    if (!strcmp(wanted, "vkGetInstanceProcAddr")) return (PFN_vkVoidFunction)of_instance;
    OWN(CreateInstance) INSTANCE_FUNCTIONS(OWN)
    return own ? next_of_instance(own, wanted) : NULL;
}
