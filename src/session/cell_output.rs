//! Passing all of a cell's output to the front end, in order and within bounds.
//!
//! The cell process, the device worker and shell commands all write to the same two pipes. Those are drained
//! before anything else is shown, so text that was printed first appears first.

use crate::explain::{FINDING_MIME_TYPE, html};
use crate::output::{Bundle, Frontend, Output, Stream, Typed};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

/// Past this much text in one cell a browser struggles.
const MOST_TEXT: usize = 1 << 20;
/// And past this much of pictures and tables. Findings are always shown.
const MOST_DISPLAYED: usize = 64 << 20;
/// Jupyter's server drops messages that come faster than 1000 a second.
const GATHER: Duration = Duration::from_millis(20);
/// How crates made for evcxr display things.
const CONTENT_BEGIN: &str = "EVCXR_BEGIN_CONTENT ";
const CONTENT_END: &str = "EVCXR_END_CONTENT\n";

struct Pipe {
    reader: PipeReader,
    writer: PipeWriter,
    /// The start of a character whose end has not come yet.
    partial: Vec<u8>,
}

impl Pipe {
    fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        Ok(Self { reader, writer, partial: Vec::new() })
    }

    /// Reads no more than the pipe holds, so that an endless writer cannot keep the thread here.
    fn read(&mut self, is_last: bool) -> String {
        let _ = (&self.reader).take(1 << 16).read_to_end(&mut self.partial);
        let tail = self.partial.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_cut = std::str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let rest =
            self.partial.split_off(self.partial.len() - if is_cut && !is_last { tail.len() } else { 0 });
        String::from_utf8_lossy(&std::mem::replace(&mut self.partial, rest)).into_owned()
    }
}

pub struct CellOutput {
    pipes: [Pipe; 2],
    frontend: Option<Box<dyn Frontend>>,
    gathered: [String; 2],
    last_sent: Instant,
    sent: usize,
    lines_cut: usize,
    bytes_cut: usize,
    displayed: usize,
    displays_cut: usize,
    /// Standard output from a `CONTENT_BEGIN` on.
    open_content: String,
    /// Finished content, held back since more forms of the same thing may follow.
    content: Bundle,
}

impl CellOutput {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            pipes: [Pipe::new()?, Pipe::new()?],
            frontend: None,
            gathered: Default::default(),
            last_sent: Instant::now(),
            sent: 0,
            lines_cut: 0,
            bytes_cut: 0,
            displayed: 0,
            displays_cut: 0,
            open_content: String::new(),
            content: Bundle::default(),
        })
    }

    /// Standard output and standard error, for a child process.
    pub fn writers(&self) -> [&PipeWriter; 2] {
        self.pipes.each_ref().map(|pipe| &pipe.writer)
    }

    pub fn readers(&self) -> [BorrowedFd<'_>; 2] {
        self.pipes.each_ref().map(|pipe| pipe.reader.as_fd())
    }

    pub fn begin(&mut self, frontend: Box<dyn Frontend>) {
        self.frontend = Some(frontend);
        (self.sent, self.lines_cut, self.bytes_cut) = (0, 0, 0);
    }

    pub fn end(&mut self) {
        self.read_pipes(true);
        let unfinished = std::mem::take(&mut self.open_content);
        self.gather(Stream::Stdout, &unfinished);
        self.send_text();
        self.send_content(Output::Value);
        self.displayed = 0;
        if let cut @ 1.. = std::mem::take(&mut self.displays_cut) {
            self.note(&format!(
                "Pictures and tables were cut at {} MiB: {cut} more are not shown.",
                MOST_DISPLAYED >> 20
            ));
        }
        if self.bytes_cut > 0 {
            let (limit, lines, bytes) = (MOST_TEXT >> 20, self.lines_cut, self.bytes_cut);
            self.note(&format!(
                "Output was cut at {limit} MiB: {lines} more lines ({bytes} bytes) are not shown."
            ));
        }
        self.frontend = None;
    }

    pub fn drain(&mut self) {
        self.read_pipes(false);
        if self.last_sent.elapsed() >= GATHER {
            self.send_text();
        }
    }

    pub fn emit(&mut self, output: Output) {
        self.read_pipes(false);
        self.send_text();
        self.send_content(Output::Display);
        self.send(output);
    }

    /// Shows the prompt that has been printed, and asks for a line.
    pub fn ask(&mut self, is_interrupted: &dyn Fn() -> bool) -> Typed {
        self.read_pipes(false);
        self.send_text();
        self.frontend.as_mut().map_or(Typed::End, |frontend| frontend.ask(is_interrupted))
    }

    pub fn note(&mut self, text: &str) {
        self.emit(Output::Display(html::note(text)));
    }

    /// The text of a value, within the same limit as printed text.
    pub fn bounded(mut text: String) -> String {
        if text.len() > MOST_TEXT {
            let (kept, whole) = (text.floor_char_boundary(MOST_TEXT), text.len());
            text.truncate(kept);
            text += &format!("… (cut at {} MiB: {} more bytes are not shown)", MOST_TEXT >> 20, whole - kept);
        }
        text
    }

    fn send(&mut self, output: Output) {
        if let Output::Display(Bundle(forms)) = &output
            && !forms.contains_key(FINDING_MIME_TYPE)
        {
            if self.displayed > MOST_DISPLAYED {
                return self.displays_cut += 1;
            }
            self.displayed += forms.values().filter_map(|form| form.as_str()).map(str::len).sum::<usize>();
        }
        if let Some(frontend) = &mut self.frontend {
            frontend.emit(output);
        }
    }

    fn send_text(&mut self) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            let text = std::mem::take(&mut self.gathered[stream as usize]);
            if !text.is_empty() {
                self.send(Output::Text(stream, text));
                self.last_sent = Instant::now();
            }
        }
    }

    fn send_content(&mut self, kind: fn(Bundle) -> Output) {
        if !self.content.0.is_empty() {
            let content = std::mem::take(&mut self.content);
            self.send(kind(content));
        }
    }

    fn read_pipes(&mut self, is_last: bool) {
        // Between cells, what a background thread prints waits in the pipe for the next one.
        if self.frontend.is_none() {
            return;
        }
        let [stdout, stderr] = self.pipes.each_mut().map(|pipe| pipe.read(is_last));
        self.pick_out_content(&stdout);
        self.gather(Stream::Stderr, &stderr);
    }

    fn pick_out_content(&mut self, printed: &str) {
        let mut rest = std::mem::take(&mut self.open_content) + printed;
        while let Some(begin) = rest.find(CONTENT_BEGIN) {
            self.gather(Stream::Stdout, &rest[..begin]);
            let Some((content, after)) = rest[begin + CONTENT_BEGIN.len()..].split_once(CONTENT_END) else {
                if rest.len() - begin > 32 * MOST_TEXT {
                    return self.gather(Stream::Stdout, &rest[begin..]);
                }
                return self.open_content = rest.split_off(begin);
            };
            let (mime_type, form) = content.split_once('\n').unwrap_or((content, ""));
            self.send_text();
            if self.content.0.contains_key(mime_type) {
                self.send_content(Output::Display);
            }
            let form = form.strip_suffix('\n').unwrap_or(form);
            let json = mime_type.ends_with("json").then(|| serde_json::from_str(form).ok()).flatten();
            self.content.0.insert(mime_type.into(), json.unwrap_or_else(|| form.into()));
            rest = after.to_owned();
        }
        self.gather(Stream::Stdout, &rest);
    }

    fn gather(&mut self, stream: Stream, text: &str) {
        if text.is_empty() {
            return;
        }
        self.send_content(Output::Display);
        let room = if self.bytes_cut > 0 { 0 } else { MOST_TEXT - self.sent };
        let mut kept = text.floor_char_boundary(room);
        if kept < text.len() {
            kept = text[..kept].rfind('\n').map_or(kept, |end| end + 1);
        }
        self.gathered[stream as usize] += &text[..kept];
        self.sent += kept;
        self.bytes_cut += text.len() - kept;
        self.lines_cut += text[kept..].matches('\n').count();
    }
}
