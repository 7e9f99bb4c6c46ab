//! What flags mean for device code that has no `main`.

use crate::syntax::macros::Macro;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use warpbook_model::{Failure, Mistake};
use warpbook_toolkit::Toolkit;
use warpbook_toolkit::flags::{self, Architecture, CommandLine, Flag, Replacement, Scope};

const STANDARDS: [&str; 5] = ["c++03", "c++11", "c++14", "c++17", "c++20"];
/// The options of ptxas that only make it say more, and its default level of optimisation.
const PTXAS_REPORTS: [&str; 9] = [
    "v",
    "verbose",
    "warn-spills",
    "warn-on-spills",
    "warn-lmem-usage",
    "warn-on-local-memory-usage",
    "warn-double-usage",
    "warn-on-double-precision-use",
    "O3",
];
/// An architecture before this one is refused, and not replaced. The lessons show that error, as nvcc gives it.
const OLDEST_REPLACED: u32 = 30;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Flags {
    /// The directive that each `-D` or `-U` stands for, by the macro's name.
    pub macros: BTreeMap<String, String>,
    pub include_folders: Vec<PathBuf>,
    pub architectures: Vec<Architecture>,
    pub relocatable: Option<bool>,
    pub debug: bool,
    pub max_registers: Option<u32>,
    /// The options of a run of ptxas whose report is shown.
    pub ptxas: BTreeSet<String>,
    /// Flags that both compilers take, by their names.
    pub for_both: BTreeMap<&'static str, Option<String>>,
    /// The words of flags that NVRTC lacks.
    pub for_nvcc: Vec<String>,
}

impl Flags {
    pub fn parse(words: &[String], toolkit: &Toolkit) -> Result<Self, Failure> {
        let flags = Self::read(words).map_err(Failure::invalid_value)?;
        if let [only] = flags.architectures[..]
            && only.number < OLDEST_REPLACED
        {
            let dropped = toolkit.explain_replacement(Replacement::Dropped(only));
            let message = format!("{dropped}. Leave the flag out to compile for the device in use");
            return Err(Failure::invalid_value(message).caused_by(Mistake::DroppedArchitecture));
        }
        Ok(flags)
    }

    fn read(words: &[String]) -> Result<Self, String> {
        let line = CommandLine::parse(words)?;
        let (architectures, relocatable) = (line.architectures()?, line.relocatable()?);
        let mut flags = Self { architectures, relocatable, ..Self::default() };
        for flag in &line.flags {
            refuse_if_unknown(flag)?;
            flags.apply(flag).map_err(|reason| format!("`{}`: {reason}", flag.typed))?;
        }
        if let Some(word) = line.files.first() {
            return Err(format!("`{word}` is not a flag: flags start with a plain `-`"));
        }
        Ok(flags)
    }

    fn apply(&mut self, flag: &Flag) -> Result<(), String> {
        let value = flag.value();
        let one_of = |choices: &[&str]| match choices.contains(&value) {
            true => Ok(Some(value.to_owned())),
            false => Err(format!("its value must be one of {}", choices.join(", "))),
        };
        match (flag.name, flag.scope) {
            ("D" | "U", _) => self.add_macro(flag)?,
            ("I" | "isystem", _) => {
                self.include_folders.push(std::path::absolute(value).map_err(|e| e.to_string())?)
            }
            ("G", _) => self.debug = true,
            ("maxrregcount", _) => {
                let count = value.parse().ok().filter(|count| (1..=255).contains(count));
                self.max_registers = Some(count.ok_or("its value must be a number from 1 to 255")?);
            }
            ("res-usage", _) => drop(self.ptxas.insert("-v".into())),
            ("Xptxas", _) => self.add_ptxas_options(value)?,
            ("std", _) => drop(self.for_both.insert(flag.name, one_of(&STANDARDS)?)),
            ("diag-error" | "diag-suppress" | "diag-warn", _) => {
                value
                    .parse::<u16>()
                    .map_err(|_| "its value must be the numbers of warnings, as in 177,550")?;
                let numbers = self.for_both.entry(flag.name).or_default();
                *numbers = Some(numbers.take().map_or(value.into(), |earlier| format!("{earlier},{value}")));
            }
            (name, Scope::Device) if flag.value.is_none() => drop(self.for_both.insert(name, None)),
            (name, Scope::Device) => drop(self.for_both.insert(name, one_of(&["true", "false"])?)),
            // nvcc hands its arguments to a shell.
            (_, Scope::DeviceByNvcc)
                if !value.chars().all(|c| c.is_ascii_alphanumeric() || "-_=".contains(c)) =>
            {
                return Err("its value can have only letters, digits, `-`, `_` and `=`".into());
            }
            (_, Scope::DeviceByNvcc) => self.for_nvcc.extend(flag.words()),
            (_, Scope::Interpreted | Scope::Host) => {}
            (_, Scope::Build | Scope::OtherProduct | Scope::Unknown) => {
                return Err("only a whole program can take it, on its `%%cuda` line or in `!nvcc`".into());
            }
        }
        Ok(())
    }

    fn add_macro(&mut self, flag: &Flag) -> Result<(), &'static str> {
        let value = flag.value();
        let (head, body) = value.split_once('=').unwrap_or((value, "1"));
        let directive =
            if flag.name == "D" { format!("#define {head} {body}") } else { format!("#undef {head}") };
        let is_one_line = !value.contains(['\n', '\0']) && !value.ends_with('\\') && !value.contains("/*");
        let parsed =
            Macro::from_flag(&directive).filter(|it| is_one_line && head.split('(').next() == Some(&it.name));
        self.macros
            .insert(parsed.ok_or("write it as `-DNAME` or `-DNAME=value`")?.name.to_string(), directive);
        Ok(())
    }

    fn add_ptxas_options(&mut self, list: &str) -> Result<(), String> {
        for option in list.split([',', ' ']).filter(|option| !option.is_empty()) {
            if !PTXAS_REPORTS.contains(&option.trim_start_matches('-')) {
                return Err(format!(
                    "code with no `main` is assembled by the driver, so `{option}` cannot reach ptxas. `-Xptxas -v` \
                     shows its report, and `-maxrregcount=N` limits registers"
                ));
            }
            self.ptxas.insert(option.into());
        }
        Ok(())
    }

    /// Takes from the flags of a declaration in the same unit what it needs to compile at all.
    pub fn borrow_from(&mut self, other: &Self) {
        for folder in &other.include_folders {
            if !self.include_folders.contains(folder) {
                self.include_folders.push(folder.clone());
            }
        }
        if let Some(standard) = other.for_both.get("std") {
            self.for_both.entry("std").or_insert_with(|| standard.clone());
        }
        if self.architectures.is_empty() {
            self.architectures.clone_from(&other.architectures);
        }
        self.relocatable = self.relocatable.or(other.relocatable.filter(|is_on| *is_on));
    }

    /// These flags with a block's own on top, less its macros, which go with its text.
    pub fn under(&self, own: &Self) -> Self {
        Self {
            macros: self.macros.clone(),
            include_folders: [&own.include_folders[..], &self.include_folders].concat(),
            architectures: if own.architectures.is_empty() { self } else { own }.architectures.clone(),
            relocatable: own.relocatable.or(self.relocatable),
            debug: own.debug || self.debug,
            max_registers: own.max_registers.or(self.max_registers),
            ptxas: &self.ptxas | &own.ptxas,
            for_both: self.for_both.clone().into_iter().chain(own.for_both.clone()).collect(),
            for_nvcc: [&self.for_nvcc[..], &own.for_nvcc].concat(),
        }
    }

    /// The arguments for the compiler. None holds text that a shell would act on.
    pub fn arguments(&self, architecture: Architecture, debug: bool) -> Vec<String> {
        let mut for_both = self.for_both.clone();
        for_both.entry("std").or_insert(Some("c++17".into()));
        let spell = |(name, value): (_, Option<_>)| {
            value.map_or(format!("-{name}"), |value| format!("-{name}={value}"))
        };
        let mut arguments: Vec<_> = for_both.into_iter().map(spell).chain(self.for_nvcc.clone()).collect();
        arguments.push(if debug || self.debug { "-G" } else { "-lineinfo" }.into());
        arguments.push(format!("-arch={}", architecture.virtual_name()));
        arguments.extend((self.relocatable == Some(true)).then(|| "-rdc=true".into()));
        // The other macros are written into the unit. `assert` is defined before its first line.
        let no_asserts = self.macros.get("NDEBUG").is_some_and(|directive| directive.starts_with("#define"));
        arguments.extend(no_asserts.then(|| "-DNDEBUG".into()));
        arguments
    }
}

fn refuse_if_unknown(flag: &Flag) -> Result<(), String> {
    let name = flag.typed.trim_start_matches('-').split('=').next().unwrap_or_default();
    let nearest = || crate::lookup::nearest(name, flags::names());
    // Any word that starts with `-l` names a library, unless it is a slip for `-lineinfo`.
    if flag.scope != Scope::Unknown && (flag.name != "l" || nearest() != Some("lineinfo")) {
        return Ok(());
    }
    let hint = nearest().map_or(String::new(), |nearest| format!(". Did you mean `-{nearest}`?"));
    Err(format!("`{}` is not a flag that a cell can take{hint}", flag.typed))
}
