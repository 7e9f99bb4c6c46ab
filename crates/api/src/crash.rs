//! Why the host code crashed.

use crate::channel::Crash;
use rustix::process::Signal;
use warpbook_context::{AllocationKind, Allocations, NULL_REACH};
use warpbook_model::host_bug::{CrashCause, FreeProblem};
use warpbook_model::{DeviceAddress, Finding, HostBug, Location, Site};

/// How far below its start a stack that overflows is taken to reach.
const STACK_REACH: u64 = 1 << 32;
/// Where the simulator puts its heap and its allocations, and Linux nothing.
const SIMULATED: std::ops::Range<u64> = 0x0800_0000_0000..0x5000_0000_0000;

/// The bug, if the crash came as `free` or `delete` was given CUDA's memory.
pub fn invalid_free(crash: Crash, site: Site, allocations: &Allocations) -> Option<Finding> {
    let allocation = allocations.near(DeviceAddress(crash.freed), 0)?;
    let problem = FreeProblem::GivenToHost { is_pinned: allocation.kind == AllocationKind::Pinned };
    let mut finding = Finding::on_host(HostBug::BadFree(problem), "free", site);
    finding.locations.extend(allocation.history());
    Some(finding)
}

/// The message, the fix, and the history of the allocation that was touched.
pub fn explain(
    Crash { signal, address, stack, freed }: Crash,
    allocations: &Allocations,
) -> (String, &'static str, Vec<Location>) {
    let (name, without_access) = match Signal::from_named_raw(signal as i32) {
        Some(Signal::SEGV) => ("SIGSEGV (segmentation fault)", None),
        Some(Signal::BUS) => ("SIGBUS (bus error)", None),
        Some(Signal::FPE) => ("SIGFPE (arithmetic error)", Some(CrashCause::DivisionByZero)),
        Some(Signal::ILL) => ("SIGILL (illegal instruction)", Some(CrashCause::UnreachableCode)),
        Some(Signal::TRAP) => ("SIGTRAP (trap)", Some(CrashCause::UnreachableCode)),
        _ => ("SIGABRT (abort)", Some(CrashCause::Abort)),
    };
    let in_free = allocations.near(DeviceAddress(freed), 0).map(|_| CrashCause::InvalidFree);
    let without_access = in_free.or(without_access);
    let near = allocations.near(DeviceAddress(address), 1 << 20).filter(|_| without_access.is_none());
    let cause = without_access.unwrap_or(match near {
        Some(allocation) if allocation.is_device_only() => CrashCause::DevicePointer,
        Some(allocation) if allocation.freed.is_some() => CrashCause::FreedMemory,
        Some(allocation) if allocation.kind == AllocationKind::Managed && allocation.holds(address) => {
            CrashCause::ManagedWhileBusy
        }
        Some(_) => CrashCause::PastAllocation,
        None if SIMULATED.contains(&address) => CrashCause::DevicePointer,
        None if address < NULL_REACH => CrashCause::NullPointer,
        None if stack.wrapping_sub(address) < STACK_REACH => CrashCause::StackOverflow,
        None => CrashCause::WildAddress,
    });
    let (what, fix) = warpbook_explain::crash(cause);
    (
        format!("the host code crashed with {name}: {what}"),
        fix,
        near.iter().flat_map(|it| it.history()).collect(),
    )
}
