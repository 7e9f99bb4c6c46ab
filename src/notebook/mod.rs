//! Notebooks as files: Jupyter's JSON, and the Markdown form that jupytext reads.

mod ipynb;
mod markdown;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{UTF_8, WINDOWS_1252};
use serde_json::{Map, Value, json};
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

/// What a notebook's metadata says of its kernel.
pub fn kernelspec() -> Value {
    json!({"name": "warpbook", "display_name": "warpbook (CUDA and Rust)", "language": "rust"})
}

pub fn language_info() -> Value {
    json!({
        "name": "rust",
        "version": "2024",
        "mimetype": "text/rust",
        "file_extension": ".rs",
        "pygments_lexer": "rust",
        "codemirror_mode": "rust",
    })
}

/// A byte-order mark names the file's encoding. With none, a file that is not UTF-8 is read as Latin-1.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let unmarked = if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    Ok(crate::syntax::normalise(&unmarked.decode(&bytes).0))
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

    /// Makes Jupyter open the notebook with warpbook.
    pub fn name_kernel(&mut self) {
        self.metadata
            .extend([("kernelspec".into(), kernelspec()), ("language_info".into(), language_info())]);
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
