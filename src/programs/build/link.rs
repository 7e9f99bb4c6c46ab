//! Joins objects into a program or an archive, with the stub that stands for the runtime or watches it.

use super::Build;
use super::runtime::Runtime;
use super::steps::{Outcome, both, cached};
use crate::programs::libraries::{is_nvidias, undefined_symbols};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use warpbook_api::{Extras, READS_NO_TIME};
use warpbook_toolkit::ToolError;
use warpbook_toolkit::cache::Key;

/// The section that holds an object's relocatable device code.
const RELOCATABLE: &[u8] = b"__nv_relfatbin";
const ELAPSED_TIME: &str = "cudaEventElapsedTime";

impl Build<'_> {
    fn objects(&self, into: &mut Vec<PathBuf>) -> Outcome {
        let compile = |(index, input)| {
            let (object, log) = self.object(index, input)?;
            into.push(object);
            Ok(log)
        };
        self.invocation.inputs.iter().enumerate().map(compile).collect()
    }

    fn named_libraries(&self) -> impl Iterator<Item = &str> {
        self.invocation.line.values("l").flat_map(|list| list.split(','))
    }

    fn linker(&self, objects: &[PathBuf], product: &Path) -> Result<Command, ToolError> {
        let toolkit = self.builder.toolkit;
        let mut nvcc = self.nvcc(|flag| !["l", "cudart", "cudadevrt"].contains(&flag.name))?;
        nvcc.args(objects).arg("-L").arg(toolkit.library_folder()).arg("-o").arg(product);
        // On the simulator a call of NVIDIA's image library is an undefined reference, which is explained.
        let is_left_out =
            |name: &str| is_nvidias(name) || self.builder.target.is_simulator && name.starts_with("npp");
        for name in self.named_libraries().filter(|name| !is_left_out(name)) {
            match toolkit.shared_library(name) {
                Some(path) => nvcc.arg(format!("-l:{}", path.file_name().unwrap_or_default().display())),
                None => nvcc.args(["-l", name]),
            };
        }
        Ok(nvcc)
    }

    pub(super) fn combine(&self, how: &str, product: &Path) -> Outcome {
        let mut objects = Vec::new();
        let mut log = self.objects(&mut objects)?;
        log.text += &self.run(self.linker(&objects, product)?.arg(how))?;
        if how == "-dlink" && self.builder.target.is_simulator {
            // The objects register themselves, and the simulator links their PTX when it loads it.
            self.run(Command::new("gcc").args(["-c", "-x", "c", "/dev/null", "-o"]).arg(product))?;
        }
        Ok(log)
    }

    pub(super) fn program(&self, product: &Path) -> Outcome {
        let add = |key: Key, input| self.input_key(input).map(|own| key.with(format!("{own:?}")));
        let key = self.invocation.inputs.iter().try_fold(self.key, add)?;
        // A library of the learner's own can change unseen.
        let has_own_libraries = self.invocation.line.has(&["L", "Xlinker"]);
        let cache = self.cache.as_ref().filter(|_| !has_own_libraries);
        cached(cache, key, product, || {
            let (builder, mut objects) = (self.builder, Vec::new());
            // The usual stub is compiled meanwhile, if the cache lacks it.
            let mut log = both(|| self.objects(&mut objects), || builder.stub(Extras::None, self.folder)).0?;
            let Runtime { stub, linker_options, libraries, mut run_path } =
                builder.runtime(&objects, self.named_libraries(), self.folder)?;
            let is_relocatable = |path: &PathBuf| {
                fs::read(path).is_ok_and(|bytes| bytes.windows(RELOCATABLE.len()).any(|it| it == RELOCATABLE))
            };
            let mut linker = self.linker(&objects, product)?;
            linker.arg(stub).args(["-Xlinker", &linker_options]).args(libraries);
            run_path.push(builder.toolkit.library_folder());
            linker.envs(std::env::join_paths(run_path).map(|folders| ("LD_RUN_PATH", folders)));
            if builder.target.is_simulator {
                if objects.iter().any(is_relocatable) {
                    // Only for its errors, which are those of a build for a GPU.
                    log.text +=
                        &self.run(self.linker(&objects, &self.folder.join("device.o"))?.arg("-dlink"))?;
                }
                linker.args(["--no-device-link", "-cudart=none", "-cudadevrt=none"]);
            } else if !has_own_libraries
                && !undefined_symbols(&objects).iter().any(|it| it.starts_with(ELAPSED_TIME))
            {
                linker.args(["-Xlinker", &format!("--defsym={READS_NO_TIME}=__wrap_{ELAPSED_TIME}")]);
            }
            log.text += &self.run(&mut linker)?;
            Ok(log)
        })
    }
}
