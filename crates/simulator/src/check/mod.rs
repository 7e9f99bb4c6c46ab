//! The observers that find races and uses of uninitialised values. They change no result.

mod packed;
mod race;
mod shadow;
mod taint;
mod timeline;
mod uninitialized;

pub use shadow::{Kind, Shadow};
pub use taint::{Mark, Taint};
pub use timeline::{BlockOrder, Signal, Timeline};
pub use uninitialized::{Origin, Origins};

#[derive(Default)]
pub struct Checker {
    pub timeline: Timeline,
    pub origins: Origins,
    lines: race::LineTable,
}
