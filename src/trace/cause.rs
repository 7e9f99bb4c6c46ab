//! Words where a value came from: a few sentences, and a tree that unfolds.

use super::wording;
use crate::explain::Sources;
use crate::explain::html::{escape, prose};
use crate::output::Bundle;
use warpbook_debugger::why::{Cause, Elements, Link, LinkKind, Origin, Reach};
use warpbook_explain::{block_name, index_text, thread_name};
use warpbook_model::wording::counted;

/// The runs of inputs, and the launches, that are listed.
const MOST_LISTED: usize = 12;
/// The tree is unfolded level by level while it has no more rows than this.
const OPEN_ROWS: usize = 24;

fn origin_text(origin: &Origin) -> String {
    match origin {
        Origin::Input => "an input".into(),
        Origin::Host => "written by the host inside the trace".into(),
        Origin::LargeLaunch(kernel) => {
            format!("a result of `{kernel}`, which is too large to follow. Trace that launch alone")
        }
        Origin::Unset => "which nothing has written".into(),
    }
}

fn listed(mut texts: Vec<String>, what: &str) -> Vec<String> {
    let more = texts.split_off(texts.len().min(MOST_LISTED)).len();
    texts.extend((more > 0).then(|| format!("and {}", counted(more as u64, &format!("more {what}")))));
    texts
}

fn inputs_sentence(cause: &Cause) -> String {
    let run = |Elements { first, last, count, step }: &Elements| match (count, step) {
        (1, _) => format!("`{first}`"),
        (_, 1) => format!("`{first}` to `{last}`"),
        _ => format!("`{first}` to `{last}` in steps of {step}"),
    };
    let count = counted(cause.inputs.iter().map(|it| it.count).sum(), "input");
    let runs = listed(cause.inputs.iter().map(run).collect(), "range").join(", ");
    match (cause.inputs.is_empty(), cause.is_complete) {
        (true, true) => "It is computed from no element of any array.".into(),
        (true, false) => "It has more sources than could be followed.".into(),
        (false, true) => format!("It comes from {count}: {runs}."),
        (false, false) => format!(
            "It has more sources than could be followed. Those that were followed lead to {count}: {runs}."
        ),
    }
}

fn reach_sentence(Reach { kernel, shape, has_faulted, written }: &Reach) -> String {
    let wrote = match written {
        None => "wrote nothing in this buffer".into(),
        Some((first, last)) if first == last => format!("wrote only index {first}"),
        Some((first, last)) => format!("wrote indices from {first} to {last}"),
    };
    let threads = shape.grid.volume().saturating_mul(shape.block.volume());
    let fault = if *has_faulted { " before it faulted" } else { "" };
    format!("`{kernel}` ran {}, which is {threads} in all, and {wrote}{fault}.", wording::shape(*shape))
}

fn sentences(cause: &Cause) -> Vec<String> {
    let element =
        cause.element.as_ref().map_or(format!("element {}", cause.index), |name| format!("`{name}`"));
    let value = cause.value.as_deref();
    if !cause.full.is_empty() {
        let element = cause.element.as_ref().map_or(format!("Element {}", cause.index), |_| element);
        return vec![format!("{element} is {}. {}", value.unwrap_or("unset"), inputs_sentence(cause))];
    }
    let first = match (&cause.origin, value) {
        (Origin::Unset, _) => format!("Nothing wrote {element}, so it is still unset."),
        (Origin::Input, Some(value)) => {
            format!("Nothing wrote {element}. It still holds the {value} that it had before the trace.")
        }
        (Origin::Input, None) => format!("Nothing wrote {element}, as no launch was given its buffer."),
        (origin, value) => {
            format!("The value of {element}, {}, is {}.", value.unwrap_or("unset"), origin_text(origin))
        }
    };
    let reaches =
        cause.launches.iter().filter(|_| !matches!(cause.origin, Origin::LargeLaunch(_))).map(reach_sentence);
    [vec![first], listed(reaches.collect(), "kernel")].concat()
}

struct Tree<'a> {
    cause: &'a Cause,
    sources: &'a Sources,
}

/// The write that a read is shown in one row with. The line of such a read is that of the row above.
fn write_behind<'a>(read: &'a Link, above: Option<&Link>) -> Option<&'a Link> {
    let [write] = &read.sources[..] else { return None };
    let is_plain =
        (&read.kind, &write.kind) == (&LinkKind::Read(None), &LinkKind::Write) && read.left_out == 0;
    let is_same = (read.launch, &read.subject) == (write.launch, &write.subject);
    (is_plain && is_same && above.is_some_and(|above| above.line == read.line)).then_some(write)
}

impl Tree<'_> {
    /// What happened, and who did it where. Also gives the link that the row ends with.
    fn row<'a>(&self, link: &'a Link, above: Option<&Link>) -> (String, String, &'a Link) {
        let (launch, Link { subject, value, .. }) = (&self.cause.launches[link.launch], link);
        let who = |link: &Link| thread_name(link.thread, Some(launch.shape));
        let mut what = match &link.kind {
            LinkKind::Write => format!("writes `{subject}` = {value}"),
            LinkKind::Atomic => format!("atomically makes `{subject}` = {value}"),
            LinkKind::Read(None) => format!("reads `{subject}` = {value}"),
            LinkKind::Read(Some(Origin::Unset)) => {
                format!("reads `{subject}`, {}", origin_text(&Origin::Unset))
            }
            LinkKind::Read(Some(origin)) => format!("reads `{subject}` = {value}, {}", origin_text(origin)),
            LinkKind::Assignment => format!("sets `{subject}` = {value}"),
            LinkKind::Parameter => format!("is given `{subject}` = {value}"),
            LinkKind::Shuffle(lane) => format!("receives a shuffle from lane {lane}"),
            LinkKind::Unfollowed => {
                let block =
                    block_name(link.thread.block, Some(launch.shape)).unwrap_or_else(|| "the block".into());
                return (
                    format!("{block} writes it, and is not followed"),
                    format!("`{}`", launch.kernel),
                    link,
                );
            }
        };
        what = format!("{} {what}", who(link));
        let write = write_behind(link, above);
        if let Some(write) = write {
            let writer = match (write.thread == link.thread, write.thread.block == link.thread.block) {
                (true, _) => "it".into(),
                (false, true) => {
                    format!("thread {}", index_text(write.thread.thread, Some(launch.shape.block)))
                }
                (false, false) => who(write),
            };
            what += &format!(", which {writer} wrote");
        }
        let link = write.unwrap_or(link);
        if link.times > 1 {
            what += &format!(", the last of {} times", link.times);
        }
        if link.is_repeat {
            what += ", as above";
        }
        let kernel = (self.cause.launches.len() > 1)
            .then(|| format!("launch {} (`{}`)", link.launch + 1, launch.kernel));
        let place =
            kernel.into_iter().chain(link.line.as_ref().map(|line| wording::place(line, self.sources)));
        (what, place.collect::<Vec<_>>().join(", "), link)
    }

    fn earlier(link: &Link) -> Option<String> {
        (link.earlier > 0).then(|| format!("({} left out)", counted(link.earlier as u64, "earlier write")))
    }

    fn left_out(link: &Link) -> Option<String> {
        (link.left_out > 0).then(|| format!("({} left out)", counted(link.left_out as u64, "more source")))
    }

    fn text(&self, links: &[Link], above: Option<&Link>, indent: &str, lines: &mut Vec<String>) {
        for link in links {
            let ((what, place, link), inner) = (self.row(link, above), format!("{indent}  "));
            lines.extend(Self::earlier(link).map(|text| format!("{indent}{text}")));
            lines.push(format!("{indent}{what}  [{place}]"));
            self.text(&link.sources, Some(link), &inner, lines);
            lines.extend(Self::left_out(link).map(|text| format!("{inner}{text}")));
        }
    }

    /// `open` is the number of levels to unfold.
    fn html(&self, links: &[Link], above: Option<&Link>, open: usize) -> String {
        let faint = |text: String| format!("<div style=\"opacity:.65;margin-left:1.1em\">{text}</div>");
        let item = |link: &Link| {
            let (what, place, link) = self.row(link, above);
            let code = link.line.as_ref().map(|line| wording::code(line, self.sources)).unwrap_or_default();
            let code = format!(
                "<span style=\"font-family:monospace\">{}</span>",
                escape(&code[..code.floor_char_boundary(80)])
            );
            let row = format!(
                "{} <span style=\"opacity:.65;font-size:90%;margin-left:.8em\">{}: {code}</span>",
                prose(&what),
                prose(&place)
            );
            let inside = self.html(&link.sources, Some(link), open.saturating_sub(1))
                + &Self::left_out(link).map(faint).unwrap_or_default();
            let item = match (inside.is_empty(), if open > 0 { " open" } else { "" }) {
                (true, _) => format!("<div style=\"margin-left:1.1em\">{row}</div>"),
                (false, open) => format!(
                    "<details{open}><summary style=\"cursor:pointer\">{row}</summary>\
                     <div style=\"margin-left:.3em;padding-left:.7em;border-left:1px solid rgba(128,128,128,.4)\">{inside}</div></details>"
                ),
            };
            Self::earlier(link).map(faint).unwrap_or_default() + &item
        };
        links.iter().map(item).collect()
    }
}

fn rows(links: &[Link], above: Option<&Link>, open: usize) -> usize {
    let inside = |link: &Link| open.checked_sub(1).map_or(0, |open| rows(&link.sources, Some(link), open));
    links.iter().map(|link| 1 + inside(write_behind(link, above).unwrap_or(link))).sum()
}

pub fn cause_bundle(cause: &Cause, sources: &Sources) -> Bundle {
    let (tree, sentences) = (Tree { cause, sources }, sentences(cause));
    let open =
        (2..=OPEN_ROWS).take_while(|&open| rows(&cause.full, None, open) <= OPEN_ROWS).last().unwrap_or(1);
    let head: String = sentences.iter().map(|sentence| format!("<p>{}</p>", prose(sentence))).collect();
    let html = format!("<div style=\"line-height:1.6\">{head}{}</div>", tree.html(&cause.full, None, open));
    let mut lines = sentences;
    tree.text(&cause.short, None, "", &mut lines);
    Bundle::text(lines.join("\n")).with("text/html", html)
}
