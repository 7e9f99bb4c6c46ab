//! Times a script with events, as the device would run it if the host were never late.
//!
//! Each sample is queued behind a pause, so the device finds all of it waiting. A short run is repeated within
//! the sample, unless it needs setting up. What a pair of events itself takes is measured, and taken off.

use super::script::Leg;
use crate::Context;
use crate::device::{Device, Result, Work};
use std::time::{Duration, Instant};
use warpbook_model::command::{Command, EventId, Handle, Launch, StreamId, Submission, Wait};
use warpbook_model::trial::Timing;
use warpbook_model::{
    CompiledKernel, CompiledModule, DataType, DeviceAddress, Dim3, KernelId, ModuleId, Shape, Site,
};

/// Two kernels: one that holds its stream up, and one that does nothing.
const PTX: &str = include_str!("stopwatch.ptx");
const PAUSE: KernelId = KernelId(u64::MAX);
const NOTHING: KernelId = KernelId(u64::MAX - 1);

/// Long enough for a card's clocks to rise.
const WARM_UP: Duration = Duration::from_millis(60);
const SAMPLING: Duration = Duration::from_millis(150);
/// Runs of a second or more get the fewest samples.
const FEWEST_SAMPLES: usize = 3;
const ENOUGH_SAMPLES: usize = 10;
const PATIENCE: Duration = Duration::from_secs(3);
/// A sample is made about this long, as far as the driver's queue has room for it.
const SAMPLE_MILLISECONDS: f64 = 1.0;
const MOST_QUEUED: usize = 200;
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// The card takes turns between processes every few milliseconds, and nothing else stops a kernel this long.
const ANOTHER_TURN: Duration = Duration::from_micros(300);

struct Stopwatch<'a, D: ?Sized> {
    context: &'a mut Context<D>,
    /// A start and an end for each leg.
    events: Vec<[EventId; 2]>,
    pause: Duration,
    /// Holds the longest time, in nanoseconds, that the card has turned away from a pause.
    stall: DeviceAddress,
}

pub fn time<D: Device + ?Sized>(context: &mut Context<D>, legs: &[Leg]) -> Result<Timing> {
    let (debug_ptx, variables, relocatable, max_registers) = Default::default();
    let module = std::sync::Arc::new(CompiledModule {
        id: ModuleId(u64::MAX),
        ptx: PTX.into(),
        debug_ptx,
        variables,
        relocatable,
        max_registers,
    });
    for (id, entry) in [(PAUSE, "pause"), (NOTHING, "nothing")] {
        let [name, entry, debug_entry] = [entry; 3].map(String::from);
        context.load_kernel(CompiledKernel {
            id,
            name,
            entry,
            debug_entry,
            parameters: Vec::new(),
            module: module.clone(),
        })?;
    }
    // If the GPU faults, these are the suspects.
    legs.iter().flat_map(|leg| &leg.steps).for_each(|step| context.track(step, None));

    let mut pair = |_| Ok([context.create_event(true)?, context.create_event(true)?]);
    let events = legs.iter().map(&mut pair).collect::<Result<_>>()?;
    let stall = context.allocate(8, DataType::Void, Site::default())?;
    let mut stopwatch = Stopwatch { context, events, pause: Duration::from_micros(100), stall };
    let timing = stopwatch.run(legs);
    let Stopwatch { context, events, .. } = stopwatch;
    events.into_iter().flatten().try_for_each(|event| context.destroy(Handle::Event(event)))?;
    timing.and_then(|timing| context.release(stall, Site::default()).map(|()| timing))
}

fn quantile(sorted: &[f64], fraction: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * fraction).round() as usize]
}

impl<D: Device + ?Sized> Stopwatch<'_, D> {
    fn give(&mut self, command: Command) -> Result<()> {
        self.context
            .give_to_device(&Submission { stream: StreamId::DEFAULT, site: Site::default(), command }, false)
    }

    fn launch(&mut self, kernel: KernelId, arguments: &[u64]) -> Result<()> {
        let shape = Shape { grid: Dim3::new(1, 1, 1), block: Dim3::new(1, 1, 1), shared_bytes: 0 };
        let arguments = arguments.iter().map(|word| word.to_le_bytes().to_vec().into()).collect();
        self.give(Command::Launch(Launch { kernel, shape, arguments, cooperative: None }))
    }

    /// Holds the default stream up, while the host queues what follows.
    fn hold_up(&mut self, time: Duration) -> Result<()> {
        self.launch(PAUSE, &[time.as_nanos() as u64, self.stall.0])
    }

    /// The longest stall since this was last asked.
    fn longest_stall(&mut self) -> Result<Duration> {
        let mut nanoseconds = [0; 8];
        self.context.device.submit(StreamId::DEFAULT, Work::Read(self.stall, &mut nanoseconds))?;
        self.context.device.submit(StreamId::DEFAULT, Work::Write(self.stall, &[0; 8]))?;
        Ok(Duration::from_nanos(u64::from_le_bytes(nanoseconds)))
    }

    fn run(&mut self, legs: &[Leg]) -> Result<Timing> {
        let (started, mut runs) = (Instant::now(), 1);
        loop {
            let milliseconds = self.sample(legs, runs)? / runs as f64;
            if let [Leg { setup, steps }] = legs
                && setup.is_empty()
            {
                runs = ((SAMPLE_MILLISECONDS / milliseconds) as usize)
                    .min(MOST_QUEUED / steps.len().max(1))
                    .max(1);
            }
            if started.elapsed() >= WARM_UP {
                break;
            }
        }
        let overhead = self.overhead()? * legs.iter().filter(|leg| !leg.steps.is_empty()).count() as f64;
        self.longest_stall()?;
        self.hold_up(LONGEST_PAUSE)?;
        let (started, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < FEWEST_SAMPLES
            || started.elapsed() < if samples.len() < ENOUGH_SAMPLES { PATIENCE } else { SAMPLING }
        {
            let whole = self.sample(legs, runs)?;
            // Some cards' events count whole microseconds, so the overhead can seem to exceed a short run.
            samples.push((whole - overhead).max(whole / 8.0) / runs as f64);
        }
        self.hold_up(LONGEST_PAUSE)?;
        samples.sort_by(f64::total_cmp);
        Ok(Timing {
            median: quantile(&samples, 0.5),
            spread: (quantile(&samples, 0.25), quantile(&samples, 0.75)),
            samples: samples.len() as u64,
            runs_in_sample: runs as u64,
            was_shared: self.longest_stall()? > ANOTHER_TURN,
        })
    }

    /// How much longer an empty kernel seems between two events than it takes in a row of them.
    fn overhead(&mut self) -> Result<f64> {
        const ROW: usize = 33;
        let mut median = |kernels: usize| -> Result<f64> {
            let mut times = Vec::new();
            for _ in 0..9 {
                self.hold_up(Duration::from_micros(400))?;
                self.between(self.events[0], |this| {
                    (0..kernels).try_for_each(|_| this.launch(NOTHING, &[]))
                })?;
                times.push(self.elapsed(self.events[0])?);
            }
            times.sort_by(f64::total_cmp);
            Ok(quantile(&times, 0.5))
        };
        let (one, row) = (median(1)?, median(ROW)?);
        Ok((one - (row - one) / (ROW - 1) as f64).clamp(0.0, one.max(0.0)))
    }

    /// The default stream's events wait for every other stream.
    fn between(
        &mut self,
        [start, end]: [EventId; 2],
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.give(Command::Record(start))?;
        work(self)?;
        self.give(Command::Record(end))
    }

    fn elapsed(&mut self, [start, end]: [EventId; 2]) -> Result<f64> {
        self.context.let_device_finish(Wait::Event(end))?;
        Ok(self.context.device.elapsed(start, end)?.into())
    }

    fn sample(&mut self, legs: &[Leg], runs: usize) -> Result<f64> {
        self.context.stop_if_interrupted()?;
        let (pause, started, mut timed) = (self.pause, Instant::now(), Vec::new());
        self.hold_up(pause)?;
        for (leg, events) in legs.iter().zip(self.events.clone()) {
            leg.setup.iter().try_for_each(|it| self.context.give_to_device(it, false))?;
            if !leg.steps.is_empty() {
                let mut steps = leg.steps.iter().cycle().take(runs * leg.steps.len());
                self.between(events, |this| {
                    steps.try_for_each(|step| this.context.give_to_device(step, false))
                })?;
                timed.push(events);
            }
        }
        self.pause = (started.elapsed().mul_f32(1.5) + Duration::from_micros(30)).min(LONGEST_PAUSE);
        timed.into_iter().map(|events| self.elapsed(events)).sum()
    }
}
