// Walks down a binary tree of n random thresholds, once for each key.
// case 4k kernel=walk grid=16384,1,1 block=256,1,1 shared=0 args=in:f32:4096,in:f32:4194304,out:u32:4194304,i32:4096
// case 4k_shared kernel=staged grid=528,1,1 block=512,1,1 shared=0 args=in:f32:4096,in:f32:4194304,out:u32:4194304,i32:4096
// case 4k_four kernel=four grid=4096,1,1 block=256,1,1 shared=0 args=in:f32:4096,in:f32:4194304,out:u32:4194304,i32:4096
// case 1m kernel=walk grid=16384,1,1 block=256,1,1 shared=0 args=in:f32:1048576,in:f32:4194304,out:u32:4194304,i32:1048576
// case 1m_four kernel=four grid=4096,1,1 block=256,1,1 shared=0 args=in:f32:1048576,in:f32:4194304,out:u32:4194304,i32:1048576
// case 64m kernel=walk grid=16384,1,1 block=256,1,1 shared=0 args=in:f32:67108864,in:f32:4194304,out:u32:4194304,i32:67108864
// case 64m_four kernel=four grid=4096,1,1 block=256,1,1 shared=0 args=in:f32:67108864,in:f32:4194304,out:u32:4194304,i32:67108864
// case 1m_few_keys kernel=walk grid=16,1,1 block=256,1,1 shared=0 args=in:f32:1048576,in:f32:4096,out:u32:4096,i32:1048576

// The key changes at each level, so that every leaf can be reached.
__device__ void descend(const float* tree, float& key, unsigned& at) {
    at = 2 * at + (key > 0.25f + 0.5f * tree[at]);
    key = key * 7.3f - floorf(key * 7.3f);
}

extern "C" __global__ void walk(const float* tree, const float* keys, unsigned* leaves, int n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, at = 1;
    for (float key = keys[i]; at < n;) descend(tree, key, at);
    leaves[i] = at;
}

extern "C" __global__ void four(const float* tree, const float4* keys, uint4* leaves, int n) {
    float4 key = keys[blockIdx.x * blockDim.x + threadIdx.x];
    uint4 at = {1, 1, 1, 1};
    while (at.x < n) descend(tree, key.x, at.x), descend(tree, key.y, at.y), descend(tree, key.z, at.z), descend(tree, key.w, at.w);
    leaves[blockIdx.x * blockDim.x + threadIdx.x] = at;
}

extern "C" __global__ void staged(const float* tree, const float* keys, unsigned* leaves, int n) {
    __shared__ float nearby[4096];
    for (int i = threadIdx.x; i < n; i += blockDim.x) nearby[i] = tree[i];
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < 1 << 22; i += gridDim.x * blockDim.x) {
        unsigned at = 1;
        for (float key = keys[i]; at < n;) descend(nearby, key, at);
        leaves[i] = at;
    }
}
