//! Every copy and memset, and symbols. Each is a box of rows, of which a plain one has one.

use super::Runtime;
use super::graphs::Work;
use crate::codes::{INVALID_DIRECTION, INVALID_PITCH};
use crate::host::{Call, PIECE_BYTES, Result};
use crate::pointers::{DEVICE_TO_DEVICE, DEVICE_TO_HOST, HOST_TO_DEVICE, INFERRED, Memory, Mistake, Use};
use warpbook_model::{DeviceAddress, ErrorCode, Failure, FindingKind};

/// Bytes in a row, rows in a slice, and slices.
#[derive(Clone, Copy)]
struct Extent([u64; 3]);

#[derive(Clone, Copy)]
struct Pitched {
    start: u64,
    pitch: u64,
    /// The rows from one slice to the next.
    rows: u64,
}

impl Pitched {
    fn flat(start: u64, bytes: u64) -> Self {
        Self { start, pitch: bytes, rows: 1 }
    }

    fn offset(self, row: u64, slice: u64) -> u64 {
        slice.saturating_mul(self.rows).saturating_add(row).saturating_mul(self.pitch)
    }

    /// From its first byte to its last.
    fn reach<'a>(
        self,
        call: &'a Call,
        role: &'a str,
        Extent([width, height, depth]): Extent,
    ) -> Result<Use<'a>> {
        if width > self.pitch && (height > 1 || depth > 1) {
            let message =
                format!("each row is {width} bytes wide, but the pitch of {role} is only {}", self.pitch);
            return Err(Failure::new(INVALID_PITCH, message).into());
        }
        let bytes = self.offset(height - 1, depth - 1).saturating_add(width);
        Ok(Use { at: &call.frames, role, start: self.start, bytes })
    }
}

impl Extent {
    fn rows(self) -> impl Iterator<Item = (u64, u64)> {
        let slices = if self.0.contains(&0) { 0 } else { self.0[2] };
        (0..slices).flat_map(move |slice| (0..self.0[1]).map(move |row| (row, slice)))
    }
}

#[derive(Clone, Copy)]
pub struct Transfer {
    to: Pitched,
    from: Pitched,
    extent: Extent,
    direction: u32,
}

impl Transfer {
    pub fn from_words(w: &[u64]) -> Self {
        let side = |word: usize| Pitched { start: w[word], pitch: w[word + 1], rows: w[word + 2] };
        Self { to: side(0), from: side(3), extent: Extent([w[6], w[7], w[8]]), direction: w[9] as u32 }
    }

    pub fn words(&self) -> [u64; 10] {
        let Self { to, from, extent: Extent([width, height, depth]), direction } = *self;
        [
            to.start,
            to.pitch,
            to.rows,
            from.start,
            from.pitch,
            from.rows,
            width,
            height,
            depth,
            direction.into(),
        ]
    }

    pub fn starts(&self) -> [u64; 2] {
        [self.to.start, self.from.start]
    }
}

#[derive(Clone, Copy)]
pub struct Fill {
    to: Pitched,
    extent: Extent,
    value: u32,
    /// How many bytes of the value are repeated.
    element: u64,
}

impl Fill {
    /// From the fields of a `cudaMemsetParams`.
    pub fn from_words(w: &[u64]) -> Result<Self> {
        let (to, element) = (Pitched { start: w[0], pitch: w[1], rows: 0 }, w[3]);
        if ![1, 2, 4].contains(&element) || w[4] == 0 || w[5] == 0 {
            let message =
                "a memset node needs an `elementSize` of 1, 2 or 4, and a `width` and `height` of at least 1";
            return Err(Failure::invalid_value(message).into());
        }
        Ok(Self { to, extent: Extent([w[4].saturating_mul(element), w[5], 1]), value: w[2] as u32, element })
    }

    pub fn words(&self) -> [u64; 6] {
        let Self { to, extent: Extent([width, height, _]), value, element } = *self;
        [to.start, to.pitch, value.into(), element, width / element, height]
    }

    pub fn start(&self) -> u64 {
        self.to.start
    }
}

impl Runtime {
    /// Returns whether the call is one of this file's.
    pub(super) fn copy_call(&mut self, call: &Call) -> Result<bool> {
        let (w, flat) = (call.words, Pitched::flat);
        let (name, is_async) =
            call.name.strip_suffix("Async").map_or((&*call.name, false), |name| (name, true));
        let stream = |word: usize| is_async.then_some(w[word]);
        let line = |bytes| Extent([bytes, 1, 1]);
        let pitched = |word: usize, rows| Pitched { start: w[word], pitch: w[word + 1], rows };
        match name {
            "cudaMemcpy" => {
                self.copy(call, flat(w[0], w[2]), flat(w[1], w[2]), line(w[2]), w[3], stream(4))?
            }
            "cudaMemcpyPeer" => {
                self.check_device(w[1]).and(self.check_device(w[3]))?;
                self.copy(
                    call,
                    flat(w[0], w[4]),
                    flat(w[2], w[4]),
                    line(w[4]),
                    DEVICE_TO_DEVICE.into(),
                    stream(5),
                )?;
            }
            "cudaMemcpy2D" => {
                self.copy(call, pitched(0, 0), pitched(2, 0), Extent([w[4], w[5], 1]), w[6], stream(7))?
            }
            "cudaMemcpy3D" => {
                self.copy(
                    call,
                    pitched(0, w[9]),
                    pitched(2, w[10]),
                    Extent([w[4], w[5], w[8]]),
                    w[6],
                    stream(7),
                )?;
            }
            // The older forms run on from one row of an array into the next.
            "cudaMemcpyToArray" => {
                self.copy(call, self.in_array(&w, 0)?, flat(w[3], w[4]), line(w[4]), w[5], stream(6))?
            }
            "cudaMemcpyFromArray" => {
                self.copy(call, flat(w[0], w[4]), self.in_array(&w[1..], 0)?, line(w[4]), w[5], stream(6))?
            }
            "cudaMemcpyArrayToArray" => {
                self.copy(call, self.in_array(&w, 0)?, self.in_array(&w[3..], 0)?, line(w[6]), w[7], None)?
            }
            "cudaMemcpy2DToArray" => self.copy(
                call,
                self.in_array(&w, w[5])?,
                pitched(3, 0),
                Extent([w[5], w[6], 1]),
                w[7],
                stream(8),
            )?,
            "cudaMemcpy2DFromArray" => self.copy(
                call,
                pitched(0, 0),
                self.in_array(&w[2..], w[5])?,
                Extent([w[5], w[6], 1]),
                w[7],
                stream(8),
            )?,
            "cudaMemcpy2DArrayToArray" => {
                let (to, from) = (self.in_array(&w, w[6])?, self.in_array(&w[3..], w[6])?);
                self.copy(call, to, from, Extent([w[6], w[7], 1]), w[8], None)?;
            }
            "cudaMemcpyToSymbol" => {
                let to = self.part_of_symbol(call, w[0], w[1], HOST_TO_DEVICE)?;
                self.copy(call, flat(to, w[2]), flat(w[1], w[2]), line(w[2]), w[4], stream(5))?;
            }
            "cudaMemcpyFromSymbol" => {
                let from = self.part_of_symbol(call, w[1], w[0], DEVICE_TO_HOST)?;
                self.copy(call, flat(w[0], w[2]), flat(from, w[2]), line(w[2]), w[4], stream(5))?;
            }
            "cudaGetSymbolAddress" | "cudaGetSymbolSize" => {
                let (address, bytes) = self.symbol(w[1])?;
                self.give_words(w[0], &[if name == "cudaGetSymbolSize" { bytes } else { address }])?;
            }
            "cudaMemset" => self.set(call, flat(w[0], w[2]), w[1], line(w[2]), stream(3))?,
            "cudaMemset2D" => self.set(call, pitched(0, 0), w[2], Extent([w[3], w[4], 1]), stream(5))?,
            "cudaMemset3D" => {
                self.set(call, pitched(0, w[3]), w[4], Extent([w[5], w[6], w[7]]), stream(8))?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn in_array(&self, words: &[u64], width: u64) -> Result<Pitched> {
        self.textures.corner(words, width).map(|(start, pitch)| Pitched { start, pitch, rows: 0 })
    }

    /// The address and size of the variable that the host knows by `shadow`.
    fn symbol(&mut self, shadow: u64) -> Result<(u64, u64)> {
        self.place_managed_variables()?;
        if let Some(home) =
            self.managed_variables.iter().filter_map(|it| it.home).find(|home| home.0 == shadow)
        {
            return Ok(home);
        }
        let Some((symbol, bytes)) = self.image.symbol(shadow)? else {
            let message = "the symbol is not a `__device__` or `__constant__` variable. Pass the variable itself, \
                with no `&` and no quotes";
            return Err(Failure::new(ErrorCode::INVALID_SYMBOL, message).into());
        };
        let address = self.device.locate(&symbol)?.0;
        self.pointers.insert(address, bytes, Memory::Variable, Default::default());
        Ok((address, bytes))
    }

    /// Where a copy to or from a symbol starts. `other` is the copy's other pointer.
    fn part_of_symbol(&mut self, call: &Call, shadow: u64, other: u64, natural: u32) -> Result<u64> {
        let [_, _, bytes, offset, direction, ..] = call.words;
        if self.image.symbol(shadow)?.is_none() && self.image.symbol(other)?.is_some() {
            let message =
                "the arguments of this copy look swapped: the variable is in the other pointer's place";
            let mistake = Mistake::new(
                None,
                &call.frames,
                message.into(),
                "The destination comes first, as in an assignment.",
            );
            self.narrator.borrow_mut().mistake(&call.name, mistake);
        }
        let (address, size) = self.symbol(shadow)?;
        if offset.saturating_add(bytes) > size {
            let message = format!(
                "this goes past the end of the variable: it takes {bytes} bytes from byte {offset} on, but the variable has {size}"
            );
            let fix = "The size and the offset are in bytes. `sizeof` gives the variable's size.";
            return Err(
                self.refuse(call, Mistake::new(Some(FindingKind::OutOfBounds), &call.frames, message, fix))
            );
        }
        if ![natural, DEVICE_TO_DEVICE, INFERRED].contains(&(direction as u32)) {
            return Err(Failure::new(INVALID_DIRECTION, "the direction puts the variable on the host").into());
        }
        Ok(address + offset)
    }

    fn copy(
        &mut self,
        call: &Call,
        to: Pitched,
        from: Pitched,
        extent: Extent,
        direction: u64,
        stream: Option<u64>,
    ) -> Result<()> {
        let copy = Transfer { to, from, extent, direction: direction as u32 };
        if self.capture(call, stream.unwrap_or(0), Work::Copy(copy))? {
            return Ok(());
        }
        self.check_transfer(call, &copy)?;
        // A copy into pageable memory waits even when it is called asynchronous.
        if !extent.0.contains(&0) && (stream.is_none() || self.pointers.holding(to.start).is_none()) {
            self.wait()?;
        }
        self.run_transfer(&copy)
    }

    pub(super) fn check_transfer(&self, call: &Call, copy: &Transfer) -> Result<()> {
        let Transfer { to, from, extent, direction } = *copy;
        if direction > INFERRED {
            return Err(
                Failure::new(INVALID_DIRECTION, format!("{direction} is not a `cudaMemcpyKind`")).into()
            );
        }
        if extent.0.contains(&0) {
            return Ok(());
        }
        let (target, source) =
            (to.reach(call, "the destination", extent)?, from.reach(call, "the source", extent)?);
        self.pointers.check_copy(target, source, direction).map_err(|mistake| self.refuse(call, mistake))?;
        // With pinned memory, CUDA goes by the pointers and copies the wrong way without a word.
        if let Some(mistake) = self.pointers.swapped(&call.frames, to.start, from.start, direction) {
            self.narrator.borrow_mut().mistake(&call.name, mistake);
        }
        Ok(())
    }

    pub(super) fn run_transfer(&mut self, copy: &Transfer) -> Result<()> {
        let Transfer { to, from, extent, .. } = *copy;
        extent.rows().try_for_each(|(row, slice)| {
            let at = |side: Pitched| side.start.wrapping_add(side.offset(row, slice));
            self.transfer(at(to), at(from), extent.0[0])
        })
    }

    /// Moves bytes between ranges that have been checked.
    pub(super) fn transfer(&mut self, to: u64, from: u64, bytes: u64) -> Result<()> {
        let [is_to_device, is_from_device] =
            [to, from].map(|address| self.pointers.holding(address).is_some());
        if is_to_device && is_from_device && to.abs_diff(from) >= bytes {
            return Ok(self.device.copy(DeviceAddress(to), DeviceAddress(from), bytes)?);
        }
        for done in (0..bytes).step_by(PIECE_BYTES) {
            let (to, from, length) =
                (to.wrapping_add(done), from.wrapping_add(done), (bytes - done).min(PIECE_BYTES as u64));
            let mut piece =
                if is_from_device { vec![0; length as usize] } else { self.host.peek(from, length)? };
            if is_from_device {
                self.device.read(DeviceAddress(from), &mut piece)?;
            }
            if is_to_device {
                self.device.write(DeviceAddress(to), &piece)?
            } else {
                self.host.poke(to, &piece)?
            }
        }
        Ok(())
    }

    fn set(
        &mut self,
        call: &Call,
        to: Pitched,
        value: u64,
        extent: Extent,
        stream: Option<u64>,
    ) -> Result<()> {
        let fill = Fill { to, extent, value: (value as u8).into(), element: 1 };
        if self.capture(call, stream.unwrap_or(0), Work::Fill(fill))? {
            return Ok(());
        }
        self.check_fill(call, &fill).and_then(|()| self.run_fill(&fill))
    }

    pub(super) fn check_fill(&self, call: &Call, &Fill { to, extent, .. }: &Fill) -> Result<()> {
        if extent.0.contains(&0) {
            return Ok(());
        }
        self.pointers
            .check(to.reach(call, "the memory", extent)?, true)
            .map_err(|mistake| self.refuse(call, mistake))
    }

    pub(super) fn run_fill(&mut self, &Fill { to, extent, value, element }: &Fill) -> Result<()> {
        let width = extent.0[0];
        let mut starts = extent.rows().map(|(row, slice)| to.start + to.offset(row, slice));
        if element == 1 {
            return starts
                .try_for_each(|start| Ok(self.device.fill(DeviceAddress(start), width, value as u8)?));
        }
        let piece = value.to_le_bytes()[..element as usize]
            .repeat((width.min(PIECE_BYTES as u64) / element) as usize);
        for start in starts {
            for done in (0..width).step_by(PIECE_BYTES) {
                self.device
                    .write(DeviceAddress(start + done), &piece[..piece.len().min((width - done) as usize)])?;
            }
        }
        Ok(())
    }
}
