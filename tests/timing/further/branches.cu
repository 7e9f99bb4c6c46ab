// Applies one of eight functions to each of n values, 32 times over.
// case by_lane kernel=by_lane grid=8192,1,1 block=256,1,1 shared=0 args=in:f32:2097152,out:f32:2097152,i32:2097152
// case by_warp kernel=by_warp grid=8192,1,1 block=256,1,1 shared=0 args=in:f32:2097152,out:f32:2097152,i32:2097152
// case by_value kernel=by_value grid=8192,1,1 block=256,1,1 shared=0 args=in:f32:2097152,out:f32:2097152,i32:2097152
// case by_lane_4k kernel=by_lane grid=16,1,1 block=256,1,1 shared=0 args=in:f32:4096,out:f32:4096,i32:4096
// case by_warp_4k kernel=by_warp grid=16,1,1 block=256,1,1 shared=0 args=in:f32:4096,out:f32:4096,i32:4096
// case by_value_4k kernel=by_value grid=16,1,1 block=256,1,1 shared=0 args=in:f32:4096,out:f32:4096,i32:4096

__device__ float apply(int which, float v) {
    switch (which) {
        case 0: return tanhf(v);
        case 1: return 1 / (1 + expf(-v));
        case 2: return logf(1 + v);
        case 3: return sqrtf(v);
        case 4: return erff(v);
        case 5: return cosf(v);
        case 6: return atanf(v);
        default: return 3.9f * v * (1 - v);
    }
}

template <class Choose> __device__ void repeat(const float* x, float* y, Choose choose) {
    float v = x[blockIdx.x * blockDim.x + threadIdx.x];
    for (int round = 0; round < 32; round++) v = apply((choose(v) + round) % 8, v);
    y[blockIdx.x * blockDim.x + threadIdx.x] = v;
}

extern "C" __global__ void by_lane(const float* x, float* y, int n) {
    repeat(x, y, [](float) { return threadIdx.x; });
}

extern "C" __global__ void by_warp(const float* x, float* y, int n) {
    repeat(x, y, [](float) { return threadIdx.x / 32; });
}

extern "C" __global__ void by_value(const float* x, float* y, int n) {
    repeat(x, y, [](float v) { return unsigned(v * 1000); });
}
