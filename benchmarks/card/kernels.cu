// Microbenchmarks, each of which loads one unit of a GPU. measure.py runs them.
#include <cuda_fp16.h>
#include <mma.h>

#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS (gridDim.x * blockDim.x)
#define UNROLLED(count) _Pragma("unroll") for (int u = 0; u < count; u++)
#define ROUNDS _Pragma("unroll 1") for (int round = 0; round < rounds; round++)

__device__ unsigned mix(unsigned x) {
    x = (x ^ x >> 16) * 0x45d9f3bu;
    x = (x ^ x >> 16) * 0x45d9f3bu;
    return x ^ x >> 16;
}

KERNEL nothing() {}

KERNEL spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

// NAME_chain does 64 dependent steps in a round, and NAME_wide 16 steps of each of four values.
#define INSTRUCTION(NAME, T, STEP)                                        \
    __device__ __forceinline__ T NAME(T v, T a) { STEP; return v; }       \
    KERNEL NAME##_chain(T* data, int rounds) {                            \
        T v = data[threadIdx.x], a = data[threadIdx.x + 1];               \
        ROUNDS UNROLLED(64) v = NAME(v, a);                               \
        data[2048 + threadIdx.x] = v;                                     \
    }                                                                     \
    KERNEL NAME##_wide(T* data, int rounds) {                             \
        T v[4], a = data[threadIdx.x + 4];                                \
        UNROLLED(4) v[u] = data[threadIdx.x + u];                         \
        ROUNDS UNROLLED(64) v[u % 4] = NAME(v[u % 4], a);                 \
        data[2048 + threadIdx.x] = v[0] + v[1] + v[2] + v[3];             \
    }

typedef unsigned long long u64;
INSTRUCTION(single, float, v = fmaf(v, a, 0.5f))
INSTRUCTION(double_precision, double, v = fma(v, a, 0.5))
INSTRUCTION(half_precision, unsigned, asm volatile("fma.rn.f16x2 %0, %0, %1, %1;" : "+r"(v) : "r"(a)))
INSTRUCTION(integer, unsigned, v = __funnelshift_l(v, a, v))
INSTRUCTION(integer_product, unsigned, v = v * v + a)
INSTRUCTION(special, float, asm volatile("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(v)))
INSTRUCTION(conversion, float, v = __int_as_float(__float2int_rn(v)))
INSTRUCTION(shuffle, unsigned, v = __shfl_xor_sync(~0u, v, a))
INSTRUCTION(single_division, float, v = a / v)
INSTRUCTION(single_root, float, v = sqrtf(v))
INSTRUCTION(double_division, double, v = a / v)
INSTRUCTION(double_root, double, v = sqrt(v))
INSTRUCTION(integer_division, unsigned, v = a / v)
INSTRUCTION(long_division, u64, v = (a << 40) / v)
INSTRUCTION(barrier, unsigned, __syncthreads())

template <int SUMS> __device__ void multiply(float* data, int rounds) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> c[SUMS];
    load_matrix_sync(a, (half*)data, 16);
    load_matrix_sync(b, (half*)data, 16);
    UNROLLED(SUMS) fill_fragment(c[u], u);
    ROUNDS UNROLLED(64) mma_sync(c[u % SUMS], a, b, c[u % SUMS]);
    UNROLLED(SUMS) store_matrix_sync(data + 2048 + 256 * u, c[u], 16, mem_row_major);
}
KERNEL tensor_chain(float* data, int rounds) { multiply<1>(data, rounds); }
KERNEL tensor_wide(float* data, int rounds) { multiply<2>(data, rounds); }

KERNEL empty_loop(float* data, int rounds) {
    float v = data[0];
    ROUNDS v = fmaf(v, v, 0.5f);
    data[1] = v;
}

// Each element holds the index of the next one to read.
KERNEL chase_global(const unsigned* next, unsigned* at, int rounds) {
    unsigned index = at[THREAD];
    ROUNDS UNROLLED(16) index = next[index];
    at[THREAD] = index;
}

KERNEL chase_shared(unsigned* out, int rounds) {
    __shared__ unsigned next[32];
    unsigned index = next[threadIdx.x] = out[threadIdx.x];
    __syncwarp();
    ROUNDS UNROLLED(16) index = next[index];
    out[threadIdx.x] = index;
}

__constant__ unsigned ZEROS[16384];

KERNEL chase_constant(unsigned* out, int rounds) {
    unsigned index = out[threadIdx.x];
    ROUNDS UNROLLED(16) index = ZEROS[index];
    out[threadIdx.x] = index;
}

KERNEL chase_atomic(unsigned* next, int rounds) {
    unsigned index = threadIdx.x;
    ROUNDS UNROLLED(16) index = atomicOr(&next[index], 0);
    next[1] = index;
}

// The lanes of a warp read 32 different words among the first mask + 1.
KERNEL read_constant(unsigned* out, unsigned mask, int rounds) {
    unsigned sum = 0, at = mix(THREAD / 32) + threadIdx.x * 37;
    ROUNDS UNROLLED(16) sum += ZEROS[(at += 1237) & mask];
    if (sum) *out = sum;
}

// Each warp goes to a random line, from which its lanes are `stride` words apart.
#define PLACE(salt) ((mix(THREAD / 32 * 4099 + round) + salt * 40503u) * 32 + threadIdx.x % 32 * stride & mask)

KERNEL read_strided(const unsigned* data, unsigned* out, unsigned mask, unsigned stride, int rounds) {
    unsigned sum = 0;
    ROUNDS UNROLLED(16) sum += data[PLACE(u)];
    if (sum == 12345) *out = sum;
}

KERNEL write_strided(unsigned* data, unsigned*, unsigned mask, unsigned stride, int rounds) {
    ROUNDS UNROLLED(16) data[PLACE(u)] = round;
}

KERNEL add_strided(unsigned* data, unsigned*, unsigned mask, unsigned stride, int rounds) {
    ROUNDS UNROLLED(16) atomicAdd(&data[PLACE(u)], threadIdx.x);
}

KERNEL add_floats_strided(float* data, unsigned*, unsigned mask, unsigned stride, int rounds) {
    ROUNDS UNROLLED(16) atomicAdd(&data[PLACE(u)], 1.0f);
}

template <class T> __device__ void add_shared(T* out, unsigned stride, int rounds) {
    __shared__ T sums[2048];
    for (int i = threadIdx.x; i < 2048; i += blockDim.x) sums[i] = 0;
    __syncthreads();
    ROUNDS UNROLLED(16) atomicAdd(&sums[(threadIdx.x / 32 * 32 + threadIdx.x % 32 * stride + u) % 2048], T(threadIdx.x));
    __syncthreads();
    out[threadIdx.x] = sums[threadIdx.x];
}
KERNEL add_shared_integers(unsigned* out, unsigned stride, int rounds) { add_shared(out, stride, rounds); }
KERNEL add_shared_floats(float* out, unsigned stride, int rounds) { add_shared(out, stride, rounds); }

KERNEL read_all(const uint4* data, unsigned* out, unsigned count, int rounds) {
    unsigned sum = 0;
    ROUNDS for (unsigned i = THREAD; i < count; i += THREADS) {
        uint4 v = __ldcg(&data[i]);
        sum += v.x + v.y + v.z + v.w;
    }
    if (sum == 12345) *out = sum;
}

KERNEL copy_all(const uint4* from, uint4* to) { to[THREAD] = from[THREAD]; }

KERNEL allocate(void** kept, int rounds) {
    ROUNDS free(kept[THREAD] = malloc(64));
}

KERNEL fence(unsigned* data, int rounds) {
    ROUNDS UNROLLED(16) {
        data[threadIdx.x] = round;
        __threadfence();
    }
}
