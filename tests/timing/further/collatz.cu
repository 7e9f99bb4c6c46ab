// The length of the Collatz sequence of each number up to n.
// case plain kernel=plain grid=4096,1,1 block=256,1,1 shared=0 args=out:u32:1048576,i32:1048576
// case small_blocks kernel=plain grid=131072,1,1 block=8,1,1 shared=0 args=out:u32:1048576,i32:1048576
// case in_memory kernel=in_memory grid=4096,1,1 block=256,1,1 shared=0 args=out:u32:1048576,i32:1048576
// case zeros kernel=zeros grid=4096,1,1 block=256,1,1 shared=0 args=out:u32:1048576,i32:1048576
// case doubles kernel=doubles grid=4096,1,1 block=256,1,1 shared=0 args=out:u32:1048576,i32:1048576
// case few kernel=plain grid=20,1,1 block=128,1,1 shared=0 args=out:u32:1048576,i32:1048576

extern "C" __global__ void plain(unsigned* steps, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        unsigned count = 0;
        for (long long v = i + 1; v != 1; count++) v = v % 2 == 0 ? v / 2 : 3 * v + 1;
        steps[i] = count;
    }
}

extern "C" __global__ void in_memory(volatile unsigned* steps, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    steps[i] = 0;
    for (unsigned long long v = i + 1; v != 1; steps[i] = steps[i] + 1) v = v & 1 ? 3 * v + 1 : v >> 1;
}

extern "C" __global__ void zeros(unsigned* steps, int n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    for (unsigned long long v = i + 1;; v = 3 * v + 1, count++) {
        int zeros = __ffsll(v) - 1;
        v >>= zeros, count += zeros;
        if (v == 1) break;
    }
    steps[i] = count;
}

extern "C" __global__ void doubles(unsigned* steps, int n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    for (double v = i + 1; v > 1; count++) v = floor(v / 2) * 2 == v ? v / 2 : 3 * v + 1;
    steps[i] = count;
}
