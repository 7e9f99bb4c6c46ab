//! Raw memory from the host, which costs nothing until it is touched. It is read and written only through
//! [`Bytes`](super::Bytes) or [`Atomics`].

use super::GARBAGE;
use std::fs::File;
use std::io::Write;
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// From this size on, a buffer is mapped, so that the host sets nothing aside for pages that are never touched.
const MAPPED: usize = 256 << 10;

const GARBAGE_FILE_BYTES: usize = 8 << 20;

static GARBAGE_FILE: LazyLock<Option<File>> = LazyLock::new(|| {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"warpbook-garbage".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new, and nothing else owns it.
    let mut file = (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor) })?;
    file.write_all(&vec![GARBAGE; GARBAGE_FILE_BYTES]).is_ok().then_some(file)
});

/// Aligned to 8 bytes, and with room for its length rounded up to that.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: it owns its memory, and gives out nothing but a raw pointer.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `None` if the host refuses.
    pub fn zeroed(len: usize) -> Option<Self> {
        let start = if len < MAPPED {
            // SAFETY: it has no preconditions.
            unsafe { libc::calloc(len / 8 + 1, 8) }
        } else {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: a new anonymous mapping disturbs nothing.
            unsafe { libc::mmap(std::ptr::null_mut(), len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) }
        };
        Some(Self { start: NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)?, len })
    }

    /// A large buffer is made of private views of one file of garbage, so that what is never written costs nothing.
    pub fn garbage(len: usize) -> Option<Self> {
        let (buffer, mut viewed) = (Self::zeroed(len)?, 0);
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE);
        while len >= 4 * GARBAGE_FILE_BYTES
            && len - viewed >= GARBAGE_FILE_BYTES
            && let Some(file) = &*GARBAGE_FILE
        {
            let place = buffer.start.as_ptr().wrapping_add(viewed).cast();
            // SAFETY: it replaces whole pages of this buffer's own mapping.
            if unsafe { libc::mmap(place, GARBAGE_FILE_BYTES, access, flags, file.as_raw_fd(), 0) } != place {
                return None;
            }
            viewed += GARBAGE_FILE_BYTES;
        }
        if len >= MAPPED {
            // The rest is about to be written anyway, and kernels that stride over it run quicker on large pages.
            // SAFETY: advice changes no contents.
            unsafe {
                libc::madvise(buffer.start.as_ptr().add(viewed).cast(), len - viewed, libc::MADV_HUGEPAGE)
            };
        }
        // SAFETY: this is the rest of the buffer, which nothing else knows of yet.
        unsafe { buffer.start.add(viewed).write_bytes(GARBAGE, len - viewed) };
        Some(buffer)
    }

    pub fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        match self.len {
            // SAFETY: `zeroed` got a buffer of this size from `calloc`.
            ..MAPPED => unsafe { libc::free(self.start.as_ptr().cast()) },
            // SAFETY: `zeroed` mapped exactly this range.
            len => drop(unsafe { libc::munmap(self.start.as_ptr().cast(), len) }),
        }
    }
}

/// # Safety
/// Zero bytes must be a valid value, and the alignment at most 8.
pub unsafe trait AtomicInteger: Sync {}
// SAFETY: it has the layout of its integer.
unsafe impl AtomicInteger for AtomicU8 {}
// SAFETY: as above.
unsafe impl AtomicInteger for AtomicU32 {}
// SAFETY: as above.
unsafe impl AtomicInteger for AtomicU64 {}

/// A slice of atomics that start as zero, for records that several host threads keep together.
pub struct Atomics<T> {
    buffer: Buffer,
    len: usize,
    element: PhantomData<T>,
}

impl<T: AtomicInteger> Atomics<T> {
    pub fn zeroed(len: usize) -> Option<Self> {
        Some(Self { buffer: Buffer::zeroed(len.checked_mul(size_of::<T>())?)?, len, element: PhantomData })
    }
}

impl<T: AtomicInteger> std::ops::Deref for Atomics<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the buffer is aligned, started as `len` zeros, and is only ever used as this slice.
        unsafe { std::slice::from_raw_parts(self.buffer.start.as_ptr().cast(), self.len) }
    }
}

impl Atomics<AtomicU8> {
    /// Filling plain bytes is many times quicker than storing atomics one by one.
    #[inline(always)]
    pub fn get_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the exclusive reference rules out any other access.
        unsafe { std::slice::from_raw_parts_mut(self.buffer.start.as_ptr(), self.len) }
    }
}
