//! `:answer` and `:grade`: remembering a learner's answer, and giving the verdict of its check.
//!
//! The verdict is the outcome of the check's cell, and never something that was printed. A failure is an error,
//! and a pass has nothing on standard error and no value, which is how nbgrader tells them apart.

mod requirements;
mod verdict;

pub use verdict::PartMark;

use super::Session;
use crate::explain::{FINDING_MIME_TYPE, Source, html, shows_bug};
use crate::output::{CellError, Frontend, MACHINE_FAULT, Output, Stream, Typed};
use crate::syntax::{self, ExerciseLine};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use verdict::{Case, not_yet};
use warpbook_compiler::Defined;
use warpbook_ipc::cell::{Exercise, Reply};
use warpbook_model::Failure;
use warpbook_model::device::{Check, Effect};

/// Opens the block that a check runs in. Its imports hide whatever the learner has given the same names.
const SCOPE: &str = "use ::warpbook::*; use ::std::prelude::rust_2024::*; \
    use ::std::{assert, assert_eq, assert_ne, format, panic, vec};";

#[derive(Clone)]
struct Answer {
    source: Rc<Source>,
    /// What is known to be wrong with it, from the run of its own cell.
    fault: Option<&'static str>,
    /// Whether the front end has shown other text for its cell since.
    is_edited: bool,
    /// The CUDA that it defined.
    definitions: BTreeMap<String, Defined>,
}

/// The check that is running.
struct RunningCheck {
    answer: Rc<Source>,
    case: Case,
    /// The name and points of the part that is being tried.
    part: Option<(String, u32)>,
    seeds_given: u64,
}

/// The first line of the first finding that counts against an answer.
type FirstFinding = Rc<RefCell<Option<String>>>;

#[derive(Default)]
pub struct Exercises {
    pub seed: u64,
    answers: HashMap<String, Answer>,
    running: Option<RunningCheck>,
    /// Of the latest cell, if that was a check.
    pub parts: Vec<PartMark>,
    finding: FirstFinding,
    /// Whether the running check counts a note as a finding.
    pub forbids_notes: Rc<Cell<bool>>,
}

struct ExerciseFrontend {
    frontend: Box<dyn Frontend>,
    is_check: bool,
    finding: FirstFinding,
    forbids_notes: Rc<Cell<bool>>,
}

impl Frontend for ExerciseFrontend {
    fn emit(&mut self, output: Output) {
        if let Output::Display(bundle) = &output
            && let finding @ Some(_) = bundle.0.get(FINDING_MIME_TYPE)
            && (shows_bug(finding) || self.forbids_notes.get())
        {
            let text = bundle.0.get("text/plain").and_then(|text| text.as_str()?.lines().next());
            self.finding.borrow_mut().get_or_insert_with(|| text.unwrap_or_default().into());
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
    pub fn watch(&mut self, cell: &str, frontend: Box<dyn Frontend>) -> Box<dyn Frontend> {
        self.parts.clear();
        self.forbids_notes.set(false);
        let Some(line) = ExerciseLine::of(cell) else { return frontend };
        self.finding.take();
        let is_check = matches!(line, ExerciseLine::Grade(_));
        Box::new(ExerciseFrontend {
            frontend,
            is_check,
            finding: self.finding.clone(),
            forbids_notes: self.forbids_notes.clone(),
        })
    }

    pub fn note_work(&mut self, work: Effect) {
        if let Some(running) = &mut self.running {
            running.case.work.note(work);
        }
    }

    /// Takes note of a cell's text as the front end has it now, which comes with a request for help.
    pub fn note_draft(&mut self, text: &str) {
        let text = syntax::normalise(text);
        if let Some(ExerciseLine::Answer(id)) = ExerciseLine::of(&text)
            && let Some(answer) = self.answers.get_mut(id)
        {
            answer.is_edited = text.trim() != answer.source.text.trim();
        }
    }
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
            Err(_) => Some("Your answer's cell ended in an error. Fix that, and run it again."),
            Ok(()) if self.exercises.finding.borrow().is_some() => {
                Some("Your answer's cell came with a finding. Fix that, and run it again.")
            }
            Ok(()) => None,
        };
        let answer = Answer {
            source: self.cell.clone(),
            fault,
            is_edited: false,
            definitions: self.definitions_since(&earlier),
        };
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
        if self.exercises.answers.get(id).is_some_and(|answer| answer.is_edited) {
            self.output.note("You have edited your answer since it ran, so this checks the earlier text. Run the answer's cell again.");
        }
        let answer = self.checkable_answer(id).map_err(|reason| not_yet(id, None, &reason, ""))?;
        self.exercises.running = Some(RunningCheck {
            answer: answer.source.clone(),
            case: Case::default(),
            part: None,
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
        let case = self.exercises.running.take().map(|it| it.case).unwrap_or_default();
        let error = match result {
            Err(error) if matches!(error.name.as_str(), "Interrupted" | MACHINE_FAULT) => return Err(error),
            other => other.err(),
        };
        let finding = self.exercises.finding.take();
        // An error that nothing else explains is shown with its lines.
        let details = match &error {
            Some(error) if error.name == "RustCompileError" => format!(
                "The check cannot use your answer. Keep the names and types that the starter had.\n{}",
                error.traceback
            ),
            Some(error) if finding.is_none() && case.objection.is_none() && case.difference.is_none() => {
                error.traceback.clone()
            }
            _ => String::new(),
        };
        if let Some(reason) = case.reason(finding, error.as_ref().map(|error| &*error.value)) {
            // What a check demands outside its parts is a condition for all of them.
            self.exercises.parts.clear();
            return Err(not_yet(id, case.name.as_deref(), &reason, &details));
        }
        verdict::of_parts(id, &self.exercises.parts).map_or(Ok(()), Err)?;
        self.output.emit(Output::Display(html::success(&format!("`{id}` passes its check. Well done."))));
        Ok(())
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
        self.serve_device();
        let has_finding = self.exercises.finding.borrow().is_some();
        let running = self.exercises.running.as_mut().ok_or_else(|| {
            Failure::invalid_value(
                "`exercise::` works only in a check, a cell whose first line is `:grade ID`",
            )
        })?;
        match request {
            // The case to name is the first that went wrong.
            Exercise::Case(_) if has_finding => running.case.work = Default::default(),
            Exercise::Case(name) => running.case = Case { name: Some(name), ..Case::default() },
            Exercise::Object(message) => running.case.objection = Some(message),
            Exercise::Differs(difference) => running.case.difference = Some(difference),
            Exercise::Require(requirement) => {
                return Ok(Reply::Objection(running.case.work.objection(requirement, &running.answer.text)));
            }
            Exercise::BeginPart { .. } if running.part.is_some() => {
                return Err(Failure::invalid_value("one `exercise::part` cannot be inside another"));
            }
            Exercise::BeginPart { .. } if has_finding => {
                return Err(Failure::invalid_value("there is a finding"));
            }
            Exercise::BeginPart { name, points } => {
                (running.part, running.case) = (Some((name, points)), Case::default())
            }
            Exercise::EndPart(error) => {
                let ((name, max_points), case) =
                    (running.part.take().unwrap_or_default(), std::mem::take(&mut running.case));
                let message = case.reason(self.exercises.finding.take(), error.as_deref()).map(|reason| {
                    match &case.name {
                        Some(case) => format!("It fails with {case}. {reason}"),
                        None => reason,
                    }
                });
                let points = if message.is_none() { max_points } else { 0 };
                self.exercises.parts.push(PartMark { name, points, max_points, message });
            }
            Exercise::ForbidNotes => self.exercises.forbids_notes.set(true),
            Exercise::Seed => {
                running.seeds_given += 1;
                return Ok(Reply::Seed(self.exercises.seed.rotate_left(32) ^ running.seeds_given));
            }
            Exercise::Program { input } => {
                let answer = running.answer.clone();
                let printed = self.try_program(&answer, &input);
                if let Some(running) = &mut self.exercises.running {
                    running.case.objection = printed.as_ref().err().map(|failure| failure.message.clone());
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
