// A seven-point stencil on a cube of side n.
// case plain kernel=plain grid=8,64,128 block=32,4,2 shared=0 args=in:f32:16777216,out:f32:16777216,i32:256
// case cube kernel=plain grid=32,32,32 block=8,8,8 shared=0 args=in:f32:16777216,out:f32:16777216,i32:256
// case swapped kernel=swapped grid=8,64,128 block=32,4,2 shared=0 args=in:f32:16777216,out:f32:16777216,i32:256
// case march kernel=march grid=8,32,1 block=32,8,1 shared=0 args=in:f32:16777216,out:f32:16777216,i32:256
// case plain_64 kernel=plain grid=2,16,32 block=32,4,2 shared=0 args=in:f32:262144,out:f32:262144,i32:64
// case march_64 kernel=march grid=2,8,1 block=32,8,1 shared=0 args=in:f32:262144,out:f32:262144,i32:64

__device__ void point(const float* u, float* v, int n, int x, int y, int z) {
    if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1) return;
    int i = (z * n + y) * n + x;
    v[i] = 0.4f * u[i] + 0.1f * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n]);
}

extern "C" __global__ void plain(const float* u, float* v, int n) {
    point(u, v, n, blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y, blockIdx.z * blockDim.z + threadIdx.z);
}

extern "C" __global__ void swapped(const float* u, float* v, int n) {
    point(u, v, n, blockIdx.z * blockDim.z + threadIdx.z, blockIdx.y * blockDim.y + threadIdx.y, blockIdx.x * blockDim.x + threadIdx.x);
}

extern "C" __global__ void march(const float* u, float* v, int n) {
    for (int z = 0; z < n; z++) point(u, v, n, blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y, z);
}
