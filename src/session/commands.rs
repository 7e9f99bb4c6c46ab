//! The lines that start with `:`, `%`, `%%` or `!`.

use super::Session;
use super::device::parse_choice;
use crate::explain::{Report, Span, cuda_error, html, with_hint};
use crate::output::{CellError, MACHINE_FAULT, Output};
use crate::rust::Engine;
use crate::syntax::{ExerciseLine, is_odd_space};
use std::ops::Range;
use warpbook_explain::Language;
use warpbook_explain::hints::for_failure;
use warpbook_model::device::Check;

pub const HELP: &[(&str, &str)] = &[
    ("cuda! { … }", "CUDA C inside a Rust cell. A definition lasts until its name is defined again"),
    ("name<<<grid, block>>>(…)?", "launches a kernel. Shared bytes and `&stream` may follow the block"),
    ("%%cuda [FLAGS]", "makes the whole cell CUDA. With a `main`, it is built and run as a program"),
    (":device [gpu|sim]", "describes the device, or switches to the other"),
    (":check [auto|on|off]", "how much of each launch is rehearsed to find bugs"),
    (":notes [on|off]", "whether to tell of what is legal, and usually a mistake"),
    (":flags [FLAGS]", "sets the CUDA compiler's flags, or clears them"),
    (":ptx NAME", "shows a kernel's PTX beside its source, with registers, spills and occupancy"),
    (":sass NAME", "does the same for the machine code"),
    (":answer ID", "as a first line, makes the cell the answer to an exercise"),
    (":grade ID", "as a first line, makes the cell the check of that answer"),
    ("%%writefile [-a] FILE", "writes the rest of the cell to a file"),
    ("!COMMAND", "runs a shell command"),
    ("%cd FOLDER", "changes the current folder"),
    ("%%time", "as a first line, says how long the cell took"),
    (":vars", "lists the Rust variables"),
    (":dep NAME = \"VERSION\"", "adds a Rust crate"),
    (":help evcxr", "lists evcxr's other commands"),
];

/// evcxr's commands that cannot work here, and why.
const REFUSED: [(&str, &str); 4] = [
    (":toolchain", "cells must be built by the Rust that built the prelude"),
    (":allow_static_linking", "crates from `:dep` are always linked statically"),
    (":env", "use `unsafe { std::env::set_var(…) }` in a cell"),
    (":quit", "shut the kernel down from Jupyter"),
];

fn split_word(line: &str) -> (&str, &str) {
    line.trim().split_once(char::is_whitespace).map_or((line.trim(), ""), |(word, rest)| (word, rest.trim()))
}

impl Session {
    pub(super) fn refuse(&self, line: &Range<usize>, message: impl Into<String>) -> CellError {
        Report::error(message).at(Some(Span::new(&self.cell, line.clone())), "").into_error("UsageError")
    }

    /// Splits arguments as a shell would.
    pub(super) fn words(&self, line: &Range<usize>, arguments: &str) -> Result<Vec<String>, CellError> {
        shlex::split(arguments).ok_or_else(|| self.refuse(line, "a quote on this line is never closed"))
    }

    /// A line as typed, with the spaces that web pages use made plain.
    fn line_text(&self, line: &Range<usize>) -> String {
        self.cell.text[line.clone()].replace(warpbook_compiler::is_zero_width, "").replace(is_odd_space, " ")
    }

    pub(super) fn run_line(&mut self, line: Range<usize>) -> Result<(), CellError> {
        let text = self.line_text(&line);
        if crate::programs::magic::is_set_up(&text) {
            self.output
                .note("warpbook has nvcc4jupyter's magics built in, so there is nothing to install or load.");
            return Ok(());
        }
        if let Some(command) = text.strip_prefix('!') {
            return self.run_shell(command);
        }
        match split_word(&text) {
            (":device", "") => self.device_command(None),
            (":device", word) => match parse_choice(word) {
                Some(choice) => self.device_command(Some(choice)),
                None => Err(self.refuse(&line, "`:device` takes `gpu`, `sim` or nothing")),
            },
            (command @ (":ptx" | ":sass"), name) => self.list(&line, command, name),
            (":answer" | ":grade", _)
                if ExerciseLine::of(&text)
                    .is_some_and(|it| ExerciseLine::of(&self.cell.text) == Some(it)) =>
            {
                Ok(())
            }
            (word @ (":answer" | ":grade"), _) => Err(self.refuse(
                &line,
                format!("`{word}` takes an exercise's id, and must be the cell's first line"),
            )),
            (":check", word) => self.check_command(&line, word),
            (":notes", word) => self.notes_command(&line, word),
            (":flags", arguments) => {
                let flags = self.words(&line, arguments)?;
                let accepted = self.with_compiler(|compiler| Ok(compiler.set_flags(flags.clone())));
                accepted
                    .map_err(|error| cuda_error(&error, &self.sources))?
                    .map_err(|failure| {
                        let report =
                            Report::error(&failure.message).at(Some(Span::new(&self.cell, line)), "");
                        with_hint(report, for_failure(&failure, Language::Rust)).into_error("UsageError")
                    })
                    .map(|()| self.programs.flags = flags)
            }
            (magic @ ("%cuda_group_run" | "%cuda_group_delete"), arguments) => {
                self.group_line(&line, magic, &self.words(&line, arguments)?)
            }
            ("%cd", folder) => self.change_folder(&line, &self.words(&line, folder)?),
            (":help", "") => {
                let rows: Vec<_> =
                    HELP.iter().map(|(form, does)| (format!("`{form}`"), (*does).into())).collect();
                self.output.emit(Output::Display(html::table("A cell is Rust, and also takes", &rows)));
                Ok(())
            }
            (word, _) if let Some((_, why)) = REFUSED.iter().find(|(name, _)| *name == word) => {
                Err(self.refuse(&line, format!("warpbook has no `{word}`: {why}")))
            }
            (word, _) if word.starts_with('%') => {
                Err(self.refuse(&line, format!("warpbook has no `{word}`. `:help` lists what it has")))
            }
            (word, _) => self.evcxr_command(&line, word, &text),
        }
    }

    fn check_command(&mut self, line: &Range<usize>, word: &str) -> Result<(), CellError> {
        let settings = [("auto", Check::Auto), ("on", Check::On), ("off", Check::Off)];
        match settings
            .iter()
            .find(|(name, setting)| if word.is_empty() { *setting == self.check } else { *name == word })
        {
            Some((name, _)) if word.is_empty() => self.output.note(&format!("Checking is `{name}`.")),
            Some((_, setting)) => self.check = *setting,
            None => return Err(self.refuse(line, "`:check` takes `auto`, `on` or `off`")),
        }
        Ok(())
    }

    fn notes_command(&mut self, line: &Range<usize>, word: &str) -> Result<(), CellError> {
        match word {
            "" => self.output.note(&format!("Notes are `{}`.", if self.shows_notes { "on" } else { "off" })),
            "on" | "off" => self.shows_notes = word == "on",
            _ => return Err(self.refuse(line, "`:notes` takes `on` or `off`")),
        }
        Ok(())
    }

    fn evcxr_command(&mut self, line: &Range<usize>, word: &str, text: &str) -> Result<(), CellError> {
        if matches!(word, ":fmt" | ":types") {
            self.engine.leave_values_to_evcxr().map_err(anyhow::Error::from)?;
        }
        let mut outputs = self.evaluate(text.trim().replace("\\\n", " "), Vec::new())?.map_err(|error| {
            let message = error.to_string();
            let ours = HELP.iter().filter_map(|(form, _)| form.split(' ').next());
            match ours
                .filter(|name| strsim::damerau_levenshtein(name, word) <= 2)
                .min_by_key(|name| strsim::levenshtein(name, word))
            {
                _ if !message.starts_with("Unrecognised command") => self.refuse(line, message),
                Some(near) => {
                    self.refuse(line, format!("there is no command `{word}`. Did you mean `{near}`?"))
                }
                None => {
                    self.refuse(line, format!("there is no command `{word}`. `:help` lists the commands"))
                }
            }
        })?;
        if word == ":doc" {
            // evcxr lets the tags in a comment through.
            outputs.content_by_mime_type.remove("text/html");
        }
        self.show_evcxr_outputs(outputs);
        if matches!(word, ":clear" | ":restart") {
            self.restart_device(&format!("`{word}` was used"));
            self.variables.lose_all();
            // After `:restart`, evcxr still lists them.
            self.settle_variables()?;
        }
        if word == ":clear" {
            self.evaluate(Engine::FIRST_CELL.into(), Vec::new())?
                .map_err(|error| CellError::plain(MACHINE_FAULT, error))?;
        }
        Ok(())
    }

    pub(super) fn run_magic(&mut self, line: Range<usize>, body: Range<usize>) -> Result<(), CellError> {
        let text = self.line_text(&line);
        let (magic, arguments) = split_word(&text);
        let arguments = self.words(&line, arguments)?;
        match magic {
            "%%cuda" | "%%cu" => self.cuda_cell(&line, &arguments, body),
            "%%cuda_group_save" => self.save_to_group(&line, &arguments, body),
            "%%shell" | "%%bash" | "%%sh" => self.run_shell(&self.cell.clone().text[body]),
            "%%time" => self.run_timed(line),
            "%%writefile" => self.write_file(&line, &arguments, body),
            _ => {
                Err(self
                    .refuse(&line, format!("warpbook has no `{magic}`. It has `%%cuda` and `%%writefile`")))
            }
        }
    }
}
