// Seeded arrays on the device, and the line that is printed about a call.
#include <cmath>
#include <cstdio>
#include <cuda_runtime.h>
#include <string>
#include <vector>

// A number from `low` to `high`.
inline int pick(int low, int high) {
    static unsigned long long state = 2026;
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    return low + (int)((state >> 33) % (high - low + 1));
}

template <class T> struct Array {
    T* device;
    size_t count;

    // Every value is a multiple of `unit`. Each `diagonal`-th is large, which keeps a solve well conditioned.
    explicit Array(size_t count, size_t diagonal = 0, float unit = 0.125f) : count(count) {
        std::vector<T> values(count);
        for (size_t i = 0; i < count; i++) values[i] = (T)(diagonal && i % diagonal == 0 ? 9.0f : pick(-8, 8) * unit);
        cudaMalloc(&device, count * sizeof(T));
        cudaMemcpy(device, values.data(), count * sizeof(T), cudaMemcpyHostToDevice);
    }
    Array(const Array&) = delete;
    ~Array() { cudaFree(device); }
    operator T*() const { return device; }
};

template <class T> void print_sums(const std::vector<T>& values) {
    double weighted = 0, magnitude = 0;
    for (size_t i = 0; i < values.size(); i++) {
        weighted += (double)values[i] * (1 + i * 7 % 13) / 13;
        magnitude += fabs((double)values[i]);
    }
    printf(" %.12g~%.6g", weighted, magnitude);
}

template <class T> void print_sums(const Array<T>& array) {
    std::vector<T> values(array.count);
    cudaMemcpy(values.data(), array.device, array.count * sizeof(T), cudaMemcpyDeviceToHost);
    print_sums(values);
}

template <class... Arrays> void show(const std::string& name, int status, const Arrays&... arrays) {
    printf("%s %d", name.c_str(), status);
    (print_sums(arrays), ...);
    printf("\n");
}
