//! Turns a fault that has cost a GPU its context into findings.
//!
//! A GPU says little: an error code, some time after the launch. The suspects are the launches since the last wait.

use crate::Context;
use crate::device::DeviceView;
use warpbook_model::error::Assertion;
use warpbook_model::host_bug::HostLabel;
use warpbook_model::{Bug, DeviceError, ErrorCode, Finding, HostBug, Label, Location, Place};

/// The codes that say what kind of bug it was.
const TELLING: [ErrorCode; 4] =
    [ErrorCode::ILLEGAL_ADDRESS, ErrorCode::MISALIGNED_ADDRESS, ErrorCode::HARDWARE_STACK, ErrorCode::ASSERT];

impl<D: DeviceView + ?Sized> Context<D> {
    /// If the error is the loss of the device, reports what is known of its cause, and names the suspects in it.
    pub fn report_loss(&mut self, error: &mut DeviceError) {
        let DeviceError::Lost { cause, assertions, suspects } = error else { return };
        let mut locations = Vec::new();
        for pending in &self.streams.pending {
            locations.push(Location::host(pending.site, HostLabel::Launched(pending.kernel.clone())));
            if !suspects.contains(&pending.kernel) {
                suspects.push(pending.kernel.clone());
            }
        }
        if assertions.is_empty() && TELLING.contains(&cause.code()) {
            let bug = HostBug::GpuFault { code: cause.code(), suspects: suspects.clone() };
            self.reporter.hold([Finding::new(Bug::Host(bug), suspects.join(" or "), locations)]);
        }
        self.reporter.hold(assertions.iter().map(|assertion| assertion_finding(assertion, suspects)));
        self.reporter.release();
    }
}

fn assertion_finding(assertion: &Assertion, suspects: &[String]) -> Finding {
    let Assertion { line, function, condition, thread, count } = assertion.clone();
    let function = function.split('(').next().and_then(|head| head.rsplit(' ').next());
    let holding: Vec<_> =
        suspects.iter().filter(|kernel| kernel.split('<').next() == function).cloned().collect();
    let kernel = if holding.is_empty() { suspects } else { &holding }.join(" or ");
    let at = Location { place: Place::Cuda(line), label: Label::Bug };
    Finding {
        thread: Some(thread),
        count,
        ..Finding::new(Bug::Host(HostBug::GpuAssertion { condition }), kernel, vec![at])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use warpbook_model::{Dim3, SourceLine, ThreadId};

    #[test]
    fn an_assertion_is_put_down_to_the_kernel_that_holds_it() {
        let blamed = |function: &str| {
            let assertion = Assertion {
                line: SourceLine { file: "a.cu".into(), line: 7, column: 0 },
                function: function.into(),
                condition: "i < n".into(),
                thread: ThreadId { block: Dim3::new(1, 0, 0), thread: Dim3::new(9, 0, 0) },
                count: 3,
            };
            assertion_finding(&assertion, &["scale".into(), "sum<float>".into()]).kernel
        };
        assert_eq!(blamed("void sum(T *) [with T = float]"), "sum<float>");
        assert_eq!(blamed("int helper(int)"), "scale or sum<float>");
    }
}
