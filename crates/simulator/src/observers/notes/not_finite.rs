//! Finds a NaN or an infinity that is made from finite numbers and reaches global memory.
//!
//! There are only three such values, so each thread remembers where its latest one of each came from. Once a block
//! has also been given one of them, as an input or a constant, the two cannot be told apart and neither is reported.

use crate::code::Float;
use crate::execute::{Action, ArrayAccess, Backing, Line, Running};
use crate::float::Format;
use crate::lanes::{Row, lanes};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warpbook_model::finding::Operation;
use warpbook_model::{Bug, FindingKind, Label, Scalar};

const TYPES: [(Scalar, Format); 4] = [
    (Scalar::F16, Format::Half),
    (Scalar::Bf16, Format::Brain),
    (Scalar::F32, Format::Single),
    (Scalar::F64, Format::Double),
];

/// An index for NaN, infinity and minus infinity.
fn class(value: f64) -> Option<usize> {
    (!value.is_finite()).then(|| if value.is_nan() { 0 } else { 1 + usize::from(value < 0.0) })
}

fn read(at: &Running, Float { value, format }: Float, lane: usize) -> f64 {
    format.widen(at.registers.lane(value, lane) & u64::MAX >> (64 - format.storage_bits()))
}

/// The running lanes in which a register is not finite, with its class.
fn not_finite(at: &Running, float: Float) -> impl Iterator<Item = (usize, usize)> {
    let mask = match float.format {
        Format::Single => {
            Row::select(|lane| !f32::from_bits(at.registers.get(float.value.reg)[lane]).is_finite())
        }
        _ => !0,
    };
    lanes(mask & at.path.mask).filter_map(move |lane| Some((lane, class(read(at, float, lane))?)))
}

/// An operation on finite numbers whose result is not finite.
struct Origin {
    line: Line,
    thread: u32,
    operation: Operation,
    operands: Vec<f64>,
    result: (f64, Format),
}

/// By the id of an access, the format of the numbers in the array that it reaches, if they are floating-point.
#[derive(Default)]
pub struct Formats(FxHashMap<u32, Option<Format>>);

impl Formats {
    fn of(&mut self, at: &Running, &ArrayAccess { access, located, .. }: &ArrayAccess) -> Option<Format> {
        *self.0.entry(access.id).or_insert_with(|| {
            let element = at.element(access, lanes(located.mask).next()?)?;
            let scalar = element.array_type.scalar_at(element.offset as u64)?;
            TYPES.iter().find(|it| it.0 == scalar && scalar.size() <= access.bytes.into()).map(|it| it.1)
        })
    }
}

#[derive(Default)]
pub struct NotFinite {
    /// By thread and class.
    origins: FxHashMap<(u32, usize), Arc<Origin>>,
    /// By class: the block's first origin, and whether all others are on the same line.
    first: [Option<(Arc<Origin>, bool)>; 3],
    is_given: [bool; 3],
}

impl NotFinite {
    /// A value that the thread did not make came from another, through shared memory or a shuffle.
    fn origin(&self, thread: u32, class: usize) -> Option<&Arc<Origin>> {
        let others = || self.first[class].as_ref().filter(|(_, is_sole)| *is_sole).map(|(origin, _)| origin);
        self.origins.get(&(thread, class)).or_else(others).filter(|_| !self.is_given[class])
    }

    pub fn given(&mut self, at: &Running, float: Float) {
        not_finite(at, float).for_each(|(_, class)| self.is_given[class] = true);
    }

    pub fn computed(&mut self, at: &Running, operation: &Operation, operands: &[Float], result: Float) {
        for (lane, made) in not_finite(at, result) {
            let (thread, values) =
                (at.rank(lane), || operands.iter().map(|&operand| read(at, operand, lane)));
            let origin = match values().find_map(class) {
                Some(inherited) => self.origin(thread, inherited).cloned(),
                None => Some(Arc::new(Origin {
                    line: at.line(),
                    thread,
                    operation: operation.clone(),
                    operands: values().collect(),
                    result: (read(at, result, lane), result.format),
                })),
            };
            let Some(origin) = origin else {
                self.is_given[made] = true;
                continue;
            };
            let (first, is_sole) = self.first[made].get_or_insert_with(|| (origin.clone(), true));
            *is_sole &= first.line == origin.line;
            self.origins.insert((thread, made), origin);
        }
    }

    pub fn accessed(&mut self, at: &Running, event: &ArrayAccess, formats: &mut Formats) {
        let &ArrayAccess { access, located, action, .. } = event;
        let is_read = action == Action::Read;
        if !matches!(located.backing, Backing::Global(_)) || !is_read && self.origins.is_empty() {
            return;
        }
        let Some(format) = formats.of(at, event) else { return };
        let (memory, size) =
            (located.backing.open(at.executor, at.block, at.warp), format.storage_bits() / 8);
        for lane in lanes(located.mask) {
            for place in (located.offset(lane)..).step_by(size as usize).take((access.bytes / size) as usize)
            {
                let value = match format {
                    Format::Single => memory.get::<f32>(place).into(),
                    Format::Double => memory.get(place),
                    _ => format.widen(memory.get::<u16>(place).into()),
                };
                match class(value) {
                    Some(class) if is_read => self.is_given[class] = true,
                    Some(class) if let Some(origin) = self.origin(at.rank(lane), class) => {
                        report(at, event, lane, origin)
                    }
                    _ => {}
                }
            }
        }
    }
}

fn report(at: &Running, event: &ArrayAccess, lane: usize, origin: &Origin) {
    at.warn(FindingKind::Nan, [origin.line; 2], 1, || {
        let (grid, (result, format)) = (at.executor.grid, origin.result);
        let bug = Bug::NotFinite {
            operation: origin.operation.clone(),
            operands: origin.operands.iter().map(|value| value.to_bits()).collect(),
            result: result.to_bits(),
            result_type: TYPES.iter().find(|it| it.1 == format).map_or("float", |it| it.0.c_name()).into(),
            stored: at.element(event.access, lane),
        };
        let stored = (!grid.is_same_line(at.line(), origin.line)).then_some((at.line(), Label::Stored));
        let lines = [(origin.line, Label::Bug)].into_iter().chain(stored);
        grid.finding(bug, grid.thread(at.block.index, origin.thread), lines)
    });
}
