// The largest of n positive floats, whose bits order as integers do.
// case atomic kernel=atomic grid=32768,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:u32:1,i32:8388608
// case look_first kernel=look_first grid=32768,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:u32:1,i32:8388608
// case swap kernel=swap grid=32768,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:u32:1,i32:8388608
// case shared_atomic kernel=shared_atomic grid=32768,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:u32:1,i32:8388608
// case first_thread kernel=first_thread grid=32768,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:u32:1,i32:8388608
// case warps kernel=warps grid=1024,1,1 block=256,1,1 shared=0 args=in:f32:8388608,out:u32:1,i32:8388608
// case chunks kernel=chunks grid=128,1,1 block=128,1,1 shared=0 args=in:f32:8388608,out:u32:1,i32:8388608
// case chunks_64m kernel=chunks grid=1024,1,1 block=256,1,1 shared=0 args=in:f32:67108864,out:u32:1,i32:67108864
// case warps_64m kernel=warps grid=1024,1,1 block=256,1,1 shared=0 args=in:f32:67108864,out:u32:1,i32:67108864
// case one_thread_64k kernel=chunks grid=1,1,1 block=1,1,1 shared=0 args=in:f32:65536,out:u32:1,i32:65536
// case warps_64k kernel=warps grid=64,1,1 block=256,1,1 shared=0 args=in:f32:65536,out:u32:1,i32:65536

extern "C" __global__ void atomic(const unsigned* x, unsigned* most, int n) { atomicMax(most, x[blockIdx.x * blockDim.x + threadIdx.x]); }

extern "C" __global__ void look_first(const unsigned* x, unsigned* most, int n) {
    unsigned v = x[blockIdx.x * blockDim.x + threadIdx.x];
    if (v > *most) atomicMax(most, v);
}

extern "C" __global__ void swap(const float* x, unsigned* most, int n) {
    float v = x[blockIdx.x * blockDim.x + threadIdx.x];
    for (unsigned seen = *most; __uint_as_float(seen) < v;) {
        unsigned found = atomicCAS(most, seen, __float_as_uint(v));
        if (found == seen) break;
        seen = found;
    }
}

extern "C" __global__ void shared_atomic(const unsigned* x, unsigned* most, int n) {
    __shared__ unsigned own;
    if (threadIdx.x == 0) own = 0;
    __syncthreads();
    atomicMax(&own, x[blockIdx.x * blockDim.x + threadIdx.x]);
    __syncthreads();
    if (threadIdx.x == 0) atomicMax(most, own);
}

extern "C" __global__ void first_thread(const unsigned* x, unsigned* most, int n) {
    __shared__ unsigned s[256];
    s[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
    __syncthreads();
    if (threadIdx.x > 0) return;
    unsigned own = 0;
    for (int i = 0; i < blockDim.x; i++) own = max(own, s[i]);
    atomicMax(most, own);
}

extern "C" __global__ void warps(const unsigned* x, unsigned* most, int n) {
    unsigned own = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) own = max(own, x[i]);
    for (int d = 16; d > 0; d /= 2) own = max(own, __shfl_down_sync(~0u, own, d));
    if (threadIdx.x % 32 == 0) atomicMax(most, own);
}

extern "C" __global__ void chunks(const unsigned* x, unsigned* most, int n) {
    unsigned own = 0, each = n / (gridDim.x * blockDim.x);
    for (int i = 0; i < each; i++) own = max(own, x[(blockIdx.x * blockDim.x + threadIdx.x) * each + i]);
    atomicMax(most, own);
}
