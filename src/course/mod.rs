//! Lessons with exercises: reading their sources, proving them, building what is handed out, and marking it.

mod feedback;
mod gradescope;
mod handout;
mod lesson;
mod marking;
mod proof;
pub mod runner;
mod sheet;
mod submission;
mod usage;

pub use handout::{blank, for_nbgrader, record, with_outputs_of};
pub use lesson::{Lesson, Part};
pub use marking::Marks;
pub use proof::prove;
pub use sheet::Sheet;
pub use submission::{HandIn, Submission};

/// The version of what warpbook keeps in a notebook's metadata, and of the grades that it writes.
const FORMAT: u64 = 1;
