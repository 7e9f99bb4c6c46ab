//! The rows of cuBLAS, cuFFT and cuRAND, and those through which the stub makes the driver API.
//!
//! One row of cuBLAS serves each precision, as the letter in the function's name gives the type of its elements.

use super::Flag::*;
use super::*;
use crate::channel::Stop;
use crate::simulated::{BlasMode, Layout};
use warpbook_libraries::Setting;
use warpbook_model::Scalar;
use warpbook_model::routine::{Distribution::*, Reduction::*};

type P<T> = Pointer<T>;
type Handle = u64;

/// As `calls!`, with several names for a row.
macro_rules! alike {
    ($handler:ident $target:tt: { $($($name:ident)|+ ($($parameters:tt)*) => $action:expr;)* }) => {
        alike!(@rows $handler $target: $($($name)+: ($($parameters)*) => $action;)*)
    };
    (@rows $handler:ident $target:tt: $($($name:ident)+: $parameters:tt => $action:expr;)*) => {
        calls!($handler $target: { $($($name $parameters => $action;)+)* })
    };
}

pub const BLAS_ROUTINES: &[Signature] = alike!(Blas(c): {
    cublasIsamax_v2 | cublasIdamax_v2 (handle: Handle, n: i32, x: Address, incx: i32, result: Address) =>
        c.reduce(Largest, n, (x, incx), result);
    cublasIsamin_v2 | cublasIdamin_v2 (handle: Handle, n: i32, x: Address, incx: i32, result: Address) =>
        c.reduce(Smallest, n, (x, incx), result);
    cublasSasum_v2 | cublasDasum_v2 (handle: Handle, n: i32, x: Address, incx: i32, result: Address) =>
        c.reduce(SumOfMagnitudes, n, (x, incx), result);
    cublasSnrm2_v2 | cublasDnrm2_v2 (handle: Handle, n: i32, x: Address, incx: i32, result: Address) =>
        c.reduce(Norm, n, (x, incx), result);
    cublasSdot_v2 | cublasDdot_v2 (handle: Handle, n: i32, x: Address, incx: i32, y: Address, incy: i32,
            result: Address) =>
        c.dot(n, (x, incx), (y, incy), result);
    cublasSaxpy_v2 | cublasDaxpy_v2 (handle: Handle, n: i32, alpha: Address, x: Address, incx: i32, y: Address,
            incy: i32) =>
        c.axpy(n, alpha, (x, incx), (y, incy));
    cublasSscal_v2 | cublasDscal_v2 (handle: Handle, n: i32, alpha: Address, x: Address, incx: i32) =>
        c.scal(n, alpha, (x, incx));
    cublasScopy_v2 | cublasDcopy_v2 (handle: Handle, n: i32, x: Address, incx: i32, y: Address, incy: i32) =>
        Ok(c.copy(n, (x, incx), (y, incy)));
    cublasSswap_v2 | cublasDswap_v2 (handle: Handle, n: i32, x: Address, incx: i32, y: Address, incy: i32) =>
        Ok(c.swap(n, (x, incx), (y, incy)));
    cublasSrot_v2 | cublasDrot_v2 (handle: Handle, n: i32, x: Address, incx: i32, y: Address, incy: i32,
            cosine: Address, sine: Address) =>
        c.rot(n, (x, incx), (y, incy), [cosine, sine]);

    cublasSgemv_v2 | cublasDgemv_v2 (handle: Handle, trans: u32, m: i32, n: i32, alpha: Address, a: Address, lda: i32,
            x: Address, incx: i32, beta: Address, y: Address, incy: i32) =>
        c.gemv(trans, [m, n], [alpha, beta], (a, lda), (x, incx), (y, incy));
    cublasSger_v2 | cublasDger_v2 (handle: Handle, m: i32, n: i32, alpha: Address, x: Address, incx: i32, y: Address,
            incy: i32, a: Address, lda: i32) =>
        c.ger([m, n], alpha, (x, incx), (y, incy), (a, lda));
    cublasSsymv_v2 | cublasDsymv_v2 (handle: Handle, uplo: u32, n: i32, alpha: Address, a: Address, lda: i32,
            x: Address, incx: i32, beta: Address, y: Address, incy: i32) =>
        c.symv(uplo, n, [alpha, beta], (a, lda), (x, incx), (y, incy));
    cublasSsyr_v2 | cublasDsyr_v2 (handle: Handle, uplo: u32, n: i32, alpha: Address, x: Address, incx: i32,
            a: Address, lda: i32) =>
        c.syr(uplo, n, alpha, (x, incx), (a, lda));
    cublasStrmv_v2 | cublasDtrmv_v2 (handle: Handle, uplo: u32, trans: u32, diag: u32, n: i32, a: Address, lda: i32,
            x: Address, incx: i32) =>
        c.trmv([uplo, trans, diag], n, (a, lda), (x, incx));
    cublasStrsv_v2 | cublasDtrsv_v2 (handle: Handle, uplo: u32, trans: u32, diag: u32, n: i32, a: Address, lda: i32,
            x: Address, incx: i32) =>
        c.trsv([uplo, trans, diag], n, (a, lda), (x, incx));

    cublasSgemm_v2 | cublasDgemm_v2 | cublasHgemm (handle: Handle, transa: u32, transb: u32, m: i32, n: i32, k: i32,
            alpha: Address, a: Address, lda: i32, b: Address, ldb: i32, beta: Address, to: Address, ldc: i32) =>
        c.gemm([transa, transb], [m, n, k], [alpha, beta], [(a, lda), (b, ldb), (to, ldc)]);
    cublasSgemmBatched | cublasDgemmBatched | cublasHgemmBatched (handle: Handle, transa: u32, transb: u32, m: i32,
            n: i32, k: i32, alpha: Address, a: Address, lda: i32, b: Address, ldb: i32, beta: Address, to: Address,
            ldc: i32, count: i32) =>
        c.gemm([transa, transb], [m, n, k], [alpha, beta], [(a, lda), (b, ldb), (to, ldc)])
            .and_then(|one| c.listed(one, count));
    cublasSgemmStridedBatched | cublasDgemmStridedBatched | cublasHgemmStridedBatched (handle: Handle, transa: u32,
            transb: u32, m: i32, n: i32, k: i32, alpha: Address, a: Address, lda: i32, stride_a: i64, b: Address,
            ldb: i32, stride_b: i64, beta: Address, to: Address, ldc: i32, stride_c: i64, count: i32) =>
        c.gemm([transa, transb], [m, n, k], [alpha, beta], [(a, lda), (b, ldb), (to, ldc)])
            .and_then(|one| c.strided(one, [stride_a, stride_b, stride_c], count));
    cublasSgemmEx (handle: Handle, transa: u32, transb: u32, m: i32, n: i32, k: i32, alpha: Address, a: Address,
            a_type: u32, lda: i32, b: Address, b_type: u32, ldb: i32, beta: Address, to: Address, c_type: u32,
            ldc: i32) =>
        c.with_types([a_type, b_type, c_type], None)?
            .gemm([transa, transb], [m, n, k], [alpha, beta], [(a, lda), (b, ldb), (to, ldc)]);
    cublasGemmEx (handle: Handle, transa: u32, transb: u32, m: i32, n: i32, k: i32, alpha: Address, a: Address,
            a_type: u32, lda: i32, b: Address, b_type: u32, ldb: i32, beta: Address, to: Address, c_type: u32,
            ldc: i32, compute: u32, algorithm: i32) =>
        c.with_types([a_type, b_type, c_type], Some(compute))?
            .gemm([transa, transb], [m, n, k], [alpha, beta], [(a, lda), (b, ldb), (to, ldc)]);
    cublasGemmBatchedEx (handle: Handle, transa: u32, transb: u32, m: i32, n: i32, k: i32, alpha: Address, a: Address,
            a_type: u32, lda: i32, b: Address, b_type: u32, ldb: i32, beta: Address, to: Address, c_type: u32,
            ldc: i32, count: i32, compute: u32, algorithm: i32) =>
        c.with_types([a_type, b_type, c_type], Some(compute))?
            .gemm([transa, transb], [m, n, k], [alpha, beta], [(a, lda), (b, ldb), (to, ldc)])
            .and_then(|one| c.listed(one, count));
    cublasGemmStridedBatchedEx (handle: Handle, transa: u32, transb: u32, m: i32, n: i32, k: i32, alpha: Address,
            a: Address, a_type: u32, lda: i32, stride_a: i64, b: Address, b_type: u32, ldb: i32, stride_b: i64,
            beta: Address, to: Address, c_type: u32, ldc: i32, stride_c: i64, count: i32, compute: u32,
            algorithm: i32) =>
        c.with_types([a_type, b_type, c_type], Some(compute))?
            .gemm([transa, transb], [m, n, k], [alpha, beta], [(a, lda), (b, ldb), (to, ldc)])
            .and_then(|one| c.strided(one, [stride_a, stride_b, stride_c], count));
    cublasSgeam | cublasDgeam (handle: Handle, transa: u32, transb: u32, m: i32, n: i32, alpha: Address, a: Address,
            lda: i32, beta: Address, b: Address, ldb: i32, to: Address, ldc: i32) =>
        c.geam([transa, transb], [m, n], [alpha, beta], [(a, lda), (b, ldb), (to, ldc)]);
    cublasSdgmm | cublasDdgmm (handle: Handle, side: u32, m: i32, n: i32, a: Address, lda: i32, x: Address, incx: i32,
            to: Address, ldc: i32) =>
        c.dgmm(side, [m, n], (a, lda), (x, incx), (to, ldc));
    cublasSsymm_v2 | cublasDsymm_v2 (handle: Handle, side: u32, uplo: u32, m: i32, n: i32, alpha: Address, a: Address,
            lda: i32, b: Address, ldb: i32, beta: Address, to: Address, ldc: i32) =>
        c.symm([side, uplo], [m, n], [alpha, beta], [(a, lda), (b, ldb), (to, ldc)]);
    cublasSsyrk_v2 | cublasDsyrk_v2 (handle: Handle, uplo: u32, trans: u32, n: i32, k: i32, alpha: Address, a: Address,
            lda: i32, beta: Address, to: Address, ldc: i32) =>
        c.syrk([uplo, trans], [n, k], [alpha, beta], (a, lda), (to, ldc));
    cublasStrmm_v2 | cublasDtrmm_v2 (handle: Handle, side: u32, uplo: u32, trans: u32, diag: u32, m: i32, n: i32,
            alpha: Address, a: Address, lda: i32, b: Address, ldb: i32, to: Address, ldc: i32) =>
        c.trmm(side, [uplo, trans, diag], [m, n], alpha, [(a, lda), (b, ldb), (to, ldc)]);
    cublasStrsm_v2 | cublasDtrsm_v2 (handle: Handle, side: u32, uplo: u32, trans: u32, diag: u32, m: i32, n: i32,
            alpha: Address, a: Address, lda: i32, b: Address, ldb: i32) =>
        c.trsm(side, [uplo, trans, diag], [m, n], alpha, (a, lda), (b, ldb));
    cublasSgetrfBatched | cublasDgetrfBatched (handle: Handle, n: i32, a: Address, lda: i32, pivots: Address,
            info: Address, count: i32) =>
        c.getrf(n, (a, lda), pivots, info, count);
    cublasSgetriBatched | cublasDgetriBatched (handle: Handle, n: i32, a: Address, lda: i32, pivots: Address,
            to: Address, ldc: i32, info: Address, count: i32) =>
        c.getri(n, [(a, lda), (to, ldc)], pivots, info, count);
});

pub const BLAS_HELPERS: &[Signature] = calls!(Other(rt, c = rt.channel()): {
    cublasCreate_v2(result: P<Handle>) => c.give(result, rt.create_blas());
    cublasDestroy_v2(handle: Handle) => rt.destroy_blas(handle);
    cublasSetStream_v2(handle: Handle, stream: Stream) => rt.blas(handle).map(|blas| blas.stream = stream);
    cublasGetStream_v2(handle: Handle, result: P<Stream>) => c.give(result, rt.blas(handle)?.stream);
    cublasSetPointerMode_v2(handle: Handle, mode: u32) => rt.set_blas_option(handle, BlasMode::Pointer, mode);
    cublasGetPointerMode_v2(handle: Handle, result: P<u32>) =>
        c.give(result, rt.blas(handle)?.option(BlasMode::Pointer));
    cublasSetMathMode(handle: Handle, mode: u32) => rt.set_blas_option(handle, BlasMode::Math, mode);
    cublasGetMathMode(handle: Handle, result: P<u32>) => c.give(result, rt.blas(handle)?.option(BlasMode::Math));
    cublasSetAtomicsMode(handle: Handle, mode: u32) => rt.set_blas_option(handle, BlasMode::Atomics, mode);
    cublasGetAtomicsMode(handle: Handle, result: P<u32>) =>
        c.give(result, rt.blas(handle)?.option(BlasMode::Atomics));
    cublasSetWorkspace_v2(handle: Handle, workspace: Address, bytes: u64) => rt.blas(handle).map(drop);

    cublasSetVector(n: i32, size: i32, from: Address, from_step: i32, to: Address, to_step: i32) =>
        rt.copy_matrix([1, n, size], (to, to_step), (from, from_step), true, None);
    cublasGetVector(n: i32, size: i32, from: Address, from_step: i32, to: Address, to_step: i32) =>
        rt.copy_matrix([1, n, size], (to, to_step), (from, from_step), false, None);
    cublasSetVectorAsync(n: i32, size: i32, from: Address, from_step: i32, to: Address, to_step: i32, stream: Stream) =>
        rt.copy_matrix([1, n, size], (to, to_step), (from, from_step), true, Some(stream));
    cublasGetVectorAsync(n: i32, size: i32, from: Address, from_step: i32, to: Address, to_step: i32, stream: Stream) =>
        rt.copy_matrix([1, n, size], (to, to_step), (from, from_step), false, Some(stream));
    cublasSetMatrix(rows: i32, columns: i32, size: i32, from: Address, lda: i32, to: Address, ldb: i32) =>
        rt.copy_matrix([rows, columns, size], (to, ldb), (from, lda), true, None);
    cublasGetMatrix(rows: i32, columns: i32, size: i32, from: Address, lda: i32, to: Address, ldb: i32) =>
        rt.copy_matrix([rows, columns, size], (to, ldb), (from, lda), false, None);
    cublasSetMatrixAsync(rows: i32, columns: i32, size: i32, from: Address, lda: i32, to: Address, ldb: i32,
            stream: Stream) =>
        rt.copy_matrix([rows, columns, size], (to, ldb), (from, lda), true, Some(stream));
    cublasGetMatrixAsync(rows: i32, columns: i32, size: i32, from: Address, lda: i32, to: Address, ldb: i32,
            stream: Stream) =>
        rt.copy_matrix([rows, columns, size], (to, ldb), (from, lda), false, Some(stream));
});

pub const FFT: &[Signature] = alike!(Other(rt, c = rt.channel()): {
    cufftCreate(result: P<i32>) => c.give(result, rt.create_plan());
    cufftDestroy(plan: i32) => rt.destroy_plan(plan);
    cufftSetStream(plan: i32, stream: Stream) => rt.plan(plan).map(|plan| plan.stream = stream);
    cufftPlan1d(result: P<i32>, x: i32, kind: u32, batch: i32) => rt.give_plan(result, &[x], None, kind, batch);
    cufftPlan2d(result: P<i32>, x: i32, y: i32, kind: u32) => rt.give_plan(result, &[x, y], None, kind, 1);
    cufftPlan3d(result: P<i32>, x: i32, y: i32, z: i32, kind: u32) => rt.give_plan(result, &[x, y, z], None, kind, 1);
    cufftPlanMany(result: P<i32>, rank: i32, sides: P<i32>, from: P<i32>, from_step: i32, from_distance: i32,
            to: P<i32>, to_step: i32, to_distance: i32, kind: u32, batch: i32) => {
        let (sides, layouts) = Layout::read(rt, rank, sides, [(from, from_step, from_distance), (to, to_step, to_distance)])?;
        rt.give_plan(result, &sides, layouts, kind, batch)
    };
    cufftMakePlan1d(plan: i32, x: i32, kind: u32, batch: i32, work: P<u64>) =>
        rt.make_plan(plan, &[x], None, kind, batch).and_then(|()| c.give_if_wanted(work, 0));
    cufftMakePlan2d(plan: i32, x: i32, y: i32, kind: u32, work: P<u64>) =>
        rt.make_plan(plan, &[x, y], None, kind, 1).and_then(|()| c.give_if_wanted(work, 0));
    cufftMakePlan3d(plan: i32, x: i32, y: i32, z: i32, kind: u32, work: P<u64>) =>
        rt.make_plan(plan, &[x, y, z], None, kind, 1).and_then(|()| c.give_if_wanted(work, 0));
    cufftMakePlanMany(plan: i32, rank: i32, sides: P<i32>, from: P<i32>, from_step: i32, from_distance: i32,
            to: P<i32>, to_step: i32, to_distance: i32, kind: u32, batch: i32, work: P<u64>) => {
        let (sides, layouts) = Layout::read(rt, rank, sides, [(from, from_step, from_distance), (to, to_step, to_distance)])?;
        rt.make_plan(plan, &sides, layouts, kind, batch).and_then(|()| c.give_if_wanted(work, 0))
    };
    cufftXtMakePlanMany(plan: i32, rank: i32, sides: P<i64>, from: P<i64>, from_step: i64, from_distance: i64,
            from_type: u32, to: P<i64>, to_step: i64, to_distance: i64, to_type: u32, batch: i64, work: P<u64>,
            computed: u32) => {
        let (sides, layouts) = Layout::read(rt, rank, sides, [(from, from_step, from_distance), (to, to_step, to_distance)])?;
        let kind = Layout::kind_for(from_type, to_type)?;
        rt.make_plan(plan, &sides, layouts, kind, batch.try_into().unwrap_or(0)).and_then(|()| c.give_if_wanted(work, 0))
    };
    // The simulator needs no work area.
    cufftGetSize(plan: i32, work: P<u64>) => rt.plan(plan).and_then(|_| c.give(work, 0));
    cufftSetAutoAllocation(plan: i32, is_on: i32) => rt.plan(plan).map(drop);
    cufftSetWorkArea(plan: i32, area: Address) => rt.plan(plan).map(drop);
    cufftExecC2C | cufftExecZ2Z | cufftXtExec (plan: i32, from: Address, to: Address, direction: i32) =>
        rt.transform(plan, from, to, Some(direction));
    cufftExecR2C | cufftExecD2Z | cufftExecC2R | cufftExecZ2D (plan: i32, from: Address, to: Address) =>
        rt.transform(plan, from, to, None);
});

pub const RANDOM: &[Signature] = calls!(Other(rt, c = rt.channel()): {
    curandCreateGenerator(result: P<Handle>, kind: u32) => c.give(result, rt.create_generator(kind, false)?);
    curandCreateGeneratorHost(result: P<Handle>, kind: u32) => c.give(result, rt.create_generator(kind, true)?);
    curandDestroyGenerator(handle: Handle) => rt.destroy_generator(handle);
    curandSetStream(handle: Handle, stream: Stream) => rt.generator(handle).map(|it| it.stream = stream);
    curandGenerateSeeds(handle: Handle) => rt.generator(handle).map(drop);
    curandSetPseudoRandomGeneratorSeed(handle: Handle, seed: u64) => rt.set_generator(handle, Setting::Seed(seed));
    curandSetGeneratorOffset(handle: Handle, offset: u64) => rt.set_generator(handle, Setting::Offset(offset));
    curandSetGeneratorOrdering(handle: Handle, order: u32) => rt.set_generator(handle, Setting::Ordering(order));
    curandSetQuasiRandomGeneratorDimensions(handle: Handle, count: u32) =>
        rt.set_generator(handle, Setting::Dimensions(count));
    curandGenerate(handle: Handle, to: Address, n: u64) => rt.generate(handle, to, n, Scalar::U32, Bits);
    curandGenerateLongLong(handle: Handle, to: Address, n: u64) => rt.generate(handle, to, n, Scalar::U64, LongBits);
    curandGenerateUniform(handle: Handle, to: Address, n: u64) => rt.generate(handle, to, n, Scalar::F32, Uniform);
    curandGenerateUniformDouble(handle: Handle, to: Address, n: u64) => rt.generate(handle, to, n, Scalar::F64, Uniform);
    curandGenerateNormal(handle: Handle, to: Address, n: u64, mean: f32, deviation: f32) =>
        rt.generate(handle, to, n, Scalar::F32, Normal { mean: mean.into(), deviation: deviation.into() });
    curandGenerateNormalDouble(handle: Handle, to: Address, n: u64, mean: f64, deviation: f64) =>
        rt.generate(handle, to, n, Scalar::F64, Normal { mean, deviation });
    curandGenerateLogNormal(handle: Handle, to: Address, n: u64, mean: f32, deviation: f32) =>
        rt.generate(handle, to, n, Scalar::F32, LogNormal { mean: mean.into(), deviation: deviation.into() });
    curandGenerateLogNormalDouble(handle: Handle, to: Address, n: u64, mean: f64, deviation: f64) =>
        rt.generate(handle, to, n, Scalar::F64, LogNormal { mean, deviation });
    curandGeneratePoisson(handle: Handle, to: Address, n: u64, mean: f64) =>
        rt.generate(handle, to, n, Scalar::U32, Poisson { mean });
});

/// `stub/driver.cpp` makes the rest of the driver API from the runtime's calls.
pub const DRIVER: &[Signature] = calls!(Other(rt, c = rt.channel()): {
    refuse(code: u32, why: Bytes) [AfterFault] => crate::channel::fail(warpbook_model::ErrorCode(code), why.text());
    load_module(result: P<Handle>, image: Address, bytes: u64, debug_ptx: Address, debug_bytes: u64) =>
        c.give(result, rt.load_module(&c.read(image, bytes)?, c.read_text(debug_ptx, debug_bytes)?)?);
    find_function(result: P<Address>, module: Handle, name: Bytes) => c.give(result, rt.find_function(module, &name.text())?);
    find_variable(start: P<Address>, bytes: P<u64>, module: Handle, name: Bytes) => {
        let found = rt.find_variable(module, &name.text())?;
        c.give_if_wanted(start, found.0).and_then(|()| c.give_if_wanted(bytes, found.1))
    };
    fill_elements(fill: P<FillParameters>, is_asynchronous: u32, stream: Stream) =>
        rt.fill(c.take(fill)?.try_into()?, (is_asynchronous != 0).then_some(stream));
});
