// A layer of a convolutional network: 16 channels of n x n pixels give 32, through 3 x 3 weights.
// case planes kernel=planes grid=16,64,32 block=32,8,1 shared=0 args=in:f32:4194304,in:f32:4608,out:f32:8388608,i32:512
// case interleaved kernel=interleaved grid=16,64,32 block=32,8,1 shared=0 args=in:f32:4194304,in:f32:4608,out:f32:8388608,i32:512
// case channel_lanes kernel=channel_lanes grid=512,64,1 block=32,8,1 shared=0 args=in:f32:4194304,in:f32:4608,out:f32:8388608,i32:512
// case all_outputs kernel=all_outputs grid=16,64,1 block=32,8,1 shared=0 args=in:f32:4194304,in:f32:4608,out:f32:8388608,i32:512
// case atomics kernel=atomics grid=16,64,512 block=32,8,1 shared=0 args=in:f32:4194304,in:f32:4608,out:f32:8388608,i32:512
// case planes_32 kernel=planes grid=1,4,32 block=32,8,1 shared=0 args=in:f32:16384,in:f32:4608,out:f32:32768,i32:32
// case all_outputs_32 kernel=all_outputs grid=1,4,1 block=32,8,1 shared=0 args=in:f32:16384,in:f32:4608,out:f32:32768,i32:32

template <bool PLANES> __device__ float window(const float* in, const float* w, int n, int x, int y, int from, int to) {
    float sum = 0;
    for (int dy = 0; dy < 3; dy++)
        for (int dx = 0; dx < 3; dx++) {
            int pixel = min(y + dy, n - 1) * n + min(x + dx, n - 1);
            sum += w[(to * 16 + from) * 9 + dy * 3 + dx] * in[PLANES ? from * n * n + pixel : pixel * 16 + from];
        }
    return sum;
}

template <bool PLANES> __device__ void output(const float* in, const float* w, float* out, int n, int x, int to) {
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int from = 0; from < 16; from++) sum += window<PLANES>(in, w, n, x, y, from, to);
    out[PLANES ? (to * n + y) * n + x : (y * n + x) * 32 + to] = sum;
}

extern "C" __global__ void planes(const float* in, const float* w, float* out, int n) {
    output<true>(in, w, out, n, blockIdx.x * blockDim.x + threadIdx.x, blockIdx.z);
}

extern "C" __global__ void interleaved(const float* in, const float* w, float* out, int n) {
    output<false>(in, w, out, n, blockIdx.x * blockDim.x + threadIdx.x, blockIdx.z);
}

extern "C" __global__ void channel_lanes(const float* in, const float* w, float* out, int n) {
    output<false>(in, w, out, n, blockIdx.x, threadIdx.x);
}

extern "C" __global__ void all_outputs(const float* in, const float* w, float* out, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    float sums[32] = {};
    for (int from = 0; from < 16; from++)
#pragma unroll
        for (int to = 0; to < 32; to++) sums[to] += window<true>(in, w, n, x, y, from, to);
    for (int to = 0; to < 32; to++) out[(to * n + y) * n + x] = sums[to];
}

extern "C" __global__ void atomics(const float* in, const float* w, float* out, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, to = blockIdx.z / 16;
    atomicAdd(&out[(to * n + y) * n + x], window<true>(in, w, n, x, y, blockIdx.z % 16, to));
}
