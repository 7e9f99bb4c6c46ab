// On a GPU every call goes to NVIDIA's runtime, and the server follows. `gpu/mod.rs` says what it hears, and when.

extern "C" {
cudaError_t __real_cudaDeviceSynchronize();
cudaError_t __real_cudaGetFuncBySymbol(cudaFunction_t*, const void*);
cudaError_t __real_cudaEventRecord(cudaEvent_t, cudaStream_t);
}

namespace {

// When the server hears of a call that succeeds. A question lets it read the call's results.
enum Hearing { NEVER, NOTE_BEFORE, NOTE_AFTER, QUESTION_AFTER };
enum Verdict { ASK_NEVER, ASK_IF_CHANGED, ASK_ALWAYS, DO_NOT_LAUNCH };

// Since the start, or the last reset.
bool has_launched;
// Set once a rehearsal has proven a fault. The server then gives every call its result.
bool has_proven_fault;
// Where the present call returns to, and where the latest `<<< >>>` does. Tracing the whole stack would add to the
// time of every launch.
thread_local void *call_site, *launch_site;
// CUDA 12 carries out `<<< >>>` by `cudaLaunchKernel`, after it has been given the configuration.
thread_local bool is_configured;
thread_local uint64_t launch_began;

// While one lives, a wait for a kernel that passes the administrator's cap ends the program, and so the kernel.
struct Deadline {
    static double cap() {
        static double seconds = getenv("WARPBOOK_LAUNCH_TIMEOUT") ? atof(getenv("WARPBOOK_LAUNCH_TIMEOUT")) : 0;
        return seconds;
    }
    static void expire(int) {
        const char message[] =
            "warpbook: the program was ended, as a kernel ran past the cap that WARPBOOK_LAUNCH_TIMEOUT sets\n";
        write(2, message, sizeof message - 1);
        _exit(1);
    }
    static void set(double seconds) {
        itimerval timer = {{}, {(time_t)seconds, (suseconds_t)((seconds - (time_t)seconds) * 1e6)}};
        setitimer(ITIMER_REAL, &timer, nullptr);
    }
    const bool is_set = has_launched && cap() > 0;
    Deadline() {
        is_in_real_call = true;
        if (is_set) signal(SIGALRM, expire), set(cap());
    }
    ~Deadline() {
        is_in_real_call = false;
        if (is_set) set(0);
    }
};

// The server's calls go to the driver, so that they leave the runtime's last error alone.
int call_driver(const char* name, uint64_t a = 0, uint64_t b = 0, uint64_t c = 0, uint64_t d = 0) {
    static void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    auto function = (int (*)(uint64_t, uint64_t, uint64_t, uint64_t))(driver ? dlsym(driver, name) : nullptr);
    return function ? function(a, b, c, d) : cudaErrorInsufficientDriver;
}

thread_local bool has_recorded_event;

// When a launch is asked for. That matters only after an event, and reading the clock takes time.
uint64_t launch_time() { return has_recorded_event ? nanoseconds() : 0; }

// The driver has no wait with a limit, so another thread waits, and is left behind if that takes too long.
int wait_for_device(uint64_t patience) {
    void *context = nullptr, *result;
    call_driver("cuCtxGetCurrent", (uint64_t)&context);
    auto wait = [](void* context) {
        call_driver("cuCtxSetCurrent", (uint64_t)context);
        return (void*)(intptr_t)call_driver("cuCtxSynchronize");
    };
    pthread_t waiter;
    if (pthread_create(&waiter, nullptr, wait, context) != 0) return cudaErrorNotReady;
    uint64_t end = nanoseconds(CLOCK_REALTIME) + patience;
    timespec until = {time_t(end / 1000000000), long(end % 1000000000)};
    if (pthread_timedjoin_np(waiter, &result, &until) == 0) return (intptr_t)result;
    return pthread_detach(waiter), cudaErrorNotReady;
}

void obey_own(Order order, uint64_t address, size_t bytes) {
    if (order == WAIT_FOR_DEVICE) return answer(wait_for_device(address));
    struct {
        uint64_t words[4];
        char name[64];
    } call;
    get(&call, bytes);
    answer((Deadline(), call_driver(call.name, call.words[0], call.words[1], call.words[2], call.words[3])));
}

// What decides whether the server is asked before a launch. A question takes longer than a launch does, so none may
// fall between two events, or in a capture, where nothing runs.
struct Launches {
    // An event that was recorded no longer ago than this, with nothing since, can be recorded again with no loss.
    static constexpr uint64_t JUST_NOW = 1000000;

    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct Recording {
        cudaEvent_t event;
        cudaStream_t stream;
        pthread_t thread;
        uint64_t time;
    } latest = {};
    // Whether work has followed an event, and no time has been read since.
    bool is_timing = false;
    int captures = 0;
    std::map<cudaEvent_t, bool> is_untimed;
    std::map<cudaKernel_t, const void*> functions;
    // By site and kernel: what the server last said, and of which launch.
    struct History {
        Verdict verdict = ASK_ALWAYS;
        std::string launch;
        // The latest launch that the server was told of, and the count of `calls` then.
        std::string told_arguments;
        cudaStream_t told_stream = nullptr;
        uint64_t told_after = 0;

        // Hearing of the same launch again changes nothing, unless the server has heard of another call since.
        bool is_news(const Launch& launch, uint64_t calls) {
            if (told_after == calls && told_stream == launch.stream && told_arguments == launch.arguments) return false;
            return told_arguments = launch.arguments, told_stream = launch.stream, told_after = calls, true;
        }
    };
    // Counts the calls that the server hears of, other than launches that it is only told of.
    uint64_t calls = 1;
    std::map<std::pair<void*, const void*>, History> histories;

    void destroyed(cudaEvent_t event) {
        is_untimed.erase(event);
        if (latest.event == event) latest = {};
        is_timing &= !is_untimed.empty();
    }
    void worked() { is_timing |= latest.event != nullptr, latest = {}; }
};

// Never destroyed, since the destructors of the program's globals may still call CUDA.
struct LockedLaunches : Locked {
    static Launches& all() {
        static auto& launches = *new Launches;
        return launches;
    }
    LockedLaunches() : Locked(all().mutex) {}
    Launches* operator->() { return &all(); }
};

bool is_profiled() {
    static bool is_set = getenv(PROFILED_VARIABLE);
    return is_set;
}

// In a profiled program, puts an event before and one after what is done while it lives, and then tells the server.
struct Span {
    cudaStream_t stream;
    void *start = nullptr, *end = nullptr;

    Span(cudaStream_t given) : stream(given || !is_per_thread ? given : cudaStreamPerThread) {
        if (!is_profiled() || channel < 0 || LockedLaunches()->captures > 0) return;
        if (call_driver("cuEventCreate", (uint64_t)&start) || call_driver("cuEventCreate", (uint64_t)&end)) return;
        call_driver("cuEventRecord", (uint64_t)start, (uint64_t)stream);
    }
    ~Span() {
        if (end && call_driver("cuEventRecord", (uint64_t)end, (uint64_t)stream) == 0) server::timed(start, end).note();
    }
};

cudaError_t tell(Hearing hearing, Request request, cudaError_t result) {
    bool has_failed = result != cudaSuccess && result != cudaErrorNotReady;
    if (channel >= 0 && (has_failed || has_proven_fault || hearing == QUESTION_AFTER))
        return (cudaError_t)request.with_result(result).trace().ask();
    if (hearing == NOTE_AFTER && result == cudaSuccess) request.at(call_site).note();
    return result;
}

void tell_before(Hearing hearing, Request request) {
    if (hearing != NEVER) {
        LockedLaunches launches;
        launches->worked(), launches->calls++;
    }
    if (hearing == NOTE_BEFORE && !has_proven_fault) request.trace().note();
}

// `real` is the call of NVIDIA's function.
#define WATCH(hearing, request, real) (tell_before(hearing, request), tell(hearing, request, real))

// What is printed by now would be lost without this wait, so it is caught and handed to the server.
void wait_at_exit() {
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

// Equal for launches of one kernel that have the same shape and arguments.
std::string describe(const Launch& launch) {
    std::string bytes = launch.arguments;
    bytes.append((const char*)&launch.grid, sizeof(dim3)).append((const char*)&launch.block, sizeof(dim3));
    return bytes.append((const char*)&launch.shared, sizeof launch.shared);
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
            history.verdict == ASK_ALWAYS || (history.verdict == ASK_IF_CHANGED && history.launch != describe(launch));
        asks = asks && launches->functions.count((cudaKernel_t)launch.kernel) && channel >= 0 && launches->captures == 0 &&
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
        history.verdict = verdict, history.launch = describe(launch);
    }

    Span span(launch.stream);
    cudaError_t result = real();
    // Registered once the runtime has started, so that it runs before the runtime's own handler.
    static int registered = atexit(wait_at_exit);
    has_launched |= result == cudaSuccess;
    if (result != cudaSuccess && channel >= 0) {
        LockedLaunches()->calls++;
        bool is_known = LockedLaunches()->functions.count((cudaKernel_t)launch.kernel);
        Request failure = is_known ? describe_for_rehearsal(launch, nullptr) : Request(function);
        failure.as(function).with_result(result).at(launch_site).trace().ask();
    } else if (is_news) {
        launch.request().as(function).at(launch_site).note();
    }
    return result;
}

// The wrapper of each function below calls its `watch_` form, where `real` calls NVIDIA's function.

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

template <class Real> cudaError_t watch_cudaEventCreateWithFlags(Real real, cudaEvent_t* event, unsigned flags) {
    cudaError_t result = WATCH(QUESTION_AFTER, server::cudaEventCreateWithFlags(event, flags), real());
    if (result == cudaSuccess) LockedLaunches()->is_untimed[*event] = flags & cudaEventDisableTiming;
    return result;
}

template <class Real>
cudaError_t watch_cudaEventRecordWithFlags(Real real, cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    cudaError_t result =
        WATCH(NOTE_AFTER,
              server::cudaEventRecordWithFlags(event, stream, flags).as(flags ? nullptr : "cudaEventRecord"), real());
    has_recorded_event = true;
    LockedLaunches launches;
    if (result == cudaSuccess && !launches->is_untimed[event])
        launches->latest = {event, stream || !is_per_thread ? stream : cudaStreamPerThread, pthread_self(),
                            nanoseconds()};
    return result;
}

template <class Real> cudaError_t watch_cudaEventRecord(Real real, cudaEvent_t event, cudaStream_t stream) {
    return watch_cudaEventRecordWithFlags(real, event, stream, 0);
}

template <class Real>
cudaError_t watch_cudaEventElapsedTime(Real real, float* time, cudaEvent_t start, cudaEvent_t end) {
    cudaError_t result = WATCH(NOTE_AFTER, server::cudaEventElapsedTime(time, start, end), real());
    if (result == cudaErrorNotReady) server::cudaEventElapsedTime(time, start, end).with_result(result).trace().note();
    return LockedLaunches()->is_timing = false, result;
}

template <class Real, class... Rest> cudaError_t watch_cudaMallocArray(Real real, cudaArray_t* array, Rest...) {
    cudaError_t result = WATCH(NOTE_AFTER, Request("cudaMallocArray"), real());
    if (result == cudaSuccess) server::array_made(*array).note();
    return result;
}

template <class Real, class... Rest> cudaError_t watch_cudaMalloc3DArray(Real real, cudaArray_t* array, Rest...) {
    return watch_cudaMallocArray(real, array);
}

template <class Real> cudaError_t watch_cudaEventDestroy(Real real, cudaEvent_t event) {
    LockedLaunches()->destroyed(event);
    return WATCH(NOTE_BEFORE, server::cudaEventDestroy(event), real());
}

template <class Real> cudaError_t watch_cudaStreamBeginCapture(Real real, cudaStream_t, cudaStreamCaptureMode) {
    cudaError_t result = WATCH(NOTE_AFTER, Request("cudaStreamBeginCapture"), real());
    return LockedLaunches()->captures += result == cudaSuccess, result;
}

template <class Real, class... Rest>
cudaError_t watch_cudaStreamBeginCaptureToGraph(Real real, cudaStream_t stream, Rest...) {
    return watch_cudaStreamBeginCapture(real, stream, {});
}

template <class Real> cudaError_t watch_cudaStreamEndCapture(Real real, cudaStream_t, cudaGraph_t*) {
    cudaError_t result = WATCH(NOTE_AFTER, Request("cudaStreamEndCapture"), real());
    return LockedLaunches()->captures -= result == cudaSuccess || result == cudaErrorStreamCaptureInvalidated, result;
}

// A reset would hide the fault of a kernel that nothing has waited for.
template <class Real> cudaError_t watch_cudaDeviceReset(Real real) {
    if (has_launched)
        server::last_wait({})
            .as(CHEVRONS)
            .with_result((Deadline(), __real_cudaDeviceSynchronize()))
            .at(launch_site)
            .ask();
    has_launched = false;
    return WATCH(NOTE_AFTER, server::cudaDeviceReset(), real());
}

template <class Real>
cudaError_t watch_chevrons(Real real, cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                           cudaStream_t stream) {
    is_configured = false;
    const void* function = LockedLaunches()->functions[kernel];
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
