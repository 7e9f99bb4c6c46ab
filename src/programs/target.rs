//! The device that a program is built for.

use serde::{Deserialize, Serialize};
use warpbook_model::device::Properties;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub is_simulator: bool,
    pub capability: (u32, u32),
}

impl Target {
    pub const SIMULATOR: Self = Self { is_simulator: true, capability: (9, 0) };

    pub fn of(properties: &Properties) -> Self {
        Self { is_simulator: properties.is_simulator, capability: properties.compute_capability }
    }
}
