//! A call of cuBLAS, cuFFT or cuRAND: the memory that it uses, and what it computes from that.

use crate::footprint::Ranges;
use crate::{DeviceAddress, Scalar};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    pub len: u64,
    /// In elements.
    pub step: i64,
}

impl Axis {
    pub const SINGLE: Self = Self { len: 1, step: 0 };
}

/// The half of a square matrix that is stored, and what stands for the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Triangle {
    pub is_upper: bool,
    /// Whether the other half mirrors it. Otherwise that half is zero.
    pub is_symmetric: bool,
    /// Whether the diagonal is not stored, and counts as ones.
    pub has_unit_diagonal: bool,
}

/// A vector, a matrix or a signal in device memory. A matrix has its rows and columns as the last two axes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operand {
    /// The parameter's name.
    pub name: String,
    /// The address of the first element, for each item of the batch.
    pub starts: Vec<DeviceAddress>,
    pub scalar: Scalar,
    /// Whether each element is two scalars.
    pub is_complex: bool,
    pub axes: [Axis; 3],
    pub triangle: Option<Triangle>,
    pub is_read: bool,
    pub is_written: bool,
    /// Whether its leading dimension is the one that a row-major matrix of its shape has.
    pub looks_row_major: bool,
}

/// Elements that lie next to each other in memory.
pub struct Run {
    pub address: DeviceAddress,
    /// The index of the first. The others follow along [`Operand::run_axis`].
    pub first: [usize; 3],
    pub len: usize,
}

impl Operand {
    /// An input. It is not a batch.
    pub fn new(name: &str, start: DeviceAddress, scalar: Scalar, axes: [Axis; 3]) -> Self {
        Self {
            name: name.into(),
            starts: vec![start],
            scalar,
            is_complex: false,
            axes,
            triangle: None,
            is_read: true,
            is_written: false,
            looks_row_major: false,
        }
    }

    /// With no gaps, and its last axis running fastest.
    pub fn dense(name: &str, start: DeviceAddress, scalar: Scalar, shape: [u64; 3]) -> Self {
        let steps = [shape[1].saturating_mul(shape[2]), shape[2], 1];
        let axes = std::array::from_fn(|axis| Axis { len: shape[axis], step: steps[axis] as i64 });
        Self::new(name, start, scalar, axes)
    }

    pub fn output(self) -> Self {
        Self { is_read: false, is_written: true, ..self }
    }

    pub fn updated(self) -> Self {
        Self { is_written: true, ..self }
    }

    pub fn transposed(self) -> Self {
        let [outer, rows, columns] = self.axes;
        let triangle = self.triangle.map(|it| Triangle { is_upper: !it.is_upper, ..it });
        Self { axes: [outer, columns, rows], triangle, ..self }
    }

    /// A batch of `count` items, each `stride` elements after the last.
    pub fn repeated(self, count: u64, stride: i64) -> Self {
        let (first, bytes) = (self.starts[0], stride.wrapping_mul(self.element_bytes() as i64) as u64);
        Self { starts: (0..count).map(|item| first.offset(item.wrapping_mul(bytes))).collect(), ..self }
    }

    pub fn element_bytes(&self) -> u64 {
        self.scalar.size() << u32::from(self.is_complex)
    }

    pub fn shape(&self) -> [usize; 3] {
        self.axes.map(|axis| axis.len as usize)
    }

    /// Of one item.
    pub fn elements(&self) -> u64 {
        self.axes.iter().fold(1, |all, axis| all.saturating_mul(axis.len))
    }

    pub fn is_used(&self) -> bool {
        (self.is_read || self.is_written) && self.elements() > 0
    }

    /// The start and size of the range from an item's lowest byte to its highest.
    pub fn span(&self, start: DeviceAddress) -> (DeviceAddress, u64) {
        let reach = |sign: i64| {
            let axes = self.axes.iter().filter(|axis| axis.step.signum() == sign);
            let elements =
                axes.map(|axis| axis.len.saturating_sub(1).saturating_mul(axis.step.unsigned_abs()));
            elements.fold(0, u64::saturating_add).saturating_mul(self.element_bytes())
        };
        let (below, above) = (reach(-1), reach(1));
        (start.offset(below.wrapping_neg()), below.saturating_add(above).saturating_add(self.element_bytes()))
    }

    /// The axis whose elements are adjacent, if one has that.
    pub fn run_axis(&self) -> Option<usize> {
        (0..3).filter(|&axis| self.axes[axis].step == 1).max_by_key(|&axis| self.axes[axis].len)
    }

    /// The stored part of the line along `axis` through `index`.
    fn stored(&self, axis: usize, index: [usize; 3]) -> Range<usize> {
        let len = self.axes[axis].len as usize;
        let Some(Triangle { is_upper, has_unit_diagonal, .. }) = self.triangle else { return 0..len };
        let (diagonal, skipped) = (index[3 - axis], usize::from(has_unit_diagonal));
        if is_upper == (axis == 1) { 0..diagonal + 1 - skipped } else { diagonal + skipped..len }
    }

    /// Every stored element of the item at `start`.
    pub fn runs(&self, start: DeviceAddress) -> impl Iterator<Item = Run> {
        let (along, mut shape) = (self.run_axis(), self.shape());
        along.into_iter().for_each(|axis| shape[axis] = shape[axis].min(1));
        let indices = (0..shape[0])
            .flat_map(move |i| (0..shape[1]).flat_map(move |j| (0..shape[2]).map(move |k| [i, j, k])));
        indices.filter_map(move |mut first| {
            let stored = along.map_or(0..1, |axis| self.stored(axis, first));
            along.into_iter().for_each(|axis| first[axis] = stored.start);
            let offset: i64 = first.iter().zip(self.axes).map(|(&at, axis)| at as i64 * axis.step).sum();
            let address = start.offset((offset * self.element_bytes() as i64) as u64);
            (!stored.is_empty()).then_some(Run { address, first, len: stored.len() })
        })
    }

    /// The bytes of every item.
    pub fn ranges(&self) -> Ranges {
        let runs = self.starts.iter().flat_map(|&start| self.runs(start));
        runs.map(|run| run.address.0..run.address.0 + run.len as u64 * self.element_bytes()).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Distribution {
    Bits,
    LongBits,
    /// Above 0, and up to 1.
    Uniform,
    Normal {
        mean: f64,
        deviation: f64,
    },
    LogNormal {
        mean: f64,
        deviation: f64,
    },
    Poisson {
        mean: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reduction {
    Norm,
    SumOfMagnitudes,
    /// The first index of the largest magnitude, counted from 1.
    Largest,
    Smallest,
}

/// Each names its operands in their order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Math {
    /// A, B, C: C = alpha A B + beta C. With `uses_tf32`, a GPU would multiply floats on its tensor cores.
    Product {
        alpha: f64,
        beta: f64,
        uses_tf32: bool,
    },
    /// A, B, C: C = alpha A + beta B.
    Sum {
        alpha: f64,
        beta: f64,
    },
    /// A, B, C: each element of C is the product of those of A and B.
    ElementProduct,
    /// A, X: X becomes the solution of A X' = alpha X. A is triangular.
    Solve {
        alpha: f64,
    },
    /// x, y: each pair is multiplied by this matrix.
    Rotate([[f64; 2]; 2]),
    Swap,
    /// x, result.
    Reduce(Reduction),
    /// A, pivots, info: A becomes its LU factors. Rows are exchanged only if the pivots are written.
    Factor,
    /// A, pivots, C, info: C is the inverse of the matrix whose LU factors are A.
    Invert,
    /// Input, output: a Fourier transform. The complex side of a real signal holds only half of its last axis.
    Transform {
        is_inverse: bool,
    },
    /// Output: the first numbers of cuRAND's default generator.
    Random {
        seed: u64,
        distribution: Distribution,
    },
    /// Output: random numbers that have been generated already.
    Generated(ByteBuf),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Routine {
    /// As the learner calls it, such as `cublasSgemm`.
    pub name: String,
    pub math: Math,
    pub operands: Vec<Operand>,
}

impl Routine {
    /// The size of the batch.
    pub fn items(&self) -> usize {
        self.operands.iter().map(|operand| operand.starts.len()).min().unwrap_or(0)
    }

    /// Whether it writes nothing, and so has no need to read either.
    pub fn is_empty(&self) -> bool {
        self.items() == 0 || !self.operands.iter().any(|operand| operand.is_written && operand.elements() > 0)
    }

    /// The operands that it reads or writes.
    pub fn used(&self) -> impl Iterator<Item = &Operand> {
        let is_empty = self.is_empty();
        self.operands.iter().filter(move |operand| !is_empty && operand.is_used())
    }

    /// The span of each item that it writes.
    pub fn targets(&self) -> impl Iterator<Item = (DeviceAddress, u64)> {
        let written = self.used().filter(|operand| operand.is_written);
        written.flat_map(|operand| operand.starts.iter().map(|&start| operand.span(start)))
    }

    /// What it reads, and what it writes.
    pub fn bytes(&self) -> u64 {
        let moved = |it: &Operand| {
            it.elements() * it.element_bytes() * (u64::from(it.is_read) + u64::from(it.is_written))
        };
        self.used().map(moved).sum::<u64>() * self.items() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes_of(operand: &Operand) -> Vec<Range<u64>> {
        operand.ranges().iter().collect()
    }

    #[test]
    fn only_the_stored_elements_are_used() {
        let axes = [Axis::SINGLE, Axis { len: 3, step: 1 }, Axis { len: 3, step: 10 }];
        let matrix = Operand::new("A", DeviceAddress(100), Scalar::U8, axes);
        assert_eq!(bytes_of(&matrix), [100..103, 110..113, 120..123]);
        let triangle = Some(Triangle { is_upper: true, is_symmetric: false, has_unit_diagonal: true });
        let upper = Operand { triangle, ..matrix };
        assert_eq!(bytes_of(&upper), [110..111, 120..122]);
        assert_eq!(bytes_of(&upper.transposed()), [110..111, 120..122]);

        let axes = [Axis::SINGLE, Axis { len: 3, step: -2 }, Axis::SINGLE];
        let backwards = Operand::new("x", DeviceAddress(100), Scalar::F32, axes);
        assert_eq!(bytes_of(&backwards), [84..88, 92..96, 100..104]);
        assert_eq!(backwards.span(DeviceAddress(100)), (DeviceAddress(84), 20));
    }
}
