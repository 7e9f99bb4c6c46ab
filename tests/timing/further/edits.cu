// The edit distance of each pair of words of up to 32 letters.
// case matrix kernel=matrix grid=512,1,1 block=128,1,1 shared=0 args=in:u8:2097152,in:u8:2097152,out:u32:65536,i32:32
// case row kernel=row grid=512,1,1 block=128,1,1 shared=0 args=in:u8:2097152,in:u8:2097152,out:u32:65536,i32:32
// case shared kernel=in_shared grid=512,1,1 block=128,1,1 shared=0 args=in:u8:2097152,in:u8:2097152,out:u32:65536,i32:32
// case shared_conflicts kernel=conflicts grid=512,1,1 block=128,1,1 shared=0 args=in:u8:2097152,in:u8:2097152,out:u32:65536,i32:32
// case registers kernel=registers grid=512,1,1 block=128,1,1 shared=0 args=in:u8:2097152,in:u8:2097152,out:u32:65536,i32:32
// case diagonals kernel=diagonals grid=8192,1,1 block=256,1,1 shared=0 args=in:u8:2097152,in:u8:2097152,out:u32:65536,i32:32

typedef const unsigned char* Letters;

__device__ int best(int left, int above, int diagonal, int a, int b) {
    return min(min(left, above) + 1, diagonal + (a % 4 != b % 4));
}

template <int STRIDE> __device__ void by_rows(Letters a, Letters b, unsigned* out, int n, int* row) {
    int w = blockIdx.x * blockDim.x + threadIdx.x;
    for (int j = 0; j < n; j++) row[j * STRIDE] = j + 1;
    for (int i = 0; i < n; i++)
        for (int j = 0, left = i + 1, diagonal = i; j < n; j++) {
            int above = row[j * STRIDE];
            row[j * STRIDE] = left = best(left, above, diagonal, a[w * n + i], b[w * n + j]);
            diagonal = above;
        }
    out[w] = row[(n - 1) * STRIDE];
}

extern "C" __global__ void matrix(Letters a, Letters b, unsigned* out, int n) {
    int w = blockIdx.x * blockDim.x + threadIdx.x, d[33][33];
    for (int i = 0; i <= n; i++) d[i][0] = d[0][i] = i;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) d[i + 1][j + 1] = best(d[i + 1][j], d[i][j + 1], d[i][j], a[w * n + i], b[w * n + j]);
    out[w] = d[n][n];
}

extern "C" __global__ void row(Letters a, Letters b, unsigned* out, int n) {
    int own[32];
    by_rows<1>(a, b, out, n, own);
}

extern "C" __global__ void in_shared(Letters a, Letters b, unsigned* out, int n) {
    __shared__ int rows[32 * 128];
    by_rows<128>(a, b, out, n, rows + threadIdx.x);
}

extern "C" __global__ void conflicts(Letters a, Letters b, unsigned* out, int n) {
    __shared__ int rows[128 * 32];
    by_rows<1>(a, b, out, n, rows + 32 * threadIdx.x);
}

extern "C" __global__ void registers(Letters a, Letters b, unsigned* out, int) {
    int own[32];
    by_rows<1>(a, b, out, 32, own);
}

extern "C" __global__ void diagonals(Letters a, Letters b, unsigned* out, int n) {
    int w = (blockIdx.x * blockDim.x + threadIdx.x) / 32, j = threadIdx.x % 32, own = j + 1, diagonal = j;
    for (int i = -j; i < 2 * n - 1 - j; i++) {
        int left = __shfl_up_sync(~0u, own, 1);
        if (j == 0) left = i + 1;
        if (i >= 0 && i < n) own = best(left, own, diagonal, a[w * n + i], b[w * n + j]);
        diagonal = left;
    }
    if (j == n - 1) out[w] = own;
}
