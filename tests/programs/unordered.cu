// Mistakes around a kernel, in other forms than those of ../mistakes. Each marked line is told the kind that it names.
#include <cstdio>
#include <ctime>
#include <vector>

__global__ void set(int* a, int value) { a[threadIdx.x] = value; }
__global__ void set_one(int* a, int at) { a[at] = 1; }
__global__ void count(int* total) { atomicAdd(total, 1); } // simulator: uninitialized
__global__ void count_again(int* total) { atomicAdd(total, 1); } // uninitialized

cudaStream_t first, second;
int *device, *pinned, *managed, got[32];

void between_streams() {
    set<<<1, 32, 0, first>>>(device, 1);
    cudaMemcpyAsync(pinned, device, sizeof got, cudaMemcpyDeviceToHost, second); // stream-race
    cudaDeviceSynchronize();

    cudaStream_t apart;
    cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
    cudaMemset(device, 0, sizeof got);
    set<<<1, 32, 0, apart>>>(device, 2); // stream-race
    cudaDeviceSynchronize();

    set<<<1, 32, 0, cudaStreamPerThread>>>(device, 3);
    cudaMemsetAsync(device + 31, 0, sizeof(int), first); // stream-race
    cudaDeviceSynchronize();

    int* scratch;
    cudaMallocAsync(&scratch, sizeof got, first);
    set<<<1, 32, 0, second>>>(scratch, 4); // stream-race
    cudaDeviceSynchronize();
}

void on_the_host() {
    managed[500000] = managed[500001] = 0;
    set_one<<<1, 1>>>(managed, 500001);
    got[0] = *(volatile int*)&managed[500000];
    got[1] = managed[500001]; // stream-race
    cudaDeviceSynchronize();
    count<<<1, 32>>>(managed + 100000);
    cudaDeviceSynchronize();

    int* total;
    cudaMallocManaged(&total, sizeof(int));
    count_again<<<1, 32>>>(total);
    cudaDeviceSynchronize();

    cudaMemcpyAsync(device, pinned, sizeof got, cudaMemcpyHostToDevice, first);
    pinned[31] = 0; // stream-race
    cudaDeviceSynchronize();

    clock_t before = clock();
    set<<<1, 32>>>(device, 5);
    got[2] = clock() - before; // suspicious
    cudaDeviceSynchronize();
}

void sizes() {
    std::vector<int> few(8);
    cudaMemcpy(device, few.data(), sizeof got, cudaMemcpyHostToDevice); // out-of-bounds
    int two[2] = {};
    cudaMemcpy(device, two, 3 * sizeof(int), cudaMemcpyHostToDevice); // out-of-bounds
    int *result, *on_host = got;
    cudaMalloc(&result, sizeof got);
    set<<<1, 32>>>(result, 6);
    cudaMemcpy(on_host, result, sizeof(on_host), cudaMemcpyDeviceToHost); // suspicious
    cudaFree(result);
    cudaMemset(device, 1, sizeof got); // suspicious
    cudaMemset((void*)device, 1000, sizeof got); // suspicious
    int* huge;
    if (cudaMalloc(&huge, size_t(1) << 45)) cudaGetLastError(); // null-pointer
    if (cudaMemcpy(huge, got, sizeof got, cudaMemcpyHostToDevice)) cudaGetLastError();
}

void in_a_graph() {
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaGraphNode_t nodes[2];
    cudaGraphCreate(&graph, 0);
    cudaGraphAddMemcpyNode1D(nodes, graph, nullptr, 0, device, pinned, 8, cudaMemcpyHostToDevice); // stream-race
    cudaGraphAddMemcpyNode1D(nodes + 1, graph, nullptr, 0, pinned + 8, device, 8, cudaMemcpyDeviceToHost);
    cudaGraphInstantiate(&instance, graph), cudaGraphLaunch(instance, first);
    cudaDeviceSynchronize();
}

void in_a_capture() {
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaEvent_t fork, join;
    cudaEventCreate(&fork), cudaEventCreate(&join);
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
    cudaEventRecord(fork, first), cudaStreamWaitEvent(second, fork);
    set<<<1, 32, 0, first>>>(device, 7); // stream-race
    set<<<1, 32, 0, second>>>(device, 8);
    cudaEventRecord(join, second), cudaStreamWaitEvent(first, join);
    cudaStreamEndCapture(first, &graph);
    cudaGraphInstantiate(&instance, graph), cudaGraphLaunch(instance, first);
    cudaDeviceSynchronize();
}

int main() {
    cudaStreamCreate(&first), cudaStreamCreate(&second);
    cudaMalloc(&device, sizeof got), cudaMallocHost(&pinned, sizeof got), cudaMallocManaged(&managed, 2 << 20);
    between_streams(), on_the_host(), sizes(), in_a_graph(), in_a_capture();
}
