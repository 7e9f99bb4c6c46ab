//! Launches, and what a program can ask about a kernel.

use super::graphs::Work;
use super::{Fault, Runtime};
use crate::host::{Call, Result, dim3};
use crate::image::Launchable;
use crate::narrator::is_sticky;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;
use warpbook_model::device::{Launch, StreamId};
use warpbook_model::{Dim3, ErrorCode, Failure, Shape};
use warpbook_simulator::hardware;
use warpbook_worker::{Footprint, Manner};

const MAX_DYNAMIC_SHARED_MEMORY_SIZE: u32 = 8;
const PREFERRED_SHARED_MEMORY_CARVEOUT: u32 = 9;

pub struct Loaded {
    code: Launchable,
    footprint: Footprint,
    /// System-wide atomics and fences are how a kernel works alongside the host on purpose.
    talks_to_host: bool,
    /// Static and dynamic together.
    most_shared_bytes: Cell<u32>,
}

/// A launch, with its arguments as they were when it was asked for.
#[derive(Clone)]
pub struct KernelCall {
    pub function: u64,
    pub shape: Shape,
    pub arguments: Rc<[Vec<u8>]>,
    pub is_cooperative: bool,
}

impl Loaded {
    fn takes(&self, Shape { grid, block, shared_bytes }: Shape) -> bool {
        let fits = |Dim3 { x, y, z }, most: Dim3| {
            [(x, most.x), (y, most.y), (z, most.z)].iter().all(|&(side, most)| (1..=most).contains(&side))
        };
        fits(grid, hardware::MAX_GRID)
            && fits(block, hardware::MAX_BLOCK)
            && block.volume() <= self.footprint.max_threads
            && u64::from(shared_bytes) <= self.most_dynamic_bytes()
    }

    fn most_dynamic_bytes(&self) -> u64 {
        u64::from(self.most_shared_bytes.get()).saturating_sub(self.footprint.shared_bytes)
    }

    fn blocks_per_multiprocessor(&self, threads: u64, dynamic_bytes: u64) -> u32 {
        if threads > self.footprint.max_threads || dynamic_bytes > self.most_dynamic_bytes() {
            return 0;
        }
        hardware::blocks_per_multiprocessor(threads, dynamic_bytes + self.footprint.shared_bytes)
    }
}

impl Runtime {
    /// Returns whether the call is one of this file's.
    pub(super) fn launch_call(&mut self, call: &Call) -> Result<bool> {
        let [first, second, third, fourth, ..] = call.words;
        match call.name.as_str() {
            "__cudaLaunchKernel" | "cudaLaunchKernel" => self.launch(call, false)?,
            "cudaLaunchCooperativeKernel" => self.launch(call, true)?,
            "touch" => self.touched(call)?,
            "cudaFuncGetAttributes" => {
                let loaded = self.load(second)?;
                let (code, Footprint { shared_bytes, max_threads }) = (&loaded.code, loaded.footprint);
                let most_dynamic = loaded.most_dynamic_bytes();
                self.give_words(
                    first,
                    &[shared_bytes, code.constant_bytes, max_threads, most_dynamic, code.architecture.into()],
                )?;
            }
            "cudaFuncSetAttribute" | "cudaKernelSetAttributeForDevice" => match second as u32 {
                MAX_DYNAMIC_SHARED_MEMORY_SIZE => self.allow_shared(first, third as u32)?,
                PREFERRED_SHARED_MEMORY_CARVEOUT => drop(self.load(first)?),
                _ => return Ok(false),
            },
            "cudaFuncSetCacheConfig" | "cudaFuncSetSharedMemConfig" => drop(self.load(first)?),
            "cudaOccupancyMaxActiveBlocksPerMultiprocessor"
            | "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags" => {
                if third as i32 <= 0 {
                    return Err(Failure::invalid_value("the size of a block must be at least 1").into());
                }
                let blocks = self.load(second)?.blocks_per_multiprocessor(third, fourth);
                self.give_int(first, blocks)?;
            }
            "cudaOccupancyAvailableDynamicSMemPerBlock" => {
                let loaded = self.load(second)?;
                let fits = |bytes: &u64| u64::from(loaded.blocks_per_multiprocessor(fourth, *bytes)) >= third;
                let most = (0..=loaded.most_dynamic_bytes()).rev().find(fits);
                let most = most
                    .ok_or_else(|| Failure::invalid_value("that many blocks never fit a multiprocessor"))?;
                self.give_words(first, &[most])?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn load(&mut self, function: u64) -> Result<Rc<Loaded>> {
        if let Some(loaded) = self.kernels.get(&function) {
            return Ok(loaded.clone());
        }
        self.place_managed_variables()?;
        let started = Instant::now();
        let code = self.image.kernel(function)?;
        let talks_to_host = warpbook_ptx::Outline::of(&code.kernel.module.ptx).has_system_scope;
        let footprint = self.device.load(code.kernel.clone())?;
        self.streams.discount(started.elapsed());
        let loaded = Rc::new(Loaded {
            code,
            footprint,
            talks_to_host,
            most_shared_bytes: hardware::SHARED_BYTES.into(),
        });
        self.kernels.insert(function, loaded.clone());
        Ok(loaded)
    }

    fn allow_shared(&mut self, function: u64, dynamic_bytes: u32) -> Result<()> {
        let loaded = self.load(function)?;
        let (total, most) =
            (loaded.footprint.shared_bytes + u64::from(dynamic_bytes), hardware::MAX_SHARED_BYTES);
        if total > most.into() {
            let message =
                format!("a block would have {total} bytes of shared memory, and the limit is {most}");
            return Err(Failure::invalid_value(message).into());
        }
        loaded.most_shared_bytes.set(total as u32);
        Ok(())
    }

    pub(super) fn kernel_name(&mut self, function: u64) -> Result<String> {
        Ok(self.load(function)?.code.kernel.name.clone())
    }

    fn launch(&mut self, call: &Call, is_cooperative: bool) -> Result<()> {
        let kernel = self.read_kernel(&call.words, is_cooperative)?;
        if self.capture(call, call.words[7], Work::Kernel(kernel.clone()))? {
            return Ok(());
        }
        self.run_kernel(call, &kernel)
    }

    /// `words` are the first arguments of `cudaLaunchKernel`.
    pub(super) fn read_kernel(&mut self, words: &[u64], is_cooperative: bool) -> Result<KernelCall> {
        let (function, arguments, shared_bytes) =
            (words[0], words[5], words[6].try_into().unwrap_or(u32::MAX));
        let shape = Shape { grid: dim3(&words[1..]), block: dim3(&words[3..]), shared_bytes };
        let loaded = self.load(function)?;
        let sizes = &loaded.code.parameter_bytes;
        if arguments == 0 && !sizes.is_empty() {
            return Err(Failure::invalid_value(
                "the kernel has parameters, but its array of arguments is null",
            )
            .into());
        }
        let addresses = self.host.peek_words(arguments, sizes.len())?;
        let arguments = addresses.iter().zip(sizes).map(|(&at, &bytes)| self.host.peek(at, bytes));
        Ok(KernelCall { function, shape, arguments: arguments.collect::<Result<_>>()?, is_cooperative })
    }

    /// Refuses a node that could never be launched. The device is given it, as it says why and runs nothing.
    pub(super) fn check_kernel(&mut self, call: &Call, kernel: &KernelCall) -> Result<()> {
        if self.load(kernel.function)?.takes(kernel.shape) { Ok(()) } else { self.run_kernel(call, kernel) }
    }

    pub(super) fn run_kernel(&mut self, call: &Call, kernel: &KernelCall) -> Result<()> {
        let KernelCall { function, shape, is_cooperative, .. } = *kernel;
        let (loaded, shared_bytes) = (self.load(function)?, shape.shared_bytes.into());
        if self.fault.is_some() {
            return Ok(());
        }
        let resident =
            hardware::MULTIPROCESSORS * loaded.blocks_per_multiprocessor(shape.block.volume(), shared_bytes);
        if is_cooperative && resident > 0 && shape.grid.volume() > resident.into() {
            let message = format!(
                "all blocks of a cooperative launch must be on the device at once, but the grid has {} and only \
                 {resident} fit. `cudaOccupancyMaxActiveBlocksPerMultiprocessor` says how many do",
                shape.grid.volume()
            );
            return Err(Failure::new(ErrorCode::COOPERATIVE_LAUNCH_TOO_LARGE, message).into());
        }
        let launch = Launch {
            kernel: loaded.code.kernel.id,
            shape,
            stream: StreamId::default(),
            arguments: kernel.arguments.iter().map(|bytes| bytes.clone().into()).collect(),
            site: self.narrator.borrow_mut().site(&call.frames),
            acknowledge: false,
        };
        self.narrator.borrow_mut().launch = call.frames.clone();
        self.mirror_registered(true)?;
        let before = if loaded.talks_to_host { Default::default() } else { self.sample_managed(&launch)? };
        let manner = Manner { is_cooperative, most_shared_bytes: Some(loaded.most_shared_bytes.get()) };
        let (rehearsing, outcome) = self.device.launch(&launch, manner, &|| self.host.is_gone());
        self.streams.discount(rehearsing);
        self.mirror_registered(false)?;
        match outcome {
            Err(failure) if is_sticky(failure.code) => {
                self.fault = Some(Fault { failure, launch: call.frames.clone(), has_surfaced: false });
                Ok(())
            }
            Err(failure) => Err(failure.into()),
            Ok(()) => self.guard_changed(before, call, &loaded.code.kernel.name),
        }
    }
}
