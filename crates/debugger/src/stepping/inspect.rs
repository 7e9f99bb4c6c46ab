//! Answers questions about the stopped warp: its threads' stacks, their variables, and expressions over those.

use super::protocol::{Answer, Entry, Frame, FrameId, Question, Reference};
use crate::Expression;
use crate::expression::{Scope, Value};
use crate::stacks::{self, Missing, Place, Stacks};
use crate::value::text_in;
use warpbook_model::{DataType, Dim3, Field, Scalar};
use warpbook_simulator::follow::{ActiveLanes, NamedArray, Region, lanes_in};

/// Of a longer array or stack, only this many are listed.
const MOST_CHILDREN: u64 = 1024;
/// The elements or fields in the one-line form of a value.
const MOST_PREVIEWED: usize = 8;
const BUILT_IN: [&str; 4] = ["threadIdx", "blockIdx", "blockDim", "gridDim"];

/// One frame of one lane of the running warp. The innermost frame is 0.
#[derive(Clone, Copy)]
pub struct ThreadScope<'a> {
    pub stacks: &'a Stacks,
    pub lanes: &'a dyn ActiveLanes,
    pub lane: usize,
    pub frame: usize,
}

fn dim3(Dim3 { x, y, z }: Dim3) -> Value {
    let field = |(offset, name): (u64, &str)| Field {
        name: name.into(),
        offset,
        data_type: DataType::Scalar(Scalar::U32),
    };
    let fields = [(0, "x"), (4, "y"), (8, "z")].map(field).into();
    let bits = u128::from(x) | u128::from(y) << 32 | u128::from(z) << 64;
    Value { place: Place::Held(bits), data_type: DataType::Struct { name: "dim3".into(), size: 12, fields } }
}

fn array_value(NamedArray { name, data_type, address, bytes }: NamedArray) -> (String, Value) {
    let data_type = match data_type {
        DataType::Array { of, len: 0 } => DataType::Array { len: bytes / of.size().max(1), of },
        DataType::Void => DataType::Array { of: DataType::Scalar(Scalar::U32).into(), len: bytes / 4 },
        known => known,
    };
    (name, Value { place: Place::Memory(address), data_type })
}

impl<'a> ThreadScope<'a> {
    fn frames(&self) -> impl Iterator<Item = stacks::Frame<'a>> {
        let stacks = self.stacks;
        stacks.thread(self.lanes, self.lane).calls.iter().rev().flat_map(|call| call.frames(&stacks.lines))
    }

    /// The outer scopes' first.
    fn variables(&self) -> Vec<(String, Value)> {
        let Some(stacks::Frame { call, variables, .. }) = self.frames().nth(self.frame) else {
            return Vec::new();
        };
        let named = |index: usize| {
            let variable = &call.function.variables[index];
            (variable.name.clone(), Value { place: call.place(index), data_type: variable.data_type.clone() })
        };
        variables.into_iter().map(named).collect()
    }

    fn built_in(&self, name: &str) -> Option<Value> {
        Some(match name {
            "threadIdx" => dim3(self.lanes.thread_id(self.lane).thread),
            "blockIdx" => dim3(self.lanes.thread_id(self.lane).block),
            "blockDim" => dim3(self.lanes.shape().block),
            "gridDim" => dim3(self.lanes.shape().grid),
            "warpSize" => Value { place: Place::Held(32), data_type: DataType::Scalar(Scalar::I32) },
            _ => return None,
        })
    }

    /// The elements or fields of a value. A pointer has what it points to, up to the end of that array.
    fn children(&self, value: &Value, limit: u64) -> Vec<(String, Value)> {
        let elements = |first: Place, of: &DataType, len: u64| {
            let element = |index| Value { place: first.plus(index * of.size()), data_type: of.clone() };
            (0..len.min(limit)).map(|index| (format!("[{index}]"), element(index))).collect()
        };
        match &value.data_type {
            DataType::Array { of, len } => elements(value.place, of, *len),
            DataType::Struct { fields, .. } => (fields.iter().take(limit as usize))
                .map(|it| {
                    (
                        it.name.clone(),
                        Value { place: value.place.plus(it.offset), data_type: it.data_type.clone() },
                    )
                })
                .collect(),
            DataType::Pointer { to, .. }
                if let Ok(Value { place: first @ Place::Memory(address), .. }) = value.dereferenced(self)
                    && let Some(array) =
                        self.lanes.element(address, 1).filter(|array| array.starts_inside()) =>
            {
                elements(
                    first,
                    to,
                    (array.array_bytes - array.offset as u64).checked_div(to.size()).unwrap_or(0),
                )
            }
            _ => Vec::new(),
        }
    }

    fn text(&self, value: &Value, depth: usize) -> String {
        let is_struct = matches!(value.data_type, DataType::Struct { .. });
        if !is_struct && !matches!(value.data_type, DataType::Array { .. }) {
            return match self.read(value.place, value.data_type.size()) {
                Ok(bits) => text_in(self.lanes, bits, &value.data_type),
                Err(Missing::Unset) => "<unset>".into(),
                Err(Missing::Unknown) => "<not kept by the compiler>".into(),
                Err(Missing::InvalidAddress) if value.data_type.size() > 16 => "{…}".into(),
                Err(Missing::InvalidAddress) => "<outside every array>".into(),
            };
        }
        let shown = MOST_PREVIEWED.checked_shr(2 * depth as u32).unwrap_or(0);
        let children = self.children(value, shown as u64 + 1);
        let text = |(index, (name, child)): (usize, &(String, Value))| match (index == shown, is_struct) {
            (true, _) => "…".into(),
            (false, true) => format!("{name} = {}", self.text(child, depth + 1)),
            (false, false) => self.text(child, depth + 1),
        };
        format!("{{{}}}", children.iter().enumerate().map(text).collect::<Vec<_>>().join(", "))
    }
}

impl Scope for ThreadScope<'_> {
    fn look_up(&self, name: &str) -> Option<Value> {
        let find = |all: Vec<(String, Value)>| Some(all.into_iter().rfind(|(known, _)| known == name)?.1);
        (self.built_in(name).or_else(|| find(self.variables())))
            .or_else(|| find(self.lanes.named_arrays().into_iter().rev().map(array_value).collect()))
    }

    fn read(&self, place: Place, bytes: u64) -> Result<u128, Missing> {
        self.stacks.read(self.lanes, self.lane, place, bytes)
    }
}

/// What a reference stands for.
#[derive(Clone)]
enum Group {
    Locals,
    /// Shared, global and constant variables.
    Arrays,
    /// The variables of the other lanes that are running.
    Warp,
    Inside(Value),
}

pub struct Inspector<'a> {
    chosen: ThreadScope<'a>,
    references: Vec<(ThreadScope<'a>, Group)>,
}

impl<'a> Inspector<'a> {
    pub fn new(chosen: ThreadScope<'a>) -> Self {
        Self { chosen, references: Vec::new() }
    }

    fn scope(&self, frame: FrameId) -> ThreadScope<'a> {
        let number = frame.saturating_sub(1) as usize;
        ThreadScope { lane: number % 32, frame: number / 32, ..self.chosen }
    }

    fn refer(&mut self, scope: ThreadScope<'a>, group: Group) -> Reference {
        self.references.push((scope, group));
        self.references.len() as Reference
    }

    fn entry(&mut self, scope: ThreadScope<'a>, (name, value): (String, Value)) -> Entry {
        let (text, c_type) = (scope.text(&value, 0), value.data_type.to_string());
        let children =
            if scope.children(&value, 1).is_empty() { 0 } else { self.refer(scope, Group::Inside(value)) };
        Entry { name, value: text, c_type, children }
    }

    fn children(&mut self, scope: ThreadScope<'a>, group: Group) -> Vec<Entry> {
        let lanes = scope.lanes;
        let mut values = match &group {
            Group::Locals => scope.variables(),
            Group::Arrays => lanes.named_arrays().into_iter().map(array_value).collect(),
            Group::Inside(value) => scope.children(value, MOST_CHILDREN),
            Group::Warp => {
                let entry = |lane| {
                    let other = ThreadScope { lane, ..scope };
                    let texts = other
                        .variables()
                        .into_iter()
                        .map(|(name, it)| format!("{name} = {}", other.text(&it, 1)));
                    let (name, value) = (
                        format!("thread {}", 32 * lanes.warp_index() as usize + lane),
                        texts.collect::<Vec<_>>().join(", "),
                    );
                    Entry { name, value, c_type: String::new(), children: self.refer(other, Group::Locals) }
                };
                return lanes_in(lanes.mask()).map(entry).collect();
            }
        };
        if matches!(group, Group::Locals) {
            // Front ends show one scope at a time, and shared arrays are wanted beside the locals.
            let shared =
                lanes.named_arrays().into_iter().filter(|array| Region::of(array.address) == Region::Shared);
            values.extend(shared.map(array_value));
            values.extend(BUILT_IN.iter().filter_map(|&name| Some((name.into(), scope.built_in(name)?))));
        }
        values.into_iter().map(|named| self.entry(scope, named)).collect()
    }

    pub fn answer(&mut self, question: Question) -> Answer {
        let (chosen, lanes) = (self.chosen, self.chosen.lanes);
        match question {
            Question::Threads => {
                let all = lanes_in(lanes.live()).map(|lane| (lane as u8, lanes.thread_id(lane)));
                Answer::Threads(lanes.shape(), lanes.thread_id(chosen.lane), all.collect())
            }
            Question::Frames(lane) => {
                let scope =
                    ThreadScope { lane: lane.map_or(chosen.lane, |lane| usize::from(lane) % 32), ..chosen };
                let frames =
                    scope.frames().take(MOST_CHILDREN as usize).enumerate().filter_map(|(index, frame)| {
                        let id = (1 + scope.lane + 32 * index) as FrameId;
                        Some(Frame { id, function: frame.name.into(), line: frame.line? })
                    });
                Answer::Frames(lanes.shape(), lanes.thread_id(scope.lane), frames.collect())
            }
            Question::Scopes(frame) => {
                let groups =
                    [("Locals", Group::Locals), ("Warp", Group::Warp), ("Shared and global", Group::Arrays)];
                let entry = |(name, group): (&str, _)| Entry {
                    name: name.into(),
                    children: self.refer(self.scope(frame), group),
                    ..Entry::default()
                };
                Answer::Entries(groups.map(entry).into())
            }
            Question::Children(reference) => {
                match self.references.get((reference as usize).wrapping_sub(1)).cloned() {
                    Some((scope, group)) => Answer::Entries(self.children(scope, group)),
                    None => Answer::Refused("that variable is from before the launch moved on".into()),
                }
            }
            Question::Evaluate(text, frame) => {
                let scope = frame.map_or(chosen, |frame| self.scope(frame));
                match Expression::parse(&text).and_then(|expression| expression.evaluate(&scope)) {
                    Ok(value) => Answer::Entries(vec![self.entry(scope, (text, value))]),
                    Err(why) => Answer::Refused(why),
                }
            }
        }
    }
}
