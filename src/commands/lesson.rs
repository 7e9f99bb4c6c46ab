//! `warpbook lesson`.

use super::batch::{Jobs, print, status};
use crate::course::runner::{Runner, run_each};
use crate::course::{self, Lesson};
use crate::notebook::{Notebook, protect_source};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Runs lessons, and fails unless every cell, starter, wrong answer and solution does what its source says
    Prove {
        /// Markdown files, or folders of them
        #[arg(required = true)]
        sources: Vec<PathBuf>,
        /// Shows the output of every cell
        #[arg(long, short)]
        verbose: bool,
        #[command(flatten)]
        jobs: Jobs,
    },
    /// Builds the notebooks to hand out: run, and without solutions, wrong answers and hidden checks
    Build(Build),
    /// Copies the built-in notebooks to a folder, never over a file that is there
    Copy { dir: PathBuf },
    /// Prints the source of a built-in lesson, solutions included
    Source { number: u32 },
}

#[derive(clap::Args)]
pub struct Build {
    /// Markdown files, or folders of them
    #[arg(required = true)]
    sources: Vec<PathBuf>,
    /// The folder to write them to
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// Runs nothing, and keeps the outputs of the notebooks that are there. The code must not have changed
    #[arg(long)]
    keep_outputs: bool,
    /// Writes notebooks for nbgrader's `source` folder instead, which have the hidden checks and no outputs
    #[arg(long, conflicts_with = "keep_outputs")]
    nbgrader: bool,
}

fn prove(lesson: &Lesson, runner: &mut Runner, verbose: bool) -> Result<bool> {
    let started = Instant::now();
    let (holds, report) = course::prove(lesson, runner, verbose)?;
    let verdict = if holds { "proved" } else { "FAILED" };
    print(&format!("{}: {verdict} in {:.0} s\n{report}", lesson.name, started.elapsed().as_secs_f32()))?;
    Ok(holds)
}

impl Build {
    fn path(&self, lesson: &Lesson) -> PathBuf {
        self.output.join(format!("{}.ipynb", lesson.name))
    }

    fn one(&self, lesson: &Lesson, runner: &mut Runner) -> Result<()> {
        let path = self.path(lesson);
        let notebook = match self {
            Self { nbgrader: true, .. } => course::for_nbgrader(lesson),
            _ if lesson.is_only_text() => course::blank(lesson),
            Self { keep_outputs: true, .. } => course::with_outputs_of(lesson, &Notebook::read(&path)?)?,
            _ => course::record(lesson, runner)?,
        };
        notebook.write(&path)?;
        Ok(print(&format!("Wrote {}\n", path.display()))?)
    }

    /// One lesson runs at a time, so that none disturbs the timings of another.
    fn all(&self) -> Result<bool> {
        let lessons = Lesson::read_all(&self.sources)?;
        for source in lessons.iter().filter_map(|lesson| lesson.file.as_ref()) {
            lessons.iter().try_for_each(|lesson| protect_source(source, &self.path(lesson)))?;
        }
        std::fs::create_dir_all(&self.output)
            .with_context(|| format!("cannot make {}", self.output.display()))?;
        let built = run_each(&lessons, 1, |lesson, runner| {
            self.one(lesson, runner).inspect_err(|error| eprintln!("warpbook: {}: {error:#}", lesson.name))
        });
        Ok(built.iter().all(Result::is_ok))
    }
}

pub fn run(command: Command) -> Result<ExitCode> {
    Ok(status(match command {
        Command::Prove { sources, verbose, jobs } => {
            let lessons = Lesson::read_all(&sources)?;
            let proofs = run_each(&lessons, jobs.count(), |lesson, runner| prove(lesson, runner, verbose));
            !proofs.into_iter().collect::<Result<Vec<_>>>()?.contains(&false)
        }
        Command::Build(build) => build.all()?,
        Command::Copy { dir } => super::lab::copy_lessons(&dir).map(|()| true)?,
        Command::Source { number } => {
            print(crate::lessons::source(number).with_context(|| format!("there is no lesson {number}"))?)?;
            true
        }
    }))
}
