//! Joins objects into a program or an archive, with the stub that stands for the runtime or watches it.

use super::steps::{BuildLog, Outcome, both, cached};
use super::{Build, ProgramBuilder, server_path};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use warpbook_api::Stub;
use warpbook_toolkit::ToolError;
use warpbook_toolkit::cache::{Cache, Key};

/// The section that holds an object's relocatable device code.
const RELOCATABLE: &[u8] = b"__nv_relfatbin";
/// The runtime's own libraries, which the build sees to.
const RUNTIME: [&str; 3] = ["cudart", "cudart_static", "cudadevrt"];
/// How the names of NVIDIA's other libraries start.
const LIBRARIES: [&str; 12] = [
    "cuda",
    "cublas",
    "curand",
    "cufft",
    "cusparse",
    "cusolver",
    "cudnn",
    "cutensor",
    "npp",
    "nccl",
    "nvrtc",
    "nvToolsExt",
];

impl Build<'_> {
    fn objects(&self, into: &mut Vec<PathBuf>) -> Outcome {
        let compile = |(index, input)| {
            let (object, log) = self.object(index, input)?;
            into.push(object);
            Ok(log)
        };
        self.invocation.inputs.iter().enumerate().map(compile).collect()
    }

    /// The folder of the toolkit's libraries, which nvcc does not find in NVIDIA's wheels.
    fn libraries(&self) -> PathBuf {
        let runtime = self.builder.toolkit.device_runtime();
        runtime
            .and_then(|path| Some(path.parent()?.to_owned()))
            .unwrap_or(self.builder.toolkit.root().join("lib"))
    }

    /// The wheels have `libcurand.so.10` and no `libcurand.so`.
    fn shared_library(&self, name: &str) -> Option<PathBuf> {
        let files = fs::read_dir(self.libraries()).ok()?.flatten();
        let is_it =
            |file: &fs::DirEntry| file.file_name().to_string_lossy().starts_with(&format!("lib{name}.so"));
        files.filter(is_it).map(|file| file.path()).min()
    }

    fn linker(&self, objects: &[PathBuf], product: &Path) -> Result<Command, ToolError> {
        let mut nvcc = self.nvcc(|flag| !["l", "cudart", "cudadevrt"].contains(&flag.name))?;
        nvcc.args(objects).arg("-L").arg(self.libraries()).arg("-o").arg(product);
        for name in self
            .invocation
            .line
            .values("l")
            .flat_map(|list| list.split(','))
            .filter(|name| !RUNTIME.contains(name))
        {
            match self.shared_library(name) {
                // A call of it is then an undefined reference, which is explained.
                _ if self.builder.target.is_simulator && LIBRARIES.iter().any(|it| name.starts_with(it)) => {
                    &mut nvcc
                }
                // nvcc would cut a path for the linker at a space or a comma.
                Some(path) => nvcc
                    .arg(format!("-l:{}", path.file_name().unwrap_or_default().display()))
                    .env("LD_RUN_PATH", self.libraries()),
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

    fn stub(&self) -> Result<Stub, ToolError> {
        let ProgramBuilder { toolkit, target, .. } = *self.builder;
        let headers = toolkit.include_folders().into_iter().map(|folder| folder.join("cuda_runtime_api.h"));
        let header = headers.filter_map(|path| fs::read_to_string(path).ok()).next();
        let missing = |what| {
            ToolError::Machine(format!(
                "whole programs need {what}, which {} lacks",
                toolkit.root().display()
            ))
        };
        let header = header.ok_or_else(|| missing("cuda_runtime_api.h"))?;
        let (server, arguments) =
            (server_path()?, crate::programs::server::arguments(target, toolkit.root()));
        if !target.is_simulator {
            return Ok(Stub::for_gpu(&server, &arguments, &header));
        }
        let real = self.shared_library("cudart").ok_or_else(|| missing("libcudart.so"))?;
        Ok(Stub::for_simulator(&server, &arguments, &header, &real))
    }

    fn compile_stub(&self, stub: &Stub, object: &Path) -> Outcome {
        let key = Key::default().with(self.builder.toolkit.fingerprint()).with(&stub.source);
        let cache = crate::installation::cache_folder().map(|cache| Cache::new(cache.join("programs")));
        cached(cache.as_ref(), key, object, || {
            let source = object.with_extension("cpp");
            fs::write(&source, &stub.source)?;
            let mut compiler = Command::new("g++");
            for folder in self.builder.toolkit.include_folders() {
                compiler.arg("-isystem").arg(folder);
            }
            self.run(compiler.args(["-std=c++17", "-O1", "-w", "-fPIC", "-c", "-o"]).args([object, &source]))
                .map(BuildLog::from)
        })
    }

    pub(super) fn program(&self, product: &Path) -> Outcome {
        let add = |key: Key, input| self.input_key(input).map(|own| key.with(format!("{own:?}")));
        let key = self.invocation.inputs.iter().try_fold(self.key, add)?;
        // A library of the learner's own can change unseen.
        let cache = self.cache.as_ref().filter(|_| !self.invocation.line.has(&["L", "Xlinker"]));
        cached(cache, key, product, || {
            let (stub, stub_object, mut objects) = (self.stub()?, self.folder.join("stub.o"), Vec::new());
            let (log, stub_log) =
                both(|| self.objects(&mut objects), || self.compile_stub(&stub, &stub_object));
            let (mut log, _) = (log?, stub_log?);
            let is_relocatable = |path: &PathBuf| {
                fs::read(path).is_ok_and(|bytes| bytes.windows(RELOCATABLE.len()).any(|it| it == RELOCATABLE))
            };
            let mut linker = self.linker(&objects, product)?;
            let wraps: Vec<_> = stub.wrapped.iter().map(|name| format!("--wrap={name}")).collect();
            linker.arg(&stub_object).args(["-Xlinker", &wraps.join(","), "-lrt", "-lpthread", "-ldl"]);
            if self.builder.target.is_simulator {
                if objects.iter().any(is_relocatable) {
                    // Only for its errors, which are those of a build for a GPU.
                    log.text +=
                        &self.run(self.linker(&objects, &self.folder.join("device.o"))?.arg("-dlink"))?;
                }
                linker.args(["--no-device-link", "-cudart=none", "-cudadevrt=none"]);
            }
            log.text += &self.run(&mut linker)?;
            Ok(log)
        })
    }
}
