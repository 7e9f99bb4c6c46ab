//! Takes a request for declarations through slicing, building and retrying, to a module.

use crate::build::module::{self, Assembled};
use crate::build::{CompilerInput, Job, JobQueue, advice, ptxas, retry};
use crate::flags::Flags;
use crate::store::slice::{Request, Slice, Widening};
use crate::store::{Definition, Store, unit};
use crate::syntax::entities::Role;
use crate::syntax::macros::Macros;
use crate::syntax::source::Source;
use crate::{CompileError, Diagnostic};
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use warpbook_toolkit::cache::Cache;
use warpbook_toolkit::flags::Choice;
use warpbook_toolkit::{Compiled, ToolError, Toolkit, log};

const DEFAULT_ARCHITECTURE: (u32, u32) = (9, 0);
/// How many of a block's kernels are built before they are asked for.
const SPECULATED_KERNELS: usize = 6;

/// What the compiler has to tell, besides errors and warnings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remark {
    /// Why the architecture is not the one that the flags ask for.
    Note(String),
    /// Lines to print as they are, such as the report of `-Xptxas -v`.
    Output(String),
}

pub(crate) struct SliceBuilder {
    pub toolkit: Toolkit,
    queue: JobQueue,
    pub flags: Flags,
    pub architecture: (u32, u32),
    /// Whether textures are to be read by ordinary code, as the simulator needs.
    pub emulates_textures: bool,
    pub remarks: Vec<Remark>,
    /// The kernels that ptxas has reported on under these flags.
    pub reported: HashSet<String>,
}

/// A unit that compiled.
pub(crate) struct Built {
    widening: Widening,
    compiled: Arc<Compiled>,
    pub warnings: Vec<Diagnostic>,
    debug: Arc<Job>,
}

impl SliceBuilder {
    pub fn new(toolkit: Toolkit, cache: Option<Cache>, cancel: Arc<AtomicBool>) -> Self {
        let queue = JobQueue::new(toolkit.clone(), cache, cancel);
        let (flags, remarks, reported) = Default::default();
        Self {
            toolkit,
            queue,
            flags,
            architecture: DEFAULT_ARCHITECTURE,
            emulates_textures: false,
            remarks,
            reported,
        }
    }

    /// A kernel may be compiled only to be listed, so its architecture need not be one that the device runs.
    fn choose_architecture(&self, flags: &Flags) -> Choice {
        self.toolkit.choose_architecture(&flags.architectures, self.architecture, false)
    }

    pub fn remark_on_architecture(&mut self, flags: &Flags) {
        self.remarks
            .extend(self.toolkit.architecture_note(self.choose_architecture(flags)).map(Remark::Note));
    }

    /// The macros that are defined before a unit's first line, as far as conditions commonly ask.
    pub fn predefined(&self, flags: &Flags) -> Macros {
        let architecture = self.choose_architecture(flags).architecture;
        let (major, minor) = self.toolkit.version();
        let built_in = [
            format!("#define __CUDA_ARCH__ {}0", architecture.number),
            format!("#define __CUDACC_VER_MAJOR__ {major}"),
            format!("#define CUDART_VERSION {}", major * 1000 + minor * 10),
            "#define __CUDACC__ 1".into(),
            "#define __cplusplus 201703L".into(),
        ];
        Macros::from_flags(built_in.iter().chain(flags.macros.values()))
    }

    fn slice<'a>(&self, request: &Request<'a>, widening: &'a Widening) -> Slice<'a> {
        request.slice(widening, &self.flags, &self.toolkit.include_folders())
    }

    /// The unit's text, its optimised build and its `-G` build.
    fn jobs(&mut self, slice: &Slice<'_>) -> (Arc<Source>, [Arc<Job>; 2]) {
        let mut text = unit::write(slice);
        if self.emulates_textures && text.contains("cudaTextureObject_t") {
            let (file, sampling) = warpbook_toolkit::stand_ins::SAMPLING;
            text = format!("#line 1 \"/{file}\"\n{sampling}{text}");
        }
        let source = Arc::new(Source::of(text));
        let architecture = self.choose_architecture(&slice.flags).architecture;
        let jobs = [false, true].map(|debug| {
            let (arguments, include_folders) =
                (slice.flags.arguments(architecture, debug), slice.flags.include_folders.clone());
            self.queue.job(CompilerInput {
                source: source.clone(),
                arguments,
                include_folders,
                nvcc: slice.needs_nvcc,
            })
        });
        (source, jobs)
    }

    /// Compiles the lean unit, then wider ones for as long as the errors point that way.
    pub fn build(
        &mut self,
        request: &Request<'_>,
        mut widening: Widening,
        wants_debug: bool,
    ) -> Result<Built, CompileError> {
        let mut stale_errors = Vec::new();
        loop {
            let slice = self.slice(request, &widening);
            let (source, [optimized, debug]) = self.jobs(&slice);
            let is_launchable =
                slice.members.iter().any(|member| member.block == request.block && is_plain_kernel(member));
            // NVRTC lets one build at a time into its front end, where a `-G` build would keep the answer waiting.
            if wants_debug || (is_launchable && slice.needs_nvcc) {
                self.queue.start(&optimized)?;
                self.queue.start(&debug)?;
            }
            let log = match self.queue.finish(&optimized)? {
                Ok(compiled) => {
                    let report = ptxas::check(&self.toolkit, &compiled.ptx, &slice, &self.queue.cancel)?;
                    self.remark_on_build(&report, &compiled.ptx, &widening, request.new_flags.is_some());
                    let warnings = advice::adapt(read_log(&compiled.warnings, &source), &slice);
                    return Ok(Built { widening, compiled, warnings, debug });
                }
                Err(error) => source_errors(error)?,
            };
            debug.abandon();
            if !widening.newer_dialect && log::needs_newer_dialect(&log) {
                widening.newer_dialect = true;
                continue;
            }
            let errors = read_log(&log, &source);
            let wider = retry::wider(&widening, &slice, &errors, request.block);
            let errors = advice::adapt(errors, &slice);
            match wider {
                Some(wider) => {
                    if wider.without != widening.without {
                        stale_errors = errors;
                    }
                    widening = wider;
                }
                None if errors.iter().any(|error| error.is_error) => {
                    let causes: Vec<_> =
                        stale_errors.into_iter().filter(|cause| !errors.contains(cause)).collect();
                    return Err(CompileError::Diagnostics([errors, causes].concat()));
                }
                None => return Err(CompileError::Tool(format!("the compiler failed: {}", log.trim()))),
            }
        }
    }

    /// A block is remarked on when it is defined. A launch adds only kernels that are new, such as a template's.
    fn remark_on_build(&mut self, report: &str, ptx: &str, widening: &Widening, is_definition: bool) {
        if is_definition && widening.newer_dialect {
            self.remarks.push(Remark::Output(log::DIALECT_NOTE.into()));
        }
        if !report.is_empty() {
            let known = self.reported.len();
            self.reported
                .extend(warpbook_ptx::Outline::of(ptx).kernels.into_iter().map(|kernel| kernel.entry));
            if is_definition || self.reported.len() > known {
                self.remarks.push(Remark::Output(log::remarks(report)));
            }
        }
    }

    pub fn module(&mut self, request: &Request<'_>, widening: Widening) -> Result<Assembled, CompileError> {
        let built = self.build(request, widening, true)?;
        let slice = self.slice(request, &built.widening);
        match self.queue.finish(&built.debug)? {
            Ok(debug) => module::assemble(&built.compiled.ptx, &debug.ptx, &slice),
            Err(error) => {
                let errors = read_log(&source_errors(error)?, &Source::of(unit::write(&slice)));
                Err(CompileError::Diagnostics(advice::adapt(errors, &slice)))
            }
        }
    }

    /// The requests to try for these overloads. A slow unit is shared by all kernels of its block, which is what
    /// `define` has built, unless a replacement has broken another of them.
    fn requests<'a>(&self, store: &'a Store, overloads: &[&Definition]) -> Vec<Request<'a>> {
        let block = overloads.last().map_or(0, |last| last.block);
        let request = |roots| Request { store, roots, block, new_flags: None };
        let own = request(overloads.iter().map(|overload| overload.order).collect());
        let lean = Widening::default();
        let slice = self.slice(&own, &lean);
        let whole = store.definitions.iter().filter(|other| other.block == block).map(|other| other.order);
        let is_shared =
            (slice.is_heavy || slice.needs_nvcc) && overloads.iter().all(|overload| overload.block == block);
        is_shared.then(|| request(whole.collect())).into_iter().chain([own]).collect()
    }

    pub fn kernels_module(
        &mut self,
        store: &Store,
        overloads: Vec<&Definition>,
    ) -> Result<Assembled, CompileError> {
        let mut requests = self.requests(store, &overloads);
        let own = requests.remove(requests.len() - 1);
        match requests.pop().map(|whole| self.module(&whole, Widening::default())) {
            None | Some(Err(CompileError::Diagnostics(_))) => self.module(&own, Widening::default()),
            Some(outcome) => outcome,
        }
    }

    /// Starts the builds that launching the last block's kernels will need.
    pub fn speculate(&mut self, store: &Store) -> Result<(), CompileError> {
        let kernels =
            store.definitions.iter().rev().filter(|new| new.block == store.block && is_plain_kernel(new));
        let mut jobs = Vec::new();
        for kernel in kernels.take(SPECULATED_KERNELS) {
            let lean = Widening::default();
            let slice = self.slice(&self.requests(store, &[kernel])[0], &lean);
            jobs.extend(self.jobs(&slice).1);
        }
        self.queue.speculate(jobs)
    }
}

fn is_plain_kernel(definition: &Definition) -> bool {
    definition
        .entities()
        .any(|entity| entity.role == Role::Kernel && entity.template.is_none() && !entity.is_prototype)
}

fn read_log(log: &str, unit: &Source) -> Vec<Diagnostic> {
    let mut diagnostics = log::read(log, |at| unit.lines_at(at).map(String::from).collect());
    diagnostics.extend(log::tool_errors(log));
    diagnostics
}

/// The log, if the fault is in the source.
fn source_errors(error: ToolError) -> Result<String, CompileError> {
    match error {
        ToolError::Rejected(log) => Ok(log),
        other => Err(other.into()),
    }
}
