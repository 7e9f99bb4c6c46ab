//! Checks the memory of a library's routine as a kernel's is checked, and enters what the routine does.

use crate::Context;
use crate::device::{DeviceView, Result};
use warpbook_model::command::StreamId;
use warpbook_model::device::Check;
use warpbook_model::host_bug::{HostLabel, OperandProblem, Role};
use warpbook_model::routine::{Operand, Routine};
use warpbook_model::{Bug, DeviceAddress, DeviceError, Finding, HostBug, Location, Site};

impl<D: DeviceView + ?Sized> Context<D> {
    /// Refuses an operand that does not lie within an allocation.
    pub fn check_operand(&self, routine: &str, operand: &Operand, site: Site) -> Result<()> {
        let check = |&start| self.allocations.check_range(site, Role::Source, operand.span(start), true);
        operand.starts.iter().try_for_each(check).map_err(|mut error| {
            if let DeviceError::Bug(finding) = &mut error
                && let Bug::Host(HostBug::BadRange { bytes, problem, .. }) = finding.bug.clone()
            {
                let problem =
                    OperandProblem::Range { bytes, problem, looks_row_major: operand.looks_row_major };
                finding.bug = Bug::Host(HostBug::BadOperand { name: operand.name.clone(), problem });
                finding.kernel = routine.into();
            }
            error
        })
    }

    /// The warning, if the operand is read where nothing has written.
    fn unwritten_operand(&self, routine: &str, operand: &Operand, site: Site) -> Option<Finding> {
        let may_have_gaps = |&start: &DeviceAddress| {
            self.allocations.holding(start).and_then(|it| self.written(it)).is_some_and(|it| !it.is_whole())
        };
        operand.starts.iter().any(may_have_gaps).then_some(())?;
        operand.ranges().iter().find_map(|range| {
            let allocation = self.allocations.holding(DeviceAddress(range.start))?;
            let origin = allocation.address.0;
            let gap = self
                .written(allocation)?
                .gaps(range.start - origin..range.end - origin)
                .into_iter()
                .next()?;
            let problem = OperandProblem::Unwritten { element: gap.start / operand.element_bytes() };
            let mut finding =
                Finding::on_host(HostBug::BadOperand { name: operand.name.clone(), problem }, routine, site);
            finding
                .locations
                .push(Location::host(allocation.allocated, HostLabel::Allocated(allocation.bytes)));
            Some(finding)
        })
    }

    pub(crate) fn check_routine(&mut self, routine: &Routine, site: Site) -> Result<()> {
        let checked = routine.used().try_for_each(|operand| self.check_operand(&routine.name, operand, site));
        checked.inspect_err(|error| self.reporter.hold_bug(error))?;
        // A command that failed has been told of already, and explains what is unwritten.
        if self.check() != Check::Off && !self.has_had_failure.get() {
            let mut inputs = routine.used().filter(|operand| operand.is_read);
            let unwritten = inputs.find_map(|operand| self.unwritten_operand(&routine.name, operand, site));
            self.reporter.hold(unwritten);
        }
        Ok(())
    }

    pub(crate) fn track_routine(&mut self, stream: StreamId, site: Site, routine: &Routine) {
        self.order_routine(stream, site, routine);
        for &start in routine.used().flat_map(|operand| &operand.starts) {
            self.enter_use_by_library(start);
        }
    }
}
