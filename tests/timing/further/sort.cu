// Sorts each run of 64 integers.
// case insertion kernel=insertion grid=256,1,1 block=128,1,1 shared=0 args=in:u32:2097152,out:u32:2097152
// case rank kernel=rank grid=8192,1,1 block=256,1,1 shared=0 args=in:u32:2097152,out:u32:2097152
// case odd_even kernel=odd_even grid=32768,1,1 block=32,1,1 shared=0 args=in:u32:2097152,out:u32:2097152
// case bitonic kernel=bitonic grid=8192,1,1 block=256,1,1 shared=0 args=in:u32:2097152,out:u32:2097152
// case network kernel=network grid=256,1,1 block=128,1,1 shared=0 args=in:u32:2097152,out:u32:2097152

extern "C" __global__ void insertion(const unsigned* x, unsigned* y) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * 64;
    unsigned own[64];
    for (int i = 0; i < 64; i++) {
        unsigned v = x[first + i];
        int j = i;
        for (; j > 0 && own[j - 1] > v; j--) own[j] = own[j - 1];
        own[j] = v;
    }
    for (int i = 0; i < 64; i++) y[first + i] = own[i];
}

extern "C" __global__ void rank(const unsigned* x, unsigned* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, first = i / 64 * 64, below = 0;
    for (int j = first; j < first + 64; j++) below += x[j] < x[i] || (x[j] == x[i] && j < i);
    y[first + below] = x[i];
}

extern "C" __global__ void odd_even(const unsigned* x, unsigned* y) {
    __shared__ unsigned s[64];
    int t = threadIdx.x, first = blockIdx.x * 64;
    s[t] = x[first + t], s[t + 32] = x[first + t + 32];
    for (int round = 0; round < 64; round++) {
        __syncthreads();
        int i = 2 * t + round % 2;
        if (i < 63 && s[i] > s[i + 1]) {
            unsigned v = s[i];
            s[i] = s[i + 1], s[i + 1] = v;
        }
    }
    __syncthreads();
    y[first + t] = s[t], y[first + t + 32] = s[t + 32];
}

extern "C" __global__ void bitonic(const unsigned* x, unsigned* y) {
    __shared__ unsigned s[256];
    int t = threadIdx.x;
    s[t] = x[blockIdx.x * blockDim.x + threadIdx.x];
    for (int k = 2; k <= 64; k *= 2)
        for (int j = k / 2; j > 0; j /= 2) {
            __syncthreads();
            int other = t ^ j;
            if (other > t && (s[t] > s[other]) == ((t % 64 & k) == 0)) {
                unsigned v = s[t];
                s[t] = s[other], s[other] = v;
            }
        }
    __syncthreads();
    y[blockIdx.x * blockDim.x + threadIdx.x] = s[t];
}

extern "C" __global__ void network(const unsigned* x, unsigned* y) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * 64;
    unsigned v[64];
#pragma unroll
    for (int i = 0; i < 64; i++) v[i] = x[first + i];
    for (int round = 0; round < 32; round++)
#pragma unroll
        for (int pair = 0; pair < 63; pair++) {
            int i = pair < 32 ? 2 * pair : 2 * pair - 63;
            unsigned low = min(v[i], v[i + 1]);
            v[i + 1] = max(v[i], v[i + 1]), v[i] = low;
        }
#pragma unroll
    for (int i = 0; i < 64; i++) y[first + i] = v[i];
}
