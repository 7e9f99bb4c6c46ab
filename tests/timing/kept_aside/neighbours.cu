// For each of n points, counts the earlier ones that are near it.
// case threads kernel=threads grid=64,1,1 block=256,1,1 shared=0 args=in:f32:49152,out:u32:16384,i32:16384
// case threads_block32 kernel=threads grid=512,1,1 block=32,1,1 shared=0 args=in:f32:49152,out:u32:16384,i32:16384
// case tiled kernel=tiled grid=128,1,1 block=128,1,1 shared=0 args=in:f32:49152,out:u32:16384,i32:16384
// case blocks kernel=blocks grid=16384,1,1 block=128,1,1 shared=0 args=in:f32:49152,out:u32:16384,i32:16384
// case pairs kernel=pairs grid=512,2048,1 block=32,8,1 shared=0 args=in:f32:49152,out:u32:16384,i32:16384

__device__ bool is_near(const float* a, const float* b) {
    float x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
    return x * x + y * y + z * z < 0.01f;
}

extern "C" __global__ void threads(const float* p, unsigned* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    for (int j = 0; j < i; j++) count += is_near(p + 3 * i, p + 3 * j);
    out[i] = count;
}

extern "C" __global__ void tiled(const float* p, unsigned* out, int n) {
    __shared__ float tile[384];
    int i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    float own[3] = {p[3 * i], p[3 * i + 1], p[3 * i + 2]};
    for (int b = 0; b <= blockIdx.x; b++) {
        for (int j = threadIdx.x; j < 384; j += 128) tile[j] = p[b * 384 + j];
        __syncthreads();
        for (int j = 0; j < 128; j++) count += b * 128 + j < i && is_near(own, tile + 3 * j);
        __syncthreads();
    }
    out[i] = count;
}

extern "C" __global__ void blocks(const float* p, unsigned* out, int n) {
    int i = blockIdx.x, count = 0;
    for (int j = threadIdx.x; j < i; j += blockDim.x) count += is_near(p + 3 * i, p + 3 * j);
    if (count) atomicAdd(&out[i], count);
}

extern "C" __global__ void pairs(const float* p, unsigned* out, int n) {
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (j < i && is_near(p + 3 * i, p + 3 * j)) atomicAdd(&out[i], 1);
}
