// Doubles n floats, with launches of the shapes that beginners try.
// case one_thread kernel=stride grid=1,1,1 block=1,1,1 shared=0 args=in:f32:65536,out:f32:65536,i32:65536
// case one_warp kernel=stride grid=1,1,1 block=32,1,1 shared=0 args=in:f32:65536,out:f32:65536,i32:65536
// case one_block kernel=stride grid=1,1,1 block=1024,1,1 shared=0 args=in:f32:65536,out:f32:65536,i32:65536
// case thread_per_block kernel=stride grid=65536,1,1 block=1,1,1 shared=0 args=in:f32:65536,out:f32:65536,i32:65536
// case all kernel=stride grid=256,1,1 block=256,1,1 shared=0 args=in:f32:65536,out:f32:65536,i32:65536
// case one_warp_restrict kernel=restricted grid=1,1,1 block=32,1,1 shared=0 args=in:f32:65536,out:f32:65536,i32:65536
// case one_thread_1m kernel=stride grid=1,1,1 block=1,1,1 shared=0 args=in:f32:1048576,out:f32:1048576,i32:1048576
// case eight_blocks_1m kernel=stride grid=8,1,1 block=256,1,1 shared=0 args=in:f32:1048576,out:f32:1048576,i32:1048576
// case all_1m kernel=stride grid=4096,1,1 block=256,1,1 shared=0 args=in:f32:1048576,out:f32:1048576,i32:1048576

extern "C" __global__ void stride(const float* x, float* y, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = 2 * x[i];
}

extern "C" __global__ void restricted(const float* __restrict__ x, float* __restrict__ y, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = 2 * x[i];
}
