//! What a follower can ask about the running lanes, and the memory that they see.

use super::{BlockId, Region, SourceFunction};
use crate::diagnose::Subject;
use crate::execute::Running;
use crate::lanes::{LaneMask, WARP};
use crate::memory::Storage;
use crate::memory::address::{self, LocalAddress, Window};
use std::sync::Arc;
use warpbook_model::finding::ArrayElement;
use warpbook_model::{DataType, DeviceAddress, Finding, Shape, SourceLine, ThreadId};

/// A shared, global or constant variable.
pub struct NamedArray {
    pub name: String,
    pub data_type: DataType,
    pub address: u64,
    pub bytes: u64,
}

impl Region {
    pub fn of(address: u64) -> Self {
        match address::window(address) {
            Window::Global => Self::Global,
            Window::Shared => Self::Shared,
            Window::Local => {
                let LocalAddress { depth, offset, .. } = LocalAddress::decode(address);
                Self::Local { depth: depth as usize, offset }
            }
            Window::Parameters | Window::Functions => Self::Other,
        }
    }

    /// The address of a byte of a call's local memory.
    pub fn local_address(depth: usize, offset: u32) -> u64 {
        LocalAddress { depth: depth as u32, array: 0, offset: offset.into() }.encode()
    }
}

/// The lanes of one warp that are running together.
pub trait ActiveLanes {
    fn kernel(&self) -> &str;
    fn shape(&self) -> Shape;
    fn block_id(&self) -> BlockId;
    /// Tells apart the blocks that are running at one time. A later block takes the slot of one that has ended.
    fn slot(&self) -> usize;
    fn warp_index(&self) -> u32;
    fn mask(&self) -> LaneMask;
    /// The lanes of the warp that exist and have not exited.
    fn live(&self) -> LaneMask;
    fn thread_id(&self, lane: usize) -> ThreadId;
    /// How many calls are below the running function.
    fn depth(&self) -> usize;
    /// `None` in a library's function.
    fn source_function(&self) -> Option<&Arc<SourceFunction>>;
    /// Stands for the line and column of [`Self::source_line`], and is quicker to get. It is 0 if there is none.
    fn line_id(&self) -> u64;
    /// In a library's function, the learner's line that led to it.
    fn source_line(&self) -> Option<SourceLine>;
    /// Reads what a lane would load, and returns whether that is a valid address.
    fn read(&self, lane: usize, address: u64, into: &mut [u8]) -> bool;
    /// Whether anything has written all these bytes of global memory.
    fn is_written(&self, address: u64, bytes: u64) -> bool;
    /// The array that is at or nearest to an address.
    fn element(&self, address: u64, bytes: u32) -> Option<ArrayElement>;
    fn named_arrays(&self) -> Vec<NamedArray>;
    /// The launch's findings after the first `known`.
    fn findings_since(&self, known: usize) -> Vec<Finding>;
}

impl Running<'_, '_, '_, '_> {
    /// Calls `work` with the contents of a global range and its offset there, if it is valid.
    fn with_copied<T>(&self, address: u64, bytes: u64, work: impl FnOnce(&Storage, u64) -> T) -> Option<T> {
        let (storage, start) =
            self.executor.launch.storage(&mut self.executor.grid.memory(), address).ok()??;
        let offset = address - start.0;
        if bytes == 0 || bytes > storage.bytes.len() as u64 - offset {
            return None;
        }
        if let Some(view) = self.executor.launch.view {
            storage.fetch_range(view, start, offset..offset + bytes).ok()?;
        }
        Some(work(&storage, offset))
    }

    fn read_local(&self, lane: usize, address: u64, into: &mut [u8]) -> Option<()> {
        let local = LocalAddress::decode(address);
        let (frame, whole) = self.local_array(LocalAddress { array: 0, ..local })?;
        let offset =
            usize::try_from(local.offset).ok().filter(|at| at + into.len() <= whole.bytes as usize)?;
        for (byte, place) in into.iter_mut().zip(frame.first_local as usize + offset..) {
            *byte = self.warp.local.get((place & !3) * WARP + 4 * lane + (place & 3));
        }
        Some(())
    }

    fn read_shared(&self, address: u32, into: &mut [u8]) -> Option<()> {
        let slot = self.executor.grid.shared.get((address >> address::SHARED_SLOT_BITS) as usize)?;
        let offset = address.checked_sub(slot.address)? as usize;
        (offset + into.len() <= slot.bytes as usize)
            .then(|| self.block.shared.read(slot.place as usize + offset, into))
    }
}

impl ActiveLanes for Running<'_, '_, '_, '_> {
    fn kernel(&self) -> &str {
        &self.executor.grid.request.name
    }

    fn shape(&self) -> Shape {
        self.executor.grid.shape
    }

    fn block_id(&self) -> BlockId {
        BlockId { grid: self.executor.launch.grids_started - 1, index: self.block.index }
    }

    fn slot(&self) -> usize {
        self.block.slot
    }

    fn warp_index(&self) -> u32 {
        self.warp.index
    }

    fn mask(&self) -> LaneMask {
        self.path.mask
    }

    fn live(&self) -> LaneMask {
        self.warp.live
    }

    fn thread_id(&self, lane: usize) -> ThreadId {
        self.thread(lane)
    }

    fn depth(&self) -> usize {
        self.path.callers.len()
    }

    fn source_function(&self) -> Option<&Arc<SourceFunction>> {
        self.function.source.as_ref()
    }

    fn line_id(&self) -> u64 {
        let line = self.line();
        if line.id.0 == 0 { 0 } else { u64::from(line.module) << 32 | u64::from(line.id.0) }
    }

    fn source_line(&self) -> Option<SourceLine> {
        self.executor.grid.source_line(self.line())
    }

    fn read(&self, lane: usize, address: u64, into: &mut [u8]) -> bool {
        let read = match address::window(address) {
            Window::Global => self
                .with_copied(address, into.len() as u64, |storage, at| storage.bytes.read(at as usize, into)),
            Window::Shared => self.read_shared(address as u32, into),
            Window::Local => self.read_local(lane, address, into),
            Window::Parameters => {
                let rest = self
                    .executor
                    .grid
                    .request
                    .parameters
                    .get(address.wrapping_sub(address::PARAMETERS) as usize..);
                rest.and_then(|rest| rest.get(..into.len())).map(|bytes| into.copy_from_slice(bytes))
            }
            Window::Functions => None,
        };
        read.is_some()
    }

    fn is_written(&self, address: u64, bytes: u64) -> bool {
        self.with_copied(address, bytes, |storage, at| storage.written.gaps(at..at + bytes).is_empty())
            .unwrap_or(false)
    }

    fn element(&self, address: u64, bytes: u32) -> Option<ArrayElement> {
        let subject =
            match (self.function.ops[self.path.frame.pc as usize].access(), address::window(address)) {
                (Some(access), _) if (0..WARP).any(|lane| self.address(access, lane) == address) => {
                    self.subject(access, address)
                }
                (_, Window::Global) => Subject::Global { address, root: None },
                (_, Window::Shared) => Subject::Shared(address),
                (_, Window::Local) => {
                    let LocalAddress { depth, offset, .. } = LocalAddress::decode(address);
                    let (frame, _) = self.local_array(LocalAddress { depth, array: 0, offset })?;
                    Subject::Local { module: frame.module, function: frame.function, array: 0, offset }
                }
                _ => Subject::Unknown,
            };
        self.executor.element(subject, bytes)
    }

    fn named_arrays(&self) -> Vec<NamedArray> {
        let (grid, program) = (self.executor.grid, &self.executor.grid.module.program);
        let shared = grid.shared[1..].iter().filter_map(|slot| {
            let declared = Some(&program.code.shared[slot.array as usize]).filter(|it| !it.is_reserved)?;
            Some(NamedArray {
                name: declared.array.name.clone()?,
                data_type: declared.array.data_type.clone(),
                address: address::SHARED | u64::from(slot.address),
                bytes: slot.bytes.into(),
            })
        });
        let global = (program.variable_names.iter().zip(program.variables()).zip(&grid.module.addresses))
            .map(|(((name, data_type), variable), &DeviceAddress(address))| NamedArray {
                name: name.clone(),
                data_type: data_type.clone(),
                address,
                bytes: variable.size,
            });
        shared.chain(global).filter(|it| !it.name.starts_with('$') && !it.name.starts_with("__")).collect()
    }

    fn findings_since(&self, known: usize) -> Vec<Finding> {
        self.executor.launch.findings.borrow().so_far().skip(known).cloned().collect()
    }
}
