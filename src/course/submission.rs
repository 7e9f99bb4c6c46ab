//! Finds what learners have handed in, and reads their answers out of it.

use super::FORMAT;
use super::lesson::{Lesson, Question};
use super::marking::WrittenAnswer;
use crate::notebook::{Cell, Kind, Notebook, has_extension, read_text};
use crate::syntax::{ExerciseLine, normalise};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Larger than any notebook that a browser can open.
const MOST_BYTES: u64 = 256 << 20;

/// One notebook, or the `.cu` files of one learner.
pub struct HandIn {
    pub files: Vec<PathBuf>,
    /// The name of the file or folder that it has in the folder which was searched.
    pub student: String,
}

fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into()
}

/// Splits a name such as `ada_twice.cu` into the learner's part and the id of an exercise.
fn split_name<'a>(file: &Path, lessons: &'a [Lesson]) -> Option<(String, &'a str)> {
    let (stem, ids) =
        (stem(file), lessons.iter().flat_map(|lesson| &lesson.exercises).map(|it| it.id.as_str()));
    let plain = stem.to_ascii_lowercase().replace('_', "-");
    let is_ending =
        |id: &&str| plain.strip_suffix(id).is_some_and(|rest| !rest.ends_with(char::is_alphanumeric));
    let id = ids.filter(is_ending).max_by_key(|id| id.len())?;
    Some((stem[..stem.len() - id.len()].trim_end_matches(|c: char| !c.is_alphanumeric()).into(), id))
}

impl HandIn {
    /// The files of one folder. Programs whose names differ only in the exercise are one learner's.
    fn group(files: Vec<PathBuf>, student: Option<&str>, lessons: &[Lesson]) -> Vec<Self> {
        let (mut all, mut places) = (Vec::<Self>::new(), BTreeMap::new());
        for file in files {
            let owner =
                split_name(&file, lessons).filter(|_| has_extension(&file, "cu")).map(|(owner, _)| owner);
            let key = owner.clone().map(|owner| (file.parent().map(PathBuf::from), owner));
            let place = key.map_or(all.len(), |key| *places.entry(key).or_insert(all.len()));
            if place == all.len() {
                let folder =
                    || file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into();
                let own = owner
                    .map_or_else(|| stem(&file), |owner| if owner.is_empty() { folder() } else { owner });
                all.push(Self { files: Vec::new(), student: student.map_or(own, String::from) });
            }
            all[place].files.push(file);
        }
        all
    }

    /// Hidden files, such as Jupyter's checkpoints, are passed over, and links to folders are not followed.
    fn search(folder: &Path, student: Option<&str>, lessons: &[Lesson]) -> Vec<Self> {
        // A folder that cannot be read is listed, to be reported like any unreadable submission.
        let Ok(entries) = std::fs::read_dir(folder) else {
            return Self::group(vec![folder.into()], student, lessons);
        };
        let mut entries: Vec<_> =
            entries.flatten().filter(|it| !it.file_name().as_encoded_bytes().starts_with(b".")).collect();
        entries.sort_by_key(std::fs::DirEntry::file_name);
        let (folders, files): (Vec<_>, Vec<_>) =
            entries.iter().partition(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
        let with =
            |extension| files.iter().map(|it| it.path()).filter(move |file| has_extension(file, extension));
        // Lessons write programs beside their notebooks, and those are no answers.
        let has_notebook = with("ipynb").next().is_some();
        let is_answer = |file: &PathBuf| match split_name(file, lessons) {
            Some((owner, _)) => !has_notebook || student.is_none() && !owner.is_empty(),
            None => !has_notebook && matches!(lessons, [only] if only.exercises.len() == 1),
        };
        let mut found =
            Self::group(with("ipynb").chain(with("cu").filter(is_answer)).collect(), student, lessons);
        for inner in folders {
            let name = inner.file_name();
            found.extend(Self::search(&inner.path(), student.or(Some(&name.to_string_lossy())), lessons));
        }
        found.sort_by(|a, b| a.files.cmp(&b.files));
        found
    }

    pub fn find(paths: &[PathBuf], lessons: &[Lesson]) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for run in paths.chunk_by(|a, b| !a.is_dir() && !b.is_dir()) {
            let found = match run {
                [folder] if folder.is_dir() => Self::search(folder, None, lessons),
                files => Self::group(files.into(), None, lessons),
            };
            ensure!(
                !found.is_empty(),
                "there is no notebook (.ipynb) in {}, nor a .cu file that is named after an exercise",
                run[0].display()
            );
            all.extend(found);
        }
        Ok(all)
    }

    pub fn name(&self) -> String {
        self.files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(" + ")
    }
}

#[derive(Clone)]
pub struct Step {
    pub source: String,
    /// The index of the exercise that it answers.
    pub answers: Option<usize>,
}

pub struct Submission<'a> {
    pub(super) hand_in: &'a HandIn,
    pub(super) lesson: &'a Lesson,
    pub(super) steps: Vec<Step>,
    pub(super) written: Vec<WrittenAnswer>,
}

/// The grader chooses the device. A learner's choice would fail on a machine that lacks it.
fn without_device_commands(source: &str) -> String {
    source
        .split('\n')
        .map(|line| if line.trim_start().starts_with(":device") { "" } else { line })
        .collect::<Vec<_>>()
        .join("\n")
}

/// `None` for a cell that is not to be run. The learner's copy of a check is one. `checked` is the id of the
/// exercise that the next cell checks, if no cell says that it is its answer.
fn step(cell: &Cell, checked: Option<&str>, lesson: &Lesson) -> Option<Step> {
    let source = without_device_commands(&normalise(&cell.source));
    let index = |id: &str| lesson.exercises.iter().position(|exercise| exercise.id == id);
    let ours = cell.metadata("warpbook");
    match (ExerciseLine::of(&source), ours["answer"].as_str().or(checked).and_then(index)) {
        _ if cell.kind != Kind::Code || source.trim().is_empty() || cell.has_tag("skip-execution") => None,
        (Some(ExerciseLine::Grade(_)), _) => None,
        (Some(ExerciseLine::Answer(id)), _) => Some(Step { answers: index(id), source }),
        // The cell is known by its metadata or its place too, so that losing its first line costs no marks.
        (None, Some(index)) => {
            Some(Step { source: lesson.exercises[index].answer_cell(&source), answers: Some(index) })
        }
        (None, None) => Some(Step { source, answers: None }),
    }
}

fn steps(notebook: &Notebook, lesson: &Lesson) -> Vec<Step> {
    let is_answer = |cell: &Cell, id: &str| {
        cell.metadata("warpbook")["answer"] == id
            || ExerciseLine::of(&cell.source) == Some(ExerciseLine::Answer(id))
    };
    let checked = |index: usize| match ExerciseLine::of(&notebook.cells.get(index + 1)?.source)? {
        ExerciseLine::Grade(id) if !notebook.cells.iter().any(|cell| is_answer(cell, id)) => Some(id),
        _ => None,
    };
    notebook.cells.iter().enumerate().filter_map(|(index, cell)| step(cell, checked(index), lesson)).collect()
}

fn written(notebook: &Notebook, question: &Question) -> WrittenAnswer {
    let heading = question.heading();
    let is_it = |cell: &&Cell| {
        cell.metadata("warpbook")["written"] == *question.id || cell.source.starts_with(&heading)
    };
    let text = notebook.cells.iter().rfind(is_it).map(|cell| cell.source.trim_start_matches(&heading).trim());
    let text = text.filter(|text| *text != question.starter.trim()).unwrap_or_default();
    WrittenAnswer { id: question.id.clone(), max_points: question.points, text: text.into() }
}

/// The one lesson that has every one of these exercises.
fn lesson_with<'a>(ids: &[&str], lessons: &'a [Lesson]) -> Option<&'a Lesson> {
    let has_all = |lesson: &&Lesson| ids.iter().all(|id| lesson.exercises.iter().any(|it| it.id == *id));
    let mut fitting = lessons.iter().filter(has_all);
    fitting.next().filter(|_| fitting.next().is_none())
}

fn lesson_of<'a>(notebook: &Notebook, file: &Path, lessons: &'a [Lesson]) -> Result<&'a Lesson> {
    let ours = notebook.metadata.get("warpbook").cloned().unwrap_or_default();
    let format = ours["format"].as_u64().unwrap_or(FORMAT);
    ensure!(format <= FORMAT, "it is in format {format}, which needs a newer warpbook");
    let name = ours["lesson"].as_str().map_or_else(|| stem(file), String::from);
    let by_contents = || {
        let has_title = |lesson: &&Lesson| {
            notebook.cells.iter().any(|cell| cell.source.lines().next() == Some(lesson.title()))
        };
        let lines = notebook.cells.iter().filter_map(|cell| ExerciseLine::of(&cell.source));
        let ids: Vec<_> = lines.map(|(ExerciseLine::Answer(id) | ExerciseLine::Grade(id))| id).collect();
        let only = lessons.first().filter(|_| lessons.len() == 1);
        only.or_else(|| lesson_with(&ids, lessons)).or_else(|| lessons.iter().find(has_title))
    };
    let lesson = lessons
        .iter()
        .find(|lesson| lesson.name == name)
        .or_else(|| by_contents().filter(|_| ours["lesson"].is_null()));
    let lesson =
        lesson.with_context(|| format!("its lesson, `{name}`, is unknown. Name the source with --lesson"))?;
    ensure!(
        lesson.exercises.len() + lesson.questions.len() > 0,
        "its lesson, `{}`, has no exercises",
        lesson.name
    );
    Ok(lesson)
}

fn programs<'a>(files: &[PathBuf], lessons: &'a [Lesson]) -> Result<(&'a Lesson, Vec<Step>)> {
    let only = if let [only] = lessons {
        only.exercises.first().filter(|_| only.exercises.len() == 1)
    } else {
        None
    };
    let id = |file: &PathBuf| split_name(file, lessons).map(|(_, id)| id).or(only.map(|it| it.id.as_str()));
    let ids = files.iter().map(id).collect::<Option<Vec<_>>>();
    let ids =
        ids.context("its name does not end with the id of an exercise, as `ada_twice.cu` does for `twice`")?;
    let lesson =
        lesson_with(&ids, lessons).context("its lesson is not clear. Name the source with --lesson")?;
    let read = |(file, id): (&PathBuf, &str)| {
        let text = read_text(file)?;
        let source = ExerciseLine::Answer(id).above(&if text.starts_with("%%cu") {
            text
        } else {
            format!("%%cuda\n{text}")
        });
        Ok(Step { source, answers: lesson.exercises.iter().position(|it| it.id == id) })
    };
    Ok((lesson, files.iter().zip(ids).map(read).collect::<Result<_>>()?))
}

impl<'a> Submission<'a> {
    pub fn read(hand_in: &'a HandIn, lessons: &'a [Lesson]) -> Result<Self> {
        for file in &hand_in.files {
            let size = std::fs::metadata(file).with_context(|| format!("cannot read {}", file.display()))?;
            ensure!(
                size.is_file() && size.len() <= MOST_BYTES,
                "it is not a file of at most {} MiB",
                MOST_BYTES >> 20
            );
        }
        let (notebook, (lesson, mut steps)) = match &hand_in.files[..] {
            [file] if !has_extension(file, "cu") => {
                let notebook = Notebook::read(file)?;
                let lesson = lesson_of(&notebook, file, lessons)?;
                let steps = steps(&notebook, lesson);
                (notebook, (lesson, steps))
            }
            files => {
                (Notebook { cells: Vec::new(), metadata: Default::default() }, programs(files, lessons)?)
            }
        };
        for (index, exercise) in lesson.exercises.iter().enumerate() {
            // Of several answers the last counts, unless it is still the starter.
            let starter = exercise.answer_cell(&exercise.starter.source);
            let mut is_taken = false;
            for step in steps.iter_mut().rev().filter(|step| step.answers == Some(index)) {
                if step.source.trim() == starter.trim() || std::mem::replace(&mut is_taken, true) {
                    step.answers = None;
                }
            }
        }
        let written = lesson.questions.iter().map(|question| written(&notebook, question)).collect();
        Ok(Self { hand_in, lesson, steps, written })
    }
}
