//! A class's marks, as a table, JSON or CSV.

use super::FORMAT;
use super::marking::Marks;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

#[derive(Serialize)]
pub struct Sheet {
    format: u64,
    version: &'static str,
    /// `None` if no submission could be run.
    device: Option<String>,
    seed: u64,
    submissions: Vec<Marks>,
}

/// Learners choose file names and messages, which must not steer the teacher's terminal.
fn one_line(text: &str) -> String {
    let mut line: String = text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    if let Some((end, _)) = line.char_indices().nth(300) {
        line.replace_range(end.., "…");
    }
    line
}

/// Nor must a spreadsheet take them for formulas.
fn not_a_formula(text: String) -> String {
    if text.starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

impl Sheet {
    pub fn new(submissions: Vec<Marks>, device: Option<String>, seed: u64) -> Self {
        Self { format: FORMAT, version: env!("CARGO_PKG_VERSION"), device, seed, submissions }
    }

    pub fn write_feedback(&self, folder: &std::path::Path) -> anyhow::Result<()> {
        super::feedback::write(&self.submissions, folder)
    }

    pub fn to_gradescope(&self) -> serde_json::Value {
        super::gradescope::results(&self.submissions)
    }

    pub fn all_passed(&self) -> bool {
        self.submissions.iter().all(|marks| marks.passed)
    }

    /// One submission of each lesson, from which the lesson's exercises can be read.
    fn lessons(&self) -> Vec<&Marks> {
        let mut lessons: Vec<_> = self.submissions.iter().filter(|marks| marks.lesson.is_some()).collect();
        lessons.sort_by_key(|marks| &marks.lesson);
        lessons.dedup_by_key(|marks| &marks.lesson);
        lessons
    }

    fn lesson_table(&self, model: &Marks) -> String {
        let ids = model.exercises.iter().map(|mark| mark.id.clone());
        let mut rows =
            vec![model.lesson.iter().cloned().chain(ids).chain(["total".into()]).collect::<Vec<_>>()];
        let mut notes = String::new();
        for marks in self.submissions.iter().filter(|marks| marks.lesson == model.lesson) {
            let points = marks.exercises.iter().map(|mark| (mark.points, mark.max_points));
            let points =
                points.chain([(marks.points, marks.max_points)]).map(|(got, most)| format!("{got}/{most}"));
            rows.push([one_line(&marks.file)].into_iter().chain(points).collect());
            for (id, message) in
                marks.exercises.iter().filter_map(|mark| Some((&mark.id, mark.message.as_ref()?)))
            {
                notes += &format!("{}, {id}: {}\n", one_line(&marks.file), one_line(message));
            }
            for answer in marks.written.iter().filter(|answer| !answer.text.is_empty()) {
                notes += &format!(
                    "{}, {} (for you to mark): {}\n",
                    one_line(&marks.file),
                    answer.id,
                    one_line(&answer.text)
                );
            }
        }
        let padding = |row: &[String], column: usize| {
            " ".repeat(
                rows.iter().map(|other| other[column].width()).max().unwrap_or(0) - row[column].width(),
            )
        };
        let lay_out = |row: &Vec<String>| {
            let rest: String =
                (1..row.len()).map(|column| format!("  {}{}", padding(row, column), row[column])).collect();
            format!("{}{}{rest}\n", row[0], padding(row, 0))
        };
        rows.iter().map(lay_out).collect::<String>()
            + if notes.is_empty() { "" } else { "\n" }
            + &notes
            + "\n"
    }

    pub fn to_table(&self) -> String {
        let mut text: String = self.lessons().into_iter().map(|model| self.lesson_table(model)).collect();
        for (file, error) in
            self.submissions.iter().filter_map(|marks| Some((&marks.file, marks.error.as_ref()?)))
        {
            text += &format!("{} was not marked: {}\n", one_line(file), one_line(error));
        }
        let passed = self.submissions.iter().filter(|marks| marks.passed).count();
        let (all, device) = (self.submissions.len(), self.device.as_deref().unwrap_or("none"));
        text + &format!(
            "Full marks: {passed} of {all} (warpbook {}, device: {device}, seed {})\n",
            self.version, self.seed
        )
    }

    /// A row for each submission, and a column `lesson/id` for each exercise.
    pub fn to_csv(&self) -> anyhow::Result<String> {
        let lessons = self.lessons();
        let columns =
            || lessons.iter().flat_map(|model| model.exercises.iter().map(|mark| (&model.lesson, &mark.id)));
        let mut heading = Vec::from(["file", "lesson", "points", "max_points"].map(String::from));
        heading
            .extend(columns().map(|(lesson, id)| format!("{}/{id}", lesson.as_deref().unwrap_or_default())));
        let questions = || {
            lessons.iter().flat_map(|model| model.written.iter().map(|answer| (&model.lesson, &answer.id)))
        };
        heading.extend(["error", "version", "device", "seed", "format", "student"].map(String::from));
        heading.extend(
            questions()
                .map(|(lesson, id)| format!("{}/{id} (written)", lesson.as_deref().unwrap_or_default())),
        );
        let row = |marks: &Marks| {
            let mut row = vec![marks.file.clone(), marks.lesson.clone().unwrap_or_default()];
            row.extend([marks.points, marks.max_points].map(|points| points.to_string()));
            row.extend(columns().map(|(lesson, id)| {
                let mark = marks.exercises.iter().find(|mark| marks.lesson == *lesson && mark.id == *id);
                mark.map_or(String::new(), |mark| mark.points.to_string())
            }));
            row.extend([marks.error.clone().unwrap_or_default(), self.version.into()]);
            row.extend([
                self.device.clone().unwrap_or_default(),
                self.seed.to_string(),
                self.format.to_string(),
                marks.student.clone(),
            ]);
            row.extend(questions().map(|(lesson, id)| {
                let answer = marks.written.iter().find(|answer| marks.lesson == *lesson && answer.id == *id);
                answer.map_or(String::new(), |answer| answer.text.clone())
            }));
            row
        };
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in [heading].into_iter().chain(self.submissions.iter().map(row)) {
            writer.write_record(row.into_iter().map(not_a_formula))?;
        }
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::super::marking::{Mark, Status};
    use super::*;

    #[test]
    fn a_sheet_of_two_lessons_and_awkward_names() {
        let marks = |file: &str, lesson: &str, message: Option<&str>| {
            let (status, points) = if message.is_none() { (Status::Passed, 10) } else { (Status::Failed, 0) };
            let ((parts, answer, findings), message) = (Default::default(), message.map(Into::into));
            let mark =
                Mark { id: "add".into(), status, points, max_points: 10, message, parts, answer, findings };
            let (file, student, lesson, exercises) =
                (file.into(), "ada".into(), Some(lesson.into()), vec![mark]);
            Marks {
                file,
                student,
                lesson,
                passed: points > 0,
                points,
                max_points: 10,
                exercises,
                ..Marks::default()
            }
        };
        let unreadable = super::super::HandIn { files: vec!["d.ipynb".into()], student: "d".into() };
        let submissions = vec![
            marks("a, \"final\".ipynb", "one", None),
            marks("=1+1.ipynb", "two", Some("wrong\n\x1b[2Jagain")),
            marks("作业.ipynb", "one", Some("wrong")),
            Marks::unreadable(&unreadable, &anyhow::anyhow!("it is not JSON")),
        ];
        let sheet = Sheet { version: "1.2.3", ..Sheet::new(submissions, Some("a GPU".into()), 7) };
        let json = serde_json::to_string_pretty(&sheet).unwrap();
        insta::assert_snapshot!([sheet.to_table(), sheet.to_csv().unwrap(), json].join("\n"));
    }
}
