//! Why the simulator did not do what it was asked.

use crate::{Language, launch};
use warpbook_model::device::Limit;
use warpbook_model::wording::counted;
use warpbook_model::{SimulatorError, Unknowable};

/// `8 MiB`, `1.5 GiB` or `100 bytes`.
pub fn size_text(bytes: u64) -> String {
    match [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) if bytes.is_multiple_of(1 << shift) => format!("{} {unit}", bytes >> shift),
        Some((shift @ 20.., unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
        _ => counted(bytes, "byte"),
    }
}

/// `StackSize` or `cudaLimitStackSize`, in backticks.
pub fn limit_name(limit: Limit, language: Language) -> String {
    format!("`{}{limit:?}`", language.choose("", "cudaLimit"))
}

/// A clause with no full stop. It can also follow "`k` could not be rehearsed: ".
pub fn simulator_error(error: &SimulatorError, language: Language) -> String {
    use SimulatorError::*;
    match error {
        Fault(finding, _) => {
            format!("in `{}`: {}", finding.kernel, crate::finding(finding, language).message)
        }
        Unsupported(feature) => format!("not supported on the simulator: {feature}"),
        Unknowable(reason) => unknowable(*reason),
        Cancelled => "the kernel was interrupted".into(),
        Refused(refusal) => format!("the kernel cannot be launched: {}", launch::problem(*refusal)),
        OutOfMemory { wanted, free } => format!(
            "{} cannot be allocated: the simulator has {} of device memory free",
            size_text(*wanted),
            size_text(*free)
        ),
        HostOutOfMemory => "this computer has too little memory to simulate the launch".into(),
        InvalidPtx(problem) => problem.clone(),
        NoSuchKernel(name) => format!("the module has no kernel `{name}`"),
        NoSuchVariable(name) => format!("there is no variable `{name}`"),
        WrongArguments(name) => format!("the arguments do not have the sizes of the parameters of `{name}`"),
        InvalidRange { address, bytes } => {
            format!("{} at {:#x} is not a valid range of device memory", counted(*bytes, "byte"), address.0)
        }
        HeapIsFixed => format!(
            "the heap's size cannot be set once a kernel that uses `malloc` has been launched. Call `{}` first",
            language.choose("device_reset()", "cudaDeviceReset()")
        ),
        PrintfBufferIsFixed => {
            "the size of `printf`'s buffer cannot be set once a kernel that prints has been launched"
                .to_owned()
        }
        StackTooLarge { limit } => format!("a thread's stack cannot be larger than {}", size_text(*limit)),
    }
}

fn unknowable(reason: Unknowable) -> String {
    match reason {
        Unknowable::UsesGpuHeap => "it uses memory that a kernel allocated on the GPU".into(),
        Unknowable::FreesGpuHeap => "it frees memory that a kernel allocated on the GPU".into(),
        Unknowable::CallsGpuFunction => "it calls a function pointer that was made on the GPU".into(),
        Unknowable::WaitsForSkippedBlock => "it waits for a block that was not rehearsed".into(),
        Unknowable::WaitsForOtherWork => "it may be waiting for the host, or for another stream".into(),
        Unknowable::Unreadable(code) => format!("reading the device's memory failed with `{}`", code.name()),
    }
}
