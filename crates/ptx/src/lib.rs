//! Everything that reads or rewrites PTX.
//!
//! There are two readers on one lexer. [`parse`] is strict, and gives the syntax tree that the simulator runs. It
//! knows PTX's grammar and not its instructions. The `text` module is tolerant: it passes over what it does not
//! know, so that a GPU can run any PTX that its driver accepts. [`debug`] reads the DWARF of a `-G` build.

pub mod debug;
mod lexer;
mod parser;
mod steering;
mod syntax;
mod text;

pub use parser::parse;
pub use steering::{addresses_depend_on_data, is_steered_by_data};
pub use syntax::{
    Class, Function, InitialAddress, Instruction, Operand, Position, Space, Statement, SyntaxTree, Type,
    Variable,
};
pub use text::header::{Header, is_ptx};
pub use text::link::link;
pub use text::listing::{ListedFunction, ListedLine, largest_variable_of, list_kernel, source_of_line};
pub use text::outline::{KernelOutline, Outline, VariableOutline};
pub use text::rewrite::{relocate_variables, rename_files, without_initializer};

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// In the PTX text, from 1.
    pub line: u32,
    pub message: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} of the PTX: {}", self.line, self.message)
    }
}

impl std::error::Error for ParseError {}
