//! Finds `extern __shared__` arrays that are taken to be separate.
//!
//! A kernel may well use one for each type or each step. It is the mistake only when a value that was written through
//! one array is overwritten through another before anything has read it, and is then looked for in the first.

use crate::execute::{Action, ArrayAccess, Backing, Line, Running};
use crate::lanes::lanes;
use rustc_hash::FxHashMap;
use warpbook_model::{Bug, FindingKind, Label};

#[derive(Clone, Copy)]
struct Write {
    array: u32,
    line: Line,
    is_wanted: bool,
    /// The array whose value it replaced.
    overwrote: Option<u32>,
}

#[derive(Default)]
pub struct Aliases {
    /// The array that the next access is through.
    next: Option<u32>,
    /// The latest write at each offset.
    writes: FxHashMap<usize, Write>,
}

impl Aliases {
    pub fn expect(&mut self, array: u32) {
        self.next = Some(array);
    }

    pub fn accessed(
        &mut self,
        at: &Running,
        &ArrayAccess { access, located, action, changed, .. }: &ArrayAccess,
    ) {
        let array = self.next.take();
        if located.backing != Backing::Shared || array.is_none() && self.writes.is_empty() {
            return;
        }
        for lane in lanes(located.mask) {
            let offset = located.offset(lane);
            match (action, array, self.writes.get_mut(&offset)) {
                (Action::Read, _, Some(write)) => {
                    write.is_wanted = false;
                    if let Some(read) = array.filter(|_| write.overwrote == array) {
                        report(at, lane, read, write);
                    }
                }
                (Action::Write, Some(array), old) => {
                    let lost = |old: &mut Write| match old.array == array {
                        true => old.overwrote,
                        false => (old.is_wanted && changed >> lane & 1 == 1).then_some(old.array),
                    };
                    // Memory is often cleared through one type, and then used through another.
                    let is_wanted =
                        access.data[..access.words()].iter().any(|&it| at.registers.get(it)[lane] != 0);
                    let write = Write { array, line: at.line(), is_wanted, overwrote: old.and_then(lost) };
                    self.writes.insert(offset, write);
                }
                _ => drop(self.writes.remove(&offset)),
            }
        }
    }
}

fn report(at: &Running, lane: usize, read: u32, write: &Write) {
    at.warn(FindingKind::Suspicious, [at.line(); 2], 1, || {
        let arrays = [read, write.array].map(|index| &at.module.program.code.shared[index as usize]);
        let [read, other] = arrays.map(|it| it.array.name.clone().unwrap_or_default());
        let declared = arrays.iter().zip([&read, &other]).map(|(array, name)| {
            (Line { module: at.module.index, id: array.declared }, Label::Declared(name.clone()))
        });
        let lines: Vec<_> = [(at.line(), Label::Bug), (write.line, Label::EarlierAccess)]
            .into_iter()
            .chain(declared)
            .collect();
        at.executor.grid.finding(Bug::AliasedSharedArrays { read, other }, at.thread(lane), lines)
    });
}
