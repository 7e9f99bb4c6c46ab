//! Chooses the one architecture that code is compiled for, from its flags and a compute capability.

use super::{CommandLine, Flag};
use crate::Toolkit;
use std::fmt;

/// Such as `sm_90`, or `sm_90a` with the features that only that one has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Architecture {
    pub number: u32,
    suffix: Option<char>,
}

impl Architecture {
    fn of((major, minor): (u32, u32)) -> Self {
        Self { number: major * 10 + minor, suffix: None }
    }

    fn parse(name: &str) -> Option<Self> {
        let name = ["sm_", "compute_", "lto_"].iter().find_map(|prefix| name.strip_prefix(prefix))?;
        let digits = name.strip_suffix(['a', 'f']).unwrap_or(name);
        Some(Self { number: digits.parse().ok()?, suffix: name[digits.len()..].chars().next() })
    }

    fn runs_on(self, device: Self) -> bool {
        match self.suffix {
            Some('a') => self.number == device.number,
            Some(_) => self.number / 10 == device.number / 10 && self.number <= device.number,
            None => self.number <= device.number,
        }
    }

    /// Such as `compute_90`.
    pub fn virtual_name(self) -> String {
        self.to_string().replace("sm_", "compute_")
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.number, String::from_iter(self.suffix))
    }
}

impl CommandLine {
    /// Those of the last `-arch` and of every `-gencode`, or else those of `-code`. `native` and `all` name none.
    pub fn architectures(&self) -> Result<Vec<Architecture>, String> {
        let named = |name| self.flags.iter().filter(move |flag| flag.name == name);
        let mut flags: Vec<_> = named("arch").next_back().into_iter().chain(named("gencode")).collect();
        if flags.is_empty() {
            flags.extend(named("code"));
        }
        let mut asked = Vec::new();
        for flag in flags {
            asked.extend(architectures_in(flag).map_err(|how| format!("`{}`: {how}", flag.typed))?);
        }
        asked.sort();
        asked.dedup();
        Ok(asked)
    }
}

fn architectures_in(flag: &Flag) -> Result<Vec<Architecture>, &'static str> {
    let parts = flag.value().split(',').map(|part| part.trim_matches(['"', '\\', '[', ']', ' ']));
    let names: Vec<_> = match flag.name {
        "gencode" => {
            let name = parts.filter_map(|part| part.strip_prefix("arch=")).next();
            vec![name.ok_or("write it as `arch=compute_80,code=sm_80`")?]
        }
        _ => parts.filter(|name| !["native", "all", "all-major"].contains(name)).collect(),
    };
    names
        .into_iter()
        .map(|name| Architecture::parse(name).ok_or("write the architecture as in `sm_80`"))
        .collect()
}

/// Why the flags were not followed as they stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// It is older than any that the toolkit has.
    Dropped(Architecture),
    /// The toolkit has never heard of it.
    Unknown(Architecture),
    /// The device, which is the second, cannot run it.
    TooNew(Architecture, Architecture),
    /// Several were asked for, and one is built.
    Several,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub architecture: Architecture,
    pub replacement: Option<Replacement>,
}

impl Toolkit {
    /// The newest of `asked` that the device runs, or else the device's own. Unless the code `must_run` there, one
    /// that it cannot run comes before the device's own: the code may be compiled only to be read.
    pub fn choose_architecture(
        &self,
        asked: &[Architecture],
        capability: (u32, u32),
        must_run: bool,
    ) -> Choice {
        let known: Vec<_> = self.architectures().iter().copied().map(Architecture::of).collect();
        let (oldest, device) = (known[0], Architecture::of(capability));
        let own = known.iter().copied().rfind(|it| it.runs_on(device)).unwrap_or(oldest);
        let (usable, unusable): (Vec<Architecture>, Vec<_>) = asked.iter().partition(|it| {
            let first_with_suffix = it.suffix.map_or(0, |suffix| if suffix == 'a' { 90 } else { 100 });
            it.number >= first_with_suffix && known.iter().any(|known| known.number == it.number)
        });
        let best = usable.iter().rfind(|it| it.runs_on(device)).or(usable.first().filter(|_| !must_run));
        let replacement = match (unusable.first(), best, usable.first()) {
            (Some(&old), ..) if old < oldest => Some(Replacement::Dropped(old)),
            (Some(&unknown), ..) => Some(Replacement::Unknown(unknown)),
            (None, None, Some(&newer)) => Some(Replacement::TooNew(newer, device)),
            _ => (asked.len() > 1).then_some(Replacement::Several),
        };
        Choice { architecture: *best.unwrap_or(&own), replacement }
    }

    /// Why an architecture cannot be had, as a sentence with no full stop.
    pub fn explain_replacement(&self, replacement: Replacement) -> String {
        let (major, minor) = self.version();
        let known: Vec<_> = self.architectures().iter().map(|it| Architecture::of(*it).to_string()).collect();
        match replacement {
            Replacement::Dropped(old) => {
                format!("CUDA {major}.{minor} has dropped {old}, and starts at {}", known[0])
            }
            Replacement::Unknown(name) => {
                format!("CUDA {major}.{minor} has no {name}. It has {}", known.join(", "))
            }
            Replacement::TooNew(newer, device) => {
                format!("Code for {newer} does not run on this device, which is {device}")
            }
            Replacement::Several => {
                "The flags name several architectures, and warpbook builds for one".into()
            }
        }
    }

    /// What to tell the learner about a choice, if it is not just what the flags asked for.
    pub fn architecture_note(&self, choice: Choice) -> Option<String> {
        Some(format!(
            "{}. The code is built for {} instead. With no `-arch`, it is built for the device in use.",
            self.explain_replacement(choice.replacement?),
            choice.architecture
        ))
    }
}
