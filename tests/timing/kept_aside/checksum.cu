// The CRC-32 of each of 65,536 messages.
// case bits kernel=bits grid=256,1,1 block=256,1,1 shared=0 args=in:u8:16777216,out:u32:65536,i32:256
// case branches kernel=branches grid=256,1,1 block=256,1,1 shared=0 args=in:u8:16777216,out:u32:65536,i32:256
// case constant kernel=in_constant grid=256,1,1 block=256,1,1 shared=0 args=in:u8:16777216,out:u32:65536,i32:256
// case shared kernel=in_shared grid=256,1,1 block=256,1,1 shared=0 args=in:u8:16777216,out:u32:65536,i32:256
// case interleaved kernel=interleaved grid=256,1,1 block=256,1,1 shared=0 args=in:u8:16777216,out:u32:65536,i32:256

__constant__ unsigned TABLE[256] = {0, 0x77073096, 0xee0e612c};

__device__ unsigned eight_steps(unsigned crc) {
    for (int k = 0; k < 8; k++) crc = crc >> 1 ^ (0xedb88320 & -(crc & 1));
    return crc;
}

extern "C" __global__ void bits(const unsigned char* data, unsigned* out, int length) {
    unsigned m = blockIdx.x * blockDim.x + threadIdx.x, crc = ~0u;
    for (int i = 0; i < length; i++) crc = eight_steps(crc ^ data[m * length + i]);
    out[m] = crc;
}

extern "C" __global__ void branches(const unsigned char* data, unsigned* out, int length) {
    unsigned m = blockIdx.x * blockDim.x + threadIdx.x, crc = ~0u;
    for (int i = 0; i < 8 * length; i++) {
        if (i % 8 == 0) crc ^= data[m * length + i / 8];
        if (crc & 1) crc = crc >> 1 ^ 0xedb88320;
        else crc >>= 1;
    }
    out[m] = crc;
}

extern "C" __global__ void in_constant(const unsigned char* data, unsigned* out, int length) {
    unsigned m = blockIdx.x * blockDim.x + threadIdx.x, crc = ~0u;
    for (int i = 0; i < length; i++) crc = crc >> 8 ^ TABLE[(crc ^ data[m * length + i]) & 255];
    out[m] = crc;
}

__device__ void with_table(const unsigned char* data, unsigned* out, int length, int step) {
    __shared__ unsigned table[256];
    table[threadIdx.x] = eight_steps(threadIdx.x);
    __syncthreads();
    unsigned crc = ~0u;
    for (int i = 0; i < length; i++) crc = crc >> 8 ^ table[(crc ^ data[i * step]) & 255];
    out[blockIdx.x * blockDim.x + threadIdx.x] = crc;
}

extern "C" __global__ void in_shared(const unsigned char* data, unsigned* out, int length) {
    with_table(data + (blockIdx.x * blockDim.x + threadIdx.x) * length, out, length, 1);
}

extern "C" __global__ void interleaved(const unsigned char* data, unsigned* out, int length) {
    with_table(data + blockIdx.x * blockDim.x + threadIdx.x, out, length, gridDim.x * blockDim.x);
}
