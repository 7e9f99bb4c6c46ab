// Times what the host asks of a GPU: launches, waits and copies. Prints microseconds, as JSON. measure.py runs it.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <vector>

__global__ void nothing() {}

__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

template <class Measure> void print_median(const char* name, size_t size, Measure measure) {
    std::vector<double> times;
    for (int i = 0; i < 7; i++) {
        cudaDeviceSynchronize();
        times.push_back(measure());
    }
    std::sort(times.begin(), times.end());
    printf("\"%s %zu\": %.3f,\n", name, size, times[3]);
}

// The time for which the host is held up.
template <class Work> void on_host(const char* name, size_t size, Work work) {
    print_median(name, size, [&] {
        auto start = std::chrono::steady_clock::now();
        work();
        return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    });
}

// The time between two events. Behind a pause, the device never waits for the host.
template <class Work> void on_device(const char* name, size_t size, bool pauses, Work work) {
    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    print_median(name, size, [&] {
        if (pauses) spin<<<1, 1>>>(2000000);
        cudaEventRecord(start);
        work();
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        float milliseconds;
        cudaEventElapsedTime(&milliseconds, start, end);
        return 1000.0 * milliseconds;
    });
}

int main() {
    const size_t most = 64 << 20;
    char *device, *pinned, *pageable = (char*)memset(malloc(most), 1, most);
    cudaMalloc(&device, 2 * most);
    cudaMallocHost(&pinned, 2 * most);
    cudaStream_t up, down;
    cudaStreamCreate(&up);
    cudaStreamCreate(&down);
    printf("{\n");
    for (size_t count : {0, 1, 101}) {
        auto launch = [&] { for (size_t i = 0; i < count; i++) nothing<<<1, 1>>>(); };
        on_host("call_launches", count, launch);
        on_host("launches_and_wait", count, [&] { launch(), cudaDeviceSynchronize(); });
        on_device("queued_launches", count, true, launch);
        on_device("launches", count, false, launch);
    }
    for (size_t bytes : {size_t(4), most >> 10, most >> 6, most >> 3, most}) {
        auto copy = [&](char* to, char* from, cudaStream_t stream = 0) {
            cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
        };
        on_device("pinned_upload", bytes, true, [&] { copy(device, pinned); });
        on_device("pinned_download", bytes, true, [&] { copy(pinned, device); });
        on_device("both_ways", bytes, true, [&] { copy(device, pinned, up), copy(pinned + most, device + most, down); });
        on_device("two_uploads", bytes, true, [&] { copy(device, pinned, up), copy(device + most, pinned + most, down); });
        on_device("pageable_upload", bytes, false, [&] { copy(device, pageable); });
        on_device("pageable_download", bytes, false, [&] { copy(pageable, device); });
        on_device("device_copy", bytes, true, [&] { copy(device + most, device); });
        on_device("fill", bytes, true, [&] { cudaMemsetAsync(device, 0, bytes); });
        on_host("call_pinned_upload", bytes, [&] { copy(device, pinned); });
        on_host("call_pageable_upload", bytes, [&] { copy(device, pageable); });
    }
    printf("\"error\": %d\n}\n", cudaDeviceSynchronize());
}
