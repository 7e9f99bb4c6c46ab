//! Words the mistakes in the sizes and the contents of allocations, copies and fills.

use super::BugText;
use crate::{Language, size_text};
use warpbook_model::host_bug::{HostCause, Role, ShortSize, UnwrittenCause};

const STEP_BY_PITCH: &str = "The pitch is in bytes, so row `y` of a `float` image starts at \
     `(float*)((char*)image + y * pitch)`.";

fn size_fix(size: &ShortSize) -> String {
    match &size.element {
        Some(element) => format!("Sizes are in bytes, and this one probably lacks `* sizeof({element})`."),
        None => "That is the `sizeof` of a pointer, and not of what it points to. Multiply the number of \
                 elements by the `sizeof` of one."
            .into(),
    }
}

pub fn host_cause(cause: &HostCause) -> String {
    match cause {
        HostCause::ShortAllocation(size) => {
            format!("The allocation was given a size of {}. {}", size.bytes, size_fix(size))
        }
        HostCause::ShortUpload(size) => {
            format!("That call filled only {} of the {} bytes. {}", size.bytes, size.needed, size_fix(size))
        }
        HostCause::PitchInElements => format!("The pitch seems to be counted in elements. {STEP_BY_PITCH}"),
        HostCause::ArgumentDestroyed => {
            "The object was passed to a kernel by value. The launch copied it, and \
             the destructor of the copy freed the memory. Pass a plain pointer, or a view that frees nothing."
                .into()
        }
    }
}

pub fn negative_size(bytes: i64) -> BugText {
    BugText::plain(format!("the size is {}, which is {bytes} seen as unsigned", bytes as u64)).because(
        "Its arithmetic most likely overflowed, as an `int` holds at most 2147483647. Convert to `size_t` \
         before multiplying: `(size_t)n * n * sizeof(float)`.",
    )
}

pub fn failed_allocation(bytes: u64) -> BugText {
    BugText::plain(format!(
        "this allocation of {} failed, and the null pointer that it left was used later",
        size_text(bytes)
    ))
    .because("Check what it returns, and ask for no more memory than the device has free.")
}

pub fn past_host_allocation(role: Role, bytes: u64, offset: u64, size: u64) -> BugText {
    let from = if offset == 0 { String::new() } else { format!(" from byte {offset} on") };
    let verb = if role == Role::Source { "reads" } else { "writes" };
    BugText::plain(format!(
        "this copy {verb} {bytes} bytes of host memory{from}, but that allocation has only {size}"
    ))
    .because("`malloc` and the copy both take bytes: `n * sizeof(float)`, not `n`. Check that they agree.")
}

pub fn unwritten(bytes: u64, unwritten: u64, cause: &UnwrittenCause, language: Language) -> BugText {
    let all = || BugText::plain(format!("this copy brings back {bytes} bytes that nothing has written"));
    match cause {
        UnwrittenCause::NoLaunch => all().because(
            "No launch has been given this memory. Check that the copy names the right buffer, and that the \
             launch comes before it and succeeds.",
        ),
        UnwrittenCause::NothingWritten(kernel) => all().because(format!(
            "`{kernel}` was given this memory and wrote none of these bytes. Check the order of its arguments, \
             and its guard."
        )),
        UnwrittenCause::GridTooSmall { kernel, threads, elements } => BugText::plain(format!(
            "this copy brings back {} elements that nothing has written, of {elements}",
            unwritten / (bytes / elements)
        ))
        .because(format!(
            "`{kernel}` was launched with {threads} threads for {elements} elements. Dividing integers rounds \
             down, so round the number of blocks up: {}.",
            language.choose("`blocks(n, threads)`", "`(n + threads - 1) / threads`")
        )),
    }
}

pub fn short_download(size: &ShortSize) -> BugText {
    BugText::plain(format!(
        "this copy takes {} bytes of a result of {}, and nothing reads the rest",
        size.bytes, size.needed
    ))
    .because(size_fix(size))
}

pub fn mixed_types(to: &str, from: &str) -> BugText {
    BugText::plain(format!("the source of this copy holds `{from}`, and its destination `{to}`")).because(
        "A copy moves bytes and converts nothing. Use one type on both sides, or convert the values first. If \
         the bytes are what you want, cast a pointer to `void*`.",
    )
}

pub fn fill_value(value: f64, element: Option<&str>) -> BugText {
    let elements = element.map_or("element".into(), |element| format!("`{element}`"));
    BugText::plain(format!(
        "this sets every byte to {:#04x}, so it does not set each {elements} to {value}",
        value as i64 as u8
    ))
    .because("`cudaMemset` sets bytes, which suits only 0 and -1. For another value use a kernel or a copy.")
}

pub fn leak(count: u64, bytes: u64) -> BugText {
    BugText::plain(format!("{count} allocations from this line were never freed, with {} in all", size_text(bytes)))
        .because("Each is left behind when the next is made. Free it after its last use, or allocate once and use it again.")
}

pub fn pitch_ignored(kernel: &str, width: u64, pitch: u64) -> BugText {
    BugText::plain(format!(
        "`{kernel}` takes the rows of a pitched allocation to be {width} bytes apart, but they are {pitch} apart. \
         So it uses the padding between them"
    ))
    .because(format!("Step from row to row by the pitch, and not by the width. {STEP_BY_PITCH}"))
}
