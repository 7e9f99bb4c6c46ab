//! What a command line asks of a build: its inputs, its goal and its flags.

use std::path::{Path, PathBuf};
use warpbook_toolkit::flags::{Architecture, CommandLine, Scope};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    File(PathBuf),
    /// Text that is in no file. `name` is a bare file name.
    Text {
        name: String,
        text: String,
    },
}

impl Input {
    pub fn path(&self) -> &Path {
        match self {
            Self::File(path) => path,
            Self::Text { name, .. } => Path::new(name),
        }
    }

    pub fn extension(&self) -> &str {
        self.path().extension().and_then(|extension| extension.to_str()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    #[default]
    Program,
    Objects,
    Archive,
    DeviceLink,
    /// Such as PTX, or the version.
    Other,
}

#[derive(Clone, Debug, Default)]
pub struct Invocation {
    pub goal: Goal,
    pub inputs: Vec<Input>,
    /// Files beside the inputs that are text, for them to include.
    pub headers: Vec<(String, String)>,
    pub output: Option<PathBuf>,
    /// The arguments to run the program with, under `-run`.
    pub run: Option<Vec<String>>,
    pub language: Option<String>,
    pub relocatable: Option<bool>,
    pub architectures: Vec<Architecture>,
    /// All of it, as it was given.
    pub line: CommandLine,
}

impl Invocation {
    pub fn parse(words: &[String]) -> Result<Self, String> {
        let line = CommandLine::parse(words)?;
        let goal = line.flags.iter().rev().find_map(|flag| match flag.name {
            "c" | "dc" | "dw" => Some(Goal::Objects),
            "lib" => Some(Goal::Archive),
            "dlink" => Some(Goal::DeviceLink),
            _ => None,
        });
        let is_other = line.flags.iter().any(|flag| flag.scope == Scope::OtherProduct);
        let arguments =
            || line.values("run-args").flat_map(|list| list.split([',', ' '])).map(String::from).collect();
        Ok(Self {
            goal: if is_other { Goal::Other } else { goal.unwrap_or_default() },
            inputs: line.files.iter().map(|file| Input::File(file.into())).collect(),
            headers: Vec::new(),
            output: line.values("o").last().map(PathBuf::from),
            run: line.has(&["run", "run-args"]).then(arguments),
            language: line.values("x").last().map(String::from),
            relocatable: line.relocatable()?,
            architectures: line.architectures()?,
            line,
        })
    }

    pub fn makes_a_program(&self) -> bool {
        self.goal == Goal::Program
    }

    /// Where nvcc would put a file of this name, if `-o` does not name it.
    pub fn in_output_folder(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new(self.line.values("odir").last().unwrap_or_default()).join(name)
    }

    /// The file that `-c` makes of an input, or else the one that `-o` names.
    pub fn output_for(&self, input: &Input) -> PathBuf {
        let name = Path::new(input.path().file_name().unwrap_or_default()).with_extension("o");
        self.output.clone().unwrap_or_else(|| self.in_output_folder(name))
    }

    pub fn is_source(&self, input: &Input) -> bool {
        let is_built = ["o", "a", "so", "obj", "lib"].contains(&input.extension());
        ["cu", "cpp", "cc", "cxx", "c"].contains(&input.extension()) || (self.language.is_some() && !is_built)
    }

    pub fn is_cuda(&self, input: &Input) -> bool {
        self.language.as_deref().unwrap_or(input.extension()) == "cu"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Invocation {
        Invocation::parse(&shlex::split(line).unwrap()).unwrap()
    }

    #[test]
    fn the_goal_is_read() {
        assert_eq!(parse("--version").goal, Goal::Other);
        assert_eq!(parse("-c -ptx a.cu").goal, Goal::Other);
        let parsed = parse("-dc -x cu src/a.cpp -odir out");
        assert_eq!((parsed.goal, parsed.relocatable), (Goal::Objects, Some(true)));
        assert!(parsed.is_cuda(&parsed.inputs[0]));
        assert_eq!(parsed.output_for(&parsed.inputs[0]), Path::new("out/a.o"));
        assert!(Invocation::parse(&["-o".into()]).is_err());
    }
}
