//! Running a cell's Rust to its end, and deciding what became of it.

use super::Session;
use super::progress::DependencyBuild;
use crate::explain::{Report, rust_error, stop_report, unread_report};
use crate::output::{Bundle, CellError, MACHINE_FAULT, Output};
use crate::syntax::{self, Rewritten, Step};
use evcxr::{Error, EvalOutputs};
use rustix::process::Signal;
use std::rc::Rc;
use std::time::{Duration, Instant};
use warpbook_ipc::cell::{Ending, Stop, Unread};
use warpbook_model::Site;

/// How long interrupted Rust gets to reach a call into the prelude, before its process is killed.
const GRACE: Duration = Duration::from_secs(2);
const VARIABLES_LOST: &str =
    "Rust variables and device memory were lost. Functions, types and CUDA definitions were kept.";

/// The variable that evcxr says it cannot keep: a closure, a borrow, or one whose type it cannot name.
fn unkeepable(message: &str) -> Option<&str> {
    let is_about_keeping =
        ["be persisted", "determine type of variable"].iter().any(|words| message.contains(words));
    message.split_once("variable `").filter(|_| is_about_keeping)?.1.split('`').next()
}

fn describe_death(status: &str) -> String {
    let status = status.rsplit("status: ").next().unwrap_or(status).trim();
    let what = if status.contains("SIGSEGV") {
        "crashed on a bad address, or its stack overflowed".into()
    } else if status.contains("SIGABRT") {
        "aborted, as it does when its stack overflows or an allocation fails".into()
    } else if status.contains("SIGKILL") {
        "was killed, perhaps for using too much memory".into()
    } else if status.contains("signal") {
        format!("ended on {status}")
    } else {
        format!("exited with status {status}")
    };
    format!("the process that runs Rust {what}. {VARIABLES_LOST}")
}

impl Session {
    /// Gives evcxr the text, and serves everyone until it is done. The outer error is ours, the inner evcxr's.
    ///
    /// The steps are taken while the text is being built. If one fails, the text has no effect.
    pub(super) fn evaluate(
        &mut self,
        text: String,
        steps: Vec<Step>,
    ) -> Result<Result<EvalOutputs, Error>, CellError> {
        while !self.engine.is_ready() {
            let probe = self.engine.submit(|_| ());
            loop {
                match probe.try_recv() {
                    Ok(Ok(())) => break,
                    Ok(Err(why)) => return Err(CellError::plain(MACHINE_FAULT, why)),
                    Err(_) if self.interrupt.is_raised() => {
                        return Err(CellError::interrupted("Nothing was lost."));
                    }
                    Err(_) => self.serve(),
                }
            }
        }
        (self.cell_socket.ending, self.cell_socket.device_was_interrupted) = (None, false);
        let trouble = |error| CellError::plain(MACHINE_FAULT, format!("the cell cannot be built: {error}"));
        self.engine.set_stored(&self.variables.stored).map_err(trouble)?;
        let mut lock = (!steps.is_empty()).then(|| self.engine.hold_builds()).transpose().map_err(trouble)?;
        let mut dependency = text.starts_with(":dep ").then(DependencyBuild::new);
        let answer = self.engine.submit(move |evcxr| {
            let result = evcxr.execute(&text);
            (
                result,
                evcxr.variables_and_types().map(|(name, its_type)| (name.into(), its_type.into())).collect(),
            )
        });
        let mut taken = self.take_steps(steps);
        match &lock {
            Some(lock) if taken.is_err() => taken = lock.refuse().map_err(trouble).and(taken),
            _ => lock = None,
        }
        let (mut signalled, mut killed) = (None, false);
        let answer = loop {
            if let Ok(answer) = answer.try_recv() {
                break answer;
            }
            match (self.interrupt.is_raised() || taken.is_err(), self.cell_socket.is_running) {
                (false, _) => {}
                (true, false) => self.engine.stop_compilers(),
                (true, true) if self.debugger.interrupt_launch() => {}
                (true, true) if signalled.is_none() => {
                    self.engine.signal_cell_process(Signal::USR1);
                    signalled = Some(Instant::now());
                }
                (true, true)
                    if !killed
                        && signalled.is_some_and(|since| {
                            since.max(self.cell_socket.last_heard).elapsed() > GRACE
                        }) =>
                {
                    self.engine.signal_cell_process(Signal::KILL);
                    killed = true;
                }
                (true, true) => {}
            }
            dependency.iter_mut().for_each(|build| self.show_dependency_build(build));
            self.serve();
        };
        dependency.into_iter().for_each(|build| self.end_dependency_build(build));
        drop(lock);
        std::mem::take(&mut self.cell_socket.value).into_iter().for_each(|output| self.output.emit(output));
        taken?;
        let result;
        (result, self.variables.known) = answer.map_err(|why| CellError::plain(MACHINE_FAULT, why))?;
        match result {
            Err(Error::SubprocessTerminated(status)) => {
                self.cell_socket.clear();
                self.variables.lose_all();
                self.restart_device("the process that runs Rust ended");
                Err(match killed {
                    true => CellError::interrupted(&format!(
                        "Its Rust made no call that could be interrupted, so its process was ended. {VARIABLES_LOST}"
                    )),
                    false => CellError::plain("ProcessEnded", describe_death(&status)),
                })
            }
            Err(_) if self.interrupt.is_raised() => Err(CellError::interrupted("Nothing was lost.")),
            other => Ok(other),
        }
    }

    /// Shows what evcxr itself has to say, which is the output of its commands and of `:timing`.
    pub(super) fn show_evcxr_outputs(&mut self, outputs: EvalOutputs) {
        let forms =
            outputs.content_by_mime_type.into_iter().map(|(mime_type, form)| (mime_type, form.into()));
        let bundle = Bundle(forms.collect());
        if !bundle.0.is_empty() {
            self.output.emit(Output::Value(bundle));
        }
        if let Some(time) = outputs.timing {
            self.output.note(&format!("Took {} ms.", time.as_millis()));
        }
    }

    /// evcxr refuses a cell with a variable that it cannot keep. Such a variable is made to end with the cell.
    fn evaluate_cell(
        &mut self,
        rust: Rewritten,
        mut blocks: Vec<Step>,
    ) -> Result<(Rc<Rewritten>, EvalOutputs), CellError> {
        let (mut rust, mut locals, mut untyped) = (Rc::new(rust), Vec::new(), Vec::new());
        loop {
            self.sources.add_rust(self.cell.clone(), rust.clone());
            let error = match self.evaluate(rust.text.clone(), std::mem::take(&mut blocks))? {
                Err(error) => error,
                Ok(outputs) => {
                    for name in untyped {
                        self.output.note(&format!(
                            "`{name}` ends with this cell. Write its type in the `let` to keep it."
                        ));
                    }
                    return Ok((rust, outputs));
                }
            };
            self.account_for_retyped();
            let message = error.to_string();
            // A variable's type may be one that can no longer be written, which evcxr trips over.
            let outdated = self.outdated_variables();
            let is_in_the_way = match &error {
                Error::CompilationErrors(errors) => !errors.iter().any(|error| error.is_from_user_code()),
                _ => unkeepable(&message).is_some_and(|name| outdated.contains_key(name)),
            };
            if is_in_the_way && !outdated.is_empty() {
                self.drop_outdated(outdated);
                self.settle_variables()?;
                continue;
            }
            let more = unkeepable(&message).filter(|name| !locals.iter().any(|local| local == name));
            locals.extend(more.map(str::to_owned));
            untyped.extend(more.filter(|_| message.starts_with("Couldn't")).map(str::to_owned));
            match more.and_then(|_| {
                syntax::split_with_locals(&self.cell.text, &self.variables.names(), &locals).ok()?.rust
            }) {
                Some(again) if again.text != rust.text => rust = Rc::new(again),
                _ => {
                    let error = rust_error(&error, &self.cell, &rust, &self.sources, &self.variables.names());
                    self.explain_unusable(&error);
                    return Err(error);
                }
            }
        }
    }

    /// `blocks` are the cell's CUDA that has yet to be defined.
    pub(super) fn run_rust(&mut self, rust: Rewritten, blocks: Vec<Step>) -> Result<(), CellError> {
        self.settle_variables()?;
        let (rust, outputs) = self.evaluate_cell(rust, blocks)?;
        self.show_evcxr_outputs(outputs);
        let Ending { stop, unread, variables } = self.cell_socket.ending.take().unwrap_or_default();
        let device_was_interrupted = self.cell_socket.device_was_interrupted;
        self.account_for_variables(stop.is_some().then_some(variables));
        self.settle_variables()?;
        if rust.text.contains("fn main(") && rust.text.matches("main(").count() == 1 {
            self.output.note("A cell does not call `main` by itself. Add `main();` to run it.");
        }
        if stop.is_none() && syntax::drops_a_picture(&rust.text) {
            self.output.note("A plot or a report shows itself only as a cell's last expression. Leave out the `;`, or call `.show()`.");
        }
        // An interrupt may reach the cell as the failure of a build that it waited for.
        if stop == Some(Stop::Interrupt) || stop.is_some() && self.interrupt.is_raised() {
            return Err(CellError::interrupted(match device_was_interrupted {
                true => {
                    "The device was restarted to stop its kernel, so buffers were lost, and device variables have their first values again. Earlier Rust variables and CUDA definitions were kept."
                }
                false => "Earlier variables, buffers and definitions were kept.",
            }));
        }
        let overlooked = unread.iter().filter(|unread| self.was_overlooked(unread, &rust.text));
        let (names, reports): (Vec<_>, Vec<_>) = overlooked
            .map(|unread| (unread.failure.code.name(), unread_report(unread, &self.sources)))
            .chain(stop.and_then(|stop| stop_report(&stop, &self.sources)))
            .unzip();
        names.first().map_or(Ok(()), |name| Err(Report::all_into_error(&reports, name)))
    }

    pub(super) fn is_discarded(&self, site: Site) -> bool {
        self.sources.generated(site).is_some_and(|(code, offset)| syntax::is_discarded(code, offset))
    }

    /// Whether the code cannot have known of the error. It may have known without reading it, by `.is_err()`.
    fn was_overlooked(&self, unread: &Unread, cell: &str) -> bool {
        let Some(site) = unread.site else { return true };
        let own_cell = self.sources.site(site).map(|span| span.source.text.clone()).unwrap_or_default();
        self.is_discarded(site)
            || (unread.dropped && !syntax::tests_results(cell) && !syntax::tests_results(&own_cell))
    }
}
