//! Comparing results within a tolerance.

use crate::number::{Number, Numbers, Value};
use crate::{CudaError, notebook, runtime};
use std::fmt::Debug;
use warpbook_ipc::cell::{Exercise, Reply, Request};
use warpbook_model::{Failure, Mistake};

/// A wanted value counts as at least `floor` in magnitude.
fn is_close(got: Value, want: Value, tolerance: f64, floor: f64) -> bool {
    let allowed = tolerance * want.to_f64().abs().max(floor);
    if let (Value::Integer(got), Value::Integer(want)) = (got, want) {
        return got.abs_diff(want) as f64 <= allowed;
    }
    let (got, want) = (got.to_f64(), want.to_f64());
    got == want || (got.is_nan() && want.is_nan()) || (want.is_finite() && (got - want).abs() <= allowed)
}

/// A number to compare, and the same as it prints.
type Entry<'a> = (Value, &'a dyn Debug);

#[inline(never)]
pub(crate) fn value_at<T: Number>(values: &[T], index: usize) -> Entry<'_> {
    (values[index].value(), &values[index])
}

#[track_caller]
fn compare<'a>(
    lengths: [usize; 2],
    pair: &dyn Fn(usize) -> [Entry<'a>; 2],
    tolerance: f64,
    floor: f64,
) -> Result<(), CudaError> {
    let [count, wanted] = lengths;
    let difference = if count == wanted {
        let mut wrong = (0..count)
            .map(|index| (index, pair(index)))
            .filter(|(_, [got, want])| !is_close(got.0, want.0, tolerance, floor));
        let Some((first, [(_, got), (_, want)])) = wrong.next() else { return Ok(()) };
        let of = if floor == 0.0 { " of their size" } else { "" };
        let by = if tolerance > 0.0 { format!(" by more than {tolerance:e}{of}") } else { String::new() };
        format!(
            "{} of {count} values differ{by}. The first is at index {first}: got {got:?}, wanted {want:?}",
            wrong.count() + 1
        )
    } else {
        format!("got {count} values, but wanted {wanted}")
    };
    let message = format!("assert_close failed: {difference}");
    // Outside the check of an exercise this is refused, as there is no verdict to put it in.
    let _ = notebook::ask(&Request::Exercise(Exercise::Differs(difference)));
    if let Some(site) = runtime::site(std::panic::Location::caller())
        && let Ok(Reply::Answer(true)) = notebook::ask(&Request::IsDiscarded(site))
    {
        panic!("{message}");
    }
    Err(CudaError::new(Failure::invalid_value(message).caused_by(Mistake::WrongResult)))
}

/// Checks that each `|got - want|` is at most `tolerance * max(1, |want|)`, and says where it is not.
///
/// It takes vectors, slices, arrays, buffers and single numbers. With `?` or without, a mismatch stops the cell.
#[track_caller]
pub fn assert_close<G: Numbers + ?Sized, W: Numbers + ?Sized>(
    got: &G,
    want: &W,
    tolerance: impl Number,
) -> Result<(), CudaError> {
    compare_numbers(got, want, tolerance.to_f64(), 1.0)
}

/// Checks that each `|got - want|` is at most `tolerance * |want|`. Use it for values far below 1, such as
/// probabilities, where [`assert_close`] would accept any other small number.
#[track_caller]
pub fn assert_close_relative<G: Numbers + ?Sized, W: Numbers + ?Sized>(
    got: &G,
    want: &W,
    tolerance: impl Number,
) -> Result<(), CudaError> {
    compare_numbers(got, want, tolerance.to_f64(), 0.0)
}

#[track_caller]
fn compare_numbers<G: Numbers + ?Sized, W: Numbers + ?Sized>(
    got: &G,
    want: &W,
    tolerance: f64,
    floor: f64,
) -> Result<(), CudaError> {
    let (got, want) = (got.on_host()?, want.on_host()?);
    compare(
        [got.len(), want.len()],
        &|index| [value_at(&got, index), value_at(&want, index)],
        tolerance,
        floor,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_close(got: impl Number, want: impl Number, tolerance: f64) -> bool {
        super::is_close(got.value(), want.value(), tolerance, 1.0)
    }

    #[test]
    fn special_values_are_close_only_to_themselves() {
        assert!(is_close(f32::NAN, f64::NAN, 0.0) && is_close(f32::INFINITY, f32::INFINITY, 0.0));
        assert!(!is_close(f32::NAN, 1.0, 1e9) && !is_close(1.0, f32::INFINITY, 1e-3));
        assert!(!is_close(u64::MAX, u64::MAX - 1, 0.0));
        assert!(is_close(1000.5, 1000.0, 1e-3) && !is_close(0.002, 0.0, 1e-3));
    }
}
