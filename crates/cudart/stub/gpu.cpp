
// On a GPU every call goes to the real runtime. The server hears of those that fail, and of allocations.

namespace {

// Since the start, or the last reset.
bool has_launched;

// What is printed by now would be lost without this wait, so it is caught and handed to the server.
void wait_at_exit();

// The latest `<<< >>>`, as a frame. The launch itself comes from code that nvcc wrote, and a whole trace would add
// to the time of every launch.
thread_local uint64_t launch_site;

void note_launch() {
    // Registered once the runtime has started, so that it runs before the runtime's own handler.
    static int registered = atexit(wait_at_exit);
    (void)registered;
    has_launched = true;
}

// While one lives, a wait for a kernel that passes the administrator's cap ends the program, and so the kernel.
struct Deadline {
    static double cap() {
        static double seconds = getenv("WARPBOOK_LAUNCH_TIMEOUT") ? atof(getenv("WARPBOOK_LAUNCH_TIMEOUT")) : 0;
        return seconds;
    }
    static void expire(int) {
        const char message[] = "warpbook: the program was ended, as a kernel ran past the cap that WARPBOOK_LAUNCH_TIMEOUT sets\n";
        write(2, message, sizeof message - 1);
        _exit(1);
    }
    static void set(double seconds) {
        itimerval timer = {{}, {(time_t)seconds, (suseconds_t)((seconds - (time_t)seconds) * 1e6)}};
        setitimer(ITIMER_REAL, &timer, nullptr);
    }
    const bool is_set = has_launched && cap() > 0;
    Deadline() {
        if (is_set) signal(SIGALRM, expire), set(cap());
    }
    ~Deadline() {
        if (is_set) set(0);
    }
};

cudaError_t report(Request& request, cudaError_t result) {
    request.call.result = result;
    request.trace().send();
    return result;
}

} // namespace

#define WATCH(name, is_of_interest, ...)                                                                         \
    cudaError_t warpbook_result = (Deadline(), __real_##name(__VA_ARGS__));                                       \
    if (warpbook_result != cudaSuccess || is_of_interest) report(Request(#name).add(__VA_ARGS__), warpbook_result); \
    return warpbook_result

extern "C" {

// Each object calls this as it registers itself, with both builds of its PTX.
void __warpbook_describe_unit(void**, const char*, const char*, int) {}

cudaError_t __real_cudaDeviceSynchronize();
cudaError_t __real___cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t);

cudaError_t __wrap___cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                                      cudaStream_t stream) {
    note_launch();
    cudaError_t result = (Deadline(), __real___cudaLaunchKernel(kernel, grid, block, arguments, shared, stream));
    if (result == cudaSuccess) return result;
    Request request("__cudaLaunchKernel");
    request.call.result = result, request.call.frames[0] = launch_site;
    request.add(kernel, grid, block, arguments, shared, stream).send();
    return result;
}

unsigned __real___cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t);

unsigned __wrap___cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    launch_site = (uintptr_t)__builtin_return_address(0) - load_bias - 1;
    return __real___cudaPushCallConfiguration(grid, block, shared, stream);
}
}

namespace {

// A reset would hide the fault of a kernel that nothing has waited for.
void wait_before_reset() {
    if (!has_launched) return;
    Request request("last wait");
    request.call.result = (Deadline(), __real_cudaDeviceSynchronize()), request.call.frames[0] = launch_site;
    has_launched = false;
    request.send();
}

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
    Request request("last wait");
    request.call.result = result, request.call.frames[0] = launch_site;
    request.add(bytes ? mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, caught, 0) : nullptr, bytes).send();
}

} // namespace
