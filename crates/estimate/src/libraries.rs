//! The time of a routine of cuBLAS, cuFFT or cuRAND. Their code is closed, so it is read off recordings.

use crate::Card;
use serde::Deserialize;
use warpbook_model::Scalar;
use warpbook_model::routine::{Math, Routine};

/// Amounts of work, rising, each with the microseconds that it took.
#[derive(Debug, Deserialize, PartialEq)]
pub struct Curve(Vec<(f64, f64)>);

impl Curve {
    /// Between two recordings it is a straight line on logarithmic axes. Past the last, time grows as the work does.
    fn at(&self, work: f64) -> f64 {
        let next = self.0.partition_point(|&(recorded, _)| recorded < work);
        match (next.checked_sub(1).map(|index| self.0[index]), self.0.get(next)) {
            (Some((low, quick)), Some(&(high, slow))) => {
                quick * (slow / quick).powf((work / low).log(high / low))
            }
            (Some((most, time)), None) => time * work / most,
            (None, first) => first.map_or(0.0, |&(_, time)| time),
        }
    }
}

/// The products are of square matrices, by their operations. The rest are by the bytes that they read and write.
#[derive(Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Libraries {
    single_product: Curve,
    double_product: Curve,
    tf32_product: Curve,
    half_product: Curve,
    vectors: Curve,
    transform: Curve,
    random: Curve,
}

impl Card {
    pub fn routine_microseconds(&self, routine: &Routine) -> f64 {
        let (curves, bytes) = (&self.libraries, routine.bytes() as f64);
        let operations = |uses_tf32: bool| {
            let (first, last) = (&routine.operands[0], &routine.operands[routine.operands.len() - 1]);
            let curve = match first.scalar {
                Scalar::F32 if uses_tf32 => &curves.tf32_product,
                Scalar::F32 => &curves.single_product,
                Scalar::F64 => &curves.double_product,
                _ => &curves.half_product,
            };
            let columns = last.axes[2].len;
            let time = curve.at(2.0 * first.elements() as f64 * columns as f64 * routine.items() as f64);
            // A product with a vector only streams its matrix through.
            if columns.min(first.axes[1].len).min(first.axes[2].len) > 1 { time } else { 0.0 }
        };
        match routine.math {
            _ if routine.is_empty() => 0.0,
            Math::Product { uses_tf32, .. } => operations(uses_tf32).max(curves.vectors.at(bytes)),
            Math::Solve { .. } => operations(false).max(curves.vectors.at(bytes)),
            Math::Transform { .. } => curves.transform.at(bytes),
            Math::Random { .. } | Math::Generated(_) => curves.random.at(bytes),
            _ => curves.vectors.at(bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_is_read_between_and_beyond_its_points() {
        let curve = Curve(vec![(10.0, 2.0), (1000.0, 8.0)]);
        assert_eq!([1.0, 100.0, 1000.0, 3000.0].map(|work| curve.at(work).round()), [2.0, 4.0, 8.0, 24.0]);
    }
}
