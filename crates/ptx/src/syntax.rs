//! The syntax tree of a PTX module. Instructions are generic: an opcode, its modifiers and its operands.

use std::collections::HashMap;
use std::ops::Range;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SyntaxTree {
    /// Whether it was built with `-G`.
    pub debug: bool,
    /// The `.file` table.
    pub files: HashMap<u32, String>,
    pub variables: Vec<Variable>,
    /// Each name appears once: a definition takes the place of its declaration.
    pub functions: Vec<Function>,
    /// From `.alias`: a second name, and the function that it stands for.
    pub aliases: Vec<(String, String)>,
}

impl SyntaxTree {
    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == name)
    }

    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Register,
    Parameter,
    Local,
    Shared,
    Constant,
    Global,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Bits,
    Unsigned,
    Signed,
    Float,
    BrainFloat,
    Predicate,
}

/// A fundamental type, such as `.u32`, or a packed pair, such as `.f16x2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub class: Class,
    /// Of one element.
    pub bits: u32,
    pub paired: bool,
}

impl Type {
    pub const fn new(class: Class, bits: u32) -> Self {
        Self { class, bits, paired: false }
    }

    /// Reads a modifier without its dot.
    pub fn named(name: &str) -> Option<Self> {
        let element = name.strip_suffix("x2").unwrap_or(name);
        let (class, bits) = match element.split_at_checked(1)? {
            ("p", "red") => (Class::Predicate, "1"),
            ("b", "f16") => (Class::BrainFloat, "16"),
            ("b", bits @ ("8" | "16" | "32" | "64" | "128")) => (Class::Bits, bits),
            ("u", bits @ ("8" | "16" | "32" | "64")) => (Class::Unsigned, bits),
            ("s", bits @ ("8" | "16" | "32" | "64")) => (Class::Signed, bits),
            ("f", bits @ ("16" | "32" | "64")) => (Class::Float, bits),
            _ => return None,
        };
        let paired = element.len() != name.len();
        (!paired || bits == "16").then_some(Self { class, bits: bits.parse().ok()?, paired })
    }

    /// Bits in all.
    pub fn width(self) -> u32 {
        self.bits << u32::from(self.paired)
    }

    pub fn bytes(self) -> u32 {
        self.width().div_ceil(8)
    }

    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float | Class::BrainFloat)
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub space: Space,
    /// Declared `.extern`: dynamic shared memory, or a variable of another module.
    pub external: bool,
    pub managed: bool,
    pub element: Type,
    /// The `N` of `.vN`, or 1.
    pub vector: u32,
    pub align: u32,
    /// In bytes; 0 for an array of no stated length.
    pub size: u64,
    /// The `N` of `%r<N>`, which declares `%r0` and so on.
    pub count: Option<u32>,
    /// The first bytes of its initial value. The rest are zeros, and so are the places of `addresses`.
    pub initial: Vec<u8>,
    pub addresses: Vec<InitialAddress>,
    /// The declaration's place in the text, from its first directive to its semicolon inclusive.
    pub span: Range<usize>,
}

impl Variable {
    /// All `size` bytes of the initial value. `locate` gives the address of a variable or function.
    pub fn initial_bytes(&self, mut locate: impl FnMut(&InitialAddress) -> Option<u64>) -> Option<Vec<u8>> {
        let mut bytes = self.initial.clone();
        bytes.resize(self.size as usize, 0);
        for address in &self.addresses {
            let value = locate(address)?.wrapping_add_signed(address.addend).to_le_bytes();
            let part = &value[address.bytes.start.into()..address.bytes.end.into()];
            bytes[address.offset as usize..][..part.len()].copy_from_slice(part);
        }
        Some(bytes)
    }
}

/// A place in an initial value that holds the address of a variable or function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InitialAddress {
    pub offset: u64,
    pub symbol: String,
    pub addend: i64,
    /// Written `generic(symbol)`.
    pub generic: bool,
    pub is_function: bool,
    /// Which bytes of the address are stored: `0..8`, or a single one in a packed struct.
    pub bytes: Range<u8>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    pub results: Vec<Variable>,
    pub parameters: Vec<Variable>,
    /// From `.maxntid`, which `__launch_bounds__` sets.
    pub max_threads: Option<u64>,
    /// From `.reqntid`.
    pub required_block: Option<[u32; 3]>,
    /// Whether it asks for thread block clusters.
    pub clustered: bool,
    /// `None` for a declaration.
    pub body: Option<Vec<Statement>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Open,
    Close,
    Declare(Variable),
    Label(String),
    /// `.pragma "nounroll"`, at the head of a loop.
    NoUnroll,
    /// A named list of labels, for `brx.idx`.
    BranchTargets(String, Vec<String>),
    /// A `.loc`: where the following instructions come from, and the call that they were inlined at.
    Source(Position, Option<Position>),
    Instruction(Instruction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    /// The `@p` or `@!p` before it.
    pub guard: Option<Operand>,
    /// With its modifiers, such as `ld.global.u32`.
    pub name: String,
    pub operands: Vec<Operand>,
    /// Its line in the PTX text.
    pub line: u32,
}

impl Instruction {
    pub fn opcode(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    pub fn modifiers(&self) -> impl Iterator<Item = &str> {
        self.name.split('.').skip(1)
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|present| present == modifier)
    }

    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.modifiers().filter_map(Type::named)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// A register, variable, label or function, or the sink `_`. A selector such as `.x` is part of the name.
    Name(String),
    /// `name+4`.
    Offset(String, i64),
    Integer(i64),
    /// The bits of a float.
    Single(u32),
    /// The bits of a double.
    Double(u64),
    /// `!p`.
    Not(String),
    /// `-r`.
    Negated(String),
    /// `[base+4]`. Texture instructions have more than one part.
    Address(Vec<Operand>),
    /// `{a, b}`.
    Vector(Vec<Operand>),
    /// `(a, b)`, in a call.
    List(Vec<Operand>),
    /// `a|p`.
    Pair(Box<Operand>, Box<Operand>),
}
