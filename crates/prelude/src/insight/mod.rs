//! Seeing what launches do and how long they take: [`inspect`], [`bench`] and [`compare`].

mod bench;
mod compare;
mod inspect;
mod timeline;
mod trace;
pub(crate) mod trial;

pub use bench::{Bench, bench};
pub use compare::{Comparison, compare};
pub use inspect::{Inspection, inspect};
pub use timeline::{Timeline, timeline};
pub use trace::{Cause, Trace, trace};
