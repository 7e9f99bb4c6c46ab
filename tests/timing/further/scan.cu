// Prefix sums of each run of 1024 floats.
// case serial kernel=serial grid=32,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:f32:8388608
// case doubling kernel=doubling grid=8192,1,1 block=1024,1,1 shared=0 args=in:f32:8388608,out:f32:8388608
// case tree kernel=tree grid=8192,1,1 block=512,1,1 shared=0 args=in:f32:8388608,out:f32:8388608
// case shuffles kernel=shuffles grid=8192,1,1 block=1024,1,1 shared=0 args=in:f32:8388608,out:f32:8388608
// case warp_per_run kernel=warp_per_run grid=1024,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:f32:8388608

extern "C" __global__ void serial(const float* x, float* y) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * 1024;
    float sum = 0;
    for (int i = 0; i < 1024; i++) y[first + i] = sum += x[first + i];
}

extern "C" __global__ void doubling(const float* x, float* y) {
    __shared__ float s[1024];
    int t = threadIdx.x;
    s[t] = x[blockIdx.x * blockDim.x + threadIdx.x];
    for (int d = 1; d < blockDim.x; d *= 2) {
        __syncthreads();
        float other = t >= d ? s[t - d] : 0;
        __syncthreads();
        s[t] += other;
    }
    y[blockIdx.x * blockDim.x + threadIdx.x] = s[t];
}

extern "C" __global__ void tree(const float* x, float* y) {
    __shared__ float s[1024];
    int t = threadIdx.x, first = blockIdx.x * 1024;
    s[t] = x[first + t], s[t + 512] = x[first + t + 512];
    for (int d = 1; d <= 512; d *= 2) {
        __syncthreads();
        int i = (t + 1) * 2 * d - 1;
        if (i < 1024) s[i] += s[i - d];
    }
    for (int d = 256; d > 0; d /= 2) {
        __syncthreads();
        int i = (t + 1) * 2 * d - 1;
        if (i + d < 1024) s[i + d] += s[i];
    }
    __syncthreads();
    y[first + t] = s[t], y[first + t + 512] = s[t + 512];
}

__device__ float warp_scan(float v) {
    for (int d = 1; d < 32; d *= 2) {
        float other = __shfl_up_sync(~0u, v, d);
        if (threadIdx.x % 32 >= d) v += other;
    }
    return v;
}

extern "C" __global__ void shuffles(const float* x, float* y) {
    __shared__ float totals[32];
    int t = threadIdx.x;
    float v = warp_scan(x[blockIdx.x * blockDim.x + threadIdx.x]);
    if (t % 32 == 31) totals[t / 32] = v;
    __syncthreads();
    if (t < 32) totals[t] = warp_scan(totals[t]);
    __syncthreads();
    y[blockIdx.x * blockDim.x + threadIdx.x] = v + (t >= 32 ? totals[t / 32 - 1] : 0);
}

extern "C" __global__ void warp_per_run(const float* x, float* y) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) / 32 * 1024 + threadIdx.x % 32;
    float carry = 0;
    for (int i = 0; i < 1024; i += 32) {
        float v = warp_scan(x[first + i]) + carry;
        y[first + i] = v;
        carry = __shfl_sync(~0u, v, 31);
    }
}
