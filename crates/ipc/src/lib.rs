//! What warpbook's processes say to each other, and the channels that carry it.
//!
//! All the processes come from one build, so nothing here is a stored format.

pub mod cell;
mod copy_threads;
pub mod device;
pub mod link;
pub mod shared_file;
pub mod wire;

/// Names the kernel's private folder, in every process that the kernel starts.
pub const SCRATCH_VARIABLE: &str = "WARPBOOK_SCRATCH";
