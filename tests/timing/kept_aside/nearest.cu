// The nearest of k centres to each of n points with d coordinates.
// case points kernel=points grid=2048,1,1 block=256,1,1 shared=0 args=in:f32:8388608,in:f32:1024,out:u32:524288,i32:524288,i32:64,i32:16
// case coordinates kernel=coordinates grid=2048,1,1 block=256,1,1 shared=0 args=in:f32:8388608,in:f32:1024,out:u32:524288,i32:524288,i32:64,i32:16
// case cached kernel=cached grid=2048,1,1 block=256,1,1 shared=0 args=in:f32:8388608,in:f32:1024,out:u32:524288,i32:524288,i32:64,i32:16
// case roots kernel=roots grid=2048,1,1 block=256,1,1 shared=0 args=in:f32:8388608,in:f32:1024,out:u32:524288,i32:524288,i32:64,i32:16
// case cached_block32 kernel=cached grid=16384,1,1 block=32,1,1 shared=0 args=in:f32:8388608,in:f32:1024,out:u32:524288,i32:524288,i32:64,i32:16

template <class Distance> __device__ void choose(unsigned* out, int k, Distance distance) {
    float least = 1e30f;
    int best = 0;
    for (int c = 0; c < k; c++) {
        float far = distance(c);
        if (far < least) least = far, best = c;
    }
    out[blockIdx.x * blockDim.x + threadIdx.x] = best;
}

__device__ float squares(const float* p, int step, const float* centre, int d) {
    float sum = 0;
    for (int j = 0; j < d; j++) sum += (p[j * step] - centre[j]) * (p[j * step] - centre[j]);
    return sum;
}

extern "C" __global__ void points(const float* p, const float* centres, unsigned* out, int n, int k, int d) {
    choose(out, k, [&](int c) { return squares(p + (blockIdx.x * blockDim.x + threadIdx.x) * d, 1, centres + c * d, d); });
}

extern "C" __global__ void coordinates(const float* p, const float* centres, unsigned* out, int n, int k, int d) {
    choose(out, k, [&](int c) { return squares(p + blockIdx.x * blockDim.x + threadIdx.x, n, centres + c * d, d); });
}

extern "C" __global__ void roots(const float* p, const float* centres, unsigned* out, int n, int k, int d) {
    choose(out, k, [&](int c) {
        float sum = 0;
        for (int j = 0; j < d; j++) sum += powf(p[j * n + blockIdx.x * blockDim.x + threadIdx.x] - centres[c * d + j], 2);
        return sqrtf(sum);
    });
}

extern "C" __global__ void cached(const float* p, const float* centres, unsigned* out, int n, int k, int d) {
    __shared__ float near[1024];
    for (int j = threadIdx.x; j < 1024; j += blockDim.x) near[j] = centres[j];
    __syncthreads();
    float own[16];
    for (int j = 0; j < 16; j++) own[j] = p[j * n + blockIdx.x * blockDim.x + threadIdx.x];
    choose(out, k, [&](int c) { return squares(own, 1, near + c * 16, 16); });
}
