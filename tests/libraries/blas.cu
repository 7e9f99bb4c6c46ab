// Every routine of cuBLAS that the simulator has.
#include "arrays.h"
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

cublasHandle_t handle;

// The routine for `T`, and its name.
#define OF(single, wide) std::get<sizeof(T) / 8>(std::make_pair(single, wide))
#define BLAS(name) OF(cublasS##name, cublasD##name)
#define NAME(name) (std::string(sizeof(T) == 8 ? "D" : "S") + #name)

cublasOperation_t any_operation() { return (cublasOperation_t)pick(0, 2); }
int any_increment() { return pick(0, 2) ? pick(1, 3) : -pick(1, 2); }

template <class T> struct Matrix : Array<T> {
    int ld;
    Matrix(int rows, int columns, int padding, int count = 1, float unit = 0.125f)
        : Array<T>((rows + padding) * columns * count, 0, unit), ld(rows + padding) {}
};

template <class T> void level_1() {
    int n = pick(1, 37), incx = any_increment(), incy = any_increment(), forward = pick(1, 3);
    Array<T> x(3 * n), y(3 * n);
    T alpha = pick(-4, 4) / 2.0, cosine = 0.6, sine = 0.8;
    std::vector<T> result(1);
    std::vector<int> index(1);
    show(NAME(iamax), OF(cublasIsamax, cublasIdamax)(handle, n, x, forward, &index[0]), index);
    show(NAME(iamin), OF(cublasIsamin, cublasIdamin)(handle, n, x, forward, &index[0]), index);
    show(NAME(asum), BLAS(asum)(handle, n, x, forward, &result[0]), result);
    show(NAME(nrm2), BLAS(nrm2)(handle, n, x, forward, &result[0]), result);
    show(NAME(dot), BLAS(dot)(handle, n, x, incx, y, incy, &result[0]), result);
    show(NAME(axpy), BLAS(axpy)(handle, n, &alpha, x, incx, y, incy), y);
    show(NAME(swap), BLAS(swap)(handle, n, x, incx, y, incy), x, y);
    show(NAME(rot), BLAS(rot)(handle, n, x, incx, y, incy, &cosine, &sine), x, y);
    show(NAME(scal), BLAS(scal)(handle, n, &alpha, x, forward), x);
    show(NAME(copy), BLAS(copy)(handle, n, y, incy, x, incx), x);

    Array<T> factor(1), on_device(1);
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    show(NAME(axpy) + "_device_mode", BLAS(axpy)(handle, n, factor, x, 1, y, 1), y);
    show(NAME(dot) + "_device_mode", BLAS(dot)(handle, n, y, 1, y, 1, on_device), on_device);
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST);
}

template <class T> void level_2() {
    int m = pick(1, 19), n = pick(1, 19), incx = any_increment(), incy = any_increment(), ld = n + pick(0, 3);
    Matrix<T> a(m, n, pick(0, 3));
    Array<T> x(60), y(60), square(ld * n, ld + 1, 1 / 32.0f);
    T alpha = pick(-4, 4) / 2.0, beta = pick(-1, 2);
    auto trans = any_operation();
    auto uplo = (cublasFillMode_t)pick(0, 1);
    auto diag = (cublasDiagType_t)pick(0, 1);
    show(NAME(gemv), BLAS(gemv)(handle, trans, m, n, &alpha, a, a.ld, x, incx, &beta, y, incy), y);
    show(NAME(ger), BLAS(ger)(handle, m, n, &alpha, x, incx, y, incy, a, a.ld), a);
    show(NAME(symv), BLAS(symv)(handle, uplo, n, &alpha, square, ld, x, incx, &beta, y, incy), y);
    show(NAME(trmv), BLAS(trmv)(handle, uplo, trans, diag, n, square, ld, x, incx), x);
    show(NAME(trsv), BLAS(trsv)(handle, uplo, trans, diag, n, square, ld, y, incy), y);
    show(NAME(syr), BLAS(syr)(handle, uplo, n, &alpha, x, incx, square, ld), square);
}

// The addresses of a batch's items, on the device.
template <class T> struct Pointers : Array<unsigned long long> {
    Pointers(const Array<T>& batch, int count) : Array(count, 0, 0) {
        std::vector<T*> items;
        for (int i = count - 1; i >= 0; i--) items.push_back(batch.device + batch.count / count * i);
        cudaMemcpy(device, items.data(), count * sizeof(T*), cudaMemcpyHostToDevice);
    }
    T** items() const { return (T**)device; }
};

// The operands of a batch of products.
template <class T, class Result = T> struct Product {
    int m = pick(1, 21), n = pick(1, 21), k = pick(1, 21), count = pick(1, 3);
    cublasOperation_t ta = any_operation(), tb = any_operation();
    Matrix<T> a{ta ? k : m, ta ? m : k, pick(0, 3), count}, b{tb ? n : k, tb ? k : n, pick(0, 3), count};
    Matrix<Result> c{m, n, pick(0, 3), count};
    long long stride_a = a.count / count, stride_b = b.count / count, stride_c = c.count / count;
    Pointers<T> as{a, count}, bs{b, count};
    Pointers<Result> cs{c, count};
};

#define SHAPE handle, p.ta, p.tb, p.m, p.n, p.k, &alpha
template <class T, class One, class Listed, class Strided> void products(std::string name, One one, Listed listed, Strided strided) {
    Product<T> p;
    T alpha = pick(-2, 2) / 2.0f, beta = (float)pick(-1, 1);
    show(name, one(SHAPE, p.a, p.a.ld, p.b, p.b.ld, &beta, p.c, p.c.ld), p.c);
    show(name + "Batched", listed(SHAPE, p.as.items(), p.a.ld, p.bs.items(), p.b.ld, &beta, p.cs.items(), p.c.ld, p.count), p.c);
    show(name + "StridedBatched",
         strided(SHAPE, p.a, p.a.ld, p.stride_a, p.b, p.b.ld, p.stride_b, &beta, p.c, p.c.ld, p.stride_c, p.count), p.c);
}

template <class T, class Result> void mixed(std::string name, cudaDataType in, cudaDataType out) {
    Product<T, Result> p;
    float alpha = pick(-2, 2) / 2.0f, beta = pick(-1, 1);
    auto compute = CUBLAS_COMPUTE_32F;
    auto any = CUBLAS_GEMM_DEFAULT;
    show("GemmEx" + name, cublasGemmEx(SHAPE, p.a, in, p.a.ld, p.b, in, p.b.ld, &beta, p.c, out, p.c.ld, compute, any), p.c);
    show("SgemmEx" + name, cublasSgemmEx(SHAPE, p.a, in, p.a.ld, p.b, in, p.b.ld, &beta, p.c, out, p.c.ld), p.c);
    show("GemmBatchedEx" + name, cublasGemmBatchedEx(SHAPE, (void**)p.as.device, in, p.a.ld, (void**)p.bs.device, in, p.b.ld,
         &beta, (void**)p.cs.device, out, p.c.ld, p.count, compute, any), p.c);
    show("GemmStridedBatchedEx" + name, cublasGemmStridedBatchedEx(SHAPE, p.a, in, p.a.ld, p.stride_a, p.b, in, p.b.ld,
         p.stride_b, &beta, p.c, out, p.c.ld, p.stride_c, p.count, compute, any), p.c);
}

template <class T> void level_3() {
    products<T>(NAME(gemm), BLAS(gemm), BLAS(gemmBatched), BLAS(gemmStridedBatched));
    int m = pick(1, 17), n = pick(1, 17);
    auto ta = any_operation(), tb = any_operation();
    auto side = (cublasSideMode_t)pick(0, 1);
    auto uplo = (cublasFillMode_t)pick(0, 1);
    auto diag = (cublasDiagType_t)pick(0, 1);
    int order = side == CUBLAS_SIDE_LEFT ? m : n, ld = order + pick(0, 3);
    Matrix<T> a(ta ? n : m, ta ? m : n, pick(0, 3)), b(tb ? n : m, tb ? m : n, pick(0, 3));
    Matrix<T> c(m, n, pick(0, 3)), d(m, n, pick(0, 3)), symmetric(m, m, pick(0, 3));
    Array<T> square(ld * order, ld + 1, 1 / 32.0f), x(60);
    T alpha = pick(-4, 4) / 2.0, beta = pick(-1, 2);
    show(NAME(geam), BLAS(geam)(handle, ta, tb, m, n, &alpha, a, a.ld, &beta, b, b.ld, c, c.ld), c);
    show(NAME(dgmm), BLAS(dgmm)(handle, side, m, n, d, d.ld, x, pick(1, 3), c, c.ld), c);
    show(NAME(symm), BLAS(symm)(handle, side, uplo, m, n, &alpha, square, ld, d, d.ld, &beta, c, c.ld), c);
    show(NAME(syrk), BLAS(syrk)(handle, uplo, ta, m, n, &alpha, a, a.ld, &beta, symmetric, symmetric.ld), symmetric);
    show(NAME(trmm), BLAS(trmm)(handle, side, uplo, ta, diag, m, n, &alpha, square, ld, d, d.ld, c, c.ld), c);
    show(NAME(trsm), BLAS(trsm)(handle, side, uplo, ta, diag, m, n, &alpha, square, ld, d, d.ld), d);

    // A diagonal that is large in the wrong places needs rows to be exchanged.
    Array<T> factors(25, 4), inverse(25);
    Array<int> pivots(5), info(1);
    Pointers<T> from(factors, 1), to(inverse, 1);
    show(NAME(getrfBatched), BLAS(getrfBatched)(handle, 5, from.items(), 5, pivots, info, 1), factors, pivots, info);
    show(NAME(getriBatched), BLAS(getriBatched)(handle, 5, from.items(), 5, pivots, to.items(), 5, info, 1), inverse, info);
}

void helpers() {
    std::vector<float> host(60);
    for (float& value : host) value = pick(1, 99);
    Array<float> a(60);
    show("SetVector", cublasSetVector(7, 4, &host[0], 3, a, 2), a);
    show("SetMatrix", cublasSetMatrix(3, 5, 4, &host[0], 4, a, 7), a);
    show("GetVector", cublasGetVector(9, 4, a, 5, &host[0], 2), host);
    show("GetMatrix", cublasGetMatrix(4, 3, 4, a, 9, &host[0], 11), host);
    cudaStream_t stream, given;
    cudaStreamCreate(&stream);
    show("SetMatrixAsync", cublasSetMatrixAsync(5, 5, 4, &host[0], 6, a, 8, stream), a);
    show("SetStream", cublasSetStream(handle, stream));
    cublasGetStream(handle, &given);
    show("GetStream", given == stream);
    cublasMath_t mode;
    show("SetMathMode", cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH));
    cublasGetMathMode(handle, &mode);
    show("GetMathMode", mode);
    products<float>("Sgemm_tf32", cublasSgemm, cublasSgemmBatched, cublasSgemmStridedBatched);
    show(cublasGetStatusName(CUBLAS_STATUS_INVALID_VALUE), 0);
    show(cublasGetStatusString(CUBLAS_STATUS_NOT_INITIALIZED), 0);
}

void bad_arguments() {
    Array<float> a(100), b(100), c(100);
    std::vector<float> result{5}, host(100);
    std::vector<int> index{5};
    float one = 1;
    auto N = CUBLAS_OP_N, T = CUBLAS_OP_T;
    show("no_handle", cublasSscal(nullptr, 4, &one, a, 1), a);
    show("negative_m", cublasSgemm(handle, N, N, -1, 3, 4, &one, a, 4, b, 4, &one, c, 4), c);
    show("small_lda", cublasSgemm(handle, N, N, 5, 3, 4, &one, a, 4, b, 4, &one, c, 5), c);
    show("small_ldb", cublasSgemm(handle, N, T, 5, 6, 4, &one, a, 5, b, 4, &one, c, 5), c);
    show("small_ldc", cublasSgemm(handle, N, N, 5, 3, 4, &one, a, 5, b, 4, &one, c, 3), c);
    show("no_operation", cublasSgemm(handle, (cublasOperation_t)9, N, 5, 3, 4, &one, a, 5, b, 4, &one, c, 5), c);
    show("no_rows", cublasSgemm(handle, N, N, 0, 3, 4, &one, a, 1, b, 4, &one, c, 1), c);
    show("no_depth", cublasSgemm(handle, N, N, 5, 3, 0, &one, a, 5, b, 1, &result[0], c, 5), c);
    show("negative_batch", cublasSgemmStridedBatched(handle, N, N, 2, 2, 2, &one, a, 2, 4, b, 2, 4, &one, c, 2, 4, -1), c);
    show("unlike_types", cublasGemmEx(handle, N, N, 2, 2, 2, &one, a, CUDA_R_16F, 2, b, CUDA_R_32F, 2, &one, c, CUDA_R_32F, 2,
         CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT), c);
    show("gemv_no_increment", cublasSgemv(handle, N, 4, 4, &one, a, 4, b, 0, &one, c, 1), c);
    show("gemv_small_lda", cublasSgemv(handle, T, 6, 4, &one, a, 4, b, 1, &one, c, 1), c);
    show("ger_negative_n", cublasSger(handle, 4, -4, &one, a, 1, b, 1, c, 4), c);
    show("geam_small_lda", cublasSgeam(handle, T, N, 3, 5, &one, a, 3, &one, b, 3, c, 3), c);
    show("axpy_negative_n", cublasSaxpy(handle, -4, &one, a, 1, c, 1), c);
    show("scal_negative_increment", cublasSscal(handle, 4, &result[0], c, -1), c);
    show("nrm2_of_nothing", cublasSnrm2(handle, 0, a, 1, &result[0]), result);
    show("iamax_negative_increment", cublasIsamax(handle, 4, a, -1, &index[0]), index);
    show("SetMatrix_small_lda", cublasSetMatrix(5, 2, 4, &host[0], 0, a, 5), a);
    show("SetVector_no_size", cublasSetVector(5, 0, &host[0], 1, a, 1), a);
    show("no_pointer_mode", cublasSetPointerMode(handle, (cublasPointerMode_t)7));
}

int main() {
    show("Create", cublasCreate(&handle));
    for (int round = 0; round < 8; round++) {
        level_1<float>(), level_2<float>(), level_3<float>();
        level_1<double>(), level_2<double>(), level_3<double>();
        products<__half>("Hgemm", cublasHgemm, cublasHgemmBatched, cublasHgemmStridedBatched);
        mixed<__half, float>("_half_float", CUDA_R_16F, CUDA_R_32F);
        mixed<__half, __half>("_half_half", CUDA_R_16F, CUDA_R_16F);
        mixed<__nv_bfloat16, float>("_bf16_float", CUDA_R_16BF, CUDA_R_32F);
        mixed<__nv_bfloat16, __nv_bfloat16>("_bf16_bf16", CUDA_R_16BF, CUDA_R_16BF);
    }
    helpers();
    bad_arguments();
    show("Destroy", cublasDestroy(handle));
}
