// Times a kernel and some copies with events, as courses do, and then sends chunks through one stream and through four.
#include <cstdio>
#include <cstdlib>
#include <cstring>

const int N = 1 << 20, BYTES = N * sizeof(float), CHUNKS = 4;

__global__ void strided(const float* x, float* y, int stride) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i * stride];
}

__global__ void twice(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }

template <class Work> void report(const char* name, Work work) {
    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    cudaEventRecord(start);
    work();
    cudaEventRecord(end);
    cudaEventSynchronize(end);
    float milliseconds;
    cudaEventElapsedTime(&milliseconds, start, end);
    printf("%s %.3f\n", name, 1000 * milliseconds);
    cudaEventDestroy(start);
    cudaEventDestroy(end);
}

int main() {
    float *pageable = (float*)calloc(N, sizeof(float)), *pinned, *x, *y;
    cudaMallocHost(&pinned, BYTES);
    memset(pinned, 0, BYTES);
    cudaMalloc(&x, BYTES);
    cudaMalloc(&y, BYTES);
    cudaStream_t streams[CHUNKS];
    for (auto& stream : streams) cudaStreamCreate(&stream);

    report("pageable", [&] { cudaMemcpy(x, pageable, BYTES, cudaMemcpyHostToDevice); });
    report("pinned", [&] { cudaMemcpy(x, pinned, BYTES, cudaMemcpyHostToDevice); });
    report("once", [&] { strided<<<128, 256>>>(x, y, 32); });
    report("twenty", [&] { for (int i = 0; i < 20; i++) strided<<<128, 256>>>(x, y, 32); });
    for (int used : {1, CHUNKS})
        report(used == 1 ? "one_stream" : "four_streams", [&] {
            for (int c = 0, first = 0; c < CHUNKS; c++, first += N / CHUNKS) {
                cudaStream_t stream = streams[c % used];
                cudaMemcpyAsync(x + first, pinned + first, BYTES / CHUNKS, cudaMemcpyHostToDevice, stream);
                twice<<<N / CHUNKS / 256, 256, 0, stream>>>(x + first);
                cudaMemcpyAsync(pinned + first, x + first, BYTES / CHUNKS, cudaMemcpyDeviceToHost, stream);
            }
        });

    free(pageable);
    cudaFreeHost(pinned);
    cudaFree(x);
    cudaFree(y);
    return cudaGetLastError();
}
