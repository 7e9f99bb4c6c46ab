//! `:ptx NAME` and `:sass NAME`.

use super::Session;
use crate::explain::cuda_error;
use crate::insight::listing::Listing;
use crate::output::{CellError, Output};
use std::ops::Range;
use warpbook_compiler::CompileError;

impl Session {
    /// Lists every overload of the name.
    pub(super) fn list(&mut self, line: &Range<usize>, command: &str, name: &str) -> Result<(), CellError> {
        let found = self.with_compiler(|compiler| {
            if name.is_empty() {
                return Ok(Err(compiler.kernel_names()));
            }
            Ok(Ok((compiler.kernel(name, &[])?, compiler.toolkit().clone())))
        });
        match found {
            Ok(Ok((overloads, toolkit))) => overloads.iter().try_for_each(|kernel| {
                let list = if command == ":sass" { Listing::of_sass } else { Listing::of_ptx };
                let listing = list(kernel, &toolkit, &self.interrupt.flag)
                    .map_err(|error| cuda_error(&error.into(), &self.sources))?;
                self.output.emit(Output::Display(listing.to_bundle(&self.sources, toolkit.root())));
                Ok(())
            }),
            Ok(Err(known)) => {
                let example = known.first().map_or("saxpy", String::as_str);
                Err(self
                    .refuse(line, format!("`{command}` takes a kernel's name, as in `{command} {example}`")))
            }
            Err(CompileError::Lookup(failure)) => Err(self.refuse(line, failure.message)),
            Err(error) => Err(cuda_error(&error, &self.sources)),
        }
    }
}
