//! Decides from a unit's errors whether a wider one may do better.
//!
//! A wider unit can take seconds, and most errors are the learner's own, so each step needs a sign.

use crate::Diagnostic;
use crate::store::slice::{Slice, Widening};
use crate::syntax::entities::{Entity, Role};

const NOT_FOUND: [&str; 8] = [
    "is undefined",
    "has no member",
    "must be a class or namespace name",
    "must be a namespace name",
    "is not a template",
    "is not a type name",
    "incomplete type",
    "no instance of",
];
const BEYOND_NVRTC: [&str; 3] = ["in JIT mode", "cannot open source file", "runtime APIs are not declared"];
/// How the names start that the big libraries bring in from one another.
const LIBRARY_NAMES: [&str; 9] = ["_", "half", "nv_", "NV_", "cuda", "CUDA", "make_half", "h2", "cub"];

/// `block` is the one that the unit was asked for.
pub(crate) fn wider(
    widening: &Widening,
    slice: &Slice<'_>,
    errors: &[Diagnostic],
    block: u64,
) -> Option<Widening> {
    let errors: Vec<_> = errors.iter().filter(|error| error.is_error).collect();
    let any =
        |parts: &[&str]| errors.iter().any(|error| parts.iter().any(|part| error.message.contains(part)));
    let not_found = errors.iter().filter(|error| NOT_FOUND.iter().any(|part| error.message.contains(part)));
    let missing: Vec<_> =
        not_found.map(|error| error.message.split('"').nth(1).unwrap_or_default()).collect();
    let omitted = &slice.omitted;
    let uses_std = slice.members.iter().any(|member| member.declaration.mentions.has("std"));
    let is_library_name =
        |name: &&str| name.is_empty() || LIBRARY_NAMES.iter().any(|start| name.starts_with(start));
    let mut next = widening.clone();
    next.implicit |=
        (omitted.using_namespace && !missing.is_empty()) || (omitted.operators && any(&["operator"]));
    next.without.extend(stale(slice, &errors, block));
    if next == *widening {
        next.libraries |= omitted.libraries && missing.iter().any(is_library_name);
        next.nvcc |= any(&BEYOND_NVRTC)
            || (!missing.is_empty() && (omitted.host_other || (omitted.host_standard && uses_std)));
        // Only nvcc can say what is wrong with a call of the runtime that a flag forbids.
        next.nvcc |=
            slice.flags.relocatable == Some(false) && missing.iter().any(|name| name.starts_with("cuda"));
        next.relocatable |=
            slice.flags.relocatable.is_none() && any(&["requires separate compilation", "\"cudaStream"]);
    }
    (next != *widening).then_some(next)
}

/// Operators, members and guesses that no longer fit their type. They are left out, since the learner
/// cannot fix them before the type's new block is accepted, and a use of one is still an error.
fn stale(slice: &Slice<'_>, errors: &[&Diagnostic], block: u64) -> Vec<u64> {
    let others =
        slice.members.iter().filter(|member| member.block != block || slice.guessed.contains(&member.order));
    others
        .filter(|member| {
            let is_implicit =
                |entity: &Entity| matches!(entity.role, Role::Operator | Role::Member | Role::Unknown);
            slice.guessed.contains(&member.order) || member.entities().all(is_implicit)
        })
        .filter(|member| errors.iter().flat_map(|error| &error.at).any(|at| member.declaration.contains(at)))
        .filter(|_| !errors.iter().any(|error| error.message.contains(BEYOND_NVRTC[0])))
        .map(|member| member.order)
        .collect()
}
