// A matrix of doubles times a vector.
// case threads kernel=threads grid=47,1,1 block=128,1,1 shared=0 args=in:f64:18000000,in:f64:3000,out:f64:6000,i32:6000,i32:3000
// case transposed kernel=transposed grid=47,1,1 block=128,1,1 shared=0 args=in:f64:18000000,in:f64:3000,out:f64:6000,i32:6000,i32:3000
// case warps kernel=warps grid=750,1,1 block=256,1,1 shared=0 args=in:f64:18000000,in:f64:3000,out:f64:6000,i32:6000,i32:3000
// case atomics kernel=atomics grid=12,6000,1 block=256,1,1 shared=0 args=in:f64:18000000,in:f64:3000,out:f64:6000,i32:6000,i32:3000
// case threads_1k kernel=threads grid=8,1,1 block=128,1,1 shared=0 args=in:f64:1000000,in:f64:1000,out:f64:1000,i32:1000,i32:1000
// case transposed_1k kernel=transposed grid=8,1,1 block=128,1,1 shared=0 args=in:f64:1000000,in:f64:1000,out:f64:1000,i32:1000,i32:1000
// case warps_1k kernel=warps grid=125,1,1 block=256,1,1 shared=0 args=in:f64:1000000,in:f64:1000,out:f64:1000,i32:1000,i32:1000

extern "C" __global__ void threads(const double* a, const double* x, double* y, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    double sum = 0;
    for (int c = 0; c < columns; c++) sum += a[row * columns + c] * x[c];
    y[row] = sum;
}

extern "C" __global__ void transposed(const double* a, const double* x, double* y, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    double sum = 0;
    for (int c = 0; c < columns; c++) sum += a[c * rows + row] * x[c];
    y[row] = sum;
}

extern "C" __global__ void warps(const double* a, const double* x, double* y, int rows, int columns) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    double sum = 0;
    for (int c = threadIdx.x % 32; c < columns; c += 32) sum += a[row * columns + c] * x[c];
    for (int d = 16; d > 0; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
    if (threadIdx.x % 32 == 0) y[row] = sum;
}

extern "C" __global__ void atomics(const double* a, const double* x, double* y, int rows, int columns) {
    int c = blockIdx.x * blockDim.x + threadIdx.x;
    if (c < columns) atomicAdd(&y[blockIdx.y], a[blockIdx.y * columns + c] * x[c]);
}
