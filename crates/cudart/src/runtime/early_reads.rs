//! Notices the host using a kernel's results in managed memory before it has waited for them.
//!
//! The simulator has finished a launch when the call returns, so such a program would seem right here and be wrong on
//! a GPU. Pages that the launch changed are closed until the next wait. Only the first and last few pages of what a
//! launch was given are compared, so that the cost of a launch does not grow with its data.

use super::Runtime;
use crate::arena::page_size;
use crate::host::{Call, Frames, Result};
use crate::pointers::{Memory, Mistake};
use std::collections::BTreeMap;
use warpbook_model::DeviceAddress;
use warpbook_model::device::{Check, Launch};

const PAGES_AT_EACH_END: u64 = 4;

/// The contents of some pages, by their addresses.
pub type Samples = BTreeMap<u64, Vec<u8>>;

pub struct Guarded {
    page: u64,
    before: Vec<u8>,
    kernel: String,
    launch: Frames,
}

impl Runtime {
    fn page_at(&mut self, page: u64, bytes: usize) -> Result<Vec<u8>> {
        let mut contents = vec![0; bytes];
        self.device.read(DeviceAddress(page), &mut contents)?;
        Ok(contents)
    }

    pub(super) fn sample_managed(&mut self, launch: &Launch) -> Result<Samples> {
        let mut samples = Samples::new();
        if self.check == Check::Off {
            return Ok(samples);
        }
        let words =
            launch.arguments.iter().flat_map(|bytes| bytes.as_chunks().0).map(|it| u64::from_ne_bytes(*it));
        let variables = self.managed_variables.iter().filter_map(|variable| Some(variable.home?.0));
        let blocks = words.chain(variables).filter_map(|address| self.pointers.holding(address));
        let ranges: Vec<_> =
            blocks.filter(|it| it.memory == Memory::Managed).map(|it| (it.start, it.bytes)).collect();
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

    pub(super) fn guard_changed(&mut self, samples: Samples, call: &Call, kernel: &str) -> Result<()> {
        for (page, before) in samples {
            if self.guarded.iter().all(|guarded| guarded.page != page)
                && self.page_at(page, before.len())? != before
            {
                self.host.protect(page, page_size(), true)?;
                self.guarded.push(Guarded {
                    page,
                    before,
                    kernel: kernel.into(),
                    launch: call.frames.clone(),
                });
            }
        }
        Ok(())
    }

    pub(super) fn unguard(&mut self) -> Result<()> {
        self.guarded.drain(..).try_for_each(|guarded| self.host.protect(guarded.page, page_size(), false))
    }

    /// The host has touched a closed page, and opens it itself. Only a word that the kernel changed proves a bug.
    pub(super) fn touched(&mut self, call: &Call) -> Result<()> {
        let address = call.words[1];
        let Some(index) = self.guarded.iter().position(|it| address.wrapping_sub(it.page) < page_size())
        else {
            return Ok(());
        };
        let Guarded { page, before, kernel, launch } = self.guarded.swap_remove(index);
        let (now, offset) = (self.page_at(page, before.len())?, (address - page) as usize);
        // A loop over the results may start at an element that the kernel happened to leave as it was.
        if now.iter().zip(&before).skip(offset).take(64).any(|(now, before)| now != before) {
            let message = format!(
                "the host uses managed memory that `{kernel}` writes, without waiting for it. On a GPU the kernel may \
                 not have run yet"
            );
            let fix = "Call `cudaDeviceSynchronize()` between the launch and this line.";
            let mut mistake = Mistake::new(None, &call.frames, message, fix);
            mistake.places.push((launch, "a launch returns at once".into()));
            self.narrator.borrow_mut().mistake(&kernel, mistake);
            self.unguard()?;
        }
        Ok(())
    }
}
