//! The request to stop the cell that is running.

use crate::wake::Waker;
use signal_hook::consts::{SIGINT, SIGXFSZ};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

#[derive(Clone)]
pub struct Interrupt {
    pub flag: Arc<AtomicBool>,
    pub waker: Waker,
}

impl Interrupt {
    /// SIGINT raises it too.
    pub fn new() -> io::Result<Self> {
        let interrupt = Self { flag: Arc::default(), waker: Waker::new()? };
        signal_hook::flag::register(SIGINT, interrupt.flag.clone())?;
        // Past a limit on file sizes, a write is to fail as on a full disk, and not end the process.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        Ok(interrupt)
    }

    pub fn raise(&self) {
        self.flag.store(true, SeqCst);
        self.waker.wake();
    }

    pub fn clear(&self) {
        self.flag.store(false, SeqCst);
    }

    pub fn is_raised(&self) -> bool {
        self.flag.load(SeqCst)
    }
}
