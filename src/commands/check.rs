//! `warpbook check`.

use super::batch::{Jobs, print, status};
use crate::course::runner::run_each;
use crate::course::{HandIn, Lesson, Marks, Sheet, Submission};
use anyhow::{Context, Result};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    /// Notebooks, .cu files, or folders to search for them
    #[arg(required = true)]
    notebooks: Vec<PathBuf>,
    /// The source of your own lesson, or a folder of them, in place of the built-in lessons. May be repeated
    #[arg(long, value_name = "SOURCE.md")]
    lesson: Vec<PathBuf>,
    /// Prints JSON
    #[arg(long)]
    json: bool,
    /// Prints CSV, with a row for each notebook
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Also writes a page for each submission into this folder
    #[arg(long, value_name = "DIR")]
    feedback: Option<PathBuf>,
    /// Also writes Gradescope's results.json
    #[arg(long, value_name = "FILE")]
    gradescope: Option<PathBuf>,
    /// A regular expression whose first group finds the student's id in a submission's path
    #[arg(long, value_name = "PATTERN")]
    student: Option<regex::Regex>,
    /// Picks the checks' random inputs. 0 gives those that learners see
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// The processor time that each cell and each check may take
    #[arg(long, default_value_t = 30, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86400))]
    limit: u64,
    #[command(flatten)]
    jobs: Jobs,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { seed, limit, .. } = arguments;
    let lessons = match &arguments.lesson[..] {
        [] => crate::lessons::all()?,
        sources => Lesson::read_all(sources)?,
    };
    let (mut files, begun) = (HandIn::find(&arguments.notebooks, &lessons)?, AtomicUsize::new(0));
    if let Some(pattern) = &arguments.student {
        for hand_in in &mut files {
            let path = hand_in.files[0].to_string_lossy();
            let id = pattern.captures(&path).and_then(|found| found.get(1));
            hand_in.student =
                id.with_context(|| format!("--student has no group that matches {path}"))?.as_str().into();
        }
    }
    let shows_progress = std::io::stderr().is_terminal();
    let results = run_each(&files, arguments.jobs.count(), |file, runner| {
        if shows_progress {
            eprint!("\rMarking {} of {}", begun.fetch_add(1, Relaxed) + 1, files.len());
        }
        match Submission::read(file, &lessons) {
            Ok(submission) => submission
                .mark(runner, seed, Duration::from_secs(limit))
                .map(|(marks, device)| (marks, Some(device))),
            Err(error) => Ok((Marks::unreadable(file, &error), None)),
        }
    });
    if shows_progress {
        eprint!("\r\x1b[K");
    }
    let results = results.into_iter().collect::<Result<Vec<_>>>().context("no marks were given")?;
    let (marks, devices): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    let devices: std::collections::BTreeSet<_> = devices.into_iter().flatten().collect();
    let sheet = Sheet::new(marks, devices.into_iter().reduce(|all, next| format!("{all} and {next}")), seed);
    print(&match arguments {
        Arguments { json: true, .. } => serde_json::to_string_pretty(&sheet)? + "\n",
        Arguments { csv: true, .. } => sheet.to_csv()?,
        _ => sheet.to_table(),
    })?;
    arguments.feedback.iter().try_for_each(|folder| sheet.write_feedback(folder))?;
    if let Some(file) = &arguments.gradescope {
        std::fs::write(file, format!("{:#}\n", sheet.to_gradescope()))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(status(sheet.all_passed()))
}
