//! Carries out copies and fills, and finds the variables and arrays that they name.

use super::{NodeWork, Runtime};
use crate::calls::{Address, CopyParameters, CopySide, Extent, PeerCopyParameters, Stream};
use crate::channel::{PIECE_BYTES, Result, fail, invalid};
use crate::copies::{
    DEVICE_TO_DEVICE, DEVICE_TO_HOST, Fill, HOST_TO_DEVICE, INFERRED, Pitched, SymbolCopy, Transfer,
};
use warpbook_context::Movement;
use warpbook_model::command::{Command, StreamId, Wait};
use warpbook_model::host_bug::{RangeProblem, Role};
use warpbook_model::{DeviceAddress, ErrorCode, HostBug};

impl Runtime {
    /// The address and size of the variable that the host knows by `symbol`.
    pub fn symbol(&mut self, symbol: Address) -> Result<(Address, u64)> {
        self.place_managed_variables()?;
        if let Some(&placed) = self.managed_variables.values().find(|placed| placed.0 == symbol) {
            return Ok(placed);
        }
        let Some((symbol, bytes)) = self.program.code.variable(symbol) else {
            let message = "the symbol is not a `__device__` or `__constant__` variable. Pass the variable itself, \
                           with no `&` and no quotes";
            return fail(ErrorCode::INVALID_SYMBOL, message);
        };
        Ok((self.context.locate(&symbol)?.0, bytes))
    }

    pub fn symbol_transfer(&mut self, copy: SymbolCopy) -> Result<Transfer> {
        let SymbolCopy { symbol, other, bytes, offset, direction, is_to_symbol } = copy;
        if self.program.code.variable(symbol).is_none() && self.program.code.variable(other).is_some() {
            self.program.report(self.program.bug(HostBug::SwappedSymbol));
        }
        let (start, size) = self.symbol(symbol)?;
        let (role, natural) =
            if is_to_symbol { (Role::Destination, HOST_TO_DEVICE) } else { (Role::Source, DEVICE_TO_HOST) };
        if offset.saturating_add(bytes) > size {
            let problem =
                RangeProblem::PastEnd { offset, size, element_bytes: 1, variable: Some(String::new()) };
            return Err(self.program.bug(HostBug::BadRange { role, bytes, problem }).into());
        }
        if ![natural, DEVICE_TO_DEVICE, INFERRED].contains(&direction) {
            return fail(ErrorCode::INVALID_DIRECTION, "the direction puts the variable on the host");
        }
        let (to, from) = if is_to_symbol { (start + offset, other) } else { (other, start + offset) };
        Ok(Transfer::flat(to, from, bytes, direction))
    }

    /// A copy with an array counts in that array's elements, and one between pointers in bytes.
    pub fn box_transfer(
        &self,
        CopyParameters { from, to, extent, direction, .. }: CopyParameters,
    ) -> Result<Transfer> {
        let mut element_bytes = 1;
        let mut side = |CopySide { array, position, pointer }| -> Result<Pitched> {
            let (pointer, size) = if array == 0 { (pointer, 1) } else { self.textures.memory(array)? };
            element_bytes = element_bytes.max(size);
            Ok(Pitched::from(pointer)
                .at_position(Extent { width: position.width.wrapping_mul(size), ..position }))
        };
        let (from, to) = (side(from)?, side(to)?);
        Ok(Transfer {
            to,
            from,
            extent: Extent { width: extent.width.saturating_mul(element_bytes), ..extent },
            direction,
        })
    }

    pub fn copy_between(
        &mut self,
        devices: [i32; 2],
        transfer: Transfer,
        stream: Option<Stream>,
    ) -> Result<()> {
        devices.into_iter().try_for_each(|device| self.check_device(device))?;
        self.copy(transfer, stream)
    }

    pub fn copy_box_between(&mut self, copy: PeerCopyParameters, stream: Option<Stream>) -> Result<()> {
        let PeerCopyParameters { from, from_device, to, to_device, extent, .. } = copy;
        let transfer =
            self.box_transfer(CopyParameters { from, to, extent, direction: INFERRED, _padding: 0 })?;
        self.copy_between([to_device, from_device], transfer, stream)
    }

    /// A copy with no stream is a synchronous one.
    pub fn copy(&mut self, transfer: Transfer, given: Option<Stream>) -> Result<()> {
        let stream = self.stream(given.unwrap_or(Stream::NULL))?;
        if self.capture(stream, NodeWork::Copy(transfer))? {
            return Ok(());
        }
        self.track_transfer(stream, &transfer)?;
        if transfer.holds_up_host(given.is_none(), self.context.allocations()) {
            self.wait(Wait::Stream(stream))?;
        } else if given.is_none() && !transfer.extent.is_empty() {
            self.program.waited()?;
        }
        self.run_transfer(stream, &transfer)
    }

    /// A fill with no stream is a synchronous one.
    pub fn fill(&mut self, fill: Fill, given: Option<Stream>) -> Result<()> {
        self.program.check_fill(fill.given_byte());
        let stream = self.stream(given.unwrap_or(Stream::NULL))?;
        if !self.capture(stream, NodeWork::Fill(fill))? {
            self.run_fill(stream, &fill)?;
            if fill.holds_up_host(given.is_none(), self.context.allocations()) {
                self.context.track_implied_wait(Wait::Stream(stream));
            }
        }
        Ok(())
    }

    fn is_allocated(&self, address: Address) -> bool {
        self.context.allocations().holding(DeviceAddress(address)).is_some()
    }

    pub(super) fn check_transfer(&self, transfer: &Transfer) -> Result<()> {
        let (allocations, site) = (self.context.allocations(), self.program.caller.site);
        // Registered memory may stand where the direction says that the device's is.
        let is_registered =
            [transfer.to, transfer.from].iter().any(|side| self.registered_at(side.start).is_some());
        let direction = if is_registered && transfer.direction == DEVICE_TO_DEVICE {
            INFERRED
        } else {
            transfer.direction
        };
        self.program.check_transfer(&Transfer { direction, ..*transfer }, allocations)?;
        // With pinned memory, CUDA goes by the pointers and copies the wrong way without a word.
        transfer.swapped(allocations, site).into_iter().for_each(|bug| self.program.report(bug));
        Ok(())
    }

    /// Checks a copy, and puts it at the end of its stream.
    pub(super) fn track_transfer(&mut self, stream: StreamId, transfer: &Transfer) -> Result<()> {
        self.check_transfer(transfer)?;
        self.track_movement(stream, transfer.movement());
        Ok(())
    }

    /// After a fault nothing has run, which explains whatever a copy finds.
    pub(super) fn track_movement(&mut self, stream: StreamId, movement: Movement) {
        if !self.program.has_fault() {
            self.context.track_movement(stream, self.program.caller.site, movement);
        }
    }

    pub(super) fn check_fill(&self, fill: &Fill) -> Result<()> {
        match self.registered_at(fill.to.start) {
            Some(_) => Ok(()),
            None => fill.check(self.context.allocations(), self.program.caller.site),
        }
    }

    pub(super) fn run_transfer(
        &mut self,
        stream: StreamId,
        &Transfer { to, from, extent, .. }: &Transfer,
    ) -> Result<()> {
        let mut rows = to.row_starts(extent).zip(from.row_starts(extent));
        self.as_one_command(|this| {
            rows.try_for_each(|(to, from)| this.move_bytes(stream, to, from, extent.width))
        })
    }

    /// The rows and pieces that `submit` submits take the time of one copy or fill.
    fn as_one_command(&mut self, submit: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.context.join_pieces(true);
        let result = submit(self);
        self.context.join_pieces(false);
        result
    }

    /// Moves bytes between ranges that have been checked.
    pub(super) fn move_bytes(
        &mut self,
        stream: StreamId,
        to: Address,
        from: Address,
        bytes: u64,
    ) -> Result<()> {
        let [is_to_device, is_from_device] = [to, from].map(|address| self.is_allocated(address));
        let [to, from] = [to, from].map(DeviceAddress);
        if is_to_device && is_from_device && to.0.abs_diff(from.0) >= bytes {
            return self.submit(stream, Command::Copy { to, from, bytes });
        }
        for done in (0..bytes).step_by(PIECE_BYTES) {
            let (to, from, bytes) =
                (to.offset(done), from.offset(done), (bytes - done).min(PIECE_BYTES as u64));
            let piece = if is_from_device {
                self.download(stream, from, bytes)
            } else {
                self.program.channel.read(from.0, bytes)
            }?;
            if is_to_device {
                self.upload(stream, to, &piece)
            } else {
                self.program.channel.write(to.0, &piece)
            }?;
        }
        Ok(())
    }

    pub(super) fn upload(&mut self, stream: StreamId, to: DeviceAddress, data: &[u8]) -> Result<()> {
        self.submit(stream, Command::Upload { to, bytes: data.len() as u64 })?;
        Ok(self.context.write_piece(stream, to, data)?)
    }

    fn download(&mut self, stream: StreamId, from: DeviceAddress, bytes: u64) -> Result<Vec<u8>> {
        let mut data = vec![0; bytes as usize];
        self.submit(stream, Command::Download { from, bytes })?;
        self.context.read_piece(stream, from, &mut data)?;
        Ok(data)
    }

    pub(super) fn run_fill(&mut self, stream: StreamId, fill: &Fill) -> Result<()> {
        self.check_fill(fill)?;
        self.track_movement(stream, fill.movement());
        let pattern = fill.pattern();
        let count = fill.extent.width / pattern.len() as u64;
        if let Some((start, registered)) = self.registered_at(fill.to.start) {
            if fill.to.range(fill.extent).1 > registered.bytes - (fill.to.start - start) {
                return invalid("the fill goes past the end of the registered memory");
            }
            let row = pattern.repeat(count as usize);
            return fill.to.row_starts(fill.extent).try_for_each(|to| self.program.channel.write(to, &row));
        }
        let row = |to| Command::Fill { to: DeviceAddress(to), count, pattern: pattern.clone().into() };
        self.as_one_command(|this| {
            fill.to.row_starts(fill.extent).try_for_each(|to| this.submit(stream, row(to)))
        })
    }
}
