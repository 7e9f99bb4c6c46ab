//! The most that a card can do, worked out from its clocks.

use warpbook_model::device::Properties;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peak {
    pub gb_per_s: f64,
    /// In single precision, without tensor cores.
    pub gflop_per_s: f64,
}

impl Peak {
    /// Of a card that times are estimated for.
    pub fn of_card(name: &str) -> Option<Self> {
        let card = warpbook_estimate::Card::named(name)?;
        let gflop_per_s = 2.0 * 128.0 * f64::from(card.multiprocessors) * card.megahertz / 1e3;
        Some(Self { gb_per_s: card.peak_gb_per_s, gflop_per_s })
    }

    /// The simulator has none, and nor does a card that does not tell its clocks.
    pub fn of(device: &Properties) -> Option<Self> {
        let lanes = if device.compute_capability <= (8, 0) { 64.0 } else { 128.0 };
        // Memory moves data on both edges of its clock, and a multiply-add is two operations.
        let gb_per_s = 2.0 * f64::from(device.memory_clock_khz) * f64::from(device.memory_bus_bits) / 8e6;
        let gflop_per_s = 2.0 * lanes * f64::from(device.multiprocessors) * f64::from(device.clock_khz) / 1e6;
        (gb_per_s > 0.0 && gflop_per_s > 0.0).then_some(Self { gb_per_s, gflop_per_s })
    }

    /// The operations per byte above which arithmetic is the limit, and not memory.
    pub fn ridge(self) -> f64 {
        self.gflop_per_s / self.gb_per_s
    }

    /// In GFLOP/s.
    pub fn roof(self, operations_per_byte: f64) -> f64 {
        self.gflop_per_s.min(self.gb_per_s * operations_per_byte)
    }
}
