// The driver API on the simulator, made of the runtime's calls. The two number their errors and attributes alike.
//
// Every context is the same device. A context is only a handle, which each call checks as the driver does.

#include <cuda.h>

namespace {

bool is_driver_started;
const CUcontext PRIMARY_CONTEXT = (CUcontext)0xC0DA0000;
uintptr_t contexts_made;
thread_local std::vector<CUcontext> current_contexts;

// While one lives, the server is told of calls under this name.
struct Called {
    const char* outer = called_as;
    explicit Called(const char* name) { called_as = name; }
    ~Called() { called_as = outer; }
};

int refuse(CUresult code, const std::string& why) { return forward(server::refuse(code, text(why.c_str()))); }

// A program that also uses the runtime has its primary context from that.
CUcontext current_context() {
    return !current_contexts.empty() ? current_contexts.back() : has_used_runtime ? PRIMARY_CONTEXT : nullptr;
}

int check_start() {
    if (is_driver_started || has_used_runtime) return 0;
    return refuse(CUDA_ERROR_NOT_INITIALIZED, "the driver has not been started. Call `cuInit(0)` first");
}

int check_context() {
    if (int error = check_start()) return error;
    return current_context() ? 0 : refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context. Call `cuCtxSetCurrent` first");
}

int check_device(CUdevice device) {
    int unused;
    return cudaDeviceGetAttribute(&unused, cudaDevAttrWarpSize, device);
}

template <class T, class Given> int give(T* result, Given value) {
    return result ? *result = (T)value, 0 : refuse(CUDA_ERROR_INVALID_VALUE, "the pointer for the result is null");
}

int push_context(CUcontext context) { return current_contexts.push_back(context), 0; }

int pop_context(CUcontext* popped) {
    if (popped) *popped = current_context();
    if (!current_contexts.empty()) current_contexts.pop_back();
    return 0;
}

int create_context(CUcontext* result, CUdevice device) {
    auto made = (CUcontext)((uintptr_t)PRIMARY_CONTEXT + 16 * __atomic_add_fetch(&contexts_made, 1, __ATOMIC_RELAXED));
    return check_device(device) ?: give(result, made) ?: push_context(made);
}

template <class Use> int with_properties(CUdevice device, Use use) {
    cudaDeviceProp properties;
    return cudaGetDeviceProperties(&properties, device) ?: (cudaError_t)use(properties);
}

int load_image(CUmodule* module, const void* given) {
    auto image = (const char*)given;
    if (!image) return refuse(CUDA_ERROR_INVALID_VALUE, "the image is null");
    std::string ptx, debug_ptx;
    find_builds(image, ptx, debug_ptx);
    if (!ptx.empty()) image = ptx.c_str();
    // A fatbin starts with its magic number, its version, and the sizes of that header and of the rest.
    bool is_fatbin = strncmp(image, "\x50\xED\x55\xBA", 4) == 0;
    size_t bytes = is_fatbin ? *(const uint16_t*)(image + 6) + *(const uint64_t*)(image + 8) : strlen(image);
    return forward(server::load_module(module, image, bytes, debug_ptx.data(), debug_ptx.size()));
}

int read_file(const char* path, std::string& contents) {
    FILE* file = path ? fopen(path, "rb") : nullptr;
    if (!file) return refuse(CUDA_ERROR_FILE_NOT_FOUND, std::string("`") + (path ? path : "") + "` cannot be read");
    for (int byte; (byte = getc(file)) != EOF;) contents += byte;
    return fclose(file), 0;
}

int load_file(CUmodule* module, const char* path) {
    std::string contents;
    return read_file(path, contents) ?: load_image(module, contents.c_str());
}

// A link holds its one input, as that is all that the simulator can take.
int add_to_link(CUlinkState link, CUjitInputType kind, std::string input) {
    auto& held = *(std::string*)link;
    if (kind != CU_JIT_INPUT_PTX || !held.empty()) return called_as = nullptr, forward(Request("cuLinkAddData, unless with one PTX"));
    return held = input, 0;
}

int add_file_to_link(CUlinkState link, CUjitInputType kind, const char* path) {
    std::string contents;
    return read_file(path, contents) ?: add_to_link(link, kind, contents);
}

// The logs of a build are empty, and it took no time.
int clear_logs(unsigned count, CUjit_option* options, void** values) {
    for (unsigned index = 0; index < count; index++)
        if ((options[index] == CU_JIT_INFO_LOG_BUFFER || options[index] == CU_JIT_ERROR_LOG_BUFFER) && values[index])
            *(char*)values[index] = 0;
    return 0;
}

// `extra` may hold the arguments as one buffer, in which each is aligned to its size, or to 8 bytes at most.
int launch(CUfunction kernel, dim3 grid, dim3 block, unsigned shared, CUstream stream, void** arguments, void** extra,
           bool is_cooperative) {
    std::vector<void*> packed;
    for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER) continue;
        size_t offset = 0;
        for (uint32_t bytes : parameter_sizes(kernel)) {
            size_t alignment = std::min(bytes & -bytes, 8u);
            offset = (offset + alignment - 1) / alignment * alignment;
            packed.push_back((char*)extra[1] + offset), offset += bytes;
        }
        arguments = packed.data();
    }
    return forward(Launch(kernel, grid, block, arguments, shared, stream, is_cooperative).request());
}

int fill(CUdeviceptr to, size_t pitch, unsigned value, unsigned element_bytes, size_t width, size_t height,
         uint32_t is_asynchronous = false, CUstream stream = nullptr) {
    cudaMemsetParams fill = {(void*)to, pitch, value, element_bytes, width, height};
    return width && height ? forward(server::fill_elements(&fill, is_asynchronous, stream)) : 0;
}

int copy_rows(const CUDA_MEMCPY2D* copy, bool is_asynchronous, CUstream stream) {
    if (copy->srcMemoryType == CU_MEMORYTYPE_ARRAY || copy->dstMemoryType == CU_MEMORYTYPE_ARRAY)
        return called_as = nullptr, forward(Request("CU_MEMORYTYPE_ARRAY"));
    auto from = copy->srcMemoryType == CU_MEMORYTYPE_HOST ? (const char*)copy->srcHost : (const char*)copy->srcDevice;
    auto to = copy->dstMemoryType == CU_MEMORYTYPE_HOST ? (char*)copy->dstHost : (char*)copy->dstDevice;
    from += copy->srcY * copy->srcPitch + copy->srcXInBytes, to += copy->dstY * copy->dstPitch + copy->dstXInBytes;
    size_t width = copy->WidthInBytes, rows = copy->Height;
    return is_asynchronous ? cudaMemcpy2DAsync(to, copy->dstPitch, from, copy->srcPitch, width, rows, cudaMemcpyDefault, stream)
                           : cudaMemcpy2D(to, copy->dstPitch, from, copy->srcPitch, width, rows, cudaMemcpyDefault);
}

int kernel_attribute(int* result, CUfunction_attribute attribute, CUfunction kernel) {
    cudaFuncAttributes it;
    if (int error = cudaFuncGetAttributes(&it, kernel)) return error;
    // In the order of their numbers.
    const long values[] = {it.maxThreadsPerBlock, (long)it.sharedSizeBytes, (long)it.constSizeBytes, (long)it.localSizeBytes,
                           it.numRegs, it.ptxVersion, it.binaryVersion, it.cacheModeCA, it.maxDynamicSharedSizeBytes,
                           it.preferredShmemCarveout};
    return give(result, (size_t)attribute < std::size(values) ? values[attribute] : 0);
}

// The largest of the blocks with which the most threads fit a multiprocessor.
int best_block(int* grid, int* block, CUfunction kernel, CUoccupancyB2DSize shared_for, size_t shared, int limit) {
    int most, multiprocessors, best = 0;
    if (int error = kernel_attribute(&most, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel)) return error;
    cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
    *grid = *block = 0;
    for (int threads = limit > 0 && limit < most ? limit : most, blocks; threads > 0; threads = (threads - 1) / 32 * 32) {
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_for ? shared_for(threads) : shared);
        if (blocks * threads > best) best = blocks * threads, *block = threads, *grid = blocks * multiprocessors;
    }
    return 0;
}

int error_name(CUresult error, const char** name) {
    switch (error) {
        EACH_DRIVER_ERROR
    default: return *name = nullptr, CUDA_ERROR_INVALID_VALUE;
    }
}

// The newest form of the function, as the header would name it.
int find_entry(const char* name, void** entry) {
    Dl_info own;
    void* library = dladdr((void*)&cuInit, &own) ? dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    for (const char* suffix : {"_v4", "_v2", ""})
        if (library && (*entry = dlsym(library, (std::string(name) + suffix).c_str()))) return 0;
    return CUDA_ERROR_NOT_FOUND;
}

} // namespace

#define ANY_TIME(name, parameters, ...) CUresult name parameters { Called called(#name); return CUresult(__VA_ARGS__); }
#define STARTED(name, parameters, ...) CUresult name parameters { Called called(#name); return CUresult(check_start() ?: int((__VA_ARGS__))); }
#define IN_CONTEXT(name, parameters, ...) CUresult name parameters { Called called(#name); return CUresult(check_context() ?: int((__VA_ARGS__))); }
#define POINTER(address) (void*)(address)
#define SHAPE unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared

extern "C" {

// NVIDIA's runtime asks for this when `error_text` loads it, and gives its texts without it.
CUresult cuGetExportTable(const void**, const CUuuid*) {
    Dl_info caller;
    if (dladdr(__builtin_return_address(0), &caller) && !strcmp(caller.dli_fname, REAL_RUNTIME)) return CUDA_ERROR_NOT_SUPPORTED;
    return (CUresult)forward(Request("cuGetExportTable"));
}

ANY_TIME(cuInit, (unsigned flags), flags ? refuse(CUDA_ERROR_INVALID_VALUE, "the flags must be 0") : (is_driver_started = true, 0))
ANY_TIME(cuDriverGetVersion, (int* version), cudaDriverGetVersion(version))
ANY_TIME(cuGetErrorName, (CUresult error, const char** name), error_name(error, name))
ANY_TIME(cuGetErrorString, (CUresult error, const char** words), error_name(error, words) ?: give(words, cudaGetErrorString(cudaError_t(error))))
ANY_TIME(cuGetProcAddress, (const char* name, void** entry, int, cuuint64_t, CUdriverProcAddressQueryResult*), find_entry(name, entry))

STARTED(cuDeviceGetCount, (int* count), cudaGetDeviceCount(count))
STARTED(cuDeviceGet, (CUdevice* device, int number), check_device(number) ?: give(device, number))
STARTED(cuDeviceGetAttribute, (int* value, CUdevice_attribute which, CUdevice device), cudaDeviceGetAttribute(value, cudaDeviceAttr(which), device))
STARTED(cuDeviceGetName, (char* name, int room, CUdevice device), with_properties(device, [&](auto& it) { return snprintf(name, room, "%s", it.name), 0; }))
STARTED(cuDeviceTotalMem, (size_t* bytes, CUdevice device), with_properties(device, [&](auto& it) { return give(bytes, it.totalGlobalMem); }))
STARTED(cuDeviceGetUuid, (CUuuid* id, CUdevice device), check_device(device) ?: give(id, CUuuid{}))
STARTED(cuDeviceComputeCapability, (int* major, int* minor, CUdevice device), with_properties(device, [&](auto& it) { return give(major, it.major) ?: give(minor, it.minor); }))
STARTED(cuDeviceGetPCIBusId, (char* id, int room, CUdevice device), cudaDeviceGetPCIBusId(id, room, device))
STARTED(cuDeviceCanAccessPeer, (int* can, CUdevice device, CUdevice peer), cudaDeviceCanAccessPeer(can, device, peer))
STARTED(cuDeviceGetDefaultMemPool, (CUmemoryPool* pool, CUdevice device), cudaDeviceGetDefaultMemPool(pool, device))

STARTED(cuDevicePrimaryCtxRetain, (CUcontext* context, CUdevice device), check_device(device) ?: give(context, PRIMARY_CONTEXT))
STARTED(cuDevicePrimaryCtxRelease, (CUdevice device), check_device(device))
STARTED(cuDevicePrimaryCtxReset, (CUdevice device), check_device(device) ?: cudaDeviceReset())
STARTED(cuDevicePrimaryCtxSetFlags, (CUdevice device, unsigned flags), check_device(device) ?: cudaSetDeviceFlags(flags))
#if CUDA_VERSION >= 13000
STARTED(cuCtxCreate, (CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device), create_context(context, device))
#else
STARTED(cuCtxCreate, (CUcontext* context, unsigned, CUdevice device), create_context(context, device))
#endif
STARTED(cuCtxDestroy, (CUcontext context), cudaDeviceSynchronize(), context == current_context() ? pop_context(nullptr) : 0)
STARTED(cuCtxGetCurrent, (CUcontext* context), give(context, current_context()))
STARTED(cuCtxSetCurrent, (CUcontext context), pop_context(nullptr), context ? push_context(context) : 0)
STARTED(cuCtxPushCurrent, (CUcontext context), push_context(context))
IN_CONTEXT(cuCtxPopCurrent, (CUcontext* context), pop_context(context))
IN_CONTEXT(cuCtxGetDevice, (CUdevice* device), give(device, 0))
IN_CONTEXT(cuCtxSynchronize, (), cudaDeviceSynchronize())
IN_CONTEXT(cuCtxGetApiVersion, (CUcontext, unsigned* version), give(version, 3020))
IN_CONTEXT(cuCtxGetFlags, (unsigned* flags), cudaGetDeviceFlags(flags))
IN_CONTEXT(cuCtxSetFlags, (unsigned flags), cudaSetDeviceFlags(flags))
IN_CONTEXT(cuCtxGetLimit, (size_t* value, CUlimit limit), cudaDeviceGetLimit(value, cudaLimit(limit)))
IN_CONTEXT(cuCtxSetLimit, (CUlimit limit, size_t value), cudaDeviceSetLimit(cudaLimit(limit), value))
IN_CONTEXT(cuCtxGetCacheConfig, (CUfunc_cache* cache), cudaDeviceGetCacheConfig((cudaFuncCache*)cache))
IN_CONTEXT(cuCtxSetCacheConfig, (CUfunc_cache cache), cudaDeviceSetCacheConfig(cudaFuncCache(cache)))
IN_CONTEXT(cuCtxGetStreamPriorityRange, (int* least, int* greatest), cudaDeviceGetStreamPriorityRange(least, greatest))

IN_CONTEXT(cuModuleLoad, (CUmodule* module, const char* path), load_file(module, path))
IN_CONTEXT(cuModuleLoadData, (CUmodule* module, const void* image), load_image(module, image))
IN_CONTEXT(cuModuleLoadFatBinary, (CUmodule* module, const void* image), load_image(module, image))
IN_CONTEXT(cuModuleLoadDataEx, (CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values), clear_logs(count, options, values) ?: load_image(module, image))
IN_CONTEXT(cuModuleUnload, (CUmodule), 0)
IN_CONTEXT(cuModuleGetFunction, (CUfunction* kernel, CUmodule module, const char* name), forward(server::find_function(kernel, module, text(name))))
IN_CONTEXT(cuModuleGetGlobal, (CUdeviceptr* start, size_t* bytes, CUmodule module, const char* name), forward(server::find_variable(start, bytes, module, text(name))))
IN_CONTEXT(cuLinkCreate, (unsigned count, CUjit_option* options, void** values, CUlinkState* link), clear_logs(count, options, values) ?: give(link, new std::string))
IN_CONTEXT(cuLinkAddData, (CUlinkState link, CUjitInputType kind, void* data, size_t bytes, const char*, unsigned, CUjit_option*, void**), add_to_link(link, kind, {(char*)data, bytes}))
IN_CONTEXT(cuLinkAddFile, (CUlinkState link, CUjitInputType kind, const char* path, unsigned, CUjit_option*, void**), add_file_to_link(link, kind, path))
IN_CONTEXT(cuLinkComplete, (CUlinkState link, void** image, size_t* bytes), give(image, ((std::string*)link)->data()) ?: bytes ? give(bytes, ((std::string*)link)->size() + 1) : 0)
IN_CONTEXT(cuLinkDestroy, (CUlinkState link), delete (std::string*)link, 0)

IN_CONTEXT(cuFuncGetAttribute, (int* value, CUfunction_attribute which, CUfunction kernel), kernel_attribute(value, which, kernel))
IN_CONTEXT(cuFuncSetAttribute, (CUfunction kernel, CUfunction_attribute which, int value), cudaFuncSetAttribute(kernel, cudaFuncAttribute(which), value))
IN_CONTEXT(cuFuncSetCacheConfig, (CUfunction kernel, CUfunc_cache cache), cudaFuncSetCacheConfig(kernel, cudaFuncCache(cache)))
IN_CONTEXT(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int* blocks, CUfunction kernel, int threads, size_t shared), cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared))
IN_CONTEXT(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, (int* blocks, CUfunction kernel, int threads, size_t shared, unsigned flags), cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared, flags))
IN_CONTEXT(cuOccupancyAvailableDynamicSMemPerBlock, (size_t* shared, CUfunction kernel, int blocks, int threads), cudaOccupancyAvailableDynamicSMemPerBlock(shared, kernel, blocks, threads))
IN_CONTEXT(cuOccupancyMaxPotentialBlockSize, (int* grid, int* block, CUfunction kernel, CUoccupancyB2DSize shared_for, size_t shared, int limit), best_block(grid, block, kernel, shared_for, shared, limit))
IN_CONTEXT(cuOccupancyMaxPotentialBlockSizeWithFlags, (int* grid, int* block, CUfunction kernel, CUoccupancyB2DSize shared_for, size_t shared, int limit, unsigned), best_block(grid, block, kernel, shared_for, shared, limit))
IN_CONTEXT(cuLaunchKernel, (CUfunction kernel, SHAPE, CUstream stream, void** arguments, void** extra), launch(kernel, {gx, gy, gz}, {bx, by, bz}, shared, stream, arguments, extra, false))
IN_CONTEXT(cuLaunchCooperativeKernel, (CUfunction kernel, SHAPE, CUstream stream, void** arguments), launch(kernel, {gx, gy, gz}, {bx, by, bz}, shared, stream, arguments, nullptr, true))
IN_CONTEXT(cuLaunchHostFunc, (CUstream stream, CUhostFn function, void* data), cudaLaunchHostFunc(stream, function, data))

IN_CONTEXT(cuMemGetInfo, (size_t* free, size_t* total), cudaMemGetInfo(free, total))
IN_CONTEXT(cuMemAlloc, (CUdeviceptr* start, size_t bytes), bytes ? cudaMalloc((void**)start, bytes) : refuse(CUDA_ERROR_INVALID_VALUE, "the size is 0"))
IN_CONTEXT(cuMemAllocPitch, (CUdeviceptr* start, size_t* pitch, size_t width, size_t rows, unsigned), cudaMallocPitch((void**)start, pitch, width, rows))
IN_CONTEXT(cuMemAllocManaged, (CUdeviceptr* start, size_t bytes, unsigned flags), cudaMallocManaged((void**)start, bytes, flags))
IN_CONTEXT(cuMemAllocAsync, (CUdeviceptr* start, size_t bytes, CUstream stream), cudaMallocAsync((void**)start, bytes, stream))
IN_CONTEXT(cuMemAllocHost, (void** start, size_t bytes), cudaMallocHost(start, bytes))
IN_CONTEXT(cuMemHostAlloc, (void** start, size_t bytes, unsigned flags), cudaHostAlloc(start, bytes, flags))
IN_CONTEXT(cuMemHostGetDevicePointer, (CUdeviceptr* mapped, void* start, unsigned flags), cudaHostGetDevicePointer((void**)mapped, start, flags))
IN_CONTEXT(cuMemHostRegister, (void* start, size_t bytes, unsigned flags), cudaHostRegister(start, bytes, flags))
IN_CONTEXT(cuMemHostUnregister, (void* start), cudaHostUnregister(start))
IN_CONTEXT(cuMemFree, (CUdeviceptr start), cudaFree(POINTER(start)))
IN_CONTEXT(cuMemFreeAsync, (CUdeviceptr start, CUstream stream), cudaFreeAsync(POINTER(start), stream))
IN_CONTEXT(cuMemFreeHost, (void* start), cudaFreeHost(start))
IN_CONTEXT(cuStreamAttachMemAsync, (CUstream stream, CUdeviceptr start, size_t bytes, unsigned flags), cudaStreamAttachMemAsync(stream, POINTER(start), bytes, flags))
IN_CONTEXT(cuMemPrefetchAsync_v2, (CUdeviceptr start, size_t bytes, CUmemLocation place, unsigned flags, CUstream stream), forward(server::cudaMemPrefetchAsync(start, bytes, place, flags, stream)))
IN_CONTEXT(cuMemAdvise_v2, (CUdeviceptr start, size_t bytes, CUmem_advise advice, CUmemLocation place), forward(server::cudaMemAdvise(start, bytes, advice, place)))

#define COPY(name, asynchronous_name, To, From, direction)                                                          \
    IN_CONTEXT(name, (To to, From from, size_t bytes), cudaMemcpy(POINTER(to), POINTER(from), bytes, direction))    \
    IN_CONTEXT(asynchronous_name, (To to, From from, size_t bytes, CUstream stream), cudaMemcpyAsync(POINTER(to), POINTER(from), bytes, direction, stream))
COPY(cuMemcpy, cuMemcpyAsync, CUdeviceptr, CUdeviceptr, cudaMemcpyDefault)
COPY(cuMemcpyHtoD, cuMemcpyHtoDAsync, CUdeviceptr, const void*, cudaMemcpyHostToDevice)
COPY(cuMemcpyDtoH, cuMemcpyDtoHAsync, void*, CUdeviceptr, cudaMemcpyDeviceToHost)
COPY(cuMemcpyDtoD, cuMemcpyDtoDAsync, CUdeviceptr, CUdeviceptr, cudaMemcpyDeviceToDevice)
IN_CONTEXT(cuMemcpyPeerAsync, (CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t bytes, CUstream stream), cudaMemcpyAsync(POINTER(to), POINTER(from), bytes, cudaMemcpyDeviceToDevice, stream))
IN_CONTEXT(cuMemcpy2D, (const CUDA_MEMCPY2D* copy), copy_rows(copy, false, nullptr))
IN_CONTEXT(cuMemcpy2DAsync, (const CUDA_MEMCPY2D* copy, CUstream stream), copy_rows(copy, true, stream))

#define FILL(bits, T)                                                                                                \
    IN_CONTEXT(cuMemsetD##bits##_v2, (CUdeviceptr to, T value, size_t count), fill(to, 0, value, sizeof value, count, 1)) \
    IN_CONTEXT(cuMemsetD##bits##Async, (CUdeviceptr to, T value, size_t count, CUstream stream), fill(to, 0, value, sizeof value, count, 1, true, stream)) \
    IN_CONTEXT(cuMemsetD2D##bits##_v2, (CUdeviceptr to, size_t pitch, T value, size_t width, size_t rows), fill(to, pitch, value, sizeof value, width, rows))
FILL(8, unsigned char)
FILL(16, unsigned short)
FILL(32, unsigned)

IN_CONTEXT(cuStreamCreate, (CUstream* stream, unsigned flags), cudaStreamCreateWithFlags(stream, flags))
IN_CONTEXT(cuStreamCreateWithPriority, (CUstream* stream, unsigned flags, int priority), cudaStreamCreateWithPriority(stream, flags, priority))
IN_CONTEXT(cuStreamDestroy, (CUstream stream), cudaStreamDestroy(stream))
IN_CONTEXT(cuStreamSynchronize, (CUstream stream), cudaStreamSynchronize(stream))
IN_CONTEXT(cuStreamQuery, (CUstream stream), cudaStreamQuery(stream))
IN_CONTEXT(cuStreamGetFlags, (CUstream stream, unsigned* flags), cudaStreamGetFlags(stream, flags))
IN_CONTEXT(cuStreamGetPriority, (CUstream stream, int* priority), cudaStreamGetPriority(stream, priority))
IN_CONTEXT(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), cudaStreamWaitEvent(stream, event, flags))
IN_CONTEXT(cuEventCreate, (CUevent* event, unsigned flags), cudaEventCreateWithFlags(event, flags))
IN_CONTEXT(cuEventDestroy, (CUevent event), cudaEventDestroy(event))
IN_CONTEXT(cuEventRecord, (CUevent event, CUstream stream), cudaEventRecord(event, stream))
IN_CONTEXT(cuEventSynchronize, (CUevent event), cudaEventSynchronize(event))
IN_CONTEXT(cuEventQuery, (CUevent event), cudaEventQuery(event))
IN_CONTEXT(cuEventElapsedTime, (float* time, CUevent start, CUevent end), cudaEventElapsedTime(time, start, end))

IN_CONTEXT(cuStreamBeginCapture, (CUstream stream, CUstreamCaptureMode mode), cudaStreamBeginCapture(stream, cudaStreamCaptureMode(mode)))
IN_CONTEXT(cuStreamEndCapture, (CUstream stream, CUgraph* graph), cudaStreamEndCapture(stream, graph))
IN_CONTEXT(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus* status), cudaStreamIsCapturing(stream, (cudaStreamCaptureStatus*)status))
IN_CONTEXT(cuGraphInstantiateWithFlags, (CUgraphExec* instance, CUgraph graph, unsigned long long flags), cudaGraphInstantiateWithFlags(instance, graph, flags))
IN_CONTEXT(cuGraphUpload, (CUgraphExec instance, CUstream stream), cudaGraphUpload(instance, stream))
IN_CONTEXT(cuGraphLaunch, (CUgraphExec instance, CUstream stream), cudaGraphLaunch(instance, stream))
IN_CONTEXT(cuGraphExecDestroy, (CUgraphExec instance), cudaGraphExecDestroy(instance))
IN_CONTEXT(cuGraphDestroy, (CUgraph graph), cudaGraphDestroy(graph))

// There is no profiler to tell. Bindings look these up, though `cuda.h` does not declare them.
ANY_TIME(cuProfilerInitialize, (const char*, const char*, int), 0)
IN_CONTEXT(cuProfilerStart, (), 0)
IN_CONTEXT(cuProfilerStop, (), 0)

// The older forms that bindings for an earlier CUDA still look up.
#if CUDA_VERSION >= 13000
#undef cuEventElapsedTime
#undef cuDeviceGetUuid
IN_CONTEXT(cuEventElapsedTime, (float* time, CUevent start, CUevent end), cudaEventElapsedTime(time, start, end))
STARTED(cuDeviceGetUuid, (CUuuid* id, CUdevice device), check_device(device) ?: give(id, CUuuid{}))
STARTED(cuCtxCreate_v2, (CUcontext* context, unsigned, CUdevice device), create_context(context, device))
#endif
}
