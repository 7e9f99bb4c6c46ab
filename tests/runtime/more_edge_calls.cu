// The rest of the families of calls in edge_calls.cu: their flags, their enumerations and their limits.
#include <cstdio>
#include <cstdlib>
#include <cstring>

__device__ int table[4];
__global__ void nothing() {}
__global__ void bump(int* p) { *p += 1; }
__global__ void indexed(int* p) {
    int own[64];
    for (int i = 0; i < 64; i++) own[i] = p[i];
    *p = own[p[1] & 63];
}
__global__ void hungry(float* out, int rounds) {
    float v[100];
#pragma unroll
    for (int k = 0; k < 100; k++) v[k] = k + threadIdx.x;
    for (int r = 0; r < rounds; r++) {
#pragma unroll
        for (int k = 0; k < 100; k++) v[k] = fminf(v[k] * v[(k + 7) % 100] + 1, 1);
    }
#pragma unroll
    for (int k = 0; k < 100; k++) out[k] = v[k];
}

static void tell(const char* call, cudaError_t error) {
    printf("%s: %s\n", call, cudaGetErrorName(error));
    cudaGetLastError();
}
#define TRY(...) tell(#__VA_ARGS__, (__VA_ARGS__))
#define SHOW(value) printf("%s: %lld\n", #value, (long long)(value))

int main() {
    const size_t N = 4096;
    char *device, *pinned, *managed, *host = (char*)calloc(2, N), *registered = (char*)aligned_alloc(N, 2 * N);
    void* p;
    size_t size;
    int number = 0;
    unsigned flags;
    float ms;
    memset(registered, 0, 2 * N);
    if (cudaMalloc(&device, N) || cudaMallocHost(&pinned, N) || cudaMallocManaged(&managed, N)) return 2;
    if (cudaMemset(device, 0, N)) return 2;

    TRY(cudaSetDeviceFlags(0x100));
    TRY(cudaSetDeviceFlags(0x40));
    TRY(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    SHOW((cudaGetDeviceFlags(&flags), flags));
    TRY(cudaInitDevice(0, 0, 2));
    TRY(cudaInitDevice(0, 3, cudaInitDeviceFlagsAreValid));
    TRY(cudaDeviceGetAttribute(&number, (cudaDeviceAttr)0, 0));
    TRY(cudaDeviceGetAttribute(&number, cudaDevAttrMax, 0));
    TRY(cudaDeviceGetAttribute(&number, cudaDeviceAttr(cudaDevAttrMax - 1), 0));
    TRY(cudaDeviceGetAttribute(nullptr, cudaDevAttrWarpSize, 0));
    SHOW((cudaDeviceGetAttribute(&number, cudaDevAttrLocalL1CacheSupported, 0), number));
    SHOW((cudaDeviceGetAttribute(&number, cudaDevAttrComputePreemptionSupported, 0), number));
    TRY(cudaDeviceSetCacheConfig(cudaFuncCachePreferEqual));
    TRY(cudaFuncSetCacheConfig(nothing, (cudaFuncCache)9));
    TRY(cudaMemGetInfo(nullptr, nullptr));

    TRY(cudaMalloc((void**)nullptr, 4));
    TRY(cudaMallocManaged(&p, 64, cudaMemAttachHost));
    TRY(cudaMallocManaged(&p, 64, cudaMemAttachSingle));
    TRY(cudaMallocManaged(&p, 64, 3));
    TRY(cudaHostAlloc(&p, 64, cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined));
    TRY(cudaHostAlloc(&p, 64, 8));
    SHOW((size = 7, cudaMallocPitch(&p, &size, 0, 4), size));
    TRY(cudaFreeAsync(pinned, 0));
    TRY(cudaFreeAsync(host, 0));

    TRY(cudaMemcpy(device, host, 4, (cudaMemcpyKind)7));
    TRY(cudaMemcpy(device, host, 0, (cudaMemcpyKind)7));
    TRY(cudaMemcpy2D(device, 8, host, 64, 64, 2, cudaMemcpyHostToDevice));
    TRY(cudaMemcpy2D(device, 64, host, 8, 64, 1, cudaMemcpyHostToDevice));
    TRY(cudaMemcpy2D(device, 0, host, 0, 64, 1, cudaMemcpyHostToDevice));
    TRY(cudaMemcpy2D(device, 8, host, 8, 64, 0, cudaMemcpyHostToDevice));
    TRY(cudaMemset2D(device, 8, 0, 64, 1));
    TRY(cudaMemset(host, 0, 16));
    TRY(cudaMemset(nullptr, 0, 0));
    TRY(cudaMemcpyFromSymbol(host, (const void*)host, 0));
    TRY(cudaMemcpyFromSymbol(host, table, 4, 0, cudaMemcpyHostToDevice));
    TRY(cudaMemcpyToSymbol(table, host, 4, 16));

    TRY(cudaHostRegister(registered, 2 * N, 16));
    TRY(cudaHostRegister(registered, 2 * N, cudaHostRegisterPortable | cudaHostRegisterMapped));
    TRY(cudaMemset(registered, 1, 4));
    TRY(bump<<<1, 1>>>((int*)registered), cudaDeviceSynchronize());
    SHOW(*(int*)registered);
    TRY(cudaMemcpy(registered, device, 16, cudaMemcpyDeviceToDevice));
    SHOW(*(int*)registered);
    TRY(cudaHostUnregister(pinned));
    TRY(cudaHostUnregister(host));
    TRY(cudaHostUnregister(registered));
    TRY(cudaHostGetDevicePointer(&p, device, 0));

    cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0}, cpu = {cudaMemLocationTypeHost, 0}, unset = {};
    cudaMemLocation absent = {cudaMemLocationTypeDevice, 77};
    TRY(cudaMemPrefetchAsync(managed, N, cpu, 0, 0));
    TRY(cudaMemPrefetchAsync(device, N, gpu, 0, 0));
    TRY(cudaMemAdvise(managed, 0, cudaMemAdviseSetReadMostly, gpu));
    TRY(cudaMemAdvise(managed, N, cudaMemAdviseSetReadMostly, absent));
    TRY(cudaMemAdvise(managed, N, cudaMemAdviseUnsetReadMostly, unset));
    TRY(cudaMemAdvise(managed, N, cudaMemAdviseUnsetPreferredLocation, absent));
    TRY(cudaMemAdvise(managed, N, cudaMemAdviseSetPreferredLocation, unset));
    TRY(cudaMemAdvise(managed, N, cudaMemAdviseSetAccessedBy, absent));
    TRY(cudaMemAdvise(managed, N, cudaMemAdviseSetAccessedBy, cpu));
    TRY(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachGlobal));
    TRY(cudaStreamAttachMemAsync(0, managed, N, cudaMemAttachHost));
    TRY(cudaStreamAttachMemAsync(0, managed, N / 2, cudaMemAttachGlobal));
    TRY(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachSingle));
    TRY(cudaStreamAttachMemAsync(0, managed, 0, 3));

    cudaStream_t stream;
    cudaEvent_t start, end;
    TRY(cudaStreamCreateWithPriority(&stream, 2, 0));
    TRY(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -100));
    TRY(cudaEventCreateWithFlags(&start, 8));
    TRY(cudaEventCreateWithFlags(&start, cudaEventInterprocess | cudaEventDisableTiming));
    if (cudaEventCreate(&start) || cudaEventCreate(&end)) return 3;
    TRY(cudaEventRecordWithFlags(start, stream, 2));
    TRY(cudaEventRecordWithFlags(start, stream, cudaEventRecordExternal));
    TRY(cudaStreamWaitEvent(stream, start, cudaEventWaitExternal));
    TRY(cudaEventQuery(end));
    TRY(cudaEventDestroy(nullptr));
    TRY(cudaEventElapsedTime(&ms, nullptr, end));
    TRY(cudaStreamAddCallback(stream, nullptr, nullptr, 0));

    cudaFuncAttributes attributes;
    TRY(cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, -1));
    TRY(cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, -2));
    TRY(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, -1));
    TRY(cudaFuncSetAttribute(nothing, (cudaFuncAttribute)99, 0));
    TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&number, nothing, 32, 0, 8));
    TRY(cudaFuncGetAttributes(&attributes, indexed));
    SHOW(attributes.localSizeBytes);
    TRY(cudaFuncGetAttributes(&attributes, hungry));
    SHOW(attributes.numRegs);
    SHOW(attributes.maxThreadsPerBlock);
    SHOW((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, hungry, 128, 0), number));
    TRY(hungry<<<1, 1024>>>((float*)device, 1), cudaGetLastError());
    return cudaDeviceSynchronize();
}
