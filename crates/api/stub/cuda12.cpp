// The calls whose parameters CUDA 13 changed, in the forms that CUDA 12 has. The server knows only the newer forms.
#if CUDART_VERSION < 13000
namespace { namespace server {

cudaMemLocation location_of(int device) {
    return {device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice, device};
}

Request cudaMemPrefetchAsync(const void* address, size_t bytes, int device, cudaStream_t stream) {
    return server::cudaMemPrefetchAsync(address, bytes, location_of(device), 0u, stream);
}

Request cudaMemAdvise(const void* address, size_t bytes, cudaMemoryAdvise advice, int device) {
    return server::cudaMemAdvise(address, bytes, advice, location_of(device));
}

// The calls below have gained a parameter for the data of a graph's edges.
void* const NO_EDGES = nullptr;
using Node = cudaGraphNode_t;

Request cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                 cudaGraph_t* graph, const Node** nodes, size_t* count) {
    return server::cudaStreamGetCaptureInfo(stream, status, id, graph, nodes, NO_EDGES, count);
}

Request cudaStreamUpdateCaptureDependencies(cudaStream_t stream, Node* after, size_t count, unsigned flags) {
    return server::cudaStreamUpdateCaptureDependencies(stream, after, NO_EDGES, count, flags);
}

Request cudaGraphAddDependencies(cudaGraph_t graph, const Node* from, const Node* to, size_t count) {
    return server::cudaGraphAddDependencies(graph, from, to, NO_EDGES, count);
}

Request cudaGraphRemoveDependencies(cudaGraph_t graph, const Node* from, const Node* to, size_t count) {
    return server::cudaGraphRemoveDependencies(graph, from, to, NO_EDGES, count);
}

Request cudaGraphGetEdges(cudaGraph_t graph, Node* from, Node* to, size_t* count) {
    return server::cudaGraphGetEdges(graph, from, to, NO_EDGES, count);
}

Request cudaGraphNodeGetDependencies(Node node, Node* nodes, size_t* count) {
    return server::cudaGraphNodeGetDependencies(node, nodes, NO_EDGES, count);
}

Request cudaGraphNodeGetDependentNodes(Node node, Node* nodes, size_t* count) {
    return server::cudaGraphNodeGetDependentNodes(node, nodes, NO_EDGES, count);
}

Request cudaGraphAddNode(Node* result, cudaGraph_t graph, const Node* after, size_t count,
                         cudaGraphNodeParams* parameters) {
    return server::cudaGraphAddNode(result, graph, after, NO_EDGES, count, parameters);
}

} }
#endif
