// On the simulator the server carries out every call. Those that are written here need more than their arguments
// passed on: they run code of the program's, or fill a struct whose layout changes with the toolkit.

namespace {

// Any call of the runtime starts the driver, and makes the primary context current.
bool has_used_runtime;

cudaError_t simulate(Request& request) {
    has_used_runtime |= !called_as;
    uint64_t began = nanoseconds(), result = request.ask();
    return __atomic_fetch_add(&nanoseconds_simulated, nanoseconds() - began, __ATOMIC_RELAXED), (cudaError_t)result;
}

cudaError_t forward(Request request) { return simulate(request.trace()); }

bool is_guarded(const void* start, size_t) { return (uintptr_t)start - ARENA_START < ARENA_BYTES; }
bool has_opened_pages() { return false; }
bool protect(void* start, size_t bytes, int protection) { return mprotect(start, bytes, protection) == 0; }

void obey_own(Order order, uint64_t address, size_t bytes) {
    if (order == UNMAP) munmap((void*)address, bytes);
    if (order == MAP) {
        void* mapped = mmap((void*)address, bytes, OPEN, MAP_SHARED, arena_file, address - ARENA_START);
        if (mapped != (void*)address && mapped != MAP_FAILED) munmap(mapped, bytes);
        answer((uint64_t)mapped);
    }
}

struct Configuration {
    dim3 grid, block;
    size_t shared;
    cudaStream_t stream;
    // Traced at `<<< >>>`, since the launch itself comes from code that nvcc wrote.
    Request site{""};
};

// The arguments of a launch may themselves launch.
constexpr unsigned MOST_NESTED = 8;
thread_local Configuration configurations[MOST_NESTED];
thread_local unsigned depth;
// CUDA 12 carries out `<<< >>>` by `cudaLaunchKernel`, right after it has taken the configuration.
thread_local bool is_configured;

// A function of one of NVIDIA's libraries that needs no GPU.
void* real_function(const char* path, const char* name) {
    void* library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    void* found = library ? dlsym(library, name) : nullptr;
    if (!found) give_up((std::string(name) + " cannot be loaded from " + path + ". Run `warpbook setup`").c_str());
    return found;
}

const char* error_text(const char* function, cudaError_t error) {
    return ((const char* (*)(cudaError_t))real_function(REAL_RUNTIME, function))(error);
}

// Runs the host function that the last call has reached, and returns whether there was one.
bool run_due_function() {
    cudaHostNodeParams due = {};
    server::due_host_function(&due).ask();
    if (due.fn) due.fn(due.userData);
    return due.fn;
}

} // namespace

extern "C" {

// Each object has a companion that calls this, with its PTX, in place of `__cudaRegisterFatBinary`.
void** __warpbook_register_unit(const char* ptx, const char* debug_ptx, int is_relocatable) {
    add_unit((void**)ptx, ptx, debug_ptx, is_relocatable);
    return (void**)ptx;
}

void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}

void __cudaRegisterFunction(void** unit, const char* function, char*, const char* name, int, uint3*, uint3*, dim3*,
                            dim3*, int*) {
    add_symbol(unit, function, name, false);
}

void __cudaRegisterVar(void** unit, char* shadow, char*, const char* name, int, size_t, int, int) {
    add_symbol(unit, shadow, name, false);
}

void __cudaRegisterManagedVar(void** unit, void** pointer, char*, const char* name, int, size_t, int, int) {
    add_symbol(unit, pointer, name, true);
}

char __cudaInitModule(void**) { return forward(server::place_managed()) == cudaSuccess; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    (configurations[depth++ % MOST_NESTED] = {grid, block, shared, stream}).site.trace();
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
    if (depth == 0) return cudaErrorMissingConfiguration;
    const Configuration& popped = configurations[--depth % MOST_NESTED];
    *grid = popped.grid, *block = popped.block, *shared = popped.shared, *(cudaStream_t*)stream = popped.stream;
    is_configured = true;
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
    return *kernel = (cudaKernel_t)function, cudaSuccess;
}
cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* function) { return __cudaGetKernel(kernel, function); }

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                               cudaStream_t stream) {
    is_configured = false;
    Launch launch(kernel, grid, block, arguments, shared, stream, false);
    Request request = launch.request();
    const Request& site = configurations[depth % MOST_NESTED].site;
    memcpy(request.frames, site.frames, sizeof site.frames), request.head.frames = site.head.frames;
    return simulate(request.as(CHEVRONS));
}

cudaError_t __cudaLaunchKernel_ptsz(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                                    cudaStream_t stream) {
    return PerThread(), __cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                             cudaStream_t stream) {
    if (is_configured) return __cudaLaunchKernel((cudaKernel_t)kernel, grid, block, arguments, shared, stream);
    return forward(Launch(kernel, grid, block, arguments, shared, stream, false).request().as(__func__));
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                                        cudaStream_t stream) {
    return forward(Launch(kernel, grid, block, arguments, shared, stream, true).request().as(__func__));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* given, const void* kernel, void** arguments) {
    Launch launch(kernel, given->gridDim, given->blockDim, arguments, given->dynamicSmemBytes, given->stream, false);
    for (unsigned index = 0; index < given->numAttrs; index++) {
        const cudaLaunchAttribute& attribute = given->attrs[index];
        const auto& cluster = attribute.val.clusterDim;
        launch.is_cooperative |= attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative;
        if (attribute.id == cudaLaunchAttributeClusterDimension && cluster.x * cluster.y * cluster.z > 1)
            return forward(Request("cudaLaunchAttributeClusterDimension"));
    }
    return forward(launch.request().as(__func__));
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
    cudaError_t result = forward(server::cudaLaunchHostFunc(stream, function, data));
    return result == cudaSuccess && run_due_function(), result;
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned flags) {
    cudaError_t result = forward(server::cudaStreamAddCallback(stream, callback, data, flags));
    if (result == cudaSuccess) callback(stream, result, data);
    return result;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
    cudaError_t result = forward(server::cudaGraphLaunch(instance, stream));
    while (result == cudaSuccess && run_due_function()) result = forward(server::rest_of_graph().as(__func__));
    return result;
}

cudaError_t cudaGraphDebugDotPrint(cudaGraph_t graph, const char* path, unsigned) {
    char* drawing;
    size_t bytes;
    if (cudaError_t error = forward(server::drawn_graph(graph, path ? &drawing : nullptr, &bytes).as(__func__)))
        return error;
    FILE* file = fopen(path, "w");
    bool is_written = file && fwrite(drawing, 1, bytes, file) == bytes;
    is_written &= file && fclose(file) == 0;
    return is_written ? cudaSuccess : forward(server::unwritten_file(text(path)).as(__func__));
}

const char* cudaGetErrorName(cudaError_t error) { return error_text("cudaGetErrorName", error); }
const char* cudaGetErrorString(cudaError_t error) { return error_text("cudaGetErrorString", error); }

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
    return {x, y, z, w, kind};
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    if (properties) *properties = {};
    // Its name comes first.
    if (cudaError_t error = forward(server::cudaGetDeviceProperties(properties, device))) return error;
    cudaDeviceProp& p = *properties;
    int of[MOST_ATTRIBUTES];
    server::describe_device(&of, &p.totalGlobalMem).ask();
    for (int axis = 0; axis < 3; axis++) {
        p.maxThreadsDim[axis] = of[cudaDevAttrMaxBlockDimX + axis];
        p.maxGridSize[axis] = of[cudaDevAttrMaxGridDimX + axis];
        p.maxTexture3D[axis] = of[cudaDevAttrMaxTexture3DWidth + axis];
        p.maxTexture2DLinear[axis] = of[cudaDevAttrMaxTexture2DLinearWidth + axis];
        p.maxTexture2DLayered[axis] = of[cudaDevAttrMaxTexture2DLayeredWidth + axis];
        p.maxSurface3D[axis] = of[cudaDevAttrMaxSurface3DWidth + axis];
        p.maxSurface2DLayered[axis] = of[cudaDevAttrMaxSurface2DLayeredWidth + axis];
    }
    for (int axis = 0; axis < 2; axis++) {
        p.maxTexture2D[axis] = of[cudaDevAttrMaxTexture2DWidth + axis];
        p.maxTexture1DLayered[axis] = of[cudaDevAttrMaxTexture1DLayeredWidth + axis];
        p.maxTextureCubemapLayered[axis] = of[cudaDevAttrMaxTextureCubemapLayeredWidth + axis];
        p.maxSurface2D[axis] = of[cudaDevAttrMaxSurface2DWidth + axis];
        p.maxSurface1DLayered[axis] = of[cudaDevAttrMaxSurface1DLayeredWidth + axis];
    }
    p.maxTexture1D = of[cudaDevAttrMaxTexture1DWidth];
    p.maxTextureCubemap = of[cudaDevAttrMaxTextureCubemapWidth];
    p.maxSurface1D = of[cudaDevAttrMaxSurface1DWidth];
    p.surfaceAlignment = of[cudaDevAttrSurfaceAlignment];
    p.sharedMemPerBlock = of[cudaDevAttrMaxSharedMemoryPerBlock];
    p.sharedMemPerBlockOptin = of[cudaDevAttrMaxSharedMemoryPerBlockOptin];
    p.sharedMemPerMultiprocessor = of[cudaDevAttrMaxSharedMemoryPerMultiprocessor];
    p.reservedSharedMemPerBlock = of[cudaDevAttrReservedSharedMemoryPerBlock];
    p.regsPerBlock = of[cudaDevAttrMaxRegistersPerBlock];
    p.regsPerMultiprocessor = of[cudaDevAttrMaxRegistersPerMultiprocessor];
    p.warpSize = of[cudaDevAttrWarpSize];
    p.memPitch = of[cudaDevAttrMaxPitch];
    p.maxThreadsPerBlock = of[cudaDevAttrMaxThreadsPerBlock];
    p.maxThreadsPerMultiProcessor = of[cudaDevAttrMaxThreadsPerMultiProcessor];
    p.maxBlocksPerMultiProcessor = of[cudaDevAttrMaxBlocksPerMultiprocessor];
    p.totalConstMem = of[cudaDevAttrTotalConstantMemory];
    p.major = of[cudaDevAttrComputeCapabilityMajor];
    p.minor = of[cudaDevAttrComputeCapabilityMinor];
    p.multiProcessorCount = of[cudaDevAttrMultiProcessorCount];
    p.textureAlignment = of[cudaDevAttrTextureAlignment];
    p.texturePitchAlignment = of[cudaDevAttrTexturePitchAlignment];
    p.canMapHostMemory = of[cudaDevAttrCanMapHostMemory];
    p.concurrentKernels = of[cudaDevAttrConcurrentKernels];
    p.asyncEngineCount = of[cudaDevAttrAsyncEngineCount];
    p.unifiedAddressing = of[cudaDevAttrUnifiedAddressing];
    p.managedMemory = of[cudaDevAttrManagedMemory];
    p.concurrentManagedAccess = of[cudaDevAttrConcurrentManagedAccess];
    p.cooperativeLaunch = of[cudaDevAttrCooperativeLaunch];
    p.streamPrioritiesSupported = of[cudaDevAttrStreamPrioritiesSupported];
    p.hostRegisterSupported = of[cudaDevAttrHostRegisterSupported];
    p.memoryBusWidth = of[cudaDevAttrGlobalMemoryBusWidth];
#if CUDART_VERSION < 13000
    p.clockRate = of[cudaDevAttrClockRate];
    p.memoryClockRate = of[cudaDevAttrMemoryClockRate];
    p.deviceOverlap = of[cudaDevAttrGpuOverlap];
#endif
    p.l2CacheSize = of[cudaDevAttrL2CacheSize];
    p.persistingL2CacheMaxSize = of[cudaDevAttrMaxPersistingL2CacheSize];
    p.accessPolicyMaxWindowSize = of[cudaDevAttrMaxAccessPolicyWindowSize];
    p.canUseHostPointerForRegisteredMem = of[cudaDevAttrCanUseHostPointerForRegisteredMem];
    p.globalL1CacheSupported = of[cudaDevAttrGlobalL1CacheSupported];
    p.localL1CacheSupported = of[cudaDevAttrLocalL1CacheSupported];
    p.computePreemptionSupported = of[cudaDevAttrComputePreemptionSupported];
    p.memoryPoolsSupported = of[cudaDevAttrMemoryPoolsSupported];
    return cudaSuccess;
}

cudaError_t cudaProfilerStart() { return cudaSuccess; }
cudaError_t cudaProfilerStop() { return cudaSuccess; }
}
