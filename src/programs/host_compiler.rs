//! This program as the `g++` of a project's build. Makefiles and CMake compile CUDA with nvcc and link with this.
//!
//! It finds CUDA's headers, and gives a link that names one of NVIDIA's libraries what nvcc's own link would get.

use super::build::Runtime;
use super::libraries::is_nvidias;
use super::{ProgramBuilder, nvcc};
use anyhow::{Context, Result};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

pub const NAMES: [&str; 2] = ["g++", "c++"];
/// With any of these there is no program to link.
const NO_PROGRAM: [&str; 8] = ["-c", "-E", "-S", "-M", "-MM", "-r", "-shared", "-fsyntax-only"];

/// The library that a word names, as `-lcublas` and `/usr/lib/libcublas.so.13` do.
fn library_name(word: &str) -> Option<&str> {
    let file =
        || Path::new(word).file_name()?.to_str()?.strip_prefix("lib")?.split_once('.').map(|(name, _)| name);
    word.strip_prefix("-l")
        .or_else(|| file().filter(|_| !word.starts_with('-')))
        .filter(|name| is_nvidias(name))
}

/// The words, with those of each `@FILE` in its place.
fn expanded(words: &[String]) -> Vec<String> {
    let listed = |word: &String| shlex::split(&std::fs::read_to_string(word.strip_prefix('@')?).ok()?);
    words.iter().flat_map(|word| listed(word).unwrap_or_else(|| vec![word.clone()])).collect()
}

fn link(builder: &ProgramBuilder, words: &[String], mut compiler: Command) -> Result<ExitCode> {
    let folder = crate::scratch::private_folder("warpbook-link")?;
    let is_input =
        |word: &&String| word.ends_with(".o") || word.ends_with(".a") && library_name(word).is_none();
    let objects: Vec<PathBuf> = words.iter().filter(is_input).map(PathBuf::from).collect();
    let Runtime { stub, linker_options, libraries, run_path } =
        builder.runtime(&objects, words.iter().filter_map(|word| library_name(word)), folder.path())?;
    compiler
        .args(words.iter().filter(|word| library_name(word).is_none()))
        .arg(stub)
        .arg(format!("-Wl,{linker_options}"));
    if !builder.target.is_simulator {
        compiler.arg("-L").arg(builder.toolkit.library_folder()).args(["-lcudadevrt", "-lcudart_static"]);
    }
    run_path.iter().for_each(|folder| _ = compiler.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(folder));
    let status = compiler.args(libraries).status().context("g++ cannot be run")?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn run(words: &[String]) -> Result<ExitCode> {
    let (toolkit, all, mut compiler) = (nvcc::toolkit()?, expanded(words), Command::new("g++"));
    for folder in toolkit.include_folders() {
        compiler.arg("-idirafter").arg(folder);
    }
    if all.iter().any(|word| library_name(word).is_some())
        && !all.iter().any(|word| NO_PROGRAM.contains(&&**word) || nvcc::is_cmake_probe(Path::new(word)))
    {
        return link(&nvcc::builder(&toolkit)?, &all, compiler);
    }
    Err(compiler.args(words).exec()).context("g++ cannot be run")
}
