//! Whether an answer works in the way that its check demands: on the device, in parallel, and with the right tools.

use warpbook_ipc::cell::Requirement;
use warpbook_model::device::Effect;
use warpbook_model::footprint::Ranges;

/// What the device has done in one case of a check.
#[derive(Default)]
pub struct DeviceWork {
    /// The bytes that hold what a kernel or a library computed.
    computed: Ranges,
    bytes_written: u64,
    launches: u64,
    busiest_thread_accesses: u64,
    /// An answer is not blamed for what could not be seen.
    has_unknown_launch: bool,
}

impl DeviceWork {
    pub fn note(&mut self, work: Effect) {
        match work {
            Effect::Unknown => self.has_unknown_launch = true,
            Effect::Computed { writes, busiest_thread_accesses } => {
                self.launches += 1;
                self.bytes_written += writes.bytes();
                self.busiest_thread_accesses += busiest_thread_accesses;
                self.computed = self.computed.iter().chain(writes.iter()).collect();
            }
            Effect::Moved { to, from } => {
                let is_computed = !from.is_empty() && from.iter().all(|range| self.missing(range) == 0);
                to.iter().for_each(|range| {
                    if is_computed { self.computed.insert(range) } else { self.computed.remove(range) }
                });
            }
        }
    }

    /// How many of these bytes the device has not computed.
    fn missing(&self, range: std::ops::Range<u64>) -> u64 {
        range.end - range.start - self.computed.within(range).map(|part| part.end - part.start).sum::<u64>()
    }

    /// Why the requirement is not met, if it is not.
    pub fn objection(&self, requirement: Requirement, answer: &str) -> Option<String> {
        let Self { launches, bytes_written, busiest_thread_accesses: accesses, .. } = *self;
        match requirement {
            Requirement::Mention { name, is_wanted } => (crate::syntax::mentions(answer, &name) != is_wanted).then(|| {
                format!("This exercise is to be solved {} `{name}`.", if is_wanted { "with" } else { "without" })
            }),
            Requirement::Parallel(most) if accesses <= most && launches > 0 => None,
            // A launch that could not be followed may have done what the others did not.
            Requirement::DeviceResult(_) | Requirement::DeviceWrites(_) if self.has_unknown_launch => None,
            _ if launches == 0 && self.has_unknown_launch => None,
            _ if launches == 0 => Some("The device must do the work, and your answer launched no kernel.".into()),
            Requirement::DeviceResult(range) => (self.missing(range.clone()) > 0).then(|| {
                let (missing, all) = (self.missing(range.clone()), range.end - range.start);
                format!("The device must compute the result, and {missing} of its {all} bytes were not written by a kernel.")
            }),
            Requirement::DeviceWrites(least) => (bytes_written < least).then(|| {
                format!("The device must do the work. That takes {least} bytes of results, and your kernels wrote {bytes_written}.")
            }),
            Requirement::Parallel(most) => Some({
                let over = if launches > 1 { format!(" over {launches} launches") } else { String::new() };
                format!(
                    "The work is not shared among the threads. One thread accesses memory {accesses} times{over}, and at \
                     most {most} are allowed. Give each thread its own part."
                )
            }),
        }
    }
}
