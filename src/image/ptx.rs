//! The header and the entries of PTX that the learner supplies.

use super::Signature;
use regex::Regex;
use warpbook_model::image::Slot;
use warpbook_model::{ErrorCode, Failure};
use warpbook_ptx::{Class, Module, Space, Variable};

fn capture<'t>(pattern: &str, text: &'t str) -> Option<&'t str> {
    Some(Regex::new(pattern).ok()?.captures(text)?.get(1)?.as_str())
}

/// What follows `.version`, which only comments may precede.
pub fn version(text: &str) -> Option<&str> {
    capture(r"^(?:\s|//[^\n]*\n|(?s:/\*.*?\*/))*\.version\s*([\d.]*)", text)
}

/// What follows `.target`, such as `sm_90, debug`.
pub fn target(text: &str) -> Option<&str> {
    capture(r"(?m)^[^/\n]*\.target\s+(\w+(?:\s*,\s*\w+)*)", text)
}

fn slot(parameter: &Variable) -> Slot {
    match parameter.element.class {
        _ if parameter.size != u64::from(parameter.element.bytes()) => Slot::Bytes(parameter.size),
        Class::Float => Slot::Float(parameter.size),
        Class::Signed | Class::Unsigned => Slot::Integer(parameter.size),
        _ => Slot::Bytes(parameter.size),
    }
}

pub(super) fn parse(text: &str) -> Result<Module, Failure> {
    warpbook_ptx::parse(text)
        .map_err(|error| Failure::new(ErrorCode::NOT_SUPPORTED, format!("warpbook cannot read {error}")))
}

/// Whether it has a variable that a kernel could change. The compiler's own strings and tables have reserved names.
pub(super) fn has_state(module: &Module) -> bool {
    let is_reserved =
        |name: &str| ["$str", "__cudart_", "__unnamed_"].iter().any(|start| name.starts_with(start));
    module.variables.iter().any(|variable| variable.space == Space::Global && !is_reserved(&variable.name))
}

pub(super) fn signatures(module: Module) -> Vec<Signature> {
    let entries =
        module.functions.into_iter().filter(|function| function.is_kernel && function.body.is_some());
    entries.map(|entry| (entry.name, entry.parameters.iter().map(slot).collect())).collect()
}
