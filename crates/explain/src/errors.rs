//! Why the device did not do what it was asked, and the remarks that it makes.

use crate::{Language, launch, simulator_error, size_text};
use warpbook_model::command::Handle;
use warpbook_model::device::Limit;
use warpbook_model::error::*;
use warpbook_model::{ErrorCode, Failure, Mistake, SimulatorError};

pub(crate) fn where_to_look(language: Language) -> String {
    let work = language.choose("cell", "program");
    format!(
        "To see the line and the thread, run the {work} again after `:check on`, or on the simulator with \
         `:device sim`"
    )
}

/// "`a`, `b` or `c`"
fn one_of(kernels: &[String]) -> String {
    let quoted: Vec<_> = kernels.iter().map(|name| format!("`{name}`")).collect();
    match quoted.as_slice() {
        [] => "a kernel".into(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} or {last}", most.join(", ")),
    }
}

/// What the code of a GPU's fault shows, if it shows anything.
pub(crate) fn gpu_fault(code: ErrorCode, suspects: &[String]) -> Option<String> {
    let event = match code {
        ErrorCode::ILLEGAL_ADDRESS => "used an address outside its memory",
        ErrorCode::MISALIGNED_ADDRESS => "used an address that is not a multiple of the value's size",
        ErrorCode::HARDWARE_STACK => "overflowed or damaged its stack",
        ErrorCode::ASSERT => "failed an assertion",
        _ => return None,
    };
    Some(format!("the GPU stopped {}, which {event}", one_of(suspects)))
}

/// The error with its code and its wording.
pub fn failure(error: &DeviceError, language: Language) -> Failure {
    let mistake = match error {
        DeviceError::LimitRefused { limit: Limit::MallocHeapSize, .. } => Some(Mistake::LateHeapSize),
        DeviceError::Cubin => Some(Mistake::WrongImage),
        DeviceError::Driver(_, log) if log.contains(warpbook_model::UNLINKED_CODE) => {
            Some(Mistake::UnlinkedCode)
        }
        _ => None,
    };
    Failure { code: error.code(), message: message(error, language), mistake }
}

fn message(error: &DeviceError, language: Language) -> String {
    let inner = |cause| message(cause, language);
    match error {
        DeviceError::Simulator(error) => simulator_error(error, language),
        DeviceError::Driver(_, text) => text.clone(),
        DeviceError::NoGpu(reason) => format!(
            "{}. The simulator needs no GPU: switch with `:device sim`, or set WARPBOOK_DEVICE=sim",
            no_gpu(reason)
        ),
        DeviceError::Lost { cause, assertions, suspects } => {
            match (assertions.first(), gpu_fault(cause.code(), suspects)) {
                (Some(first), _) => format!("`assert({})` failed in {}", first.condition, one_of(suspects)),
                (None, Some(fault)) => format!("{fault}. {}", where_to_look(language)),
                _ if matches!(**cause, DeviceError::Driver(ErrorCode::LAUNCH_TIMEOUT, _)) => format!(
                    "the system stopped {}, which ran for too long. This GPU also drives a display, whose \
                     watchdog ends a kernel after a few seconds (two on Windows and in WSL). Look for a loop that \
                     never ends, or split the work into several shorter launches",
                    one_of(suspects)
                ),
                _ if cause.code() == ErrorCode::LAUNCH_TIMEOUT => {
                    format!("the GPU stopped {}: {}", one_of(suspects), inner(cause))
                }
                _ => format!(
                    "the GPU stopped {}: {}. {}",
                    one_of(suspects),
                    inner(cause),
                    where_to_look(language)
                ),
            }
        }
        DeviceError::Bug(finding) => crate::finding(finding, language).message,
        DeviceError::CooperativeGrid(refusal) => {
            format!(
                "{}. {}",
                launch::problem(*refusal),
                launch::fix(*refusal, language).trim_end_matches('.')
            )
        }
        DeviceError::TimedOut(cap) => format!(
            "a launch ran for more than {} s, which is the cap that WARPBOOK_LAUNCH_TIMEOUT sets on this \
             machine. Look for a loop that never ends, or split the work into several launches",
            cap.as_secs_f64()
        ),
        DeviceError::Interrupted => "the launch was interrupted".into(),
        DeviceError::OutOfMemory { wanted, free, total, held, is_capped, is_simulator } => {
            let [wanted, free, total, held] = [wanted, free, total, held].map(|bytes| size_text(*bytes));
            format!(
                "cannot allocate {wanted}: the device has {free} free of {total}{}, and your buffers and \
                 variables hold {held}. Allocate less, or {} that you no longer need",
                match (is_capped, is_simulator) {
                    (true, _) => " (the cap that WARPBOOK_MEMORY_LIMIT sets)",
                    (_, true) =>
                        " (the simulator's share of this machine's memory, which WARPBOOK_MEMORY_LIMIT can change)",
                    _ => "",
                },
                language.choose("`drop` the buffers", "`cudaFree` the memory"),
            )
        }
        DeviceError::OverlappingCopy => "cannot copy between ranges that overlap, as CUDA leaves the \
             result undefined. Copy through another buffer"
            .into(),
        DeviceError::UnknownHandle(handle) => format!(
            "the {} does not exist: it was never created, or has been destroyed",
            if matches!(handle, Handle::Stream(_)) { "stream" } else { "event" }
        ),
        DeviceError::NoTime { is_timed: true } => "an event has not been recorded, so it has no time".into(),
        DeviceError::NoTime { .. } => {
            "an event was created with `cudaEventDisableTiming`, so it has no time".into()
        }
        DeviceError::LimitRefused { limit, value, cause } => {
            let (what, function) = match (limit, cause.code()) {
                (Limit::MallocHeapSize, ErrorCode::INVALID_VALUE) => ("the heap", "malloc"),
                (Limit::PrintfFifoSize, ErrorCode::INVALID_VALUE) => ("the `printf` buffer", "printf"),
                _ => {
                    return format!(
                        "cannot set `{}{limit:?}` to {value}: {}",
                        language.choose("Limit::", "cudaLimit"),
                        inner(cause)
                    );
                }
            };
            format!(
                "the size of {what} cannot be set once a kernel that uses `{function}` has been launched. \
                 Call {} frees every buffer",
                language.choose(
                    "`device_reset()` first, which keeps your definitions but",
                    "`cudaDeviceReset()` first, which"
                )
            )
        }
        DeviceError::NotLoaded { kernel, cause } => format!("cannot load `{kernel}`: {}", inner(cause)),
        DeviceError::UnknownKernel => "the kernel is not loaded on this device".into(),
        DeviceError::NoStorage(name) => {
            format!("`{name}` has no storage on the device: the compiler left it out")
        }
        DeviceError::VariableResized(name) => {
            format!("`{name}` has changed its size without being defined again")
        }
        DeviceError::NoDeviceRuntime(unreadable) => format!(
            "it needs the device runtime, but {}. `warpbook doctor` can tell more",
            unreadable.as_ref().map_or("the toolkit has no libcudadevrt.a".into(), |(path, why)| format!(
                "{path} cannot be read: {why}"
            ))
        ),
        DeviceError::Cubin => "a cubin is not supported on the simulator, which runs PTX and not machine \
             code."
            .into(),
        DeviceError::NoLibrary(library) => missing_library(library),
        DeviceError::Library(function, status) => format!("`{function}` failed with status {status}"),
        DeviceError::Trial(TrialError::Nested { inner, outer }) => {
            format!("`{}` cannot run inside `{}`. Call one after the other", inner.name(), outer.name())
        }
        DeviceError::Trial(TrialError::NotOpen) => "no `inspect` or `bench` is under way".into(),
        DeviceError::Trial(TrialError::NoLaunch(warpbook_model::trial::Purpose::Trace)) => {
            "the closure given to `trace` launched no kernel".into()
        }
        DeviceError::Trial(TrialError::NoDebugBuild(kernel)) => {
            format!("`{kernel}` cannot be traced, as it was not built from source with debug information")
        }
        DeviceError::Trial(TrialError::TooMuchToTrace(bytes)) => format!(
            "a trace keeps a copy of the buffers that its launches use, and these have more than {}. Trace \
             the same kernel on smaller buffers",
            crate::size_text(*bytes)
        ),
        DeviceError::Trial(TrialError::TraceLost) => {
            "this trace was lost when the GPU was restarted. Call `trace` again".into()
        }
        DeviceError::Trial(TrialError::BadQuestion(reason)) => reason.clone(),
        DeviceError::Trial(TrialError::NoLaunch(purpose)) => format!(
            "the closure given to `{}` launched no kernel. To time the host's work or its copies, use \
             `std::time::Instant`",
            purpose.name()
        ),
        DeviceError::Trial(TrialError::UnbalancedHeap) => {
            "`bench` repeats its launches, so they must `free` what they `malloc`, and nothing else. Put \
             the launch that allocates and the launch that frees in one closure"
                .into()
        }
        DeviceError::Trial(TrialError::NoRoomForBackup(cause)) => {
            format!(
                "to leave memory as it was, each buffer that may change is copied first, but warpbook {}",
                inner(cause)
            )
        }
        DeviceError::BadSetting { name, value, expected } => {
            let expected = match expected {
                SettingForm::Size => "a size such as 512M or 4G",
                SettingForm::Seconds => "a number of seconds above 0",
                SettingForm::Card => "`H100` or `H200`",
                SettingForm::Count => "a whole number above 0",
            };
            format!(
                "the environment variable {name} is `{value}`, but it must be {expected}. Correct or unset \
                 it, and restart the kernel"
            )
        }
        DeviceError::System(text) => {
            format!("the operating system refused a request of the device's: {text}")
        }
    }
}

pub fn missing_library(library: &str) -> String {
    format!("NVIDIA's {library} library is not installed. `warpbook setup --libraries` fetches it")
}

pub fn no_gpu(reason: &NoGpu) -> String {
    const OLDER_COMPILERS: &str = ". `warpbook setup` fetches older compilers that suit it";
    match reason {
        NoGpu::NoDriver => "no NVIDIA driver is installed".into(),
        NoGpu::OldDriver { has, needed, for_toolkit } => format!(
            "the NVIDIA driver supports CUDA {}.{}, but {} needs CUDA {}.{}{}",
            has.0,
            has.1,
            if *for_toolkit { "the toolkit's code" } else { "warpbook" },
            needed.0,
            needed.1,
            if *for_toolkit { OLDER_COMPILERS } else { ", so the GPU needs a newer driver" }
        ),
        NoGpu::OldCard { name, has, needed, for_toolkit } => format!(
            "the {name} has compute capability {}.{}, and the oldest that {} is {}.{}{}",
            has.0,
            has.1,
            if *for_toolkit { "the toolkit compiles for" } else { "warpbook can use" },
            needed.0,
            needed.1,
            if *for_toolkit { OLDER_COMPILERS } else { "" }
        ),
        NoGpu::Prohibited { name } => format!("the compute mode of the {name} is set to prohibited"),
        NoGpu::NoCard(Some(list)) => format!("CUDA_VISIBLE_DEVICES is `{list}`, which leaves no GPU visible"),
        NoGpu::NoCard(None) => "the NVIDIA driver finds no GPU".into(),
        NoGpu::Refused(ErrorCode::DEVICES_UNAVAILABLE, _) => {
            "the GPU is busy: another process has it to itself, and `nvidia-smi` shows which".into()
        }
        NoGpu::Refused(ErrorCode::MEMORY_ALLOCATION, _) => {
            "the GPU is busy: other processes have filled its memory, and `nvidia-smi` shows which".into()
        }
        NoGpu::Refused(ErrorCode::SYSTEM_DRIVER_MISMATCH, _) => {
            "the NVIDIA driver's library and its kernel module have different versions, which a reboot \
             usually cures"
                .into()
        }
        NoGpu::Refused(code, text) => format!("the NVIDIA driver cannot start: {text} (error {})", code.0),
    }
}

pub fn remark(remark: &Remark, language: Language) -> String {
    match remark {
        Remark::NotRehearsed { kernel, reason } => {
            format!(
                "`{kernel}` could not be rehearsed: {}.",
                not_rehearsed(reason, language).trim_end_matches('.')
            )
        }
        Remark::EstimatedTime(card) => format!(
            "On the simulator, the time between two events is an estimate of how long the launches and copies between \
             them would take on {}.",
            crate::estimate::card_name(card)
        ),
        Remark::Sampled(kernel) => {
            format!("What came after `{kernel}` did not see all its results, since it was sampled.")
        }
        Remark::CopiesNotTimed => "The closure's copies to and from the host are not in the time.".into(),
    }
}

fn not_rehearsed(reason: &NotRehearsed, language: Language) -> String {
    match reason {
        NotRehearsed::Timing => language.choose(
            "an `Event` has been recorded in this cell, and its time would be wrong",
            "an event has been recorded, and its time would be wrong",
        ),
        NotRehearsed::InGraph => "it is being captured, and only a graph's first launch can be",
        NotRehearsed::AsksAboutDevice => "it asks about the GPU, and only the GPU can answer",
        NotRehearsed::NoDebugBuild => "it has no `-G` build",
        NotRehearsed::PastBudget => "its `-G` build is too large",
        NotRehearsed::UnknownVariable(name) => {
            return format!("the value of `{name}` cannot be read from the GPU");
        }
        NotRehearsed::DeviceBusy => "kernels on other streams were still changing the memory",
        NotRehearsed::Simulator(SimulatorError::Cancelled) => {
            "it ran past the cap that WARPBOOK_LAUNCH_TIMEOUT sets"
        }
        NotRehearsed::Simulator(error) => return simulator_error(error, language),
    }
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpus_fault_names_its_suspects() {
        let told = |code, language| {
            let cause = DeviceError::Driver(code, "unspecified launch failure".into()).into();
            let suspects = vec!["scale".into(), "sum<float>".into()];
            failure(&DeviceError::Lost { cause, assertions: Vec::new(), suspects }, language).message
        };
        let address = told(ErrorCode::ILLEGAL_ADDRESS, Language::Rust);
        assert!(
            address.starts_with("the GPU stopped `scale` or `sum<float>`, which used an address outside")
        );
        assert!(address.contains("run the cell again"));
        let other = told(ErrorCode::LAUNCH_FAILURE, Language::C);
        assert!(other.starts_with("the GPU stopped `scale` or `sum<float>`: unspecified launch failure."));
        assert!(other.contains("run the program again"));
        assert!(told(ErrorCode::LAUNCH_TIMEOUT, Language::C).contains("drives a display"));
    }
}
