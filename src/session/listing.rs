//! `:ptx NAME` and `:sass NAME`.

use super::Session;
use crate::explain::cuda_error;
use crate::insight::listing::{Assembly, Listing, from_sass};
use crate::output::{CellError, Output};
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use warpbook_compiler::CompileError;
use warpbook_model::CompiledKernel;

impl Session {
    /// Lists every overload of the name.
    pub(super) fn list(&mut self, line: &Range<usize>, command: &str, name: &str) -> Result<(), CellError> {
        let found = self.with_compiler(|compiler| {
            if name.is_empty() {
                return Ok(Err(compiler.kernel_names()));
            }
            Ok(Ok((compiler.kernel(name, &[])?, compiler.toolkit().root().to_owned())))
        });
        match found {
            Ok(Ok((overloads, toolkit))) => {
                overloads.iter().try_for_each(|kernel| self.list_kernel(kernel, &toolkit, command == ":sass"))
            }
            Ok(Err(known)) => {
                let example = known.first().map_or("saxpy", String::as_str);
                Err(self
                    .refuse(line, format!("`{command}` takes a kernel's name, as in `{command} {example}`")))
            }
            Err(CompileError::Lookup(failure)) => Err(self.refuse(line, failure.message)),
            Err(error) => Err(cuda_error(&error, &self.sources)),
        }
    }

    fn list_kernel(
        &mut self,
        kernel: &CompiledKernel,
        toolkit: &Path,
        as_sass: bool,
    ) -> Result<(), CellError> {
        let assembly = Assembly::new(kernel, toolkit)?;
        let log = self.run_tool(&assembly, "ptxas", assembly.ptxas())?;
        let resources = log.and_then(|log| assembly.resources(&log));
        let (language, functions, resources) = if as_sass {
            let resources = resources?;
            let listing = self.run_tool(&assembly, "nvdisasm", assembly.nvdisasm())??;
            ("SASS", from_sass(&listing, &kernel.entry), Ok(resources))
        } else {
            (
                "PTX",
                warpbook_ptx::list_kernel(&kernel.module.ptx, &kernel.entry),
                resources.map_err(|why| why.to_string()),
            )
        };
        let listing = Listing { name: &kernel.name, language, functions, resources };
        self.output.emit(Output::Display(listing.to_bundle(&self.sources, toolkit)));
        Ok(())
    }

    /// The outer error ends the cell. The inner one is the tool's.
    fn run_tool(
        &mut self,
        assembly: &Assembly,
        name: &str,
        command: anyhow::Result<Command>,
    ) -> Result<anyhow::Result<String>, CellError> {
        Ok(match command {
            Ok(mut command) => assembly.output(name, self.await_process(&mut command)?.success()),
            Err(missing) => Err(missing),
        })
    }
}
