//! How many blocks of a kernel fit on one multiprocessor, by the rules of CUDA's occupancy calculator.

/// The register file is in four parts, and a warp's registers lie within one.
const PARTS: u32 = 4;
const REGISTERS_IN_PART: u32 = 16 << 10;
const REGISTER_UNIT: u32 = 256;

pub struct Multiprocessor {
    pub warps: u32,
    blocks: u32,
    shared_bytes: u32,
    shared_unit: u32,
    /// The driver's own shared memory in each block.
    pub reserved_bytes: u32,
}

#[derive(Debug, PartialEq)]
pub struct Fit {
    pub blocks: u32,
    /// The share of the multiprocessor's warps that are in use.
    pub occupancy: f64,
    pub limit: &'static str,
}

impl Multiprocessor {
    /// `target` is such as `sm_90` or `sm_90a`.
    pub fn of(target: &str) -> Option<Self> {
        Self::numbered(target.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()?)
    }

    /// `number` is such as 90.
    pub fn numbered(number: u32) -> Option<Self> {
        let (warps, blocks, shared_kib) = match number {
            75 => (32, 16, 64),
            80 => (64, 32, 164),
            86 | 88 => (48, 16, 100),
            87 => (48, 16, 164),
            89 | 120 | 121 => (48, 24, 100),
            90 | 100 | 103 => (64, 32, 228),
            110 => (48, 24, 228),
            _ => return None,
        };
        let (shared_unit, reserved_bytes) = if number < 80 { (256, 0) } else { (128, 1 << 10) };
        Some(Self { warps, blocks, shared_bytes: shared_kib << 10, shared_unit, reserved_bytes })
    }

    pub fn fit(&self, threads: u32, registers: u32, shared_bytes: u32) -> Fit {
        let warps = threads.div_ceil(32).max(1);
        let warp_registers = (registers.max(1) * 32).next_multiple_of(REGISTER_UNIT);
        let block_bytes = (shared_bytes + self.reserved_bytes).next_multiple_of(self.shared_unit);
        let limits = [
            (self.warps / warps, "warps"),
            (self.blocks, "blocks"),
            (REGISTERS_IN_PART / warp_registers * PARTS / warps, "registers"),
            (self.shared_bytes.checked_div(block_bytes).unwrap_or(u32::MAX), "shared memory"),
        ];
        let (blocks, limit) = limits.into_iter().fold(limits[0], |a, b| if b.0 < a.0 { b } else { a });
        Fit { blocks, occupancy: f64::from(blocks * warps) / f64::from(self.warps), limit }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_driver_on_an_h200() {
        let recorded = [
            (26, 4, [32, 32, 16, 8, 4, 2]),
            (48, 4, [32, 20, 10, 5, 2, 1]),
            (80, 20_000, [11, 11, 6, 3, 1, 0]),
            (128, 48_000, [4, 4, 4, 2, 1, 0]),
            (26, 28_400, [7, 7, 7, 7, 4, 2]),
        ];
        let hopper = Multiprocessor::of("sm_90").unwrap();
        for (registers, shared_bytes, blocks) in recorded {
            let fits = [32, 64, 128, 256, 512, 1024]
                .map(|threads| hopper.fit(threads, registers, shared_bytes).blocks);
            assert_eq!(fits, blocks);
        }
    }

    #[test]
    fn each_resource_can_be_the_limit() {
        let hopper = Multiprocessor::of("sm_90a").unwrap();
        let fit = |blocks, occupancy, limit| Fit { blocks, occupancy, limit };
        assert_eq!(hopper.fit(256, 32, 0), fit(8, 1.0, "warps"));
        assert_eq!(hopper.fit(32, 32, 0), fit(32, 0.5, "blocks"));
        assert_eq!(hopper.fit(256, 33, 0), fit(6, 0.75, "registers"));
        assert_eq!(hopper.fit(1024, 65, 0), fit(0, 0.0, "registers"));
        assert_eq!(hopper.fit(128, 16, 48 << 10), fit(4, 0.25, "shared memory"));
    }
}
