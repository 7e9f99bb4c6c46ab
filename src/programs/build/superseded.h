// What older courses call and CUDA 13 has removed. Each does as it did, with a warning that says what to write now.
#if defined(__cplusplus) && CUDART_VERSION >= 13000
#pragma GCC system_header

#define WARPBOOK_REMOVED(advice) \
    template <class = void> __attribute__((deprecated("CUDA 13 has removed it, and warpbook stands in. " advice))) \
    static inline cudaError_t

WARPBOOK_REMOVED("Write cudaDeviceSynchronize().") cudaThreadSynchronize() { return cudaDeviceSynchronize(); }
WARPBOOK_REMOVED("Write cudaDeviceReset().") cudaThreadExit() { return cudaDeviceReset(); }

static inline cudaMemLocation __warpbook_location(int device) {
    cudaMemLocation location = {device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice, device};
    return location;
}

WARPBOOK_REMOVED("In place of the device's number, pass a cudaMemLocation and then 0 for the flags.")
cudaMemPrefetchAsync(const void* pointer, size_t bytes, int device, cudaStream_t stream = 0) {
    return cudaMemPrefetchAsync(pointer, bytes, __warpbook_location(device), 0, stream);
}

WARPBOOK_REMOVED("In place of the device's number, pass a cudaMemLocation.")
cudaMemAdvise(const void* pointer, size_t bytes, cudaMemoryAdvise advice, int device) {
    return cudaMemAdvise(pointer, bytes, advice, __warpbook_location(device));
}

#if __cplusplus >= 201103L
// `cuda.h` turns `cuCtxCreate` into this name, and may be included later.
template <class Context>
__attribute__((deprecated("CUDA 13 has added a parameter, and warpbook stands in. Pass NULL before the flags.")))
static inline auto cuCtxCreate_v4(Context** context, unsigned flags, int device)
    -> decltype(cuCtxCreate_v4(context, nullptr, flags, device)) {
    return cuCtxCreate_v4(context, nullptr, flags, device);
}
#endif

#undef WARPBOOK_REMOVED
#endif
