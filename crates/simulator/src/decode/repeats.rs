//! Finds the loads and stores whose address register an earlier one has just used, as in `a[i]` and `a[i + 1]`.

use crate::code::{AddressMemo, Function, Op, REMEMBERED_ADDRESSES, Role};
use crate::lanes::Value;

pub fn find(function: &mut Function) {
    // In each slot, an address register and the size of the access that used it.
    let mut known: [Option<(Value, u32)>; REMEMBERED_ADDRESSES] = Default::default();
    let (mut last_uses, stretches) =
        ([0; REMEMBERED_ADDRESSES], super::allocate::stretches(&mut function.ops));
    for (index, op) in function.ops.iter_mut().enumerate() {
        if index > 0 && stretches[index] != stretches[index - 1] {
            known = Default::default();
        }
        if let Op::Load(access) | Op::Store(access) = op
            && access.is_plain()
        {
            let key = Some((access.address, access.bytes));
            let least_useful = (0..REMEMBERED_ADDRESSES).min_by_key(|&it| (known[it] != key, last_uses[it]));
            let slot = least_useful.unwrap_or_default();
            access.memo = AddressMemo { slot: slot as u8, is_known: known[slot] == key };
            (known[slot], last_uses[slot]) = (key, index + 1);
        }
        op.operands(|written, role| {
            for slot in known.iter_mut().filter(|_| role == Role::Write) {
                slot.take_if(|(address, _)| address.overlaps(*written));
            }
        });
    }
}
