// Tests each number below n for being prime, by trial division.
// case all kernel=every grid=4096,1,1 block=256,1,1 shared=0 args=out:u32:1048576,i32:1048576
// case odd kernel=odd grid=2048,1,1 block=256,1,1 shared=0 args=out:u32:1048576,i32:1048576
// case runs kernel=runs grid=32,1,1 block=256,1,1 shared=0 args=out:u32:1048576,i32:1048576
// case long kernel=in_long grid=4096,1,1 block=256,1,1 shared=0 args=out:u32:1048576,i32:1048576
// case warps kernel=warps grid=131072,1,1 block=256,1,1 shared=0 args=out:u32:1048576,i32:1048576

template <class T> __device__ bool is_prime(T v) {
    for (T d = 2; d * d <= v; d++)
        if (v % d == 0) return false;
    return v > 1;
}

extern "C" __global__ void every(unsigned* out, int n) {
    out[blockIdx.x * blockDim.x + threadIdx.x] = is_prime<int>(blockIdx.x * blockDim.x + threadIdx.x);
}

extern "C" __global__ void odd(unsigned* out, int n) {
    int v = 2 * (blockIdx.x * blockDim.x + threadIdx.x) + 1;
    out[v] = is_prime(v);
}

extern "C" __global__ void runs(unsigned* out, int n) {
    int each = n / (gridDim.x * blockDim.x), first = (blockIdx.x * blockDim.x + threadIdx.x) * each;
    for (int v = first; v < first + each; v++) out[v] = is_prime(v);
}

extern "C" __global__ void in_long(unsigned* out, int n) {
    out[blockIdx.x * blockDim.x + threadIdx.x] = is_prime<long long>(blockIdx.x * blockDim.x + threadIdx.x);
}

extern "C" __global__ void warps(unsigned* out, int n) {
    int v = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    bool divides = false;
    for (int d = 2; d * d <= v && !divides; d += 32) {
        int own = d + threadIdx.x % 32;
        divides = __any_sync(~0u, own < v && v % own == 0);
    }
    if (threadIdx.x % 32 == 0) out[v] = !divides && v > 1;
}
