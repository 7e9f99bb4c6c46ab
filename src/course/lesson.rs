//! A lesson's source, read and validated. docs/writing-lessons.md describes the format.

use crate::notebook::{Cell, Kind, Notebook, has_extension, read_text};
use crate::syntax::ExerciseLine;
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

const ROLES: [&str; 5] = ["exercise", "check", "hidden_check", "solution", "wrong"];
const OPTIONS: [&str; 4] = ["points", "tags", "shows", "may_fail"];
pub const RAISES: &str = "raises-exception";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Succeeds,
    Fails,
    Either,
}

/// A fence, with what the author says that it does.
#[derive(Clone, Debug)]
pub struct Code {
    pub source: String,
    /// Of the fence, in the lesson's file.
    pub line: usize,
    pub tags: Vec<String>,
    pub ending: Ending,
    pub shows: Vec<String>,
}

#[derive(Debug)]
pub struct Exercise {
    pub id: String,
    pub points: u32,
    pub starter: Code,
    pub solutions: Vec<Code>,
    pub wrong_answers: Vec<Code>,
    check: Option<String>,
    hidden_check: Option<String>,
    hints: usize,
}

/// A question that is answered in words, and marked by the teacher.
#[derive(Debug)]
pub struct Question {
    pub id: String,
    pub points: u32,
    /// What its cell holds at first.
    pub starter: String,
}

impl Question {
    /// The first line of its cell, by which that is known if its metadata is lost.
    pub fn heading(&self) -> String {
        format!("**Your answer to `{}`:**", self.id)
    }
}

/// A cell of the notebook that is handed out. Exercises and questions are given by their index.
#[derive(Debug)]
pub enum Part {
    Text(Cell),
    Code(Code),
    Starter(usize),
    Check(usize),
    Written(usize),
}

#[derive(Debug)]
pub struct Lesson {
    /// The file's name less `.md`, by which a notebook names its lesson.
    pub name: String,
    pub parts: Vec<Part>,
    pub exercises: Vec<Exercise>,
    pub questions: Vec<Question>,
    /// A built-in lesson has none.
    pub file: Option<PathBuf>,
}

impl Exercise {
    pub fn answer_cell(&self, answer: &str) -> String {
        ExerciseLine::Answer(&self.id).above(answer)
    }

    pub fn visible_check(&self) -> String {
        ExerciseLine::Grade(&self.id).above(self.check.as_deref().unwrap_or_default())
    }

    /// With the hidden part, between the lines by which nbgrader knows it.
    pub fn whole_check(&self) -> String {
        let hidden = self
            .hidden_check
            .as_ref()
            .map(|it| format!("\n// BEGIN HIDDEN TESTS\n{it}\n// END HIDDEN TESTS"));
        self.visible_check() + &hidden.unwrap_or_default()
    }

    fn lack(&self) -> Option<&'static str> {
        let needs = [
            (self.check.is_none(), "a `check`"),
            (self.solutions.is_empty(), "a `solution`"),
            (self.wrong_answers.is_empty(), "a `wrong` answer"),
            (self.hints == 0, "a paragraph that starts with `Hint:`"),
        ];
        needs.into_iter().find_map(|(is_missing, what)| is_missing.then_some(what))
    }

    fn fold_hints(&mut self, text: &str) -> String {
        let fold = |paragraph: &str| match paragraph.strip_prefix("Hint:") {
            Some(hint) => {
                self.hints += 1;
                format!("<details><summary>Hint {}</summary>\n\n{}\n\n</details>", self.hints, hint.trim())
            }
            None => paragraph.into(),
        };
        text.split("\n\n").map(fold).collect::<Vec<_>>().join("\n\n")
    }
}

fn texts(options: &Map<String, Value>, name: &str) -> Result<Vec<String>> {
    match options.get(name) {
        None => Ok(Vec::new()),
        Some(Value::String(text)) => Ok(vec![text.clone()]),
        Some(other) => serde_json::from_value(other.clone())
            .ok()
            .with_context(|| format!("`{name}` takes a text or a list of texts")),
    }
}

impl Code {
    fn read(source: String, line: usize, options: &Map<String, Value>) -> Result<Self> {
        let known = || ROLES.iter().chain(&OPTIONS);
        if let Some(name) = options.keys().find(|name| !known().any(|known| known == name)) {
            bail!(
                "there is no option `{name}`. There are: {}",
                known().copied().collect::<Vec<_>>().join(", ")
            );
        }
        ensure!(
            ExerciseLine::of(&source).is_none(),
            "leave out `:answer` and `:grade`, which are added for you"
        );
        let mut tags = texts(options, "tags")?;
        let ending = match (options.contains_key("may_fail"), tags.iter().any(|tag| tag == RAISES)) {
            (true, true) => bail!("a cell has `may_fail` or the tag `{RAISES}`, but not both"),
            (true, false) => Ending::Either,
            (false, true) => Ending::Fails,
            (false, false) => Ending::Succeeds,
        };
        tags.extend((ending == Ending::Either).then(|| RAISES.into()));
        Ok(Self { source, line, tags, ending, shows: texts(options, "shows")? })
    }
}

impl Lesson {
    /// Whether a Markdown notebook uses what only a lesson's source has.
    pub fn is_source(notebook: &Notebook) -> bool {
        let options = notebook.cells.iter().filter_map(|cell| cell.fields.get("metadata")?.as_object());
        options.flat_map(Map::keys).any(|name| ["exercise", "may_fail", "written"].contains(&name.as_str()))
    }

    pub fn read(path: &Path) -> Result<Self> {
        ensure!(
            has_extension(path, "md"),
            "{} is not a lesson's source: its name must end in .md",
            path.display()
        );
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let lesson = Self::parse(&name, &read_text(path)?).with_context(|| path.display().to_string())?;
        Ok(Self { file: Some(path.into()), ..lesson })
    }

    /// The folder of files that its cells may read.
    pub fn data(&self) -> Option<PathBuf> {
        Some(self.file.as_ref()?.with_file_name("data")).filter(|folder| folder.is_dir())
    }

    /// The lessons in these files and folders. A folder's README.md is no lesson.
    pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut lessons: Vec<Self> = Vec::new();
        for path in paths {
            let mut files = vec![path.clone()];
            if path.is_dir() {
                let entries =
                    std::fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))?;
                files = entries.flatten().map(|entry| entry.path()).collect();
                files.retain(|file| {
                    has_extension(file, "md")
                        && !file.file_stem().is_some_and(|it| it.eq_ignore_ascii_case("README"))
                });
                files.sort();
                ensure!(!files.is_empty(), "there is no lesson (.md) in {}", path.display());
            }
            for file in files {
                let lesson = Self::read(&file)?;
                ensure!(
                    lessons.iter().all(|other| other.name != lesson.name),
                    "two lessons are named {}",
                    lesson.name
                );
                lessons.push(lesson);
            }
        }
        Ok(lessons)
    }

    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let mut lesson = Self {
            name: name.into(),
            parts: Vec::new(),
            exercises: Vec::new(),
            questions: Vec::new(),
            file: None,
        };
        let cells = Notebook::from_markdown(text)?.cells;
        ensure!(
            cells.first().is_some_and(|cell| cell.source.starts_with("# ")),
            "a lesson starts with `# ` and its title"
        );
        let mut offset = 0;
        for mut cell in cells {
            let start = text[offset..].find(&cell.source).map(|index| offset + index);
            let line = text[..start.unwrap_or(offset)].matches('\n').count();
            offset = start.map_or(offset, |start| start + cell.source.len());
            if cell.kind == Kind::Code {
                lesson.add_code(cell, line).with_context(|| format!("line {line}"))?;
                continue;
            }
            if let Some(options) = cell.fields["metadata"].as_object().filter(|it| it.contains_key("written"))
            {
                let (id, points) =
                    lesson.id_and_points(options, "written").with_context(|| format!("line {line}"))?;
                lesson.parts.push(Part::Written(lesson.questions.len()));
                lesson.questions.push(Question { id, points, starter: cell.source });
                continue;
            }
            if let Some(exercise) = lesson.exercises.last_mut() {
                cell.source = exercise.fold_hints(&cell.source);
            }
            lesson.parts.push(Part::Text(cell));
        }
        match lesson.exercises.iter().find_map(|exercise| Some((exercise, exercise.lack()?))) {
            Some((Exercise { id, starter, .. }, what)) => {
                bail!("line {}: exercise `{id}` needs {what}", starter.line)
            }
            None => Ok(lesson),
        }
    }

    fn add_code(&mut self, cell: Cell, line: usize) -> Result<()> {
        let options = cell.fields["metadata"].as_object().cloned().unwrap_or_default();
        let code = Code::read(cell.source, line, &options)?;
        let roles: Vec<&str> = ROLES.into_iter().filter(|role| options.contains_key(*role)).collect();
        ensure!(roles == ["exercise"] || !options.contains_key("points"), "`points` goes with `exercise`");
        let role = match roles[..] {
            [] => {
                self.parts.push(Part::Code(code));
                return Ok(());
            }
            ["exercise"] => return self.add_exercise(code, &options),
            [role] => role,
            _ => bail!("a cell is only one of `{}`", roles.join("` and `")),
        };
        let index = self
            .exercises
            .len()
            .checked_sub(1)
            .with_context(|| format!("`{role}` must follow an `exercise`"))?;
        let exercise = &mut self.exercises[index];
        ensure!(role == "wrong" || options.len() == 1, "`{role}` takes no other option");
        let earlier = match role {
            "check" => {
                self.parts.push(Part::Check(index));
                exercise.check.replace(code.source)
            }
            "hidden_check" => exercise.hidden_check.replace(code.source),
            "solution" => {
                exercise.solutions.push(code);
                None
            }
            _ => {
                exercise.wrong_answers.push(code);
                None
            }
        };
        ensure!(earlier.is_none(), "exercise `{}` already has a `{role}`", exercise.id);
        Ok(())
    }

    pub fn is_only_text(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Part::Text(_)))
    }

    pub fn title(&self) -> &str {
        let Some(Part::Text(cell)) = self.parts.first() else { return "" };
        cell.source.lines().next().unwrap_or_default()
    }

    /// `role` is the option that gives the id.
    fn id_and_points(&self, options: &Map<String, Value>, role: &str) -> Result<(String, u32)> {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let id = options[role].as_str().filter(|id| !id.is_empty() && id.chars().all(is_allowed));
        let id =
            id.with_context(|| format!("`{role}` takes an id of small letters, digits and `-`, in quotes"))?;
        let mut taken = self.exercises.iter().map(|it| &it.id).chain(self.questions.iter().map(|it| &it.id));
        ensure!(taken.all(|other| other != id), "there already is an exercise `{id}`");
        let points =
            options.get("points").and_then(Value::as_u64).filter(|points| (1..=1000).contains(points));
        Ok((id.into(), points.context("an exercise needs `points`, a whole number from 1 to 1000")? as u32))
    }

    fn add_exercise(&mut self, starter: Code, options: &Map<String, Value>) -> Result<()> {
        let (id, points) = self.id_and_points(options, "exercise")?;
        self.parts.push(Part::Starter(self.exercises.len()));
        self.exercises.push(Exercise {
            id,
            points,
            starter,
            solutions: Vec::new(),
            wrong_answers: Vec::new(),
            check: None,
            hidden_check: None,
            hints: 0,
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_in_a_source_is_placed_and_explained() {
        let starter = "exercise=\"a\" points=1";
        let sources: [&[&str]; 12] = [
            &["soluton"],
            &["check"],
            &["points=1"],
            &["shows=3"],
            &["may_fail tags=[\"raises-exception\"]"],
            &["exercise=\"A b\" points=1"],
            &["exercise=\"a\" points=0.5"],
            &[starter, starter],
            &[starter, "check solution"],
            &[starter, "check", "check"],
            &[starter, "check", "solution"],
            &[starter, "check", "solution", "wrong"],
        ];
        let errors = sources.map(|fences| {
            let cells: String =
                fences.iter().map(|fence| format!("```rust {fence}\nlet q = 1;\n```\n")).collect();
            format!("{:#}", Lesson::parse("l", &format!("# Title\n{cells}")).unwrap_err())
        });
        insta::assert_snapshot!(errors.join("\n"));
    }
}
