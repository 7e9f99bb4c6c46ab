// Puts the NVTX ranges of a profiled program on its timeline. NVTX's header calls whatever a tool enters in its tables.

namespace {

// The start of `nvtxEventAttributes_t`.
struct RangeAttributes {
    uint64_t others[4];
    int32_t message_type;
    const char* message;

    const char* name() const {
        const int ASCII = 1, REGISTERED = 3;
        return message_type == ASCII || message_type == REGISTERED ? message : nullptr;
    }
};

thread_local std::vector<uint64_t> pushed_ranges;

uint64_t start_range(const char* name) {
    static uint64_t ranges;
    uint64_t id = __atomic_add_fetch(&ranges, 1, __ATOMIC_RELAXED);
    return server::begin_range(id, text(name ? name : "")).note(), id;
}

void stop_range(uint64_t id) { server::end_range(id).note(); }

int push_range(const char* name) { return pushed_ranges.push_back(start_range(name)), pushed_ranges.size() - 1; }

int pop_range() {
    if (pushed_ranges.empty()) return -1;
    return stop_range(pushed_ranges.back()), pushed_ranges.pop_back(), pushed_ranges.size();
}

// The numbers are those of `nvtxTypes.h`.
int connect_nvtx(const void* (*exports)(uint32_t)) {
    using Table = void***;
    struct Callbacks {
        size_t size;
        int (*table_of)(int module, Table*, unsigned* entries);
    };
    auto* callbacks = (const Callbacks*)exports(1);
    Table plain, in_domain;
    unsigned entries;
    if (!getenv(PROFILED_VARIABLE) || !callbacks || !callbacks->table_of(1, &plain, &entries) ||
        !callbacks->table_of(5, &in_domain, &entries))
        return 0;
    *plain[4] = (void*)+[](const RangeAttributes* range) { return start_range(range->name()); };
    *plain[5] = (void*)start_range;
    *plain[7] = (void*)stop_range;
    *plain[8] = (void*)+[](const RangeAttributes* range) { return push_range(range->name()); };
    *plain[9] = (void*)push_range;
    *plain[11] = (void*)pop_range;
    *in_domain[2] = (void*)+[](void*, const RangeAttributes* range) { return start_range(range->name()); };
    *in_domain[3] = (void*)+[](void*, uint64_t id) { stop_range(id); };
    *in_domain[4] = (void*)+[](void*, const RangeAttributes* range) { return push_range(range->name()); };
    *in_domain[5] = (void*)pop_range;
    *in_domain[10] = (void*)+[](void*, const char* name) { return strdup(name); };
    return 1;
}

} // namespace

extern "C" {
int (*InitializeInjectionNvtx2_fnptr)(const void* (*)(uint32_t)) = connect_nvtx;
}
