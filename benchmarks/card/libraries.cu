// Times cuBLAS, cuFFT and cuRAND at many sizes, and prints a card's `NAME-libraries.toml`.
//
//     nvcc libraries.cu -lcublas -lcufft -lcurand && ./a.out
#include <algorithm>
#include <cstdio>
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <vector>

// Keeps the device busy while the host queues its calls, so that the host's own time is not measured.
__global__ void hold_up() {
    for (long long start = clock64(); clock64() - start < 4000000;) {}
}

// Prints an amount of work with the median of its times, in microseconds.
template <class Call> void point(double work, Call call) {
    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    const int CALLS = 8;
    std::vector<float> times(5);
    for (float& time : times) {
        hold_up<<<1, 1>>>();
        cudaEventRecord(start);
        for (int i = 0; i < CALLS; i++)
            if (call() != 0) fprintf(stderr, "a call failed\n"), exit(1);
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        cudaEventElapsedTime(&time, start, end);
    }
    std::sort(times.begin(), times.end());
    printf("    [%.4e, %.1f],\n", work, 1000 * times[times.size() / 2] / CALLS);
}

int main() {
    const size_t most = 1 << 27;
    float *a, *b, *c;
    curandGenerator_t generator;
    curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
    for (float** each : {&a, &b, &c}) cudaMalloc(each, 4 * most), curandGenerateUniform(generator, *each, most);
    cublasHandle_t handle;
    cublasCreate(&handle);
    const float one = 1, zero = 0;
    const double wide_one = 1, wide_zero = 0;

    printf("# Printed by benchmarks/card/libraries.cu. Each point is [operations or bytes, microseconds].\n[libraries]\n");
    struct { const char* name; cudaDataType type; cublasComputeType_t compute; } products[] = {
        {"single", CUDA_R_32F, CUBLAS_COMPUTE_32F},
        {"double", CUDA_R_64F, CUBLAS_COMPUTE_64F},
        {"tf32", CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32},
        {"half", CUDA_R_16F, CUBLAS_COMPUTE_32F},
    };
    for (auto [name, type, compute] : products) {
        printf("%s_product = [\n", name);
        const void *alpha = &one, *beta = &zero;
        if (type == CUDA_R_64F) alpha = &wide_one, beta = &wide_zero;
        for (int n = 32; n <= 4096; n *= 2) {
            point(2.0 * n * n * n, [&, type = type, compute = compute] {
                return cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, alpha, a, type, n, b, type, n, beta, c, type, n,
                                    compute, CUBLAS_GEMM_DEFAULT);
            });
        }
        printf("]\n");
    }
    printf("vectors = [\n");
    for (int n = 1 << 10; n <= 1 << 26; n *= 4) point(12.0 * n, [&] { return cublasSaxpy(handle, n, &one, a, 1, b, 1); });
    printf("]\ntransform = [\n");
    for (int n = 1 << 8; n <= 1 << 24; n *= 4) {
        cufftHandle plan;
        cufftPlan1d(&plan, n, CUFFT_C2C, 1);
        point(16.0 * n, [&] { return cufftExecC2C(plan, (cufftComplex*)a, (cufftComplex*)c, CUFFT_FORWARD); });
        cufftDestroy(plan);
    }
    printf("]\nrandom = [\n");
    for (int n = 1 << 10; n <= 1 << 26; n *= 4) point(4.0 * n, [&] { return curandGenerateUniform(generator, a, n); });
    printf("]\n");
}
