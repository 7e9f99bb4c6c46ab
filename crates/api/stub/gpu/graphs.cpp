// The first launch of a graph is made node by node, in an order that the graph allows, so that its kernels can be
// rehearsed and its races found. That is done only for a graph whose nodes mean the same when given to a stream.

extern "C" {
cudaError_t __real_cudaPeekAtLastError();
cudaError_t __real_cudaGetLastError();
cudaError_t __real_cudaGraphKernelNodeGetParams(cudaGraphNode_t, cudaKernelNodeParams*);
cudaError_t __real_cudaGraphMemcpyNodeGetParams(cudaGraphNode_t, cudaMemcpy3DParms*);
cudaError_t __real_cudaGraphMemsetNodeGetParams(cudaGraphNode_t, cudaMemsetParams*);
cudaError_t __real_cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t);
cudaError_t __real_cudaMemcpyAsync(void*, const void*, size_t, cudaMemcpyKind, cudaStream_t);
cudaError_t __real_cudaMemsetAsync(void*, int, size_t, cudaStream_t);
}

namespace {

constexpr size_t MOST_NODES = 256;
// A program that instantiates graphs in a loop has only its first ones read.
constexpr unsigned MOST_GRAPHS = 16;

// Gives a node's work to a stream.
using NodeWork = std::function<cudaError_t(cudaStream_t)>;

struct Step {
    NodeWork work;
    void* site;
    // The indices of the steps that it waits for.
    std::vector<uint64_t> after;
};

struct Graphs {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    unsigned read_count = 0;
    // Where each node was added or captured.
    std::map<cudaGraphNode_t, void*> sites;
    // Of the graphs that have been neither launched nor changed.
    std::map<cudaGraphExec_t, std::vector<Step>> steps;
    // A graph's launches wait for each other, so its second waits for this event at the end of its first.
    std::map<cudaGraphExec_t, void*> ends;

    void add_site(cudaGraphNode_t node, void* site) {
        if (read_count < MOST_GRAPHS) sites[node] = site;
    }
};
using LockedGraphs = LockedValue<Graphs>;

// Lives for as long as a call that adds a node.
struct AddedNode {
    cudaGraphNode_t* node;
    ~AddedNode() {
        if (node) LockedGraphs()->add_site(*node, call_site);
    }
};

void note_captured_node(cudaStream_t stream, void* site) {
    int status = 0;
    const cudaGraphNode_t* latest;
    size_t count = 0;
    call_driver("cuStreamGetCaptureInfo_v2", stream, &status, nullptr, nullptr, &latest, &count);
    if (status == cudaStreamCaptureStatusActive && count == 1) LockedGraphs()->add_site(*latest, site);
}

NodeWork kernel_work(cudaGraphNode_t node) {
    for (int attribute : {cudaLaunchAttributeCooperative, cudaLaunchAttributeClusterDimension}) {
        cudaLaunchAttributeValue value = {};
        if (call_driver("cuGraphKernelNodeGetAttribute", node, attribute, &value) == 0 && value.cooperative) return {};
    }
    cudaKernelNodeParams given = {};
    if (__real_cudaGraphKernelNodeGetParams(node, &given) || given.extra) return {};
    const void* kernel = LockedLaunches()->function_of(given.func);
    if (!kernel || (!given.kernelParams && !parameter_sizes(kernel).empty())) return {};
    Launch launch(kernel, given.gridDim, given.blockDim, given.kernelParams, given.sharedMemBytes, nullptr, false);
    return [launch](cudaStream_t stream) mutable {
        std::vector<void*> arguments;
        char* next = launch.arguments.data();
        for (uint32_t bytes : parameter_sizes(launch.kernel)) arguments.push_back(std::exchange(next, next + bytes));
        launch.stream = stream, launch_site = call_site;
        return watch_launch(CHEVRONS, launch, launch_time(), [&] {
            return Deadline(), __real_cudaLaunchKernel(launch.kernel, launch.grid, launch.block, arguments.data(),
                                                       launch.shared, stream);
        });
    };
}

// A stream would read other memory during the call, and a graph reads it when the node's turn comes.
bool is_known_to_driver(const void* address) {
    const int MEMORY_TYPE = 2;
    unsigned type;
    return call_driver("cuPointerGetAttribute", &type, MEMORY_TYPE, address) == 0;
}

NodeWork copy_work(cudaGraphNode_t node) {
    cudaMemcpy3DParms given = {};
    if (__real_cudaGraphMemcpyNodeGetParams(node, &given) || given.srcArray || given.dstArray) return {};
    if (given.extent.height > 1 || given.extent.depth > 1) return {};
    if (given.srcPos.y || given.srcPos.z || given.dstPos.y || given.dstPos.z) return {};
    void *to = (char*)given.dstPtr.ptr + given.dstPos.x, *from = (char*)given.srcPtr.ptr + given.srcPos.x;
    if (!is_known_to_driver(to) || !is_known_to_driver(from)) return {};
    return [to, from, bytes = given.extent.width](cudaStream_t stream) {
        return WATCH(NOTE_AFTER, server::cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream),
                     (Deadline(), __real_cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream)));
    };
}

NodeWork fill_work(cudaGraphNode_t node) {
    cudaMemsetParams given = {};
    if (__real_cudaGraphMemsetNodeGetParams(node, &given) || given.height > 1) return {};
    int byte = given.value & 0xff;
    for (unsigned index = 1; index < given.elementSize; index++)
        if ((given.value >> 8 * index & 0xff) != byte) return {};
    return [to = given.dst, byte, bytes = given.width * given.elementSize](cudaStream_t stream) {
        return WATCH(NOTE_AFTER, server::cudaMemsetAsync(to, byte, bytes, stream),
                     (Deadline(), __real_cudaMemsetAsync(to, byte, bytes, stream)));
    };
}

// It is empty if a stream cannot stand for the node.
NodeWork node_work(cudaGraphNode_t node) {
    int type = -1;
    call_driver("cuGraphNodeGetType", node, &type);
    switch (type) {
    case cudaGraphNodeTypeKernel: return kernel_work(node);
    case cudaGraphNodeTypeMemcpy: return copy_work(node);
    case cudaGraphNodeTypeMemset: return fill_work(node);
    case cudaGraphNodeTypeEmpty: return [](cudaStream_t) { return cudaSuccess; };
    default: return {};
    }
}

// Calls a function of the driver that lists nodes. Returns whether it has worked, and the list is short enough.
bool list_nodes(const char* function, void* owner, std::vector<cudaGraphNode_t>& nodes) {
    size_t count = 0;
    if (call_driver(function, owner, nullptr, &count) || count > MOST_NODES) return false;
    nodes.resize(count);
    return count == 0 || call_driver(function, owner, nodes.data(), &count) == 0;
}

// Adds a node's step after those of its dependencies. Returns whether all of them have work that a stream can do.
bool add_step(cudaGraphNode_t node, std::map<cudaGraphNode_t, uint64_t>& indices, std::vector<Step>& steps) {
    if (indices.count(node)) return true;
    Step step = {node_work(node), LockedGraphs()->sites[node]};
    std::vector<cudaGraphNode_t> dependencies;
    if (!step.work || !list_nodes("cuGraphNodeGetDependencies", node, dependencies)) return false;
    for (cudaGraphNode_t earlier : dependencies) {
        if (!add_step(earlier, indices, steps)) return false;
        step.after.push_back(indices[earlier]);
    }
    return indices[node] = steps.size(), steps.push_back(step), true;
}

void read_graph(cudaGraphExec_t instance, cudaGraph_t graph) {
    Deadline deadline;
    // A failure in reading a node must not replace an error that the program has yet to look at.
    if (is_profiled() || __real_cudaPeekAtLastError() || LockedGraphs()->read_count >= MOST_GRAPHS) return;
    LockedGraphs()->read_count++;
    std::vector<cudaGraphNode_t> nodes;
    std::map<cudaGraphNode_t, uint64_t> indices;
    std::vector<Step> steps;
    auto add = [&](cudaGraphNode_t node) { return add_step(node, indices, steps); };
    if (list_nodes("cuGraphGetNodes", graph, nodes) && std::all_of(nodes.rbegin(), nodes.rend(), add))
        LockedGraphs()->steps[instance] = steps;
    __real_cudaGetLastError();
}

void forget_steps(cudaGraphExec_t instance) { LockedGraphs()->steps.erase(instance); }

cudaError_t launch_steps(cudaGraphExec_t instance, const std::vector<Step>& steps, cudaStream_t stream) {
    cudaError_t result = cudaSuccess;
    void *graph_site = call_site, *end;
    for (const Step& step : steps) {
        server::graph_step(Bytes{step.after.data(), step.after.size() * sizeof(uint64_t)}).note();
        // Two nodes may make the very same launch.
        LockedLaunches()->calls++;
        call_site = step.site ? step.site : graph_site;
        if ((result = step.work(stream))) break;
    }
    server::end_graph().note();
    if (call_driver("cuEventCreate", &end, cudaEventDisableTiming) == 0)
        call_driver("cuEventRecord", end, stream), LockedGraphs()->ends[instance] = end;
    return result;
}

template <class Real> cudaError_t watch_cudaGraphLaunch(Real real, cudaGraphExec_t instance, cudaStream_t given) {
    cudaStream_t stream = explicit_stream(given);
    auto steps = LockedGraphs()->steps.extract(instance);
    if (auto end = LockedGraphs()->ends.extract(instance))
        call_driver("cuStreamWaitEvent", stream, end.mapped(), 0), call_driver("cuEventDestroy_v2", end.mapped());
    bool can_step = steps && channel >= 0 && !has_proven_fault && LockedLaunches()->can_pause();
    if (can_step && server::begin_graph(stream).ask()) return launch_steps(instance, steps.mapped(), stream);
    return WATCH(NOTE_AFTER, Request("cudaGraphLaunch"), real());
}

template <class Real>
cudaError_t watch_cudaGraphInstantiate(Real real, cudaGraphExec_t* instance, cudaGraph_t graph,
                                       unsigned long long flags) {
    cudaError_t result = WATCH(NOTE_AFTER, Request("cudaGraphInstantiate"), real());
    if (result == cudaSuccess && flags == 0) read_graph(*instance, graph);
    return result;
}

template <class Real, class... Rest> cudaError_t watch_cudaGraphInstantiateWithFlags(Real real, Rest... rest) {
    return watch_cudaGraphInstantiate(real, rest...);
}

template <class Real> cudaError_t watch_cudaStreamBeginCapture(Real real, cudaStream_t, cudaStreamCaptureMode) {
    cudaError_t result = WATCH(NOTE_AFTER, Request("cudaStreamBeginCapture"), real());
    return captures += result == cudaSuccess, result;
}

template <class Real, class... Rest>
cudaError_t watch_cudaStreamBeginCaptureToGraph(Real real, cudaStream_t stream, Rest...) {
    return watch_cudaStreamBeginCapture(real, stream, {});
}

template <class Real> cudaError_t watch_cudaStreamEndCapture(Real real, cudaStream_t, cudaGraph_t*) {
    cudaError_t result = WATCH(NOTE_AFTER, Request("cudaStreamEndCapture"), real());
    return captures -= result == cudaSuccess || result == cudaErrorStreamCaptureInvalidated, result;
}

} // namespace
