//! A program loaded on a device: its variables given addresses and initial values.

use crate::Program;
use crate::code::Symbol;
use crate::memory::{Bytes, Memory, Owner, Storage, address};
use std::sync::Arc;
use warpbook_model::{DeviceAddress, SimulatorError};

pub struct LoadedProgram {
    /// Its place among the device's modules, which its function pointers carry.
    pub index: u32,
    pub program: Arc<Program>,
    /// The address of each of the program's variables.
    pub addresses: Vec<DeviceAddress>,
}

impl LoadedProgram {
    /// Allocates at most `room` bytes.
    pub fn load(
        index: usize,
        program: &Arc<Program>,
        bindings: &[(&str, DeviceAddress)],
        memory: &mut Memory,
        room: u64,
    ) -> Result<Self, SimulatorError> {
        let bound =
            |symbol: &str| bindings.iter().find(|(name, _)| *name == symbol).map(|&(_, address)| address);
        let unbound =
            || program.variables().iter().enumerate().filter(|(_, variable)| bound(&variable.name).is_none());
        let needed = unbound().fold(0u64, |sum, (_, variable)| sum.saturating_add(variable.size));
        let no_room = || SimulatorError::OutOfMemory { wanted: needed, free: room };
        if needed > room {
            return Err(no_room());
        }
        let mut addresses = Vec::new();
        for (variable, (name, data_type)) in program.variables().iter().zip(&program.variable_names) {
            addresses.push(match bound(&variable.name) {
                Some(address) => address,
                None => {
                    let storage =
                        Storage::initialised(Bytes::zeroed(variable.size as usize).ok_or_else(no_room)?);
                    memory.add(storage, Owner::Module, data_type.element().clone(), Some(name.clone()))
                }
            });
        }
        let module = Self { index: index as u32, program: program.clone(), addresses };
        for (index, variable) in unbound().filter(|(_, variable)| !variable.initial.is_empty()) {
            let bytes = module.initial_bytes(index)?;
            if let Some(storage) =
                memory.region(module.addresses[index].0).and_then(|region| region.storage.as_ref())
            {
                storage.bytes.write(0, &bytes[..variable.initial.len()]);
            }
        }
        Ok(module)
    }

    pub fn variable_index(&self, symbol: &str) -> Option<usize> {
        self.program.variables().iter().position(|variable| variable.name == symbol)
    }

    /// The address of a variable or function. Those of shared arrays depend on the kernel.
    pub fn address(&self, symbol: Symbol) -> Option<u64> {
        match symbol {
            Symbol::Variable(index) => Some(self.addresses[index as usize].0),
            Symbol::Function(index) => Some(address::function(self.index, index)),
            Symbol::Parameters => Some(address::PARAMETERS),
            Symbol::Shared(_) => None,
        }
    }

    pub fn initial_bytes(&self, index: usize) -> Result<Vec<u8>, SimulatorError> {
        let variable = &self.program.variables()[index];
        variable
            .initial_bytes(|place| self.address(*self.program.code.symbols.get(&place.symbol)?))
            .ok_or_else(|| {
                SimulatorError::InvalidPtx(format!(
                    "the initial value of `{}` names an unknown symbol",
                    variable.name
                ))
            })
    }
}
