//! The bugs that are found on the host's side of a launch, and crashes of the host's code.

use super::{BugText, copies, streams, thread_name};
use crate::errors::{gpu_fault, where_to_look};
use crate::{Language, launch, size_text};
use warpbook_model::Finding;
use warpbook_model::host_bug::*;
use warpbook_model::wording::counted;

/// A launch has no function to name, and its findings carry this in place of one.
pub const LAUNCH: &str = "<<< >>>";

pub(super) fn bug(bug: &HostBug, finding: &Finding, language: Language) -> BugText {
    let kernel = &finding.kernel;
    match bug {
        HostBug::RefusedLaunch(refusal) => {
            BugText::plain(format!("`{kernel}` was not launched: {}", launch::problem(*refusal)))
                .because(launch::fix(*refusal, language))
        }
        HostBug::ImpossibleLaunch { quantity, value } => {
            let what = match quantity {
                LaunchQuantity::Blocks => "blocks",
                LaunchQuantity::Threads => "threads in a block",
                LaunchQuantity::SharedBytes => "bytes of shared memory",
            };
            let problem = if *value < 0 { "cannot be negative" } else { "is more than any device allows" };
            BugText::plain(format!("The launch asks for {value} {what}, which {problem}."))
        }
        HostBug::GpuFault { code, suspects } => {
            BugText::plain(gpu_fault(*code, suspects).unwrap_or_default())
                .because(where_to_look(language) + ".")
        }
        HostBug::GpuAssertion { condition } => {
            let who = finding.thread.map_or("a thread".into(), |thread| thread_name(thread, finding.shape));
            let event = format!("false in {}", counted(finding.count, "thread"));
            BugText { event, ..BugText::plain(format!("`assert({condition})` failed in {who}")) }
        }
        HostBug::BadRange { role, bytes, problem } if language == Language::Rust => {
            BugText::plain(range_in_rust(*role, *bytes, problem))
        }
        HostBug::BadRange { role, bytes, problem } => range_in_c(*role, *bytes, problem),
        HostBug::BadFree(problem) => free(*problem, language),
        HostBug::SwappedCopy { to_device } => {
            let (said, found, other) = match to_device {
                true => ("HostToDevice", "the device to the host", "DeviceToHost"),
                false => ("DeviceToHost", "the host to the device", "HostToDevice"),
            };
            BugText::plain(format!(
                "the arguments of this copy look swapped: its direction is `cudaMemcpy{said}`, but its \
                 pointers go from {found}"
            ))
            .because(format!(
                "The destination comes first, as in an assignment. Swap the two pointers, or use \
                 `cudaMemcpy{other}`."
            ))
        }
        HostBug::SwappedSymbol => BugText::plain(
            "the arguments of this copy look swapped: the variable is in the other pointer's place",
        )
        .because("The destination comes first, as in an assignment."),
        HostBug::NegativeSize { bytes, .. } => copies::negative_size(*bytes),
        HostBug::FailedAllocation { bytes } => copies::failed_allocation(*bytes),
        HostBug::PastHostAllocation { role, bytes, offset, size, .. } => {
            copies::past_host_allocation(*role, *bytes, *offset, *size)
        }
        HostBug::UnwrittenCopy { bytes, unwritten, cause } => {
            copies::unwritten(*bytes, *unwritten, cause, language)
        }
        HostBug::ShortDownload(size) => copies::short_download(size),
        HostBug::MixedTypes { to, from } => copies::mixed_types(to, from),
        HostBug::FillValue { value, element } => {
            copies::fill_value(f64::from_bits(*value), element.as_deref())
        }
        HostBug::Leak { count, bytes } => copies::leak(*count, *bytes),
        HostBug::PitchIgnored { width, pitch } => copies::pitch_ignored(kernel, *width, *pitch),
        HostBug::GeneratorNotStored(parameter) => super::notes::generator_not_stored(kernel, parameter),
        HostBug::StreamRace { uses, name, missing } => {
            streams::race(uses, name.as_deref(), *missing, language)
        }
        HostBug::EarlyTime { has_failed } => streams::early_time(*has_failed),
        HostBug::EarlyClock => streams::early_clock(kernel, language),
        HostBug::LostOutput => BugText {
            event: "a launch returns at once, before the kernel has run".into(),
            ..BugText::plain(
                "the program ended without waiting for its kernels, so their `printf` output would be \
                 lost. warpbook waited, and it is shown here",
            )
            .because("Call `cudaDeviceSynchronize()` after the last launch.")
        },
        HostBug::Capture(mistake) => capture(mistake, &call_name(kernel)),
        HostBug::BadArgument { name, value, rule } => super::libraries::argument(kernel, name, *value, rule),
        HostBug::BadOperand { name, problem } => super::libraries::operand(kernel, name, problem, language),
    }
}

/// "`cudaMalloc`", or "a launch".
pub fn call_name(function: &str) -> String {
    if function == LAUNCH { "a launch".into() } else { format!("`{function}`") }
}

pub fn label(label: &HostLabel) -> String {
    match label {
        HostLabel::Launched(kernel) => format!("`{kernel}` was launched here"),
        HostLabel::Allocated(bytes) => format!("{bytes} bytes were allocated here"),
        HostLabel::Freed => "it was freed here".into(),
        HostLabel::CaptureBegan => "the capture began here".into(),
        HostLabel::LaunchReturns => "a launch returns at once".into(),
        HostLabel::EarlierUse => "it is used here".into(),
        HostLabel::Copied(bytes) => format!("{bytes} bytes were written here"),
        HostLabel::Recorded => "the event was recorded here".into(),
        HostLabel::NullUsed => "the null pointer is used here".into(),
        HostLabel::ArgumentCopied => "this launch copies the object, and then destroys the copy".into(),
    }
}

fn range_in_rust(role: Role, bytes: u64, problem: &RangeProblem) -> String {
    let verb = match role {
        Role::Source | Role::Texture => "read",
        Role::Destination => "write",
        Role::Filled => "fill",
    };
    let place = match problem {
        RangeProblem::Null => "a null pointer",
        RangeProblem::Freed => "an address that is in a buffer that has been freed",
        RangeProblem::NotDeviceMemory | RangeProblem::Array => {
            "an address that is in no buffer or variable. The host cannot reach memory from a kernel's \
             `malloc`"
        }
        &RangeProblem::PastEnd { offset, size, element_bytes, ref variable } => {
            let owner = variable.as_ref().map_or("the buffer".into(), |name| format!("`{name}`"));
            let is_whole = element_bytes > 1
                && offset.is_multiple_of(element_bytes)
                && bytes.is_multiple_of(element_bytes);
            let (width, unit) = if is_whole { (element_bytes, "element") } else { (1, "byte") };
            let (taken, room) = (counted(bytes / width, unit), counted(size / width, unit));
            return format!(
                "cannot {verb} {taken} starting at {unit} {}: {owner} has only {room}",
                offset / width
            );
        }
    };
    format!("cannot {verb} {} at {place}", size_text(bytes))
}

fn range_in_c(role: Role, bytes: u64, problem: &RangeProblem) -> BugText {
    let role = match role {
        Role::Source => "the source",
        Role::Destination => "the destination",
        Role::Filled => "the memory",
        Role::Texture => "the texture's memory",
    };
    match problem {
        RangeProblem::Null => BugText::plain(format!("{role} is a null pointer")).because(
            "It was never allocated, or its allocation failed. A function that allocates for its caller \
             needs the pointer's address.",
        ),
        RangeProblem::Freed => {
            BugText::plain(format!("{role} has been freed")).because("Free memory only after its last use.")
        }
        RangeProblem::NotDeviceMemory => BugText::plain(format!(
            "{role} should be device memory, but it is not in any allocation of the device"
        ))
        .because(
            "Pass the pointer that `cudaMalloc` gave, with no `&` before it. For a `__device__` or \
             `__constant__` variable, use `cudaMemcpyToSymbol` or `cudaGetSymbolAddress`.",
        ),
        RangeProblem::Array => BugText::plain(format!(
            "{role} is a `cudaArray`, which is not a pointer to memory"
        ))
        .because("An array has a layout of its own. Use `cudaMemcpy2DToArray` or `cudaMemcpy2DFromArray`."),
        RangeProblem::PastEnd { offset, size, variable: Some(_), .. } => BugText::plain(format!(
            "this goes past the end of the variable: it takes {bytes} bytes from byte {offset} on, but the \
             variable has {size}"
        ))
        .because("The size and the offset are in bytes. `sizeof` gives the variable's size."),
        RangeProblem::PastEnd { offset, size, .. } => {
            let from = if *offset == 0 { String::new() } else { format!(" from byte {offset} on") };
            BugText::plain(format!(
                "this goes past the end of {role}: it takes {bytes} bytes{from}, but the allocation has \
                 {size}"
            ))
            .because(
                "Sizes are in bytes, both here and where memory is allocated: `n * sizeof(float)`, not `n`.",
            )
        }
    }
}

fn free(problem: FreeProblem, language: Language) -> BugText {
    const PAIRS: &str = "`cudaFree` frees what `cudaMalloc` and `cudaMallocManaged` gave, `cudaFreeHost` \
         what `cudaMallocHost` gave, and `free` what `malloc` gave.";
    let (message, fix) = match problem {
        FreeProblem::NeverAllocated => {
            ("this pointer did not come from any of CUDA's allocating functions", PAIRS)
        }
        FreeProblem::FreedAlready => ("this memory has been freed already", "Free each allocation once."),
        FreeProblem::NotTheStart => {
            ("this pointer is not the start of its allocation", "Keep the original pointer, and free that.")
        }
        FreeProblem::Variable => ("this is a variable, which cannot be freed", PAIRS),
        FreeProblem::Pinned => ("this is pinned host memory", PAIRS),
        FreeProblem::NotPinned => ("this is not pinned host memory", PAIRS),
        FreeProblem::GivenToHost { is_pinned: true } => (
            "pinned memory from `cudaMallocHost` or `cudaHostAlloc` is given to `free` or `delete`",
            "Free it with `cudaFreeHost`.",
        ),
        FreeProblem::GivenToHost { is_pinned: false } => (
            "memory from `cudaMalloc` or `cudaMallocManaged` is given to `free` or `delete`",
            "Free it with `cudaFree`.",
        ),
    };
    language.choose(
        BugText::plain(format!("cannot free a buffer: {message}")),
        BugText::plain(message).because(fix),
    )
}

fn capture(mistake: &CaptureMistake, call: &str) -> BugText {
    use CaptureMistake::*;
    const NOTHING_RUNS: &str = "Captured work does not run until its graph is launched. Move this call \
         after `cudaStreamEndCapture`.";
    let forbidden = || BugText::plain(format!("{call} is not allowed while a stream is being captured"));
    match mistake {
        Allocates => forbidden().because(
            "A graph would not repeat it. Allocate before the capture and free after it, or use \
             `cudaMallocAsync` and `cudaFreeAsync` in the stream.",
        ),
        Waits => forbidden().because(NOTHING_RUNS),
        NotCapturable(what) => BugText::plain(format!(
            "{call} is not allowed on a stream that is being captured"
        ))
        .because(match what {
            Uncapturable::Wait => NOTHING_RUNS,
            Uncapturable::Callback => "Use `cudaLaunchHostFunc`, which can be captured.",
            Uncapturable::GraphLaunch => "To put one graph in another, use `cudaGraphAddChildGraphNode`.",
        }),
        CapturedEvent => BugText::plain(
            "the event was last recorded in a capture, where it marks a dependency and no moment",
        )
        .because(
            "Record it before or after `cudaGraphLaunch`. For a moment inside the graph, use \
             `cudaEventRecordWithFlags` with `cudaEventRecordExternal`.",
        ),
        UsesDefaultStream => BugText::plain(format!(
            "{call} uses the default stream, which would wait for a stream that is being captured"
        ))
        .because(
            "Give it the captured stream: as the fourth value in `<<< >>>`, or with the `Async` form of \
             the call.",
        ),
        LaunchOutside => BugText::plain(
            "this launch goes to the default stream, so it runs now and is not part of the graph",
        )
        .because("Give it the captured stream, as the fourth value in `<<< >>>`."),
        NeverEnded => BugText::plain("this capture was never ended, so none of the work in it has run")
            .because("Call `cudaStreamEndCapture`, and then `cudaGraphInstantiate` and `cudaGraphLaunch`."),
        EndedInOtherStream => BugText::plain("the capture did not begin in this stream")
            .because("End it in the stream that began it."),
        EndedInOtherThread => BugText::plain("another thread began the capture")
            .because("End it in the thread that began it, or begin it with `cudaStreamCaptureModeRelaxed`."),
        NotJoined => BugText::plain(
            "a stream that was forked from this one has work that was never joined to it again",
        )
        .because(
            "Record an event in that stream after its last work, and give it to `cudaStreamWaitEvent` \
                 on this one.",
        ),
        Merged => BugText::plain("the event belongs to another capture, and two captures cannot be merged")
            .because("Begin one capture only. Other streams join it by waiting for one of its events."),
        EventFromOutside => {
            BugText::plain("a captured stream cannot wait for an event that was recorded outside the capture")
                .because("Wait for it before the capture begins, or pass `cudaEventWaitExternal`.")
        }
    }
}

/// What the host's code did, and how to fix it.
pub fn crash(cause: CrashCause) -> (&'static str, &'static str) {
    match cause {
        CrashCause::DevicePointer => (
            "it used a device pointer on the host",
            "Only kernels can read or write what `cudaMalloc` gives. Copy it to host memory with \
             `cudaMemcpy`, or allocate it with `cudaMallocManaged`, which both sides can use. Free it with \
             `cudaFree`.",
        ),
        CrashCause::FreedMemory => {
            ("it used memory that had been freed", "Free memory only after its last use.")
        }
        CrashCause::PastAllocation => (
            "it went past the end of an allocation",
            "Check the index, and that the size was given in bytes: `n * sizeof(float)`, not `n`.",
        ),
        CrashCause::ManagedWhileBusy => (
            "it used managed memory while the GPU may still have been at work",
            "Call `cudaDeviceSynchronize()` between a launch and the host's next use of any managed memory, \
             even memory that the kernel does not touch. WSL, Windows and cards older than compute capability \
             6.0 need that.",
        ),
        CrashCause::NullPointer => (
            "it used a null or uninitialised pointer",
            "The pointer was never set, or its allocation failed and the result was not checked.",
        ),
        CrashCause::StackOverflow => (
            "its stack overflowed",
            "A function's arrays must fit in a few MiB: allocate a large one with `malloc`, `new` or \
             `std::vector`. Otherwise look for a recursion that never ends.",
        ),
        CrashCause::DivisionByZero => ("it divided an integer by zero", "Check the divisor."),
        CrashCause::UnreachableCode => (
            "it reached code that the compiler took to be unreachable",
            "Look for a function that returns a value and lacks its `return`.",
        ),
        CrashCause::Abort => (
            "it aborted",
            "A failed `assert`, an exception that nothing caught, or a bad `free` says why in the output \
             above.",
        ),
        CrashCause::InvalidFree => ("it gave CUDA's memory to `free` or `delete`", ""),
        CrashCause::WildAddress => (
            "it used an address where there is no memory",
            "Look for an index past the end of an array, or a pointer that was never set.",
        ),
    }
}
