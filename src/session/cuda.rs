//! Defining CUDA, and finding kernels and symbols for the prelude.

use super::Session;
use crate::explain::{Origin, Source, Span, cuda_error, cuda_report};
use crate::output::{CellError, Output, Stream};
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;
use warpbook_compiler::{Block, CompileError, Compiler, Remark, Toolkit};
use warpbook_model::{ErrorCode, Failure};

/// Has NVRTC run in other processes, which are this program again.
pub fn isolate_nvrtc(toolkit: Toolkit, executable: PathBuf) -> Toolkit {
    let root = toolkit.root().to_owned();
    toolkit.with_nvrtc_processes(move || {
        let mut command = Command::new(&executable);
        command.arg("nvrtc").arg(&root);
        command
    })
}

impl Session {
    pub(super) fn compiler(&mut self) -> Result<&mut Compiler, CompileError> {
        self.compiler.as_mut().map_err(|why| CompileError::Tool(why.clone()))
    }

    /// Compiles for the device in use. A device that will not open is reported when it is used, and not here.
    pub(super) fn with_compiler<T>(
        &mut self,
        work: impl FnOnce(&mut Compiler) -> Result<T, CompileError>,
    ) -> Result<T, CompileError> {
        let _ = self.open_device();
        let outcome = work(self.compiler()?);
        for remark in self.compiler()?.take_remarks() {
            match remark {
                Remark::Note(note) => self.output.note(&note),
                Remark::Output(text) => self.output.emit(Output::Text(Stream::Stdout, text)),
            }
        }
        outcome
    }

    /// Adds the definitions in `source.text[at]`, and shows the compiler's warnings.
    pub(super) fn define(
        &mut self,
        source: &Rc<Source>,
        at: Range<usize>,
        flags: Vec<String>,
    ) -> Result<(), CellError> {
        let (start, file) =
            (Span::new(source, at.clone()), crate::syntax::block_name(&source.text, at.clone()));
        let (line, column, text) = (start.line() as u32, start.column() as u32, source.text[at].to_owned());
        let earlier = self.sources.name_cuda(&file, source.clone());
        let block = Block { file: file.clone(), line, column, text, flags };
        match self.with_compiler(|compiler| compiler.define(block)) {
            Ok(warnings) => {
                for warning in warnings {
                    self.output.emit(Output::Display(cuda_report(&warning, &self.sources).to_bundle()));
                }
                Ok(())
            }
            Err(error) => {
                let error = cuda_error(&error, &self.sources);
                earlier.map(|earlier| self.sources.name_cuda(&file, earlier));
                Err(error)
            }
        }
    }

    /// The prelude's `compile`.
    pub(super) fn define_string(&mut self, text: &str) -> Result<(), Failure> {
        let source =
            Rc::new(Source { origin: Origin::String(self.count), text: crate::syntax::normalise(text) });
        self.define(&source, 0..source.text.len(), Vec::new())
            .map_err(|error| does_not_compile("the source", &error))
    }

    /// Has the compiler find and build `name`, and words a failure for a `CudaError`.
    pub(super) fn look_up<T>(
        &mut self,
        name: &str,
        find: impl FnOnce(&mut Compiler) -> Result<T, CompileError>,
    ) -> Result<T, Failure> {
        self.with_compiler(find).map_err(|error| match error {
            CompileError::Lookup(failure) => failure,
            CompileError::Cancelled => {
                Failure::new(ErrorCode::LAUNCH_TIMEOUT, format!("the build of `{name}` was interrupted"))
            }
            other => does_not_compile(&format!("`{name}`"), &cuda_error(&other, &self.sources)),
        })
    }
}

fn does_not_compile(what: &str, error: &CellError) -> Failure {
    let explanation = crate::explain::without_colours(&error.traceback);
    Failure::new(ErrorCode::INVALID_SOURCE, format!("{what} does not compile.\n{}", explanation.trim_end()))
}
