//! Times a script with events, as the device would run it if the host were never late.
//!
//! Each sample is queued behind a pause, so the device finds all of it waiting. A short run is repeated within
//! the sample, unless it needs setting up. What a pair of events itself takes is measured, and taken off.

use super::heed;
use super::script::{Leg, Step};
use crate::device::{Job, Pacer, Result};
use crate::session::{Pending, Session};
use std::time::{Duration, Instant};
use warpbook_ipc::link::Link;
use warpbook_model::Failure;
use warpbook_model::device::{EventId, StreamId};
use warpbook_model::trial::Timing;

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

struct Stopwatch<'a> {
    session: &'a mut Session,
    link: &'a Link,
    /// A start and an end for each leg.
    events: Vec<[EventId; 2]>,
    pause: Duration,
}

pub fn time(session: &mut Session, legs: &[Leg], link: &Link) -> Result<Timing> {
    for step in legs.iter().flat_map(|leg| &leg.steps) {
        if let Step::Launch(kernel, launch) = step
            && session.pending.iter().all(|known| known.kernel.source.id != launch.kernel)
        {
            session.pending.push(Pending {
                kernel: kernel.clone(),
                site: launch.site,
                stream: launch.stream,
            });
        }
    }
    let events = legs.iter().map(|_| [(); 2].map(|()| EventId(session.new_handle()))).collect();
    let mut stopwatch = Stopwatch { session, link, events, pause: Duration::from_micros(100) };
    let timing = stopwatch.run(legs);
    stopwatch.events.iter().flatten().for_each(|&event| stopwatch.session.memory.device.destroy_event(event));
    timing
}

fn quantile(sorted: &[f64], fraction: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * fraction).round() as usize]
}

impl Stopwatch<'_> {
    fn pacer(&mut self) -> Result<&mut dyn Pacer> {
        self.session.memory.device.pacer()?.ok_or_else(|| Failure::invalid_value("this device has no clock"))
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
        self.pacer()?.longest_stall()?;
        self.pacer()?.pause(LONGEST_PAUSE)?;
        let (started, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < FEWEST_SAMPLES
            || started.elapsed() < if samples.len() < ENOUGH_SAMPLES { PATIENCE } else { SAMPLING }
        {
            let whole = self.sample(legs, runs)?;
            // Some cards' events count whole microseconds, so the overhead can seem to exceed a short run.
            samples.push((whole - overhead).max(whole / 8.0) / runs as f64);
        }
        self.pacer()?.pause(LONGEST_PAUSE)?;
        samples.sort_by(f64::total_cmp);
        Ok(Timing {
            median: quantile(&samples, 0.5),
            spread: (quantile(&samples, 0.25), quantile(&samples, 0.75)),
            samples: samples.len() as u64,
            runs_in_sample: runs as u64,
            was_shared: self.pacer()?.longest_stall()? > ANOTHER_TURN,
        })
    }

    /// How much longer an empty kernel seems between two events than it takes in a row of them.
    fn overhead(&mut self) -> Result<f64> {
        const ROW: usize = 33;
        let mut median = |kernels: usize| -> Result<f64> {
            let mut times = Vec::new();
            for _ in 0..9 {
                self.pacer()?.pause(Duration::from_micros(400))?;
                self.between(self.events[0], |this| (0..kernels).try_for_each(|_| this.pacer()?.nothing()))?;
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
        self.session.memory.device.record_event(start, StreamId::default())?;
        work(self)?;
        self.session.memory.device.record_event(end, StreamId::default())
    }

    fn elapsed(&mut self, [start, end]: [EventId; 2]) -> Result<f64> {
        self.session.memory.device.synchronize_event(end)?;
        Ok(self.session.memory.device.elapsed(start, end)?.milliseconds.into())
    }

    fn sample(&mut self, legs: &[Leg], runs: usize) -> Result<f64> {
        heed(self.link)?;
        let (pause, started, mut timed) = (self.pause, Instant::now(), Vec::new());
        self.pacer()?.pause(pause)?;
        for (leg, events) in legs.iter().zip(self.events.clone()) {
            leg.setup.iter().try_for_each(|it| self.session.memory.device.copy(it.to, it.from, it.bytes))?;
            if !leg.steps.is_empty() {
                let mut steps = leg.steps.iter().cycle().take(runs * leg.steps.len());
                self.between(events, |this| steps.try_for_each(|step| this.take(step)))?;
                timed.push(events);
            }
        }
        self.pause = (started.elapsed().mul_f32(1.5) + Duration::from_micros(30)).min(LONGEST_PAUSE);
        timed.into_iter().map(|events| self.elapsed(events)).sum()
    }

    fn take(&mut self, step: &Step) -> Result<()> {
        let memory = &mut self.session.memory;
        match *step {
            Step::Launch(ref kernel, ref launch) => {
                memory.device.queue(Job { kernel, launch, allocations: &memory.allocations }, None)
            }
            Step::Fill { to, count, ref pattern } => memory.fill(to, count, pattern),
            Step::Copy(it) => memory.copy(it.to, it.from, it.bytes),
            Step::Record(event, stream) => self.session.record_event(event, stream),
            Step::Await(stream, event) => self.session.await_event(stream, event),
        }
    }
}
