//! Words the notes about a kernel: what is legal, and usually a mistake.

use super::BugText;
use super::names::{array_name, element_name, verb};
use super::values::ONE_DYNAMIC_ARRAY;
use warpbook_model::finding::{ArrayElement, Operation};
use warpbook_model::profile::Action;

/// With no more digits than a `float` has, if it is one.
fn number(value: f64) -> String {
    let is_single = f64::from(value as f32) == value;
    match value.abs() {
        0.0 | 1e-4..1e9 if is_single => format!("{}", value as f32),
        0.0 | 1e-4..1e9 => format!("{value}"),
        _ if is_single => format!("{:e}", value as f32),
        _ => format!("{value:e}"),
    }
}

pub fn not_finite(
    who: &str,
    operation: &Operation,
    operands: &[u64],
    result: u64,
    result_type: &str,
    stored: Option<&ArrayElement>,
) -> BugText {
    let mut values: Vec<_> = operands.iter().map(|&bits| f64::from_bits(bits)).collect();
    // `1 / x` has an instruction of its own.
    let is_reciprocal = matches!(operation, Operation::Function(name) if name == "rcp");
    let operation = if is_reciprocal { &Operation::Operator('/') } else { operation };
    values.splice(..0, is_reciprocal.then_some(1.0));
    let texts: Vec<_> = values.iter().map(|&value| number(value)).collect();
    let did = match operation {
        Operation::Operator(operator) => format!("computes `{}`", texts.join(&format!(" {operator} "))),
        Operation::Function(name) => format!("computes `{name}({})`", texts.join(", ")),
        Operation::Conversion => format!("converts {} to `{result_type}`", texts.concat()),
    };
    let is_nan = f64::from_bits(result).is_nan();
    let made = if is_nan { "NaN" } else { "infinite" };
    let place = stored.map_or("global memory".into(), element_name);
    let is_function = |part| matches!(operation, Operation::Function(name) if name.contains(part));
    let cause = match () {
        () if *operation == Operation::Operator('/') && values.last() == Some(&0.0) => {
            "The divisor is zero. Test it first, or find out why it is.".into()
        }
        () if is_nan || values.contains(&0.0) => {
            "The function has no finite value there. Check how the argument is computed, or clamp it.".into()
        }
        () if is_function("exp") => format!(
            "The result is too large for a `{result_type}`. In a softmax, subtract the largest input first."
        ),
        () => {
            format!("The result is too large for a `{result_type}`. Scale the values, or use a wider type.")
        }
    };
    let rest = format!(", which is {made}. What is computed from it reaches {place}, as NaN or infinity");
    BugText::continued(format!("{who} {did}"), &rest).because(cause)
}

pub fn signed_overflow(who: &str, operator: char, [a, b]: [i64; 2]) -> BugText {
    BugText::continued(format!("{who} computes `{a} {operator} {b}`"), ", which overflows an `int`").because(format!(
        "An `int` holds at most 2147483647, whatever type the result is stored in. Widen an operand first, as \
         in `(long long)a {operator} b`. If it is meant to wrap around, use `unsigned`."
    ))
}

pub fn column_past_row(
    who: &str,
    action: Action,
    element: &ArrayElement,
    column: i64,
    columns: u64,
) -> BugText {
    let event = format!("{who} {} column {column} of {}", verb(action), array_name(element));
    let rest =
        format!(", but a row has {columns} columns. That is {}, in another row", element_name(element));
    BugText::continued(event, &rest)
        .because("Guard or clamp the column by itself, or make each row wide enough for the neighbours.")
}

pub fn aliased_arrays(who: &str, read: &str, other: &str) -> BugText {
    BugText::continued(
        format!("{who} reads `{read}`"),
        &format!(", but a write to `{other}` has overwritten it"),
    )
    .because(ONE_DYNAMIC_ARRAY)
}

pub const WHOLE_LOOP: &str = "This looks like a CPU loop, which every thread runs in full. Give each thread its \
     own element, with `blockIdx.x * blockDim.x + threadIdx.x` as the index.";

pub fn same_elements(element: &ArrayElement) -> BugText {
    let event = format!("many threads write the same elements of {}", array_name(element));
    BugText::continued(event, ", each doing all of the work").because(WHOLE_LOOP)
}

pub fn dropped_sum(who: &str, element: &ArrayElement, threads: u64) -> BugText {
    let event = format!("{who} writes a partial result to {}", element_name(element));
    BugText::continued(event, ", and nothing ever reads it").because(format!(
        "The block has {threads} threads, which is not a power of two, and halving an odd count leaves one \
         element out. Use a power of two, or round each half up."
    ))
}

pub fn same_generator(who: &str, other: &str) -> BugText {
    let event = format!("{who} gives `curand_init` the same arguments as {other}");
    BugText::continued(event, ", so they draw the same numbers").because(
        "Pass the thread's index in the grid as the sequence: `curand_init(seed, blockIdx.x * blockDim.x + \
         threadIdx.x, 0, &state)`.",
    )
}

pub fn generator_not_stored(kernel: &str, parameter: &str) -> BugText {
    BugText::plain(format!(
        "`{kernel}` reads its generators from `{parameter}` and never writes them back, so this launch draws the \
         same numbers as the one before"
    ))
    .because(format!("After the last draw, store the thread's copy of the state: `{parameter}[i] = state;`."))
}
