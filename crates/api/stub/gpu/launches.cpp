// A program's launches on a GPU. The server is asked before one that it may rehearse, and is told of the others.

namespace {

// What is printed by now would be lost without this wait, so it is caught and handed to the server.
void wait_at_exit() {
    LockedPages()->open_all();
    if (!has_launched) return;
    fflush(stdout);
    int output = dup(1), caught = syscall(SYS_memfd_create, "warpbook-output", 0);
    if (channel < 0 || output < 0 || caught < 0) return;
    dup2(caught, 1);
    cudaError_t result = (Deadline(), __real_cudaDeviceSynchronize());
    fflush(stdout);
    dup2(output, 1);
    size_t bytes = lseek(caught, 0, SEEK_END);
    Bytes printed = {bytes ? mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, caught, 0) : nullptr, bytes};
    server::last_wait(printed).as(CHEVRONS).with_result(result).at(launch_site).ask();
}

Request describe_for_rehearsal(const Launch& launch, cudaEvent_t restarted) {
    cudaFunction_t handle = nullptr;
    // This loads the kernel, as its launch is about to.
    Deadline(), __real_cudaGetFuncBySymbol(&handle, launch.kernel);
    return server::rehearse(handle, (void*)scratch, restarted, launch.kernel, launch.grid, launch.block, launch.shared,
                            launch.stream, launch.is_cooperative, launch.bytes());
}

// Whether two launches of one kernel have the same shape and arguments.
bool is_alike(const Launch& a, const Launch& b) {
    auto shape = [](const Launch& it) {
        return std::tie(it.grid.x, it.grid.y, it.grid.z, it.block.x, it.block.y, it.block.z, it.shared);
    };
    return shape(a) == shape(b) && a.arguments == b.arguments;
}

// `began` is when the program asked for the launch.
template <class Real> cudaError_t watch_launch(const char* function, const Launch& launch, uint64_t began, Real real) {
    if (has_proven_fault) return tell(NEVER, Request(function), cudaSuccess);
    static bool is_debugged = getenv(DEBUGGED_VARIABLE) || is_profiled();
    Launches::Recording recording;
    bool asks, is_news;
    {
        LockedLaunches launches;
        recording = launches->latest;
        bool can_restart =
            pthread_equal(recording.thread, pthread_self()) && began - recording.time < Launches::JUST_NOW;
        auto& history = launches->histories[{launch_site, launch.kernel}];
        asks =
            history.verdict == ASK_ALWAYS || (history.verdict == ASK_IF_CHANGED && !is_alike(*history.launch, launch));
        asks = asks && launches->function_of(launch.kernel) && channel >= 0 && captures == 0 &&
               (is_debugged || (!launches->is_timing && (!recording.event || can_restart)));
        if (!can_restart) recording = {};
        launches->worked(), launches->calls += asks;
        is_news = !asks && (history.is_news(launch, launches->calls) || is_profiled());
    }
    if (asks) {
        auto verdict =
            (Verdict)describe_for_rehearsal(launch, recording.event).as(function).at(launch_site).trace().ask();
        if (recording.event) Deadline(), __real_cudaEventRecord(recording.event, recording.stream);
        if (verdict == DO_NOT_LAUNCH) return has_proven_fault = true, cudaSuccess;
        LockedLaunches launches;
        auto& history = launches->histories[{launch_site, launch.kernel}];
        history.verdict = verdict, history.launch = launch;
    }

    Span span(launch.stream, launch_site);
    cudaError_t result = real();
    // Registered once the runtime has started, so that it runs before the runtime's own handler.
    static int registered = atexit(wait_at_exit);
    has_launched |= result == cudaSuccess;
    if (result != cudaSuccess && channel >= 0) {
        LockedLaunches()->calls++;
        bool is_known = LockedLaunches()->function_of(launch.kernel);
        Request failure = is_known ? describe_for_rehearsal(launch, nullptr) : Request(function);
        failure.as(function).with_result(result).at(launch_site).trace().ask();
    } else if (is_news) {
        launch.request().as(function).at(launch_site).note();
    }
    return result;
}

template <class Real>
cudaError_t watch_cudaLaunchKernel(Real real, const void* kernel, dim3 grid, dim3 block, void** arguments,
                                   size_t shared, cudaStream_t stream) {
    if (is_configured) {
        is_configured = false;
        return watch_launch(CHEVRONS, {kernel, grid, block, arguments, shared, stream, false}, launch_began, real);
    }
    launch_site = call_site;
    return watch_launch("cudaLaunchKernel", {kernel, grid, block, arguments, shared, stream, false}, launch_time(),
                        real);
}

template <class Real>
cudaError_t watch_cudaLaunchCooperativeKernel(Real real, const void* kernel, dim3 grid, dim3 block, void** arguments,
                                              size_t shared, cudaStream_t stream) {
    launch_site = call_site;
    return watch_launch("cudaLaunchCooperativeKernel", {kernel, grid, block, arguments, shared, stream, true},
                        launch_time(), real);
}

template <class Real>
cudaError_t watch_cudaLaunchKernelExC(Real real, const cudaLaunchConfig_t* given, const void* kernel,
                                      void** arguments) {
    launch_site = call_site;
    // An attribute can change what a kernel does in ways that a rehearsal does not know of.
    if (!given || given->numAttrs > 0)
        return has_launched = true, WATCH(NOTE_AFTER, Request("cudaLaunchKernelExC"), real());
    Launch launch(kernel, given->gridDim, given->blockDim, arguments, given->dynamicSmemBytes, given->stream, false);
    return watch_launch("cudaLaunchKernelExC", launch, launch_time(), real);
}

template <class Real>
cudaError_t watch_chevrons(Real real, cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                           cudaStream_t stream) {
    is_configured = false;
    OpenPages open;
    const void* function = LockedLaunches()->function_of(kernel);
    return watch_launch(CHEVRONS, {function, grid, block, arguments, shared, stream, false}, launch_began, real);
}

} // namespace

extern "C" {

// Each object calls this as it registers itself, with both builds of its PTX.
void __warpbook_describe_unit(void** unit, const char* ptx, const char* debug_ptx, int is_relocatable) {
    add_unit(unit, ptx, debug_ptx, is_relocatable);
}

void __real___cudaRegisterFunction(void**, const char*, char*, const char*, int, uint3*, uint3*, dim3*, dim3*, int*);
void __wrap___cudaRegisterFunction(void** unit, const char* function, char* a, const char* name, int b, uint3* c,
                                   uint3* d, dim3* e, dim3* f, int* g) {
    __real___cudaRegisterFunction(unit, function, a, name, b, c, d, e, f, g);
    add_symbol(unit, function, name, false);
    // Now, since the first launch may come between two events.
    parameter_sizes(function);
    LockedLaunches()->functions[(cudaKernel_t)function] = function;
}

// An older runtime lacks the three that are weak, and no program of its own calls them.
__attribute__((weak)) cudaError_t __real___cudaGetKernel(cudaKernel_t*, const void*);
cudaError_t __wrap___cudaGetKernel(cudaKernel_t* kernel, const void* function) {
    cudaError_t result = __real___cudaGetKernel(kernel, function);
    if (result == cudaSuccess) LockedLaunches()->functions[*kernel] = function;
    return result;
}

unsigned __real___cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t);
unsigned __wrap___cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    launch_site = __builtin_return_address(0), launch_began = launch_time(), is_configured = true;
    return __real___cudaPushCallConfiguration(grid, block, shared, stream);
}

#define LAUNCH_PARAMETERS \
    cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream
#define LAUNCH_ARGUMENTS kernel, grid, block, arguments, shared, stream

__attribute__((weak)) cudaError_t __real___cudaLaunchKernel(LAUNCH_PARAMETERS);
cudaError_t __wrap___cudaLaunchKernel(LAUNCH_PARAMETERS) {
    return watch_chevrons([&] { return Deadline(), __real___cudaLaunchKernel(LAUNCH_ARGUMENTS); }, LAUNCH_ARGUMENTS);
}

__attribute__((weak)) cudaError_t __real___cudaLaunchKernel_ptsz(LAUNCH_PARAMETERS);
cudaError_t __wrap___cudaLaunchKernel_ptsz(LAUNCH_PARAMETERS) {
    return PerThread(), watch_chevrons([&] { return Deadline(), __real___cudaLaunchKernel_ptsz(LAUNCH_ARGUMENTS); },
                                       LAUNCH_ARGUMENTS);
}
}
