//! Finds arithmetic that overflows an `int`, and a column that is outside its row.

use crate::execute::{ArrayAccess, Running};
use crate::lanes::{Row, Value, WARP, first_lane};
use warpbook_model::{Bug, DataType, FindingKind};

pub fn check_overflow(at: &Running, operator: char, operands: [Value; 2]) {
    let [a, b] = operands.map(|operand| at.registers.get(operand.reg));
    let overflows = |operation: fn(i32, i32) -> Option<i32>| {
        at.path.mask & Row::select(|lane| operation(a[lane] as i32, b[lane] as i32).is_none())
    };
    let mask = match operator {
        '+' => overflows(i32::checked_add),
        '-' => overflows(i32::checked_sub),
        _ => overflows(i32::checked_mul),
    };
    if mask != 0 {
        let operands = [a, b].map(|row| (row[first_lane(mask)] as i32).into());
        let finding = || at.finding(Bug::SignedOverflow { operator, operands }, mask);
        at.warn(FindingKind::Overflow, [at.line(); 2], mask.count_ones(), finding);
    }
}

/// The number of columns, if the type is an array whose innermost rows have this many bytes.
fn columns(mut data_type: &DataType, row_bytes: u64) -> Option<u64> {
    while let DataType::Array { of, .. } = data_type {
        match **of {
            DataType::Array { len, of: ref element } if of.size() == row_bytes => {
                return (!matches!(**element, DataType::Array { .. })).then_some(len);
            }
            _ => data_type = of,
        }
    }
    None
}

#[derive(Default)]
pub struct Columns {
    /// Where each lane's row starts in the next access, and its size.
    row: Option<([u64; WARP], u64)>,
}

impl Columns {
    pub fn expect(&mut self, at: &Running, start: Value, bytes: u64) {
        self.row = Some((std::array::from_fn(|lane| at.registers.lane(start, lane)), bytes));
    }

    pub fn accessed(&mut self, at: &Running, &ArrayAccess { access, located, action, .. }: &ArrayAccess) {
        let Some((starts, bytes)) = self.row.take() else { return };
        let offset = |lane: usize| at.address(access, lane).wrapping_sub(starts[lane]);
        let mask = located.mask & Row::select(|lane| offset(lane) >= bytes);
        if mask != 0
            && let Some(element) = at.element(access, first_lane(mask))
            && let Some(columns) = columns(&element.array_type, bytes)
        {
            let column = (offset(first_lane(mask)) as i64).div_euclid((bytes / columns) as i64);
            let finding = || at.finding(Bug::ColumnPastRow { action, element, column, columns }, mask);
            at.warn(FindingKind::Suspicious, [at.line(); 2], mask.count_ones(), finding);
        }
    }
}
