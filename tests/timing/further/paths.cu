// One step of the Floyd-Warshall search for shortest paths among n places.
// case plain kernel=plain grid=256,256,1 block=16,16,1 shared=0 args=in:f32:16777216,out:f32:16777216,i32:4096,i32:77
// case swapped kernel=swapped grid=128,128,1 block=32,32,1 shared=0 args=in:f32:16777216,out:f32:16777216,i32:4096,i32:77
// case flat kernel=flat grid=65536,1,1 block=256,1,1 shared=0 args=in:f32:16777216,out:f32:16777216,i32:4096,i32:77
// case rows kernel=rows grid=32,1,1 block=128,1,1 shared=0 args=in:f32:16777216,out:f32:16777216,i32:4096,i32:77
// case columns kernel=columns grid=32,1,1 block=128,1,1 shared=0 args=in:f32:16777216,out:f32:16777216,i32:4096,i32:77
// case block_per_element kernel=plain grid=1024,1024,1 block=1,1,1 shared=0 args=in:f32:1048576,out:f32:1048576,i32:1024,i32:77
// case plain_1k kernel=plain grid=64,64,1 block=16,16,1 shared=0 args=in:f32:1048576,out:f32:1048576,i32:1024,i32:77
// case swapped_1k kernel=swapped grid=32,32,1 block=32,32,1 shared=0 args=in:f32:1048576,out:f32:1048576,i32:1024,i32:77
// case rows_1k kernel=rows grid=4,1,1 block=256,1,1 shared=0 args=in:f32:1048576,out:f32:1048576,i32:1024,i32:77

__device__ void relax(const float* d, float* next, int n, int k, int i, int j) {
    next[i * n + j] = fminf(d[i * n + j], d[i * n + k] + d[k * n + j]);
}

extern "C" __global__ void plain(const float* d, float* next, int n, int k) {
    relax(d, next, n, k, blockIdx.y * blockDim.y + threadIdx.y, blockIdx.x * blockDim.x + threadIdx.x);
}

extern "C" __global__ void swapped(const float* d, float* next, int n, int k) {
    relax(d, next, n, k, blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y);
}

extern "C" __global__ void flat(const float* d, float* next, int n, int k) {
    size_t at = blockIdx.x * blockDim.x + threadIdx.x;
    relax(d, next, n, k, at / n, at % n);
}

extern "C" __global__ void rows(const float* d, float* next, int n, int k) {
    for (int j = 0; j < n; j++) relax(d, next, n, k, blockIdx.x * blockDim.x + threadIdx.x, j);
}

extern "C" __global__ void columns(const float* d, float* next, int n, int k) {
    for (int i = 0; i < n; i++) relax(d, next, n, k, i, blockIdx.x * blockDim.x + threadIdx.x);
}
