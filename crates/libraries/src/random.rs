//! cuRAND's host generators, which need no GPU and give the numbers that one does.

use crate::Result;
use libloading::Library;
use std::ffi::c_void;
use std::path::Path;
use std::sync::OnceLock;
use warpbook_model::DeviceError;
use warpbook_model::routine::Distribution;

type Handle = *mut c_void;

/// Calls a function of the library with these arguments, each given with its type in curand.h.
macro_rules! call {
    ($library:expr, $name:expr $(, $argument:expr => $type:ty)*) => {{
        let name: &str = $name;
        // SAFETY: the function has this type, the generator is alive, and each output has room for its count.
        let status = unsafe {
            $library.get::<unsafe extern "C" fn($($type),*) -> u32>(name).map(|function| function($($argument),*))
        };
        match status {
            Ok(0) => Ok(()),
            Ok(status) => Err(DeviceError::Library(name.into(), status)),
            Err(_) => Err(DeviceError::NoLibrary("cuRAND".into())),
        }
    }};
}

#[derive(Clone, Copy)]
pub enum Setting {
    Seed(u64),
    Offset(u64),
    Ordering(u32),
    Dimensions(u32),
}

pub struct Generator {
    library: &'static Library,
    handle: Handle,
}

impl Generator {
    /// `CURAND_RNG_PSEUDO_DEFAULT`.
    pub const DEFAULT: u32 = 100;

    /// `kind` is a `curandRngType`. The library is loaded from `folder`, the first time.
    pub fn new(folder: Option<&Path>, kind: u32) -> Result<Self> {
        static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
        // SAFETY: loading NVIDIA's library has no preconditions.
        let library = LIBRARY.get_or_init(|| unsafe { Library::new(folder?.join("libcurand.so.10")).ok() });
        let library = library.as_ref().ok_or_else(|| DeviceError::NoLibrary("cuRAND".into()))?;
        let mut handle = std::ptr::null_mut();
        call!(library, "curandCreateGeneratorHost", &mut handle => *mut Handle, kind => u32)?;
        Ok(Self { library, handle })
    }

    pub fn set(&mut self, setting: Setting) -> Result<()> {
        let Self { library, handle } = *self;
        match setting {
            Setting::Seed(seed) => {
                call!(library, "curandSetPseudoRandomGeneratorSeed", handle => Handle, seed => u64)
            }
            Setting::Offset(offset) => {
                call!(library, "curandSetGeneratorOffset", handle => Handle, offset => u64)
            }
            Setting::Ordering(order) => {
                call!(library, "curandSetGeneratorOrdering", handle => Handle, order => u32)
            }
            Setting::Dimensions(count) => {
                call!(library, "curandSetQuasiRandomGeneratorDimensions", handle => Handle, count => u32)
            }
        }
    }

    /// The bytes of `count` numbers, which are of 64 bits if `is_wide`.
    pub fn generate(&mut self, distribution: Distribution, is_wide: bool, count: u64) -> Result<Vec<u8>> {
        let Self { library, handle } = *self;
        let (count, bytes) = (count as usize, count as usize * if is_wide { 8 } else { 4 });
        let mut words = vec![0u64; count];
        let to = words.as_mut_ptr();
        macro_rules! generate {
            ($name:expr $(, $argument:expr => $type:ty)*) => {
                call!(library, $name, handle => Handle, to => *mut u64, count => usize $(, $argument => $type)*)
            };
        }
        let shaped = |name: &str, mean: f64, deviation: f64| match is_wide {
            true => generate!(&format!("{name}Double"), mean => f64, deviation => f64),
            false => generate!(name, mean as f32 => f32, deviation as f32 => f32),
        };
        match distribution {
            Distribution::Bits => generate!("curandGenerate"),
            Distribution::LongBits => generate!("curandGenerateLongLong"),
            Distribution::Uniform if is_wide => generate!("curandGenerateUniformDouble"),
            Distribution::Uniform => generate!("curandGenerateUniform"),
            Distribution::Normal { mean, deviation } => shaped("curandGenerateNormal", mean, deviation),
            Distribution::LogNormal { mean, deviation } => shaped("curandGenerateLogNormal", mean, deviation),
            Distribution::Poisson { mean } => generate!("curandGeneratePoisson", mean => f64),
        }?;
        let mut all: Vec<u8> = words.into_iter().map(u64::to_ne_bytes).collect::<Vec<_>>().into_flattened();
        all.truncate(bytes);
        Ok(all)
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        // A failure only leaves the generator's memory in use.
        let _ = call!(self.library, "curandDestroyGenerator", self.handle => Handle);
    }
}
