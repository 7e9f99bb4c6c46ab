// The Black-Scholes price of n options.
// case single kernel=single grid=32768,1,1 block=256,1,1 shared=0 args=in:f32:8388608,in:f32:8388608,out:f32:8388608,i32:8388608
// case doubles kernel=doubles grid=32768,1,1 block=256,1,1 shared=0 args=in:f32:8388608,in:f32:8388608,out:f32:8388608,i32:8388608
// case quick kernel=quick grid=32768,1,1 block=256,1,1 shared=0 args=in:f32:8388608,in:f32:8388608,out:f32:8388608,i32:8388608
// case single_few kernel=single grid=64,1,1 block=128,1,1 shared=0 args=in:f32:8388608,in:f32:8388608,out:f32:8388608,i32:8388608
// case single_64k kernel=single grid=256,1,1 block=256,1,1 shared=0 args=in:f32:65536,in:f32:65536,out:f32:65536,i32:65536
// case doubles_64k kernel=doubles grid=256,1,1 block=256,1,1 shared=0 args=in:f32:65536,in:f32:65536,out:f32:65536,i32:65536

template <class T> __device__ void price(const float* spot, const float* years, float* out, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        T s = 50 + 50 * spot[i], t = T(0.1) + years[i], spread = T(0.3) * sqrt(t);
        T d = (log(s / 75) + T(0.065) * t) / spread;
        out[i] = (s * erfc(-d * T(0.70710678)) - 75 * exp(T(-0.02) * t) * erfc((spread - d) * T(0.70710678))) / 2;
    }
}

extern "C" __global__ void single(const float* spot, const float* years, float* out, int n) {
    price<float>(spot, years, out, n);
}

extern "C" __global__ void doubles(const float* spot, const float* years, float* out, int n) {
    price<double>(spot, years, out, n);
}

extern "C" __global__ void quick(const float* spot, const float* years, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    auto normal = [](float d) { return __fdividef(1, 1 + __expf(-1.702f * d)); };
    float s = 50 + 50 * spot[i], t = 0.1f + years[i], inverse = rsqrtf(t);
    float d = (__logf(s * (1 / 75.0f)) + 0.065f * t) * inverse * (1 / 0.3f);
    out[i] = s * normal(d) - 75 * __expf(-0.02f * t) * normal(d - 0.3f * t * inverse);
}
