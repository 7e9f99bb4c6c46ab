//! Words the errors of calls: assertions, traps, the stack, `free`, and launches from a kernel.

use super::counted;
use super::host::size_text;
use crate::code::{Function, Op, Special};
use crate::execute::{Running, Step, Stop, stop};
use crate::lanes::{Value, first_lane};
use crate::memory::Owner;
use crate::memory::address::{self, Window};
use warpbook_model::device::Limit;
use warpbook_model::{ErrorCode, Failure, Finding, FindingKind, Location, Place};

impl Running<'_, '_, '_, '_> {
    #[cold]
    pub fn report_assert(&mut self, text: Value) -> Step {
        let lane = first_lane(self.path.mask);
        let text = self.read_text(lane, self.registers.lane(text, lane), 1000)?;
        let message =
            format!("The assertion `{}` fails in {}.", String::from_utf8_lossy(&text), self.who(lane));
        let finding = self.finding(
            FindingKind::Assert,
            self.path.mask,
            &message,
            None,
            format!("it fails in {}", self.who(lane)),
        );
        self.fault(finding, ErrorCode::ASSERT)
    }

    #[cold]
    pub fn report_trap<T>(&mut self) -> Step<T> {
        let (grid, who) = (self.executor.grid, self.who(first_lane(self.path.mask)));
        let mut ops = self.module.program.code.functions.iter().flat_map(|function| &function.ops);
        let syncs_grid =
            grid.workspace == 0 && ops.any(|op| matches!(op, Op::Special(_, Special::GridWorkspace)));
        let finding = if syncs_grid && self.function.sources[self.path.frame.pc as usize].is_in_header {
            let label = format!("{who} synchronises the whole grid");
            let cause = "Blocks can wait for each other only in a cooperative launch, which starts them all at once. \
                         Otherwise, split the kernel into two launches.";
            self.finding(
                FindingKind::InvalidLaunch,
                self.path.mask,
                &format!("{label}, but the launch is not cooperative."),
                Some(cause.into()),
                label,
            )
        } else {
            let label = format!("{who} traps");
            self.finding(
                FindingKind::Assert,
                self.path.mask,
                &format!("{label}, which aborts the kernel."),
                None,
                label,
            )
        };
        self.fault(finding, ErrorCode::LAUNCH_FAILURE)
    }

    #[cold]
    pub fn report_stack_overflow<T>(&mut self, callee: &Function) -> Step<T> {
        let label = format!("{} calls `{}`", self.who(first_lane(self.path.mask)), callee.name);
        let (depth, limit) =
            (self.path.callers.len() + 1, self.executor.grid.device.limits[Limit::StackSize]);
        let (message, cause) = match self.executor.session.lender {
            Some(_) => (
                format!("{label} {depth} calls deep, which no stack can hold."),
                "The recursion does not seem to end. Check its base case.",
            ),
            None => (
                format!("{label} {depth} calls deep, and its stack of {} is full.", size_text(limit)),
                "Check that the recursion has a base case. If it is meant to go this deep, raise the limit `StackSize`, or use a loop.",
            ),
        };
        let finding =
            self.finding(FindingKind::StackOverflow, self.path.mask, &message, Some(cause.into()), label);
        self.executor.end_with(finding, ErrorCode::ILLEGAL_ADDRESS)
    }

    #[cold]
    pub fn report_bad_call<T>(&mut self, target: u64) -> Step<T> {
        let lender = self.executor.session.lender;
        if target != 0
            && lender.is_some()
            && self.executor.grid.device.modules.len() == 1
            && address::window(target) == Window::Global
        {
            return stop(Stop::Unknowable("it calls a function pointer that was made on the GPU".into()));
        }
        let who = self.who(first_lane(self.path.mask));
        let (kind, label, cause) = match target {
            0 => (FindingKind::NullPointer, format!("{who} calls a null function pointer"), None),
            _ => (
                FindingKind::OutOfBounds,
                format!("{who} calls address {target:#x}, which is not a device function"),
                Some("A function's address, or an object with virtual functions, must be made in device code to be used there.".into()),
            ),
        };
        let finding = self.finding(kind, self.path.mask, &format!("{label}."), cause, label);
        self.fault(finding, ErrorCode::INVALID_PC)
    }

    #[cold]
    pub fn report_invalid_free<T>(&mut self, lane: usize, pointer: u64) -> Step<T> {
        let memory = self.executor.grid.memory();
        let freed = memory
            .nearest_freed(pointer)
            .filter(|freed| freed.allocation.address.0 == pointer && freed.owner == Owner::Heap);
        let only_malloc = "Only a pointer that `malloc` or `new` returned in a kernel can be freed there.";
        let (what, cause) = match (address::window(pointer), memory.region(pointer)) {
            _ if freed.is_some() => (
                "a block that has been freed already".into(),
                "Free each block once, and from one thread only.",
            ),
            (Window::Shared, _) => ("shared memory".into(), only_malloc),
            (Window::Local, _) => ("a local variable".into(), only_malloc),
            (_, Some(region)) if region.owner == Owner::Heap => (
                format!(
                    "a pointer that is {} into a block",
                    counted(pointer - region.allocation.address.0, "byte")
                ),
                "Pass `free` the very pointer that `malloc` returned.",
            ),
            (_, Some(_)) => ("memory that did not come from the device heap".into(), only_malloc),
            _ if self.executor.session.lender.is_some_and(|lender| lender.has_unlisted_memory()) => {
                return stop(Stop::Unknowable("it frees memory that a kernel allocated on the GPU".into()));
            }
            _ => (format!("address {pointer:#x}, which `malloc` never returned"), only_malloc),
        };
        let earlier = freed
            .and_then(|freed| freed.by.clone())
            .map(|line| Location { place: Place::Cuda(line), label: "it is first freed here".into() });
        drop(memory);
        let label = format!("{} frees {what}", self.who(lane));
        let mut finding = self.finding(
            FindingKind::InvalidFree,
            1 << lane,
            &format!("{label}."),
            Some(cause.into()),
            label,
        );
        finding.locations.extend(
            earlier
                .filter(|earlier| finding.locations.first().is_some_and(|here| here.place != earlier.place)),
        );
        self.fault(finding, ErrorCode::LAUNCH_FAILURE)
    }

    #[cold]
    pub fn report_private_argument<T>(
        &mut self,
        lane: usize,
        child: &str,
        parameter: &str,
        pointer: u64,
    ) -> Step<T> {
        let space = if address::window(pointer) == Window::Shared { "shared" } else { "local" };
        let label =
            format!("{} launches `{child}` with `{parameter}` pointing to {space} memory", self.who(lane));
        let cause = "A child kernel sees only global memory. Pass the value itself, or memory from `malloc`.";
        let finding = self.finding(
            FindingKind::InvalidLaunch,
            1 << lane,
            &format!("{label}."),
            Some(cause.into()),
            label,
        );
        self.fault(finding, ErrorCode::ILLEGAL_ADDRESS)
    }

    #[cold]
    pub fn failed_child_launch(&self, lane: usize, child: &str, failure: &Failure) -> Finding {
        let label = format!("{} launches `{child}`", self.who(lane));
        let reason = failure.message.split_once("launched: ").map_or(&*failure.message, |(_, reason)| reason);
        let cause = "A launch from a kernel fails silently unless the thread checks `cudaGetLastError()`.";
        self.finding(
            FindingKind::InvalidLaunch,
            1 << lane,
            &format!("{label}, which never runs: {reason}."),
            Some(cause.into()),
            label,
        )
    }
}
