// Traces a ray and its shadow ray for each pixel of an n x n picture of some spheres.
// case plain kernel=plain grid=64,64,1 block=16,16,1 shared=0 args=in:f32:800,out:u8:4194304,i32:1024,i32:200
// case small_blocks kernel=plain grid=256,256,1 block=4,4,1 shared=0 args=in:f32:800,out:u8:4194304,i32:1024,i32:200
// case shared kernel=staged grid=64,64,1 block=16,16,1 shared=3200 args=in:f32:800,out:u8:4194304,i32:1024,i32:200
// case double kernel=doubles grid=64,64,1 block=16,16,1 shared=0 args=in:f32:800,out:u8:4194304,i32:1024,i32:200
// case calls kernel=calls grid=64,64,1 block=16,16,1 shared=0 args=in:f32:800,out:u8:4194304,i32:1024,i32:200
// case rows kernel=rows grid=16,1,1 block=64,1,1 shared=0 args=in:f32:80,out:u8:4194304,i32:1024,i32:20
// case plain_20 kernel=plain grid=64,64,1 block=16,16,1 shared=0 args=in:f32:80,out:u8:4194304,i32:1024,i32:20

template <class T> __device__ T distance_to(float4 sphere, T x, T y, T z, T dx, T dy, T dz) {
    T ox = sphere.x - x, oy = sphere.y - y, oz = sphere.z + 1 - z, radius = sphere.w / 16;
    T along = ox * dx + oy * dy + oz * dz, square = radius * radius - (ox * ox + oy * oy + oz * oz - along * along);
    return square < 0 ? T(-1) : along - sqrt(square);
}

__device__ __noinline__ float called(float4 sphere, float x, float y, float z, float dx, float dy, float dz) {
    return distance_to(sphere, x, y, z, dx, dy, dz);
}

template <class T, auto DISTANCE> __device__ void shade(const float4* spheres, uchar4* out, int n, int count, int px, int py) {
    T dx = T(px) / n - T(0.5), dy = T(py) / n - T(0.5), dz = 1 / sqrt(dx * dx + dy * dy + 1), nearest = 9;
    dx *= dz, dy *= dz;
    for (int s = 0; s < count; s++) {
        T t = DISTANCE(spheres[s], 0.5, 0.5, 0, dx, dy, dz);
        if (t > 0 && t < nearest) nearest = t;
    }
    bool is_lit = nearest < 9;
    for (int s = 0; s < count && is_lit; s++)
        is_lit = DISTANCE(spheres[s], T(0.5) + nearest * dx, T(0.5) + nearest * dy, nearest * dz, 0, 0.6f, -0.8f) < T(0.001);
    unsigned char light = is_lit ? 255 / nearest : 20;
    out[py * n + px] = {light, light, light, 255};
}

#define PIXEL blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y

extern "C" __global__ void plain(const float4* spheres, uchar4* out, int n, int count) {
    shade<float, distance_to<float>>(spheres, out, n, count, PIXEL);
}

extern "C" __global__ void doubles(const float4* spheres, uchar4* out, int n, int count) {
    shade<double, distance_to<double>>(spheres, out, n, count, PIXEL);
}

extern "C" __global__ void calls(const float4* spheres, uchar4* out, int n, int count) {
    shade<float, called>(spheres, out, n, count, PIXEL);
}

extern "C" __global__ void staged(const float4* spheres, uchar4* out, int n, int count) {
    extern __shared__ float4 nearby[];
    for (int s = threadIdx.y * blockDim.x + threadIdx.x; s < count; s += blockDim.x * blockDim.y) nearby[s] = spheres[s];
    __syncthreads();
    shade<float, distance_to<float>>(nearby, out, n, count, PIXEL);
}

extern "C" __global__ void rows(const float4* spheres, uchar4* out, int n, int count) {
    for (int px = 0; px < n; px++) shade<float, distance_to<float>>(spheres, out, n, count, px, blockIdx.x * blockDim.x + threadIdx.x);
}
