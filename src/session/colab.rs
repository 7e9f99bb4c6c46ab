//! `%%cuda`, and nvcc4jupyter's other magics, which keep files in groups and build a group as one program.

use super::Session;
use crate::explain::Span;
use crate::output::CellError;
use crate::programs::magic::{Options, SHARED_GROUP};
use crate::programs::{Input, Invocation};
use std::ops::Range;

impl Session {
    fn options(&self, line: &Range<usize>, words: &[String], has_group: bool) -> Result<Options, CellError> {
        Options::parse(words, has_group).map_err(|why| self.refuse(line, why))
    }

    /// The body of the cell as a file of that extension, whose lines the compilers will give as the cell's.
    fn body_as_file(&mut self, body: Range<usize>, extension: &str) -> (String, String) {
        let name = crate::syntax::file_name(&self.cell.text, body.clone(), extension);
        let (line, text) = (Span::new(&self.cell, body.clone()).line(), &self.cell.text[body]);
        let text = format!("#line {line} \"{name}\"\n{}\n", warpbook_compiler::clean(text));
        self.sources.name_cuda(&name, self.cell.clone());
        (name, text)
    }

    pub(super) fn cuda_cell(
        &mut self,
        line: &Range<usize>,
        words: &[String],
        body: Range<usize>,
    ) -> Result<(), CellError> {
        let options = self.options(line, words, false)?;
        if !warpbook_compiler::has_main(&self.cell.text[body.clone()]) {
            if options.trace.is_some() {
                return Err(self.refuse(
                    line,
                    "`--trace` is for a program with a `main`. In Rust, call `trace(|| launch)`",
                ));
            }
            return self.define(&self.cell.clone(), body, options.flags);
        }
        let file = self.body_as_file(body, "cu");
        self.run_files(line, &options, vec![file])
    }

    pub(super) fn save_to_group(
        &mut self,
        line: &Range<usize>,
        words: &[String],
        body: Range<usize>,
    ) -> Result<(), CellError> {
        let Options { name: Some(name), group: Some(group), .. } = self.options(line, words, true)? else {
            return Err(self.refuse(line, "`%%cuda_group_save` takes `--name FILE` and `--group GROUP`"));
        };
        let extension = name.rsplit_once('.').map(|(_, extension)| extension).filter(|_| !name.contains('/'));
        let Some(extension) = extension else {
            return Err(self
                .refuse(line, "the name must be a file's, such as `main.cu` or `errors.h`, with no folder"));
        };
        let (_, text) = self.body_as_file(body, extension);
        self.programs.groups.entry(group).or_default().insert(name, text);
        Ok(())
    }

    pub(super) fn group_line(
        &mut self,
        line: &Range<usize>,
        magic: &str,
        words: &[String],
    ) -> Result<(), CellError> {
        let options = self.options(line, words, true)?;
        let group = options
            .group
            .as_ref()
            .ok_or_else(|| self.refuse(line, format!("`{magic}` takes `--group GROUP`")))?;
        let Some(files) = self.programs.groups.get(group).cloned() else {
            return Err(
                self.refuse(line, format!("there is no group `{group}`. `%%cuda_group_save` makes one"))
            );
        };
        if magic == "%cuda_group_delete" {
            self.programs.groups.remove(group);
            return Ok(());
        }
        self.run_files(line, &options, files.into_iter().collect())
    }

    fn run_files(
        &mut self,
        line: &Range<usize>,
        options: &Options,
        own: Vec<(String, String)>,
    ) -> Result<(), CellError> {
        let flags = [&self.programs.flags[..], &options.flags].concat();
        let mut invocation = Invocation::parse(&flags).map_err(|why| self.refuse(line, why))?;
        if !invocation.makes_a_program() {
            return Err(self.refuse(
                line,
                "with these flags nvcc makes no program. Use `%%writefile` and `!nvcc` for that",
            ));
        }
        let mut files = self.programs.groups.get(SHARED_GROUP).cloned().unwrap_or_default();
        files.extend(own);
        for (name, text) in files {
            let input = Input::Text { name: name.clone(), text: text.clone() };
            if invocation.is_source(&input) {
                invocation.inputs.push(input)
            } else {
                invocation.headers.push((name, text))
            }
        }
        self.programs.is_profiled = options.is_profiled;
        self.programs.trace.clone_from(&options.trace);
        self.run_program(invocation, options.is_timed)
    }
}
