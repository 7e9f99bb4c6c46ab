//! This program as the `nvcc` that a notebook's shell commands find, and as the tools that courses run programs under.

use super::errors;
use super::invocation::Goal;
use super::server::Surroundings;
use super::{Invocation, ProgramBuilder, Target};
use crate::explain::{Report, Sources, without_colours};
use anyhow::{Context, Result, bail};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use warpbook_toolkit::flags::{Flag, Replacement};
use warpbook_toolkit::{ToolError, Toolkit};

/// Tools that run a program, and what to say where they are missing or have no GPU to watch.
pub const LAUNCHERS: [(&str, &str); 5] = [
    ("nvprof", "CUDA 13 has no `nvprof`. warpbook profiles the program itself."),
    ("ncu", "Nsight Compute is not used here. warpbook profiles the program itself."),
    ("nsys", "Nsight Systems is not used here. warpbook profiles the program itself."),
    (
        "cuda-memcheck",
        "CUDA 13 has no `cuda-memcheck`. warpbook checks the program itself, as `:check` says.",
    ),
    (
        "compute-sanitizer",
        "`compute-sanitizer` is not used here. warpbook checks the program itself, as `:check` says.",
    ),
];

const PROFILERS: [&str; 3] = ["nvprof", "ncu", "nsys"];

/// The inputs with which CMake finds out about a compiler, from the steps that it prints.
pub fn is_cmake_probe(file: &Path) -> bool {
    file.file_stem().is_some_and(|name| name == "CMakeCUDACompilerId" || name == "__cmake_determine_cuda")
}

pub fn launch(tool: &str, note: &str, words: &[String]) -> Result<ExitCode> {
    eprintln!("{note}");
    let program = words.iter().position(|word| Path::new(word).is_file());
    let program = program.context("none of its arguments is a program here. Build it first")?;
    execute(Path::new(&words[program]), &words[program + 1..], PROFILERS.contains(&tool))
}

fn execute(program: &Path, arguments: &[String], is_profiled: bool) -> Result<ExitCode> {
    let profiled = is_profiled.then_some((warpbook_api::PROFILED_VARIABLE, "1"));
    Err(Command::new(Path::new(".").join(program)).args(arguments).envs(profiled).exec())
        .with_context(|| format!("{} cannot be run", program.display()))
}

/// Leaves what does not run, such as PTX or a cubin, to the real nvcc.
fn hand_to_nvcc(builder: &ProgramBuilder<'_>, invocation: &Invocation) -> Result<ExitCode> {
    let (mut nvcc, choice, line) =
        (builder.toolkit.command("nvcc")?, builder.architecture(invocation), &invocation.line);
    // To hold several architectures is what a fatbin is for.
    let keeps_own = line.has(&["fatbin"]) && choice.replacement == Some(Replacement::Several);
    // The simulator can load a fatbin only if that has plain PTX.
    if line.has(&["fatbin"]) && builder.target.is_simulator {
        nvcc.arg("--no-compress").args((!line.has(&["G"])).then_some("-lineinfo"));
        nvcc.args(keeps_own.then_some("-gencode=arch=compute_90,code=compute_90"));
    }
    nvcc.arg("-L").arg(builder.toolkit.library_folder());
    builder.toolkit.library_headers().into_iter().for_each(|headers| _ = nvcc.arg("-isystem").arg(headers));
    if !keeps_own {
        builder.toolkit.architecture_note(choice).inspect(|note| eprintln!("{note}"));
        nvcc.arg(format!("-arch={}", choice.architecture));
    }
    let flags =
        line.flags.iter().filter(|flag| keeps_own || !["arch", "code", "gencode"].contains(&flag.name));
    Err(nvcc.args(flags.flat_map(Flag::words)).args(&line.files).exec()).context("nvcc cannot be run")
}

pub fn toolkit() -> Result<Toolkit> {
    if let Some(scratch) = std::env::var_os(crate::scratch::VARIABLE) {
        let _ = tempfile::env::override_temp_dir(scratch.as_ref());
    }
    Ok(Toolkit::find(crate::installation::prefix().as_deref())?)
}

/// It builds for the device of the notebook or of the `warpbook exec` that started this.
pub fn builder(toolkit: &Toolkit) -> Result<ProgramBuilder<'_>> {
    let target = match Surroundings::inherited() {
        Some(Surroundings { target: None, .. }) => {
            bail!("there is no device to build for. `:device` says why")
        }
        Some(Surroundings { target: Some(target), .. }) => target,
        None => Target::SIMULATOR,
    };
    Ok(ProgramBuilder { toolkit, target, cancel: None, fills_in_flags: false })
}

pub fn run(words: &[String]) -> Result<ExitCode> {
    let toolkit = toolkit()?;
    let (builder, invocation) = (builder(&toolkit)?, Invocation::parse(words).map_err(anyhow::Error::msg)?);
    let is_probe = |input: &super::Input| is_cmake_probe(input.path());
    if invocation.goal == Goal::Other || invocation.inputs.iter().all(is_probe) {
        return hand_to_nvcc(&builder, &invocation);
    }
    toolkit.architecture_note(builder.architecture(&invocation)).inspect(|note| eprintln!("{note}"));
    match builder.build(&invocation) {
        Ok(log) => eprint!("{}{}", log.dialect_note(), log.text),
        Err(ToolError::Cancelled) => return Ok(ExitCode::FAILURE),
        Err(ToolError::Machine(why)) => bail!("{}", why.trim_end()),
        Err(ToolError::Rejected(log)) => {
            let mut reports =
                errors::reports(&log, true, builder.target.is_simulator, &toolkit, &Sources::default());
            reports.retain(|report| report.is_error());
            eprintln!("{}", without_colours(&Report::all_into_error(&reports, "").traceback).trim_end());
            return Ok(ExitCode::FAILURE);
        }
    }
    let program = invocation.output.clone().unwrap_or_else(|| invocation.in_output_folder("a.out"));
    match invocation.run.filter(|_| invocation.goal == Goal::Program) {
        Some(arguments) => execute(&program, &arguments, false),
        None => Ok(ExitCode::SUCCESS),
    }
}
