//! Makes findings of the errors of calls: assertions, traps, the stack, `free`, and launches from a kernel.

use crate::code::{Function, Op, Special};
use crate::execute::{Running, Step, Stop, fail, stop};
use crate::lanes::{Value, first_lane};
use crate::memory::Owner;
use crate::memory::address::{self, Window};
use warpbook_model::device::Limit;
use warpbook_model::finding::{FormatProblem, FreedPointer, MemoryKind};
use warpbook_model::{Bug, ErrorCode, FindingKind, Label, Location, Place, SimulatorError, Unknowable};

impl Running<'_, '_, '_, '_> {
    #[cold]
    pub fn report_assert(&mut self, text: Value) -> Step {
        // The text may lie in memory that other host threads are writing.
        if self.executor.speculation.is_some() {
            return stop(Stop::Misspeculated);
        }
        let lane = first_lane(self.path.mask);
        let text = self.read_text(lane, self.registers.lane(text, lane), 1000)?;
        let bug = Bug::Assert { condition: String::from_utf8_lossy(&text).into() };
        self.fault(self.finding(bug, self.path.mask), ErrorCode::ASSERT)
    }

    #[cold]
    pub fn report_bad_format(&self, lane: usize, problem: FormatProblem) {
        let lines = [self.line(); 2];
        if self.executor.grid.environment.is_strict && !self.is_library_code(lines) {
            self.warn(FindingKind::InvalidCall, lines, 1, || {
                self.finding(Bug::BadFormat(problem), 1 << lane)
            });
        }
    }

    #[cold]
    pub fn report_trap<T>(&mut self) -> Step<T> {
        let mut ops = self.module.program.code.functions.iter().flat_map(|function| &function.ops);
        let syncs_grid = self.executor.grid.workspace == 0
            && self.function.sources[self.path.frame.pc as usize].is_in_header
            && ops.any(|op| matches!(op, Op::Special(_, Special::GridWorkspace)));
        let bug = if syncs_grid { Bug::GridSyncNotCooperative } else { Bug::Trap };
        self.fault(self.finding(bug, self.path.mask), ErrorCode::LAUNCH_FAILURE)
    }

    #[cold]
    pub fn report_stack_overflow<T>(&mut self, callee: &Function) -> Step<T> {
        let limit = self.executor.grid.environment.limits[Limit::StackSize];
        let bug = Bug::StackOverflow {
            callee: callee.name.clone(),
            depth: self.path.callers.len() as u64 + 1,
            stack_bytes: self.executor.launch.view.is_none().then_some(limit),
        };
        self.executor.end_with(self.finding(bug, self.path.mask), ErrorCode::ILLEGAL_ADDRESS)
    }

    #[cold]
    pub fn report_bad_call<T>(&mut self, address: u64) -> Step<T> {
        let is_copy_of_gpu =
            self.executor.launch.view.is_some() && self.executor.grid.environment.modules.len() == 1;
        if address != 0 && is_copy_of_gpu && address::window(address) == Window::Global {
            return fail(SimulatorError::Unknowable(Unknowable::CallsGpuFunction));
        }
        let bug = if address == 0 { Bug::NullCall } else { Bug::InvalidCall { address } };
        self.fault(self.finding(bug, self.path.mask), ErrorCode::INVALID_PC)
    }

    #[cold]
    pub fn report_invalid_free<T>(&mut self, lane: usize, address: u64) -> Step<T> {
        let memory = self.executor.grid.memory();
        let freed = memory
            .nearest_freed(address)
            .filter(|freed| freed.allocation.address.0 == address && freed.owner == Owner::Heap);
        let pointer = match (address::window(address), memory.region(address)) {
            _ if freed.is_some() => FreedPointer::FreedAlready,
            (Window::Shared, _) => FreedPointer::Shared,
            (Window::Local, _) => FreedPointer::Local,
            (_, Some(region)) if region.owner == Owner::Heap => {
                FreedPointer::InsideBlock { offset: address - region.allocation.address.0 }
            }
            (_, Some(_)) => FreedPointer::NotFromHeap,
            _ if self.executor.launch.view.is_some_and(|view| view.has_unlisted_memory()) => {
                return fail(SimulatorError::Unknowable(Unknowable::FreesGpuHeap));
            }
            _ => FreedPointer::Unknown { address },
        };
        let earlier = freed.and_then(|freed| freed.by.clone()).map(Place::Cuda);
        drop(memory);
        let mut finding = self.finding(Bug::InvalidFree(pointer), 1 << lane);
        if let Some(place) = earlier.filter(|earlier| finding.blamed().any(|here| here != earlier)) {
            finding.locations.push(Location { place, label: Label::Freed });
        }
        self.fault(finding, ErrorCode::LAUNCH_FAILURE)
    }

    #[cold]
    pub fn report_private_argument<T>(
        &mut self,
        lane: usize,
        child: String,
        parameter: String,
        pointer: u64,
    ) -> Step<T> {
        let memory =
            if address::window(pointer) == Window::Shared { MemoryKind::Shared } else { MemoryKind::Local };
        let finding = self.finding(Bug::PrivateChildArgument { child, parameter, memory }, 1 << lane);
        self.fault(finding, ErrorCode::ILLEGAL_ADDRESS)
    }
}
