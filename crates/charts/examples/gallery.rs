//! Draws one of every kind of figure into a folder, with the time and the size of each.
//!
//! `cargo run --release -p warpbook-charts --example gallery FOLDER`, then open `FOLDER/index.html`.

use std::error::Error;
use std::f64::consts::TAU;
use std::path::PathBuf;
use std::time::Instant;
use warpbook_model::plot::*;

const MILLION: usize = 1_000_000;

fn values(count: usize, value: impl Fn(usize) -> f64) -> Values {
    (0..count).map(value).collect()
}

fn listed(values: &[f64]) -> Values {
    values.iter().copied().collect()
}

fn uniform(index: usize, seed: u64) -> f64 {
    let mix = |bits: u64| (bits ^ (bits >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mix(mix(mix(index as u64 + (seed << 40) + 1))) >> 11) + 1) as f64 / (1u64 << 53) as f64
}

fn normal(index: usize, seed: u64) -> f64 {
    (-2.0 * uniform(index, seed).ln()).sqrt() * (TAU * uniform(index, seed + 100)).cos()
}

fn series(name: &str, style: Style, x: Option<Values>, y: Values) -> Series {
    Series { name: name.into(), ..Series::new(style, x, y) }
}

fn line(y: Values) -> Figure {
    Figure::new(Body::Chart(vec![Series::new(Style::Line, None, y)]))
}

fn samples(samples: Vec<(&str, Values)>) -> Vec<Sample> {
    samples.into_iter().map(|(name, values)| Sample { name: name.into(), values }).collect()
}

fn bars(labels: impl IntoIterator<Item = impl ToString>, all: Vec<(&str, Values)>) -> Body {
    Body::Bars { labels: labels.into_iter().map(|label| label.to_string()).collect(), samples: samples(all) }
}

fn histogram(all: Vec<(&str, Values)>) -> Figure {
    Figure::new(Body::Histogram { samples: samples(all), bins: None })
}

fn grid(width: usize, height: usize, value: impl Fn(usize, usize) -> f64) -> Grid {
    Grid { width, height, values: values(width * height, |index| value(index % width, index / width)) }
}

fn heatmap(grid: Grid) -> Figure {
    Figure::new(Body::Heatmap { grid, log: false })
}

/// A label that starts with `log ` asks for a log axis.
fn titled(title: &str, x: &str, y: &str, body: Body) -> Figure {
    let axis =
        |label: &str| Axis { label: label.trim_start_matches("log ").into(), log: label.starts_with("log ") };
    Figure { colour_range: None, title: title.into(), x: axis(x), y: axis(y), body }
}

fn everyday() -> Vec<(&'static str, Figure)> {
    let sizes = || Some(values(6, |i| f64::from(32 << i)));
    let curve = |name, peak: f64| {
        series(name, Style::Line, sizes(), values(6, |i| peak * (1.0 - 0.7 / (1 + i * i) as f64)))
    };
    let curves = Body::Chart(vec![curve("naive", 410.0), curve("tiled", 1650.0), curve("padded", 2700.0)]);
    let roof =
        series("roof", Style::Reference, Some(listed(&[0.05, 20.0, 500.0])), listed(&[167.0, 67e3, 67e3]));
    let mut kernels = series(
        "",
        Style::Points,
        Some(listed(&[0.17, 0.25, 8.0, 120.0])),
        listed(&[510.0, 300.0, 9e3, 51e3]),
    );
    kernels.labels = ["saxpy", "naive matmul", "tiled matmul", "n-body"].map(String::from).into();
    let blob = |name, count, seed: u64| {
        let x = values(count, |i| normal(i, seed) + 2.0 * seed as f64);
        series(name, Style::Points, Some(x), values(count, |i| normal(i, seed + 9) + (seed % 2) as f64 * 2.0))
    };
    let steps = [
        "interleaved addressing",
        "no bank conflicts",
        "first add on load",
        "warp shuffle",
        "cub::DeviceReduce",
    ];
    let pair = vec![("read", listed(&[2.9, 1.5, 0.76, 0.4])), ("write", listed(&[2.6, 1.1, 0.5, 0.24]))];
    let wave = |x: usize, y: usize| (x as f64 / 19.0).sin() * (y as f64 / 13.0).cos();
    vec![
        ("line", line(values(256, |i| (i as f64 / 12.0).sin() * (-(i as f64) / 150.0).exp()))),
        ("lines", titled("Transpose by block size", "log threads per block", "GB/s", curves)),
        (
            "roofline",
            titled("Roofline", "log FLOP per byte", "log GFLOP/s", Body::Chart(vec![roof, kernels])),
        ),
        ("scatter", Figure::new(Body::Chart(vec![blob("a", 120, 0), blob("b", 120, 1), blob("c", 120, 2)]))),
        ("bars", titled("Bandwidth by stride", "stride", "TB/s", bars([1, 2, 4, 8], pair))),
        (
            "lying",
            titled(
                "Reduction",
                "",
                "GB/s",
                bars(steps, vec![("", listed(&[312.4, 640.0, 1210.0, 2480.0, 2790.0]))]),
            ),
        ),
        ("histogram", histogram(vec![("", values(5000, |i| normal(i, 1)))])),
        (
            "histograms",
            histogram(vec![
                ("cold", values(9000, |i| normal(i, 1) * 9.0 + 70.0)),
                ("warm", values(9000, |i| normal(i, 2) * 5.0 + 50.0)),
            ]),
        ),
        ("banks", heatmap(grid(8, 6, |x, y| ((y * 9 + x) % 32) as f64))),
        ("heatmap", titled("Temperature", "x", "y", heatmap(grid(128, 96, wave)).body)),
        ("image", titled("Waves", "", "", Body::Shades(grid(200, 120, wave)))),
        (
            "bytes",
            histogram(vec![(
                "",
                values(90_000, |i| (normal(i, 1) * 45.0 + 120.0).round().clamp(0.0, 255.0)),
            )]),
        ),
    ]
}

fn awkward() -> Vec<(&'static str, Figure)> {
    let holes = [1.0, 2.0, f64::NAN, 3.0, f64::INFINITY, 2.5, 4.0, f64::NAN, 1.0, -1.0];
    let text = "kernel<<<1, 32>>> & </text><b>a title that goes on</b> and on, well past the edge of any picture, 你好";
    vec![
        ("holes", titled(text, text, text, line(listed(&holes)).body)),
        ("empty", line(listed(&[f64::NAN; 3]))),
        ("constant", line(values(1000, |_| 4.0))),
        ("huge", line(listed(&[f64::MIN, 0.0, 1e300, f64::MAX]))),
        ("narrow", line(values(40, |i| 1.0 + (i % 3) as f64 * 1e-7))),
        (
            "decades",
            titled("", "", "log error", line(values(60, |i| (59 - i) as f64 * 0.5f64.powi(i as i32))).body),
        ),
        ("signed", Figure::new(bars(0..12, vec![("", values(12, |i| normal(i, 3)))]))),
        ("strip", heatmap(grid(32, 1, |x, _| if x == 7 { f64::NAN } else { x as f64 }))),
    ]
}

fn large() -> Vec<(&'static str, Figure)> {
    let noise = |seed| values(MILLION, |i| normal(i, seed));
    let spiky = |i| if i == 654_321 { 6.0 } else { (i as f64 / 6e4).sin() + 0.1 * normal(i, 1) };
    let chart = |style| Figure::new(Body::Chart(vec![series("", style, Some(noise(1)), noise(2))]));
    let quarter = |seed| values(MILLION / 4, |i| uniform(i, seed));
    let mixed = (0..4).map(|seed| series("", Style::Points, Some(quarter(seed)), quarter(seed + 4)));
    let bytes =
        (0..4 * MILLION).map(|i| if i % 4 == 3 { 255 } else { (uniform(i, 1) * 256.0) as u8 }).collect();
    vec![
        ("million-line", line(values(MILLION, spiky))),
        ("million-scatter", chart(Style::Points)),
        ("million-tangle", chart(Style::Line)),
        ("million-mixed", Figure::new(Body::Chart(mixed.collect()))),
        (
            "million-spike",
            heatmap(grid(1000, 1000, |x, y| if (x, y) == (700, 300) { 9.0 } else { x as f64 / 1e3 })),
        ),
        ("million-heatmap", heatmap(grid(1000, 1000, |x, y| uniform(y * 1000 + x, 1)))),
        ("million-histogram", histogram(vec![("", noise(1))])),
        ("million-bars", Figure::new(bars(0..MILLION, vec![("", values(MILLION, spiky))]))),
        ("million-grey", Figure::new(Body::Shades(grid(1000, 1000, |x, y| uniform(y * 1000 + x, 1))))),
        (
            "million-colour",
            Figure::new(Body::Image(Bitmap { width: 1000, height: 1000, channels: Channels::Rgba, bytes })),
        ),
    ]
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args().nth(1).ok_or("usage: gallery FOLDER")?);
    std::fs::create_dir_all(&folder)?;
    let mut page = String::from("<body style='margin:0'>");
    for (name, figure) in [everyday(), awkward(), large()].into_iter().flatten() {
        let start = Instant::now();
        let picture = warpbook_charts::draw(&figure)?;
        let milliseconds = start.elapsed().as_millis();
        let (file, bytes) = match picture.svg {
            Some(svg) => (format!("{name}.svg"), svg.into_bytes()),
            None => (format!("{name}.png"), picture.png.unwrap_or_default()),
        };
        println!("{name:18}{milliseconds:4} ms{:5} kB  {}", bytes.len() / 1000, picture.text);
        std::fs::write(folder.join(&file), bytes)?;
        let on = |scheme, colour| {
            format!(
                "<div style='flex:1;padding:8px;color-scheme:{scheme};background:{colour}'><img src='{file}'></div>"
            )
        };
        page += &format!("\n<div style='display:flex'>{}{}</div>", on("light", "#fff"), on("dark", "#111"));
        let path = folder.join(format!("{name}.saved.png"));
        warpbook_charts::serve_file(&FileRequest::Save { path, figure: Box::new(figure) })?;
    }
    Ok(std::fs::write(folder.join("index.html"), page)?)
}
