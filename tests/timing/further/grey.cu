// Turns an n x n picture of red, green and blue bytes into grey.
// case plain kernel=plain grid=256,256,1 block=16,16,1 shared=0 args=in:u8:50331648,out:u8:16777216,i32:4096
// case rows kernel=plain grid=16,4096,1 block=256,1,1 shared=0 args=in:u8:50331648,out:u8:16777216,i32:4096
// case swapped kernel=swapped grid=256,256,1 block=16,16,1 shared=0 args=in:u8:50331648,out:u8:16777216,i32:4096
// case doubles kernel=doubles grid=256,256,1 block=16,16,1 shared=0 args=in:u8:50331648,out:u8:16777216,i32:4096
// case words kernel=words grid=16384,1,1 block=256,1,1 shared=0 args=in:u8:50331648,out:u8:16777216,i32:4096

extern "C" __global__ void plain(const unsigned char* rgb, unsigned char* grey, int n) {
    int i = (blockIdx.y * blockDim.y + threadIdx.y) * n + blockIdx.x * blockDim.x + threadIdx.x;
    grey[i] = 0.21f * rgb[3 * i] + 0.72f * rgb[3 * i + 1] + 0.07f * rgb[3 * i + 2];
}

extern "C" __global__ void swapped(const unsigned char* rgb, unsigned char* grey, int n) {
    int i = (blockIdx.x * blockDim.x + threadIdx.x) * n + blockIdx.y * blockDim.y + threadIdx.y;
    grey[i] = 0.21f * rgb[3 * i] + 0.72f * rgb[3 * i + 1] + 0.07f * rgb[3 * i + 2];
}

extern "C" __global__ void doubles(const unsigned char* rgb, unsigned char* grey, int n) {
    int i = (blockIdx.y * blockDim.y + threadIdx.y) * n + blockIdx.x * blockDim.x + threadIdx.x;
    grey[i] = 0.21 * rgb[3 * i] + 0.72 * rgb[3 * i + 1] + 0.07 * rgb[3 * i + 2];
}

extern "C" __global__ void words(const unsigned* rgb, unsigned* grey, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned w[3] = {rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]}, out = 0;
    auto byte = [&](int k) { return w[k / 4] >> k % 4 * 8 & 255; };
    for (int p = 0; p < 4; p++) out |= (54 * byte(3 * p) + 184 * byte(3 * p + 1) + 18 * byte(3 * p + 2)) >> 8 << 8 * p;
    grey[i] = out;
}
