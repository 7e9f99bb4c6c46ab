//! Reads the arguments of a cuBLAS routine, and refuses those that cuBLAS refuses. It serves both devices.
//!
//! The names are BLAS's own: a matrix comes with its leading dimension, and a vector with its increment.

mod routines;

use crate::calls::Address;
use crate::channel::{Result, Stop};
use warpbook_model::host_bug::ArgumentRule;
use warpbook_model::routine::{Axis, Math, Operand, Routine, Triangle};
use warpbook_model::{DeviceAddress, HostBug, Scalar};

/// The values of `cublasStatus_t`.
pub const NOT_INITIALIZED: u32 = 1;
pub const INVALID_VALUE: u32 = 7;
pub const MAPPING_ERROR: u32 = 11;
pub const EXECUTION_FAILED: u32 = 13;
const NOT_SUPPORTED: u32 = 15;

/// A pointer, with its leading dimension or its increment.
pub type Strided = (Address, i32);

/// What a routine's arguments point to, and has to be known before it runs.
pub trait Pointees {
    fn scalar(&mut self, name: &str, at: Address, scalar: Scalar) -> Result<f64>;
    /// Where the routine is to write a result of one number.
    fn result(&mut self, at: Address, scalar: Scalar) -> Result<DeviceAddress>;
    fn pointers(&mut self, name: &str, at: Address, count: u64) -> Result<Vec<DeviceAddress>>;
}

/// Stands in where the arguments are only to be checked.
pub struct Unread;

impl Pointees for Unread {
    fn scalar(&mut self, _: &str, _: Address, _: Scalar) -> Result<f64> {
        Ok(1.0)
    }

    fn result(&mut self, at: Address, _: Scalar) -> Result<DeviceAddress> {
        Ok(DeviceAddress(at))
    }

    fn pointers(&mut self, _: &str, _: Address, _: u64) -> Result<Vec<DeviceAddress>> {
        Ok(Vec::new())
    }
}

pub struct BlasCall<'a> {
    name: &'a str,
    pointees: &'a mut dyn Pointees,
    /// The type of `alpha` and `beta`, and of every operand but the matrices of an `Ex` product.
    scalar: Scalar,
    /// The types of the factors and of the product, in an `Ex` product.
    types: Option<[Scalar; 2]>,
    uses_tf32: bool,
}

/// The refusal of an argument, with the status that the library gives for it.
pub fn refusal(status: u32, name: &str, value: impl Into<i64>, rule: ArgumentRule) -> Stop {
    Stop::Status(status, Some(HostBug::BadArgument { name: name.into(), value: value.into(), rule }.into()))
}

/// Whether the value is not the first of an enumeration that has `count`.
fn choice(name: &str, value: u32, count: u32, enumeration: &str) -> Result<bool> {
    match value < count {
        true => Ok(value > 0),
        false => Err(refusal(INVALID_VALUE, name, value as i32, ArgumentRule::Among(enumeration.into()))),
    }
}

fn is_transposed(name: &str, value: u32) -> Result<bool> {
    choice(name, value, 3, "cublasOperation_t")
}

fn is_right(side: u32) -> Result<bool> {
    choice("side", side, 2, "cublasSideMode_t")
}

fn symmetric(uplo: u32) -> Result<Triangle> {
    let is_upper = choice("uplo", uplo, 2, "cublasFillMode_t")?;
    Ok(Triangle { is_upper, is_symmetric: true, has_unit_diagonal: false })
}

pub fn size(name: &str, value: i32) -> Result<u64> {
    u64::try_from(value).map_err(|_| refusal(INVALID_VALUE, name, value, ArgumentRule::AtLeast(0)))
}

/// A `cudaDataType`.
fn data_type(number: u32) -> Result<Scalar> {
    Ok(match number {
        0 => Scalar::F32,
        1 => Scalar::F64,
        2 => Scalar::F16,
        3 => Scalar::I8,
        10 => Scalar::I32,
        14 => Scalar::Bf16,
        4..=7 => return Err(Stop::Unsupported("a product of complex matrices".into())),
        _ => return Err(Stop::Status(NOT_SUPPORTED, None)),
    })
}

impl<'a> BlasCall<'a> {
    pub fn new(function: &'a str, pointees: &'a mut dyn Pointees, uses_tf32: bool) -> Self {
        let letter = function.trim_start_matches("cublas").trim_start_matches('I').chars().next();
        let scalar = match letter {
            Some('D' | 'd') => Scalar::F64,
            Some('H') => Scalar::F16,
            _ => Scalar::F32,
        };
        Self { name: function, pointees, scalar, types: None, uses_tf32 }
    }

    /// Takes the `cudaDataType`s of an `Ex` product, and its `cublasComputeType_t` if it has one.
    pub fn with_types(&mut self, types: [u32; 3], compute: Option<u32>) -> Result<&mut Self> {
        use Scalar::*;
        let [a, b, c] = types.map(data_type);
        let (a, b, c) = (a?, b?, c?);
        // C programs may still give a `cudaDataType`, as they did before CUDA 11.
        self.scalar = match compute.unwrap_or(68) {
            2 | 64 | 65 => F16,
            0 | 68 | 69 | 74 | 75 | 77 => F32,
            1 | 70 | 71 => F64,
            10 | 72 | 73 => I32,
            _ => return Err(Stop::Status(NOT_SUPPORTED, None)),
        };
        let is_offered = matches!(
            (self.scalar, a, c),
            (F16, F16, F16)
                | (F32, F16, F16)
                | (F32, Bf16, Bf16)
                | (F32, F16 | Bf16 | I8 | F32, F32)
                | (F64, F64, F64)
                | (I32, I8, I32)
        );
        self.uses_tf32 |= matches!(compute, Some(74 | 75 | 77));
        self.types = Some([a, c]);
        if is_offered && a == b { Ok(self) } else { Err(Stop::Status(NOT_SUPPORTED, None)) }
    }

    fn scalar(&mut self, name: &str, at: Address) -> Result<f64> {
        if at == 0 {
            return Err(refusal(INVALID_VALUE, name, 0, ArgumentRule::NotZero));
        }
        self.pointees.scalar(name, at, self.scalar)
    }

    fn scalars(&mut self, [alpha, beta]: [Address; 2]) -> Result<[f64; 2]> {
        Ok([self.scalar("alpha", alpha)?, self.scalar("beta", beta)?])
    }

    /// A matrix of this shape, which is stored as its transpose if `is_transposed`.
    fn matrix(
        &self,
        name: &str,
        (start, leading): Strided,
        shape: [u64; 2],
        is_transposed: bool,
    ) -> Result<Operand> {
        let [rows, columns] = if is_transposed { [shape[1], shape[0]] } else { shape };
        if i64::from(leading) < rows.max(1) as i64 {
            let rule = ArgumentRule::LeadingDimension { matrix: name.into(), rows, columns };
            return Err(refusal(INVALID_VALUE, &format!("ld{}", name.to_lowercase()), leading, rule));
        }
        let scalar = self.types.map_or(self.scalar, |types| types[usize::from(name == "C")]);
        let axes = [Axis::SINGLE, Axis { len: rows, step: 1 }, Axis { len: columns, step: leading.into() }];
        let looks_row_major = leading as u64 == columns && rows != columns;
        let stored = Operand { looks_row_major, ..Operand::new(name, DeviceAddress(start), scalar, axes) };
        Ok(if is_transposed { stored.transposed() } else { stored })
    }

    fn half(&self, name: &str, matrix: Strided, n: u64, triangle: Triangle) -> Result<Operand> {
        Ok(Operand { triangle: Some(triangle), ..self.matrix(name, matrix, [n, n], false)? })
    }

    fn triangular(&self, [uplo, trans, diag]: [u32; 3], a: Strided, n: u64) -> Result<Operand> {
        let (half, is_transposed) = (symmetric(uplo)?, is_transposed("trans", trans)?);
        let has_unit_diagonal = choice("diag", diag, 2, "cublasDiagType_t")?;
        let stored = self.half("A", a, n, Triangle { is_symmetric: false, has_unit_diagonal, ..half })?;
        Ok(if is_transposed { stored.transposed() } else { stored })
    }

    /// A column. With a negative increment, its first element is the last in memory.
    fn vector(&self, name: &str, (start, increment): Strided, len: u64) -> Operand {
        let back = len.saturating_sub(1) * u64::from(increment.min(0).unsigned_abs()) * self.scalar.size();
        let axes = [Axis::SINGLE, Axis { len, step: increment.into() }, Axis::SINGLE];
        Operand::new(name, DeviceAddress(start).offset(back), self.scalar, axes)
    }

    /// The routines of level 2 refuse an increment of 0.
    fn stepping_vector(&self, name: &str, vector: Strided, len: u64) -> Result<Operand> {
        match vector.1 {
            0 => Err(refusal(INVALID_VALUE, &format!("inc{name}"), 0, ArgumentRule::NotZero)),
            _ => Ok(self.vector(name, vector, len)),
        }
    }

    fn routine(&self, math: Math, operands: impl Into<Vec<Operand>>) -> Routine {
        Routine { name: self.name.into(), math, operands: operands.into() }
    }

    /// As in BLAS, what is multiplied by 0 is not read.
    fn product(&self, [alpha, beta]: [f64; 2], [a, b, c]: [Operand; 3]) -> Routine {
        let operands = [read_if(a, alpha), read_if(b, alpha), read_if(c.updated(), beta)];
        self.routine(Math::Product { alpha, beta, uses_tf32: self.uses_tf32 }, operands)
    }

    fn sum(&self, [alpha, beta]: [f64; 2], [a, b, c]: [Operand; 3]) -> Routine {
        self.routine(Math::Sum { alpha, beta }, [read_if(a, alpha), read_if(b, beta), c.output()])
    }

    /// The matrix that starts where the batch's array of pointers does.
    fn each_of(&mut self, array: Operand, count: u64) -> Result<Operand> {
        let starts = match array.is_used() {
            true => self.pointees.pointers(&array.name, array.starts[0].0, count)?,
            false => vec![DeviceAddress(0); count as usize],
        };
        Ok(Operand { starts, ..array })
    }

    pub fn listed(&mut self, one: Routine, count: i32) -> Result<Routine> {
        let count = size("batchCount", count)?;
        let operands =
            one.operands.into_iter().map(|array| self.each_of(array, count)).collect::<Result<_>>()?;
        Ok(Routine { operands, ..one })
    }

    pub fn strided(&self, one: Routine, strides: [i64; 3], count: i32) -> Result<Routine> {
        let count = size("batchCount", count)?;
        let operands =
            one.operands.into_iter().zip(strides).map(|(first, stride)| first.repeated(count, stride));
        Ok(Routine { operands: operands.collect(), ..one })
    }
}

fn read_if(operand: Operand, factor: f64) -> Operand {
    Operand { is_read: factor != 0.0, ..operand }
}
