// Lesson 4: a weighted average of 16 inputs, and a table that is read at several addresses at once.
// case constant kernel=constant grid=65536,1,1 block=256,1,1 shared=0 args=in:f32:16777231,in:f32:16,out:f32:16777216,i32:16777216
// case global kernel=global grid=65536,1,1 block=256,1,1 shared=0 args=in:f32:16777231,in:f32:16,out:f32:16777216,i32:16777216
// case shared kernel=tiled grid=65536,1,1 block=256,1,1 shared=0 args=in:f32:16777231,in:f32:16,out:f32:16777216,i32:16777216
// case in_place kernel=accumulate grid=65536,1,1 block=256,1,1 shared=0 args=in:f32:16777231,in:f32:16,out:f32:16777216,i32:16777216
// case constant_1m kernel=constant grid=4096,1,1 block=256,1,1 shared=0 args=in:f32:1048591,in:f32:16,out:f32:1048576,i32:1048576
// case global_1m kernel=global grid=4096,1,1 block=256,1,1 shared=0 args=in:f32:1048591,in:f32:16,out:f32:1048576,i32:1048576
// case shared_1m kernel=tiled grid=4096,1,1 block=256,1,1 shared=0 args=in:f32:1048591,in:f32:16,out:f32:1048576,i32:1048576
// case look_up_1 kernel=look_up grid=4096,1,1 block=256,1,1 shared=0 args=out:f32:1048576,i32:1
// case look_up_8 kernel=look_up grid=4096,1,1 block=256,1,1 shared=0 args=out:f32:1048576,i32:8
// case look_up_32 kernel=look_up grid=4096,1,1 block=256,1,1 shared=0 args=out:f32:1048576,i32:32

__constant__ float WEIGHTS[256];

extern "C" __global__ void constant(const float* x, const float*, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0;
    for (int k = 0; k < 16; k++) sum += WEIGHTS[k] * x[i + k];
    y[i] = sum;
}

extern "C" __global__ void global(const float* x, const float* weights, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0;
    for (int k = 0; k < 16; k++) sum += weights[k] * x[i + k];
    y[i] = sum;
}

extern "C" __global__ void accumulate(const float* x, const float* weights, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 0;
    for (int k = 0; k < 16; k++) y[i] += weights[k] * x[i + k];
}

extern "C" __global__ void tiled(const float* x, const float*, float* y, int n) {
    __shared__ float tile[256 + 15];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + threadIdx.x;
    tile[t] = x[i];
    if (t < 15) tile[256 + t] = x[i + 256];
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < 16; k++) sum += WEIGHTS[k] * tile[t + k];
    y[i] = sum;
}

extern "C" __global__ void look_up(float* y, int different) {
    int mine = threadIdx.x % different;
    float sum = 0;
    for (int k = 0; k < 128; k++) sum += WEIGHTS[mine + k];
    y[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
