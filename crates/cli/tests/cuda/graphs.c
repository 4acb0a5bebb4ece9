// The stand-in driver's graphs. Each copy of a node is announced as created and then as cloned, which is what
// NVIDIA's sample `cuda_graphs_trace` expects. An update keeps the executable graph's ids. As on an
// H100, the nodes of a child graph run under further ids of their parent's, which are never announced.

#include "stand_in.h"

static CUgraph capturing;

static CUgraph new_graph(void) {
    static uint32_t last_id;
    CUgraph graph = calloc(1, sizeof *graph);
    graph->id = ++last_id;
    return graph;
}

static void announce(uint32_t id, CUpti_GraphData graph) {
    struct tool *own = tool;
    CUpti_ResourceData data = {.resourceDescriptor = &graph};
    if (own) own->callback(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

static CUgraphNode add_node(CUgraph graph, const char *name) {
    if (graph->count == MAX_NODES) abort();
    CUgraphNode node = graph->nodes + graph->count;
    *node = (struct CUgraphNode_st){(uint64_t)graph->id << 32 | graph->count, name ? strdup(name) : NULL};
    graph->count++;
    announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, (CUpti_GraphData){.graph = graph, .node = node});
    return node;
}

// The runtime's call wraps the driver's, which has callbacks and no record of its own.
static struct call enter_driver(uint32_t id, const void *parameters) {
    struct call call = {.domain = CUPTI_CB_DOMAIN_DRIVER_API, .id = id, .parameters = parameters};
    call_back(call, CUPTI_API_ENTER, 0);
    return call;
}

void begin_capture(void) {
    struct call call = RUNTIME(cudaStreamBeginCapture_v10000);
    struct call inner = enter_driver(CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2, NULL);
    capturing = new_graph();
    call_back(inner, CUPTI_API_EXIT, 0), leave(call, 0);
}

int capture_node(const char *name) { return capturing && add_node(capturing, name); }

CUgraph end_capture(void) {
    struct call call = RUNTIME(cudaStreamEndCapture_v10000);
    struct call inner = enter_driver(CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, NULL);
    CUgraph graph = capturing;
    capturing = NULL;
    call_back(inner, CUPTI_API_EXIT, 0), leave(call, 0);
    return graph;
}

CUgraph clone_graph(CUgraph original) {
    CUgraph graph = new_graph();
    for (CUgraphNode from = original->nodes; from < original->nodes + original->count; from++) {
        CUgraphNode node = add_node(graph, from->name);
        if (from->child) node->child = clone_graph(from->child);
        announce(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
                 (CUpti_GraphData){.graph = graph, .originalGraph = original, .node = node, .originalNode = from});
    }
    return graph;
}

CUgraph parent_of_graph(CUgraph child) {
    CUgraph graph = new_graph();
    CUgraphNode node = add_node(graph, NULL);
    node->child = clone_graph(child);
    return graph;
}

CUgraph instantiate_graph(CUgraph graph) {
    CUgraphExec exec = NULL;
    cuGraphInstantiateWithFlags_params parameters = {.phGraphExec = &exec, .hGraph = graph};
    struct call call = RUNTIME(cudaGraphInstantiateWithFlags_v11040);
    struct call inner = enter_driver(CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags, &parameters);
    exec = (CUgraphExec)clone_graph(graph);
    call_back(inner, CUPTI_API_EXIT, 0), leave(call, 0);
    return (CUgraph)exec;
}

void update_graph(CUgraph exec, CUgraph graph, CUresult result) {
    cuGraphExecUpdate_v2_params parameters = {.hGraphExec = (CUgraphExec)exec, .hGraph = graph};
    struct call call = RUNTIME(cudaGraphExecUpdate_v10020);
    struct call inner = enter_driver(CUPTI_DRIVER_TRACE_CBID_cuGraphExecUpdate_v2, &parameters);
    for (int i = 0; !result && i < exec->count; i++) exec->nodes[i].name = graph->nodes[i].name;
    call_back(inner, CUPTI_API_EXIT, result), leave(call, result);
}

static void run_node(struct call call, CUgraphNode node, uint64_t id) {
    call.node = id;
    if (node->name) queue_kernel(call, node->name, 7, 10000);
    else queue_copy(call, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, 64);
}

static void run_nodes(struct call call, CUgraph graph) {
    uint64_t next_id = (uint64_t)graph->id << 32 | graph->count;
    for (CUgraphNode node = graph->nodes; node < graph->nodes + graph->count; node++) {
        if (!node->child) run_node(call, node, node->id);
        else for (int i = 0; i < (int)node->child->count; i++) run_node(call, node->child->nodes + i, next_id++);
    }
}

void launch_graph(CUgraph exec) {
    struct call call = RUNTIME(cudaGraphLaunch_v10000);
    run_nodes(call, exec);
    leave(call, 0);
}
