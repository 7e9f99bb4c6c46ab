//! What a process and its descendants have used, from /proc.

use std::collections::HashMap;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Unlike time on the clock, it does not grow while other work has the processor.
    pub processor: Duration,
    pub resident_bytes: u64,
}

struct Process {
    id: u32,
    /// With those of the children that have ended.
    ticks: u64,
    pages: u64,
}

/// A process and its parent's id. The fields are numbered as in proc(5).
fn read(id: u32) -> Option<(Process, u32)> {
    let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let ticks = (14..=17).map(field).sum::<Option<u64>>()?;
    Some((Process { id, ticks, pages: field(24)? }, field(4)? as u32))
}

impl Usage {
    pub fn of_tree(root: u32) -> Self {
        let ids = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut children: HashMap<u32, Vec<Process>> = HashMap::new();
        let mut waiting = Vec::new();
        for (process, parent) in ids.filter_map(|entry| read(entry.file_name().to_str()?.parse().ok()?)) {
            if process.id == root { &mut waiting } else { children.entry(parent).or_default() }.push(process);
        }
        let (mut ticks, mut pages) = (0, 0);
        while let Some(process) = waiting.pop() {
            (ticks, pages) = (ticks + process.ticks, pages + process.pages);
            waiting.extend(children.remove(&process.id).unwrap_or_default());
        }
        let (per_second, page) = (rustix::param::clock_ticks_per_second(), rustix::param::page_size() as u64);
        Self { processor: Duration::from_millis(ticks * 1000 / per_second), resident_bytes: pages * page }
    }
}
