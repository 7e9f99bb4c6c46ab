//! The cycles that some work asks of each unit, and how demands that overlap add up to a time.

use std::ops::{AddAssign, Index, IndexMut};
use warpbook_model::estimate::Unit;

/// The units of which each of a multiprocessor's schedulers has its own.
pub const PIPES: [Unit; 7] = [
    Unit::Issue,
    Unit::Single,
    Unit::Double,
    Unit::Integer,
    Unit::IntegerProduct,
    Unit::Special,
    Unit::Tensor,
];
/// Those of which a multiprocessor has one.
pub const PER_MULTIPROCESSOR: [Unit; 5] =
    [Unit::Barriers, Unit::L1, Unit::Constant, Unit::Link, Unit::BlockStarts];
/// Those of which the card has one.
pub const PER_CARD: [Unit; 4] = [Unit::L2, Unit::Dram, Unit::Atomics, Unit::Heap];
pub const SCHEDULERS: usize = 4;

const UNITS: usize = PIPES.len() + PER_MULTIPROCESSOR.len() + PER_CARD.len();

/// How nearly work that could overlap does so. With 1 the times would add up, and with infinity only the longest
/// would count. It is the one constant that is chosen for its fit, and is the same for all kernels and cards.
const OVERLAP: f64 = 3.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Demand([f64; UNITS]);

impl Demand {
    pub fn times(self, factor: f64) -> Self {
        Self(self.0.map(|cycles| cycles * factor))
    }

    pub fn most_of(&self, units: &[Unit]) -> f64 {
        units.iter().map(|&unit| self[unit]).fold(0.0, f64::max)
    }

    /// The time for all of it, if it is in the cycles of one unit of each kind.
    pub fn time(&self) -> f64 {
        // The FP32 pipe takes an instruction in each cycle, so it never holds issue up. The slower pipes do.
        const GROUPS: [&[Unit]; 4] = [
            &[Unit::Issue, Unit::Single],
            &[Unit::Double, Unit::Integer, Unit::IntegerProduct, Unit::Special, Unit::Tensor],
            &[Unit::Barriers, Unit::L1, Unit::Constant],
            &[Unit::Link, Unit::L2, Unit::Dram],
        ];
        overlapped(&GROUPS.map(|units| self.most_of(units)))
    }
}

impl Index<Unit> for Demand {
    type Output = f64;

    fn index(&self, unit: Unit) -> &f64 {
        &self.0[unit as usize]
    }
}

impl IndexMut<Unit> for Demand {
    fn index_mut(&mut self, unit: Unit) -> &mut f64 {
        &mut self.0[unit as usize]
    }
}

impl AddAssign for Demand {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, more)| *own += more);
    }
}

/// The time for things that go on at once, and now and then hold each other up.
pub fn overlapped(times: &[f64]) -> f64 {
    libm::pow(times.iter().map(|&time| libm::pow(time, OVERLAP)).sum(), 1.0 / OVERLAP)
}

/// What is left of a time that [`overlapped`] gave, without one of its parts.
pub fn without(whole: f64, part: f64) -> f64 {
    libm::pow((libm::pow(whole, OVERLAP) - libm::pow(part, OVERLAP)).max(0.0), 1.0 / OVERLAP)
}
