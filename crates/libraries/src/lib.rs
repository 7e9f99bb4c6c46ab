//! Carries out the routines of cuBLAS, cuFFT and cuRAND on the host, for the simulator.
//!
//! Operands are read into arrays of `f64`, so every result is rounded once, when it is stored. The callers have
//! checked their shapes and their memory.

mod algebra;
mod operands;
mod random;
mod transform;

pub use operands::{Memory, number};
pub use random::{Generator, Setting};

use operands::Item;
use std::path::Path;
use warpbook_model::routine::{Math, Routine};
use warpbook_model::{DeviceError, Scalar};

type Result<T> = std::result::Result<T, DeviceError>;

/// `proceed` is told now and then how many of how many steps are done. If it returns false, the routine is left
/// unfinished. `folder` holds NVIDIA's libraries.
pub fn run(
    routine: &Routine,
    memory: &mut dyn Memory,
    folder: Option<&Path>,
    proceed: &mut dyn FnMut(u64, u64) -> bool,
) -> Result<()> {
    let (items, mut planner) = (routine.items() as u64, None);
    for index in (0..routine.items()).filter(|_| !routine.is_empty()) {
        let mut item = Item { operands: &routine.operands, index, memory };
        let mut proceed = |done, steps| match proceed(index as u64 * steps + done, items * steps) {
            true => Ok(()),
            false => Err(DeviceError::Interrupted),
        };
        proceed(0, 1)?;
        match routine.math {
            Math::Product { alpha, beta, .. } => algebra::product(&mut item, alpha, beta, &mut proceed),
            Math::Sum { alpha, beta } => algebra::sum(&mut item, alpha, beta),
            Math::ElementProduct => algebra::element_product(&mut item),
            Math::Solve { alpha } => algebra::solve(&mut item, alpha),
            Math::Rotate(matrix) => algebra::rotate(&mut item, matrix),
            Math::Swap => algebra::swap(&mut item),
            Math::Reduce(reduction) => algebra::reduce(&mut item, reduction),
            Math::Factor => algebra::factor(&mut item),
            Math::Invert => algebra::invert(&mut item),
            Math::Transform { is_inverse } => transform::transform(
                &mut item,
                is_inverse,
                planner.get_or_insert_with(rustfft::FftPlanner::new),
            ),
            Math::Random { seed, distribution } => {
                let (output, mut generator) =
                    (&routine.operands[0], Generator::new(folder, Generator::DEFAULT)?);
                generator.set(Setting::Seed(seed))?;
                let bytes =
                    generator.generate(distribution, output.scalar == Scalar::F64, output.elements())?;
                item.memory.write(output.starts[index], &bytes)
            }
            Math::Generated(ref bytes) => item.memory.write(routine.operands[0].starts[index], bytes),
        }?;
    }
    Ok(())
}
