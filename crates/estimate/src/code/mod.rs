//! A module's instructions as the model sees them: what each costs, which registers it reads and writes, and what
//! it cannot be moved across.

mod operation;
mod optimise;

pub use operation::{Operation, Price};

use rustc_hash::FxHashMap;
use std::ops::Range;
use warpbook_model::estimate::Gap;
use warpbook_model::{SimulatorError, SourceLine};
use warpbook_ptx::{Instruction, Operand, Statement};
use warpbook_simulator::Program;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Compute,
    /// It makes requests to memory.
    Access(AccessKind),
    /// A branch forwards. Later instructions wait for it.
    Branch,
    /// The branch that closes a loop, which the machine code takes once in this many rounds.
    Loop {
        unrolled: u32,
    },
    Barrier,
    Fence,
    Call,
    /// `malloc` or `free`.
    HeapCall,
    Exit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AccessKind {
    /// It reads data that nothing writes, so it may be moved before stores.
    pub is_read_only: bool,
    /// It is served by the L2 cache, as a volatile load is.
    pub skips_l1: bool,
    /// Its address depends on something that was loaded.
    pub is_indirect: bool,
    /// It moves a whole fragment of a matrix.
    pub is_fragment: bool,
    pub is_float: bool,
    /// An atomic that adds the constant 1, which shared memory does for all lanes at once.
    pub is_increment: bool,
    /// An atomic that shared memory can do only with a loop of compare-and-swap.
    pub needs_swap: bool,
    /// One of several neighbouring accesses to shared memory, which become one if their address is aligned.
    pub vector: Option<VectorPart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorPart {
    pub bytes: u32,
    /// Of this part, in the vector.
    pub offset: u32,
    /// Whether it is the part that runs first.
    pub is_first: bool,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub operation: Operation,
    /// How many times the operation is done. It is a fraction for one that unrolling leaves in only some rounds.
    pub count: f64,
    pub role: Role,
    pub reads: Vec<u32>,
    pub writes: Vec<u32>,
    /// Set if it is the comparison that ends an outermost loop by counting. These are the loop's steps.
    pub counted_loop: Option<Range<usize>>,
    /// What the estimate leaves out, if this step runs.
    pub gap: Option<Gap>,
    pub line: Option<SourceLine>,
}

/// It does not depend on the card or the launch, so one serves every launch of a module's kernels.
pub struct Code {
    /// One for each PTX instruction, as the simulator numbers them.
    pub(crate) steps: Vec<Step>,
    pub(crate) registers: usize,
    /// The steps of each function, by its symbol.
    pub(crate) functions: FxHashMap<String, Range<usize>>,
}

/// One function's instructions, each with its step.
struct Body<'a> {
    instructions: Vec<&'a Instruction>,
    steps: Vec<Step>,
    /// The instruction that each label stands before.
    labels: FxHashMap<&'a str, usize>,
    /// The first instruction of each loop that must not be unrolled.
    rolled: Vec<usize>,
}

fn names<'a>(operand: &'a Operand, found: &mut Vec<&'a str>) {
    match operand {
        Operand::Name(name) | Operand::Offset(name, _) | Operand::Not(name) | Operand::Negated(name) => {
            found.push(name)
        }
        Operand::Address(parts) | Operand::Vector(parts) | Operand::List(parts) => {
            parts.iter().for_each(|part| names(part, found))
        }
        Operand::Pair(first, second) => [first, second].into_iter().for_each(|part| names(part, found)),
        Operand::Integer(_) | Operand::Single(_) | Operand::Double(_) => {}
    }
}

fn callee(instruction: &Instruction) -> Option<&str> {
    let name = instruction
        .operands
        .iter()
        .find_map(|it| if let Operand::Name(name) = it { Some(&**name) } else { None });
    name.filter(|_| instruction.opcode() == "call")
}

fn gap(instruction: &Instruction) -> Option<Gap> {
    match callee(instruction)? {
        "vprintf" => Some(Gap::Printing),
        name if name.contains("LaunchDevice") => Some(Gap::ChildKernels),
        _ => None,
    }
}

fn access_kind(instruction: &Instruction) -> AccessKind {
    let has_any = |modifiers: &[&str]| modifiers.iter().any(|modifier| instruction.has(modifier));
    let is_float = instruction.types().any(|of| of.is_float());
    let is_long = instruction.types().any(|of| of.bits == 64);
    AccessKind {
        is_read_only: has_any(&["nc", "const"]),
        skips_l1: has_any(&["volatile", "relaxed", "acquire", "cg", "cv"]),
        is_fragment: matches!(instruction.opcode(), "wmma" | "ldmatrix"),
        is_float,
        is_increment: instruction.has("add") && instruction.operands.last() == Some(&Operand::Integer(1)),
        needs_swap: (is_float || is_long) && !has_any(&["exch", "cas"]),
        ..AccessKind::default()
    }
}

fn role(instruction: &Instruction, operation: Operation) -> Role {
    match instruction.opcode() {
        _ if operation != Operation::Other => Role::Compute,
        "ld" | "ldu" | "st" | "atom" | "red" | "wmma" | "ldmatrix" | "cp" | "mbarrier" => {
            Role::Access(access_kind(instruction))
        }
        "bra" | "brx" => Role::Branch,
        "bar" | "barrier" if !instruction.has("warp") => Role::Barrier,
        "membar" | "fence" if !instruction.has("cta") => Role::Fence,
        "call" if matches!(callee(instruction), Some("malloc" | "free")) => Role::HeapCall,
        "call" => Role::Call,
        "ret" | "exit" => Role::Exit,
        _ => Role::Compute,
    }
}

impl<'a> Body<'a> {
    /// Numbers its registers from `registers` on, and advances that.
    fn new(statements: &'a [Statement], registers: &mut usize) -> Self {
        let (instructions, steps, labels, rolled) = Default::default();
        let (mut body, mut numbers) = (Self { instructions, steps, labels, rolled }, FxHashMap::default());
        let mut number = |name: &'a str| {
            *numbers.entry(name).or_insert_with(|| {
                *registers += 1;
                *registers as u32 - 1
            })
        };
        for statement in statements {
            match statement {
                Statement::Label(name) => _ = body.labels.insert(name, body.steps.len()),
                Statement::NoUnroll => body.rolled.push(body.steps.len()),
                Statement::Instruction(instruction) => body.add(instruction, &mut number),
                _ => {}
            }
        }
        body
    }

    fn add(&mut self, instruction: &'a Instruction, number: &mut impl FnMut(&'a str) -> u32) {
        let (operation, count) = operation::classify(instruction);
        let role = role(instruction, operation);
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        for (index, operand) in instruction.operands.iter().enumerate() {
            let is_result = index == 0 && role != Role::Branch && !matches!(operand, Operand::Address(_));
            names(operand, if is_result { &mut writes } else { &mut reads });
        }
        instruction.guard.iter().for_each(|guard| names(guard, &mut reads));
        let [reads, writes] = [reads, writes].map(|names| names.into_iter().map(&mut *number).collect());
        let gap = gap(instruction);
        self.steps.push(Step { operation, count, role, reads, writes, counted_loop: None, gap, line: None });
        self.instructions.push(instruction);
    }
}

impl Code {
    /// `program` is the simulator's form of the same PTX.
    pub fn new(ptx: &str, program: &Program) -> Result<Self, SimulatorError> {
        let module =
            warpbook_ptx::parse(ptx).map_err(|error| SimulatorError::InvalidPtx(error.to_string()))?;
        let mut code = Self { steps: Vec::new(), registers: 0, functions: FxHashMap::default() };
        for function in &module.functions {
            let mut body = Body::new(function.body.as_deref().unwrap_or_default(), &mut code.registers);
            let first = code.steps.len();
            optimise::as_ptxas_would(&mut body, module.debug);
            for steps in body.steps.iter_mut().filter_map(|step| step.counted_loop.as_mut()) {
                *steps = first + steps.start..first + steps.end;
            }
            code.steps.extend(body.steps);
            code.functions.insert(function.name.clone(), first..code.steps.len());
        }
        for (step, line) in code.steps.iter_mut().zip(program.instruction_lines()) {
            step.line = line.map(|line| SourceLine { column: 0, ..line });
        }
        Ok(code)
    }
}
