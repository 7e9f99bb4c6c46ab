//! The arithmetic of cuFFT. As there, an inverse transform is not divided by its size.

use crate::Result;
use crate::operands::Item;
use ndarray::{Array3, Axis};
use rustfft::num_complex::Complex64;
use rustfft::{FftDirection, FftPlanner};

/// Transforms each line along `axis` as one of `len` elements, and keeps the first `kept`. A line that is shorter
/// than `len` is the first half of a real signal's spectrum.
fn along(
    input: Array3<Complex64>,
    axis: usize,
    [len, kept]: [usize; 2],
    direction: FftDirection,
    planner: &mut FftPlanner<f64>,
) -> Array3<Complex64> {
    if len == 1 {
        return input;
    }
    let (plan, mut shape) = (planner.plan_fft(len, direction), input.raw_dim());
    shape[axis] = kept;
    let mut output = Array3::default(shape);
    let (mut line, mut scratch) = (Vec::new(), vec![Complex64::ZERO; plan.get_inplace_scratch_len()]);
    for (from, to) in input.lanes(Axis(axis)).into_iter().zip(output.lanes_mut(Axis(axis))) {
        line.clear();
        line.extend(from.iter().copied().chain((from.len()..len).map(|index| from[len - index].conj())));
        plan.process_with_scratch(&mut line, &mut scratch);
        to.into_iter().zip(&line).for_each(|(to, from)| *to = *from);
    }
    output
}

pub fn transform(item: &mut Item, is_inverse: bool, planner: &mut FftPlanner<f64>) -> Result<()> {
    let (from, to) = (item.operands[0].shape(), item.operands[1].shape());
    // The last axis is the one that may be halved, so it is transformed while the signal is real.
    let (direction, axes) =
        if is_inverse { (FftDirection::Inverse, [0, 1, 2]) } else { (FftDirection::Forward, [2, 1, 0]) };
    let mut signal = item.load(0)?;
    for axis in axes {
        signal = along(signal, axis, [from[axis].max(to[axis]), to[axis]], direction, planner);
    }
    item.store(1, &signal)
}
