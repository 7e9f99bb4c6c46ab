// The Fourier transform of each run of 256 complex numbers.
// case direct kernel=direct grid=4096,1,1 block=256,1,1 shared=0 args=in:f32:2097152,out:f32:2097152
// case table kernel=table grid=4096,1,1 block=256,1,1 shared=0 args=in:f32:2097152,out:f32:2097152
// case butterflies kernel=butterflies grid=4096,1,1 block=128,1,1 shared=0 args=in:f32:2097152,out:f32:2097152
// case fast_sines kernel=fast_sines grid=4096,1,1 block=128,1,1 shared=0 args=in:f32:2097152,out:f32:2097152
// case in_memory kernel=in_memory grid=4096,1,1 block=128,1,1 shared=0 args=in:f32:2097152,out:f32:2097152
// case serial kernel=serial grid=32,1,1 block=128,1,1 shared=0 args=in:f32:2097152,out:f32:2097152

__device__ float2 times(float2 a, float2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }

template <bool FAST> __device__ float2 root(int k, int n) {
    float angle = -6.2831853f * k / n;
    return FAST ? float2{__cosf(angle), __sinf(angle)} : float2{cosf(angle), sinf(angle)};
}

template <bool FAST> __device__ void butterfly(float2* v, int t, int half) {
    int i = t / half * 2 * half + t % half;
    float2 a = v[i], b = times(v[i + half], root<FAST>(t % half, 2 * half));
    v[i] = {a.x + b.x, a.y + b.y};
    v[i + half] = {a.x - b.x, a.y - b.y};
}

template <bool FAST> __device__ void transform(const float2* x, float2* v) {
    for (int i = threadIdx.x; i < 256; i += 128) v[__brev(i) >> 24] = x[blockIdx.x * 256 + i];
    for (int half = 1; half < 256; half *= 2) {
        __syncthreads();
        butterfly<FAST>(v, threadIdx.x, half);
    }
    __syncthreads();
}

extern "C" __global__ void direct(const float2* x, float2* y) {
    float2 sum = {0, 0};
    for (int j = 0; j < 256; j++) {
        float2 term = times(x[blockIdx.x * 256 + j], root<false>(j * threadIdx.x % 256, 256));
        sum.x += term.x, sum.y += term.y;
    }
    y[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

extern "C" __global__ void table(const float2* x, float2* y) {
    __shared__ float2 roots[256], v[256];
    roots[threadIdx.x] = root<false>(threadIdx.x, 256);
    v[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
    __syncthreads();
    float2 sum = {0, 0};
    for (int j = 0; j < 256; j++) {
        float2 term = times(v[j], roots[j * threadIdx.x % 256]);
        sum.x += term.x, sum.y += term.y;
    }
    y[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

extern "C" __global__ void butterflies(const float2* x, float2* y) {
    __shared__ float2 v[256];
    transform<false>(x, v);
    for (int i = threadIdx.x; i < 256; i += 128) y[blockIdx.x * 256 + i] = v[i];
}

extern "C" __global__ void fast_sines(const float2* x, float2* y) {
    __shared__ float2 v[256];
    transform<true>(x, v);
    for (int i = threadIdx.x; i < 256; i += 128) y[blockIdx.x * 256 + i] = v[i];
}

extern "C" __global__ void in_memory(const float2* x, float2* y) { transform<true>(x, y + blockIdx.x * 256); }

extern "C" __global__ void serial(const float2* x, float2* y) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * 256;
    float2 v[256];
    for (int i = 0; i < 256; i++) v[__brev(i) >> 24] = x[first + i];
    for (int half = 1; half < 256; half *= 2)
        for (int t = 0; t < 128; t++) butterfly<true>(v, t, half);
    for (int i = 0; i < 256; i++) y[first + i] = v[i];
}
