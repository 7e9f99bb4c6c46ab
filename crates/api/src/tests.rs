//! The wording of what the host's side gets wrong.

use crate::channel::{Crash, Stop};
use crate::copies::{DEVICE_TO_HOST, HOST_TO_DEVICE, Transfer};
use crate::crash;
use rustix::process::Signal;
use warpbook_context::{AllocationKind, Allocations, TrackedAllocation};
use warpbook_explain::Language;
use warpbook_model::{Allocation, DataType, DeviceAddress, DeviceError, Site};

const DEVICE: u64 = 0x1000_0000_0000;
const FREED: u64 = 0x1100_0000_0000;
const MANAGED: u64 = 0x0400_0000_0000;
const STACK: u64 = 0x7ffc_0000_0000;

fn allocations() -> Allocations {
    let mut allocations = Allocations::default();
    for (start, kind) in [
        (DEVICE, AllocationKind::Device),
        (FREED, AllocationKind::Device),
        (MANAGED, AllocationKind::Managed),
    ] {
        let allocation =
            Allocation { address: DeviceAddress(start), bytes: 32, element: DataType::Void, name: None };
        allocations.insert(TrackedAllocation::new(allocation, kind, Site::default()));
    }
    allocations.mark_freed(DeviceAddress(FREED), Site::default());
    allocations
}

#[test]
fn bad_copies_and_frees_say_why() {
    let (allocations, site) = (allocations(), Site::default());
    let copy =
        |to, from, bytes, direction| Transfer::flat(to, from, bytes, direction).check(&allocations, site);
    assert!(
        copy(DEVICE + 8, STACK, 24, HOST_TO_DEVICE).is_ok()
            && copy(MANAGED, DEVICE, 32, DEVICE_TO_HOST).is_ok()
    );
    let copies = [
        copy(STACK, DEVICE, 32, HOST_TO_DEVICE),
        copy(DEVICE + 8, STACK, 32, HOST_TO_DEVICE),
        copy(STACK, FREED, 32, DEVICE_TO_HOST),
        copy(0, STACK, 32, HOST_TO_DEVICE),
        copy(STACK, STACK + 64, 32, HOST_TO_DEVICE),
    ];
    let free =
        |address| allocations.check_free(site, DeviceAddress(address), false).map(drop).map_err(Stop::from);
    let words = |result| {
        let Err(Stop::Device(DeviceError::Bug(finding))) = result else {
            panic!("it was not refused for a bug")
        };
        let text = warpbook_explain::finding(&finding, Language::C);
        format!("{}: {}\n    {}\n", finding.kind().name(), text.message, text.cause.unwrap())
    };
    let told: String = copies.into_iter().chain([FREED, DEVICE + 4, STACK].map(free)).map(words).collect();
    insta::assert_snapshot!(told);
}

#[test]
fn a_crash_names_its_cause() {
    let accesses = [DEVICE + 4, MANAGED + 4096, MANAGED + 4, 8, STACK - (9 << 20), 0x5555_0000_0000]
        .map(|at| (Signal::SEGV, at));
    let explain = |(signal, address): (Signal, u64)| {
        let (message, fix, _) = crash::explain(
            Crash { signal: signal.as_raw() as u64, address, stack: STACK, freed: 0 },
            &allocations(),
        );
        format!("{message}\n    {fix}\n")
    };
    let told: String =
        accesses.into_iter().chain([(Signal::FPE, 0), (Signal::ABORT, 0)]).map(explain).collect();
    insta::assert_snapshot!(told);
}
