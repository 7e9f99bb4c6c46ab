//! The data that every other crate shares. It does no input or output.

mod code;
mod data_type;
pub mod device;
mod failure;
mod finding;
pub mod image;
pub mod occupancy;
pub mod plot;
pub mod profile;
pub mod trial;
pub mod validation;
pub mod wording;

pub use code::{
    CompiledKernel, CompiledModule, DeviceAddress, Dim3, KernelId, ModuleId, Parameter, Shape, Symbol,
    Variable,
};
pub use data_type::{DataType, Field, Scalar};
pub use failure::{ErrorCode, Failure};
pub use finding::{Finding, FindingKind, Location, Place, RacePair, Severity, Site, SourceLine, ThreadId};
