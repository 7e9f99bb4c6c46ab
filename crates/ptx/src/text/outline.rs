//! What a module defines, needs and does, as far as that can be told without running it.

use super::header::Header;
use super::{Item, ItemKind, items};
use crate::lexer::Lexeme;
use crate::{Class, Type};
use std::collections::{BTreeSet, HashMap, HashSet};
use warpbook_model::Dim3;
use warpbook_model::image::Slot;

const HEAP_FUNCTIONS: [&str; 4] = ["malloc", "free", "__cudaCDP2Malloc", "__nv_aligned_device_malloc"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    pub header: Header,
    /// The global and constant variables that it defines, in order.
    pub variables: Vec<VariableOutline>,
    /// The kernels that it defines, in order.
    pub kernels: Vec<KernelOutline>,
    /// Every kernel and device function that it declares or defines.
    pub functions: BTreeSet<String>,
    /// The names that it declares and leaves to other modules, or to the driver.
    pub needs: BTreeSet<String>,
    /// The names that it defines for other modules.
    pub offers: BTreeSet<String>,
    /// The static shared memory of all its functions together.
    pub shared_bytes: u64,
    pub calls_malloc: bool,
    pub calls_free: bool,
    /// Whether it calls `malloc`, `free` or one of their relatives.
    pub uses_heap: bool,
    /// Whether its kernels ask the device runtime for the device's attributes or occupancy.
    pub asks_about_device: bool,
    /// Whether it takes a device function's address, or calls through one.
    pub has_function_pointers: bool,
    pub has_atomics: bool,
    /// Whether it has a fence or an access whose scope includes the host.
    pub has_system_scope: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VariableOutline {
    pub symbol: String,
    pub bytes: u64,
    pub constant: bool,
    /// Without one, the variable starts as zeros.
    pub has_initializer: bool,
    /// Whether other modules can link to it.
    pub is_visible: bool,
    /// The variables and functions whose addresses its initializer holds.
    pub points_to: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelOutline {
    pub entry: String,
    pub parameters: Vec<Slot>,
    /// From `.maxntid`, which `__launch_bounds__` sets.
    pub max_threads: Option<u64>,
    /// From `.reqntid`.
    pub required_block: Option<Dim3>,
    /// Whether it may reach `grid.sync()`, and so must be launched cooperatively.
    pub synchronises_grid: bool,
}

/// The signs of `grid.sync()` in one function, and the functions in which to look further.
#[derive(Default)]
struct GridSyncSigns<'a> {
    callees: HashSet<&'a str>,
    /// The address of the grid's barrier comes in the `%envreg` registers.
    reads_barrier_address: bool,
    /// Arriving at that barrier is an addition that releases to the whole device.
    arrives: bool,
    /// It traps if the launch gave it no barrier.
    traps: bool,
}

impl Outline {
    pub fn of(ptx: &str) -> Self {
        let mut outline = Self { header: Header::of(ptx), ..Self::default() };
        let (mut kinds, mut defined, mut signs) = (HashMap::new(), HashSet::new(), HashMap::new());
        for item in items(ptx) {
            if item.kind == ItemKind::Alias {
                defined.extend(item.head.get(1).map(|alias| alias.text));
            }
            let Some(name) = item.name() else { continue };
            kinds.insert(name, item.kind);
            if !item.is_definition() {
                continue;
            }
            defined.insert(name);
            outline.offers.extend(item.is_visible().then(|| name.into()));
            match item.kind {
                ItemKind::Variable if item.has(".shared") => outline.add_shared(&item.head),
                ItemKind::Variable => outline.variables.extend(variables(&item)),
                _ => drop(signs.insert(name, outline.read_function(&item, &kinds))),
            }
            outline.kernels.extend(kernel(&item));
        }
        let names = |is_wanted: &dyn Fn(&str, ItemKind) -> bool| {
            kinds
                .iter()
                .filter(|(name, kind)| is_wanted(name, **kind))
                .map(|(name, _)| name.to_string())
                .collect()
        };
        outline.functions = names(&|_, kind| kind != ItemKind::Variable);
        outline.needs = names(&|name, _| !defined.contains(name));
        outline.calls_malloc = outline.needs.contains("malloc");
        outline.calls_free = outline.needs.contains("free");
        outline.uses_heap = HEAP_FUNCTIONS.iter().any(|name| outline.functions.contains(*name));
        outline.asks_about_device = (outline.functions.iter())
            .any(|name| name.contains("DeviceGetAttribute") || name.contains("OccupancyMax"));
        outline.has_function_pointers |= (outline.variables.iter().flat_map(|variable| &variable.points_to))
            .any(|name| kinds.get(name.as_str()) == Some(&ItemKind::Function));
        for kernel in &mut outline.kernels {
            kernel.synchronises_grid = synchronises_grid(&kernel.entry, &signs, outline.header.is_debug);
        }
        outline
    }

    pub fn variable(&self, symbol: &str) -> Option<&VariableOutline> {
        self.variables.iter().find(|variable| variable.symbol == symbol)
    }

    pub fn kernel(&self, entry: &str) -> Option<&KernelOutline> {
        self.kernels.iter().find(|kernel| kernel.entry == entry)
    }

    pub fn constant_bytes(&self) -> u64 {
        let constants = self.variables.iter().filter(|variable| variable.constant);
        constants.map(|variable| variable.bytes).fold(0, u64::saturating_add)
    }

    fn add_shared(&mut self, declaration: &[Lexeme<'_>]) {
        let sizes = declarators(declaration).into_iter().map(|declarator| declarator.bytes);
        self.shared_bytes = sizes.fold(self.shared_bytes, u64::saturating_add);
    }

    /// `kinds` has the names declared so far, which are all that a function can use.
    fn read_function<'a>(&mut self, item: &Item<'a>, kinds: &HashMap<&str, ItemKind>) -> GridSyncSigns<'a> {
        let mut signs = GridSyncSigns::default();
        for statement in item.statements() {
            let guard = match statement {
                [at, not, ..] if at.text == "@" => 2 + usize::from(not.text == "!"),
                _ => 0,
            };
            let Some((operation, operands)) = statement.get(guard..).and_then(<[_]>::split_first) else {
                continue;
            };
            let has = |modifier| operation.text.split('.').any(|part| part == modifier);
            let opcode = operation.text.split('.').next().unwrap_or_default();
            match (opcode, operation.text) {
                (_, ".shared") => self.add_shared(statement),
                (_, ".callprototype" | ".calltargets") => self.has_function_pointers = true,
                ("trap", _) => signs.traps = true,
                ("atom" | "red", _) => {
                    self.has_atomics = true;
                    signs.arrives |= has("add") && has("release") && has("gpu");
                }
                ("mov" | "call", _) => {
                    for operand in operands.iter().filter(|operand| operand.is_name()) {
                        signs.reads_barrier_address |= operand.text.starts_with("%envreg");
                        if !operand.text.starts_with('%')
                            && kinds.get(operand.text) == Some(&ItemKind::Function)
                        {
                            signs.callees.insert(operand.text);
                            self.has_function_pointers |= opcode == "mov";
                        }
                    }
                }
                _ => {}
            }
            self.has_system_scope |= operands.first().is_some_and(|first| first.text != ":") && has("sys");
        }
        signs
    }
}

/// The optimiser drops the barrier's address where nothing waits on it. Under `-G` every `this_grid()` reads it,
/// so a trap is no sign there: it may well be the learner's own.
fn synchronises_grid(entry: &str, signs: &HashMap<&str, GridSyncSigns<'_>>, is_debug: bool) -> bool {
    let (mut pending, mut seen, mut reached) = (vec![entry], HashSet::from([entry]), Vec::new());
    while let Some(name) = pending.pop() {
        if let Some(function) = signs.get(name) {
            pending.extend(function.callees.iter().filter(|callee| seen.insert(callee)));
            reached.push(function);
        }
    }
    reached.iter().any(|function| function.reads_barrier_address)
        && reached.iter().any(|function| function.arrives || (function.traps && !is_debug))
}

fn kernel(item: &Item<'_>) -> Option<KernelOutline> {
    let name = item.name_index().filter(|_| item.kind == ItemKind::Kernel)?;
    let rest = &item.head[name + 1..];
    let (parameters, directives) = match rest {
        [open, inside @ ..] if open.text == "(" => {
            inside.split_at(inside.iter().position(|it| it.text == ")")?)
        }
        _ => (&[][..], rest),
    };
    let block = |directive: &str| {
        let after = &directives[directives.iter().position(|it| it.text == directive)? + 1..];
        let mut sides = after.iter().filter(|it| it.text != ",").map_while(Lexeme::number);
        let mut side = || sides.next().unwrap_or(1);
        Some(Dim3::new(side(), side(), side()))
    };
    let slot = |Declarator { element, bytes, .. }| match element.class {
        _ if bytes != u64::from(element.bytes()) => Slot::Bytes(bytes),
        Class::Float => Slot::Float(bytes),
        Class::Signed | Class::Unsigned => Slot::Integer(bytes),
        _ => Slot::Bytes(bytes),
    };
    Some(KernelOutline {
        entry: item.head[name].text.into(),
        parameters: declarators(parameters).into_iter().map(slot).collect(),
        max_threads: block(".maxntid").map(Dim3::volume),
        required_block: block(".reqntid"),
        synchronises_grid: false,
    })
}

pub(super) fn variables(item: &Item<'_>) -> Vec<VariableOutline> {
    let constant = item.has(".const");
    let variable = |Declarator { name, bytes, initializer, .. }: Declarator<'_, '_>| VariableOutline {
        symbol: name.into(),
        bytes,
        constant,
        has_initializer: !initializer.is_empty(),
        is_visible: item.is_visible(),
        points_to: (initializer.windows(2))
            .filter(|pair| pair[0].is_name() && pair[1].text != "(")
            .map(|pair| pair[0].text.into())
            .collect(),
    };
    declarators(&item.head).into_iter().map(variable).collect()
}

/// One of the names that a declaration lists.
struct Declarator<'l, 'a> {
    name: &'a str,
    element: Type,
    bytes: u64,
    /// From its `=` to the `,` or `;` after it.
    initializer: &'l [Lexeme<'a>],
}

/// Reads `.u32 a, b[2] = {1, 2};`, and parameters, each of which has a type of its own.
fn declarators<'l, 'a>(declaration: &'l [Lexeme<'a>]) -> Vec<Declarator<'l, 'a>> {
    let mut depth = 0;
    let ends_one = |lexeme: &Lexeme<'_>| {
        depth += i64::from(matches!(lexeme.text, "{" | "(")) - i64::from(matches!(lexeme.text, "}" | ")"));
        depth == 0 && lexeme.text == ","
    };
    // An opaque type, such as `.texref`, is a handle of this size.
    let handle = Type::new(Class::Bits, 64);
    let (mut element, mut lanes, mut found) = (handle, 1, Vec::new());
    for part in declaration.split_inclusive(ends_one) {
        let (declared, initializer) =
            part.split_at(part.iter().position(|it| it.text == "=").unwrap_or(part.len()));
        let Some(name) = declared.iter().position(Lexeme::is_name) else { continue };
        if name > 0 {
            let directives = || declared[..name].iter().filter_map(|it| it.text.strip_prefix('.'));
            element = directives().find_map(Type::named).unwrap_or(handle);
            lanes = directives().find_map(|it| it.strip_prefix('v')?.parse().ok()).unwrap_or(1);
        }
        let lengths = &declared[name + 1..];
        let count = match lengths {
            // With no length, an array is as long as its initializer.
            [_, close, ..] if close.text == "]" => initializer
                .split_last()
                .map_or(0, |(_, values)| values.split(|it| it.text == ",").count() as u64),
            _ => lengths.iter().filter_map(Lexeme::number).fold(lanes, u64::saturating_mul),
        };
        let bytes = count.saturating_mul(element.bytes().into());
        found.push(Declarator { name: declared[name].text, element, bytes, initializer });
    }
    found
}
