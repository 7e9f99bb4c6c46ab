//! Estimates a GPU's time for a launch, from a sample of its blocks on the simulator.
//!
//! 1. [`Code`] says what each PTX instruction will cost once ptxas has compiled it.
//! 2. A [`Recorder`] keeps what each warp of the sampled blocks runs, and passes its requests through the L1 cache.
//! 3. `traffic` works out, for each array, how much of that reaches DRAM.
//! 4. `replay` times each block alone on a multiprocessor, and adds up what it asks of each unit.
//! 5. `grid` puts the blocks on the card, wave by wave.
//! 6. `diagnosis` names the bottleneck.
//!
//! A [`StreamClock`] then puts launches and copies on streams.
//!
//! Every constant of the hardware is in a [`Card`]. docs/estimates.md has the method and its accuracy.

mod cache;
mod card;
mod code;
mod demand;
mod diagnosis;
mod grid;
mod libraries;
mod recorder;
mod replay;
mod request;
mod streams;
mod traffic;

pub use card::Card;
pub use code::Code;
pub use recorder::{Kernel, Recorder, SAMPLE};
pub use streams::{Load, Queue, StreamClock};
