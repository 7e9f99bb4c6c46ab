//! C expressions over a stopped thread's variables. They cannot call, assign or use macros.

mod evaluate;
mod parse;

pub(crate) use evaluate::{Scope, Value};
use warpbook_model::DataType;

/// A syntax tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Expression(Node);

#[derive(Clone, Debug, PartialEq)]
enum Node {
    Literal(u128, DataType),
    Name(String),
    Member(Box<Node>, String),
    Cast(DataType, Box<Node>),
    Unary(&'static str, Box<Node>),
    Binary(&'static str, Box<[Node; 2]>),
    Choice(Box<[Node; 3]>),
}

/// The error is a sentence for the learner.
type Result<T> = std::result::Result<T, String>;

impl Expression {
    pub fn parse(text: &str) -> Result<Self> {
        parse::parse(text).map(Self)
    }
}
