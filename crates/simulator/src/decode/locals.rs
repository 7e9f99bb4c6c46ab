//! Lays out a function's local memory, and gives each of its arrays an address range of its own.
//!
//! The compiler merges a function's arrays into one depot, and takes the address of each as the depot's address
//! plus a constant. In a `-G` build the debug information says which array begins at each such offset.

use super::builder::Builder;
use super::{Lowered, malformed};
use crate::code::{Array, Op};
use crate::lanes::Value;
use crate::memory::address::LocalAddress;
use warpbook_model::DataType;
use warpbook_ptx::{Operand, Statement, Variable};

impl Builder<'_, '_> {
    /// Returns the variable's offset.
    pub(super) fn declare_local(&mut self, variable: &Variable) -> Lowered<u32> {
        let offset = self.function.local_bytes.next_multiple_of(variable.align.max(4));
        let end = (u64::from(offset) + variable.size).next_multiple_of(4);
        if end > crate::hardware::MAX_LOCAL_BYTES.into() {
            return malformed(format!(
                "`{}` needs {end} bytes of local memory in each thread, and 512 KiB is the most that one can have",
                self.function.name
            ));
        }
        self.function.local_bytes = end as u32;
        if self.function.locals.is_empty() {
            self.function.locals.push(Array { name: None, offset: 0, bytes: 0, data_type: DataType::Void });
        }
        self.function.locals[0].bytes = end as u32;
        if !self.context.module.debug || !variable.name.starts_with("__local_depot") {
            return Ok(offset);
        }
        self.depot = Some(offset);
        let known = self.context.names.and_then(|names| names.functions.get(&self.function.symbol));
        let mut locals: Vec<_> = known.iter().flat_map(|function| &function.locals).collect();
        // If there are too many, it is scalars that go without a range.
        locals.sort_by_key(|local| std::cmp::Reverse(local.data_type.size()));
        for local in locals {
            let bytes = local.data_type.size();
            let fits = bytes > 0 && local.offset.saturating_add(bytes) <= variable.size;
            if fits && self.function.locals.len() < LocalAddress::ARRAYS as usize {
                self.function.locals.push(Array {
                    name: Some(local.name.clone()),
                    offset: offset + local.offset as u32,
                    bytes: bytes as u32,
                    data_type: local.data_type.clone(),
                });
            }
        }
        Ok(offset)
    }

    /// Lowers `add d, %SP, offset` if that is the address of a known array.
    pub(super) fn array_address(&mut self, to: Value) -> bool {
        let [_, Operand::Name(base), Operand::Integer(offset)] = &self.instruction.operands[..] else {
            return false;
        };
        let Some(depot) = self.depot.filter(|_| base == "%SP" || base == "%SPL") else { return false };
        let offset = offset.wrapping_add(depot.into());
        let arrays = self.function.locals.iter().enumerate().skip(1);
        let Some((array, _)) = arrays.into_iter().find(|(_, array)| i64::from(array.offset) == offset) else {
            return false;
        };
        self.emit(Op::LocalAddress { to, array: array as u32, offset: offset as u32 });
        true
    }

    /// Copies a device function's parameter to local memory if its address is taken, and returns where to.
    pub(super) fn spill_if_addressed(
        &mut self,
        parameter: &Variable,
        rows: Value,
        body: &[Statement],
    ) -> Lowered<Option<u32>> {
        let takes_address = |statement: &Statement| match statement {
            Statement::Instruction(instruction) if matches!(instruction.opcode(), "mov" | "cvta") => {
                matches!(instruction.operands.get(1), Some(Operand::Name(name) | Operand::Offset(name, _)) if *name == parameter.name)
            }
            _ => false,
        };
        if parameter.space != warpbook_ptx::Space::Parameter || !body.iter().any(takes_address) {
            return Ok(None);
        }
        let offset = self.declare_local(parameter)?;
        let address = self.fresh(2);
        self.emit(Op::LocalAddress { to: address, array: 0, offset });
        for word in 0..parameter.size.div_ceil(4) as u32 {
            let access = self.plain_access(address, (4 * word).into(), 4, &[rows.word(word)], false);
            self.emit(Op::Store(access));
        }
        Ok(Some(offset))
    }
}
