//! Words the errors of calls: assertions, traps, the stack, `free`, and launches from a kernel.

use super::BugText;
use crate::simulator::{limit_name, size_text};
use crate::{Language, launch};
use warpbook_model::device::Limit;
use warpbook_model::finding::{ChildRefusal, FormatProblem, FreedPointer, MemoryKind};
use warpbook_model::wording::counted;

pub fn assertion(who: &str, condition: &str) -> BugText {
    BugText::new(format!("it fails in {who}"), &format!("The assertion `{condition}` fails in {who}."))
}

pub fn trap(who: &str) -> BugText {
    BugText::continued(format!("{who} traps"), ", which aborts the kernel")
}

pub fn bad_format(who: &str, problem: &FormatProblem) -> BugText {
    match *problem {
        FormatProblem::Modifier(modifier, letter) => {
            let instead = if modifier == 'L' { String::new() } else { "ll".into() };
            BugText::continued(
                format!("{who} prints with `%{modifier}{letter}`"),
                &format!(", but `printf` in a kernel has no `{modifier}` modifier. The values after it come out wrong too"),
            )
            .because(format!("It has only `h`, `l` and `ll`. Write `%{instead}{letter}`."))
        }
        FormatProblem::TooManyArguments => BugText::continued(
            format!("{who} prints more than 32 values"),
            ", but `printf` in a kernel takes at most 32 after its format",
        )
        .because("Split it into several calls."),
    }
}

pub fn stack_overflow(
    who: &str,
    callee: &str,
    depth: u64,
    stack_bytes: Option<u64>,
    language: Language,
) -> BugText {
    let event = format!("{who} calls `{callee}`");
    let Some(stack) = stack_bytes.map(size_text) else {
        return BugText::continued(event, &format!(" {depth} calls deep, which no stack can hold"))
            .because("The recursion does not seem to end. Check its base case.");
    };
    BugText::continued(event, &format!(" {depth} calls deep, and its stack of {stack} is full")).because(format!(
        "Check that the recursion has a base case. If it is meant to go this deep, raise the limit {}, or use a loop.",
        limit_name(Limit::StackSize, language)
    ))
}

pub fn null_call(who: &str) -> BugText {
    BugText::continued(format!("{who} calls a null function pointer"), "")
}

pub fn invalid_call(who: &str, address: u64) -> BugText {
    BugText::continued(format!("{who} calls address {address:#x}, which is not a device function"), "").because(
        "A function's address, or an object with virtual functions, must be made in device code to be used there.",
    )
}

pub fn invalid_free(who: &str, pointer: FreedPointer) -> BugText {
    let what = match pointer {
        FreedPointer::FreedAlready => "a block that has been freed already".into(),
        FreedPointer::Shared => "shared memory".into(),
        FreedPointer::Local => "a local variable".into(),
        FreedPointer::InsideBlock { offset } => {
            format!("a pointer that is {} into a block", counted(offset, "byte"))
        }
        FreedPointer::NotFromHeap => "memory that did not come from the device heap".into(),
        FreedPointer::Unknown { address } => format!("address {address:#x}, which `malloc` never returned"),
    };
    BugText::continued(format!("{who} frees {what}"), "").because(match pointer {
        FreedPointer::FreedAlready => "Free each block once, and from one thread only.",
        FreedPointer::InsideBlock { .. } => "Pass `free` the very pointer that `malloc` returned.",
        _ => "Only a pointer that `malloc` or `new` returned in a kernel can be freed there.",
    })
}

pub fn private_argument(who: &str, child: &str, parameter: &str, memory: MemoryKind) -> BugText {
    let space = if memory == MemoryKind::Local { "local" } else { "shared" };
    BugText::continued(format!("{who} launches `{child}` with `{parameter}` pointing to {space} memory"), "")
        .because("A child kernel sees only global memory. Pass the value itself, or memory from `malloc`.")
}

pub fn child_not_launched(who: &str, child: &str, refusal: ChildRefusal, language: Language) -> BugText {
    let reason = match refusal {
        ChildRefusal::Shape(refusal) => launch::problem(refusal),
        ChildRefusal::TooManyPending { limit } => format!(
            "{limit} child launches are pending already, which is the limit ({})",
            limit_name(Limit::DevRuntimePendingLaunchCount, language)
        ),
    };
    BugText::continued(format!("{who} launches `{child}`"), &format!(", which never runs: {reason}"))
        .because("A launch from a kernel fails silently unless the thread checks `cudaGetLastError()`.")
}
