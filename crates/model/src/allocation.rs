//! A live or freed range of device memory.

use crate::{DataType, DeviceAddress};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub address: DeviceAddress,
    pub bytes: u64,
    /// `Void` if it is not known.
    pub element: DataType,
    pub name: Option<String>,
}

impl Allocation {
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address.0) < self.bytes
    }

    /// How far `address` is from its nearest byte.
    pub fn distance(&self, address: u64) -> u64 {
        let last = self.address.0.saturating_add(self.bytes.saturating_sub(1));
        self.address.0.saturating_sub(address).max(address.saturating_sub(last))
    }
}
