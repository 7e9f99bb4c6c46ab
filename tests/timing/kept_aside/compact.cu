// Keeps the floats that are above a half, in any order.
// case each kernel=each grid=32768,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:f32:8388608,out:u32:1
// case warps kernel=warps grid=32768,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:f32:8388608,out:u32:1
// case blocks kernel=blocks grid=32768,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:f32:8388608,out:u32:1
// case blocks_1024 kernel=blocks grid=8192,1,1 block=1024,1,1 shared=0 args=in:f32:8388608,out:f32:8388608,out:u32:1
// case runs kernel=runs grid=2048,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:f32:8388608,out:u32:1

// The count is never reset, so places wrap round.
#define PLACE(i) ((i) & (1 << 23) - 1)

extern "C" __global__ void each(const float* x, float* y, unsigned* count) {
    float v = x[blockIdx.x * blockDim.x + threadIdx.x];
    if (v > 0.5f) y[PLACE(atomicAdd(count, 1))] = v;
}

extern "C" __global__ void warps(const float* x, float* y, unsigned* count) {
    float v = x[blockIdx.x * blockDim.x + threadIdx.x];
    unsigned kept = __ballot_sync(~0u, v > 0.5f), lane = threadIdx.x % 32, first = 0;
    if (lane == 0) first = atomicAdd(count, __popc(kept));
    first = __shfl_sync(~0u, first, 0);
    if (v > 0.5f) y[PLACE(first + __popc(kept & (1u << lane) - 1))] = v;
}

extern "C" __global__ void blocks(const float* x, float* y, unsigned* count) {
    __shared__ unsigned own, first;
    if (threadIdx.x == 0) own = 0;
    __syncthreads();
    float v = x[blockIdx.x * blockDim.x + threadIdx.x];
    unsigned at = v > 0.5f ? atomicAdd(&own, 1) : 0;
    __syncthreads();
    if (threadIdx.x == 0) first = atomicAdd(count, own);
    __syncthreads();
    if (v > 0.5f) y[PLACE(first + at)] = v;
}

extern "C" __global__ void runs(const float* x, float* y, unsigned* count) {
    unsigned first = (blockIdx.x * blockDim.x + threadIdx.x) * 16, own = 0;
    for (int i = 0; i < 16; i++) own += x[first + i] > 0.5f;
    unsigned at = atomicAdd(count, own);
    for (int i = 0; i < 16; i++)
        if (x[first + i] > 0.5f) y[PLACE(at++)] = x[first + i];
}
