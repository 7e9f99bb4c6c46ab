// Adds weights into the bins that random keys name.
// case add_64 kernel=add grid=16384,1,1 block=256,1,1 shared=0 args=in:u32:4194304,in:f32:4194304,out:f32:64,i32:64
// case store_64 kernel=store grid=16384,1,1 block=256,1,1 shared=0 args=in:u32:4194304,in:f32:4194304,out:f32:64,i32:64
// case add_4k kernel=add grid=16384,1,1 block=256,1,1 shared=0 args=in:u32:4194304,in:f32:4194304,out:f32:4096,i32:4096
// case store_4k kernel=store grid=16384,1,1 block=256,1,1 shared=0 args=in:u32:4194304,in:f32:4194304,out:f32:4096,i32:4096
// case add_1m kernel=add grid=16384,1,1 block=256,1,1 shared=0 args=in:u32:4194304,in:f32:4194304,out:f32:1048576,i32:1048576
// case store_1m kernel=store grid=16384,1,1 block=256,1,1 shared=0 args=in:u32:4194304,in:f32:4194304,out:f32:1048576,i32:1048576
// case add_32m kernel=add grid=16384,1,1 block=256,1,1 shared=0 args=in:u32:4194304,in:f32:4194304,out:f32:33554432,i32:33554432
// case store_32m kernel=store grid=16384,1,1 block=256,1,1 shared=0 args=in:u32:4194304,in:f32:4194304,out:f32:33554432,i32:33554432
// case private_4k kernel=in_shared grid=264,1,1 block=512,1,1 shared=16384 args=in:u32:4194304,in:f32:4194304,out:f32:4096,i32:4096
// case private_64 kernel=in_shared grid=264,1,1 block=512,1,1 shared=256 args=in:u32:4194304,in:f32:4194304,out:f32:64,i32:64

extern "C" __global__ void add(const unsigned* keys, const float* weights, float* bins, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(&bins[keys[i] % count], weights[i]);
}
// Loses updates, and shows what the atomics cost.
extern "C" __global__ void store(const unsigned* keys, const float* weights, float* bins, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    bins[keys[i] % count] = weights[i];
}

extern "C" __global__ void in_shared(const unsigned* keys, const float* weights, float* bins, int count) {
    extern __shared__ float own[];
    for (int b = threadIdx.x; b < count; b += blockDim.x) own[b] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < 1 << 22; i += gridDim.x * blockDim.x) atomicAdd(&own[keys[i] % count], weights[i]);
    __syncthreads();
    for (int b = threadIdx.x; b < count; b += blockDim.x) atomicAdd(&bins[b], own[b]);
}
