//! The data that every other crate shares. It does no input or output.

mod allocation;
mod code;
pub mod command;
mod data_type;
pub mod device;
pub mod error;
pub mod estimate;
mod failure;
pub mod finding;
pub mod footprint;
pub mod host_bug;
pub mod image;
pub mod occupancy;
pub mod plot;
pub mod profile;
pub mod request_cost;
pub mod routine;
mod simulator_error;
pub mod texture;
pub mod timeline;
pub mod trial;
pub mod validation;
pub mod wording;

pub use allocation::Allocation;
pub use code::{
    CompiledKernel, CompiledModule, DeviceAddress, Dim3, KernelId, ModuleId, Parameter, Shape, Symbol,
    Variable,
};
pub use data_type::{DataType, Field, Scalar};
pub use error::DeviceError;
pub use failure::{ErrorCode, Failure, Mistake, UNLINKED_CODE};
pub use finding::{Bug, Finding, FindingKind, Label, Location, Place, Severity, Site, SourceLine, ThreadId};
pub use host_bug::HostBug;
pub use simulator_error::{SimulatorError, Unknowable};
