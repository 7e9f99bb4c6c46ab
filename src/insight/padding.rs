//! Finds the length of row that frees a shared array of bank conflicts, by trying each on the requests seen.

use warpbook_model::profile::{Action, Profile, WarpRequest};
use warpbook_model::request_cost::{Cost, wavefronts};

/// With this many more bytes in each row, the banks repeat.
const BANK_BYTES: u64 = 128;

/// Its cost if each row of `row_bytes` had `extra` more. A vector that would be misaligned has none.
fn padded_cost(request: &WarpRequest, row_bytes: u64, extra: u64) -> Option<Cost> {
    let moved = |&(lane, offset): &(u8, u64)| (lane, offset + offset / row_bytes * extra);
    let lanes: Vec<_> = request.lanes.iter().map(moved).collect();
    let cost = wavefronts(&lanes, request.width, request.action == Action::Read);
    extra.is_multiple_of(request.width.into()).then_some(cost)
}

/// The shortest longer row with which `request` has no conflict, and no other request on its array has more.
pub fn better_columns(profile: &Profile, request: &WarpRequest) -> Option<u64> {
    let array = &profile.arrays[request.array];
    let (columns, element) = (array.declared_columns()?, array.element_bytes());
    let worst = profile.lines.iter().flat_map(|line| &line.traffic).map(|traffic| &traffic.worst);
    let others: Vec<_> = worst.chain(&profile.trace).filter(|other| other.array == request.array).collect();
    let cost = |request, pad: u64| padded_cost(request, columns * element, pad * element);
    let cures = |&pad: &u64| {
        cost(request, pad).is_some_and(|cost| cost.actual <= cost.least)
            && others.iter().all(|&other| {
                cost(other, pad)
                    .zip(cost(other, 0))
                    .is_some_and(|(after, before)| after.actual <= before.actual)
            })
    };
    (1..=BANK_BYTES.div_ceil(element)).find(cures).map(|pad| columns + pad)
}
