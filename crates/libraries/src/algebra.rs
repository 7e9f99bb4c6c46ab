//! The arithmetic of cuBLAS. `Math` says what each function's operands are.

use crate::Result;
use crate::operands::Item;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, Axis, s};
use warpbook_model::routine::Reduction;

/// A long product can be interrupted after this many of its rows.
const BAND: usize = 256;

pub fn product(
    item: &mut Item,
    alpha: f64,
    beta: f64,
    proceed: &mut dyn FnMut(u64, u64) -> Result<()>,
) -> Result<()> {
    let (a, b, mut c) = (item.matrix(0)?, item.matrix(1)?, item.matrix(2)?);
    let bands = c.nrows().div_ceil(BAND) as u64;
    for (done, (a, mut c)) in
        (0..).zip(a.axis_chunks_iter(Axis(0), BAND).zip(c.axis_chunks_iter_mut(Axis(0), BAND)))
    {
        proceed(done, bands)?;
        general_mat_mul(alpha, &a, &b, beta, &mut c);
    }
    item.store_matrix(2, c)
}

pub fn sum(item: &mut Item, alpha: f64, beta: f64) -> Result<()> {
    let mut sum = item.matrix(0)? * alpha;
    if item.operands[1].is_read {
        sum.scaled_add(beta, &item.matrix(1)?);
    }
    item.store_matrix(2, sum)
}

pub fn element_product(item: &mut Item) -> Result<()> {
    let product = item.matrix(0)? * item.matrix(1)?;
    item.store_matrix(2, product)
}

/// Replaces `x` with the solution, using only one triangle of `a`.
fn substitute(a: &Array2<f64>, x: &mut Array2<f64>, is_upper: bool, has_unit_diagonal: bool) {
    let n = a.nrows();
    for step in 0..n {
        let (row, known) = if is_upper { (n - 1 - step, n - step..n) } else { (step, 0..step) };
        let sums = a.slice(s![row..=row, known.clone()]).dot(&x.slice(s![known, ..]));
        let diagonal = if has_unit_diagonal { 1.0 } else { a[[row, row]] };
        x.row_mut(row).zip_mut_with(&sums.row(0), |value, sum| *value = (*value - sum) / diagonal);
    }
}

pub fn solve(item: &mut Item, alpha: f64) -> Result<()> {
    let mut x = item.matrix(1)? * alpha;
    if item.operands[0].is_read {
        substitute(&item.matrix(0)?, &mut x, item.operands[0].triangle.is_some_and(|it| it.is_upper), false);
    }
    item.store_matrix(1, x)
}

pub fn rotate(item: &mut Item, matrix: [[f64; 2]; 2]) -> Result<()> {
    let (x, y) = (item.matrix(0)?, item.matrix(1)?);
    (0..2).try_for_each(|which| item.store_matrix(which, &x * matrix[which][0] + &y * matrix[which][1]))
}

pub fn swap(item: &mut Item) -> Result<()> {
    let (x, y) = (item.matrix(0)?, item.matrix(1)?);
    item.store_matrix(0, y).and_then(|()| item.store_matrix(1, x))
}

/// The first index at which `key` is largest.
fn first_largest<'a>(values: impl IntoIterator<Item = &'a f64>, key: fn(f64) -> f64) -> Option<usize> {
    let keys = values.into_iter().map(|&value| key(value)).enumerate();
    keys.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(index, _)| index)
}

pub fn reduce(item: &mut Item, reduction: Reduction) -> Result<()> {
    let x = item.matrix(0)?;
    let position = |key| first_largest(&x, key).map_or(0.0, |index| index as f64 + 1.0);
    let result = match reduction {
        // Squaring first would overflow for large doubles.
        Reduction::Norm => x.iter().fold(0.0, |norm: f64, &value| norm.hypot(value)),
        Reduction::SumOfMagnitudes => x.iter().fold(0.0, |sum, value| sum + value.abs()),
        Reduction::Largest => position(f64::abs),
        Reduction::Smallest => position(|value| -value.abs()),
    };
    item.store_number(1, result)
}

/// The first zero on the diagonal, counted from 1. It is 0 if there is none.
fn singularity(factors: &Array2<f64>) -> f64 {
    factors.diag().iter().position(|&value| value == 0.0).map_or(0.0, |index| index as f64 + 1.0)
}

fn swap_rows(matrix: &mut Array2<f64>, first: usize, second: usize) {
    (0..matrix.ncols()).for_each(|column| matrix.swap([first, column], [second, column]));
}

pub fn factor(item: &mut Item) -> Result<()> {
    let (mut a, mut pivots) = (item.matrix(0)?, item.matrix(1)?);
    for step in 0..a.nrows() {
        let below =
            first_largest(a.slice(s![step.., step]), f64::abs).filter(|_| item.operands[1].is_written);
        let pivot = step + below.unwrap_or(0);
        pivots[[step, 0]] = pivot as f64 + 1.0;
        swap_rows(&mut a, step, pivot);
        let top = a.slice(s![step, step..]).to_owned();
        for row in (step + 1..a.nrows()).filter(|_| top[0] != 0.0) {
            let multiplier = a[[row, step]] / top[0];
            a.slice_mut(s![row, step..]).scaled_add(-multiplier, &top);
            a[[row, step]] = multiplier;
        }
    }
    item.store_number(2, singularity(&a))?;
    item.store_matrix(1, pivots).and_then(|()| item.store_matrix(0, a))
}

pub fn invert(item: &mut Item) -> Result<()> {
    let (factors, pivots) = (item.matrix(0)?, item.matrix(1)?);
    let mut inverse = Array2::eye(factors.nrows());
    for (row, &pivot) in
        pivots.iter().enumerate().filter(|(_, pivot)| (1.0..=pivots.len() as f64).contains(*pivot))
    {
        swap_rows(&mut inverse, row, pivot as usize - 1);
    }
    substitute(&factors, &mut inverse, false, true);
    substitute(&factors, &mut inverse, true, false);
    item.store_number(3, singularity(&factors)).and_then(|()| item.store_matrix(2, inverse))
}
