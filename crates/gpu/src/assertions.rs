//! Failed device assertions, which the driver tells only by writing to standard error.

use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io::{self, Read, Seek};
use warpbook_model::error::Assertion;
use warpbook_model::{Dim3, SourceLine, ThreadId};

/// An anonymous file that stands in for standard error.
pub struct CapturedStderr(File);

impl CapturedStderr {
    pub fn start() -> io::Result<Self> {
        let file = memfd_create("warpbook-stderr", MemfdFlags::CLOEXEC)?;
        rustix::stdio::dup2_stderr(&file)?;
        Ok(Self(file.into()))
    }

    pub fn assertions(&self) -> io::Result<Vec<Assertion>> {
        let (mut file, mut text) = (&self.0, Vec::new());
        file.rewind()?;
        file.read_to_end(&mut text)?;
        Ok(gather(&String::from_utf8_lossy(&text)))
    }
}

fn gather(text: &str) -> Vec<Assertion> {
    let mut all: Vec<_> = text.lines().filter_map(parse).collect();
    let order = |Dim3 { x, y, z }| (z, y, x);
    all.sort_by_key(|one| (one.line.clone(), order(one.thread.block), order(one.thread.thread)));
    all.dedup_by(|later, first| {
        let same = later.line == first.line;
        first.count += u64::from(same);
        same
    });
    all
}

/// Reads ``FILE:LINE: FUNCTION: block: [X,Y,Z], thread: [X,Y,Z] Assertion `CONDITION` failed.``
fn parse(message: &str) -> Option<Assertion> {
    let (place, rest) = message.split_once(": block: [")?;
    let (block, rest) = rest.split_once("], thread: [")?;
    let (thread, rest) = rest.split_once("] Assertion `")?;
    let (file, line, function) = place.match_indices(": ").find_map(|(at, _)| {
        let (file, line) = place[..at].rsplit_once(':')?;
        Some((file, line.parse().ok()?, &place[at + 2..]))
    })?;
    let dim = |text: &str| {
        let mut numbers = text.split(',').map(|number| number.parse().ok());
        Some(Dim3::new(numbers.next()??, numbers.next()??, numbers.next()??))
    };
    Some(Assertion {
        line: SourceLine { file: file.into(), line, column: 0 },
        function: function.into(),
        condition: rest.strip_suffix("` failed.")?.into(),
        thread: ThreadId { block: dim(block)?, thread: dim(thread)? },
        count: 1,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_messages_of_one_line_become_one_assertion() {
        let message = |block, thread| {
            format!(
                "a: b.cu:7: void ns::k(int *): block: [{block},0,0], thread: [{thread},0,0] Assertion `i < n` failed.\n"
            )
        };
        let text = message(2, 0) + "something else\n" + &message(1, 9) + &message(1, 30);
        let expected = Assertion {
            line: SourceLine { file: "a: b.cu".into(), line: 7, column: 0 },
            function: "void ns::k(int *)".into(),
            condition: "i < n".into(),
            thread: ThreadId { block: Dim3::new(1, 0, 0), thread: Dim3::new(9, 0, 0) },
            count: 3,
        };
        assert_eq!(gather(&text), [expected]);
    }
}
