//! One line that tells how a long wait is going, and is rewritten as it goes.

use super::Session;
use crate::explain::html;
use crate::output::{Bundle, Output};
use std::time::Instant;
use warpbook_model::device::RunProgress;

/// A wait of this many seconds gets advice.
const LONG: f64 = 60.0;

fn duration(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.0} ms", 1e3 * seconds),
        ..120.0 => format!("{seconds:.0} s"),
        _ => format!("{:.0} minutes", seconds / 60.0),
    }
}

fn of_one_launch(
    &RunProgress { ref kernel, blocks_done: done, blocks, seconds, finished, .. }: &RunProgress,
) -> Bundle {
    let (fraction, seconds) = (done as f64 / blocks.max(1) as f64, f64::from(seconds));
    let left = seconds * (1.0 / fraction - 1.0);
    let advice = match left > LONG {
        true => ". A GPU would be far quicker. To go on here, interrupt it and use a smaller size",
        false => "",
    };
    let label = match done {
        _ if finished => format!("`{kernel}` took {seconds:.0} s on the simulator"),
        0 => format!(
            "`{kernel}` has run for {seconds:.0} s, and no block has finished. Interrupt it if it is stuck"
        ),
        _ => format!("`{kernel}`: {done} of {blocks} blocks, about {} left{advice}", duration(left)),
    };
    html::progress(&label, fraction)
}

/// Nothing tells how many launches are still to come, so it gives their pace.
fn of_all_launches(&RunProgress { launches, total_seconds, .. }: &RunProgress) -> Bundle {
    let each = f64::from(total_seconds) / launches as f64;
    let mut text =
        format!("{launches} launches have taken {} on the simulator.", duration(total_seconds.into()));
    if let Some(many) =
        [100, 1000, 10_000, 100_000].into_iter().find(|&many| many > launches && many as f64 * each > LONG)
    {
        text += &format!(
            " At this pace {many} take {}. If that is too long, interrupt it, and use fewer steps or a smaller size. \
             One launch is enough for an estimate of its time.",
            duration(many as f64 * each)
        );
    }
    html::note(&text)
}

/// The work that `:dep` has cargo do.
pub struct DependencyBuild {
    started: Instant,
    shown_seconds: u64,
}

impl DependencyBuild {
    pub fn new() -> Self {
        Self { started: Instant::now(), shown_seconds: 0 }
    }
}

impl Session {
    pub(super) fn show_dependency_build(&mut self, build: &mut DependencyBuild) {
        let seconds = build.started.elapsed().as_secs();
        if std::mem::replace(&mut build.shown_seconds, seconds) == seconds {
            return;
        }
        let names: Vec<_> =
            self.engine.packages_being_built().iter().map(|name| format!("`{name}`")).collect();
        let doing = if names.is_empty() {
            "fetching and reading crates".into()
        } else {
            format!("compiling {}", names.join(", "))
        };
        self.show_status(html::note(&format!("`:dep` is {doing} ({seconds} s so far).")));
    }

    pub(super) fn end_dependency_build(&mut self, build: DependencyBuild) {
        if build.shown_seconds > 0 {
            self.show_status(html::note(&format!("`:dep` took {} s.", build.shown_seconds)));
            self.status_id = None;
        }
    }

    pub(super) fn show_progress(&mut self, progress: &RunProgress) {
        let is_one_of_many = progress.finished && progress.launches > 1;
        self.show_status(if is_one_of_many { of_all_launches(progress) } else { of_one_launch(progress) });
    }

    /// Shows the line, or replaces the one that this cell has.
    pub(super) fn show_status(&mut self, bundle: Bundle) {
        let is_first = self.status_id.is_none();
        let id = self.status_id.get_or_insert_with(|| uuid::Uuid::new_v4().to_string()).clone();
        self.output.emit(Output::Live { id, bundle, is_first });
    }
}
