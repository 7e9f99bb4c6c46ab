//! Launches, and what a program can ask about a kernel.

use super::Runtime;
use crate::calls::{Address, KernelAttributes, LaunchCall};
use crate::channel::{Result, invalid};
use bytemuck::Zeroable;
use std::rc::Rc;
use warpbook_context::{LoadedKernel, hardware};
use warpbook_model::KernelId;
use warpbook_model::command::{Command, StreamId};
use warpbook_model::validation::KernelNeeds;

/// The values of `cudaFuncAttribute`.
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
const PREFERRED_CARVEOUT: u32 = 9;
const OF_CLUSTERS: std::ops::RangeInclusive<u32> = 10..=15;

impl Runtime {
    pub fn load(&mut self, function: Address) -> Result<Rc<LoadedKernel>> {
        if let Some(kernel) = self.context.loaded_kernel(KernelId(function)) {
            return Ok(kernel);
        }
        self.place_managed_variables()?;
        Ok(self.context.load_kernel(self.program.code.kernel(function)?)?)
    }

    /// With its registers, which ptxas is asked for.
    fn needs(&mut self, function: Address) -> Result<KernelNeeds> {
        let kernel = self.load(function)?;
        self.context.learn_registers(&kernel);
        Ok(kernel.needs.get())
    }

    fn most_dynamic_bytes(&self, needs: KernelNeeds) -> u64 {
        needs.shared_limit(self.context.properties()).saturating_sub(needs.static_shared_bytes)
    }

    pub fn kernel_attributes(&mut self, function: Address) -> Result<KernelAttributes> {
        let kernel = self.load(function)?;
        let (needs, outline) = (self.needs(function)?, &kernel.module.outline);
        Ok(KernelAttributes {
            shared_bytes: needs.static_shared_bytes,
            constant_bytes: outline.constant_bytes(),
            local_bytes: self.context.resources(&kernel).map_or(0, |it| it.stack_bytes.into()),
            registers: needs.registers.map_or(0, |it| it.per_thread),
            max_threads: needs.thread_limit(self.context.properties()) as u32,
            ptx_version: outline.header.target_number(),
            binary_version: outline.header.target_number(),
            max_dynamic_shared_bytes: self.most_dynamic_bytes(needs) as u32,
            carveout: self.preferences.carveouts.get(&function).copied().unwrap_or(-1),
            ..Zeroable::zeroed()
        })
    }

    pub fn set_kernel_attribute(&mut self, function: Address, attribute: u32, value: u32) -> Result<()> {
        let kernel = self.load(function)?;
        let (total, most) =
            (kernel.needs.get().static_shared_bytes + u64::from(value), hardware::MAX_SHARED_BYTES);
        match attribute {
            PREFERRED_CARVEOUT if (-1..=100).contains(&(value as i32)) => {
                self.preferences.carveouts.insert(function, value as i32);
            }
            PREFERRED_CARVEOUT => return invalid("the carveout is a percentage, or -1 for the default"),
            MAX_DYNAMIC_SHARED_BYTES if total > most.into() => {
                return invalid(format!(
                    "a block would have {total} bytes of shared memory, and the limit is {most}"
                ));
            }
            MAX_DYNAMIC_SHARED_BYTES => {
                kernel.needs.update(|needs| KernelNeeds { max_shared_bytes: Some(total), ..needs })
            }
            _ if OF_CLUSTERS.contains(&attribute) => {
                return Err(crate::unsupported(&self.program.caller.function));
            }
            _ => return invalid(format!("{attribute} is not a `cudaFuncAttribute`")),
        }
        Ok(())
    }

    pub fn resident_blocks(&mut self, function: Address, threads: i32, dynamic_bytes: u64) -> Result<u32> {
        if threads <= 0 {
            return invalid("the size of a block must be at least 1");
        }
        let needs = self.needs(function)?;
        Ok(needs.resident_blocks(threads as u64, dynamic_bytes, self.context.properties()).unwrap_or(0))
    }

    /// The most dynamic shared memory with which this many blocks fit a multiprocessor.
    pub fn spare_shared_bytes(&mut self, function: Address, blocks: u32, threads: i32) -> Result<u64> {
        let needs = self.needs(function)?;
        for bytes in (0..=self.most_dynamic_bytes(needs)).rev() {
            if self.resident_blocks(function, threads, bytes)? >= blocks {
                return Ok(bytes);
            }
        }
        invalid("that many blocks never fit a multiprocessor")
    }

    /// Refuses a launch that could never be made.
    pub(super) fn check_launch(&mut self, call: &LaunchCall) -> Result<()> {
        let kernel = self.load(call.function)?;
        Ok(self.context.check_launch_fits(&kernel, &self.program.launch(call)?, self.program.caller.site)?)
    }

    pub(super) fn run_launch(&mut self, stream: StreamId, call: &LaunchCall) -> Result<()> {
        self.load(call.function)?;
        let mut launch = self.program.launch(call)?;
        if self.program.has_fault() {
            return Ok(());
        }
        self.program.diagnostics.launching(self.program.caller.site);
        self.point_to_mirrors(&mut launch)?;
        self.mirror_registered(stream, true)?;
        let outcome = self.context.submit(&self.program.submission(stream, Command::Launch(launch)));
        self.mirror_registered(stream, false)?;
        outcome.or_else(|error| self.program.launch_failed(error))
    }
}
