//! Words a bad address: what is wrong with it, and what most likely led there.

use super::BugText;
use super::names::{array_extent, array_name, element_name, verb};
use crate::Language;
use crate::simulator::{limit_name, size_text};
use warpbook_model::device::Limit;
use warpbook_model::finding::{ArrayElement, MemoryKind, NullCause, OverrunCause, PointerCause};
use warpbook_model::profile::Action;
use warpbook_model::wording::counted;

fn access(who: &str, action: Action, what: &str, rest: &str) -> BugText {
    BugText::continued(format!("{who} {} {what}", verb(action)), rest)
}

fn overrun_cause(element: &ArrayElement, cause: OverrunCause) -> String {
    use OverrunCause::*;
    let (array, (index, length)) = (array_name(element), element.index_and_length());
    let (bytes, elements) = (counted(element.array_bytes, "byte"), counted(length, "element"));
    match cause {
        NoDynamicShared => format!(
            "{array} is `extern __shared__`, so the launch gives its size, and this launch gave none. Pass \
             the size in bytes as the third value: `<<<grid, block, bytes>>>`."
        ),
        DynamicSharedInElements => format!(
            "The launch gave {bytes} of dynamic shared memory. That size is in bytes, not elements: \
             multiply it by {}.",
            element.stride().unwrap_or(element.bytes)
        ),
        DynamicSharedTooSmall => {
            format!("The third value of the launch sets the size of {array}, and it was only {bytes}.")
        }
        GarbageIndex => "The index is the garbage that uninitialised memory holds.".into(),
        UnsignedWrapped => format!(
            "The index is {} wrapped around: `threadIdx` and `blockIdx` are unsigned, so a difference that \
             should be negative overflows. Test for the first thread before subtracting.",
            index - (1 << 32)
        ),
        IndexOverflowed => "The index overflowed: an `int` holds at most 2147483647. Compute it in a \
             64-bit type, such as `size_t`."
            .into(),
        NegativeIndex => "The index is negative. Threads at the edge have no neighbour on that side, and \
             need a guard."
            .into(),
        RoomForOne { threads } => format!(
            "The launch has {threads} threads, and {array} has room for one element. Check that its size \
             was multiplied by the number of elements."
        ),
        MissingGuard { threads } => format!(
            "The launch has {threads} threads for {elements}, and the extra threads run this line too. \
             Guard it with `if (i < n)`, and check that `n` is {length}."
        ),
        MissingRowOrColumnGuard { threads } => format!(
            "The launch has {threads} threads for {elements}. Guard both the row and the column: `if (row \
             < height && column < width)`."
        ),
        GuardTooWide { threads } => format!(
            "The launch has {threads} threads for {elements}, and the condition around this access lets \
             one of the extra threads through. Check that it tests every index, with `<` and not `<=`, \
             and that its bound is the size that was allocated."
        ),
        BlockTooWide { width } => {
            format!("The block is {width} threads wide, and {array} has room for {length}.")
        }
        MallocInElements => "`malloc` takes a size in bytes. Check that the count was multiplied by the \
             `sizeof` of an element."
            .into(),
        OffByOne => format!(
            "The last valid index is {}. Look for a `<=` that should be `<`, or a `+ 1` with no guard.",
            length.saturating_sub(1)
        ),
        FarPastEnd => format!(
            "The index runs well past the end. Check how it is computed, and that {array} is as large as \
             the kernel assumes."
        ),
    }
}

pub fn overrun(who: &str, action: Action, element: &ArrayElement, cause: Option<OverrunCause>) -> BugText {
    let mut what = element_name(element);
    if element.starts_inside() && element.stride().is_none_or(|stride| element.bytes > stride) {
        what = format!("{} bytes from {what}", element.bytes);
    }
    let text = access(who, action, &what, &format!(", but {}", array_extent(element)));
    BugText { cause: cause.map(|cause| overrun_cause(element, cause)), ..text }
}

pub fn misaligned(who: &str, action: Action, element: &ArrayElement, excess: u64) -> BugText {
    let rest = format!(
        " as one value of {0} bytes, which needs an address that is a multiple of {0}",
        element.bytes
    );
    access(who, action, &element_name(element), &rest).because(format!(
        "A pointer was cast to a wider type at an address that is {} past such a multiple. Start at an \
         aligned element, or access the elements one by one.",
        counted(excess, "byte")
    ))
}

pub fn null_pointer(who: &str, action: Action, cause: Option<&NullCause>, language: Language) -> BugText {
    let unnamed = access(who, action, "through a null pointer", "");
    match cause {
        Some(NullCause::Parameter(name)) => {
            access(who, action, &format!("through `{name}`, which is a null pointer"), "").because(
                language.choose(
                    "Pass a device buffer for it.",
                    "Allocate it with `cudaMalloc` first, and check that this succeeds.",
                ),
            )
        }
        Some(NullCause::HeapFull { heap_bytes }) => unnamed.because(format!(
            "`malloc` returned null because the device heap, of {}, is full. Check what `malloc` returns, \
             and free what is no longer needed or raise the limit {} before the first launch.",
            size_text(*heap_bytes),
            limit_name(Limit::MallocHeapSize, language)
        )),
        None => unnamed,
    }
}

pub fn use_after_free(who: &str, action: Action, element: &ArrayElement, language: Language) -> BugText {
    access(who, action, &element_name(element), ", but that memory has been freed").because(
        match element.memory {
            MemoryKind::Heap => {
                "Finish with the memory before `free` or `delete`, which a destructor may call."
            }
            _ => language.choose(
                "The pointer has outlived its buffer. Keep the buffer until no kernel needs it.",
                "The pointer has outlived its memory. Call `cudaFree` only once no kernel needs it.",
            ),
        },
    )
}

pub fn dangling_local(who: &str, action: Action) -> BugText {
    access(who, action, "a local variable of a function that has returned", "").because(
        "A pointer to a local variable is valid only in its own thread, and only until its function returns.",
    )
}

pub fn not_device_memory(
    who: &str,
    action: Action,
    address: u64,
    parameter: Option<&str>,
    cause: Option<PointerCause>,
) -> BugText {
    const COPY: &str =
        "A kernel cannot use the host's memory. Copy the data to device memory and use that pointer";
    let cause = cause.map(|cause| match (cause, parameter) {
        (PointerCause::NeverSet, _) => "The pointer was never set: it holds garbage.".into(),
        (PointerCause::CapturedThis, _) => "The lambda uses a member of its class, so it captured `this`, \
             which points to the host's memory. Capture a copy of the object with `[*this]`, or copy the \
             member to a local variable first."
            .into(),
        (PointerCause::VirtualTable, _) => "This call of a virtual function reads the object's table of \
             virtual functions. The object was constructed on the host, so the table is the host's. \
             Construct the object in a kernel, with `new`."
            .into(),
        (PointerCause::HostPointerInStruct, Some(name)) => format!(
            "`{name}` looks like a host pointer. {COPY} in the struct: copying a struct does not copy what \
             it points to."
        ),
        (_, Some(name)) => format!("`{name}` looks like a host pointer. {COPY} instead."),
        (_, None) => format!(
            "It looks like a host pointer. {COPY} instead: copying a struct or an array of pointers does \
             not copy what they point to."
        ),
    });
    let what = parameter.map_or(format!("address {address:#x}"), |name| format!("through `{name}`"));
    BugText { cause, ..access(who, action, &what, ", which is not in device memory") }
}

pub fn invalid(who: &str, action: Action, address: u64) -> BugText {
    access(who, action, &format!("address {address:#x}"), ", which is not memory that it can use")
}

pub fn past_parameters(who: &str) -> BugText {
    access(who, Action::Read, "past the end of the kernel's parameters", "")
}

pub fn local_atomic(who: &str, element: Option<&ArrayElement>) -> BugText {
    let what = element.filter(|element| element.name.is_some()).map_or("a variable".into(), element_name);
    access(who, Action::Atomic, &what, ", which is local to the thread").because(
        "Atomics work only on global and shared memory. Each thread has its own copy of a local variable.",
    )
}
