//! Finds the `float` results whose NaN need not have a GPU's bits, as only further arithmetic reads them.

use super::allocate::first_row;
use crate::code::{Function, Op, Role};
use crate::lanes::{LaneLoop, Value};

/// Each of `quicker` is the index of an op, and a loop for it that leaves a NaN as the host made it. No such op's
/// result depends on the bits of a NaN among its sources.
pub fn skip_unseen(function: &mut Function, registers: &[Value], quicker: &[(usize, LaneLoop)]) {
    let mut is_arithmetic = vec![false; function.ops.len()];
    quicker.iter().for_each(|&(index, _)| is_arithmetic[index] = true);
    let mut is_seen = vec![false; registers.len()];
    let mut see = |value: &Value| first_row(registers, value).into_iter().for_each(|row| is_seen[row] = true);
    function.results.iter().for_each(&mut see);
    for (op, _) in function.ops.iter_mut().zip(is_arithmetic).filter(|(_, is_arithmetic)| !is_arithmetic) {
        op.operands(|value, role| {
            if role == Role::Read {
                see(value)
            }
        });
    }
    for &(index, lane_loop) in quicker {
        if let Op::Compute(op) = &mut function.ops[index]
            && first_row(registers, &op.to).is_some_and(|row| !is_seen[row])
        {
            op.lane_loop = lane_loop;
        }
    }
}
