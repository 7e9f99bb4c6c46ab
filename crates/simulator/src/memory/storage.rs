//! The contents of a region, its own or copied page by page from another device.

use super::{Bytes, Written};
use crate::MemoryView;
use warpbook_model::{DeviceAddress, ErrorCode};

pub struct Storage {
    pub bytes: Bytes,
    pub written: Written,
    /// For a copy, a byte for each page, set once it has been fetched.
    pub fetched: Option<Bytes>,
}

impl Storage {
    pub const PAGE: usize = 16 << 10;

    pub fn garbage(len: u64) -> Option<Self> {
        Some(Self { bytes: Bytes::garbage(len as usize)?, written: Written::none(len), fetched: None })
    }

    pub fn initialised(bytes: Bytes) -> Self {
        Self { written: Written::all(bytes.len() as u64), bytes, fetched: None }
    }

    pub fn lazy_copy(view: &dyn MemoryView, address: DeviceAddress, len: u64) -> Option<Self> {
        let is_whole = view.written(address).is_none_or(|written| written.marks().is_none());
        Some(Self {
            bytes: Bytes::zeroed(len as usize)?,
            written: if is_whole { Written::all(len) } else { Written::none(len) },
            fetched: Some(Bytes::zeroed((len as usize).div_ceil(Self::PAGE))?),
        })
    }

    /// Fetches the page that holds `offset`, and returns whether that had yet to be done.
    #[inline]
    pub fn fetch(
        &self,
        view: &dyn MemoryView,
        address: DeviceAddress,
        offset: usize,
    ) -> Result<bool, ErrorCode> {
        let Some(fetched) =
            self.fetched.as_ref().filter(|fetched| fetched.get::<u8>(offset / Self::PAGE) == 0)
        else {
            return Ok(false);
        };
        let start = offset - offset % Self::PAGE;
        let mut page = vec![0; Self::PAGE.min(self.bytes.len() - start)];
        view.read(address.offset(start as u64), &mut page)?;
        self.bytes.write(start, &page);
        if let Some(theirs) = view.written(address) {
            self.written.copy_marks(theirs, start..start + page.len());
        }
        fetched.set(offset / Self::PAGE, 1u8);
        Ok(true)
    }

    pub fn fetch_range(
        &self,
        view: &dyn MemoryView,
        address: DeviceAddress,
        range: std::ops::Range<u64>,
    ) -> Result<(), ErrorCode> {
        let mut pages =
            (range.start as usize / Self::PAGE * Self::PAGE..range.end as usize).step_by(Self::PAGE);
        pages.try_for_each(|offset| self.fetch(view, address, offset).map(drop))
    }

    /// Tells `written` what is initialised in the pages that were fetched.
    pub fn report_marks(&self, written: &Written) {
        let Some(fetched) = &self.fetched else { return };
        for page in (0..fetched.len()).filter(|&page| fetched.get::<u8>(page) != 0) {
            written
                .copy_marks(&self.written, page * Self::PAGE..self.bytes.len().min((page + 1) * Self::PAGE));
        }
    }
}
