// Plays a capture through the stand-in CUPTI: buffers that DEVPROF_CUPTI_DUMP saved, or else a record for each line
// of the standard input, with times in nanoseconds from the start.

#include "stand_in.h"

static void buffer(const char *path) {
    static char bytes[8 << 20];
    FILE *file = fopen(path, "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file), used, offset;
    memcpy(&used, bytes + 8, 8), fclose(file);
    if (!tool) memcpy(&epoch, bytes, 8), epoch -= now(), cuInit(0);
    char *records = bytes + 16;
    for (char *at = records + used; at < bytes + size; at += 8 + strlen(at + 8) + 1) {
        memcpy(&offset, at, 8);
        if (((CUpti_Activity *)(records + offset))->kind == CUPTI_ACTIVITY_KIND_DEVICE)
            ((Gpu *)(records + offset))->name = at + 8;
        else
            ((Kernel *)(records + offset))->name = at + 8;
    }
    tool->deliver(records, used);
}

static void call(CUpti_ActivityAPI record, const char *name) {
    for (int is_driver = 0; is_driver < 2; is_driver++)
        for (record.cbid = 1; record.cbid < 2048; record.cbid++) {
            const char *known = tool->name(is_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API, record.cbid);
            record.kind = is_driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME;
            if (known && !strcmp(known, name)) return EMIT(record, 0);
        }
    fprintf(stderr, "CUPTI has no call %s\n", name), exit(1);
}

int main(int count, char **paths) {
    if (count > 1) {
        while (*++paths) buffer(*paths);
        return 0;
    }
    cuInit(0);
    uint64_t base = stamp(now()), start, end, n[13];
    unsigned correlation;
    char kind[16], *name;
    while (scanf("%15s %lu %lu %u", kind, &start, &end, &correlation) == 4) {
        for (int i = 0; i < 13; i++)
            if (scanf("%lu", n + i) != 1) return 1;
        if (scanf("%ms", &name) != 1) return 1;
#define COMMON .start = base + start, .end = base + end, .correlationId = correlation
#define WORK COMMON, .deviceId = n[0], .contextId = n[1], .streamId = n[2]
        if (!strcmp(kind, "call")) call((CUpti_ActivityAPI){COMMON, .threadId = n[0], .returnValue = n[1]}, name);
        if (!strcmp(kind, "kernel"))
            EMIT(((Kernel){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, WORK, .name = name, .gridX = n[3], .gridY = n[4], .gridZ = n[5],
                           .blockX = n[6], .blockY = n[7], .blockZ = n[8], .registersPerThread = n[9], .staticSharedMemory = n[10],
                           .dynamicSharedMemory = n[11]}), 0);
        if (!strcmp(kind, "copy"))
            EMIT(((Copy){.kind = CUPTI_ACTIVITY_KIND_MEMCPY, WORK, .bytes = n[3], .copyKind = n[4], .srcKind = n[5], .dstKind = n[6]}), 0);
        if (!strcmp(kind, "fill"))
            EMIT(((CUpti_ActivityMemset4){.kind = CUPTI_ACTIVITY_KIND_MEMSET, WORK, .bytes = n[3], .memoryKind = n[4]}), 0);
        if (!strcmp(kind, "sync"))
            EMIT(((Sync){.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, COMMON, .contextId = n[0], .streamId = n[1], .type = n[2]}), 0);
    }
}
