// On a GPU every call goes to NVIDIA's runtime, and the server follows. `gpu/mod.rs` says what it hears, and when.

extern "C" {
cudaError_t __real_cudaDeviceSynchronize();
cudaError_t __real_cudaGetFuncBySymbol(cudaFunction_t*, const void*);
cudaError_t __real_cudaEventRecord(cudaEvent_t, cudaStream_t);
// The linker defines it if the program never calls `cudaEventElapsedTime`. Its events then only order work.
extern char READS_NO_TIME __attribute__((weak));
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
// Whether the present call has ended with a question, as an allocation does.
thread_local bool has_asked_after_call;

// The null stream has two meanings. The driver's functions take it for the legacy stream.
cudaStream_t explicit_stream(cudaStream_t given) { return given || !is_per_thread ? given : cudaStreamPerThread; }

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
template <class... Words> int call_driver(const char* name, Words... words) {
    static void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    auto function = (int (*)(Words...))(driver ? dlsym(driver, name) : nullptr);
    return function ? function(words...) : cudaErrorInsufficientDriver;
}

thread_local bool has_recorded_event;

// When a launch is asked for. That matters only after an event, and reading the clock takes time.
uint64_t launch_time() { return has_recorded_event ? nanoseconds() : 0; }

// The driver has no wait with a limit, so another thread waits, and is left behind if that takes too long.
int wait_for_device(uint64_t patience) {
    void *context = nullptr, *result;
    call_driver("cuCtxGetCurrent", &context);
    auto wait = [](void* context) {
        call_driver("cuCtxSetCurrent", context);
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

// How many streams are being captured.
std::atomic<int> captures;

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
    std::map<cudaEvent_t, bool> is_untimed;
    std::map<cudaKernel_t, const void*> functions;
    // By site and kernel: what the server last said, and of which launch.
    struct History {
        Verdict verdict = ASK_ALWAYS;
        std::optional<Launch> launch;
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
    // Null for a kernel that the program has not registered.
    const void* function_of(const void* kernel) const {
        auto found = functions.find((cudaKernel_t)kernel);
        return found == functions.end() ? nullptr : found->second;
    }
    // Whether the program can be held up now, with no effect on a time that it takes, or on a capture.
    bool can_pause() const { return !is_timing && !latest.event && captures == 0; }
    void worked() { is_timing |= latest.event != nullptr, latest = {}; }
};

// Holds the one `T` locked. That is never destroyed, since the destructors of the program's globals may still call CUDA.
template <class T> struct LockedValue : Locked {
    static T& value() {
        static T& only = *new T;
        return only;
    }
    LockedValue() : Locked(value().mutex) {}
    T* operator->() { return &value(); }
};
using LockedLaunches = LockedValue<Launches>;

bool is_profiled() {
    static bool is_set = getenv(PROFILED_VARIABLE);
    return is_set;
}

void note_captured_node(cudaStream_t stream, void* site);

// Lives while a launch, a copy or a fill is given to a stream. In a profiled program it puts an event before and one
// after that, and tells the server. In a capture it keeps the site of the new node.
struct Span {
    cudaStream_t stream;
    void *const &site, *start = nullptr, *end = nullptr;
    bool may_be_captured = captures > 0;

    Span(cudaStream_t given, void* const& site) : stream(explicit_stream(given)), site(site) {
        if (!is_profiled() || channel < 0 || may_be_captured) return;
        if (call_driver("cuEventCreate", &start, 0) || call_driver("cuEventCreate", &end, 0)) return;
        call_driver("cuEventRecord", start, stream);
    }
    ~Span() {
        if (may_be_captured) note_captured_node(stream, site);
        if (end && call_driver("cuEventRecord", end, stream) == 0) server::timed(start, end).note();
    }
};

cudaError_t tell(Hearing hearing, Request request, cudaError_t result) {
    bool has_failed = result != cudaSuccess && result != cudaErrorNotReady;
    has_asked_after_call = hearing == QUESTION_AFTER;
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

// The wrapper of a function calls its `watch_` form if it has one, where `real` calls NVIDIA's function.

template <class Real>
cudaError_t watch_cudaEventCreateWithFlags(Real real, cudaEvent_t* event, unsigned flags, const char* name = nullptr) {
    if (&READS_NO_TIME) flags |= cudaEventDisableTiming;
    cudaError_t result = WATCH(QUESTION_AFTER, server::cudaEventCreateWithFlags(event, flags).as(name), real());
    if (result == cudaSuccess) LockedLaunches()->is_untimed[*event] = flags & cudaEventDisableTiming;
    return result;
}

template <class Real> cudaError_t watch_cudaEventCreate(Real real, cudaEvent_t* event) {
    return watch_cudaEventCreateWithFlags(real, event, 0, "cudaEventCreate");
}

template <class Real>
cudaError_t watch_cudaEventRecordWithFlags(Real real, cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    cudaError_t result =
        WATCH(NOTE_AFTER,
              server::cudaEventRecordWithFlags(event, stream, flags).as(flags ? nullptr : "cudaEventRecord"), real());
    has_recorded_event = true;
    LockedLaunches launches;
    if (result == cudaSuccess && !launches->is_untimed[event])
        launches->latest = {event, explicit_stream(stream), pthread_self(), nanoseconds()};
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

} // namespace
