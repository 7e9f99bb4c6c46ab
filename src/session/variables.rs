//! Accounts for the Rust variables after each cell: gives back those that a failed cell did not use up, and names
//! those that are gone.

use super::Session;
use crate::output::CellError;
use crate::rust::variables::{self, Stored};
use crate::syntax::Rewritten;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Variables {
    pub stored: Stored,
    /// The variables that evcxr knows of, with their types.
    pub known: BTreeMap<String, String>,
    /// The `let` of each variable that is in the store, and that evcxr has yet to learn of again.
    to_restore: BTreeMap<String, String>,
}

impl Variables {
    pub fn names(&self) -> Vec<String> {
        self.known.keys().cloned().collect()
    }

    /// The process that held them has ended.
    pub fn lose_all(&mut self) {
        self.stored.types.clear();
        self.to_restore.clear();
    }
}

/// "`a`", "`a` and `b`", or "`a`, `b` and `c`".
fn list<'n>(names: impl IntoIterator<Item = &'n String>) -> String {
    warpbook_model::wording::listed(names.into_iter().map(|name| format!("`{name}`")))
}

fn are_gone(names: &[String]) -> String {
    match names {
        [name] => format!("The variable `{name}` is gone"),
        _ => format!("The variables {} are gone", list(names)),
    }
}

impl Session {
    /// The variables that the code which evcxr built last would misread, and the edits that cause that.
    pub(super) fn outdated_variables(&self) -> BTreeMap<String, BTreeSet<String>> {
        self.variables.stored.outdated(&self.engine.layouts())
    }

    /// Drops the variables, and says why.
    pub(super) fn drop_outdated(&mut self, outdated: BTreeMap<String, BTreeSet<String>>) {
        let mut by_cause: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, edited) in outdated {
            self.variables.stored.types.remove(&name);
            by_cause.entry(edited).or_default().push(name);
        }
        for (edited, names) in by_cause {
            let (its, it) =
                if names.len() == 1 { ("its type depends", "it") } else { ("their types depend", "them") };
            let (gone, edited) = (are_gone(&names), list(&edited));
            self.output
                .note(&format!("{gone}, because {its} on {edited}, which changed. Create {it} again."));
        }
    }

    /// After a cell that did not compile: says why it could not name a variable, if that is for an edit in it.
    pub(super) fn explain_unusable(&mut self, error: &CellError) {
        for (name, edited) in self.outdated_variables() {
            if error.traceback.contains(&format!("cannot find value `{name}`")) {
                self.output.note(&format!(
                    "This cell cannot use `{name}`, because it changes {}, on which the type of `{name}` depends. \
                     Nothing has changed so far. Create `{name}` again in this cell.",
                    list(&edited)
                ));
            }
        }
    }

    /// Names the variables that evcxr dropped because the name of their type has come to mean another type.
    pub(super) fn account_for_retyped(&mut self) {
        let generated = self.engine.generated();
        let (taken, known) = (variables::taken(&generated), &self.variables.known);
        let is_retyped =
            |name: &String, _: &mut String| !known.contains_key(name) && !taken.contains_key(&**name);
        for (name, type_name) in self.variables.stored.types.extract_if(.., is_retyped) {
            let gone = are_gone(&[name]);
            self.output
                .note(&format!("{gone}, because `{type_name}` now means another type. Create it again."));
        }
    }

    /// After a cell that compiled. If it failed, `left` are the variables that it left in the store.
    pub(super) fn account_for_variables(&mut self, left: Option<Vec<String>>) {
        let (generated, layouts) = (self.engine.generated(), self.engine.layouts());
        let taken = variables::taken(&generated);
        let mut outdated = self.variables.stored.outdated(&layouts);
        // A cell with only items has no code that takes variables, so there evcxr still has the outdated ones.
        outdated.retain(|name, _| !(taken.contains_key(&**name) && self.variables.known.contains_key(name)));
        let mut types = self.variables.known.clone();
        types.retain(|name, _| !outdated.contains_key(name));
        self.drop_outdated(outdated);
        self.account_for_retyped();
        let mut moved = Vec::new();
        for (name, type_name) in &self.variables.stored.types {
            let (Some(left), Some(start), false) = (&left, taken.get(&**name), types.contains_key(name))
            else {
                continue;
            };
            if left.contains(name) {
                let restore = format!("{start}: {type_name} =\nevcxr_variable_store.restore({name:?});\n");
                self.variables.to_restore.insert(name.clone(), restore);
            } else {
                moved.push(name.clone());
            }
        }
        if !moved.is_empty() {
            let it = if moved.len() == 1 { "it" } else { "them" };
            self.output.note(&format!("{}, because this cell moves {it}.", are_gone(&moved)));
        }
        self.variables.stored = Stored { types, layouts };
    }

    /// Makes evcxr know exactly the variables that the store holds, by a cell of its own.
    pub(super) fn settle_variables(&mut self) -> Result<(), CellError> {
        let Variables { stored, known, to_restore } = &self.variables;
        if to_restore.is_empty() && known.keys().eq(stored.types.keys()) {
            return Ok(());
        }
        let code = to_restore.values().cloned().collect::<String>() + "()";
        // The interrupt that stopped the learner's cell is not meant for this one.
        let was_interrupted = self.interrupt.is_raised();
        self.interrupt.clear();
        let outcome = self.evaluate(Rewritten::statement(&code).text, Vec::new());
        if was_interrupted {
            self.interrupt.raise();
        }
        let was_stopped = self.cell_socket.ending.take().is_some_and(|ending| ending.stop.is_some());
        if outcome?.is_ok() {
            self.variables.stored.types = self.variables.known.clone();
        }
        if was_stopped {
            return Err(CellError::interrupted("Nothing was lost."));
        }
        let restored = std::mem::take(&mut self.variables.to_restore).into_keys();
        let lost: Vec<_> = restored.filter(|name| !self.variables.known.contains_key(name)).collect();
        if !lost.is_empty() {
            self.output.note(&format!("{}, because this cell failed.", are_gone(&lost)));
        }
        Ok(())
    }
}
