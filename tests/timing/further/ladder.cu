// Six steps from a naive to a register-tiled product of n x n matrices.
// case 1_naive kernel=naive grid=64,64,1 block=32,32,1 shared=0 args=in:f32:4194304,in:f32:4194304,out:f32:4194304,i32:2048
// case 2_coalesced kernel=coalesced grid=64,64,1 block=32,32,1 shared=0 args=in:f32:4194304,in:f32:4194304,out:f32:4194304,i32:2048
// case 3_tiled kernel=tiled grid=64,64,1 block=32,32,1 shared=0 args=in:f32:4194304,in:f32:4194304,out:f32:4194304,i32:2048
// case 4_column kernel=column grid=32,32,1 block=512,1,1 shared=0 args=in:f32:4194304,in:f32:4194304,out:f32:4194304,i32:2048
// case 5_square kernel=square grid=16,16,1 block=256,1,1 shared=0 args=in:f32:4194304,in:f32:4194304,out:f32:4194304,i32:2048
// case 6_vectors kernel=vectors grid=16,16,1 block=256,1,1 shared=0 args=in:f32:4194304,in:f32:4194304,out:f32:4194304,i32:2048

extern "C" __global__ void naive(const float* A, const float* B, float* C, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x, col = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += A[row * n + k] * B[k * n + col];
    C[row * n + col] = sum;
}

extern "C" __global__ void coalesced(const float* A, const float* B, float* C, int n) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += A[row * n + k] * B[k * n + col];
    C[row * n + col] = sum;
}

extern "C" __global__ void tiled(const float* A, const float* B, float* C, int n) {
    __shared__ float a[32][32], b[32][32];
    int x = threadIdx.x, y = threadIdx.y, col = blockIdx.x * 32 + x, row = blockIdx.y * 32 + y;
    float sum = 0;
    for (int t = 0; t < n; t += 32) {
        a[y][x] = A[row * n + t + x];
        b[y][x] = B[(t + y) * n + col];
        __syncthreads();
        for (int k = 0; k < 32; k++) sum += a[y][k] * b[k][x];
        __syncthreads();
    }
    C[row * n + col] = sum;
}

extern "C" __global__ void column(const float* A, const float* B, float* C, int n) {
    __shared__ float a[64][8], b[8][64];
    int i = threadIdx.x, x = i % 64, y = i / 64, top = blockIdx.y * 64, left = blockIdx.x * 64;
    float sum[8] = {};
    for (int t = 0; t < n; t += 8) {
        a[i / 8][i % 8] = A[(top + i / 8) * n + t + i % 8];
        b[y][x] = B[(t + y) * n + left + x];
        __syncthreads();
        for (int k = 0; k < 8; k++)
            for (int r = 0; r < 8; r++) sum[r] += a[y * 8 + r][k] * b[k][x];
        __syncthreads();
    }
    for (int r = 0; r < 8; r++) C[(top + y * 8 + r) * n + left + x] = sum[r];
}

extern "C" __global__ void square(const float* A, const float* B, float* C, int n) {
    __shared__ float a[128][8], b[8][128];
    int i = threadIdx.x, x = i % 16 * 8, y = i / 16 * 8, top = blockIdx.y * 128, left = blockIdx.x * 128;
    float sum[8][8] = {};
    for (int t = 0; t < n; t += 8) {
        for (int j = i; j < 1024; j += 256) {
            a[j / 8][j % 8] = A[(top + j / 8) * n + t + j % 8];
            b[j / 128][j % 128] = B[(t + j / 128) * n + left + j % 128];
        }
        __syncthreads();
        for (int k = 0; k < 8; k++)
            for (int r = 0; r < 8; r++)
                for (int c = 0; c < 8; c++) sum[r][c] += a[y + r][k] * b[k][x + c];
        __syncthreads();
    }
    for (int r = 0; r < 8; r++)
        for (int c = 0; c < 8; c++) C[(top + y + r) * n + left + x + c] = sum[r][c];
}

extern "C" __global__ void vectors(const float* A, const float* B, float* C, int n) {
    __shared__ __align__(16) float a[8][128], b[8][128];
    int i = threadIdx.x, x = i % 16 * 4, y = i / 16 * 8, top = blockIdx.y * 128, left = blockIdx.x * 128;
    float sum[8][8] = {};
    for (int t = 0; t < n; t += 8) {
        float4 v = *(const float4*)&A[(top + i / 2) * n + t + i % 2 * 4];
        float* to = &a[i % 2 * 4][i / 2];
        to[0] = v.x, to[128] = v.y, to[256] = v.z, to[384] = v.w;
        *(float4*)&b[i / 32][i % 32 * 4] = *(const float4*)&B[(t + i / 32) * n + left + i % 32 * 4];
        __syncthreads();
        for (int k = 0; k < 8; k++)
            for (int r = 0; r < 8; r++)
                for (int c = 0; c < 8; c++) sum[r][c] += a[k][y + r] * b[k][x + c / 4 * 64 + c % 4];
        __syncthreads();
    }
    for (int r = 0; r < 8; r++)
        for (int c = 0; c < 8; c += 4)
            *(float4*)&C[(top + y + r) * n + left + x + c * 16] = {sum[r][c], sum[r][c + 1], sum[r][c + 2], sum[r][c + 3]};
}
