//! Launches and copies against time, with a row for each stream.

use crate::font::{LABEL, SMALL};
use crate::frame::{self, MARGIN};
use crate::scale::{Scale, Steps};
use crate::scene::{Anchor, Area, Shape, Text};
use crate::wording::{counted, duration, time_unit};
use crate::{Note, Picture, palette};
use warpbook_model::command::StreamId;
use warpbook_model::timeline::{Activity, Span, Timeline};

const WIDTH: f64 = 720.0;
const ROW: f64 = 28.0;
const MOST_ROWS: usize = 32;
/// The NVTX ranges have the first rows, one for each depth.
const RANGES: &str = "ranges";
const MOST_NESTED: usize = 4;
const KINDS: [&str; 4] = ["kernel", "to the device", "to the host", "copy or fill on the device"];

fn kind(activity: &Activity) -> usize {
    match activity {
        Activity::Kernel(_) => 0,
        Activity::Upload { .. } => 1,
        Activity::Download { .. } => 2,
        Activity::Copy { .. } | Activity::Fill { .. } => 3,
    }
}

fn label(activity: &Activity) -> &str {
    match activity {
        Activity::Kernel(name) => name,
        _ if activity.is_pageable() => "pageable",
        Activity::Upload { .. } | Activity::Download { .. } => "pinned",
        Activity::Copy { .. } => "copy",
        Activity::Fill { .. } => "fill",
    }
}

/// The spans with each long pause shortened, and how much time that takes out. A pause is long if it would leave
/// less than half of the picture to the work, as compiling a kernel does.
fn without_long_pauses(timeline: &Timeline) -> (Vec<Span>, f64) {
    let stretches = timeline.busy_stretches();
    let busy: f64 = stretches.iter().map(|(start, end)| end - start).sum();
    let pauses = stretches.windows(2).map(|pair| (pair[1].0, pair[1].0 - pair[0].1));
    let cuts: Vec<_> =
        pauses.filter(|&(_, pause)| pause > busy).map(|(end, pause)| (end, pause - busy / 20.0)).collect();
    let cut_before = |time: f64| cuts.iter().filter(|(end, _)| *end <= time).map(|(_, cut)| cut).sum::<f64>();
    let moved = |span: &Span| {
        let cut = cut_before(span.start);
        Span { start: span.start - cut, end: span.end - cut, ..span.clone() }
    };
    (timeline.spans.iter().map(moved).collect(), cut_before(f64::INFINITY))
}

/// The default stream is first, and the others are in the order in which they were first used.
fn rows(spans: &[Span]) -> Vec<(StreamId, String)> {
    let mut streams = Vec::new();
    for span in spans {
        if !streams.contains(&span.stream) {
            streams.push(span.stream);
        }
    }
    let default = streams.extract_if(.., |stream| *stream == StreamId::DEFAULT).next();
    let others = streams.into_iter().zip(1..).map(|(stream, number)| (stream, format!("stream {number}")));
    default.map(|stream| (stream, "default stream".into())).into_iter().chain(others).collect()
}

pub fn draw_timeline(timeline: &Timeline, title: &str) -> Result<Picture, String> {
    let ((spans, cut), mut notes) = (without_long_pauses(timeline), Vec::new());
    let mut rows = rows(&spans);
    let summary =
        format!("{title}: {} in {}.", counted(spans.len(), "command"), counted(rows.len(), "stream"));
    if rows.len() > MOST_ROWS {
        notes.push(Note::Warning(format!(
            "Left out: {}.",
            counted(rows.split_off(MOST_ROWS).len(), "more stream")
        )));
    }
    if timeline.left_out > 0 {
        notes.push(Note::Warning(format!(
            "Left out: {}.",
            counted(timeline.left_out as usize, "later command")
        )));
    }
    if cut > 0.0 {
        notes.push(Note::Remark(format!(
            "Cut out: {} in which the device waited for the host.",
            duration(cut, 2)
        )));
    }
    let ranges = Vec::from_iter(timeline.ranges.iter().filter(|range| range.depth < MOST_NESTED));
    let range_rows = ranges.iter().map(|range| range.depth + 1).max().unwrap_or(0);
    let mut names = Vec::from_iter(ranges.iter().map(|range| range.name.as_str()));
    names.sort_unstable();
    names.dedup();
    let summary = if names.is_empty() { summary } else { format!("{summary} Ranges: {}.", names.join(", ")) };
    let mut scene = frame::headed(title, WIDTH);
    let widest = rows.iter().map(|(_, name)| LABEL.width(name)).fold(LABEL.width(RANGES), f64::max);
    let (left, mut top) = (2.0 * MARGIN + widest, scene.height);

    let mut key = left;
    for (index, name) in
        KINDS.iter().enumerate().filter(|(index, _)| spans.iter().any(|it| kind(&it.activity) == *index))
    {
        scene.add(
            Shape::Rectangle(Area { left: key, top: top + 2.0, width: 12.0, height: 12.0 }),
            palette::series(index),
        );
        scene.write(Text::new(*name, (key + 17.0, top + 8.0), Anchor::Start, SMALL));
        key += 35.0 + SMALL.width(name);
    }
    top += 24.0;

    let length = spans.iter().map(|span| span.end).fold(1e-3, f64::max);
    let (unit, per_microsecond) = time_unit(length);
    let area = Area {
        left,
        top,
        width: WIDTH - left - 3.0 * MARGIN,
        height: ROW * (range_rows + rows.len()) as f64,
    };
    let scale = Scale::new(0.0, length * per_microsecond, false, Steps::Any);
    for tick in scale.ticks_across(area.width) {
        scene.rule(area.at(tick.at, 0.0), area.at(tick.at, 1.0), palette::GRID);
        scene.write(Text::new(
            tick.label,
            (area.at(tick.at, 0.0).0, area.bottom() + 12.0),
            Anchor::Middle,
            SMALL,
        ));
    }
    scene.rule(area.at(0.0, 0.0), area.at(1.0, 0.0), palette::AXIS);
    let axis =
        format!("{} time ({unit})", if timeline.estimated_for.is_some() { "estimated" } else { "measured" });
    scene.write(Text::new(axis, (area.at(0.5, 0.0).0, area.bottom() + 31.0), Anchor::Middle, LABEL));

    let across = |time: f64| area.at(scale.fraction(time * per_microsecond), 0.0).0;
    let top_of = |row: usize| area.top + ROW * row as f64;
    let names = (range_rows > 0).then_some((0, RANGES)).into_iter();
    for (row, name) in names.chain((range_rows..).zip(rows.iter().map(|(_, name)| name.as_str()))) {
        scene.write(Text::new(name, (left - MARGIN, top_of(row) + ROW / 2.0), Anchor::End, LABEL));
    }
    let mut draw = |row: usize, start: f64, end: f64, series: usize, label: &str| {
        // A gap parts each bar from the next, and the shortest still shows.
        let (width, colour) = ((across(end) - across(start) - 1.0).max(1.5), palette::series(series));
        let bar = Area { left: across(start), top: top_of(row) + 4.0, width, height: ROW - 8.0 };
        scene.add(Shape::Rectangle(bar), colour);
        if width > SMALL.width(label).min(60.0) + 4.0 {
            let text = Text::new(SMALL.fit(label, width - 4.0), bar.at(0.5, 0.5), Anchor::Middle, SMALL);
            scene.write(Text { colour: palette::ink_on([colour.0, colour.1, colour.2]), ..text });
        }
    };
    for range in ranges {
        let inside = &spans[range.spans.clone()];
        let (start, end) =
            inside.iter().fold((f64::MAX, 0.0), |(start, end), it| (it.start.min(start), it.end.max(end)));
        draw(range.depth, start, end, KINDS.len(), &range.name);
    }
    for (row, (stream, _)) in (range_rows..).zip(&rows) {
        for span in spans.iter().filter(|span| span.stream == *stream) {
            draw(row, span.start, span.end, kind(&span.activity), label(&span.activity));
        }
    }
    scene.height = area.bottom() + 46.0;
    frame::append_notes(&mut scene, &notes);
    let text = notes
        .iter()
        .fold(summary, |text, (Note::Warning(note) | Note::Remark(note))| format!("{text} {note}"));
    Picture::of(&scene, text)
}
