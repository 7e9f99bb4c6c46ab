// Counts how many of n random points fall in a circle.
// case congruential kernel=congruential grid=1024,1,1 block=256,1,1 shared=0 args=out:u32:1,i32:67108864
// case congruential_few kernel=congruential grid=8,1,1 block=128,1,1 shared=0 args=out:u32:1,i32:67108864
// case modulo kernel=modulo grid=1024,1,1 block=256,1,1 shared=0 args=out:u32:1,i32:67108864
// case shifts kernel=shifts grid=1024,1,1 block=256,1,1 shared=0 args=out:u32:1,i32:67108864
// case wide kernel=wide grid=1024,1,1 block=256,1,1 shared=0 args=out:u32:1,i32:67108864
// case each_hit kernel=each_hit grid=1024,1,1 block=256,1,1 shared=0 args=out:u32:1,i32:67108864

template <class T, bool EACH, class Next> __device__ void count(unsigned* hits, int n, Next next) {
    unsigned long long state = (blockIdx.x * blockDim.x + threadIdx.x) * 2654435761u + 1;
    unsigned own = 0;
    for (int i = 0; i < n / (gridDim.x * blockDim.x); i++) {
        T x = next(state), y = next(state);
        if (x * x + y * y > 1) continue;
        if (EACH) atomicAdd(hits, 1);
        else own++;
    }
    atomicAdd(hits, own);
}

__device__ float step(unsigned long long& s) { return unsigned(s = unsigned(s) * 1664525u + 1013904223u) / 4294967296.0f; }

extern "C" __global__ void congruential(unsigned* hits, int n) {
    count<float, false>(hits, n, [](unsigned long long& s) { return step(s); });
}

extern "C" __global__ void each_hit(unsigned* hits, int n) {
    count<float, true>(hits, n, [](unsigned long long& s) { return step(s); });
}

extern "C" __global__ void modulo(unsigned* hits, int n) {
    count<float, false>(hits, n, [](unsigned long long& s) { return (s = s * 48271 % 2147483647) / 2147483647.0f; });
}

extern "C" __global__ void shifts(unsigned* hits, int n) {
    count<float, false>(hits, n, [](unsigned long long& s) {
        unsigned x = s;
        x ^= x << 13, x ^= x >> 17, x ^= x << 5;
        return ((s = x) >> 8) * 0x1p-24f;
    });
}

extern "C" __global__ void wide(unsigned* hits, int n) {
    count<double, false>(hits, n, [](unsigned long long& s) { return ((s = s * 6364136223846793005ull + 1) >> 11) * 0x1p-53; });
}
