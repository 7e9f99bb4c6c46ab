// Raises each of n matrices of side 8 to a power.
// case registers kernel=registers grid=512,1,1 block=128,1,1 shared=0 args=in:f32:4194304,out:f32:4194304,i32:65536,i32:8
// case spilled kernel=spilled grid=512,1,1 block=128,1,1 shared=0 args=in:f32:4194304,out:f32:4194304,i32:65536,i32:8
// case indexed kernel=indexed grid=512,1,1 block=128,1,1 shared=0 args=in:f32:4194304,out:f32:4194304,i32:65536,i32:8
// case together kernel=together grid=16384,1,1 block=256,1,1 shared=0 args=in:f32:4194304,out:f32:4194304,i32:65536,i32:8

template <int UNROLL> __device__ void power(const float* in, float* out, int n, int exponent) {
    int m = blockIdx.x * blockDim.x + threadIdx.x;
    float a[64], p[64], row[8];
#pragma unroll UNROLL
    for (int i = 0; i < 64; i++) p[i] = a[i] = in[i * n + m] / 4;
    for (int e = 1; e < exponent; e++)
#pragma unroll UNROLL
        for (int i = 0; i < 8; i++) {
#pragma unroll UNROLL
            for (int j = 0; j < 8; j++) {
                row[j] = 0;
                for (int k = 0; k < 8; k++) row[j] += p[i * 8 + k] * a[k * 8 + j];
            }
            for (int j = 0; j < 8; j++) p[i * 8 + j] = row[j];
        }
#pragma unroll UNROLL
    for (int i = 0; i < 64; i++) out[i * n + m] = p[i];
}

extern "C" __global__ void registers(const float* in, float* out, int n, int exponent) {
    power<64>(in, out, n, exponent);
}

extern "C" __global__ void __launch_bounds__(128, 8) spilled(const float* in, float* out, int n, int exponent) {
    power<64>(in, out, n, exponent);
}

extern "C" __global__ void indexed(const float* in, float* out, int n, int exponent) {
    power<1>(in, out, n, exponent);
}

extern "C" __global__ void together(const float* in, float* out, int n, int exponent) {
    __shared__ float a[4][8][8], p[4][8][8];
    int t = threadIdx.x, m = t / 64, i = t / 8 % 8, j = t % 8;
    float v = a[m][i][j] = in[blockIdx.x * blockDim.x + threadIdx.x] / 4;
    for (int e = 1; e < exponent; e++) {
        p[m][i][j] = v, v = 0;
        __syncthreads();
        for (int k = 0; k < 8; k++) v += p[m][i][k] * a[m][k][j];
        __syncthreads();
    }
    out[blockIdx.x * blockDim.x + threadIdx.x] = v;
}
