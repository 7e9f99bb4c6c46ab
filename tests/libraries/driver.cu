// The driver API, with a kernel from NVRTC.
#include "arrays.h"
#include <cuda.h>
#include <nvrtc.h>

const char* SOURCE = R"(
__device__ int calls;
__constant__ float offset;
template <class T> __global__ void fill(T* to, T value) { to[threadIdx.x] = value; }
extern "C" __global__ void scale(float* x, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = a * x[i] + offset;
    if (i == 0) calls++;
})";

#define SHOW(call, ...) show(#call, call(__VA_ARGS__))

int main() {
    CUdevice device;
    CUcontext context, current;
    int count = 0, warp = 0;
    SHOW(cuInit, 0);
    SHOW(cuDeviceGetCount, &count);
    SHOW(cuDeviceGet, &device, 99);
    SHOW(cuDeviceGet, &device, 0);
    SHOW(cuDeviceGetAttribute, &warp, CU_DEVICE_ATTRIBUTE_WARP_SIZE, device);
    SHOW(cuDevicePrimaryCtxRetain, &context, device);
    SHOW(cuCtxSetCurrent, context);
    SHOW(cuCtxGetCurrent, &current);
    printf("devices %d warp %d current %d\n", count, warp, current == context);

    nvrtcProgram program;
    size_t size;
    const char* lowered;
    SHOW(nvrtcCreateProgram, &program, SOURCE, "scale.cu", 0, nullptr, nullptr);
    SHOW(nvrtcAddNameExpression, program, "fill<float>");
    SHOW(nvrtcCompileProgram, program, 0, nullptr);
    SHOW(nvrtcGetLoweredName, program, "fill<float>", &lowered);
    SHOW(nvrtcGetPTXSize, program, &size);
    std::vector<char> ptx(size);
    SHOW(nvrtcGetPTX, program, ptx.data());

    CUmodule module;
    CUfunction scale, fill;
    CUdeviceptr x, y, calls, offset;
    SHOW(cuModuleLoadData, &module, "not PTX");
    SHOW(cuModuleLoadData, &module, ptx.data());
    SHOW(cuModuleGetFunction, &scale, module, "absent");
    SHOW(cuModuleGetFunction, &scale, module, "scale");
    SHOW(cuModuleGetFunction, &fill, module, lowered);
    SHOW(cuModuleGetGlobal, &calls, &size, module, "absent");
    SHOW(cuModuleGetGlobal, &calls, &size, module, "calls");
    SHOW(cuModuleGetGlobal, &offset, nullptr, module, "offset");

    int n = 77;
    float a = 3, half = 0.5f;
    std::vector<float> host(n);
    for (float& value : host) value = pick(1, 9);
    CUstream stream;
    CUevent start, end;
    SHOW(cuMemAlloc, &x, 0);
    SHOW(cuMemAlloc, &x, 4 * n);
    SHOW(cuMemAlloc, &y, 4 * n);
    SHOW(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    SHOW(cuEventCreate, &start, 0);
    SHOW(cuEventCreate, &end, 0);
    SHOW(cuMemcpyHtoD, offset, &half, 4);
    SHOW(cuCtxSynchronize);
    SHOW(cuMemcpyHtoDAsync, x, host.data(), 4 * n, stream);
    SHOW(cuMemsetD32Async, x + 8, 0x40000000, 5, stream);
    void *arguments[] = {&x, &a, &n}, *fill_arguments[] = {&x, &half};
    SHOW(cuEventRecord, start, stream);
    SHOW(cuLaunchKernel, scale, 1, 1, 1, 2048, 1, 1, 0, stream, arguments, nullptr);
    SHOW(cuLaunchKernel, scale, 3, 1, 1, 32, 1, 1, 0, stream, arguments, nullptr);
    SHOW(cuLaunchKernel, fill, 1, 1, 1, 2, 1, 1, 0, stream, fill_arguments, nullptr);
    SHOW(cuEventRecord, end, stream);
    SHOW(cuEventSynchronize, end);
    float milliseconds = 0;
    SHOW(cuEventElapsedTime, &milliseconds, start, end);
    SHOW(cuMemcpyDtoD, y, x, 4 * n);
    show("result", cuMemcpyDtoH(host.data(), y, 4 * n), host);
    SHOW(cuMemcpyDtoH, &count, calls, size);
    printf("calls %d timed %d\n", count, milliseconds > 0);

    const char* name;
    cuGetErrorName(CUDA_ERROR_NOT_FOUND, &name);
    puts(name);
    SHOW(cuMemFree, x);
    SHOW(cuMemFree, x);
    SHOW(cuMemFree, y);
    SHOW(cuStreamDestroy, stream);
    SHOW(cuModuleUnload, module);
    SHOW(cuDevicePrimaryCtxRelease, device);
}
