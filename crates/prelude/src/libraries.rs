//! NVIDIA's libraries on buffers. On a GPU they are NVIDIA's own, and the simulator computes the same results.

use crate::error::attempt;
use crate::launch::Extent;
use crate::number::{Integer, Number};
use crate::{CudaError, DeviceBuffer, DeviceCopy, bf16, connection, double2, f16, float2};
use warpbook_model::Failure;
use warpbook_model::command::{Command, StreamId};
use warpbook_model::routine::{Distribution, Math, Operand, Routine};

fn submit(name: &str, math: Math, operands: Vec<Operand>) -> Result<(), Failure> {
    let routine = Routine { name: name.into(), math, operands };
    connection::with(|device| device.submit(StreamId::DEFAULT, Command::Routine(routine.into())))
}

fn side(length: i128, name: &str) -> Result<u64, Failure> {
    match i32::try_from(length) {
        Ok(length @ 0..) => Ok(length as u64),
        _ => Err(Failure::invalid_value(format!("{name} cannot be {length}"))),
    }
}

/// A buffer that holds `batch` items of this shape, and nothing else.
fn operand<S: Number, T: DeviceCopy>(
    name: &str,
    buffer: &DeviceBuffer<T>,
    shape: [u64; 3],
    batch: u64,
) -> Result<Operand, Failure> {
    let item = Operand::dense(name, buffer.live_address()?, S::SCALAR, shape);
    let (each, len) = (item.elements(), buffer.len());
    if each.checked_mul(batch) != Some(len as u64) {
        let needed = u128::from(each) * u128::from(batch);
        return Err(Failure::invalid_value(format!(
            "`{name}` has {len} elements, and these sizes need {needed}"
        )));
    }
    Ok(Operand { is_complex: T::SIZE == 2 * S::SIZE, ..item }.repeated(batch, each as i64))
}

#[diagnostic::on_unimplemented(message = "this library takes `f32` or `f64`, and not `{Self}`")]
pub trait Real: Number {}
impl Real for f32 {}
impl Real for f64 {}

/// Matrix products.
pub mod cublas {
    use super::*;

    #[diagnostic::on_unimplemented(
        message = "cuBLAS cannot multiply matrices of `{Self}` into one of `{Product}`",
        note = "it takes `f32`, `f64`, `f16` or `bf16`. The product has the same type, or `f32` for the last two"
    )]
    pub trait Factor<Product>: Number {}
    impl Factor<f32> for f32 {}
    impl Factor<f64> for f64 {}
    impl Factor<f16> for f16 {}
    impl Factor<f32> for f16 {}
    impl Factor<bf16> for bf16 {}
    impl Factor<f32> for bf16 {}

    /// Sets `c` to `a` times `b`. All are row-major: `a` is `m` × `k`, `b` is `k` × `n`, and `c` is `m` × `n`.
    #[track_caller]
    pub fn matmul<T: Factor<P>, P: Number>(
        m: impl Integer,
        n: impl Integer,
        k: impl Integer,
        a: &DeviceBuffer<T>,
        b: &DeviceBuffer<T>,
        c: &mut DeviceBuffer<P>,
    ) -> Result<(), CudaError> {
        attempt(|| {
            let (m, n, k) = (side(m.to_i128(), "`m`")?, side(n.to_i128(), "`n`")?, side(k.to_i128(), "`k`")?);
            let operands = vec![
                operand::<T, T>("a", a, [1, m, k], 1)?,
                operand::<T, T>("b", b, [1, k, n], 1)?,
                operand::<P, P>("c", c, [1, m, n], 1)?.output(),
            ];
            submit("cublas::matmul", Math::Product { alpha: 1.0, beta: 0.0, uses_tf32: false }, operands)
        })
    }
}

/// Random numbers, made on the device. A seed gives the same ones on a GPU and on the simulator.
pub mod curand {
    use super::*;

    fn fill<T: Real>(
        name: &str,
        to: &DeviceBuffer<T>,
        seed: u64,
        distribution: Distribution,
    ) -> Result<(), Failure> {
        let output = operand::<T, T>("buffer", to, [1, 1, to.len() as u64], 1)?.output();
        submit(name, Math::Random { seed, distribution }, vec![output])
    }

    /// Fills the buffer with numbers above 0 and up to 1.
    #[track_caller]
    pub fn uniform<T: Real>(buffer: &mut DeviceBuffer<T>, seed: u64) -> Result<(), CudaError> {
        attempt(|| fill("curand::uniform", buffer, seed, Distribution::Uniform))
    }

    /// Fills a buffer of an even length with normally distributed numbers.
    #[track_caller]
    pub fn normal<T: Real>(
        buffer: &mut DeviceBuffer<T>,
        mean: impl Number,
        deviation: impl Number,
        seed: u64,
    ) -> Result<(), CudaError> {
        let distribution = Distribution::Normal { mean: mean.to_f64(), deviation: deviation.to_f64() };
        attempt(|| match buffer.len() {
            len if len % 2 == 0 => fill("curand::normal", buffer, seed, distribution),
            len => Err(Failure::invalid_value(format!(
                "cuRAND makes normal numbers in pairs, so the buffer's length must be even, and it is {len}"
            ))),
        })
    }
}

/// Fourier transforms. A size is a length, `(width, height)` or `(width, height, depth)`, and a buffer that holds
/// several signals of that size is a batch.
pub mod cufft {
    use super::*;

    #[diagnostic::on_unimplemented(
        message = "cuFFT has no signals of `{Self}` with a spectrum of `{Spectrum}`",
        note = "a signal of `f32` or `float2` has a spectrum of `float2`, and one of `f64` or `double2` of `double2`"
    )]
    pub trait Signal<Spectrum>: DeviceCopy {
        type Part: Real;
    }

    macro_rules! signals {
        ($($signal:ty, $spectrum:ty, $part:ty;)*) => {$(
            impl Signal<$spectrum> for $signal {
                type Part = $part;
            }
        )*};
    }

    signals! { f32, float2, f32; float2, float2, f32; f64, double2, f64; double2, double2, f64; }

    fn operands<T: Signal<S>, S: DeviceCopy>(
        size: [i128; 3],
        signal: &DeviceBuffer<T>,
        spectrum: &DeviceBuffer<S>,
    ) -> Result<[Operand; 2], Failure> {
        let [width, height, depth] = size.map(|length| side(length, "a side of a transform"));
        let (width, height, depth) = (width?, height?, depth?);
        let each = (width * height).saturating_mul(depth);
        if each == 0 {
            return Err(Failure::invalid_value("a side of a transform cannot be 0"));
        }
        let (batch, kept) =
            ((signal.len() as u64).div_ceil(each), if T::SIZE == S::SIZE { width } else { width / 2 + 1 });
        Ok([
            operand::<T::Part, T>("signal", signal, [depth, height, width], batch)?,
            operand::<T::Part, S>("spectrum", spectrum, [depth, height, kept], batch)?,
        ])
    }

    /// The spectrum of a real signal keeps `width / 2 + 1` elements of each row, as the rest mirror those.
    #[track_caller]
    pub fn forward<T: Signal<S>, S: DeviceCopy>(
        size: impl Extent,
        signal: &DeviceBuffer<T>,
        spectrum: &mut DeviceBuffer<S>,
    ) -> Result<(), CudaError> {
        attempt(|| {
            let [signal, spectrum] = operands(size.padded_with(1), signal, spectrum)?;
            submit("cufft::forward", Math::Transform { is_inverse: false }, vec![signal, spectrum.output()])
        })
    }

    /// Gives the signal back, multiplied by the number of its elements, as cuFFT does.
    #[track_caller]
    pub fn inverse<T: Signal<S>, S: DeviceCopy>(
        size: impl Extent,
        spectrum: &DeviceBuffer<S>,
        signal: &mut DeviceBuffer<T>,
    ) -> Result<(), CudaError> {
        // On its way to a real signal, cuFFT overwrites its input.
        let mut copy = (T::SIZE != S::SIZE).then(|| DeviceBuffer::uninit(spectrum.len())).transpose()?;
        copy.iter_mut().try_for_each(|copy| copy.copy_from_buffer(spectrum))?;
        attempt(|| {
            let [signal, spectrum] =
                operands(size.padded_with(1), signal, copy.as_ref().unwrap_or(spectrum))?;
            submit("cufft::inverse", Math::Transform { is_inverse: true }, vec![spectrum, signal.output()])
        })
    }
}
