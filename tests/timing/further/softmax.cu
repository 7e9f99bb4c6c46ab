// The softmax of each row of a matrix with n columns.
// case threads kernel=threads grid=128,1,1 block=128,1,1 shared=0 args=in:f32:16384000,out:f32:16384000,i32:1000
// case warps kernel=warps grid=2048,1,1 block=256,1,1 shared=0 args=in:f32:16384000,out:f32:16384000,i32:1000
// case blocks kernel=blocks grid=16384,1,1 block=256,1,1 shared=0 args=in:f32:16384000,out:f32:16384000,i32:1000
// case threads_small kernel=threads grid=8,1,1 block=128,1,1 shared=0 args=in:f32:262144,out:f32:262144,i32:256
// case warps_small kernel=warps grid=128,1,1 block=256,1,1 shared=0 args=in:f32:262144,out:f32:262144,i32:256
// case blocks_small kernel=blocks grid=1024,1,1 block=256,1,1 shared=0 args=in:f32:262144,out:f32:262144,i32:256
// case blocks_long kernel=blocks grid=64,1,1 block=256,1,1 shared=0 args=in:f32:3200000,out:f32:3200000,i32:50000

template <class Combine> __device__ void softmax(const float* x, float* y, int n, int first, int step, Combine combine) {
    float most = -1e30f, sum = 0;
    for (int i = first; i < n; i += step) most = fmaxf(most, x[i]);
    most = combine(most, true);
    for (int i = first; i < n; i += step) sum += expf(x[i] - most);
    sum = combine(sum, false);
    for (int i = first; i < n; i += step) y[i] = expf(x[i] - most) / sum;
}

extern "C" __global__ void threads(const float* x, float* y, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    softmax(x + row * n, y + row * n, n, 0, 1, [](float v, bool) { return v; });
}

extern "C" __global__ void warps(const float* x, float* y, int n) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    softmax(x + row * n, y + row * n, n, threadIdx.x % 32, 32, [](float v, bool is_max) {
        for (int d = 16; d > 0; d /= 2) {
            float other = __shfl_xor_sync(~0u, v, d);
            v = is_max ? fmaxf(v, other) : v + other;
        }
        return v;
    });
}

extern "C" __global__ void blocks(const float* x, float* y, int n) {
    __shared__ float s[256];
    int t = threadIdx.x;
    softmax(x + blockIdx.x * n, y + blockIdx.x * n, n, t, blockDim.x, [&](float v, bool is_max) {
        __syncthreads();
        s[t] = v;
        for (int d = 128; d > 0; d /= 2) {
            __syncthreads();
            if (t < d) s[t] = is_max ? fmaxf(s[t], s[t + d]) : s[t] + s[t + d];
        }
        __syncthreads();
        return s[0];
    });
}
