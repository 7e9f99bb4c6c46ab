// One Jacobi step on an n x n plate of doubles, with the sum of the squared changes.
// case each_thread kernel=each_thread grid=64,256,1 block=32,8,1 shared=0 args=in:f64:4194304,out:f64:4194304,out:f64:1,i32:2048
// case each_warp kernel=each_warp grid=64,256,1 block=32,8,1 shared=0 args=in:f64:4194304,out:f64:4194304,out:f64:1,i32:2048
// case each_block kernel=each_block grid=64,256,1 block=32,8,1 shared=0 args=in:f64:4194304,out:f64:4194304,out:f64:1,i32:2048
// case strips kernel=strips grid=16,64,1 block=128,1,1 shared=0 args=in:f64:4194304,out:f64:4194304,out:f64:1,i32:2048
// case strips_few kernel=strips grid=16,1,1 block=128,1,1 shared=0 args=in:f64:4194304,out:f64:4194304,out:f64:1,i32:2048
// case each_block_512 kernel=each_block grid=16,64,1 block=32,8,1 shared=0 args=in:f64:262144,out:f64:262144,out:f64:1,i32:512
// case each_warp_512 kernel=each_warp grid=16,64,1 block=32,8,1 shared=0 args=in:f64:262144,out:f64:262144,out:f64:1,i32:512
// case strips_512 kernel=strips grid=4,16,1 block=128,1,1 shared=0 args=in:f64:262144,out:f64:262144,out:f64:1,i32:512

__device__ double update(const double* u, double* v, int n, int y) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, i = y * n + x;
    if (x == 0 || y == 0 || x == n - 1 || y == n - 1) return 0;
    v[i] = (u[i - 1] + u[i + 1] + u[i - n] + u[i + n]) / 4;
    return (v[i] - u[i]) * (v[i] - u[i]);
}

__device__ void add_warp(double* total, double own) {
    for (int d = 16; d > 0; d /= 2) own += __shfl_down_sync(~0u, own, d);
    if (threadIdx.x % 32 == 0) atomicAdd(total, own);
}

extern "C" __global__ void each_thread(const double* u, double* v, double* total, int n) {
    atomicAdd(total, update(u, v, n, blockIdx.y * blockDim.y + threadIdx.y));
}

extern "C" __global__ void each_warp(const double* u, double* v, double* total, int n) {
    add_warp(total, update(u, v, n, blockIdx.y * blockDim.y + threadIdx.y));
}

extern "C" __global__ void each_block(const double* u, double* v, double* total, int n) {
    __shared__ double s[256];
    int t = threadIdx.y * 32 + threadIdx.x;
    s[t] = update(u, v, n, blockIdx.y * blockDim.y + threadIdx.y);
    for (int d = 128; d > 0; d /= 2) {
        __syncthreads();
        if (t < d) s[t] += s[t + d];
    }
    if (t == 0) atomicAdd(total, s[0]);
}

extern "C" __global__ void strips(const double* u, double* v, double* total, int n) {
    double own = 0;
    for (int y = blockIdx.y * n / gridDim.y; y < (blockIdx.y + 1) * n / gridDim.y; y++) own += update(u, v, n, y);
    add_warp(total, own);
}
