//! The routines that cells ask for, on NVIDIA's own libraries. A cell's operands are dense and row-major.

use crate::driver::StreamHandle;
use cudarc::{cublas::sys as blas, cufft::sys as fft, curand::sys as rand};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::ptr::null_mut;
use warpbook_context::Result;
use warpbook_model::routine::{Distribution, Math, Operand, Routine};
use warpbook_model::{DeviceError, Scalar};

/// Past this many, the plans are made again. Each holds memory on the card.
const MOST_PLANS: usize = 16;

/// Calls a function of a library that has been loaded.
macro_rules! call {
    ($module:ident::$function:ident($($argument:expr),*)) => {
        // SAFETY: the handles are alive, each pointer to the host's memory outlives the call, and the rest is device memory.
        match unsafe { $module::$function($($argument),*) } as u32 {
            0 => Ok(()),
            status => Err(DeviceError::Library(stringify!($function).into(), status)),
        }
    };
}

/// The sides of a transform, its type, its batch and its stream.
type PlanKey = ([usize; 3], u32, usize, usize);

#[derive(Default)]
pub struct Libraries {
    folder: Option<PathBuf>,
    blas: Option<blas::cublasHandle_t>,
    plans: FxHashMap<PlanKey, fft::cufftHandle>,
    generator: Option<rand::curandGenerator_t>,
}

fn pointer<T>(operand: &Operand) -> *mut T {
    operand.starts[0].0 as *mut T
}

impl Libraries {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, ..Self::default() }
    }

    /// cudarc looks for a library by its name alone, which finds one that is loaded already.
    fn load(&self, title: &str, is_present: unsafe fn() -> bool) -> Result<()> {
        let start = format!("lib{}.so.", title.to_lowercase());
        let files = self.folder.iter().flat_map(std::fs::read_dir).flatten().flatten();
        let file = files.map(|file| file.path()).filter(|path| path.to_string_lossy().contains(&start)).min();
        // SAFETY: loading NVIDIA's libraries has no preconditions.
        unsafe {
            std::mem::forget(file.map(|path| libloading::Library::new(path)));
            if is_present() { Ok(()) } else { Err(DeviceError::NoLibrary(title.into())) }
        }
    }

    /// Only queues the work, once the library has been set up for it.
    pub fn run(&mut self, routine: &Routine, stream: &StreamHandle) -> Result<()> {
        match (&routine.math, &routine.operands[..]) {
            (Math::Product { .. }, [a, b, c]) => self.product(a, b, c, stream),
            (&Math::Transform { is_inverse }, [from, to]) => self.transform(from, to, is_inverse, stream),
            (&Math::Random { seed, distribution }, [to]) => self.random(to, seed, distribution, stream),
            _ => Err(DeviceError::NoLibrary(routine.name.clone())),
        }
    }

    fn product(&mut self, a: &Operand, b: &Operand, c: &Operand, stream: &StreamHandle) -> Result<()> {
        use blas::{cublasComputeType_t::*, cublasOperation_t::CUBLAS_OP_N, cudaDataType_t::*};
        let mut handle = self.blas.unwrap_or(null_mut());
        if self.blas.is_none() {
            self.load("cuBLAS", blas::is_culib_present)?;
            call!(blas::cublasCreate_v2(&mut handle))?;
            self.blas = Some(handle);
        }
        let data_type = |operand: &Operand| match operand.scalar {
            Scalar::F16 => CUDA_R_16F,
            Scalar::Bf16 => CUDA_R_16BF,
            Scalar::F32 => CUDA_R_32F,
            _ => CUDA_R_64F,
        };
        let (compute, one) = match c.scalar {
            Scalar::F64 => (CUBLAS_COMPUTE_64F, 1f64.to_bits()),
            _ => (CUBLAS_COMPUTE_32F, 1f32.to_bits().into()),
        };
        let ([_, m, k], n) = (a.shape().map(|side| side as i32), c.shape()[2] as i32);
        let [alpha, beta] = [&one, &0u64].map(|bits| std::ptr::from_ref(bits).cast());
        call!(blas::cublasSetStream_v2(handle, stream.raw().cast()))?;
        // A row-major matrix is its transpose in column-major order, and Cᵀ = Bᵀ Aᵀ.
        call!(blas::cublasGemmEx(
            handle,
            CUBLAS_OP_N,
            CUBLAS_OP_N,
            n,
            m,
            k,
            alpha,
            pointer(b),
            data_type(b),
            n,
            pointer(a),
            data_type(a),
            k.max(1),
            beta,
            pointer(c),
            data_type(c),
            n,
            compute,
            blas::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT
        ))
    }

    fn transform(
        &mut self,
        from: &Operand,
        to: &Operand,
        is_inverse: bool,
        stream: &StreamHandle,
    ) -> Result<()> {
        use fft::cufftType::*;
        let kind = match (from.is_complex, to.is_complex, from.scalar == Scalar::F64) {
            (true, true, false) => CUFFT_C2C,
            (false, _, false) => CUFFT_R2C,
            (true, false, false) => CUFFT_C2R,
            (true, true, true) => CUFFT_Z2Z,
            (false, _, true) => CUFFT_D2Z,
            (true, false, true) => CUFFT_Z2D,
        };
        let (sides, batch) = (from.shape().max(to.shape()), from.starts.len());
        if self.plans.is_empty() {
            self.load("cuFFT", fft::is_culib_present)?;
        }
        let key = (sides, kind as u32, batch, stream.raw().addr());
        if self.plans.len() == MOST_PLANS && !self.plans.contains_key(&key) {
            self.plans.drain().try_for_each(|(_, plan)| call!(fft::cufftDestroy(plan)))?;
        }
        let plan = match self.plans.entry(key) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => {
                let first = sides[..2].iter().take_while(|&&side| side == 1).count();
                let (mut sides, mut plan) =
                    (Vec::from_iter(sides[first..].iter().map(|&side| side as i32)), 0);
                let (rank, sides) = (sides.len() as i32, sides.as_mut_ptr());
                call!(fft::cufftPlanMany(
                    &mut plan,
                    rank,
                    sides,
                    null_mut(),
                    1,
                    0,
                    null_mut(),
                    1,
                    0,
                    kind,
                    batch as i32
                ))?;
                call!(fft::cufftSetStream(plan, stream.raw().cast()))?;
                *place.insert(plan)
            }
        };
        let direction = if is_inverse { 1 } else { -1 };
        match kind {
            CUFFT_C2C => call!(fft::cufftExecC2C(plan, pointer(from), pointer(to), direction)),
            CUFFT_R2C => call!(fft::cufftExecR2C(plan, pointer(from), pointer(to))),
            CUFFT_C2R => call!(fft::cufftExecC2R(plan, pointer(from), pointer(to))),
            CUFFT_Z2Z => call!(fft::cufftExecZ2Z(plan, pointer(from), pointer(to), direction)),
            CUFFT_D2Z => call!(fft::cufftExecD2Z(plan, pointer(from), pointer(to))),
            CUFFT_Z2D => call!(fft::cufftExecZ2D(plan, pointer(from), pointer(to))),
        }
    }

    fn random(
        &mut self,
        to: &Operand,
        seed: u64,
        distribution: Distribution,
        stream: &StreamHandle,
    ) -> Result<()> {
        let mut generator = self.generator.unwrap_or(null_mut());
        if self.generator.is_none() {
            self.load("cuRAND", rand::is_culib_present)?;
            call!(rand::curandCreateGenerator(
                &mut generator,
                rand::curandRngType::CURAND_RNG_PSEUDO_DEFAULT
            ))?;
            self.generator = Some(generator);
        }
        call!(rand::curandSetStream(generator, stream.raw().cast()))?;
        call!(rand::curandSetPseudoRandomGeneratorSeed(generator, seed))?;
        call!(rand::curandSetGeneratorOffset(generator, 0))?;
        let count = to.elements() as usize;
        match (distribution, to.scalar) {
            (Distribution::Normal { mean, deviation }, Scalar::F64) => {
                call!(rand::curandGenerateNormalDouble(generator, pointer(to), count, mean, deviation))
            }
            (Distribution::Normal { mean, deviation }, _) => {
                call!(rand::curandGenerateNormal(
                    generator,
                    pointer(to),
                    count,
                    mean as f32,
                    deviation as f32
                ))
            }
            (_, Scalar::F64) => call!(rand::curandGenerateUniformDouble(generator, pointer(to), count)),
            _ => call!(rand::curandGenerateUniform(generator, pointer(to), count)),
        }
    }
}
