//! `compare`: several results side by side.

use super::{Bench, Inspection};
use crate::show::{Shown, offer, show};
use std::fmt;
use warpbook_model::trial::{self, Labelled};

#[diagnostic::on_unimplemented(
    message = "`compare` takes results of `bench` or `inspect`, not `{Self}`",
    note = "a `Result` needs `?`"
)]
pub trait Comparable {
    fn labelled(&self) -> Labelled;
}

impl Comparable for Bench {
    fn labelled(&self) -> Labelled {
        self.result.clone()
    }
}

impl Comparable for Inspection {
    fn labelled(&self) -> Labelled {
        self.result.clone()
    }
}

impl<T: Comparable> Comparable for &T {
    fn labelled(&self) -> Labelled {
        (**self).labelled()
    }
}

impl<L: fmt::Display, T: Comparable> Comparable for (L, T) {
    fn labelled(&self) -> Labelled {
        Labelled { label: Some(self.0.to_string()), ..self.1.labelled() }
    }
}

/// A chart and a table of several results.
#[derive(Clone)]
pub struct Comparison(trial::Comparison);

/// Sets results of `bench` or of `inspect` side by side. Each may be a reference, or paired with a label.
pub fn compare(results: &[impl Comparable]) -> Comparison {
    let results = results.iter().map(Comparable::labelled).collect();
    Comparison(trial::Comparison { title: None, as_roofline: false, results })
}

impl Comparison {
    /// Gives the chart a title.
    pub fn title(self, title: impl fmt::Display) -> Self {
        Self(trial::Comparison { title: Some(title.to_string()), ..self.0 })
    }

    /// Draws a roofline in place of the bars. Each result needs its `.bytes` and `.operations`.
    pub fn roofline(self) -> Self {
        Self(trial::Comparison { as_roofline: true, ..self.0 })
    }

    /// Shows it now. A cell's last expression needs no such call.
    pub fn show(&self) {
        show(Shown::Comparison(self.0.clone()));
    }
}

impl fmt::Debug for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        offer(|| Shown::Comparison(self.0.clone()));
        f.debug_tuple("Comparison")
            .field(&self.0.results.iter().map(Labelled::name).collect::<Vec<_>>())
            .finish()
    }
}
