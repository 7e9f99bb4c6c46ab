//! A PTX module, decoded for running, and what each of its kernels needs.

use crate::code::{Access, Callee, Function, Op, Service, Special, Symbol};
use crate::decode::{Decoded, decode, describe_variable};
use rustc_hash::FxHashMap;
use warpbook_model::validation::KernelNeeds;
use warpbook_model::{DataType, Dim3, SimulatorError};
use warpbook_ptx::Variable;
use warpbook_ptx::debug::DebugInfo;

/// Belongs to no device, so one can be loaded many times and shared between threads.
pub struct Program {
    pub(crate) code: Decoded,
    /// By the index of the kernel's function.
    pub(crate) kernels: FxHashMap<u32, KernelPlan>,
    /// The learner's name and type for each variable.
    pub(crate) variable_names: Vec<(String, DataType)>,
    pub(crate) has_lines: bool,
}

/// What a caller needs to validate a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelInfo {
    /// The size of each parameter.
    pub parameters: Vec<u32>,
    /// Its static shared memory includes that of its callees.
    pub needs: KernelNeeds,
    /// The kernel's own local arrays.
    pub local_bytes: u32,
    /// Whether it can reach `malloc` or `free`.
    pub uses_heap: bool,
    /// Whether it can reach `printf`.
    pub prints: bool,
    /// Whether it can launch other kernels.
    pub launches_children: bool,
}

pub(crate) struct KernelPlan {
    pub info: KernelInfo,
    /// The shared arrays that it can reach, and where each lies in a block's memory.
    pub shared: Vec<(u32, u32)>,
    /// Where dynamic shared memory starts.
    pub dynamic_start: u32,
    /// The roots of every address in global memory that it can write, if they are all known.
    pub written_roots: Option<u64>,
    /// Whether its blocks do nothing but compute and access memory.
    pub is_self_contained: bool,
    /// Whether its warps may run in lockstep. A clock would show it, and a `-G` build's barriers are checked lane by lane.
    pub allows_lockstep: bool,
    /// Whether several of its blocks may run as one.
    pub allows_bundles: bool,
    pub clustered: bool,
}

fn callees(function: &Function) -> impl Iterator<Item = Callee> {
    function.ops.iter().filter_map(|op| if let Op::Call(call) = op { Some(call.callee) } else { None })
}

/// The functions that calls from `start` can lead to. An indirect call may lead to any.
fn reachable(functions: &[Function], start: usize) -> Vec<usize> {
    let (mut seen, mut found, mut next) = (rustc_hash::FxHashSet::default(), Vec::new(), vec![start]);
    while let Some(caller) = next.pop() {
        for callee in callees(&functions[caller]) {
            let targets = match callee {
                Callee::Direct(index) => index as usize..index as usize + 1,
                Callee::Indirect(_) => 0..functions.len(),
                Callee::Runtime(_) => continue,
            };
            let new = targets.filter(|&target| !functions[target].is_kernel && seen.insert(target));
            let count = found.len();
            found.extend(new);
            next.extend(&found[count..]);
        }
    }
    found
}

fn written_roots(function: &Function) -> u64 {
    let writes = function.ops.iter().filter(|op| !matches!(op, Op::Load(_))).filter_map(Op::access);
    writes.fold(0, |roots, access| roots | access.roots) & !Access::PRIVATE_ROOT
}

fn plan(code: &Decoded, index: usize, syntax: &warpbook_ptx::Function) -> KernelPlan {
    let (function, others) = (&code.functions[index], reachable(&code.functions, index));
    let all = || others.iter().copied().chain([index]);
    let calls: Vec<Callee> = all().flat_map(|function| callees(&code.functions[function])).collect();
    let uses = |wanted: &[Service]| {
        calls.iter().any(|call| matches!(call, Callee::Runtime(s) if wanted.contains(s)))
    };
    let is_plain = |call: &Callee| matches!(call, Callee::Direct(_) | Callee::Runtime(Service::Assert));

    let mut arrays: Vec<u32> = all()
        .flat_map(|function| &code.references[function])
        .filter_map(|symbol| if let Symbol::Shared(array) = symbol { Some(*array) } else { None })
        .collect();
    arrays.sort_unstable_by_key(|&array| (code.shared[array as usize].is_dynamic, array));
    arrays.dedup();
    let (mut shared, mut end, mut dynamic_align) = (Vec::new(), 0u32, 16);
    for &index in &arrays {
        let array = &code.shared[index as usize];
        if array.is_dynamic {
            dynamic_align = array.align.max(dynamic_align);
        } else {
            shared.push((index, end.next_multiple_of(array.align)));
            end = (end.next_multiple_of(array.align) + array.array.bytes).min(1 << 30);
        }
    }
    let dynamic_start = end.next_multiple_of(dynamic_align);
    shared.extend(arrays[shared.len()..].iter().map(|&array| (array, dynamic_start)));

    let is_self_contained = calls.iter().all(is_plain);
    let only_prints =
        calls.iter().all(|call| is_plain(call) || matches!(call, Callee::Runtime(Service::Printf)));
    let callees_write = others.iter().any(|&other| written_roots(&code.functions[other]) != 0);
    let roots = written_roots(function);
    let ops = || all().flat_map(|function| &code.functions[function].ops);
    let reads_clock = ops().any(|op| matches!(op, Op::Special(_, Special::Clock)));
    let allows_lockstep = !reads_clock && !function.keeps_its_shape;
    let allows_bundles = allows_lockstep && shared.is_empty() && !ops().any(crate::execute::needs_own_block);
    KernelPlan {
        info: KernelInfo {
            parameters: function.layout.iter().map(|&(_, size)| size).collect(),
            needs: KernelNeeds {
                static_shared_bytes: end.into(),
                max_threads: syntax.max_threads,
                required_block: syntax.required_block.map(|[x, y, z]| Dim3::new(x, y, z)),
                ..KernelNeeds::default()
            },
            local_bytes: function.local_bytes,
            uses_heap: uses(&[Service::Malloc, Service::Free, Service::CudaMalloc, Service::CudaFree]),
            prints: uses(&[Service::Printf]),
            launches_children: uses(&[Service::Launch, Service::LaunchPrepared]),
        },
        shared,
        dynamic_start,
        written_roots: (only_prints && !callees_write && roots & Access::UNKNOWN_ROOT == 0).then_some(roots),
        is_self_contained,
        allows_lockstep,
        allows_bundles,
        clustered: syntax.clustered,
    }
}

impl Program {
    /// `names` is read from the `-G` build of the same source, which may be `ptx` itself.
    /// Malformed PTX is an error here. An instruction that the simulator lacks is one only when it is reached.
    pub fn new(ptx: &str, names: Option<&DebugInfo>) -> Result<Self, SimulatorError> {
        Self::decode(ptx, names, false)
    }

    /// A `-G` build that tells a [follower](crate::follow) of its statements and variables.
    pub fn annotated(ptx: &str, names: &DebugInfo) -> Result<Self, SimulatorError> {
        Self::decode(ptx, Some(names), true)
    }

    /// The learner's functions, if it is annotated.
    pub fn source_functions(&self) -> impl Iterator<Item = &crate::follow::SourceFunction> {
        self.code.functions.iter().filter_map(|function| function.source.as_deref())
    }

    fn decode(ptx: &str, names: Option<&DebugInfo>, is_annotated: bool) -> Result<Self, SimulatorError> {
        let module = warpbook_ptx::parse(ptx).map_err(|e| SimulatorError::InvalidPtx(e.to_string()))?;
        let mut code = decode(&module, names, is_annotated)?;
        for index in 0..code.functions.len() {
            code.functions[index].is_recursive = reachable(&code.functions, index).contains(&index);
        }
        let kernels = module.functions.iter().enumerate().filter(|(_, function)| function.is_kernel);
        Ok(Self {
            kernels: kernels.map(|(index, syntax)| (index as u32, plan(&code, index, syntax))).collect(),
            variable_names: code
                .variables
                .iter()
                .map(|variable| describe_variable(&variable.name, names))
                .collect(),
            has_lines: !module.files.is_empty(),
            code,
        })
    }

    pub(crate) fn kernel_index(&self, entry: &str) -> Option<u32> {
        match self.code.symbols.get(entry)? {
            Symbol::Function(index) if self.kernels.contains_key(index) => Some(*index),
            _ => None,
        }
    }

    pub fn kernel(&self, entry: &str) -> Option<&KernelInfo> {
        Some(&self.kernels[&self.kernel_index(entry)?].info)
    }

    /// The learner's line for each PTX instruction, as a [sampler](crate::sampling) numbers them.
    pub fn instruction_lines(&self) -> impl Iterator<Item = Option<warpbook_model::SourceLine>> {
        self.code.instructions.iter().map(|&line| self.code.lines.get(line))
    }

    /// Its `.global` and `.const` variables.
    pub fn variables(&self) -> &[Variable] {
        &self.code.variables
    }
}
