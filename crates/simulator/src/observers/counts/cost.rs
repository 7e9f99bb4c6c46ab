//! What one warp's request costs: sectors of global memory, and wavefronts of shared memory.

const SECTOR: u64 = 32;
const BANKS: usize = 32;

/// A request's cost, and what the same bytes would cost if they were ideally placed.
pub struct Cost {
    pub actual: u64,
    pub least: u64,
}

fn distinct(values: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.dedup();
    values
}

/// `lanes` has each active lane with its address.
pub fn sectors(lanes: &[(u8, u64)], width: u32) -> Cost {
    let addresses = distinct(lanes.iter().map(|&(_, address)| address));
    let actual = distinct(addresses.iter().map(|address| address / SECTOR)).len() as u64;
    Cost { actual, least: (addresses.len() as u64 * u64::from(width)).div_ceil(SECTOR) }
}

/// A wavefront moves one word of each bank. Wide accesses are served half or a quarter of the warp at a time,
/// or twice as many lanes at a time if a load's neighbouring lanes all read the same address in pairs.
pub fn wavefronts(lanes: &[(u8, u64)], width: u32, is_load: bool) -> Cost {
    let address_of =
        |wanted: u8| lanes.iter().find(|&&(lane, _)| lane == wanted).map(|&(_, address)| address);
    let pairs_up = |partner: u8| {
        lanes.iter().all(|&(lane, address)| address_of(lane ^ partner).is_none_or(|other| other == address))
    };
    let group = (128 / width.max(4)) << u32::from(is_load && (pairs_up(1) || pairs_up(2)));
    let mut cost = Cost { actual: 0, least: 0 };
    for part in lanes.chunk_by(|a, b| u32::from(a.0) / group == u32::from(b.0) / group) {
        let mut depths = [0; BANKS];
        for word in distinct(part.iter().map(|&(_, address)| address / 4)) {
            depths[word as usize % BANKS] += 1;
        }
        cost.actual += depths.into_iter().max().unwrap_or(0);
        cost.least += 1;
    }
    cost
}

/// Constant memory serves one address at a time.
pub fn broadcasts(lanes: &[(u8, u64)]) -> Cost {
    Cost { actual: distinct(lanes.iter().map(|&(_, address)| address)).len() as u64, least: 1 }
}
