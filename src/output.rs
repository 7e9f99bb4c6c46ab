//! What a cell gives back, in terms that Jupyter and the command line share.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use warpbook_charts::Picture;

/// One thing in several forms, by MIME type.
#[derive(Clone, Debug, Default)]
pub struct Bundle(pub Map<String, Value>);

impl Bundle {
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().with("text/plain", text.into())
    }

    pub fn with(mut self, mime_type: &str, form: impl Into<Value>) -> Self {
        self.0.insert(mime_type.into(), form.into());
        self
    }
}

impl From<Picture> for Bundle {
    fn from(Picture { text, svg, png }: Picture) -> Self {
        let forms = [("image/svg+xml", svg), ("image/png", png.map(|png| BASE64_STANDARD.encode(png)))];
        let present = forms.into_iter().filter_map(|(mime_type, form)| Some((mime_type, form?)));
        present.fold(Self::text(text), |bundle, (mime_type, form)| bundle.with(mime_type, form))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

#[derive(Clone, Debug)]
pub enum Output {
    Text(Stream, String),
    Display(Bundle),
    /// The value of the cell's last expression.
    Value(Bundle),
    /// Something that changes, such as a progress bar. It replaces what was last shown with the same id.
    Live {
        id: String,
        bundle: Bundle,
        is_first: bool,
    },
}

/// The name of an error that is the fault of the machine or of the set-up, and not of the cell.
pub const MACHINE_FAULT: &str = "WarpbookError";
/// The name of the error that a failed check of an exercise ends in.
pub const CHECK_FAILED: &str = "CheckFailed";

#[derive(Clone, Debug)]
pub struct CellError {
    pub name: String,
    pub value: String,
    /// The whole explanation, with ANSI colours.
    pub traceback: String,
}

impl CellError {
    /// An error with no place in any source.
    pub fn plain(name: &str, message: impl std::fmt::Display) -> Self {
        crate::explain::Report::error(message.to_string()).into_error(name)
    }

    pub fn interrupted(consequence: &str) -> Self {
        Self::plain("Interrupted", format!("the cell was interrupted. {consequence}"))
    }
}

impl From<anyhow::Error> for CellError {
    fn from(error: anyhow::Error) -> Self {
        Self::plain(MACHINE_FAULT, format!("{error:#}"))
    }
}

/// The answer to a program that waits for input.
pub enum Typed {
    /// With its newline.
    Line(Vec<u8>),
    End,
    Unavailable,
}

/// Where one cell's output goes.
pub trait Frontend {
    fn emit(&mut self, output: Output);

    /// Waits for a line of input, or until `is_interrupted`.
    fn ask(&mut self, _is_interrupted: &dyn Fn() -> bool) -> Typed {
        Typed::Unavailable
    }
}
