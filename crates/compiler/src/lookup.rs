//! What a name in a launch refers to, and the template arguments that it leaves out.

use crate::CompileError;
use crate::store::{Definition, Store};
use crate::syntax::brackets::{after_angles, list};
use crate::syntax::entities::{BUILT_IN_TYPES, Entity, QUALIFIERS, Role, parameter_parts, simple_name};
use crate::syntax::lexer::{self, Token, spell};
use crate::syntax::macros::{Expander, Layers};
use warpbook_model::{DataType, ErrorCode, Failure, Scalar};

const RUST_NUMBERS: [Scalar; 12] = {
    use Scalar::{Bf16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    [I8, U8, I16, U16, I32, U32, I64, U64, F16, Bf16, F32, F64]
};

pub(crate) fn no_kernel(message: String) -> CompileError {
    CompileError::Lookup(Failure::new(ErrorCode::INVALID_DEVICE_FUNCTION, message))
}

pub(crate) fn no_symbol(message: String) -> CompileError {
    CompileError::Lookup(Failure::new(ErrorCode::INVALID_SYMBOL, message))
}

/// The candidate that `name` is most likely a slip for.
pub(crate) fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name| simple_name(name).to_lowercase();
    let name = simple_name(name).to_lowercase();
    let distances =
        candidates.map(|candidate| (strsim::damerau_levenshtein(&name, &plain(candidate)), candidate));
    distances
        .min()
        .filter(|(distance, _)| *distance <= name.len().div_ceil(3).min(name.len().saturating_sub(1)))
        .map(|(_, found)| found)
}

/// A name as a launch gives it, with macros expanded.
pub(crate) struct Name {
    pub path: String,
    pub arguments: Option<Vec<String>>,
}

impl Name {
    pub fn parse(text: &str, macros: Layers<'_>, store: &Store) -> Option<Self> {
        let tokens = Expander::default().expand(lexer::tokens(text), macros).ok()?;
        let length = tokens.iter().take_while(|token| token.is_word() || token.is("::")).count();
        let is_plain = tokens.iter().all(|token| !token.is_any(&[";", "#", "\\", "\"", "'"]));
        let is_whole = length == tokens.len() || after_angles(&tokens, length) == Some(tokens.len());
        let in_c = |argument: &Vec<Token>| {
            let text = spell(argument);
            let is_taken = store.entities().any(|(_, entity)| entity.name == text);
            let number = RUST_NUMBERS.iter().find(|number| number.rust_name() == text && !is_taken);
            number.map_or(text, |number| number.c_name().into())
        };
        (length > 0 && is_plain && is_whole).then(|| Self {
            path: spell(&tokens[..length]).trim_start_matches("::").into(),
            arguments: (length < tokens.len())
                .then(|| list(&tokens, length, tokens.len()).iter().map(in_c).collect()),
        })
    }
}

/// All that `path` can mean at the top level, through `using` and inline namespaces too.
fn resolve<'a>(store: &'a Store, path: &str) -> Vec<(&'a Definition, &'a Entity)> {
    let is_alias = |definition: &Definition, entity: &Entity| {
        entity.role == Role::Value && definition.declaration.snippet.text.starts_with("using")
    };
    let named = |name: &str| store.entities().filter(|(_, entity)| entity.name == name).collect::<Vec<_>>();
    let exact = named(path);
    if let Some((alias, _)) = exact.iter().find(|(definition, entity)| is_alias(definition, entity)) {
        return alias
            .needs
            .iter()
            .filter(|need| need.name != path && simple_name(&need.name) == path)
            .flat_map(|need| named(&need.name))
            .collect();
    }
    let is_open = |definition: &Definition, namespace: &str| {
        let is_inline = definition.declaration.openers.contains(&format!("inline namespace {namespace} {{"));
        is_inline || store.entities().any(|(_, entity)| entity.name == format!("using {namespace}"))
    };
    let through = store.entities().filter(|(definition, entity)| {
        let namespace = entity.name.strip_suffix(path).and_then(|rest| rest.strip_suffix("::"));
        namespace.is_some_and(|namespace| is_open(definition, namespace))
    });
    if exact.is_empty() { through.collect() } else { exact }
}

pub(crate) fn names(store: &Store, role: Role) -> Vec<String> {
    let defined = store.entities().filter(|(definition, entity)| {
        entity.role == role && !entity.is_prototype && definition.declaration.seems_taken()
    });
    let mut names: Vec<_> = defined.map(|(_, entity)| entity.name.clone()).collect();
    names.sort();
    names.dedup();
    names
}

/// The definitions of `path`, which must be a kernel or a device variable as `role` says.
pub(crate) fn find<'a>(
    store: &'a Store,
    path: &str,
    role: Role,
) -> Result<Vec<(&'a Definition, &'a Entity)>, String> {
    let mut found = resolve(store, path);
    let other = found.first().map(|(_, entity)| entity.role);
    found.retain(|(_, entity)| entity.role == role && !entity.is_prototype);
    let wanted = if role == Role::Kernel { "kernel" } else { "`__device__` or `__constant__` variable" };
    match other {
        _ if !found.is_empty() => Ok(found),
        Some(other) if other == role => Err(format!("`{path}` is declared, but has no definition")),
        Some(Role::Function) if role == Role::Kernel => Err(format!(
            "`{path}` is not `__global__`, so it cannot be launched. Mark it `__global__`, or call it from a kernel"
        )),
        Some(_) => Err(format!("`{path}` is not a {wanted}")),
        None => {
            let known = names(store, role);
            let hint = match nearest(path, known.iter().map(String::as_str)) {
                Some(nearest) => format!("Did you mean `{nearest}`?"),
                None => "Run the cell that defines it first".into(),
            };
            Err(format!("there is no {wanted} named `{path}`. {hint}"))
        }
    }
}

/// The whole of a template's name, such as `reduce<float, 256>`.
pub(crate) fn instance(
    template: &Entity,
    given: &[String],
    arguments: &[DataType],
) -> Result<String, String> {
    let parameters = template.template.as_deref().unwrap_or_default();
    let mut chosen = given.to_vec();
    let (mut missing, mut needed) = (Vec::new(), given.len());
    for parameter in parameters.iter().skip(given.len()) {
        let (kind, name, default) = parameter_parts(parameter);
        let is_type = kind.first().is_some_and(|first| first.is_any(&["class", "typename"]));
        let name = name.map_or("_", |name| &name.text);
        if kind.last().is_some_and(|last| last.is("...")) {
            let first = template.parameters.len().saturating_sub(1);
            chosen.extend((first..arguments.len()).filter(|_| is_type).filter_map(|nth| {
                deduce(template.parameters.last()?, name, &arguments[nth]).map(|found| found.1)
            }));
            needed = if is_type { chosen.len() } else { needed };
            continue;
        }
        let uses = template.parameters.iter().zip(arguments).filter(|_| is_type);
        // A buffer's type is sure, and a literal's is only Rust's default.
        let deduced = uses
            .filter_map(|(parameter, argument)| deduce(parameter, name, argument))
            .min_by_key(|(stars, _)| *stars == 0);
        match (deduced, default) {
            (None, Some(default)) => {
                chosen.push(spell(default));
                continue;
            }
            (Some((_, deduced)), _) => chosen.push(deduced),
            (None, None) => {
                chosen.push(name.into());
                missing.push(format!("`{name}`"));
            }
        }
        needed = chosen.len();
    }
    let spelled = format!("{}<{}>", template.name, chosen[..needed].join(", "));
    if missing.is_empty() {
        return Ok(spelled);
    }
    let (name, missing) = (&template.name, missing.join(" and "));
    Err(format!(
        "`{name}` is a template, and its arguments do not tell {missing}. Write it out, as in `{spelled}<<<…>>>`"
    ))
}

/// If the parameter is `name` with any number of stars: how many, and what the argument makes `name`.
fn deduce(parameter: &[Token], name: &str, argument: &DataType) -> Option<(usize, String)> {
    let (declared, ..) = parameter_parts(parameter);
    let core: Vec<_> =
        declared.iter().filter(|token| !token.is_any(&QUALIFIERS) && !token.is("...")).collect();
    let (base, stars) = core.split_first()?;
    if !base.is(name) || base.is_any(&BUILT_IN_TYPES) || !stars.iter().all(|star| star.is("*")) {
        return None;
    }
    let stars = stars.len() + usize::from(parameter.iter().any(|token| token.is("[")));
    let target = (0..stars).try_fold(argument, |outer, _| match outer {
        DataType::Pointer { to, .. } => Some(&**to),
        _ => None,
    })?;
    (*target != DataType::Void).then(|| (stars, target.to_string()))
}
