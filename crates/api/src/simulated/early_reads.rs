//! Notices the host using a kernel's results in managed memory before it has waited for them.
//!
//! The simulator has finished a launch when the call returns, so such a program would seem right here and be wrong on
//! a GPU. Pages that the launch changed are closed until the next wait. Only the first and last few pages of what a
//! launch was given are compared, so that the cost of a launch does not grow with its data.

use super::Runtime;
use crate::calls::Address;
use crate::channel::Result;
use std::collections::BTreeMap;
use warpbook_context::AllocationKind;
use warpbook_model::command::{Launch, StreamId};
use warpbook_model::device::Check;
use warpbook_model::host_bug::{HostLabel, MissingWait, User};
use warpbook_model::profile::Action;
use warpbook_model::{DeviceAddress, Finding, HostBug, Location, Site};

const PAGES_AT_EACH_END: u64 = 4;

/// The contents of some pages, by their addresses.
pub type Samples = BTreeMap<u64, Vec<u8>>;

pub struct Guarded {
    page: u64,
    before: Vec<u8>,
    kernel: String,
    launch: Site,
}

fn page_size() -> u64 {
    rustix::param::page_size() as u64
}

impl Runtime {
    fn page_at(&mut self, page: u64, bytes: usize) -> Result<Vec<u8>> {
        let mut contents = vec![0; bytes];
        self.context.read_piece(StreamId::DEFAULT, DeviceAddress(page), &mut contents)?;
        Ok(contents)
    }

    pub(super) fn sample_managed(&mut self, launch: &Launch) -> Result<Samples> {
        let mut samples = Samples::new();
        if self.context.check() == Check::Off {
            return Ok(samples);
        }
        let variables = self.managed_variables.values().map(|placed| DeviceAddress(placed.0));
        let reached =
            launch.words().chain(variables).filter_map(|address| self.context.allocations().holding(address));
        let ranges: Vec<_> = reached
            .filter(|it| it.kind == AllocationKind::Managed)
            .map(|it| (it.address.0, it.bytes))
            .collect();
        let size = page_size();
        for (start, bytes) in ranges {
            let pages = bytes.div_ceil(size);
            for index in
                (0..pages.min(PAGES_AT_EACH_END)).chain(pages.saturating_sub(PAGES_AT_EACH_END)..pages)
            {
                let page = start + index * size;
                samples.insert(page, self.page_at(page, size.min(bytes - index * size) as usize)?);
            }
        }
        Ok(samples)
    }

    pub(super) fn guard_changed(&mut self, samples: Samples, kernel: &str) -> Result<()> {
        for (page, before) in samples {
            if self.guarded.iter().all(|guarded| guarded.page != page)
                && self.page_at(page, before.len())? != before
            {
                self.program.channel.protect(page, page_size(), true)?;
                self.guarded.push(Guarded {
                    page,
                    before,
                    kernel: kernel.into(),
                    launch: self.program.caller.site,
                });
            }
        }
        Ok(())
    }

    pub(super) fn unguard(&mut self) -> Result<()> {
        self.guarded
            .drain(..)
            .try_for_each(|guarded| self.program.channel.protect(guarded.page, page_size(), false))
    }

    /// The host has touched a closed page, and opens it itself. Only a word that the kernel changed proves a bug.
    pub fn touched(&mut self, address: Address) -> Result<()> {
        let Some(index) = self.guarded.iter().position(|it| address.wrapping_sub(it.page) < page_size())
        else {
            return Ok(());
        };
        let Guarded { page, before, kernel, launch } = self.guarded.swap_remove(index);
        let (now, offset) = (self.page_at(page, before.len())?, (address - page) as usize);
        // A loop over the results may start at an element that the kernel happened to leave as it was.
        if now.iter().zip(&before).skip(offset).take(64).any(|(now, before)| now != before) {
            let mut finding = Finding::on_host(
                HostBug::StreamRace {
                    uses: [(User::Kernel(kernel.clone()), Action::Write), (User::Host, Action::Read)],
                    name: None,
                    missing: MissingWait::OnHost,
                },
                kernel,
                self.program.caller.site,
            );
            finding.locations.push(Location::host(launch, HostLabel::LaunchReturns));
            self.program.report(finding);
            self.unguard()?;
        }
        Ok(())
    }
}
