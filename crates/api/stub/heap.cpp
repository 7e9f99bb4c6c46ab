// The program's own allocations, from `malloc` and `new`, against which the host's side of each copy is checked.

namespace {

struct HostAllocation {
    uintptr_t start;
    size_t bytes, header;
    void* site;
};

// A new allocation takes the slot of any other with the same hash. So the table needs no lock, and costs little.
constexpr size_t SLOTS = 1024;
HostAllocation host_allocations[SLOTS];
// Set during `free` and `delete`, which crash when they are given CUDA's memory.
thread_local void* being_freed;

HostAllocation& slot_of(const void* start) { return host_allocations[((uintptr_t)start * 0x9E3779B97F4A7C15) >> 54]; }

// The C library keeps an allocation's size in the word before it, with flags in the lowest bits.
bool has_header(uintptr_t start) { return start % 4096 != 0; }
constexpr size_t SIZE_BITS = ~size_t(7);

void* remember(void* start, size_t bytes, void* site) {
    size_t header = has_header((uintptr_t)start) ? ((size_t*)start)[-1] & SIZE_BITS : 0;
    if (start) slot_of(start) = {(uintptr_t)start, bytes, header, site};
    return start;
}

void forget(void* start) {
    if (slot_of(start).start == (uintptr_t)start) slot_of(start) = {};
}

// Code in a shared library frees unseen. The memory may be unmapped by now, so the kernel is asked to read it.
bool is_still_there(const HostAllocation& allocation) {
    size_t header = 0;
    iovec to = {&header, sizeof header}, from = {(size_t*)allocation.start - 1, sizeof header};
    return has_header(allocation.start) && syscall(SYS_process_vm_readv, getpid(), &to, 1L, &from, 1L, 0L) > 0 &&
           (header & SIZE_BITS) == allocation.header;
}

void check_host_range(const char* function, const void* address, size_t bytes, int is_destination) {
    // A library's small strings are what is most often freed unseen, so only their starts count.
    const size_t LEAST_WITH_INSIDE = 256;
    HostAllocation around = slot_of(address);
    if (around.start != (uintptr_t)address) {
        around = {};
        for (const HostAllocation& each : host_allocations)
            if ((uintptr_t)address - each.start < each.bytes && each.bytes >= LEAST_WITH_INSIDE) around = each;
    }
    size_t room = around.start + around.bytes - (uintptr_t)address;
    if (!around.start || bytes <= room || !is_still_there(around)) return;
    Request allocated = Request("").at(around.site);
    uint64_t frame = allocated.head.frames ? allocated.frames[0] : 0;
    server::past_host_allocation(is_destination, bytes, room, around.bytes, frame).as(function).trace().ask();
}

// Comes before `cudaMemcpy` and `cudaMemcpyAsync`.
void check_host_sides(const char* function, void* to, const void* from, size_t bytes, cudaMemcpyKind direction,
                      cudaStream_t = nullptr) {
    if (direction != cudaMemcpyHostToDevice && direction != cudaMemcpyDeviceToDevice)
        check_host_range(function, to, bytes, true);
    if (direction != cudaMemcpyDeviceToHost && direction != cudaMemcpyDeviceToDevice)
        check_host_range(function, from, bytes, false);
}

} // namespace

#define ALLOCATING(name, parameters, arguments, bytes)                                                   \
    extern "C" void* __real_##name parameters;                                                           \
    extern "C" void* __wrap_##name parameters {                                                          \
        return remember(__real_##name arguments, bytes, __builtin_return_address(0));                    \
    }

#define FREEING(name, parameters, arguments)                                                             \
    extern "C" void __real_##name parameters;                                                            \
    extern "C" void __wrap_##name parameters {                                                           \
        forget(start), being_freed = start, __real_##name arguments, being_freed = nullptr;              \
    }

ALLOCATING(malloc, (size_t bytes), (bytes), bytes)
ALLOCATING(calloc, (size_t count, size_t size), (count, size), count * size)
ALLOCATING(realloc, (void* start, size_t bytes), ((forget(start), start), bytes), bytes)
FREEING(free, (void* start), (start))
// `new`, `new[]`, `delete` and `delete[]`.
ALLOCATING(_Znwm, (size_t bytes), (bytes), bytes)
ALLOCATING(_Znam, (size_t bytes), (bytes), bytes)
FREEING(_ZdlPv, (void* start), (start))
FREEING(_ZdaPv, (void* start), (start))
FREEING(_ZdlPvm, (void* start, size_t bytes), (start, bytes))
FREEING(_ZdaPvm, (void* start, size_t bytes), (start, bytes))
