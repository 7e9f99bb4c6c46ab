//! Two kernels for timing others: one that holds the default stream up, and one that does nothing.

use super::driver::{self, Function, Module, Stream};
use crate::device::{Pacer, Result};
use std::time::Duration;
use warpbook_model::{DeviceAddress, Dim3, Shape};

/// `pause` watches the card's clock. A jump in it is a turn that the card gave to another process.
const PTX: &str = "
.version 6.3
.target sm_75
.address_size 64
.global .align 8 .u64 stall;

.visible .entry nothing() { ret; }

.visible .entry pause(.param .u64 nanoseconds) {
    .reg .u64 %until, %before, %now, %gap, %longest;
    .reg .pred %waiting;
    ld.param.u64 %until, [nanoseconds];
    ld.global.u64 %longest, [stall];
    mov.u64 %before, %globaltimer;
    add.u64 %until, %until, %before;
again:
    mov.u64 %now, %globaltimer;
    sub.u64 %gap, %now, %before;
    max.s64 %longest, %longest, %gap;
    mov.u64 %before, %now;
    setp.lt.u64 %waiting, %now, %until;
    @%waiting bra again;
    st.global.u64 [stall], %longest;
    ret;
}
";

const ONE_THREAD: Shape = Shape { grid: Dim3::new(1, 1, 1), block: Dim3::new(1, 1, 1), shared_bytes: 0 };

pub struct Kernels {
    pause: Function,
    nothing: Function,
    stall: DeviceAddress,
}

impl Kernels {
    pub fn load() -> Result<Self> {
        let module = Module::load(PTX, None)?;
        Ok(Self {
            pause: module.function("pause")?,
            nothing: module.function("nothing")?,
            stall: module.variable("stall")?,
        })
    }
}

impl Pacer for Kernels {
    fn pause(&mut self, time: Duration) -> Result<()> {
        self.pause.launch(ONE_THREAD, false, &Stream::DEFAULT, &[(time.as_nanos() as u64).to_le_bytes()])
    }

    fn nothing(&mut self) -> Result<()> {
        self.nothing.launch(ONE_THREAD, false, &Stream::DEFAULT, &[] as &[&[u8]])
    }

    fn longest_stall(&mut self) -> Result<Duration> {
        let mut nanoseconds = [0; 8];
        driver::read(self.stall, &mut nanoseconds)?;
        driver::write(self.stall, &[0; 8])?;
        Ok(Duration::from_nanos(u64::from_le_bytes(nanoseconds)))
    }
}
