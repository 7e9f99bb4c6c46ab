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
INSTRUCTION(bit_count, unsigned, v = __popc(v))
INSTRUCTION(half_to_single, float, v = __half2float(__ushort_as_half(__float_as_uint(v))))
INSTRUCTION(integer_to_single, float, v = __float_as_int(v))
INSTRUCTION(vote, unsigned, v = __ballot_sync(~0u, v > a))
INSTRUCTION(warp_sum, unsigned, v = __reduce_add_sync(~0u, v ^ a))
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

// The next of a thread's random numbers, below 2 to the power of `bits`.
__device__ __forceinline__ unsigned draw(unsigned& state, unsigned bits) {
    return __funnelshift_l(state = state * 1664525u + 1013904223u, 0, bits);
}

// Each `together` lanes read one random word.
KERNEL read_constant(unsigned* out, unsigned bits, unsigned together, int rounds) {
    unsigned sum = 0, state = mix(THREAD / together);
    ROUNDS UNROLLED(16) sum += ZEROS[draw(state, bits)];
    if (sum) *out = sum;
}

// Each `together` lanes go to one random line of 128 bytes, in which they are `stride` words apart.
#define IN_LINES(NAME, T, ACCESS)                                                               \
    KERNEL NAME##_lines(T* data, unsigned bits, unsigned together, unsigned stride, int rounds) { \
        unsigned sum = 0, state = mix(THREAD / together);                                       \
        T* own = data + threadIdx.x % together * stride;                                        \
        ROUNDS UNROLLED(16) {                                                                   \
            T* at = own + 32 * draw(state, bits);                                               \
            ACCESS;                                                                             \
        }                                                                                       \
        if (sum == 12345) *data = sum;                                                          \
    }
IN_LINES(read, unsigned, sum += __ldcg(at))
IN_LINES(write, unsigned, *at = state)
IN_LINES(add, unsigned, atomicAdd(at, state))
IN_LINES(add_float, float, atomicAdd(at, 1.0f))

// Each lane adds to a random element.
#define IN_TABLE(NAME, T, VALUE)                                                \
    KERNEL NAME##_global(T* data, unsigned bits, int rounds) {                  \
        unsigned state = mix(THREAD);                                           \
        ROUNDS UNROLLED(16) atomicAdd(&data[draw(state, bits)], VALUE);         \
    }                                                                           \
    KERNEL NAME##_shared(T* out, unsigned bits, unsigned stride, int rounds) {  \
        __shared__ T sums[4096];                                                \
        unsigned state = mix(stride ? THREAD / 32 : THREAD);                    \
        for (int i = threadIdx.x; i < 4096; i += blockDim.x) sums[i] = 0;       \
        __syncthreads();                                                        \
        T* own = sums + threadIdx.x % 32 * stride;                              \
        ROUNDS UNROLLED(16) atomicAdd(&own[draw(state, bits)], VALUE);          \
        __syncthreads();                                                        \
        out[threadIdx.x] = sums[threadIdx.x];                                   \
    }
IN_TABLE(count, unsigned, 1u)
IN_TABLE(add, unsigned, state)
IN_TABLE(add_float, float, 1.0f)
IN_TABLE(add_double, double, 1.0)

__device__ unsigned fold(unsigned short v) { return v; }
__device__ unsigned fold(unsigned v) { return v; }
__device__ unsigned fold(uint2 v) { return v.x ^ v.y; }
__device__ unsigned fold(uint4 v) { return v.x ^ v.y ^ v.z ^ v.w; }

// Each `together` lanes read one element of a small array, `stride` after that of the lanes before them.
#define NEARBY(NAME, T, ARRAY)                                                             \
    KERNEL NAME(T* data, unsigned together, unsigned stride, unsigned zero, int rounds) {  \
        __shared__ T tile[8192 / sizeof(T)];                                               \
        if (zero) tile[threadIdx.x] = data[threadIdx.x];                                   \
        __syncthreads();                                                                   \
        unsigned sum = 0, index = threadIdx.x % 32 / together * stride;                    \
        ROUNDS {                                                                           \
            UNROLLED(16) sum += fold((ARRAY + index)[u * 128 / sizeof(T)]);                \
            index += zero;                                                                 \
        }                                                                                  \
        if (sum == 12345) *(unsigned*)data = sum;                                          \
    }
NEARBY(read_l1_2, unsigned short, data)
NEARBY(read_l1_4, unsigned, data)
NEARBY(read_l1_8, uint2, data)
NEARBY(read_l1_16, uint4, data)
NEARBY(read_shared_4, unsigned, tile)
NEARBY(read_shared_8, uint2, tile)
NEARBY(read_shared_16, uint4, tile)

KERNEL read_once(const uint4* data, unsigned* out) {
    if (fold(data[THREAD]) + fold(data[THREAD + THREADS]) == 12345) *out = 1;
}

KERNEL write_once(uint4* to) { to[THREAD] = to[THREAD + THREADS] = make_uint4(1, 2, 3, 4); }

KERNEL copy_word(const unsigned* from, unsigned* to) { to[THREAD] = from[THREAD]; }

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
