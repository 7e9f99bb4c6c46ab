// The program's side of the channel to its server. `channel.rs` is the other side.
//
// A question lends the program's memory to the server until the result comes. A note has no answer, and is only
// sent with the next question, or once many have gathered.

#include <algorithm>
#include <atomic>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <ext/stdio_sync_filebuf.h>
#include <fcntl.h>
#include <functional>
#include <iostream>
#include <link.h>
#include <map>
#include <optional>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <string>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <type_traits>
#include <unistd.h>
#include <utility>
#include <vector>

namespace {

enum Kind : uint16_t { QUESTION, NOTE, DATA, CRASH };
enum Order : uint64_t { RETURN, READ, WRITE, PRINT, MAP, UNMAP, PROTECT, QUIT, CALL_DRIVER, WAIT_FOR_DEVICE };

// The three kinds of parameter in the server's table of calls. Each takes only an argument that fits it.
template <size_t BYTES> struct Value {
    char bytes[BYTES];
    template <class T, class = std::enable_if_t<sizeof(T) == BYTES>> Value(const T& value) {
        memcpy(bytes, &value, BYTES);
    }
};

template <size_t BYTES> struct Pointer {
    const void* address;
    template <class T, class = std::enable_if_t<sizeof(T) >= BYTES>> Pointer(T* address) : address(address) {}
    Pointer(void* address) : address(address) {}
};

struct Bytes {
    const void* data;
    size_t size;
};

Bytes text(const char* text) { return {text, strlen(text)}; }

// Set during a call by its name under `--default-stream per-thread`.
thread_local bool is_per_thread;

struct PerThread {
    PerThread() { is_per_thread = true; }
    ~PerThread() { is_per_thread = false; }
};

// Set during a function of the driver API, which is carried out by those of the runtime.
thread_local const char* called_as;

struct Request {
    struct {
        uint16_t kind, is_per_thread, name_bytes, frames;
        // What NVIDIA's runtime answered, on a GPU.
        uint32_t result;
        uint32_t argument_bytes;
        uint64_t thread;
    } head = {};
    const char *name, *function = nullptr;
    // Offsets in the executable, innermost first.
    uint64_t frames[MOST_FRAMES];
    char arguments[MOST_ARGUMENT_BYTES];
    size_t used = 0;
    Bytes rest = {};

    explicit Request(const char* name) : name(name) {}

    Request& add(const void* argument, size_t bytes) {
        return memcpy(arguments + used, argument, bytes), used += bytes, *this;
    }
    Request& add(Bytes bytes) { return rest = bytes, *this; }
    // Names the function that the program called, where that is another.
    Request& as(const char* called) { return function = called, *this; }
    Request& with_result(cudaError_t result) { return head.result = result, *this; }
    // Adds one frame, by the address that it returns to.
    Request& at(void* return_address);
    // Adds every frame of the stack.
    Request& trace();
    // The same, in the handler of a signal.
    Request& trace_fault(const ucontext_t* context);

    void write(Kind kind);
    uint64_t ask();
    void note();
};

int channel = -1;
int arena_file = -1;
pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
thread_local bool is_in_call;
char outbox[1 << 16];
size_t outbox_used;
// The program's memory passes through here, so that a bad pointer crashes between messages and not inside one.
char scratch[PIECE_BYTES];
uintptr_t load_bias, code_start, code_end;

struct Locked {
    pthread_mutex_t& mutex;
    explicit Locked(pthread_mutex_t& mutex) : mutex(mutex) { pthread_mutex_lock(&mutex); }
    ~Locked() { pthread_mutex_unlock(&mutex); }
};

[[noreturn]] void give_up(const char* why) {
    fflush(stdout);
    fprintf(stderr, "warpbook: %s\n", why);
    _exit(1);
}

void send_all(const void* from, size_t bytes) {
    for (const char* at = (const char*)from; bytes > 0;) {
        ssize_t done = send(channel, at, bytes, MSG_NOSIGNAL);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) give_up("the program's CUDA runtime has ended");
        at += done, bytes -= done;
    }
}

void flush_outbox() { send_all(outbox, outbox_used), outbox_used = 0; }

void put(const void* from, size_t bytes) {
    if (bytes > sizeof outbox - outbox_used) flush_outbox();
    if (bytes > sizeof outbox) return send_all(from, bytes);
    memcpy(outbox + outbox_used, from, bytes), outbox_used += bytes;
}

void get(void* to, size_t bytes) {
    for (char* at = (char*)to; bytes > 0;) {
        ssize_t done = recv(channel, at, bytes, 0);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) give_up("the program's CUDA runtime has ended");
        at += done, bytes -= done;
    }
}

void answer(const void* from, size_t bytes) { Request("").add({from, bytes}).write(DATA); }
void answer(uint64_t number) { answer(&number, sizeof number); }

// Carries out an order that only this kind of stub knows.
void obey_own(Order order, uint64_t address, size_t bytes);

// Changes what some pages of pinned or managed memory allow. Each kind of stub has its own form of it.
bool protect(void* start, size_t bytes, int protection);
const int OPEN = PROT_READ | PROT_WRITE;

// Does as the server says, until it gives the call's result.
uint64_t obey() {
    for (;;) {
        uint64_t order[3];
        get(order, sizeof order);
        void* address = (void*)order[1];
        size_t bytes = order[2];
        switch (order[0]) {
        case RETURN: return order[1];
        case READ: answer(memmove(scratch, address, bytes), bytes); break;
        case WRITE: get(scratch, bytes), memmove(address, scratch, bytes); break;
        case PRINT: get(scratch, bytes), fwrite(scratch, 1, bytes, stdout), fflush(stdout); break;
        // The lowest bits of the address hold the protection.
        case PROTECT: protect((void*)(order[1] & ~uint64_t(OPEN)), bytes, order[1] & OPEN); break;
        case QUIT: fflush(stdout), _exit(1);
        default: obey_own(Order(order[0]), order[1], bytes);
        }
    }
}

Request& Request::at(void* return_address) {
    uintptr_t frame = (uintptr_t)return_address;
    // A return address is one past its call.
    if (frame >= code_start && frame < code_end && head.frames < MOST_FRAMES)
        frames[head.frames++] = frame - load_bias - 1;
    return *this;
}

Request& Request::trace() {
    void* stack[2 * MOST_FRAMES];
    for (int index = 0, found = backtrace(stack, 2 * MOST_FRAMES); index < found; index++) at(stack[index]);
    return *this;
}

Request& Request::trace_fault(const ucontext_t* context) {
#if defined(__x86_64__)
    uintptr_t fault = context->uc_mcontext.gregs[REG_RIP] - load_bias;
#else
    uintptr_t fault = context->uc_mcontext.pc - load_bias;
#endif
    // The instruction that faulted is no return address.
    for (uint64_t& frame : trace().frames) frame += frame == fault - 1;
    return *this;
}

void Request::write(Kind kind) {
    if (called_as && kind != DATA) function = called_as;
    size_t name_bytes = strlen(name), function_bytes = function ? strlen(function) : 0;
    head.kind = kind, head.is_per_thread = is_per_thread, head.thread = (uint64_t)pthread_self();
    head.name_bytes = name_bytes + (function ? 1 + function_bytes : 0), head.argument_bytes = used + rest.size;
    put(&head, sizeof head), put(name, name_bytes);
    if (function) put(" ", 1), put(function, function_bytes);
    put(frames, head.frames * sizeof *frames), put(arguments, used), put(rest.data, rest.size);
    if (kind != NOTE) flush_outbox();
}

uint64_t Request::ask() {
    // As with NVIDIA's runtime, the child of a `fork` has no device.
    if (channel < 0) return cudaErrorInitializationError;
    int saved = errno;
    Locked locked(turn);
    is_in_call = true;
    write(QUESTION);
    uint64_t result = obey();
    is_in_call = false;
    errno = saved;
    return result;
}

void Request::note() {
    if (channel < 0) return;
    Locked locked(turn);
    write(NOTE);
}

} // namespace
