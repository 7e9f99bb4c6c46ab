// Pages of pinned and managed memory that the server has closed, since unfinished work uses them. The program's touch
// of one is passed to the server, and then goes ahead. `guards.rs` is the other side.

namespace {

// Each kind of stub has its own form of these two. The first says whether the range may have a closed page.
bool is_guarded(const void* start, size_t bytes);
// Whether pages have been opened since this thread last asked, so that its fault may be out of date.
bool has_opened_pages();

// The pages that are open for one instruction only, which can touch two in each of its operands.
thread_local struct {
    void* page;
    int protection;
} opened[4];
thread_local unsigned opened_count;

#if defined(__x86_64__)
bool faults_on_write(const ucontext_t* context) { return context->uc_mcontext.gregs[REG_ERR] & 2; }

// With the trap flag, the processor stops after one instruction. Returns whether this processor has one.
bool set_single_step(ucontext_t* context, bool is_on) {
    greg_t& flags = context->uc_mcontext.gregs[REG_EFL];
    return flags = is_on ? flags | 0x100 : flags & ~0x100, true;
}
#else
bool faults_on_write(const ucontext_t*) { return false; }
bool set_single_step(ucontext_t*, bool) { return false; }
#endif

// Returns whether the signal came from a closed page, so that the program can go on.
bool pass_guard(int number, const siginfo_t* info, ucontext_t* context) {
    uintptr_t size = getpagesize();
    if (number == SIGTRAP && opened_count > 0) {
        while (opened_count > 0) opened_count--, protect(opened[opened_count].page, size, opened[opened_count].protection);
        return set_single_step(context, false);
    }
    if (number != SIGSEGV || info->si_code != SEGV_ACCERR) return false;
    if (!is_guarded(info->si_addr, 1)) return has_opened_pages();
    void* page = (void*)((uintptr_t)info->si_addr / size * size);
    int protection = OPEN;
    if (!is_in_call && channel >= 0)
        server::touch(info->si_addr, int(faults_on_write(context)), &protection).trace_fault(context).ask();
    if (protection != OPEN && opened_count < 4 && set_single_step(context, true))
        opened[opened_count++] = {page, protection};
    return protect(page, size, OPEN);
}

// A system call that meets a closed page would fail, and raise no signal.
void open_range(const void* start, size_t bytes, int is_write) {
    if (!is_in_call && is_guarded(start, bytes)) server::touch_range(start, bytes, is_write).trace().ask();
}

} // namespace

// Defines the wrapper of a function that passes `bytes` of the program's memory at `data` to a system call.
#define OPENING(result, name, parameters, arguments, bytes, is_write)                                  \
    extern "C" result __real_##name parameters;                                                        \
    extern "C" result __wrap_##name parameters { return open_range(data, bytes, is_write), __real_##name arguments; }

OPENING(ssize_t, write, (int file, const void* data, size_t bytes), (file, data, bytes), bytes, false)
OPENING(ssize_t, pread, (int file, void* data, size_t bytes, off_t at), (file, data, bytes, at), bytes, true)
OPENING(ssize_t, pwrite, (int file, const void* data, size_t bytes, off_t at), (file, data, bytes, at), bytes, false)
OPENING(ssize_t, pread64, (int file, void* data, size_t bytes, off_t at), (file, data, bytes, at), bytes, true)
OPENING(ssize_t, pwrite64, (int file, const void* data, size_t bytes, off_t at), (file, data, bytes, at), bytes, false)
OPENING(ssize_t, recv, (int file, void* data, size_t bytes, int flags), (file, data, bytes, flags), bytes, true)
OPENING(ssize_t, send, (int file, const void* data, size_t bytes, int flags), (file, data, bytes, flags), bytes, false)
OPENING(ssize_t, getrandom, (void* data, size_t bytes, unsigned flags), (data, bytes, flags), bytes, true)
OPENING(size_t, fread, (void* data, size_t size, size_t count, FILE* file), (data, size, count, file), size * count, true)
OPENING(size_t, fwrite, (const void* data, size_t size, size_t count, FILE* file), (data, size, count, file),
        size * count, false)
// `std::istream::read` and `std::ostream::write`.
OPENING(void*, _ZNSi4readEPcl, (void* stream, char* data, long bytes), (stream, data, bytes), bytes, true)
OPENING(void*, _ZNSo5writeEPKcl, (void* stream, const char* data, long bytes), (stream, data, bytes), bytes, false)
