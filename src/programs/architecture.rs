//! Chooses what a program is compiled for, from its flags and its device.

use super::arguments::Flag;
use serde::{Deserialize, Serialize};
use warpbook_model::device::Properties;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub is_simulator: bool,
    pub capability: (u32, u32),
}

impl Target {
    pub const SIMULATOR: Self = Self { is_simulator: true, capability: (9, 0) };

    pub fn of(properties: &Properties) -> Self {
        Self { is_simulator: properties.is_simulator, capability: properties.compute_capability }
    }
}

pub struct Choice {
    pub words: Vec<String>,
    /// Why the flags were not followed.
    pub note: Option<String>,
}

/// The architectures that a flag names, such as (90, "90a").
fn named(flag: &Flag) -> Vec<(u32, String)> {
    let words = flag.value.as_deref().unwrap_or_default().split(|c: char| !c.is_alphanumeric() && c != '_');
    let names = words.filter_map(|word| word.strip_prefix("sm_").or_else(|| word.strip_prefix("compute_")));
    names.filter_map(|name| Some((name.trim_end_matches(['a', 'f']).parse().ok()?, name.into()))).collect()
}

/// `known` is what the toolkit of this `version` compiles for, oldest first.
pub fn choose(flags: &[Flag], target: Target, version: (u32, u32), known: &[(u32, u32)]) -> Choice {
    let number = |(major, minor): (u32, u32)| major * 10 + minor;
    let (device, oldest) = (number(target.capability), known.first().copied().map_or(0, number));
    let own = known.iter().copied().map(number).rfind(|&it| it <= device).unwrap_or(oldest);
    let asked: Vec<_> = flags.iter().flat_map(named).collect();
    let best = asked.iter().filter(|(it, _)| (oldest..=device).contains(it)).max();
    let chosen = best.map_or(own.to_string(), |(_, name)| name.clone());
    let note = match (asked.iter().find(|(it, _)| *it < oldest), asked.first()) {
        (Some((_, dropped)), _) => Some(format!(
            "CUDA {}.{} has dropped sm_{dropped}, and starts at sm_{oldest}. The program is built for sm_{chosen} \
             instead. With no `-arch`, it is built for the device in use.",
            version.0, version.1
        )),
        (None, Some((_, newer))) if best.is_none() => Some(format!(
            "Code for sm_{newer} does not run on this device, which is sm_{device}. The program is built for \
             sm_{chosen} instead."
        )),
        _ => None,
    };
    let is_vague =
        |flag: &Flag| ["native", "all", "all-major"].contains(&flag.value.as_deref().unwrap_or_default());
    // nvcc is the one to say what is wrong with a name that is misspelt.
    let is_malformed = flags.iter().any(|flag| named(flag).is_empty() && !is_vague(flag));
    let words = match is_malformed {
        true => flags.iter().flat_map(Flag::words).collect(),
        false => vec![format!("-arch=sm_{chosen}")],
    };
    Choice { words, note }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::programs::Invocation;

    fn chosen(line: &str) -> (String, Option<String>) {
        let flags = Invocation::parse(&shlex::split(line).unwrap()).unwrap().architectures;
        let choice = choose(&flags, Target::SIMULATOR, (13, 0), &[(7, 5), (8, 0), (9, 0), (10, 0)]);
        (choice.words.join(" "), choice.note)
    }

    #[test]
    fn the_newest_that_the_device_runs_is_taken() {
        assert_eq!(chosen(""), ("-arch=sm_90".into(), None));
        assert_eq!(chosen("-arch=native"), ("-arch=sm_90".into(), None));
        assert_eq!(chosen("-arch=compute_75 -code=sm_75"), ("-arch=sm_75".into(), None));
        assert_eq!(
            chosen("-gencode arch=compute_80,code=sm_80 -gencode arch=compute_100,code=sm_100").0,
            "-arch=sm_80"
        );
        assert_eq!(chosen("-arch=sm75").0, "-arch sm75");
    }

    #[test]
    fn what_cannot_be_followed_is_explained() {
        let notes = ["-arch=sm_35", "-arch sm_100"].map(|line| chosen(line).1.unwrap());
        insta::assert_snapshot!(notes.join("\n"));
    }
}
