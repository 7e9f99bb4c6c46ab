//! `:answer` and `:grade`: remembering a learner's answer, and giving the verdict of its check.
//!
//! The verdict is the outcome of the check's cell, and never something that was printed. A failure is an error,
//! and a pass has nothing on standard error and no value, which is how nbgrader tells them apart.

use super::Session;
use crate::explain::{FINDING_MIME_TYPE, Source, html, shows_bug};
use crate::output::{CHECK_FAILED, CellError, Frontend, MACHINE_FAULT, Output, Stream, Typed};
use crate::syntax::{self, ExerciseLine};
use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use warpbook_compiler::Defined;
use warpbook_ipc::cell::{Exercise, Reply};
use warpbook_model::Failure;
use warpbook_model::device::Check;

/// Opens the block that a check runs in. Its imports hide whatever the learner has given the same names.
const SCOPE: &str = "use ::warpbook::*; use ::std::prelude::rust_2024::*; \
    use ::std::{assert, assert_eq, assert_ne, format, panic, vec};";

#[derive(Clone)]
struct Answer {
    source: Rc<Source>,
    /// What is known to be wrong with it, from the run of its own cell.
    fault: Option<&'static str>,
    /// The CUDA that it defined.
    definitions: BTreeMap<String, Defined>,
}

/// The check that is running.
struct RunningCheck {
    answer: Rc<Source>,
    case: Option<String>,
    objection: Option<String>,
    /// How the results of the latest failed `assert_close` differ.
    difference: Option<String>,
    seeds_given: u64,
}

#[derive(Default)]
pub struct Exercises {
    pub seed: u64,
    answers: HashMap<String, Answer>,
    running: Option<RunningCheck>,
    has_finding: Rc<Cell<bool>>,
    /// Whether the running check counts a note as a finding.
    pub forbids_notes: Rc<Cell<bool>>,
}

struct ExerciseFrontend {
    frontend: Box<dyn Frontend>,
    is_check: bool,
    has_finding: Rc<Cell<bool>>,
    forbids_notes: Rc<Cell<bool>>,
}

impl Frontend for ExerciseFrontend {
    fn emit(&mut self, output: Output) {
        if let Output::Display(bundle) = &output
            && let finding @ Some(_) = bundle.0.get(FINDING_MIME_TYPE)
            && (shows_bug(finding) || self.forbids_notes.get())
        {
            self.has_finding.set(true);
        }
        self.frontend.emit(match output {
            Output::Text(_, text) if self.is_check => Output::Text(Stream::Stdout, text),
            Output::Value(bundle) if self.is_check => Output::Display(bundle),
            other => other,
        });
    }

    /// An input box would hold up "Run All", and make a mark depend on what was typed.
    fn ask(&mut self, _: &dyn Fn() -> bool) -> Typed {
        Typed::End
    }
}

impl Exercises {
    /// Notes the findings of the cell that is about to run, if it is an answer or a check.
    pub fn watch(&self, cell: &str, frontend: Box<dyn Frontend>) -> Box<dyn Frontend> {
        self.forbids_notes.set(false);
        let Some(line) = ExerciseLine::of(cell) else { return frontend };
        self.has_finding.set(false);
        let is_check = matches!(line, ExerciseLine::Grade(_));
        Box::new(ExerciseFrontend {
            frontend,
            is_check,
            has_finding: self.has_finding.clone(),
            forbids_notes: self.forbids_notes.clone(),
        })
    }
}

fn not_yet(id: &str, case: Option<&str>, reason: &str, details: &str) -> CellError {
    let place = case.map_or(String::new(), |case| format!(" with {case}"));
    let heading = format!("`{id}` fails its check{place}.");
    let body = if details.is_empty() { reason } else { details };
    CellError {
        name: CHECK_FAILED.into(),
        value: format!("{heading} {reason}"),
        traceback: format!("\x1b[1;31mNot yet:\x1b[0m {heading}\n{body}"),
    }
}

/// A verdict says only how a result differs.
fn from_difference<'a>(error: &'a str, difference: Option<&str>) -> &'a str {
    &error[difference.and_then(|difference| error.find(difference)).unwrap_or(0)..]
}

fn launches(check: &str, kernel: &str) -> bool {
    let name = regex::escape(kernel.rsplit("::").next().unwrap_or(kernel));
    regex::Regex::new(&format!(r#"\b{name}\s*(<[^;]*?>\s*)?<<<|\bkernel\([^;"]*"[\w:]*\b{name}\b"#))
        .is_ok_and(|pattern| pattern.is_match(check))
}

impl Session {
    /// Runs the cell, as an answer or a check if its first line says so.
    pub(super) fn run_cell_in_role(&mut self) -> Result<(), CellError> {
        let cell = self.cell.clone();
        let Some(line) = ExerciseLine::of(&cell.text) else { return self.run_cell() };
        let setting = std::mem::replace(&mut self.check, Check::On);
        let result = match line {
            ExerciseLine::Answer(id) => self.take_answer(id),
            ExerciseLine::Grade(id) => self.grade(id),
        };
        self.check = setting;
        result
    }

    fn definitions(&self) -> BTreeMap<String, Defined> {
        self.compiler.as_ref().map(|compiler| compiler.definitions()).unwrap_or_default()
    }

    fn definitions_since(&self, earlier: &BTreeMap<String, Defined>) -> BTreeMap<String, Defined> {
        self.definitions().into_iter().filter(|(name, now)| earlier.get(name) != Some(now)).collect()
    }

    fn take_answer(&mut self, id: &str) -> Result<(), CellError> {
        let earlier = self.definitions();
        let result = self.run_cell();
        self.serve_device();
        let fault = match &result {
            Err(_) => Some("Your answer's cell ended in an error. Mend that, and run it again."),
            Ok(()) if self.exercises.has_finding.get() => {
                Some("Your answer's cell came with a finding. Mend that, and run it again.")
            }
            Ok(()) => None,
        };
        let answer =
            Answer { source: self.cell.clone(), fault, definitions: self.definitions_since(&earlier) };
        self.exercises.answers.insert(id.into(), answer);
        result
    }

    /// The answer, or why it cannot be checked as things stand.
    fn checkable_answer(&self, id: &str) -> Result<Answer, String> {
        let answer = self.exercises.answers.get(id).ok_or_else(|| {
            format!("Run the cell with your answer first. Its first line must be `:answer {id}`.")
        })?;
        if let Some(fault) = answer.fault {
            return Err(fault.into());
        }
        let now = self.definitions();
        match answer.definitions.iter().find(|(name, then)| now.get(*name) != Some(then)) {
            Some((name, _)) => {
                Err(format!("Another cell has defined `{name}` since. Run your answer again."))
            }
            None => Ok(answer.clone()),
        }
    }

    fn grade(&mut self, id: &str) -> Result<(), CellError> {
        let answer = self.checkable_answer(id).map_err(|reason| not_yet(id, None, &reason, ""))?;
        self.exercises.running = Some(RunningCheck {
            answer: answer.source.clone(),
            case: None,
            objection: None,
            difference: None,
            seeds_given: 0,
        });
        let earlier = self.definitions();
        let result = self.run_check(&answer, &earlier);
        self.serve_device();
        // What an answer compiles when the check calls it is the answer's own.
        let later = self.definitions_since(&earlier);
        for (name, defined) in
            self.exercises.answers.get_mut(id).into_iter().flat_map(|it| &mut it.definitions)
        {
            *defined = later.get(name).copied().unwrap_or(*defined);
        }
        let (case, objection, difference) = self
            .exercises
            .running
            .take()
            .map(|it| (it.case, it.objection, it.difference))
            .unwrap_or_default();
        let failed = |reason: &str, details: &str| Err(not_yet(id, case.as_deref(), reason, details));
        match (result, objection) {
            (Err(error), _) if matches!(error.name.as_str(), "Interrupted" | MACHINE_FAULT) => Err(error),
            (Err(error), _) if self.exercises.has_finding.get() && error.name.starts_with("cuda") => {
                failed(&error.value, "The finding above says where and why.")
            }
            (Err(_), Some(objection)) => failed(&objection, ""),
            (Err(error), _) if error.name == "RustCompileError" => {
                let advice =
                    "The check cannot use your answer. Keep the names and types that the starter had.";
                failed(&error.value, &format!("{advice}\n{}", error.traceback))
            }
            (Err(error), _) => {
                let difference = difference.as_deref();
                failed(
                    from_difference(&error.value, difference),
                    from_difference(&error.traceback, difference),
                )
            }
            (Ok(()), _) if self.exercises.has_finding.get() => {
                failed("The results are right, but only by luck: a finding shows a bug.", "")
            }
            (Ok(()), _) => {
                self.output
                    .emit(Output::Display(html::success(&format!("`{id}` passes its check. Well done."))));
                Ok(())
            }
        }
    }

    fn run_check(&mut self, answer: &Answer, earlier: &BTreeMap<String, Defined>) -> Result<(), CellError> {
        let cell = self.cell.clone();
        let parts = syntax::split_in_block(&cell.text, &self.variables.names(), SCOPE);
        let Some(rust) = self.run_steps(parts)? else {
            return Err(CellError::plain("UsageError", "a check needs Rust that tries the answer"));
        };
        let is_foreign = |(name, now): &(String, Defined)| {
            now.is_kernel && earlier.get(name) == Some(now) && !answer.definitions.contains_key(name)
        };
        match self.definitions().into_iter().filter(is_foreign).find(|(name, _)| launches(&cell.text, name)) {
            Some((name, _)) => Err(CellError::plain(
                "UsageError",
                format!("your answer does not define the kernel `{name}`"),
            )),
            None => self.run_rust(rust, Vec::new()),
        }
    }

    pub(super) fn serve_check(&mut self, request: Exercise) -> Result<Reply, Failure> {
        let running = self.exercises.running.as_mut().ok_or_else(|| {
            Failure::invalid_value(
                "`exercise::` works only in a check, a cell whose first line is `:grade ID`",
            )
        })?;
        match request {
            // The case to name is the first that went wrong.
            Exercise::Case(_) if self.exercises.has_finding.get() => {}
            Exercise::Case(name) => (running.case, running.objection) = (Some(name), None),
            Exercise::Object(message) => running.objection = Some(message),
            Exercise::Differs(difference) => running.difference = Some(difference),
            Exercise::ForbidNotes => self.exercises.forbids_notes.set(true),
            Exercise::Seed => {
                running.seeds_given += 1;
                return Ok(Reply::Seed(self.exercises.seed.rotate_left(32) ^ running.seeds_given));
            }
            Exercise::Program { input } => {
                let answer = running.answer.clone();
                let printed = self.try_program(&answer, &input);
                if let Some(running) = &mut self.exercises.running {
                    running.objection = printed.as_ref().err().map(|failure| failure.message.clone());
                }
                return printed.map(Reply::Printed);
            }
        }
        Ok(Reply::Done)
    }
}

#[cfg(test)]
mod tests {
    use super::launches;

    #[test]
    fn a_launch_is_told_from_other_uses_of_a_name() {
        for check in
            ["sum<<<1, 1>>>()?;", "a::sum<float, 4> <<<1, 1>>>()?;", "kernel(&format!(\"sum<{n}>\"))?;"]
        {
            assert!(launches(check, "a::sum"), "{check}");
        }
        for check in [
            "x.iter().sum::<f32>(); k<<<1, 1>>>()?;",
            "if sum < 3 { k<<<1, 1>>>(sum)? }",
            "my_sum<<<1, 1>>>()",
        ] {
            assert!(!launches(check, "sum"), "{check}");
        }
    }
}
