//! Notebooks as files: Jupyter's JSON, and the Markdown form that jupytext reads.

mod ipynb;
mod markdown;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Code,
    Markdown,
    Raw,
}

#[derive(Clone, Debug)]
pub struct Cell {
    pub kind: Kind,
    pub source: String,
    /// Everything else that the file had for the cell, its metadata and outputs included.
    pub fields: Map<String, Value>,
}

#[derive(Clone, Debug, Default)]
pub struct Notebook {
    pub cells: Vec<Cell>,
    pub metadata: Map<String, Value>,
}

impl Cell {
    pub fn new(kind: Kind, source: String, metadata: Map<String, Value>) -> Self {
        Self { kind, source, fields: Map::from_iter([("metadata".into(), metadata.into())]) }
    }

    /// Null if the cell has none of that name.
    pub fn metadata(&self, name: &str) -> &Value {
        self.fields.get("metadata").map_or(&Value::Null, |metadata| &metadata[name])
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.metadata("tags").as_array().is_some_and(|tags| tags.iter().any(|it| it == tag))
    }
}

/// Reads text as editors save it: UTF-8 with or without a byte-order mark, UTF-16 with one, or else Latin-1.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes)
            .unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect()),
    };
    Ok(crate::syntax::normalise(&text))
}

/// Refuses to write a notebook to `output` if that is the file `source`, under any name, in another format.
pub fn protect_source(source: &Path, output: &Path) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_same_file = identity(source).is_some_and(|source| identity(output) == Some(source));
    ensure!(
        !is_same_file || has_extension(source, "ipynb"),
        "writing {} would replace {} with a notebook's JSON. Choose another output",
        output.display(),
        source.display()
    );
    Ok(())
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

impl Notebook {
    pub fn read(path: &Path) -> Result<Self> {
        let parse = match path {
            _ if has_extension(path, "ipynb") => Self::from_ipynb,
            _ if has_extension(path, "md") => Self::from_markdown,
            _ => bail!("{} is not a notebook: its name must end in .ipynb or .md", path.display()),
        };
        parse(&read_text(path)?).with_context(|| format!("{} cannot be read as a notebook", path.display()))
    }

    /// The file is replaced whole or not at all.
    pub fn write(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            let folder =
                path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            let everyone = PermissionsExt::from_mode(0o666);
            let file = tempfile::Builder::new().permissions(everyone).tempfile_in(folder)?;
            std::fs::write(&file, self.to_ipynb()?)?;
            file.persist(path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
