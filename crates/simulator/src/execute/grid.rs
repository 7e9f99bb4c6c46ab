//! What all the blocks of one grid have in common.

use super::launch::PendingGrid;
use super::{Environment, Frame, Line, Step, fail};
use crate::code::{Constant, Function, SCRATCH_ROWS, Symbol};
use crate::hardware;
use crate::lanes::{Row, WARP};
use crate::loaded::LoadedProgram;
use crate::memory::{Bytes, Memory, address};
use crate::program::KernelPlan;
use std::cell::{RefCell, RefMut};
use std::ops::Range;
use warpbook_model::{Dim3, Shape, SimulatorError, SourceLine, ThreadId};

/// A shared array as this grid has it.
#[derive(Clone, Copy, Default)]
pub struct SharedSlot {
    pub address: u32,
    /// Its offset in a block's memory.
    pub place: u32,
    pub bytes: u32,
    /// Its index in the program.
    pub array: u32,
}

pub struct Grid<'a> {
    pub environment: Environment<'a>,
    memory: RefCell<Memory>,
    pub request: &'a PendingGrid,
    pub shape: Shape,
    pub module: &'a LoadedProgram,
    pub function: &'a Function,
    pub kernel: &'a KernelPlan,
    pub parameters: Bytes,
    /// By slot, of which the first is empty.
    pub shared: Vec<SharedSlot>,
    pub shared_bytes: u32,
    pub workspace: u64,
    /// For each warp, `threadIdx.x`, `.y` and `.z`.
    pub thread_indices: Vec<[Row; 3]>,
    /// How many blocks run as one. It is 1 unless they are [bundled](Self::bundle).
    pub bundled: u64,
    /// The regions that the kernel can write, if it is known to write no others.
    writable: Option<Vec<u64>>,
}

fn coordinates(index: u64, size: Dim3) -> Dim3 {
    if index < size.x.into() {
        return Dim3::new(index as u32, 0, 0);
    }
    let (x, y) = (u64::from(size.x), u64::from(size.y));
    Dim3::new((index % x) as u32, (index / x % y) as u32, (index / x / y) as u32)
}

impl<'a> Grid<'a> {
    /// Takes the memory, until [`Self::into_memory`].
    pub fn new(
        environment: Environment<'a>,
        memory: &mut Memory,
        request: &'a PendingGrid,
        workspace: u64,
    ) -> Step<Self> {
        let (module, shape) = (&*environment.modules[request.module as usize], request.shape);
        let kernel = &module.program.kernels[&request.function];
        // The host decides whether a kernel has opted in to more shared memory. Static arrays never can.
        let mut needs = kernel.info.needs;
        if needs.static_shared_bytes <= hardware::SHARED_BYTES.into() {
            needs.max_shared_bytes = Some(hardware::MAX_SHARED_BYTES.into());
        }
        if let Err(refusal) = needs.validate(shape, request.cooperative, &hardware::PROPERTIES) {
            return fail(SimulatorError::Refused(refusal));
        }
        if kernel.clustered {
            return fail(SimulatorError::Unsupported("thread block clusters".into()));
        }
        if kernel.shared.len() >= address::SHARED_SLOTS || kernel.dynamic_start >= 1 << 20 {
            return fail(SimulatorError::Unsupported("a kernel with this many shared arrays".into()));
        }
        let mut shared = vec![SharedSlot::default()];
        for &(array, place) in &kernel.shared {
            let declared = &module.program.code.shared[array as usize];
            let bytes = if declared.is_dynamic { shape.shared_bytes } else { declared.array.bytes };
            // All dynamic arrays are one, and a program may rely on that.
            let is_same =
                |slot: &&SharedSlot| declared.is_dynamic && slot.address != 0 && slot.place == place;
            let address = shared
                .iter()
                .find(is_same)
                .map_or(address::shared_array(shared.len(), place), |slot| slot.address);
            shared.push(SharedSlot { address, place, bytes, array });
        }
        let parameters = Bytes::zeroed(request.parameters.len()).unwrap_or_default();
        parameters.write(0, &request.parameters[..parameters.len()]);
        let indices = |warp: u64| {
            let threads: [Dim3; WARP] =
                std::array::from_fn(|lane| coordinates(32 * warp + lane as u64, shape.block));
            [Row(threads.map(|t| t.x)), Row(threads.map(|t| t.y)), Row(threads.map(|t| t.z))]
        };
        let mut grid = Self {
            environment,
            memory: RefCell::new(std::mem::take(memory)),
            request,
            shape,
            module,
            function: &module.program.code.functions[request.function as usize],
            kernel,
            parameters,
            shared,
            shared_bytes: (kernel.dynamic_start + shape.shared_bytes).next_multiple_of(16),
            workspace,
            thread_indices: (0..shape.block.volume().div_ceil(32)).map(indices).collect(),
            bundled: 1,
            writable: None,
        };
        grid.writable = kernel.written_roots.map(|roots| {
            let memory = grid.memory();
            let regions =
                grid.roots(module, grid.function, roots).filter_map(|(_, value)| memory.region(value));
            regions.map(|region| region.allocation.address.0).collect()
        });
        Ok(grid)
    }

    /// The call of the kernel, at its first op.
    #[inline(always)]
    pub fn frame(&self) -> Frame {
        Frame { module: self.request.module, function: self.request.function, ..Frame::default() }
    }

    pub fn into_memory(self) -> Memory {
        self.memory.into_inner()
    }

    pub fn memory(&self) -> RefMut<'_, Memory> {
        self.memory.borrow_mut()
    }

    /// Whether the kernel is known not to write the region that starts at `address`.
    pub fn is_read_only(&self, address: u64) -> bool {
        self.writable.as_ref().is_some_and(|writable| !writable.contains(&address))
    }

    /// The bytes of a block's shared memory that the driver sets aside, which alone start as zeros.
    pub fn reserved_shared(&self) -> impl Iterator<Item = Range<usize>> {
        let reserved = self.shared[1..]
            .iter()
            .filter(|slot| self.module.program.code.shared[slot.array as usize].is_reserved);
        reserved.map(|slot| slot.place as usize..(slot.place + slot.bytes) as usize)
    }

    /// Each of a function's roots that is in `set`, with its value.
    pub fn roots(
        &self,
        module: &'a LoadedProgram,
        function: &'a Function,
        set: u64,
    ) -> impl Iterator<Item = (Constant, u64)> {
        let chosen = function.roots.iter().enumerate().filter(move |(index, _)| set >> index & 1 == 1);
        chosen.map(move |(_, &root)| match root {
            Constant::Address(symbol, _) => (root, self.value(module, Constant::Address(symbol, 0))),
            _ => (root, self.value(module, root)),
        })
    }

    pub fn value(&self, module: &LoadedProgram, constant: Constant) -> u64 {
        match constant {
            Constant::Bits(bits) => bits,
            Constant::Address(Symbol::Shared(array), offset) => {
                let slot = self.shared[1..].iter().find(|slot| slot.array == array);
                slot.map_or(0, |slot| u64::from(slot.address).wrapping_add_signed(offset))
            }
            Constant::Address(symbol, offset) => {
                module.address(symbol).unwrap_or(0).wrapping_add_signed(offset)
            }
            Constant::Parameter { offset, bytes, signed } => {
                let given = self
                    .request
                    .parameters
                    .get(offset as usize..(offset + bytes) as usize)
                    .unwrap_or_default();
                let is_negative = signed && given.last().is_some_and(|&top| top >= 0x80);
                let mut value = [if is_negative { 0xFF } else { 0 }; 8];
                value[..given.len()].copy_from_slice(given);
                u64::from_le_bytes(value)
            }
        }
    }

    /// The scratch rows and the constants of a module.
    pub fn common_rows(&self, module: &LoadedProgram) -> Vec<Row> {
        let constants = &module.program.code.constants;
        let mut rows = Vec::with_capacity(SCRATCH_ROWS as usize + 2 * constants.len());
        rows.resize(SCRATCH_ROWS as usize, Row::ZERO);
        for value in constants.iter().map(|&constant| self.value(module, constant)) {
            rows.extend([Row::splat(value as u32), Row::splat((value >> 32) as u32)]);
        }
        rows
    }

    /// How many of its blocks a GPU holds at once.
    pub fn resident_blocks(&self) -> usize {
        let shared_bytes = u64::from(self.shape.shared_bytes) + self.kernel.info.needs.static_shared_bytes;
        let each = hardware::blocks_per_multiprocessor(self.shape.block.volume(), shared_bytes);
        (each * hardware::MULTIPROCESSORS).max(1) as usize
    }

    pub fn block_coordinates(&self, block: u64) -> Dim3 {
        coordinates(block, self.shape.grid)
    }

    pub fn thread(&self, block: u64, thread: u32) -> ThreadId {
        ThreadId {
            block: self.block_coordinates(block),
            thread: coordinates(thread.into(), self.shape.block),
        }
    }

    pub fn module_at(&self, index: u32) -> &'a LoadedProgram {
        &self.environment.modules[index as usize]
    }

    /// Whether two places differ at most in their columns.
    pub fn is_same_line(&self, a: Line, b: Line) -> bool {
        let [a, b] = [a, b].map(|line| self.source_line(line).map(|at| (at.file, at.line)));
        a == b
    }

    pub fn source_line(&self, line: Line) -> Option<SourceLine> {
        self.module_at(line.module).program.code.lines.get(line.id)
    }
}
