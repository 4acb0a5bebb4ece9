// A stand-in for NVIDIA's driver, compiled against its header. It takes real cubins and cannot run them: every
// kernel is `y[i] = 2 * x[i]` for i < n, which takes 3200 / block µs on a clock of its own, and faults at block 64.
// The kernel of `devices --check` takes a microsecond a round, and is traced.

#include <elf.h>

#include "stand_in.h"

struct CUctx_st { int unused; } context;
struct CUevent_st { double ms; };
struct CUmod_st { char *image; size_t size; int shared_limit, is_check; };

static __thread int depth;
static CUresult fault;
static double now_ms;

#define IN_CONTEXT if (!depth) return CUDA_ERROR_INVALID_CONTEXT; if (fault) return fault

CUresult cuGetErrorName(CUresult error, const char **name) {
    *name = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_INVALID_VALUE";
    return CUDA_SUCCESS;
}
// NVRTC asks for this, to use the driver's cache.
CUresult cuGetExportTable(const void **table, const CUuuid *id) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { *count = 1; return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int index) { *device = index; return CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int room, CUdevice device) { strncpy(name, "Stand-in", room); return CUDA_SUCCESS; }
CUresult cuDeviceGetPCIBusId(char *id, int room, CUdevice device) { strncpy(id, "0000:3B:00.0", room); return CUDA_SUCCESS; }
CUresult cuMemGetInfo(size_t *free, size_t *total) { IN_CONTEXT; *free = getenv("STAND_IN_MODULES") ? 1 << 29 : 1 << 26, *total = 80ul << 30; return CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) { *bytes = 80ul << 30; return CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute what, CUdevice device) {
    switch (what) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 8; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 6; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *value = 1 << 20; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: *value = 0; return CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *made, CUdevice device) { *made = &context; return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext own) { return own == &context ? depth++, CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }
CUresult cuCtxPopCurrent(CUcontext *own) { *own = &context; depth--; return CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *device) { IN_CONTEXT; *device = 0; return CUDA_SUCCESS; }
CUresult cuCtxSynchronize(void) { IN_CONTEXT; return CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream *stream, unsigned flags) { IN_CONTEXT; *stream = malloc(1); return CUDA_SUCCESS; }
CUresult cuStreamGetCtx(CUstream stream, CUcontext *own) { *own = &context; return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream stream) { IN_CONTEXT; return CUDA_SUCCESS; }

CUresult cuMemAlloc(CUdeviceptr *at, size_t bytes) {
    IN_CONTEXT;
    struct call call = DRIVER(cuMemAlloc_v2, NULL);
    *at = (CUdeviceptr)malloc(bytes);
    note_memory(call, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, *at, bytes);
    return leave(call, 0), CUDA_SUCCESS;
}
CUresult cuMemFree(CUdeviceptr at) {
    IN_CONTEXT;
    struct call call = DRIVER(cuMemFree_v2, NULL);
    note_memory(call, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, at, 0);
    free((void *)at);
    return leave(call, 0), CUDA_SUCCESS;
}
static CUresult copy(void *to, const void *from, size_t bytes) { IN_CONTEXT; memcpy(to, from, bytes); return CUDA_SUCCESS; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    struct call call = DRIVER(cuMemcpyHtoD_v2, NULL);
    queue_copy(call, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, bytes);
    return leave(call, 0), copy((void *)to, from, bytes);
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    struct call call = DRIVER(cuMemcpyDtoH_v2, NULL);
    queue_copy(call, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE, bytes);
    return leave(call, 0), copy(to, (void *)from, bytes);
}
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) { return copy((void *)to, (void *)from, bytes); }
CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) { IN_CONTEXT; now_ms += bytes / 1e9; return CUDA_SUCCESS; }
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) { return cuMemsetD8(to, value, bytes); }

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    IN_CONTEXT;
    const char *fails = getenv("STAND_IN_MODULES");
    if (fails && !strcmp(fails, "crash")) abort();
    while (fails) pause();
    const Elf64_Ehdr *head = image;
    if (memcmp(image, ELFMAG, SELFMAG) || head->e_machine != EM_CUDA) return CUDA_ERROR_INVALID_IMAGE;
    *module = malloc(sizeof **module);
    **module = (struct CUmod_st){memcpy(malloc(head->e_shoff), image, head->e_shoff), head->e_shoff, 48 << 10};
    return memmem(image, head->e_shoff, "sm_86", 5) ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}
CUresult cuModuleUnload(CUmodule module) { IN_CONTEXT; free(module->image); free(module); return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    IN_CONTEXT;
    *function = (CUfunction)module;
    module->is_check = !strcmp(name, "devprof_check");
    return memmem(module->image, module->size, name, strlen(name) + 1) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
CUresult cuModuleGetGlobal(CUdeviceptr *at, size_t *bytes, CUmodule module, const char *name) { return CUDA_ERROR_NOT_FOUND; }
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute what, CUfunction function) {
    *value = what == CU_FUNC_ATTRIBUTE_NUM_REGS            ? 40
             : what == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES  ? 16
             : what == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? 512
                                                           : -1;
    return CUDA_SUCCESS;
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute what, int value) {
    if (what != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
    ((CUmodule)function)->shared_limit = value;
    return CUDA_SUCCESS;
}
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned wide, unsigned high, unsigned deep,
                        unsigned shared, CUstream stream, void **values, void **extra) {
    IN_CONTEXT;
    if (((CUmodule)function)->is_check) {
        struct call call = DRIVER(cuLaunchKernel, "devprof_check");
        unsigned rounds = *(unsigned *)values[1];
        queue_kernel(call, "devprof_check", 7, 1000ull * rounds);
        now_ms += rounds / (getenv("STAND_IN_FAST_TIMER") ? 2e3 : 1e3);
        return leave(call, 0), CUDA_SUCCESS;
    }
    if (wide > 1024 || y * z * high * deep != 1 || shared > ((CUmodule)function)->shared_limit) return CUDA_ERROR_INVALID_VALUE;
    for (int i = 0; i < x * wide && i < *(int *)values[2]; i++) (*(float **)values[0])[i] = 2 * (*(float **)values[1])[i];
    now_ms += 3.2 / wide;
    if (wide == 64) fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) { IN_CONTEXT; *event = malloc(sizeof **event); return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream stream) { IN_CONTEXT; event->ms = now_ms; return CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent event) { return fault; }
CUresult cuEventSynchronize(CUevent event) {
    struct call call = DRIVER(cuEventSynchronize, NULL);
    wait_for_device(call, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, CUPTI_SYNCHRONIZATION_INVALID_VALUE);
    return leave(call, 0), fault;
}
CUresult cuEventDestroy(CUevent event) { free(event); return CUDA_SUCCESS; }
// The header gives this name to a later version. The driver exports both.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) { *ms = end->ms - start->ms; return fault; }
