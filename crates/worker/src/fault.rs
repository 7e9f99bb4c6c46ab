//! Explains a fault that has poisoned the device.
//!
//! A GPU says little: an error code, some time after the launch. The suspects are the launches since the last wait.

use crate::wording::one_of;
use warpbook_model::wording::counted;
use warpbook_model::{
    Bug, ErrorCode, Failure, Finding, FindingKind, HostBug, Label, Location, Place, Site, SourceLine,
    ThreadId,
};

pub struct Fault {
    pub failure: Failure,
    pub assertions: Vec<Assertion>,
}

#[derive(Debug, PartialEq)]
pub struct Assertion {
    pub line: SourceLine,
    /// The signature of the function that holds it.
    pub function: String,
    pub condition: String,
    /// The lowest that failed, since the GPU's order changes from run to run.
    pub thread: ThreadId,
    pub count: u64,
}

/// A kernel's name, and where it was launched.
pub type Suspect<'a> = (&'a str, Site);

const ADVICE: &str = "To see the line and the thread, run the cell again after `:check on`, or on the simulator \
    with `:device sim`";

impl Fault {
    pub fn explain(self, suspects: &[Suspect]) -> (Vec<Finding>, Failure) {
        let mut names = Vec::new();
        for &(name, _) in suspects {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let (code, culprit) = (self.failure.code, one_of(&names));
        if let Some(first) = self.assertions.first() {
            let message = format!("`assert({})` failed in {culprit}", first.condition);
            let findings = self.assertions.into_iter().map(|assertion| assertion.finding(&names)).collect();
            return (findings, Failure::new(code, message));
        }
        let (kind, event) = match code {
            ErrorCode::ILLEGAL_ADDRESS => (FindingKind::OutOfBounds, "used an address outside its memory"),
            ErrorCode::MISALIGNED_ADDRESS => {
                (FindingKind::Misaligned, "used an address that is not a multiple of the value's size")
            }
            ErrorCode::HARDWARE_STACK => (FindingKind::StackOverflow, "overflowed or damaged its stack"),
            ErrorCode::ASSERT => (FindingKind::Assert, "failed an assertion"),
            ErrorCode::LAUNCH_TIMEOUT => {
                return (
                    Vec::new(),
                    Failure::new(code, format!("the GPU stopped {culprit}: {}", self.failure.message)),
                );
            }
            _ => {
                let message = format!("the GPU stopped {culprit}: {}. {ADVICE}", self.failure.message);
                return (Vec::new(), Failure::new(code, message));
            }
        };
        let message = format!("the GPU stopped {culprit}, which {event}");
        let location = |&(name, site): &Suspect| Location {
            place: Place::Rust(site),
            label: Label::Text(format!("`{name}` was launched here")),
        };
        let bug = Bug::Host(HostBug { kind, message: message.clone(), cause: Some(format!("{ADVICE}.")) });
        let finding = Finding::new(bug, names.join(" or "), suspects.iter().map(location).collect());
        (vec![finding], Failure::new(code, format!("{message}. {ADVICE}")))
    }
}

impl Assertion {
    fn finding(self, kernels: &[&str]) -> Finding {
        let holds_it = |kernel: &str| {
            let bare = kernel.split('<').next().unwrap_or(kernel);
            self.function.split('(').next().is_some_and(|head| head.rsplit(' ').next() == Some(bare))
        };
        let named: Vec<_> = kernels.iter().copied().filter(|kernel| holds_it(kernel)).collect();
        let ThreadId { block, thread } = self.thread;
        Finding {
            bug: Bug::Host(HostBug {
                kind: FindingKind::Assert,
                message: format!("`assert({})` failed in thread {thread} of block {block}", self.condition),
                cause: None,
            }),
            kernel: if named.is_empty() { kernels } else { &named }.join(" or "),
            locations: vec![Location {
                place: Place::Cuda(self.line),
                label: Label::Text(format!("false in {}", counted(self.count, "thread"))),
            }],
            thread: Some(self.thread),
            count: self.count,
            shape: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use warpbook_model::Dim3;

    #[test]
    fn a_fault_names_its_suspects() {
        let site = |line| Site { line, ..Site::default() };
        let suspects = [("scale", site(1)), ("scale", site(2)), ("sum<float>", site(3))];
        let assertion = Assertion {
            line: SourceLine { file: "a.cu".into(), line: 7, column: 0 },
            function: "void sum(T *) [with T = float]".into(),
            condition: "i < n".into(),
            thread: ThreadId { block: Dim3::new(1, 0, 0), thread: Dim3::new(9, 0, 0) },
            count: 3,
        };
        let faults = [
            (ErrorCode::ILLEGAL_ADDRESS, vec![]),
            (ErrorCode::ASSERT, vec![assertion]),
            (ErrorCode::LAUNCH_FAILURE, vec![]),
        ];
        let explained = faults.map(|(code, assertions)| {
            let fault = Fault { failure: Failure::new(code, "unspecified launch failure"), assertions };
            let (findings, failure) = fault.explain(&suspects);
            let brief = |f: &Finding| {
                format!(
                    "\n  {} in {}, {} places: {}",
                    f.kind().name(),
                    f.kernel,
                    f.locations.len(),
                    warpbook_explain::finding(f, warpbook_explain::Language::Rust).message
                )
            };
            failure.to_string() + &findings.iter().map(brief).collect::<String>()
        });
        insta::assert_snapshot!(explained.join("\n"));
    }
}
