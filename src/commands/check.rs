//! `warpbook check`.

use super::batch::{Jobs, print, status};
use crate::course::runner::run_each;
use crate::course::{Lesson, Marks, Sheet, Submission};
use crate::notebook::has_extension;
use anyhow::{Context, Result, ensure};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    /// Notebooks, or folders to search for them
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
    /// Picks the checks' random inputs. 0 gives those that learners see
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// The processor time that each cell and each check may take
    #[arg(long, default_value_t = 30, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86400))]
    limit: u64,
    #[command(flatten)]
    jobs: Jobs,
}

/// Hidden files, such as Jupyter's checkpoints, are passed over, and links to folders are not followed.
fn search(folder: &Path, found: &mut Vec<PathBuf>) {
    // A folder that cannot be read is listed, to be reported like any unreadable submission.
    let Ok(entries) = std::fs::read_dir(folder) else { return found.push(folder.into()) };
    let mut entries: Vec<_> = entries.flatten().collect();
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            search(&entry.path(), found);
        } else if has_extension(&entry.path(), "ipynb") {
            found.push(entry.path());
        }
    }
}

fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let earlier = files.len();
        if path.is_dir() {
            search(path, &mut files)
        } else {
            files.push(path.clone())
        }
        ensure!(files.len() > earlier, "there is no notebook (.ipynb) in {}", path.display());
    }
    Ok(files)
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { seed, limit, .. } = arguments;
    let lessons = match &arguments.lesson[..] {
        [] => crate::lessons::all()?,
        sources => Lesson::read_all(sources)?,
    };
    let (files, begun) = (files(&arguments.notebooks)?, AtomicUsize::new(0));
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
    Ok(status(sheet.all_passed()))
}
