//! Chooses the declarations and headers that a unit needs.
//!
//! Those are what its roots name, directly or not, and what the compiler may use with no name in sight: operators,
//! members, specializations, and the functions that a header's code finds by the types of its arguments.

use super::headers::{self, Cost};
use super::{Definition, Store};
use crate::flags::Flags;
use crate::includes::included_files;
use crate::syntax::directives::Include;
use crate::syntax::entities::{Entity, Role};
use crate::syntax::lexer;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

/// What is added to the lean slice. Each is set only after a unit without it has failed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Widening {
    /// Every operator and `using namespace`.
    pub implicit: bool,
    /// Every library that was included.
    pub libraries: bool,
    /// nvcc, and with it the host's headers.
    pub nvcc: bool,
    pub relocatable: bool,
    /// C++17, in place of the older standard that the flags ask for.
    pub newer_dialect: bool,
    /// The orders of declarations to leave out.
    pub without: Vec<u64>,
}

/// What a further widening would add.
#[derive(Default)]
pub(crate) struct Omitted {
    pub using_namespace: bool,
    pub operators: bool,
    pub libraries: bool,
    pub host_standard: bool,
    pub host_other: bool,
}

pub(crate) struct Slice<'a> {
    /// In the order of their definition.
    pub members: Vec<&'a Definition>,
    /// The orders of the members that are there only because a header may use them.
    pub guessed: Vec<u64>,
    pub includes: Vec<Arc<Include>>,
    /// Headers that names call for, though no block included them.
    pub implied: BTreeSet<&'static str>,
    pub flags: Flags,
    pub needs_nvcc: bool,
    pub is_heavy: bool,
    pub omitted: Omitted,
}

pub(crate) struct Request<'a> {
    pub store: &'a Store,
    /// The orders of the declarations to start from. The first one's flags apply.
    pub roots: Vec<u64>,
    /// The block whose includes are all wanted, mentioned or not.
    pub block: u64,
    /// Set while that block is being defined.
    pub new_flags: Option<&'a Flags>,
}

struct Gathering<'a> {
    store: &'a Store,
    by_name: HashMap<&'a str, Vec<&'a Definition>>,
    without: &'a [u64],
    members: BTreeMap<u64, &'a Definition>,
    words: BTreeSet<Arc<str>>,
    /// What templates call, since that may be declared after them.
    late_calls: BTreeSet<&'a str>,
    /// The words in the learner's own headers.
    header_words: BTreeSet<String>,
}

impl<'a> Gathering<'a> {
    fn add(&mut self, start: &'a Definition) {
        let mut pending = vec![start];
        while let Some(next) = pending.pop() {
            if self.without.contains(&next.order) || self.members.insert(next.order, next).is_some() {
                continue;
            }
            let names = &next.declaration.mentions.names;
            self.words.extend(names.keys().cloned());
            if next.declaration.mentions.has("template") {
                let calls = names.iter().filter(|(_, mention)| mention.is_called && !mention.is_declared);
                self.late_calls.extend(calls.map(|(name, _)| &**name));
            }
            let own = next
                .entities()
                .filter(|entity| entity.role != Role::Kernel)
                .map(|entity| entity.name.as_str());
            let needed = next.needs.iter().map(|need| need.name.as_str()).chain(own);
            pending.extend(needed.filter_map(|name| self.by_name.get(name)).flatten());
        }
    }

    /// Adds what `is_wanted`, until that brings no more.
    fn add_all(&mut self, is_wanted: &dyn Fn(&Self, &Definition, &Entity) -> bool) {
        loop {
            let before = self.members.len();
            for (definition, entity) in self.store.entities() {
                if !self.members.contains_key(&definition.order) && is_wanted(self, definition, entity) {
                    self.add(definition);
                }
            }
            if self.members.len() == before {
                break;
            }
        }
    }

    fn read_headers(&mut self, flags: &Flags) {
        let mut flags = flags.clone();
        self.members.values().for_each(|member| flags.borrow_from(&member.flags));
        let includes = self.members.values().flat_map(|member| member.declaration.includes.iter());
        let lines: BTreeSet<_> =
            includes.map(|include| format!("#include \"{}\"\n", include.header)).collect();
        for (_, bytes) in included_files(&String::from_iter(lines), &flags.include_folders) {
            let text = String::from_utf8_lossy(&bytes);
            self.header_words
                .extend(text.split(|c: char| !c.is_alphanumeric() && c != '_').map(String::from));
        }
    }

    /// Whether the word names a type of the learner's that the slice has, or an alias of one.
    fn has_type(&self, word: &str) -> bool {
        let mut types =
            self.store.entities().filter(|(_, it)| it.role == Role::Type && it.simple_name() == word);
        types.any(|(definition, _)| {
            let mentions = &definition.declaration.mentions;
            let is_alias = (mentions.has("using") || mentions.has("typedef")) && !mentions.has("struct");
            let is_member_type = |name: &Arc<str>| {
                let is_it = |entity: &Entity| entity.role == Role::Type && entity.simple_name() == &**name;
                self.members.values().any(|member| member.entities().any(is_it))
            };
            self.members.contains_key(&definition.order)
                || is_alias && mentions.names.keys().any(is_member_type)
        })
    }

    /// Whether code that is in a header, and so is not read here, may use the entity.
    fn header_may_use(&self, definition: &Definition, entity: &Entity) -> bool {
        let has_library = || self.words.iter().any(|word| headers::is_library(word));
        let mut names = definition.declaration.mentions.names.keys();
        match entity.role {
            Role::Function if definition.declaration.mentions.has("__device__") => {
                self.header_words.contains(entity.simple_name())
                    || has_library()
                        && entity.parameters.iter().flatten().any(|word| self.has_type(&word.text))
            }
            Role::DeviceVariable => self.header_words.contains(entity.simple_name()),
            Role::Specialization | Role::Member => {
                entity.owners.iter().any(|owner| self.header_words.contains(owner))
                    || entity.role == Role::Specialization
                        && !entity.owners.iter().any(|owner| self.by_name.contains_key(owner.as_str()))
                        && has_library()
                        && names.any(|name| self.has_type(name))
            }
            _ => false,
        }
    }

    fn wants(&self, definition: &Definition, entity: &Entity, widening: &Widening) -> bool {
        let precedes_a_member = self.members.keys().next_back().is_some_and(|last| definition.since < *last);
        match entity.role {
            Role::Function => self.late_calls.contains(entity.simple_name()),
            Role::Member | Role::Specialization => {
                entity.owners.iter().any(|owner| self.words.contains(owner.as_str()))
            }
            // `make_float3` is a mention of `float3`.
            Role::Operator => {
                let is_used = |owner: &String| {
                    self.words.iter().any(|word| word.trim_start_matches("make_") == owner)
                        || self.has_type(owner)
                };
                widening.implicit || entity.owners.is_empty() || entity.owners.iter().any(is_used)
            }
            Role::UsingNamespace => {
                let is_light =
                    entity.owners.iter().all(|target| target == "std" || self.store.is_namespace(target));
                let is_beside = || self.members.values().any(|member| member.block == definition.block);
                precedes_a_member && (widening.implicit || is_light || is_beside())
            }
            Role::Unknown => precedes_a_member,
            _ => false,
        }
    }
}

impl<'a> Request<'a> {
    pub fn slice(&self, widening: &'a Widening, flags: &Flags, toolkit_folders: &[PathBuf]) -> Slice<'a> {
        let store = self.store;
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        store.entities().for_each(|(definition, entity)| {
            by_name.entry(entity.name.as_str()).or_default().push(definition)
        });
        let (members, words, late_calls, header_words) = Default::default();
        let mut gathering = Gathering {
            store,
            by_name,
            without: &widening.without,
            members,
            words,
            late_calls,
            header_words,
        };
        let find = |order: &u64| store.definitions.iter().find(|definition| definition.order == *order);
        self.roots.iter().filter_map(find).for_each(|root| gathering.add(root));
        for (name, directive) in &flags.macros {
            if gathering.words.contains(name.as_str()) {
                let body = lexer::tokens(directive).into_iter().skip(3);
                let named: Vec<_> =
                    body.filter_map(|word| gathering.by_name.get(&*word.text)).flatten().copied().collect();
                named.into_iter().for_each(|definition| gathering.add(definition));
            }
        }
        gathering.add_all(&|gathering, definition, entity| gathering.wants(definition, entity, widening));
        let certain: BTreeSet<u64> = gathering.members.keys().copied().collect();
        gathering.read_headers(flags);
        gathering.add_all(&|gathering, definition, entity| {
            gathering.header_may_use(definition, entity) || gathering.wants(definition, entity, widening)
        });
        let own = self.new_flags.or_else(|| self.roots.first().and_then(find).map(|root| &*root.flags));
        let mut flags = own.map_or(flags.clone(), |own| flags.under(own));
        gathering.members.values().for_each(|member| flags.borrow_from(&member.flags));
        if widening.newer_dialect {
            flags.for_both.remove("std");
        }
        let is_left_out = |role| {
            store
                .definitions
                .iter()
                .any(|other| other.has(role) && !gathering.members.contains_key(&other.order))
        };
        let mut slice = Slice {
            members: gathering.members.values().copied().collect(),
            guessed: gathering.members.keys().copied().filter(|order| !certain.contains(order)).collect(),
            includes: Vec::new(),
            implied: BTreeSet::new(),
            needs_nvcc: widening.nvcc || !flags.for_nvcc.is_empty(),
            flags,
            is_heavy: false,
            omitted: Omitted {
                using_namespace: is_left_out(Role::UsingNamespace),
                operators: is_left_out(Role::Operator),
                ..Omitted::default()
            },
        };
        self.choose_headers(&mut slice, &gathering, widening, toolkit_folders);
        if slice.flags.relocatable.is_none() && (widening.relocatable || slice.uses_device_runtime()) {
            slice.flags.relocatable = Some(true);
        }
        slice
    }

    fn choose_headers(
        &self,
        slice: &mut Slice<'_>,
        gathering: &Gathering<'_>,
        widening: &Widening,
        toolkit_folders: &[PathBuf],
    ) {
        let folders = [&slice.flags.include_folders[..], toolkit_folders].concat();
        let newest = self.new_flags.map(|_| &self.store.environment.includes);
        let lists = slice.members.iter().map(|member| &member.declaration.includes).chain(newest);
        let mut candidates: Vec<_> = lists.flat_map(|list| list.iter()).collect();
        candidates.sort_by_key(|include| (include.order, std::cmp::Reverse(include.block)));
        candidates.dedup_by_key(|include| include.id);
        let is_taken = |include: &Include| include.guard.as_ref().is_none_or(|guard| guard.seems_taken);
        for include in candidates {
            let is_own = include.block == self.block;
            let cost = headers::cost(&include.header, &folders);
            let (is_wanted, omitted) = match cost {
                Cost::Light => (true, &mut false),
                Cost::Heavy(library) => {
                    let is_named = || gathering.words.iter().any(|word| library.is_named_by(word));
                    (is_own || widening.libraries || is_named(), &mut slice.omitted.libraries)
                }
                Cost::HostStandard => (widening.nvcc, &mut slice.omitted.host_standard),
                Cost::Unknown => {
                    (widening.nvcc || (is_own && self.new_flags.is_some()), &mut slice.omitted.host_other)
                }
            };
            *omitted |= !is_wanted;
            if is_wanted {
                slice.is_heavy |= matches!(cost, Cost::Heavy(_)) && !include.header.starts_with("cuda_");
                slice.needs_nvcc |= is_taken(include) && headers::needs_nvcc(&include.header);
                slice.includes.push(include.clone());
            }
        }
        let macros = slice.members.iter().flat_map(|member| &member.declaration.macros);
        let defined: BTreeSet<_> =
            macros.map(|used| &*used.name).chain(slice.flags.macros.keys().map(String::as_str)).collect();
        let is_declared = |word: &str| defined.contains(word) || gathering.by_name.contains_key(word);
        let implied = gathering
            .words
            .iter()
            .filter_map(|word| headers::implied_by(word).filter(|_| !is_declared(word)));
        slice.implied = implied.collect();
    }
}

impl Slice<'_> {
    /// Whether device code launches kernels or calls the runtime, itself or through cub.
    fn uses_device_runtime(&self) -> bool {
        let device_code = self.members.iter().map(|member| &member.declaration.mentions);
        device_code.filter(|code| code.has("__global__") || code.has("__device__")).any(|code| {
            let has_cub = self.includes.iter().any(|include| include.header.starts_with("cub/"));
            let follows = |name: &str, start| {
                name.strip_prefix(start).is_some_and(|rest: &str| rest.starts_with(char::is_uppercase))
            };
            let is_runtime = |name: &str, is_called| {
                (is_called && follows(name, "cuda")) || (has_cub && follows(name, "Device"))
            };
            code.launches || code.names.iter().any(|(name, mention)| is_runtime(name, mention.is_called))
        })
    }
}
