//! Turning errors and findings into what the learner reads.

mod cuda;
mod finding;
mod hints;
pub mod html;
mod plain_names;
mod report;
mod rust;
mod source;
mod source_notes;
mod stopped;

pub use cuda::{cuda_error, cuda_report, program_report};
pub use finding::{MIME_TYPE as FINDING_MIME_TYPE, finding_bundle, shows_bug};
pub use hints::with_hint;
pub use plain_names::in_plain_names;
pub use report::{Report, without_colours};
pub use rust::{rust_error, stop_report, unread_report};
pub use source::{Origin, Source, Sources, Span};
pub use source_notes::{confirmed, early_clock};
pub use stopped::{partly_written_text, restart_text};
