// On a GPU, pages are closed only between two calls of the runtime, since a kernel that met a closed page of managed
// memory would fault. Each call opens them all, and afterwards the server is asked which to close.

namespace {

// After which calls the server wants to be asked.
enum Guarding { AFTER_NONE, AFTER_ALLOCATIONS, AFTER_ALL };

struct ClosedPages {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    // From each start to its end. Some of their pages may have been opened since.
    std::vector<std::pair<uintptr_t, uintptr_t>> ranges;
    uint64_t openings = 0;

    bool overlap(uintptr_t start, size_t bytes) const {
        for (auto [first, end] : ranges)
            if (start < end && (first <= start || first - start < bytes)) return true;
        return false;
    }
    void open_all() {
        for (auto [first, end] : ranges) mprotect((void*)first, end - first, OPEN);
        openings += !ranges.empty(), ranges.clear();
    }
};
using LockedPages = LockedValue<ClosedPages>;

// These two are read without the lock, which would add to the time of every launch.
std::atomic<Guarding> guarding{AFTER_ALLOCATIONS};
std::atomic<bool> has_closed_any;
// Set while the server is being asked which pages to close.
thread_local bool is_closing;

bool is_guarded(const void* start, size_t bytes) { return LockedPages()->overlap((uintptr_t)start, bytes); }

bool has_opened_pages() {
    thread_local uint64_t seen;
    LockedPages pages;
    return std::exchange(seen, pages->openings) != pages->openings;
}

bool protect(void* start, size_t bytes, int protection) {
    LockedPages pages;
    if (is_closing) pages->ranges.emplace_back((uintptr_t)start, (uintptr_t)start + bytes), has_closed_any = true;
    // Another thread may have opened them for a call meanwhile.
    return !pages->overlap((uintptr_t)start, bytes) || mprotect(start, bytes, protection) == 0;
}

// A call writes its results on the host's behalf.
template <class T> void note_result(T argument) {
    using Target = std::remove_pointer_t<T>;
    if constexpr (std::is_pointer_v<T> && std::is_object_v<Target> && !std::is_const_v<Target>)
        open_range(argument, 1, true);
}

// Lives for as long as a call of the runtime.
struct OpenPages {
    bool had_closed_any;

    template <class... Arguments> explicit OpenPages(Arguments... arguments) {
        static unsigned threads;
        thread_local bool has_called;
        // With a second thread that calls CUDA, there is no time at which no call can be under way.
        if (!std::exchange(has_called, true) && __atomic_fetch_add(&threads, 1, __ATOMIC_RELAXED) > 0)
            server::leave_pages_open(int(true)).note();
        if ((had_closed_any = has_closed_any)) {
            (note_result(arguments), ...);
            LockedPages()->open_all(), has_closed_any = false;
        }
        has_asked_after_call = false;
    }
    ~OpenPages() {
        bool is_wanted = guarding == AFTER_ALL || (guarding == AFTER_ALLOCATIONS && has_asked_after_call);
        if (!is_wanted || channel < 0) return;
        if (!has_proven_fault && LockedLaunches()->can_pause()) {
            is_closing = true;
            guarding = (Guarding)server::close_pages((void*)scratch).ask();
            is_closing = false;
        } else if (had_closed_any || has_asked_after_call) {
            server::leave_pages_open(int(false)).note();
        }
    }
};

} // namespace
