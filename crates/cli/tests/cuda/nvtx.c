// Every way to mark with NVTX, with no CUDA. It fails if a push or a pop gives the wrong depth.

#include <assert.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static nvtxEventAttributes_t with(int type, nvtxMessageValue_t message) {
    return (nvtxEventAttributes_t){.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = type, .message = message};
}

static void *worker(void *range) {
    nvtxNameOsThreadW(pthread_self(), L"wörker");
    nvtxRangePushA("on the worker"), nvtxRangePop();
    nvtxRangeEnd(*(nvtxRangeId_t *)range);
    return NULL;
}

static void pop_late(void) { nvtxRangePop(); }

int main(void) {
    nvtxNameOsThreadA(gettid(), "leader");
    nvtxDomainHandle_t net = nvtxDomainCreateA("net"), disk = nvtxDomainCreateW(L"disk");
    nvtxEventAttributes_t plain = with(NVTX_MESSAGE_TYPE_ASCII, (nvtxMessageValue_t){.ascii = "send"}),
                          wide = with(NVTX_MESSAGE_TYPE_UNICODE, (nvtxMessageValue_t){.unicode = L"行列 🚀"}),
                          known = with(NVTX_MESSAGE_TYPE_REGISTERED, (nvtxMessageValue_t){.registered = nvtxDomainRegisterStringA(disk, "send")}),
                          known_wide = with(NVTX_MESSAGE_TYPE_REGISTERED, (nvtxMessageValue_t){.registered = nvtxDomainRegisterStringW(NULL, L"é")}),
                          nameless = with(NVTX_MESSAGE_UNKNOWN, (nvtxMessageValue_t){.ascii = (char *)1});

    assert(nvtxRangePop() < 0);
    assert(nvtxRangePushA("outer") == 0 && nvtxRangePushW(L"inner") == 1);
    // Each domain has its own stack, so this outlasts those two.
    assert(nvtxDomainRangePushEx(net, &plain) == 0);
    assert(nvtxRangePop() == 1 && nvtxDomainRangePop(NULL) == 0);
    usleep(20000);
    assert(nvtxDomainRangePop(nvtxDomainCreateA("net")) == 0);

    for (int i = 0; i < 3; i++) nvtxDomainRangeEnd(disk, nvtxDomainRangeStartEx(disk, &known));
    nvtxRangePushEx(&wide), nvtxRangePushEx(&nameless), nvtxRangePushA(NULL), nvtxRangePushA("bad \xff");
    for (int i = 0; i < 4; i++) nvtxRangePop();
    nvtxRangeEnd(nvtxRangeStartW(L"started")), nvtxRangeEnd(nvtxRangeStartEx(&known_wide)), nvtxRangeEnd(0);
    nvtxMarkA("mark"), nvtxMarkW(L"mark"), nvtxMarkEx(&wide), nvtxDomainMarkEx(net, &plain);
    nvtxNameCategoryA(1, "unused"), nvtxDomainDestroy(disk);

    pthread_t thread;
    nvtxRangeId_t range = nvtxRangeStartA("across threads");
    pthread_create(&thread, NULL, worker, &range), pthread_join(thread, NULL);

    nvtxRangePushA("around a fork");
    if (!fork()) nvtxRangePop(), nvtxMarkA("in the child"), exit(0);
    wait(NULL), nvtxRangePop();

    nvtxRangePushA("until exit"), atexit(pop_late);
    assert(nvtxDomainIsEnabled(net) && nvtxRangePushPayload(NULL, NULL, 0) == 1 && nvtxRangePop() == 1);
}
