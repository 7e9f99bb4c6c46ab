// Tells the server when a thread reads a clock, launches, and reads a clock again.

extern "C" int __real_clock_gettime(clockid_t, timespec*);

namespace {

enum ClockUse { CLOCK_UNREAD, CLOCK_READ, LAUNCHED_SINCE };
thread_local ClockUse clock_use;
// NVIDIA's runtime reads clocks too.
thread_local bool is_in_real_call;

// NVIDIA's runtime spins while it waits, so a wait counts as processor time. The simulator works in another process,
// and its time is added here.
uint64_t nanoseconds_simulated;

uint64_t nanoseconds(clockid_t clock = CLOCK_MONOTONIC) {
    timespec now;
    __real_clock_gettime(clock, &now);
    return now.tv_sec * 1000000000ul + now.tv_nsec;
}

void launched_beside_clock() {
    if (clock_use == CLOCK_READ) clock_use = LAUNCHED_SINCE;
}

void clock_was_read(void* site) {
    if (is_in_call || is_in_real_call) return;
    bool has_launched_since = clock_use == LAUNCHED_SINCE;
    clock_use = CLOCK_READ;
    if (has_launched_since) server::read_clock().at(site).note();
}

} // namespace

#define READING_CLOCK(result, name, parameters, arguments, ...)                                \
    extern "C" result __real_##name parameters;                                                \
    extern "C" result __wrap_##name parameters {                                               \
        result now = __real_##name arguments __VA_ARGS__;                                      \
        return clock_was_read(__builtin_return_address(0)), now;                               \
    }

READING_CLOCK(clock_t, clock, (), (), + nanoseconds_simulated / (1000000000 / CLOCKS_PER_SEC))
READING_CLOCK(int, clock_gettime, (clockid_t clock, timespec* time), (clock, time))
READING_CLOCK(int, gettimeofday, (timeval* time, void* zone), (time, zone))
READING_CLOCK(int, timespec_get, (timespec* time, int base), (time, base))
// `now()` of `std::chrono`'s clocks.
READING_CLOCK(int64_t, _ZNSt6chrono3_V212steady_clock3nowEv, (), ())
READING_CLOCK(int64_t, _ZNSt6chrono3_V212system_clock3nowEv, (), ())
