// Filters a signal with a number of taps.
// case plain kernel=plain grid=16384,1,1 block=256,1,1 shared=0 args=in:f32:4194432,in:f32:128,out:f32:4194304,i32:128
// case in_memory kernel=in_memory grid=16384,1,1 block=256,1,1 shared=0 args=in:f32:4194432,in:f32:128,out:f32:4194304,i32:128
// case constant kernel=in_constant grid=16384,1,1 block=256,1,1 shared=0 args=in:f32:4194432,in:f32:128,out:f32:4194304,i32:128
// case tiled kernel=tiled grid=16384,1,1 block=256,1,1 shared=0 args=in:f32:4194432,in:f32:128,out:f32:4194304,i32:128
// case four kernel=four grid=4096,1,1 block=256,1,1 shared=0 args=in:f32:4194432,in:f32:128,out:f32:4194304,i32:128
// case atomics kernel=atomics grid=16384,1,1 block=256,1,1 shared=0 args=in:f32:4194432,in:f32:128,out:f32:4194304,i32:128

__constant__ float TAPS[128] = {1, 2, 3};

extern "C" __global__ void plain(const float* x, const float* taps, float* y, int count) {
    float sum = 0;
    for (int k = 0; k < count; k++) sum += taps[k] * x[blockIdx.x * blockDim.x + threadIdx.x + k];
    y[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

extern "C" __global__ void in_memory(const float* x, const float* taps, float* y, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 0;
    for (int k = 0; k < count; k++) y[i] += taps[k] * x[i + k];
}

extern "C" __global__ void atomics(const float* x, const float* taps, float* y, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int k = 0; k < count; k++) atomicAdd(&y[i], taps[k] * x[i + k]);
}

extern "C" __global__ void in_constant(const float* x, const float* taps, float* y, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < count; k++) sum += TAPS[k] * x[i + k];
    y[i] = sum;
}

extern "C" __global__ void tiled(const float* x, const float* taps, float* y, int count) {
    __shared__ float s[384];
    for (int j = threadIdx.x; j < 384; j += 256) s[j] = x[blockIdx.x * 256 + j];
    __syncthreads();
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 128; k++) sum += TAPS[k] * s[threadIdx.x + k];
    y[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

extern "C" __global__ void four(const float* x, const float* taps, float* y, int count) {
    __shared__ float s[1152];
    for (int j = threadIdx.x; j < 1152; j += 256) s[j] = x[blockIdx.x * 1024 + j];
    __syncthreads();
    float sum[4] = {};
#pragma unroll
    for (int k = 0; k < 128; k++)
        for (int j = 0; j < 4; j++) sum[j] += TAPS[k] * s[threadIdx.x * 4 + j + k];
    ((float4*)y)[blockIdx.x * blockDim.x + threadIdx.x] = {sum[0], sum[1], sum[2], sum[3]};
}
