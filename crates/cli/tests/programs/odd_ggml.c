/* With -DLIBRARY, a ggml that has almost nothing of the real one's. Without, a program that loads it privately and runs a graph. */
#include <dlfcn.h>
#include <stdio.h>

#ifdef LIBRARY
int ggml_backend_graph_compute_async(long backend, long graph) { return backend + graph; }
int ggml_backend_sched_graph_compute_async(long scheduler, long graph) { return 1 + ggml_backend_graph_compute_async(scheduler, graph); }
int run(void) { return 1 + ggml_backend_sched_graph_compute_async(10, 30); }
#else
int main(void) {
    int (*run)(void) = dlsym(dlopen("./libodd.so", RTLD_NOW | RTLD_LOCAL), "run");
    return printf("%d %d\n", run(), run()) < 0;
}
#endif
