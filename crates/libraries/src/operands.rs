//! Reads operands from device memory into arrays, and writes them back.

use crate::Result;
use half::{bf16, f16};
use ndarray::{Array2, Array3, Axis, ShapeBuilder};
use rustfft::num_complex::Complex64;
use warpbook_model::routine::{Operand, Triangle};
use warpbook_model::{DeviceAddress, Scalar};

pub trait Memory {
    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<()>;
    fn write(&mut self, to: DeviceAddress, bytes: &[u8]) -> Result<()>;
}

/// What an element is computed as.
pub trait Value: Copy + Default {
    /// From one real part, or from a real part and an imaginary one.
    fn from_parts(parts: &[f64]) -> Self;
    fn parts(self) -> [f64; 2];
}

impl Value for f64 {
    fn from_parts(parts: &[f64]) -> Self {
        parts[0]
    }

    fn parts(self) -> [f64; 2] {
        [self, 0.0]
    }
}

impl Value for Complex64 {
    fn from_parts(parts: &[f64]) -> Self {
        Self::new(parts[0], parts.get(1).copied().unwrap_or(0.0))
    }

    fn parts(self) -> [f64; 2] {
        [self.re, self.im]
    }
}

fn decode(scalar: Scalar, bytes: &[u8], into: &mut Vec<f64>) {
    fn each<const N: usize>(bytes: &[u8], into: &mut Vec<f64>, decode: impl Fn([u8; N]) -> f64) {
        into.extend(bytes.as_chunks().0.iter().copied().map(decode));
    }
    match scalar {
        Scalar::F16 => each(bytes, into, |it| f16::from_le_bytes(it).into()),
        Scalar::Bf16 => each(bytes, into, |it| bf16::from_le_bytes(it).into()),
        Scalar::F32 => each(bytes, into, |it| f32::from_le_bytes(it).into()),
        Scalar::I8 => each(bytes, into, |it| i8::from_le_bytes(it).into()),
        Scalar::I32 => each(bytes, into, |it| i32::from_le_bytes(it).into()),
        _ => each(bytes, into, f64::from_le_bytes),
    }
}

fn encode(scalar: Scalar, value: f64, into: &mut Vec<u8>) {
    match scalar {
        Scalar::F16 => into.extend(f16::from_f64(value).to_le_bytes()),
        Scalar::Bf16 => into.extend(bf16::from_f64(value).to_le_bytes()),
        Scalar::F32 => into.extend((value as f32).to_le_bytes()),
        Scalar::I32 => into.extend((value as i32).to_le_bytes()),
        _ => into.extend(value.to_le_bytes()),
    }
}

/// The number in the bytes of one scalar.
pub fn number(scalar: Scalar, bytes: &[u8]) -> f64 {
    let mut numbers = Vec::new();
    decode(scalar, bytes, &mut numbers);
    numbers[0]
}

/// Gives a matrix the half that is not stored.
fn complete(matrix: &mut Array2<f64>, Triangle { is_upper, is_symmetric, has_unit_diagonal }: Triangle) {
    if has_unit_diagonal {
        matrix.diag_mut().fill(1.0);
    }
    for far in (0..matrix.nrows()).filter(|_| is_symmetric) {
        for near in 0..far {
            let (stored, mirrored) =
                if is_upper { ([near, far], [far, near]) } else { ([far, near], [near, far]) };
            matrix[mirrored] = matrix[stored];
        }
    }
}

/// One item of a routine's batch.
pub struct Item<'a> {
    pub operands: &'a [Operand],
    pub index: usize,
    pub memory: &'a mut dyn Memory,
}

impl Item<'_> {
    /// An operand that is not read is all zeros, whatever its memory holds.
    pub fn load<T: Value>(&self, which: usize) -> Result<Array3<T>> {
        let operand = &self.operands[which];
        let along = operand.run_axis().unwrap_or(2);
        let mut array = Array3::default(operand.shape().set_f(along != 2));
        let (mut bytes, mut parts) = (Vec::new(), Vec::new());
        for run in operand.runs(operand.starts[self.index]).take_while(|_| operand.is_read) {
            bytes.resize(run.len * operand.element_bytes() as usize, 0);
            self.memory.read(run.address, &mut bytes)?;
            parts.clear();
            decode(operand.scalar, &bytes, &mut parts);
            let mut index = run.first;
            for element in parts.chunks(1 + usize::from(operand.is_complex)) {
                array[index] = T::from_parts(element);
                index[along] += 1;
            }
        }
        Ok(array)
    }

    pub fn store<T: Value>(&mut self, which: usize, array: &Array3<T>) -> Result<()> {
        let (operand, mut bytes) = (&self.operands[which], Vec::new());
        let along = operand.run_axis().unwrap_or(2);
        for run in operand.runs(operand.starts[self.index]).take_while(|_| operand.is_written) {
            let mut index = run.first;
            bytes.clear();
            for _ in 0..run.len {
                for &part in &array[index].parts()[..1 + usize::from(operand.is_complex)] {
                    encode(operand.scalar, part, &mut bytes);
                }
                index[along] += 1;
            }
            self.memory.write(run.address, &bytes)?;
        }
        Ok(())
    }

    pub fn matrix(&self, which: usize) -> Result<Array2<f64>> {
        let mut matrix = self.load(which)?.remove_axis(Axis(0));
        self.operands[which].triangle.into_iter().for_each(|triangle| complete(&mut matrix, triangle));
        Ok(matrix)
    }

    pub fn store_matrix(&mut self, which: usize, matrix: Array2<f64>) -> Result<()> {
        self.store(which, &matrix.insert_axis(Axis(0)))
    }

    pub fn store_number(&mut self, which: usize, number: f64) -> Result<()> {
        self.store_matrix(which, Array2::from_elem((1, 1), number))
    }
}
