//! A report written once, as plain text and as HTML that still reads with its styles stripped.

use crate::explain::html::{escape, prose};
use crate::output::Bundle;
use unicode_width::UnicodeWidthStr;

/// Plain text cuts source lines here, so that the columns beside them stay on the screen.
const WIDEST_CODE: usize = 72;
/// In characters.
const BAR_LENGTH: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Quiet,
    /// Set apart, and neither good nor bad.
    Neutral,
    Good,
    Bad,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Content {
    #[default]
    Prose,
    Number,
    Code,
    Bar,
}

/// One cell of a table. It may have several lines.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    text: String,
    content: Content,
    tone: Tone,
}

impl Entry {
    pub fn prose(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn number(text: impl ToString) -> Self {
        Self { content: Content::Number, ..Self::prose(text.to_string()) }
    }

    pub fn code(text: impl Into<String>) -> Self {
        Self { content: Content::Code, ..Self::prose(text) }
    }

    /// A bar that is filled to a share of its length. It is text, so that it shows in a terminal too.
    pub fn bar(share: f64) -> Self {
        let filled = ((share * BAR_LENGTH as f64).round() as usize).min(BAR_LENGTH);
        Self {
            content: Content::Bar, ..Self::prose("█".repeat(filled) + &"░".repeat(BAR_LENGTH - filled))
        }
    }

    pub fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    fn to_html(&self) -> String {
        let text = match self.content {
            Content::Code => format!(
                "<pre style=\"margin:0;padding:0;background:none;white-space:pre-wrap;word-break:normal;\
                 overflow-wrap:normal;font-size:inherit\">{}</pre>",
                escape(&self.text)
            ),
            Content::Bar => {
                let (filled, empty) = self.text.split_at(self.text.find('░').unwrap_or(self.text.len()));
                let part = |text: &str, colour: &str| {
                    let width = 0.7 * text.chars().count() as f64;
                    format!(
                        "<span style=\"display:inline-block;width:{width:.1}em;height:1em;vertical-align:middle;\
                         overflow:hidden;color:transparent;background:{colour}\">{text}</span>"
                    )
                };
                part(filled, "rgb(26,127,201)") + &part(empty, "rgba(128,134,143,.2)")
            }
            _ if self.tone == Tone::Bad => format!("<b>{}</b>", prose(&self.text)),
            _ => prose(&self.text),
        };
        let tone = match self.tone {
            Tone::Plain | Tone::Neutral | Tone::Good => "",
            Tone::Quiet => ";opacity:.55",
            Tone::Bad => ";background:rgba(230,130,0,.25)",
        };
        let wrap = if self.content == Content::Number { ";white-space:nowrap" } else { "" };
        self.cell("td", &format!("vertical-align:top{wrap}{tone}"), &text)
    }

    /// Notebook viewers align every cell to the right. With styles stripped, only an inner element can overrule them.
    fn cell(&self, tag: &str, style: &str, html: &str) -> String {
        let align = if self.content == Content::Number { "right" } else { "left" };
        format!(
            "<{tag} style=\"max-width:none;padding:.2em .7em;{style}\"><div align=\"{align}\">{html}</div></{tag}>"
        )
    }

    fn text_lines(&self, is_last: bool) -> Vec<String> {
        let cut = |line: &str| match line.char_indices().nth(WIDEST_CODE) {
            Some((end, _)) if self.content == Content::Code && !is_last => format!("{}…", &line[..end]),
            _ => line.to_owned(),
        };
        self.text.lines().map(cut).collect()
    }
}

#[derive(Default)]
pub struct Page {
    text: Vec<String>,
    html: String,
}

impl Page {
    pub fn heading(&mut self, text: &str) {
        if !self.text.is_empty() {
            self.text.push(String::new());
        }
        self.text.push(text.into());
        self.html +=
            &format!("<div style=\"margin:.6em 0 .3em;font-size:110%\"><b>{}</b></div>", prose(text));
    }

    pub fn paragraph(&mut self, tone: Tone, text: &str) {
        self.callout(tone, text, "");
    }

    /// A statement, with the reason or the advice that goes with it.
    pub fn callout(&mut self, tone: Tone, statement: &str, detail: &str) {
        let boxed = |colour| {
            format!("border-left:4px solid rgb({colour});background:rgba({colour},.08);padding:.35em .8em")
        };
        let style = match tone {
            Tone::Plain => String::new(),
            Tone::Quiet => "opacity:.75".into(),
            Tone::Neutral => boxed("26,127,201"),
            Tone::Good => boxed("0,158,115"),
            Tone::Bad => boxed("214,140,0"),
        };
        self.text.push(statement.into());
        let mut body = prose(statement);
        if !detail.is_empty() {
            self.text.push(format!("  {detail}"));
            body = format!("<b>{body}</b><br>{}", prose(detail));
        }
        self.html += &format!("<div style=\"margin:.3em 0;line-height:1.5;{style}\">{body}</div>");
    }

    /// A column with no entry is left out, and so is a head with no text.
    pub fn table(&mut self, head: &[&str], rows: &[Vec<Entry>]) {
        if rows.is_empty() {
            return;
        }
        let first =
            |column: usize| rows.iter().filter_map(move |row| row.get(column)).find(|e| !e.text.is_empty());
        let columns: Vec<_> = (0..head.len()).filter_map(|index| Some((index, first(index)?))).collect();
        let titles: Vec<_> =
            columns.iter().map(|&(index, like)| Entry { text: head[index].into(), ..like.clone() }).collect();
        let pick = |row: &Vec<Entry>| -> Vec<_> {
            columns.iter().map(|&(index, _)| row.get(index).cloned().unwrap_or_default()).collect()
        };
        let mut rows: Vec<_> = rows.iter().map(pick).collect();

        self.html += "<table style=\"margin:.5em 0;border-collapse:collapse;table-layout:auto\">";
        let has_head = head.iter().any(|title| !title.is_empty());
        if has_head {
            let title = |title: &Entry| title.cell("th", "vertical-align:bottom", &prose(&title.text));
            self.html += &format!("<thead><tr>{}</tr></thead>", titles.iter().map(title).collect::<String>());
        }
        for row in &rows {
            self.html += &format!("<tr>{}</tr>", row.iter().map(Entry::to_html).collect::<String>());
        }
        self.html += "</table>";
        if has_head {
            rows.insert(0, titles);
        }
        self.text.extend(text_table(&rows));
    }

    pub fn into_bundle(self) -> Bundle {
        Bundle::text(self.text.join("\n")).with("text/html", format!("<div>{}</div>", self.html))
    }
}

fn text_table(rows: &[Vec<Entry>]) -> Vec<String> {
    let split = |row: &Vec<Entry>| -> Vec<_> {
        row.iter().enumerate().map(|(column, entry)| entry.text_lines(column + 1 == row.len())).collect()
    };
    let cells: Vec<_> = rows.iter().map(split).collect();
    let widest = |column: usize| cells.iter().flat_map(|row| &row[column]).map(|line| line.width()).max();
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(|c| widest(c).unwrap_or(0)).collect();
    let mut lines = Vec::new();
    for (row, cells) in rows.iter().zip(&cells) {
        for depth in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let mut line = String::new();
            for ((entry, cell), width) in row.iter().zip(cells).zip(&widths) {
                let text = cell.get(depth).map_or("", String::as_str);
                let padding = " ".repeat(width - text.width());
                line += &match entry.content {
                    Content::Number => format!("  {padding}{text}"),
                    _ => format!("  {text}{padding}"),
                };
            }
            lines.push(line.trim_end().to_owned());
        }
    }
    lines
}
