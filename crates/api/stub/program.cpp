// What every stub does: it starts the server, tells it of crashes and of device code, and reads the input box.

namespace {

uintptr_t main_stack;
char executable[4096];
bool reads_input_box;

void on_signal(int number, siginfo_t* info, void* context) {
    if (pass_guard(number, info, (ucontext_t*)context)) return;
    uintptr_t address = info->si_code > 0 ? (uintptr_t)info->si_addr : 0;
    uint64_t facts[] = {uint64_t(number), address, main_stack, (uintptr_t)being_freed};
    Request crash = Request("").trace_fault((ucontext_t*)context);
    if (channel >= 0) {
        if (ftrylockfile(stdout) == 0) fflush_unlocked(stdout), funlockfile(stdout);
        if (!is_in_call) pthread_mutex_lock(&turn);
        crash.add(facts, sizeof facts).write(CRASH);
        // The server ends once it has told of the crash.
        while (recv(channel, scratch, sizeof scratch, 0) > 0) {}
    }
    signal(number, SIG_DFL);
    raise(number);
}

void catch_crashes() {
    static char spare_stack[1 << 17];
    stack_t stack = {spare_stack, 0, sizeof spare_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP}) sigaction(number, &action, nullptr);
    // The first trace loads a library, which a signal handler could not do.
    Request("").trace();
}

// As a shared library of its own, the stub serves the executable, which comes first.
bool holds_learners_code(const ElfW(Phdr) & segment, uintptr_t start) {
#ifdef IS_SHARED
    return segment.p_flags & PF_X;
#else
    return (uintptr_t)&holds_learners_code - start < segment.p_memsz;
#endif
}

int find_own_code(dl_phdr_info* object, size_t, void*) {
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const auto& segment = object->dlpi_phdr[index];
        uintptr_t start = object->dlpi_addr + segment.p_vaddr;
        if (segment.p_type == PT_LOAD && holds_learners_code(segment, start)) {
            load_bias = object->dlpi_addr, code_start = start, code_end = start + segment.p_memsz;
            if (!realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", executable)) *executable = 0;
            return 1;
        }
    }
    return 0;
}

// The server is a grandchild, so that the program's own `wait` never meets it.
void start_server() {
    int ends[2];
    arena_file = syscall(SYS_memfd_create, "warpbook-arena", 1 /* MFD_CLOEXEC */);
    if (arena_file < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        give_up("the program's CUDA runtime cannot start: no more files can be opened");
    if (access(SERVER, X_OK) != 0) give_up("this program needs " SERVER ", which is gone. Build the program again");
    // The server must not find the simulator's libraries in place of NVIDIA's.
    std::vector<char*> variables;
    for (char** variable = environ; variable && *variable; variable++)
        if (strncmp(*variable, "LD_LIBRARY_PATH=", 16) != 0) variables.push_back(*variable);
    variables.push_back(nullptr);
    pid_t child = fork();
    if (child == 0) {
        if (fork() == 0) {
            dup2(ends[1], 0), dup2(arena_file, 1);
            execle(SERVER, SERVER, SERVER_ARGUMENTS, executable, (char*)nullptr, variables.data());
        }
        _exit(0);
    }
    waitpid(child, nullptr, 0);
    close(ends[1]);
    channel = ends[0];
    pthread_atfork(nullptr, nullptr, [] { close(channel), channel = -1; });
}

ssize_t read_input_box(void*, char* to, size_t most) {
    fflush(stdout);
    return channel < 0 ? 0 : server::input(to, most).ask();
}

// The kernel gives its commands an empty file as input. Where nothing has redirected that, the input box is meant.
void connect_input() {
    const char* placeholder = getenv(INPUT_VARIABLE);
    struct stat named, given;
    reads_input_box = placeholder && stat(placeholder, &named) == 0 && fstat(0, &given) == 0 &&
                      named.st_ino == given.st_ino && named.st_dev == given.st_dev;
    if (!reads_input_box) return;
    stdin = fopencookie(nullptr, "r", {read_input_box, nullptr, nullptr, nullptr});
    // So that `fileno(stdin)` and `freopen` still work.
    stdin->_fileno = 0;
    static std::ios_base::Init streams;
    std::cin.rdbuf(new __gnu_cxx::stdio_sync_filebuf<char>(stdin));
}

__attribute__((constructor(101))) void begin() {
    main_stack = (uintptr_t)__builtin_frame_address(0);
    dl_iterate_phdr(find_own_code, nullptr);
    struct stat output;
    if (fstat(1, &output) == 0 && S_ISFIFO(output.st_mode)) setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
    start_server();
    catch_crashes();
    connect_input();
    server::begin(CUDART_VERSION).ask();
}

// This runs after the destructors of the program's own globals, which may still call CUDA.
__attribute__((destructor(101))) void end() {
    fflush(stdout);
    if (!is_in_call) server::end().ask();
}

// The size of each of a kernel's parameters. They are asked for once.
const std::vector<uint32_t>& parameter_sizes(const void* kernel) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    // Never destroyed, since the destructors of the program's globals may still launch.
    static auto& known = *new std::map<const void*, std::vector<uint32_t>>;
    Locked locked(mutex);
    auto [entry, is_new] = known.try_emplace(kernel);
    std::vector<uint32_t>& sizes = entry->second;
    if (is_new && channel >= 0) {
        uint32_t none;
        sizes.resize(server::parameter_sizes(kernel, &none, size_t(0)).ask());
        if (!sizes.empty()) server::parameter_sizes(kernel, sizes.data(), sizes.size()).ask();
    }
    return sizes;
}

// What a launch asks for, with the bytes of its arguments one after another.
struct Launch {
    const void* kernel;
    dim3 grid, block;
    size_t shared;
    cudaStream_t stream;
    uint32_t is_cooperative;
    std::string arguments;

    Launch(const void* kernel, dim3 grid, dim3 block, void** given, size_t shared, cudaStream_t stream,
           bool is_cooperative)
        : kernel(kernel), grid(grid), block(block), shared(shared), stream(stream), is_cooperative(is_cooperative) {
        launched_beside_clock();
        if (!given) return;
        for (uint32_t bytes : parameter_sizes(kernel)) arguments.append((const char*)*given++, bytes);
    }
    Bytes bytes() const { return {arguments.data(), arguments.size()}; }
    Request request() const { return server::launch(kernel, grid, block, shared, stream, is_cooperative, bytes()); }
};

void add_unit(void** unit, const char* ptx, const char* debug_ptx, int is_relocatable) {
    server::add_unit(unit, ptx, strlen(ptx), debug_ptx, strlen(debug_ptx), is_relocatable).ask();
}

void add_symbol(void** unit, const void* address, const char* name, uint32_t is_managed) {
    server::add_symbol(unit, address, is_managed, text(name)).note();
}

} // namespace

extern "C" {

// `element_types.h` calls these three.
void __warpbook_mixed_types(const char* function, const char* to, const char* from) {
    server::mixed_types(text((std::string(to) + "," + from).c_str())).as(function).trace().note();
}

void __warpbook_past_array(const char* function, int is_destination, size_t bytes, size_t size) {
    server::past_host_allocation(is_destination, bytes, size, size, uint64_t(0)).as(function).trace().ask();
}

void __warpbook_fill_value(const char* function, double value, const char* element, int is_floating) {
    server::fill_value(value, is_floating, text(element)).as(function).trace().note();
}

ssize_t __real_read(int, void*, size_t);
ssize_t __wrap_read(int file, void* to, size_t most) {
    open_range(to, most, true);
    return file == 0 && reads_input_box ? read_input_box(nullptr, (char*)to, most) : __real_read(file, to, most);
}

// A stream of our own cannot be reopened, so an ordinary one takes its place.
FILE* __real_freopen(const char*, const char*, FILE*);
FILE* __wrap_freopen(const char* path, const char* mode, FILE* stream) {
    if (stream != stdin || !reads_input_box) return __real_freopen(path, mode, stream);
    reads_input_box = false;
    stdin = fdopen(0, "r");
    std::cin.rdbuf(new __gnu_cxx::stdio_sync_filebuf<char>(stdin));
    return __real_freopen(path, mode, stdin);
}

// `std::ios_base::sync_with_stdio(false)` would take `cin` off the input box, and hold back what `cout` is given.
bool __wrap__ZNSt8ios_base15sync_with_stdioEb(bool) { return true; }
}
