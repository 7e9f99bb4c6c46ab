//! A bug that the host's side has found.

use crate::FindingKind;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostBug {
    pub kind: FindingKind,
    pub message: String,
    pub cause: Option<String>,
}

impl HostBug {
    pub fn kind(&self) -> FindingKind {
        self.kind
    }
}
