//! A compiler that is fed numbered cells.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use warpbook_compiler::{Block, CompileError, Compiler, Diagnostic, Toolkit};
use warpbook_model::{CompiledKernel, DataType, Scalar};

pub struct Notebook {
    pub compiler: Compiler,
    pub cancel: Arc<AtomicBool>,
    cells: u32,
}

pub fn words(flags: &str) -> Vec<String> {
    flags.split_whitespace().map(String::from).collect()
}

pub fn pointer(to: Scalar) -> DataType {
    DataType::Pointer { to: Box::new(DataType::Scalar(to)), constant: false }
}

#[track_caller]
pub fn stored_constant(ptx: &str, entry: &str) -> i64 {
    let body = &ptx[ptx.rfind(&format!(".entry {entry}")).unwrap()..];
    let moved = body
        .lines()
        .find(|line| line.trim_start().starts_with("mov.u32") || line.trim_start().starts_with("mov.b32"));
    moved
        .and_then(|line| line.trim_end_matches(';').rsplit(' ').next()?.parse().ok())
        .unwrap_or_else(|| panic!("{ptx}"))
}

impl Notebook {
    pub fn with_cache(cache: Option<PathBuf>) -> Self {
        let cancel = Arc::new(AtomicBool::new(false));
        Self {
            compiler: Compiler::new(Toolkit::find(None).unwrap(), cache, cancel.clone()),
            cancel,
            cells: 0,
        }
    }

    pub fn of(cells: &[&str]) -> Self {
        let mut notebook = Self::with_cache(None);
        cells.iter().for_each(|cell| notebook.run(cell));
        notebook
    }

    pub fn define(&mut self, flags: &str, text: &str) -> Result<Vec<Diagnostic>, CompileError> {
        self.cells += 1;
        let file = format!("cell-{}", self.cells);
        self.compiler.define(Block { file, line: 1, column: 1, text: text.into(), flags: words(flags) })
    }

    /// The cell must compile with no warning.
    #[track_caller]
    pub fn run(&mut self, text: &str) {
        match self.define("", text) {
            Ok(warnings) => assert_eq!(warnings, [], "{text}"),
            Err(error) => panic!("{text}\n{error}"),
        }
    }

    #[track_caller]
    pub fn kernel(&mut self, name: &str) -> CompiledKernel {
        let kernel = match self.compiler.kernel(name, &[]) {
            Ok(kernels) => {
                <[CompiledKernel; 1]>::try_from(kernels).map(|[kernel]| kernel).expect("one overload")
            }
            Err(error) => panic!("{name}: {error}"),
        };
        for ptx in kernel.module.debug_ptx.iter().chain([&kernel.module.ptx]) {
            warpbook_ptx::parse(ptx).unwrap();
        }
        kernel
    }

    /// The constant that the kernel stores, as the optimiser worked it out.
    #[track_caller]
    pub fn stored_by(&mut self, name: &str) -> i64 {
        let kernel = self.kernel(name);
        stored_constant(&kernel.module.ptx, &kernel.entry)
    }

    #[track_caller]
    pub fn launch_error(&mut self, name: &str) -> String {
        self.compiler.kernel(name, &[]).map(drop).unwrap_err().to_string()
    }
}
