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

impl Runtime {
    pub fn load(&mut self, function: Address) -> Result<Rc<LoadedKernel>> {
        if let Some(kernel) = self.context.loaded_kernel(KernelId(function)) {
            return Ok(kernel);
        }
        self.place_managed_variables()?;
        Ok(self.context.load_kernel(self.program.code.kernel(function)?)?)
    }

    fn most_dynamic_bytes(&self, needs: KernelNeeds) -> u64 {
        needs.shared_limit(self.context.properties()).saturating_sub(needs.static_shared_bytes)
    }

    pub fn kernel_attributes(&mut self, function: Address) -> Result<KernelAttributes> {
        let kernel = self.load(function)?;
        let (needs, outline) = (kernel.needs.get(), &kernel.module.outline);
        Ok(KernelAttributes {
            shared_bytes: needs.static_shared_bytes,
            constant_bytes: outline.constant_bytes(),
            max_threads: needs.thread_limit(self.context.properties()) as u32,
            ptx_version: outline.header.target_number(),
            binary_version: outline.header.target_number(),
            max_dynamic_shared_bytes: self.most_dynamic_bytes(needs) as u32,
            carveout: -1,
            ..Zeroable::zeroed()
        })
    }

    pub fn set_kernel_attribute(&mut self, function: Address, attribute: u32, value: u32) -> Result<()> {
        let kernel = self.load(function)?;
        let (total, most) =
            (kernel.needs.get().static_shared_bytes + u64::from(value), hardware::MAX_SHARED_BYTES);
        match attribute {
            PREFERRED_CARVEOUT => {}
            MAX_DYNAMIC_SHARED_BYTES if total > most.into() => {
                return invalid(format!(
                    "a block would have {total} bytes of shared memory, and the limit is {most}"
                ));
            }
            MAX_DYNAMIC_SHARED_BYTES => {
                kernel.needs.update(|needs| KernelNeeds { max_shared_bytes: Some(total), ..needs })
            }
            _ => return Err(crate::unsupported(&self.program.caller.function)),
        }
        Ok(())
    }

    pub fn resident_blocks(&mut self, function: Address, threads: i32, dynamic_bytes: u64) -> Result<u32> {
        if threads <= 0 {
            return invalid("the size of a block must be at least 1");
        }
        let needs = self.load(function)?.needs.get();
        Ok(needs.resident_blocks(threads as u64, dynamic_bytes, self.context.properties()).unwrap_or(0))
    }

    /// The most dynamic shared memory with which this many blocks fit a multiprocessor.
    pub fn spare_shared_bytes(&mut self, function: Address, blocks: u32, threads: i32) -> Result<u64> {
        let needs = self.load(function)?.needs.get();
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
        Ok(self.context.check_launch(&kernel, &self.program.launch(call)?, self.program.caller.site)?)
    }

    pub(super) fn run_launch(&mut self, stream: StreamId, call: &LaunchCall) -> Result<()> {
        let (kernel, launch) = (self.load(call.function)?, self.program.launch(call)?);
        if self.program.has_fault() {
            return Ok(());
        }
        self.program.diagnostics.launching(self.program.caller.site);
        self.mirror_registered(stream, true)?;
        // System-wide atomics and fences are how a kernel works alongside the host on purpose.
        let before = if kernel.module.outline.has_system_scope {
            Default::default()
        } else {
            self.sample_managed(&launch)?
        };
        let outcome = self.context.submit(&self.program.submission(stream, Command::Launch(launch)));
        self.mirror_registered(stream, false)?;
        match outcome {
            Ok(()) => self.guard_changed(before, &kernel.source.name),
            Err(error) => self.program.launch_failed(error),
        }
    }
}
