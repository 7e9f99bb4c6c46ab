// One step of the game of life on an n x n torus.
// case modulo kernel=modulo grid=128,512,1 block=32,8,1 shared=0 args=in:u8:16777216,out:u8:16777216,i32:4096
// case mask kernel=mask grid=128,512,1 block=32,8,1 shared=0 args=in:u8:16777216,out:u8:16777216,i32:4096
// case mask_block4x4 kernel=mask grid=1024,1024,1 block=4,4,1 shared=0 args=in:u8:16777216,out:u8:16777216,i32:4096
// case tiled kernel=tiled grid=128,512,1 block=32,8,1 shared=0 args=in:u8:16777216,out:u8:16777216,i32:4096
// case rows kernel=rows grid=32,1,1 block=128,1,1 shared=0 args=in:u8:16777216,out:u8:16777216,i32:4096
// case mask_512 kernel=mask grid=16,64,1 block=32,8,1 shared=0 args=in:u8:262144,out:u8:262144,i32:512
// case rows_512 kernel=rows grid=4,1,1 block=128,1,1 shared=0 args=in:u8:262144,out:u8:262144,i32:512

typedef unsigned char Cell;

template <class Read> __device__ Cell next(Read read) {
    int around = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            if (dx || dy) around += read(dx, dy) & 1;
    return around == 3 || (around == 2 && read(0, 0) & 1);
}

extern "C" __global__ void modulo(const Cell* in, Cell* out, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    out[y * n + x] = next([&](int dx, int dy) { return in[(y + dy + n) % n * n + (x + dx + n) % n]; });
}

extern "C" __global__ void mask(const Cell* in, Cell* out, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    out[y * n + x] = next([&](int dx, int dy) { return in[(y + dy & n - 1) * n + (x + dx & n - 1)]; });
}

extern "C" __global__ void tiled(const Cell* in, Cell* out, int n) {
    __shared__ Cell tile[10][34];
    int left = blockIdx.x * 32, top = blockIdx.y * 8, x = threadIdx.x, y = threadIdx.y;
    for (int i = y * 32 + x; i < 340; i += 256)
        tile[i / 34][i % 34] = in[(top + i / 34 - 1 & n - 1) * n + (left + i % 34 - 1 & n - 1)];
    __syncthreads();
    out[(top + y) * n + left + x] = next([&](int dx, int dy) { return tile[y + 1 + dy][x + 1 + dx]; });
}

extern "C" __global__ void rows(const Cell* in, Cell* out, int n) {
    int y = blockIdx.x * blockDim.x + threadIdx.x;
    for (int x = 0; x < n; x++)
        out[y * n + x] = next([&](int dx, int dy) { return in[(y + dy & n - 1) * n + (x + dx & n - 1)]; });
}
