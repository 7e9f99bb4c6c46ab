//! Calls and returns.

use super::{Frame, Running, Step, WarpEvent, fail};
use crate::code::{Call, Callee, Op};
use crate::lanes::{Row, Value, first_lane};
use crate::memory::address::{self, LocalAddress};
use warpbook_model::SimulatorError;
use warpbook_model::device::Limit;

/// The least that a GPU keeps on the stack for a call that may recur: the return address and a register or two.
const CALL_BYTES: u32 = 16;

impl Running<'_, '_, '_, '_> {
    /// Copies the active lanes of values in one frame to those in another.
    fn pass(&mut self, from: &[Value], from_frame: &Frame, to: &[Value], to_frame: &Frame) {
        let active = Row::of_mask(self.path.mask);
        let pairs = from.iter().zip(to).flat_map(|(from, to)| from.regs().zip(to.regs()));
        for (source, target) in pairs {
            let source_row = (!source.is_common()).then(|| from_frame.first_row as usize + source.row());
            let row = source_row.map_or_else(|| *self.registers.get(source), |row| self.warp.registers[row]);
            let target_row = to_frame.first_row as usize + target.row();
            self.warp.registers[target_row].blend(&row, &active);
        }
    }

    /// Returns whether the call is over already.
    pub(super) fn call(&mut self, call: &Call) -> Step<bool> {
        let (module, index) = match call.callee {
            Callee::Runtime(service) => return self.serve(service, call).map(|()| true),
            Callee::Direct(index) => (self.module.index, index),
            Callee::Indirect(pointer) => {
                let target = self.registers.lane(pointer, first_lane(self.path.mask));
                let others =
                    self.path.mask & Row::select(|lane| self.registers.lane(pointer, lane) != target);
                if others != 0 {
                    self.split(others, self.path.frame.pc);
                }
                let modules = self.executor.grid.environment.modules;
                let exists = |&(module, index): &(u32, u32)| {
                    let function = modules
                        .get(module as usize)
                        .and_then(|m| m.program.code.functions.get(index as usize));
                    function.is_some_and(|function| !function.is_kernel)
                };
                match address::as_function(target).filter(exists) {
                    Some(callee) => callee,
                    None => return self.report_bad_call(target),
                }
            }
        };
        let (grid, caller) = (self.executor.grid, self.path.frame);
        let callee = &grid.module_at(module).program.code.functions[index as usize];
        if callee.uses_shared && module != grid.module.index {
            return fail(SimulatorError::Unsupported(
                "a pointer to a function of an earlier kernel that declares shared memory".into(),
            ));
        }
        let frame = Frame {
            module,
            function: index,
            pc: 0,
            first_row: caller.first_row + self.function.frame_rows,
            first_local: (caller.first_local + self.function.local_bytes).next_multiple_of(16),
            line: self.line(),
            chain: self.position(),
            stack: caller.stack + if callee.is_recursive { CALL_BYTES + callee.local_bytes } else { 0 },
        };
        let is_too_deep =
            self.path.callers.len() as u32 + 1 >= LocalAddress::DEPTHS || frame.first_row >= 1 << 23;
        // The compiler makes room for one call of each function, whatever the limit.
        let is_again = || self.path.callers.iter().chain([&caller]).any(|outer| outer.function == index);
        if is_too_deep || u64::from(frame.stack) > grid.environment.limits[Limit::StackSize] && is_again() {
            return self.report_stack_overflow(callee);
        }
        if !self.warp.reserve_local(frame.first_local.saturating_add(callee.local_bytes)) {
            return fail(SimulatorError::HostOutOfMemory);
        }
        if callee.local_bytes > 0 {
            self.warp.clear_local(frame.first_local, callee.local_bytes, self.path.mask);
        }
        self.announce(WarpEvent::Calling { arguments: &call.arguments, callee, frame: &frame })?;
        // This may move the frames, after which `self.registers` is good only for constants.
        let rows = (frame.first_row + callee.frame_rows) as usize;
        if rows > self.warp.registers.len() {
            self.warp.registers.resize(rows, Row::ZERO);
        }
        self.pass(&call.arguments, &caller, &callee.parameters, &frame);
        self.path.callers.push(caller);
        self.path.frame = frame;
        Ok(false)
    }

    pub(super) fn return_to_caller(&mut self) -> Step {
        let Some(caller) = self.path.callers.pop() else { return Ok(()) };
        let function =
            &self.executor.grid.module_at(caller.module).program.code.functions[caller.function as usize];
        if let Op::Call(call) = &function.ops[caller.pc as usize] {
            let frame = self.path.frame;
            self.announce(WarpEvent::Returning { to: &call.results, caller: &caller })?;
            self.pass(&self.function.results, &frame, &call.results, &caller);
        }
        self.path.frame = Frame { pc: caller.pc + 1, ..caller };
        Ok(())
    }
}
