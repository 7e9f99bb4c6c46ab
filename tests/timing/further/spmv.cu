// A sparse matrix with 32 random entries in each of its n rows, times a vector.
// case rows kernel=rows grid=2048,1,1 block=256,1,1 shared=0 args=in:u32:16777216,in:f32:16777216,in:f32:524288,out:f32:524288,i32:524288
// case columns kernel=columns grid=2048,1,1 block=256,1,1 shared=0 args=in:u32:16777216,in:f32:16777216,in:f32:524288,out:f32:524288,i32:524288
// case warps kernel=warps grid=65536,1,1 block=256,1,1 shared=0 args=in:u32:16777216,in:f32:16777216,in:f32:524288,out:f32:524288,i32:524288
// case atomics kernel=atomics grid=65536,1,1 block=256,1,1 shared=0 args=in:u32:16777216,in:f32:16777216,in:f32:524288,out:f32:524288,i32:524288
// case rows_16k kernel=rows grid=64,1,1 block=256,1,1 shared=0 args=in:u32:524288,in:f32:524288,in:f32:16384,out:f32:16384,i32:16384
// case columns_16k kernel=columns grid=64,1,1 block=256,1,1 shared=0 args=in:u32:524288,in:f32:524288,in:f32:16384,out:f32:16384,i32:16384
// case warps_16k kernel=warps grid=2048,1,1 block=256,1,1 shared=0 args=in:u32:524288,in:f32:524288,in:f32:16384,out:f32:16384,i32:16384

extern "C" __global__ void rows(const unsigned* at, const float* a, const float* x, float* y, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = row * 32; k < row * 32 + 32; k++) sum += a[k] * x[at[k] % n];
    y[row] = sum;
}

extern "C" __global__ void columns(const unsigned* at, const float* a, const float* x, float* y, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = row; k < 32 * n; k += n) sum += a[k] * x[at[k] % n];
    y[row] = sum;
}

extern "C" __global__ void warps(const unsigned* at, const float* a, const float* x, float* y, int n) {
    int k = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = a[k] * x[at[k] % n];
    for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
    if (k % 32 == 0) y[k / 32] = sum;
}

extern "C" __global__ void atomics(const unsigned* at, const float* a, const float* x, float* y, int n) {
    int k = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(&y[k / 32], a[k] * x[at[k] % n]);
}
