// Turns an n x n picture of bytes about its middle.
// case nearest kernel=nearest grid=128,512,1 block=32,8,1 shared=0 args=in:u8:16777216,out:u8:16777216,i32:4096,f32:1.2
// case nearest_rows kernel=nearest grid=16,4096,1 block=256,1,1 shared=0 args=in:u8:16777216,out:u8:16777216,i32:4096,f32:1.2
// case nearest_columns kernel=nearest grid=4096,16,1 block=1,256,1 shared=0 args=in:u8:16777216,out:u8:16777216,i32:4096,f32:1.2
// case blend kernel=blend grid=256,256,1 block=16,16,1 shared=0 args=in:u8:16777216,out:u8:16777216,i32:4096,f32:1.2
// case blend_double kernel=blend_double grid=256,256,1 block=16,16,1 shared=0 args=in:u8:16777216,out:u8:16777216,i32:4096,f32:1.2
// case scatter kernel=scatter grid=128,512,1 block=32,8,1 shared=0 args=in:u8:16777216,out:u8:16777216,i32:4096,f32:1.2
// case blend_512 kernel=blend grid=32,32,1 block=16,16,1 shared=0 args=in:u8:262144,out:u8:262144,i32:512,f32:0.1
// case blend_double_512 kernel=blend_double grid=32,32,1 block=16,16,1 shared=0 args=in:u8:262144,out:u8:262144,i32:512,f32:0.1

template <class T> __device__ bool turn(int n, T angle, int& x, int& y, T& u, T& v) {
    x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    u = n / 2 + (x - n / 2) * cos(angle) - (y - n / 2) * sin(angle);
    v = n / 2 + (x - n / 2) * sin(angle) + (y - n / 2) * cos(angle);
    return u >= 0 && v >= 0 && u < n - 1 && v < n - 1;
}

template <class T> __device__ void blended(const unsigned char* in, unsigned char* out, int n, T angle) {
    int x, y;
    T u, v;
    if (!turn(n, angle, x, y, u, v)) return;
    const unsigned char* at = in + int(v) * n + int(u);
    u -= floor(u), v -= floor(v);
    out[y * n + x] = (1 - v) * ((1 - u) * at[0] + u * at[1]) + v * ((1 - u) * at[n] + u * at[n + 1]);
}

extern "C" __global__ void nearest(const unsigned char* in, unsigned char* out, int n, float angle) {
    int x, y;
    float u, v;
    if (turn(n, angle, x, y, u, v)) out[y * n + x] = in[int(v) * n + int(u)];
}

extern "C" __global__ void scatter(const unsigned char* in, unsigned char* out, int n, float angle) {
    int x, y;
    float u, v;
    if (turn(n, -angle, x, y, u, v)) out[int(v) * n + int(u)] = in[y * n + x];
}

extern "C" __global__ void blend(const unsigned char* in, unsigned char* out, int n, float angle) { blended<float>(in, out, n, angle); }

extern "C" __global__ void blend_double(const unsigned char* in, unsigned char* out, int n, float angle) { blended<double>(in, out, n, angle); }
