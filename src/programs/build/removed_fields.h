// The fields of `cudaDeviceProp` that CUDA 13 has removed. Only a source that uses one is given this.
#pragma GCC system_header
#include <cuda_runtime.h>

#define WARPBOOK_EACH_FIELD(field)                                                                                  \
    field(clockRate, ClockRate) field(memoryClockRate, MemoryClockRate) field(computeMode, ComputeMode)             \
    field(deviceOverlap, GpuOverlap) field(kernelExecTimeoutEnabled, KernelExecTimeout)                             \
    field(singleToDoublePrecisionPerfRatio, SingleToDoublePrecisionPerfRatio)                                       \
    field(maxTexture1DLinear, MaxTexture1DLinearWidth)

#define WARPBOOK_DECLARE(name, attribute)                                                                           \
    int name __attribute__((deprecated("CUDA 13 has removed it, and warpbook stands in. "                           \
                                       "Ask cudaDeviceGetAttribute for cudaDevAttr" #attribute ".")));
#define WARPBOOK_FILL(name, attribute) cudaDeviceGetAttribute(field++, cudaDevAttr##attribute, device);

struct __warpbook_device_properties : cudaDeviceProp {
    WARPBOOK_EACH_FIELD(WARPBOOK_DECLARE)
};

static inline cudaError_t cudaGetDeviceProperties(__warpbook_device_properties* properties, int device) {
    cudaError_t result = cudaGetDeviceProperties(static_cast<cudaDeviceProp*>(properties), device);
    if (result != cudaSuccess) return result;
    // To name the fields here would give their warnings.
    int* field = reinterpret_cast<int*>(static_cast<cudaDeviceProp*>(properties) + 1);
    WARPBOOK_EACH_FIELD(WARPBOOK_FILL)
    return result;
}

#define cudaDeviceProp __warpbook_device_properties
