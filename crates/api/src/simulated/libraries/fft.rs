//! The plans of cuFFT, and where the signals of each lie in memory.

use crate::blas::refusal;
use crate::calls::{Address, Pointer, Stream};
use crate::channel::Result;
use crate::simulated::Runtime;
use bytemuck::Pod;
use warpbook_model::host_bug::ArgumentRule;
use warpbook_model::routine::{Axis, Math, Operand, Routine};
use warpbook_model::{DeviceAddress, Scalar};

/// The values of `cufftResult`.
const INVALID_PLAN: u32 = 1;
const INVALID_TYPE: u32 = 3;
const INVALID_VALUE: u32 = 4;
pub const EXEC_FAILED: u32 = 6;
const INVALID_SIZE: u32 = 8;

/// Each `cufftType`. R and D are real, C and Z complex, and D and Z of double precision.
const KINDS: [(u32, &str); 6] =
    [(0x29, "C2C"), (0x2a, "R2C"), (0x2c, "C2R"), (0x69, "Z2Z"), (0x6a, "D2Z"), (0x6c, "Z2D")];

/// How `cufftPlanMany` is told that the signals of one side lie, in elements.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The sides of the array that a signal is a part of.
    embedding: [u64; 3],
    step: i64,
    distance: i64,
}

#[derive(Clone, Copy)]
struct Transform {
    kind: &'static str,
    sides: [u64; 3],
    /// Of the input and of the output. Without them, there are no gaps.
    layouts: Option<[Layout; 2]>,
    batch: u64,
}

pub struct Plan {
    pub stream: Stream,
    transform: Option<Transform>,
}

fn positive(name: &str, value: i32) -> Result<u64> {
    if value < 1 {
        Err(refusal(INVALID_SIZE, name, value, ArgumentRule::AtLeast(1)))
    } else {
        Ok(value as u64)
    }
}

/// With ones in front, to make three.
fn padded(sides: &[i32]) -> [u64; 3] {
    std::array::from_fn(|axis| {
        (axis + sides.len()).checked_sub(3).map_or(1, |index| sides[index].max(0) as u64)
    })
}

impl Layout {
    /// The sides of `cufftPlanMany`, and its layouts if it is given both.
    pub fn read<T: Pod + Into<i64>>(
        runtime: &Runtime,
        rank: i32,
        sides: Pointer<T>,
        given: [(Pointer<T>, T, T); 2],
    ) -> Result<(Vec<i32>, Option<[Self; 2]>)> {
        if !(1..=3).contains(&rank) {
            return Err(refusal(INVALID_VALUE, "rank", rank, ArgumentRule::Among("rank from 1 to 3".into())));
        }
        let narrow = |value: T| value.into().clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        let take = |from| -> Result<Vec<i32>> {
            Ok(runtime.channel().take_all(from, rank as u64)?.into_iter().map(narrow).collect())
        };
        let layout = |(embedding, step, distance): (_, T, T)| -> Result<Self> {
            Ok(Self {
                embedding: padded(&take(embedding)?),
                step: positive("stride", narrow(step))? as i64,
                distance: distance.into(),
            })
        };
        let is_plain = given.iter().any(|(embedding, ..)| embedding.is_null());
        Ok((take(sides)?, if is_plain { None } else { Some([layout(given[0])?, layout(given[1])?]) }))
    }

    /// The `cufftType` that turns one `cudaDataType` into another.
    pub fn kind_for(from: u32, to: u32) -> Result<u32> {
        let letter = |data_type| match data_type {
            0 => 'R',
            1 => 'D',
            4 => 'C',
            5 => 'Z',
            _ => '?',
        };
        let name = format!("{}2{}", letter(from), letter(to));
        let found = KINDS.iter().find(|(_, kind)| *kind == name).map(|&(number, _)| number);
        found.ok_or_else(|| crate::unsupported("cufftXtMakePlanMany, with these types of elements"))
    }
}

impl Transform {
    /// `side` is 0 for the input and 1 for the output.
    fn operand(&self, side: usize, start: Address, is_in_place: bool) -> Operand {
        let is_complex = |side: usize| matches!(self.kind.as_bytes()[2 * side], b'C' | b'Z');
        let [depth, height, width] = self.sides;
        let half = width / 2 + 1;
        let (len, row) = match (is_complex(side), is_complex(1 - side)) {
            (true, true) => (width, width),
            (true, false) => (half, half),
            // Each row has room for its spectrum.
            (false, _) => (width, if is_in_place { 2 * half } else { width }),
        };
        let plain = Layout {
            embedding: [depth, height, row],
            step: 1,
            distance: (depth * height).wrapping_mul(row) as i64,
        };
        let Layout { embedding, step, distance } = self.layouts.map_or(plain, |layouts| layouts[side]);
        let steps = [embedding[1] * embedding[2], embedding[2], 1]
            .map(|elements| step.saturating_mul(elements as i64));
        let axes = std::array::from_fn(|axis| Axis { len: [depth, height, len][axis], step: steps[axis] });
        let scalar = if self.kind.contains('Z') { Scalar::F64 } else { Scalar::F32 };
        let signal = Operand::new(["idata", "odata"][side], DeviceAddress(start), scalar, axes);
        Operand { is_complex: is_complex(side), ..signal }.repeated(self.batch, distance)
    }
}

impl Runtime {
    pub fn create_plan(&mut self) -> i32 {
        self.libraries.last_plan += 1;
        self.libraries.plans.insert(self.libraries.last_plan, Plan { stream: Stream::NULL, transform: None });
        self.libraries.last_plan
    }

    pub fn plan(&mut self, plan: i32) -> Result<&mut Plan> {
        let unknown = || refusal(INVALID_PLAN, "plan", plan, ArgumentRule::Handle("cufftPlan1d".into()));
        self.libraries.plans.get_mut(&plan).ok_or_else(unknown)
    }

    pub fn destroy_plan(&mut self, plan: i32) -> Result<()> {
        self.plan(plan)?;
        self.libraries.plans.remove(&plan);
        Ok(())
    }

    pub fn make_plan(
        &mut self,
        plan: i32,
        sides: &[i32],
        layouts: Option<[Layout; 2]>,
        kind: u32,
        batch: i32,
    ) -> Result<()> {
        sides.iter().try_for_each(|&side| positive("n", side).map(drop))?;
        let unknown = || refusal(INVALID_TYPE, "type", kind, ArgumentRule::Among("cufftType".into()));
        let kind = KINDS.iter().find(|(number, _)| *number == kind).ok_or_else(unknown)?.1;
        self.plan(plan)?.transform =
            Some(Transform { kind, sides: padded(sides), layouts, batch: positive("batch", batch)? });
        Ok(())
    }

    pub fn give_plan(
        &mut self,
        result: Pointer<i32>,
        sides: &[i32],
        layouts: Option<[Layout; 2]>,
        kind: u32,
        batch: i32,
    ) -> Result<()> {
        let plan = self.create_plan();
        self.make_plan(plan, sides, layouts, kind, batch).and_then(|()| self.channel().give(result, plan))
    }

    /// Only a complex transform has a `direction`.
    pub fn transform(&mut self, plan: i32, from: Address, to: Address, direction: Option<i32>) -> Result<()> {
        let name = self.program.caller.function.to_string();
        let (kind, &mut Plan { stream, transform }) =
            (name.trim_start_matches("cufftExec"), self.plan(plan)?);
        let unfit = |status| refusal(status, "plan", plan, ArgumentRule::PlanFor(kind.into()));
        let transform = transform.ok_or_else(|| unfit(INVALID_PLAN))?;
        // `cufftXtExec` takes any plan, and a direction whether it needs one or not.
        let kind = if name == "cufftXtExec" { transform.kind } else { kind };
        if transform.kind != kind {
            return Err(unfit(INVALID_VALUE));
        }
        if let Some((name, _)) = [("idata", from), ("odata", to)].into_iter().find(|(_, start)| *start == 0) {
            return Err(refusal(INVALID_VALUE, name, 0, ArgumentRule::NotZero));
        }
        let is_inverse = match direction.filter(|_| matches!(kind, "C2C" | "Z2Z")) {
            None => kind.ends_with(['R', 'D']),
            Some(sign @ (-1 | 1)) => sign == 1,
            Some(other) => {
                let rule = ArgumentRule::Among("CUFFT_FORWARD` or `CUFFT_INVERSE".into());
                return Err(refusal(INVALID_VALUE, "direction", other, rule));
            }
        };
        let operands =
            vec![transform.operand(0, from, from == to), transform.operand(1, to, from == to).output()];
        self.give_routine(stream, Routine { name, math: Math::Transform { is_inverse }, operands })
    }
}
