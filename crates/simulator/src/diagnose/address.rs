//! Works out what is wrong with a bad address, and what most likely led there.

use super::Subject;
use crate::code::{Access, Callee, Op};
use crate::execute::{Action, Running, Step, fail};
use crate::lanes::{LaneMask, first_lane, lanes};
use crate::memory::address::{self, Window};
use crate::memory::{Freed, GARBAGE};
use warpbook_model::device::Limit;
use warpbook_model::finding::{ArrayElement, MemoryKind, NullCause, OverrunCause, PointerCause};
use warpbook_model::{Bug, ErrorCode, Label, Location, Place, SimulatorError, Unknowable};

/// An address this far from an array is no longer put down to an index into it.
const FARTHEST_INDEX: u64 = 1 << 35;

/// On a GPU, this much after each allocation belongs to no other.
const GPU_GAP: u64 = 512;

fn looks_like_host_memory(address: u64) -> bool {
    (address::GLOBAL + (1 << address::GLOBAL_BITS)..1 << 48).contains(&address)
}

impl Running<'_, '_, '_, '_> {
    /// Whether a condition can take a thread round the present op, or round one of the calls that led to it.
    fn is_guarded(&self) -> bool {
        self.path.callers.iter().chain([&self.path.frame]).any(|frame| {
            let code = &self.executor.grid.module_at(frame.module).program.code;
            code.functions[frame.function as usize].ops[..frame.pc as usize].iter().any(|op| match *op {
                Op::Branch { target, .. } | Op::Jump(target) => target > frame.pc,
                Op::Return | Op::Exit => true,
                _ => false,
            })
        })
    }

    /// Whether the present op loads the address of a function that is about to be called.
    fn loads_callee(&self) -> bool {
        let mut rest = self.function.ops[self.path.frame.pc as usize..].iter();
        let Some(Op::Load(load)) = rest.next() else { return false };
        let call = rest.find_map(|op| if let Op::Call(call) = op { Some(call.callee) } else { None });
        matches!(call, Some(Callee::Indirect(pointer)) if pointer.reg == load.data[0])
    }

    fn overrun_cause(&self, element: &ArrayElement, access: &Access, bad: LaneMask) -> Option<OverrunCause> {
        use MemoryKind::{DynamicShared, Global, Heap, Shared};
        let (size, bytes, lane) = (element.bytes, element.array_bytes, first_lane(bad));
        let (stride, (index, length)) = (element.stride().unwrap_or(size), element.index_and_length());
        let is_near = |other| self.address(access, other).abs_diff(self.address(access, lane)) < stride;
        let (shape, thread) = (self.executor.grid.shape, self.thread(lane));
        let block_threads = shape.block.volume();
        let threads = block_threads.saturating_mul(shape.grid.volume());
        let global_index = i64::from(thread.block.x) * i64::from(shape.block.x) + i64::from(thread.thread.x);
        let unless_guarded =
            |cause| if self.is_guarded() { OverrunCause::GuardTooWide { threads } } else { cause };
        Some(match element.memory {
            DynamicShared if bytes == 0 => OverrunCause::NoDynamicShared,
            _ if index as i32 == i32::from_ne_bytes([GARBAGE; 4]) => OverrunCause::GarbageIndex,
            _ if ((1 << 32) - (1 << 20)..1 << 32).contains(&index) => OverrunCause::UnsignedWrapped,
            _ if index < -(1 << 24) => OverrunCause::IndexOverflowed,
            _ if index < 0 && index.unsigned_abs() <= length.div_ceil(2) => OverrunCause::NegativeIndex,
            _ if index < 0 => return None,
            DynamicShared if bytes.is_multiple_of(block_threads) && bytes < block_threads * stride => {
                OverrunCause::DynamicSharedInElements
            }
            DynamicShared => OverrunCause::DynamicSharedTooSmall,
            Global | Heap if length == 1 && threads > 1 && index < threads as i64 => {
                OverrunCause::RoomForOne { threads }
            }
            Global | Heap if index == global_index && threads > length => {
                unless_guarded(OverrunCause::MissingGuard { threads })
            }
            Global | Heap
                if shape.block.y > 1 && threads > length && (index as u64) < threads.saturating_mul(2) =>
            {
                unless_guarded(OverrunCause::MissingRowOrColumnGuard { threads })
            }
            Shared if index == i64::from(thread.thread.x) && u64::from(shape.block.x) > length => {
                OverrunCause::BlockTooWide { width: shape.block.x }
            }
            Heap if element.offset as u64 + size <= bytes * size
                && element.stride().is_none()
                && size > 1 =>
            {
                OverrunCause::MallocInElements
            }
            _ if index as u64 == length
                && length > 0
                && element.stride().is_some()
                && lanes(bad).all(is_near) =>
            {
                OverrunCause::OffByOne
            }
            Global | Heap if bad.count_ones() > 1 => OverrunCause::FarPastEnd,
            _ => return None,
        })
    }

    fn in_array(&self, element: ArrayElement, access: &Access, action: Action, bad: LaneMask) -> Bug {
        let excess = self.address(access, first_lane(bad)) % element.bytes;
        if element.starts_inside() && excess != 0 {
            return Bug::Misaligned { action, element, excess };
        }
        Bug::Overrun { action, cause: self.overrun_cause(&element, access, bad), element }
    }

    fn null(&self, access: &Access, action: Action, address: u64) -> Bug {
        let grid = self.executor.grid;
        let heap_bytes = grid.environment.limits[Limit::MallocHeapSize];
        let cause = match self.parameter_behind(access, address, address::NULL_REACH) {
            Some((name, _)) => Some(NullCause::Parameter(name)),
            None => (grid.memory().heap_refusals > 0).then_some(NullCause::HeapFull { heap_bytes }),
        };
        Bug::NullPointer { action, cause }
    }

    fn distance_to_allocation(&self, address: u64) -> u64 {
        self.executor
            .grid
            .memory()
            .nearest(address)
            .map_or(u64::MAX, |region| region.allocation.distance(address))
    }

    /// The freed region that a global address most likely belongs to.
    fn freed_region(&self, access: &Access, address: u64) -> Option<Freed> {
        let limit = self.distance_to_allocation(address).min(1 << 14);
        let freed = self.executor.grid.memory().nearest_freed(address)?.clone();
        (freed.allocation.distance(address) < limit && self.sole_root(access).is_none()).then_some(freed)
    }

    fn in_global_memory(&self, access: &Access, action: Action, address: u64, bad: LaneMask) -> Step<Bug> {
        let (root, distance) = (self.sole_root(access), self.distance_to_allocation(address));
        if root.is_none() && (address as i64).unsigned_abs() < address::NULL_REACH {
            return Ok(self.null(access, action, address));
        }
        let is_unlisted = self.executor.launch.view.is_some_and(|view| view.has_unlisted_memory());
        if is_unlisted && root.is_none() && distance > GPU_GAP {
            return fail(SimulatorError::Unknowable(Unknowable::UsesGpuHeap));
        }
        let parameter = self.parameter_behind(access, address, 1 << 32);
        // A GPU's allocations lie among the host's, so nearness says little there.
        let farthest =
            if looks_like_host_memory(address) && parameter.is_none() { 1 << 20 } else { FARTHEST_INDEX };
        let stray =
            parameter.filter(|&(_, value)| root.is_none() && self.distance_to_allocation(value) > 1 << 12);
        if stray.is_none()
            && (root.is_some() || distance < farthest)
            && let Some(element) = self.executor.element(Subject::Global { address, root }, access.bytes)
        {
            return Ok(self.in_array(element, access, action, bad));
        }
        // nvcc gives no name to the `this` that a lambda has captured.
        let stray = stray
            .map(|(name, value)| if name.ends_with('.') { (name + "this", value) } else { (name, value) });
        let cause = match &stray {
            _ if address >> 32 == u64::from(u32::from_ne_bytes([GARBAGE; 4])) => Some(PointerCause::NeverSet),
            None if looks_like_host_memory(address) && self.loads_callee() => {
                Some(PointerCause::VirtualTable)
            }
            Some((name, _)) if name.ends_with(".this") || name.ends_with(".__this") => {
                Some(PointerCause::CapturedThis)
            }
            Some((name, _)) if name.contains('.') => Some(PointerCause::HostPointerInStruct),
            Some(_) => Some(PointerCause::HostPointer),
            None => looks_like_host_memory(address).then_some(PointerCause::HostPointer),
        };
        Ok(Bug::NotDeviceMemory { action, address, parameter: stray.map(|(name, _)| name), cause })
    }

    #[cold]
    pub fn report_bad_address<T>(&mut self, access: &Access, action: Action, mask: LaneMask) -> Step<T> {
        let address = self.address(access, first_lane(mask));
        let (element, mut freed_by) =
            (self.executor.element(self.subject(access, address), access.bytes), None);
        let bug = match (address::window(address), element) {
            (Window::Global, _) if let Some(freed) = self.freed_region(access, address) => {
                freed_by = freed.by;
                let element =
                    self.executor.name_in(&freed.allocation, freed.owner, address, None, access.bytes);
                Bug::UseAfterFree { action, element }
            }
            (Window::Global, _) => self.in_global_memory(access, action, address, mask)?,
            (Window::Shared, _) if address - address::SHARED < 1 << 16 => self.null(access, action, address),
            (_, Some(element)) => self.in_array(element, access, action, mask),
            (Window::Local, None) => Bug::DanglingLocal { action },
            (Window::Parameters, _) if action == Action::Read => Bug::ReadPastParameters,
            _ => Bug::InvalidAddress { action, address },
        };
        let is_misaligned = matches!(bug, Bug::Misaligned { .. });
        let mut finding = self.finding(bug, mask);
        if let Some(line) = freed_by.filter(|_| !finding.locations.is_empty()) {
            finding.locations.push(Location { place: Place::Cuda(line), label: Label::Freed });
        }
        self.fault(
            finding,
            if is_misaligned { ErrorCode::MISALIGNED_ADDRESS } else { ErrorCode::ILLEGAL_ADDRESS },
        )
    }

    #[cold]
    pub fn report_local_atomic(&mut self, access: &Access, mask: LaneMask) -> Step {
        let subject = self.subject(access, self.address(access, first_lane(mask)));
        let bug = Bug::LocalAtomic { element: self.executor.element(subject, access.bytes) };
        self.fault(self.finding(bug, mask), ErrorCode::INVALID_ADDRESS_SPACE)
    }
}
