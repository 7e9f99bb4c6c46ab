//! Enters the copies and fills that a program has made on a GPU. One with no stream is a synchronous one.

use super::Follower;
use crate::calls::Stream;
use crate::channel::Result;
use crate::copies::{Fill, SymbolCopy, Transfer};
use warpbook_context::Movement;
use warpbook_model::DeviceAddress;
use warpbook_model::command::{Command, Wait};
use warpbook_model::footprint::Ranges;

impl Follower {
    pub(super) fn track_movement(&mut self, stream: Option<Stream>, movement: Movement) {
        let stream = self.stream(stream);
        self.context.track_movement(stream, self.program.caller.site, movement);
    }

    /// Enters a write whose source does not matter.
    fn wrote(&mut self, stream: Option<Stream>, (to, bytes): (DeviceAddress, u64)) {
        self.track(stream, Command::Upload { to, bytes });
    }

    fn waited_if(&mut self, holds_up_host: bool, given: Option<Stream>) -> Result<()> {
        let wait = Wait::Stream(self.stream(given));
        match (holds_up_host, given) {
            (true, None) => return self.waited(wait),
            (true, Some(_)) => self.context.track_implied_wait(wait),
            (false, _) => {}
        }
        Ok(())
    }

    pub(super) fn follow_copy(&mut self, copy: Transfer, stream: Option<Stream>) -> Result<()> {
        self.track_movement(stream, copy.movement());
        let ((to, bytes), from) = (copy.to.range(copy.extent), DeviceAddress(copy.from.start));
        match [copy.extent.height, copy.extent.depth] {
            [1, 1] => self.track(stream, Command::Copy { to, from, bytes }),
            _ => self.wrote(stream, (to, bytes)),
        }
        let allocations = self.context.allocations();
        copy.swapped(allocations, self.program.caller.site)
            .into_iter()
            .for_each(|bug| self.program.report(bug));
        self.waited_if(copy.holds_up_host(stream.is_none(), allocations), stream)
    }

    /// Where the variable is on the GPU is not known, so only the other side is entered.
    pub(super) fn follow_symbol_copy(&mut self, copy: SymbolCopy, stream: Option<Stream>) -> Result<()> {
        let other = DeviceAddress(copy.other);
        let written = (other, if copy.is_to_symbol { 0 } else { copy.bytes });
        self.track_movement(stream, Movement::copy(Ranges::of(written), Ranges::default()));
        self.wrote(stream, written);
        let is_to_pageable = !copy.is_to_symbol && self.context.allocations().holding(other).is_none();
        self.waited_if(stream.is_none() || is_to_pageable, stream)
    }

    pub(super) fn follow_fill(&mut self, fill: Fill, given: Option<Stream>) {
        self.program.check_fill(fill.given_byte());
        self.track_movement(given, fill.movement());
        self.wrote(given, fill.to.range(fill.extent));
        if fill.holds_up_host(given.is_none(), self.context.allocations()) {
            let stream = self.stream(given);
            self.context.track_implied_wait(Wait::Stream(stream));
        }
    }
}
