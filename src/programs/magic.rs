//! The lines of nvcc4jupyter, the plugin that Colab courses use.

use warpbook_debugger::TraceRequest;

/// The group whose files are part of every program.
pub const SHARED_GROUP: &str = "shared";
const PLUGINS: [&str; 2] = ["nvcc4jupyter", "nvcc_plugin"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// For nvcc.
    pub flags: Vec<String>,
    pub is_timed: bool,
    pub is_profiled: bool,
    pub trace: Option<TraceRequest>,
    pub name: Option<String>,
    pub group: Option<String>,
}

impl Options {
    /// Any word that is not one of the plugin's options is a flag for nvcc. `-g` is a group only if `has_group`.
    pub fn parse(words: &[String], has_group: bool) -> Result<Self, String> {
        let (mut options, mut words) = (Self::default(), words.iter());
        let (mut kernel, mut block) = (None, None);
        while let Some(word) = words.next() {
            let (name, attached) =
                word.split_once('=').map_or((&**word, None), |(name, value)| (name, Some(value)));
            let mut value = || {
                attached
                    .map(String::from)
                    .or_else(|| words.next().cloned())
                    .ok_or(format!("`{word}` needs a value"))
            };
            match name {
                "-c" | "--compiler-args" => {
                    options.flags.extend(
                        shlex::split(&value()?)
                            .ok_or("a quote in the compiler's arguments is never closed")?,
                    );
                }
                "-t" | "--timeit" => options.is_timed = true,
                "-p" | "--profile" | "--inspect" => options.is_profiled = true,
                "--trace" => kernel = Some(value()?),
                "--trace-block" => block = Some(TraceRequest::parse_block(&value()?)?),
                "-a" | "--profiler-args" | "--profiler" => drop(value()?),
                "-l" => match value()? {
                    profiler if ["ncu", "nsys"].contains(&&*profiler) => {}
                    library => options.flags.push(format!("-l{library}")),
                },
                "-n" | "--name" if has_group => options.name = Some(value()?),
                "-g" | "--group" if has_group => options.group = Some(value()?),
                _ => options.flags.push(word.clone()),
            }
        }
        if kernel.is_none() && block.is_some() {
            return Err("`--trace-block` needs `--trace KERNEL`".into());
        }
        Ok(Self { trace: kernel.map(|kernel| TraceRequest { kernel, block }), ..options })
    }
}

/// Whether the line does nothing but install or load the plugin.
pub fn is_set_up(line: &str) -> bool {
    let words: Vec<_> = line.trim_start_matches(['!', '%']).split_whitespace().collect();
    let rest = match &words[..] {
        ["load_ext" | "reload_ext", rest @ ..] => rest,
        ["pip" | "pip3", rest @ ..] | ["python" | "python3", "-m", "pip", rest @ ..]
            if rest.contains(&"install") =>
        {
            rest
        }
        _ => return false,
    };
    let is_named = |word: &&&str| {
        !word.starts_with(['-', '>']) && !["install", "/dev/null", "2>&1", "&>"].contains(word)
    };
    let named: Vec<_> = rest.iter().take_while(|word| !word.starts_with('#')).filter(is_named).collect();
    !named.is_empty() && named.iter().all(|word| PLUGINS.iter().any(|plugin| word.contains(plugin)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plugins_options_and_bare_flags_mix() {
        let words = shlex::split(r#"-g -c "-O2 -DA=1" --timeit -l nsys -lm --compiler-args=-G"#).unwrap();
        let options = Options::parse(&words, false).unwrap();
        assert_eq!(options.flags, ["-g", "-O2", "-DA=1", "-lm", "-G"]);
        assert!(options.is_timed);
    }

    #[test]
    fn only_the_plugins_own_set_up_is_skipped() {
        for line in [
            "%load_ext nvcc_plugin",
            "!pip -q install git+https://example.com/nvcc4jupyter.git",
            "%pip install nvcc4jupyter",
        ] {
            assert!(is_set_up(line), "{line}");
        }
        for line in [
            "%load_ext autoreload",
            "!pip install numpy nvcc4jupyter",
            "!pip install nvcc4jupyter && ls",
            "!pip",
        ] {
            assert!(!is_set_up(line), "{line}");
        }
    }
}
