//! Turns PTX functions into [`crate::code`].
//!
//! Each instruction is lowered on its own, to ops on virtual rows. The ops are then put in an order that makes
//! lanes reconverge, copies of constants are folded away, and the rows are packed.

mod allocate;
mod annotate;
mod builder;
mod instructions;
mod layout;
mod lines;
mod locals;
mod nans;
mod operands;
mod probes;
mod provenance;
mod repeats;
mod slots;
mod tails;
mod unset;

pub use lines::Lines;
pub use slots::{Slot, SlotUse};
pub use tails::tail_after;

use crate::code::{Array, Constant, Function, LineId, SCRATCH_ROWS, Symbol};
use crate::lanes::{Reg, Value};
use rustc_hash::FxHashMap;
use warpbook_model::{DataType, SimulatorError};
use warpbook_ptx::debug::{DebugInfo, source_name};
use warpbook_ptx::{Space, SyntaxTree, Variable};

/// Why an instruction was not lowered.
enum Refusal {
    /// The PTX is wrong.
    Malformed(String),
    /// The PTX may be right. Names the feature, if the instruction's name does not.
    Unsupported(Option<String>),
}

type Lowered<T = ()> = Result<T, Refusal>;

const UNSUPPORTED: Refusal = Refusal::Unsupported(None);

fn malformed<T>(message: impl Into<String>) -> Lowered<T> {
    Err(Refusal::Malformed(message.into()))
}

/// The name of the shared memory that the driver sets aside, which alone starts as zeros.
const RESERVED_SHARED: &str = "%reserved";

/// A `__shared__` variable, which each kernel places for itself.
pub struct SharedArray {
    pub array: Array,
    pub align: u32,
    pub is_dynamic: bool,
    pub is_reserved: bool,
    pub declared: LineId,
}

/// All that decoding makes of a module.
pub struct Decoded {
    pub functions: Vec<Function>,
    pub constants: Vec<Constant>,
    pub variables: Vec<Variable>,
    pub shared: Vec<SharedArray>,
    pub symbols: FxHashMap<String, Symbol>,
    pub lines: Lines,
    pub accesses: u32,
    /// The line of each PTX instruction.
    pub instructions: Vec<crate::code::LineId>,
    /// For each function, the symbols that it names.
    pub references: Vec<Vec<Symbol>>,
}

/// What the functions of a module share while they are decoded.
struct Context<'a> {
    module: &'a SyntaxTree,
    names: Option<&'a DebugInfo>,
    is_annotated: bool,
    decoded: Decoded,
    constants: FxHashMap<Constant, u32>,
}

/// The learner's name and type for a variable.
pub fn describe_variable(symbol: &str, names: Option<&DebugInfo>) -> (String, DataType) {
    let known = names.and_then(|names| names.variables.get(symbol));
    let name = known.map_or_else(|| source_name(symbol), |known| known.name.clone());
    let unqualified = name.rsplit("::").next().unwrap_or_default().to_owned();
    (unqualified, known.map_or(DataType::Void, |known| known.data_type.clone()))
}

impl Context<'_> {
    fn constant(&mut self, constant: Constant, words: u32) -> Value {
        let pool = &mut self.decoded.constants;
        let index = *self.constants.entry(constant).or_insert_with(|| {
            pool.push(constant);
            pool.len() as u32 - 1
        });
        Value { reg: Reg::common(SCRATCH_ROWS + 2 * index), words }
    }

    /// The constant that starts at `reg`.
    fn constant_at(&self, reg: Reg) -> Option<Constant> {
        let row =
            reg.row().checked_sub(SCRATCH_ROWS as usize).filter(|row| reg.is_common() && row % 2 == 0)?;
        self.decoded.constants.get(row / 2).copied()
    }

    /// Enters a variable that is not private to a thread.
    fn declare(&mut self, variable: &Variable) -> Lowered<Symbol> {
        let decoded = &mut self.decoded;
        match variable.space {
            Space::Global | Space::Constant => {
                decoded.variables.push(variable.clone());
                Ok(Symbol::Variable(decoded.variables.len() as u32 - 1))
            }
            Space::Shared if variable.size < 1 << 20 => {
                let (name, data_type) = describe_variable(&variable.name, self.names);
                let array = Array { name: Some(name), offset: 0, bytes: variable.size as u32, data_type };
                let is_dynamic = variable.external && variable.size == 0;
                let declared = self.names.and_then(|names| names.variables.get(&variable.name)?.declared);
                let declared = declared.and_then(|position| decoded.lines.id(position)).unwrap_or_default();
                decoded.shared.push(SharedArray {
                    array,
                    align: variable.align,
                    is_dynamic,
                    declared,
                    is_reserved: variable.name == RESERVED_SHARED,
                });
                Ok(Symbol::Shared(decoded.shared.len() as u32 - 1))
            }
            Space::Shared => malformed(format!(
                "the shared array `{}` has {} bytes, more than any block can have",
                describe_variable(&variable.name, self.names).0,
                variable.size
            )),
            _ => malformed(format!("`{}` must be declared inside a function", variable.name)),
        }
    }
}

fn invalid(refusal: Refusal) -> SimulatorError {
    match refusal {
        Refusal::Malformed(message) => SimulatorError::InvalidPtx(message),
        Refusal::Unsupported(feature) => {
            SimulatorError::Unsupported(feature.unwrap_or_else(|| "this PTX".into()))
        }
    }
}

pub fn decode(
    module: &SyntaxTree,
    names: Option<&DebugInfo>,
    is_annotated: bool,
) -> Result<Decoded, SimulatorError> {
    let decoded = Decoded {
        functions: Vec::new(),
        constants: Vec::new(),
        variables: Vec::new(),
        shared: Vec::new(),
        symbols: FxHashMap::default(),
        lines: Lines::new(&module.files),
        accesses: 0,
        instructions: Vec::new(),
        references: Vec::new(),
    };
    let mut context = Context { module, names, is_annotated, decoded, constants: FxHashMap::default() };
    for variable in &module.variables {
        let symbol = context.declare(variable).map_err(invalid)?;
        context.decoded.symbols.insert(variable.name.clone(), symbol);
    }
    let symbols = &mut context.decoded.symbols;
    for (index, function) in module.functions.iter().enumerate() {
        symbols.insert(function.name.clone(), Symbol::Function(index as u32));
    }
    for (alias, function) in &module.aliases {
        if let Some(&symbol) = symbols.get(function) {
            symbols.insert(alias.clone(), symbol);
        }
    }
    for function in &module.functions {
        let (function, references) = builder::build(&mut context, function).map_err(invalid)?;
        context.decoded.functions.push(function);
        context.decoded.references.push(references);
    }
    if context.decoded.constants.len() as u32 >= (Reg::LIMIT - SCRATCH_ROWS) / 2 {
        return Err(SimulatorError::Unsupported("a module with this many constants".into()));
    }
    Ok(context.decoded)
}
