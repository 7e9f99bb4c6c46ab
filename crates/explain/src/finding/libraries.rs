//! Words the mistakes in calls of cuBLAS, cuFFT and cuRAND.

use super::BugText;
use crate::Language;
use warpbook_model::host_bug::{ArgumentRule, OperandProblem, RangeProblem};

const ROW_MAJOR: &str = "The leading dimension is the number of columns, as for a row-major array in C. But cuBLAS is \
    column-major, and wants the distance from one column to the next. For row-major C = A B, ask for the transposed \
    product: pass B before A and `n` before `m`, and give each matrix its number of columns.";

pub(super) fn argument(routine: &str, name: &str, value: i64, rule: &ArgumentRule) -> BugText {
    let refused = |why: String| BugText::plain(format!("`{routine}` does nothing: `{name}` {why}"));
    match rule {
        ArgumentRule::AtLeast(least) => refused(format!("is {value}, and must be at least {least}")),
        ArgumentRule::NotZero => refused("must not be 0".into()),
        ArgumentRule::NotTheResult => refused("is also the result, with its elements in other places".into())
            .because("It cannot transpose in place. Write the result to a second matrix."),
        ArgumentRule::Even => refused(format!("is {value}, and must be even"))
            .because("cuRAND makes normal numbers in pairs. Allocate and generate one more."),
        ArgumentRule::PlanFor(kind) => refused(format!("was not made for `CUFFT_{kind}`")),
        ArgumentRule::Among(names) => refused(format!("is {value}, which is not a `{names}`")),
        ArgumentRule::Handle(maker) => refused("was never created, or has been destroyed".into())
            .because(format!("Call `{maker}` first.")),
        ArgumentRule::LeadingDimension { matrix, rows, columns } => {
            let text = refused(format!(
                "is {value}, and must be at least the number of rows of `{matrix}`, which is stored as {rows} rows by \
                 {columns} columns"
            ));
            text.because(match value == *columns as i64 {
                true => ROW_MAJOR,
                false => "cuBLAS is column-major. The leading dimension is the distance from one column to the next.",
            })
        }
    }
}

pub(super) fn operand(routine: &str, name: &str, problem: &OperandProblem, language: Language) -> BugText {
    let given = |what: &str| BugText::plain(format!("`{routine}` is given {what} for `{name}`"));
    match problem {
        OperandProblem::Range { problem: RangeProblem::Null, .. } => {
            given("a null pointer").because("It was never allocated, or its allocation failed.")
        }
        OperandProblem::Range { problem: RangeProblem::Freed, .. } => {
            given("memory that has been freed").because("Free memory only after its last use.")
        }
        OperandProblem::Range { problem: RangeProblem::NotDeviceMemory | RangeProblem::Array, .. } => {
            given("a pointer that is not to device memory").because(
                "The library runs on the GPU. Copy the data to memory from `cudaMalloc`, and pass that. For a batch, \
                 the array of pointers must be on the device too.",
            )
        }
        OperandProblem::Range { bytes, problem: RangeProblem::PastEnd { offset, size, .. }, looks_row_major } => {
            let from = if *offset == 0 { String::new() } else { format!(" from byte {offset} on") };
            let text = BugText::plain(format!(
                "`{routine}` goes past the end of `{name}`: it uses {bytes} bytes{from}, but the allocation has {size}"
            ));
            text.because(match looks_row_major {
                true => ROW_MAJOR,
                false => "Compare the sizes and strides of the call with the size that was allocated.",
            })
        }
        OperandProblem::Unwritten { element } => {
            BugText::plain(format!("`{routine}` reads element {element} of `{name}`, which nothing has written")).because(
                language.choose(
                    "Fill the whole buffer before the call.",
                    "Copy all of the input to the device first. A result is read too, unless `beta` is 0.",
                ),
            )
        }
        OperandProblem::ScalarOnDevice => given("device memory, where it expects the host's,").because(
            "Pass the address of an ordinary variable, or call `cublasSetPointerMode` with `CUBLAS_POINTER_MODE_DEVICE`.",
        ),
        OperandProblem::ScalarOnHost => given("host memory, where it expects the device's,").because(
            "The handle is in `CUBLAS_POINTER_MODE_DEVICE`, which holds for `alpha`, `beta` and results alike.",
        ),
    }
}
