//! What one warp's request costs: sectors of global memory, and passes of shared and constant memory.
//!
//! Each function takes the active lanes in order, each with its address.

use crate::profile::SECTOR_BYTES;

const BANKS: usize = 32;
const LANES: usize = 32;

/// A request's cost, and what the same bytes would cost if they were ideally placed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub actual: u64,
    pub least: u64,
}

/// Each lane's address in units of `1 << shift` bytes, in ascending order and without repeats.
#[inline]
fn distinct<'a>(lanes: &[(u8, u64)], shift: u32, room: &'a mut [u64; LANES]) -> &'a [u64] {
    let values = &mut room[..lanes.len()];
    values.iter_mut().zip(lanes).for_each(|(value, (_, address))| *value = address >> shift);
    if !values.is_sorted() {
        values.sort_unstable();
    }
    let mut count = values.len().min(1);
    for index in 1..values.len() {
        values[count] = values[index];
        count += usize::from(values[count] != values[count - 1]);
    }
    &values[..count]
}

#[inline]
pub fn sectors(lanes: &[(u8, u64)], width: u32) -> Cost {
    let room = &mut [0; LANES];
    let addresses = distinct(lanes, 0, room);
    let actual = addresses.chunk_by(|a, b| a / SECTOR_BYTES == b / SECTOR_BYTES).count() as u64;
    Cost { actual, least: (addresses.len() as u64 * u64::from(width)).div_ceil(SECTOR_BYTES) }
}

/// The most words that are wanted of one bank.
#[inline]
pub fn deepest_bank(words: impl IntoIterator<Item = u64>) -> u64 {
    let mut depths = [0u16; BANKS];
    words.into_iter().for_each(|word| depths[word as usize % BANKS] += 1);
    depths.into_iter().max().unwrap_or(0).into()
}

/// Whether each lane has the address of the lane whose number differs from its own by the bit `partner`.
#[inline]
fn pairs_up(lanes: &[(u8, u64)], partner: u8) -> bool {
    let mut addresses = [None; LANES];
    lanes.iter().all(|&(lane, address)| {
        *addresses[usize::from(lane & !partner) % LANES].get_or_insert(address) == address
    })
}

/// A wavefront moves one word of each bank. Wide accesses are served half or a quarter of the warp at a time,
/// or twice as many lanes at a time if a shared load's neighbouring lanes all read the same address in pairs.
#[inline]
pub fn wavefronts(lanes: &[(u8, u64)], width: u32, is_shared_load: bool) -> Cost {
    let is_paired = is_shared_load && width > 4 && (pairs_up(lanes, 1) || pairs_up(lanes, 2));
    let group = (128 / width.max(4)).ilog2() + u32::from(is_paired);
    let mut cost = Cost::default();
    for part in lanes.chunk_by(|a, b| a.0 >> group == b.0 >> group) {
        cost.actual += deepest_bank(distinct(part, 2, &mut [0; LANES]).iter().copied());
        cost.least += 1;
    }
    cost
}

/// Constant memory serves one address at a time.
#[inline]
pub fn broadcasts(lanes: &[(u8, u64)]) -> Cost {
    Cost { actual: distinct(lanes, 0, &mut [0; LANES]).len() as u64, least: 1 }
}
