//! Which memory the work that is under way may write, to be named if that work is stopped.
//!
//! It believes a `const` parameter, and cannot know where a stray pointer has written.

use crate::device::DeviceView;
use crate::{Allocations, Context};
use rustc_hash::FxHashSet;
use warpbook_model::command::{Command, addresses_in};
use warpbook_model::device::PartlyWritten;
use warpbook_model::{DataType, DeviceAddress};

#[derive(Default)]
pub struct Unfinished {
    allocations: FxHashSet<DeviceAddress>,
    /// Set if a launch was given memory that holds pointers, which may lead to any allocation.
    reaches_all: bool,
}

fn holds_pointers(data_type: &DataType) -> bool {
    match data_type {
        DataType::Pointer { .. } => true,
        DataType::Array { of, .. } => holds_pointers(of),
        DataType::Struct { fields, .. } => fields.iter().any(|field| holds_pointers(&field.data_type)),
        _ => false,
    }
}

impl Unfinished {
    fn reach(&mut self, table: &Allocations, address: DeviceAddress, is_constant: bool) {
        if let Some(allocation) = table.around(address) {
            self.reaches_all |= holds_pointers(&allocation.element);
            self.allocations.extend((!is_constant).then_some(allocation.address));
        }
    }
}

impl<D: DeviceView + ?Sized> Context<D> {
    /// Called for a command that the device has been given, before it is tracked.
    pub(crate) fn track_unfinished(&mut self, command: &Command) {
        if self.streams.pending.is_empty() {
            self.unfinished.allocations.clear();
            self.unfinished.reaches_all = false;
        }
        match command {
            Command::Launch(launch) if let Some(kernel) = self.loaded_kernel(launch.kernel) => {
                for (argument, parameter) in launch.arguments.iter().zip(&kernel.source.parameters) {
                    let is_constant = matches!(parameter.data_type, DataType::Pointer { constant: true, .. });
                    addresses_in(argument)
                        .for_each(|word| self.unfinished.reach(&self.allocations, word, is_constant));
                }
                for bound in &kernel.module.bindings {
                    self.unfinished.reach(&self.allocations, bound.address, bound.declared.constant);
                }
            }
            // On a GPU, these wait their turn behind the launches.
            Command::Copy { .. } | Command::Fill { .. } | Command::Routine(_) => {
                let written =
                    command.targets().into_iter().filter_map(|(to, _)| self.allocations.holding(to));
                self.unfinished.allocations.extend(written.map(|it| it.address));
            }
            _ => {}
        }
    }

    /// Called once work has been stopped. A trial's writes are undone, so they do not count.
    pub fn take_partly_written(&mut self) -> PartlyWritten {
        let Unfinished { allocations, reaches_all } = std::mem::take(&mut self.unfinished);
        let mut written = PartlyWritten::default();
        if self.trial.is_none() && !self.streams.pending.is_empty() {
            for tracked in
                self.allocations.live().filter(|it| reaches_all || allocations.contains(&it.address))
            {
                match &tracked.name {
                    Some(name) => written.variables.push(name.clone()),
                    None => written.buffers.push(tracked.allocated),
                }
            }
        }
        written.buffers.sort();
        written.variables.sort();
        written.variables.dedup();
        written
    }
}
