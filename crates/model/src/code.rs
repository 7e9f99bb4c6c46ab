//! Compiled code, and the shape of a launch.

use crate::DataType;
use crate::command::{Launch, addresses_in};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceAddress(pub u64);

impl DeviceAddress {
    pub fn offset(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

impl Dim3 {
    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Self { x, y, z }
    }

    pub fn volume(self) -> u64 {
        (u64::from(self.x) * u64::from(self.y)).saturating_mul(u64::from(self.z))
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {}, {})", self.x, self.y, self.z)
    }
}

/// What stands between `<<<` and `>>>`, less the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_bytes: u32,
}

/// Equal ids mean equal code and equal variable definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModuleId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KernelId(pub u64);

/// A `__device__` or `__constant__` variable whose value is shared by all modules.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    /// As the learner wrote it, with its namespace. With `definition`, it identifies the storage.
    pub name: String,
    /// Changes when the variable is defined again.
    pub definition: u64,
    /// Its name in this module's PTX.
    pub symbol: String,
    /// Its name in this module's `-G` PTX.
    pub debug_symbol: String,
    pub data_type: DataType,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompiledModule {
    pub id: ModuleId,
    pub ptx: String,
    /// The same source built with `-G`, for rehearsals and for the learner's names.
    pub debug_ptx: Option<String>,
    /// Variables that are not listed (strings, tables from headers) are private to the module.
    pub variables: Vec<Variable>,
    /// Whether it must be linked with the device runtime.
    pub relocatable: bool,
    /// From `-maxrregcount`.
    pub max_registers: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    /// Empty for an unnamed parameter.
    pub name: String,
    pub data_type: DataType,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompiledKernel {
    pub id: KernelId,
    /// As the learner would write it, such as `reduce<float, 256>`.
    pub name: String,
    /// The name of its `.entry` in `module.ptx`.
    pub entry: String,
    /// The name of its `.entry` in `module.debug_ptx`.
    pub debug_entry: String,
    pub parameters: Vec<Parameter>,
    pub module: Arc<CompiledModule>,
}

impl CompiledKernel {
    /// The launch's arguments that are pointers, each with its parameter.
    pub fn pointers<'a>(
        &'a self,
        launch: &'a Launch,
    ) -> impl Iterator<Item = (DeviceAddress, &'a Parameter)> {
        (self.parameters.iter().zip(&launch.arguments))
            .filter(|(parameter, _)| matches!(parameter.data_type, DataType::Pointer { .. }))
            .filter_map(|(parameter, argument)| Some((addresses_in(argument).next()?, parameter)))
    }
}

/// A variable, with a module that defines it and so gives its first value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symbol {
    pub variable: Variable,
    pub module: Arc<CompiledModule>,
}
