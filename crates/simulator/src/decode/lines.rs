//! Finds the learner's own line behind each instruction.

use crate::code::{LineId, Source};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::HashMap;
use std::hash::BuildHasher;
use warpbook_model::SourceLine;
use warpbook_ptx::Position;

/// Parts of the paths of the toolkit's and the system's headers.
const HEADER_FOLDERS: [&str; 8] = [
    "/nvidia/cu",
    "/include/cccl/",
    "/include/crt/",
    "/include/cooperative_groups",
    "/include/c++/",
    "/usr/include/",
    "-linux/include/",
    "/bin/../include/",
];

const STANDARD_HEADERS: [&str; 14] = [
    "assert.h",
    "complex.h",
    "ctype.h",
    "float.h",
    "inttypes.h",
    "limits.h",
    "math.h",
    "stdbool.h",
    "stddef.h",
    "stdint.h",
    "stdio.h",
    "stdlib.h",
    "string.h",
    "time.h",
];

fn is_learners(path: &str, toolkit_folders: &[&str]) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.starts_with("cell-")
        || name.contains('.')
            && !name.starts_with("__nv")
            && !STANDARD_HEADERS.contains(&name)
            && !HEADER_FOLDERS.iter().any(|folder| path.contains(folder))
            && !toolkit_folders.iter().any(|folder| path.starts_with(folder))
}

pub struct Lines {
    /// The learner's files.
    files: FxHashMap<u32, String>,
    has_groups: bool,
    positions: Vec<Position>,
    ids: FxHashMap<Position, LineId>,
    /// What the latest `.loc` for each position came to, which is how a chain of inlined calls is given.
    latest: FxHashMap<Position, Source>,
}

impl Lines {
    pub(super) fn new(files: &HashMap<u32, String>) -> Self {
        // Wherever the toolkit is, its headers' names give its folder away.
        let toolkit_folders: Vec<&str> = files
            .values()
            .filter_map(|path| Some((path, path.rfind("/include/")? + "/include/".len())))
            .filter(|(path, end)| {
                ["cuda", "curand", "sm_", "device_", "vector_", "mma.h"]
                    .iter()
                    .any(|n| path[*end..].starts_with(n))
            })
            .map(|(path, end)| &path[..end])
            .collect();
        let own = files.iter().filter(|(_, path)| is_learners(path, &toolkit_folders));
        Self {
            files: own.map(|(&index, path)| (index, path.clone())).collect(),
            has_groups: files.values().any(|path| path.contains("/cooperative_groups")),
            positions: Vec::new(),
            ids: FxHashMap::default(),
            latest: FxHashMap::default(),
        }
    }

    /// Whether the module uses cooperative groups.
    pub(super) fn has_groups(&self) -> bool {
        self.has_groups
    }

    pub(super) fn id(&mut self, position: Position) -> Option<LineId> {
        (position.line != 0 && self.files.contains_key(&position.file)).then(|| {
            *self.ids.entry(position).or_insert_with(|| {
                self.positions.push(position);
                LineId(self.positions.len() as u32)
            })
        })
    }

    pub(super) fn enter(
        &mut self,
        position: Position,
        inlined_at: Option<Position>,
        previous: Source,
    ) -> Source {
        // Line 0 marks code that the optimiser merged from several lines.
        if position.line == 0 {
            return previous;
        }
        let caller = inlined_at.map(|call| match self.latest.get(&call) {
            Some(&caller) => caller,
            None => self.enter(call, None, previous),
        });
        let caller = caller.unwrap_or_default();
        let own = self.id(position);
        let (line, is_in_header) = (own.unwrap_or(caller.line), own.is_none());
        let source = Source {
            line,
            is_in_header,
            position: FxBuildHasher.hash_one((position, caller.position)) as u32,
            ..Source::default()
        };
        self.latest.insert(position, source);
        source
    }

    pub fn get(&self, id: LineId) -> Option<SourceLine> {
        let position = self.positions.get((id.0 as usize).checked_sub(1)?)?;
        let path = self.files.get(&position.file)?;
        // The compiler puts its working folder before the name that `#line` gives.
        let name = path.rsplit('/').next().filter(|name| name.starts_with("cell-")).unwrap_or(path);
        Some(SourceLine { file: name.into(), line: position.line, column: position.column })
    }
}
