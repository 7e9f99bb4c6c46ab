// Correct uses of streams, graphs and shared memory, none of which may be told anything.
#include <chrono>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <thread>
#include <vector>

constexpr int N = 1000, PARTS = 4, PART = N / PARTS;

__global__ void add(int* a, int value, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) a[i] += value;
}
__global__ void add_every_other(int* a, int first) { a[2 * threadIdx.x + first] += 1; }
__global__ void count(int* total) { atomicAdd(total, 1); }
__global__ void sum(const int* a, const int* b, int* c) { c[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x]; }

cudaStream_t streams[PARTS];
int *device, *pinned, *managed;

// The host fills each chunk while the earlier ones, on the same page, are under way.
void chunks() {
    for (int part = 0; part < PARTS; part++) {
        int at = part * PART;
        for (int i = 0; i < PART; i++) pinned[at + i] = at + i;
        cudaMemcpyAsync(device + at, pinned + at, PART * sizeof(int), cudaMemcpyHostToDevice, streams[part]);
        add<<<1, 64, 0, streams[part]>>>(device + at, 1, PART);
        cudaMemcpyAsync(pinned + at, device + at, PART * sizeof(int), cudaMemcpyDeviceToHost, streams[part]);
    }
    // A finished chunk is saved while its neighbours are not finished.
    cudaStreamSynchronize(streams[1]);
    FILE* file = fopen("/dev/null", "w");
    setvbuf(file, nullptr, _IONBF, 0);
    printf("saved %zu\n", fwrite(pinned + PART, sizeof(int), PART, file));
    fclose(file);
    while (cudaStreamQuery(streams[3]) == cudaErrorNotReady) {}
    printf("last %d\n", pinned[N - 1]);
    cudaDeviceSynchronize();
}

void sharing() {
    memset(managed, 0, N * sizeof(int));
    for (int part = 0; part < 2; part++) add_every_other<<<1, 32, 0, streams[part]>>>(managed, part);
    for (cudaStream_t stream : streams) count<<<1, 32, 0, stream>>>(managed + 100);
    managed[200] = 7;
    cudaDeviceSynchronize();
    sum<<<1, 32>>>(managed, managed + 32, device);
    printf("inputs can be read meanwhile: %d %d %d\n", managed[0], managed[100], managed[200]);
    cudaDeviceSynchronize();
}

struct List {
    int count, *values;
};
__global__ void total(const List* list, const int* more, int* sum) { *sum += list->values[list->count] + *more; }

// Managed memory is set by a call of CUDA's, by the system, by another thread and by a copy.
void set_in_other_ways() {
    List* list;
    int *read, *sum, zero = 0;
    cudaMallocManaged(&list, sizeof(List)), cudaMallocManaged(&read, 1 << 16), cudaMallocManaged(&sum, sizeof(int));
    cudaMallocManaged(&list->values, sizeof(int));
    std::ifstream("/dev/zero").read((char*)read, 1 << 16);
    std::thread([=] { list->values[0] = 5, list->count = 0; }).join();
    cudaMemcpy(sum, &zero, sizeof zero, cudaMemcpyDefault);
    total<<<1, 1>>>(list, read + 9000, sum);
    cudaDeviceSynchronize();
    printf("set in other ways %d\n", *sum);
    cudaFree(list->values), cudaFree(list), cudaFree(read), cudaFree(sum);
}

void forked(bool is_captured) {
    cudaEvent_t fork, join;
    cudaEventCreateWithFlags(&fork, cudaEventDisableTiming), cudaEventCreateWithFlags(&join, cudaEventDisableTiming);
    if (is_captured) cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
    cudaMemsetAsync(device, 0, 96 * sizeof(int), streams[0]);
    cudaEventRecord(fork, streams[0]), cudaStreamWaitEvent(streams[1], fork);
    add<<<1, 32, 0, streams[0]>>>(device, 1, 32);
    add<<<1, 32, 0, streams[1]>>>(device + 32, 2, 32);
    cudaEventRecord(join, streams[1]), cudaStreamWaitEvent(streams[0], join);
    sum<<<1, 32, 0, streams[0]>>>(device, device + 32, device + 64);
    if (is_captured) {
        cudaGraph_t graph;
        cudaGraphExec_t instance;
        cudaStreamEndCapture(streams[0], &graph), cudaGraphInstantiate(&instance, graph);
        // Launches of one graph wait for each other, in whichever streams.
        cudaGraphLaunch(instance, streams[2]), cudaGraphLaunch(instance, streams[3]);
    }
    // The default stream waits for every blocking one.
    int got;
    cudaMemcpy(&got, device + 64, sizeof got, cudaMemcpyDeviceToHost);
    printf("joined %d\n", got);
}

void host_function() {
    cudaMemcpyAsync(pinned, device + 64, sizeof(int), cudaMemcpyDeviceToHost, streams[0]);
    cudaLaunchHostFunc(streams[0], [](void*) { pinned[1] = pinned[0] + 1; }, nullptr);
    cudaStreamSynchronize(streams[0]);
    printf("from the host function %d\n", pinned[1]);
}

void threads() {
    auto work = [](int part) {
        std::vector<int> own(PART);
        add<<<1, 64, 0, cudaStreamPerThread>>>(device + part * PART, 0, PART);
        cudaMemcpyAsync(own.data(), device + part * PART, PART * sizeof(int), cudaMemcpyDeviceToHost, cudaStreamPerThread);
        cudaStreamSynchronize(cudaStreamPerThread);
    };
    std::thread first(work, 0), second(work, 1);
    first.join(), second.join();
}

void bytes_on_purpose() {
    cudaMemset(device, 0xff, N * sizeof(int)), cudaMemset(device, 0x3f, N * sizeof(int)), cudaMemset(device, -1, 4);
    float bits;
    char bytes[64];
    cudaMemcpy(&bits, device, sizeof bits, cudaMemcpyDeviceToHost);
    cudaMemcpy(bytes, device, sizeof bytes, cudaMemcpyDeviceToHost);
    int rows[4][8];
    cudaMemcpy(rows[0], device, sizeof rows, cudaMemcpyDeviceToHost);
    auto before = std::chrono::steady_clock::now();
    add<<<1, 32>>>(device, 0, 32);
    cudaDeviceSynchronize();
    printf("timed %d\n", std::chrono::steady_clock::now() > before);
}

int main() {
    for (cudaStream_t& stream : streams) cudaStreamCreate(&stream);
    cudaMalloc(&device, N * sizeof(int)), cudaMallocHost(&pinned, N * sizeof(int)), cudaMallocManaged(&managed, N * sizeof(int));
    chunks(), sharing(), set_in_other_ways();
    forked(false), forked(true), host_function(), threads(), bytes_on_purpose();
    return cudaDeviceSynchronize();
}
