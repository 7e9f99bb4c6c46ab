//! What every figure must get right, whatever its data.

use crate::scene::{Anchor, Area, Scene, Shape};
use crate::{draw, lay_out, palette, serve_file};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::path::Path;
use warpbook_model::plot::*;

const MILLION: usize = 1_000_000;

fn values(values: &[f64]) -> Values {
    values.iter().copied().collect()
}

fn chart(style: Style, x: Option<Values>, y: Values) -> Figure {
    Figure::new(Body::Chart(vec![Series::new(style, x, y)]))
}

fn sample(values: Values) -> Vec<Sample> {
    vec![Sample { name: String::new(), values }]
}

fn bars(labels: &[&str], heights: &[f64]) -> Figure {
    let labels = labels.iter().map(ToString::to_string).collect();
    Figure::new(Body::Bars { labels, samples: sample(values(heights)) })
}

fn histogram(all: &[f64], bins: Option<usize>) -> Figure {
    Figure::new(Body::Histogram { samples: sample(values(all)), bins })
}

fn heatmap(values: Values, width: usize, height: usize) -> Figure {
    Figure::new(Body::Heatmap { grid: Grid { width, height, values }, log: false })
}

fn shades(all: &[f64], width: usize, height: usize) -> Figure {
    Figure::new(Body::Shades(Grid { width, height, values: values(all) }))
}

fn image(channels: Channels, bytes: &[u8], width: usize, height: usize) -> Figure {
    Figure::new(Body::Image(Bitmap { width, height, channels, bytes: bytes.to_vec() }))
}

fn noise(index: usize) -> f64 {
    let mix = |bits: u64| (bits ^ (bits >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mix(mix(mix(index as u64 + 1))) >> 11) as f64 / (1u64 << 53) as f64
}

/// Noise from 0 to 1, with one value of 50.
fn spiky() -> Values {
    (0..MILLION).map(|index| if index == 654_321 { 50.0 } else { noise(index) }).collect()
}

fn scene(figure: &Figure) -> Scene {
    lay_out(figure).unwrap().scene
}

fn written(figure: &Figure) -> Vec<String> {
    scene(figure).texts.into_iter().map(|text| text.text).collect()
}

/// The height in the picture of the tick with this label.
fn level(scene: &Scene, label: &str) -> f64 {
    scene.texts.iter().find(|text| text.text == label).unwrap().at.1 - 1.0
}

#[test]
fn summaries_and_errors() {
    let line = |y| chart(Style::Line, None, values(y));
    let log = Axis { log: true, ..Axis::default() };
    let flawed = [1.0, f64::NAN, 0.0, f64::INFINITY, f64::NAN, 8.0];
    let figures = [
        Figure { title: "Two\nlines".into(), ..line(&[0.5, 12345.0]) },
        line(&[]),
        line(&[4.0; 3]),
        line(&[1.0, 1.0000001]),
        Figure { y: log.clone(), ..line(&flawed) },
        chart(Style::Points, Some(values(&[1.0, 2.0])), values(&[1e-9, 3e12])),
        chart(Style::Points, Some(values(&[1.0])), values(&[1.0, 2.0])),
        bars(&["naive", "tiled"], &[410.25, f64::NAN]),
        bars(&["naive"], &[1.0, 2.0]),
        histogram(&[1.0, 2.0, 2.0, 6.0], None),
        histogram(&[1.0, 2.5], Some(0)),
        histogram(&[1.0, 2.5], Some(MILLION)),
        heatmap(values(&flawed), 3, 2),
        heatmap(values(&flawed), 4, 2),
        heatmap(values(&flawed), usize::MAX, 2),
        Figure { x: log, ..heatmap(values(&flawed), 3, 2) },
        shades(&[0.0, 0.5], 2, 1),
        shades(&[-3.0, 900.0], 2, 1),
        image(Channels::Rgba, &[9, 9, 9, 0], 1, 1),
        image(Channels::Rgba, &[9, 9, 9, 255], 2, 1),
        image(Channels::Grey, &[], 0, 7),
    ];
    let said = figures
        .map(|figure| draw(&figure).map_or_else(|error| format!("error: {error}"), |picture| picture.text));
    insta::assert_snapshot!(said.join("\n"));
}

#[test]
fn what_was_left_out_is_in_the_picture_too() {
    let svg = draw(&chart(Style::Line, None, values(&[1.0, f64::NAN, 2.0]))).unwrap().svg.unwrap();
    assert!(svg.contains("Left out: 1 NaN (at index 1)."));
}

#[test]
fn a_learners_text_stays_text() {
    let svg = draw(&Figure { title: "</text><b>\0&".into(), ..bars(&["k<<<1,2>>>"], &[1.0]) })
        .unwrap()
        .svg
        .unwrap();
    assert!(svg.contains("&lt;/text&gt;&lt;b&gt; &amp;") && svg.contains("k&lt;&lt;&lt;1,2&gt;&gt;&gt;"));
    assert!(!svg.contains("<b>") && !svg.contains('\0'));
}

#[test]
fn indices_and_powers_of_two_get_ticks_of_their_own_kind() {
    assert_eq!(written(&chart(Style::Line, None, values(&[7.0, 8.0, 9.0]))), ["0", "1", "2", "7", "8", "9"]);
    let mut sizes = chart(Style::Line, Some(values(&[32.0, 256.0])), values(&[1.0, 2.0]));
    sizes.x.log = true;
    assert_eq!(written(&sizes), ["32", "64", "128", "256", "1", "2"]);
}

#[test]
fn a_short_label_is_not_turned_on_its_side() {
    let is_turned = |label: &str| {
        let figure =
            Figure { y: Axis { label: label.into(), log: false }, ..heatmap(values(&[1.0; 4]), 2, 2) };
        scene(&figure).texts.iter().find(|text| text.text == label).unwrap().anchor == Anchor::Upright
    };
    assert_eq!(["i", "µs", "row", "from"].map(is_turned), [false, false, false, true]);
}

#[test]
fn every_value_is_counted_in_the_bin_above_its_edge() {
    let tenths: Vec<_> = (0..=10).map(|tenth| f64::from(tenth) / 10.0).collect();
    let mut extent = crate::survey::Extent::default();
    tenths.iter().for_each(|value| extent.include(*value));
    let bins = crate::histogram::Bins::choose(&extent, false, Some(10), 100);
    assert_eq!(bins.tally(tenths.into_iter()), [1, 1, 1, 1, 1, 1, 1, 1, 1, 2]);
}

#[test]
fn a_line_of_a_million_points_keeps_its_spike() {
    let scene = scene(&chart(Style::Line, None, spiky()));
    let tops =
        scene.shapes.iter().filter(|(_, colour)| *colour == palette::series(0)).map(
            |(shape, _)| match shape {
                Shape::Line { points, .. } => {
                    points.iter().map(|point| point.1).fold(f64::INFINITY, f64::min)
                }
                _ => f64::INFINITY,
            },
        );
    assert!((tops.fold(f64::INFINITY, f64::min) - level(&scene, "50")).abs() < 0.01);
}

#[test]
fn a_scatter_plot_of_a_million_points_keeps_its_outlier() {
    let scene = scene(&chart(Style::Points, None, spiky()));
    let raster = &scene.rasters[0];
    let row = (level(&scene, "50") - raster.area.top) as usize;
    assert!(raster.pixels.to_rgba8().rows().nth(row).unwrap().any(|pixel| pixel[3] > 128));
}

#[test]
fn a_heatmap_of_a_million_values_keeps_its_spike_and_rings_it() {
    let scene = scene(&heatmap(spiky(), 1000, 1000));
    let pixels = scene.rasters[0].pixels.to_rgb8();
    let hottest = pixels.enumerate_pixels().filter(|(_, _, pixel)| pixel.0 == palette::heat(1.0));
    assert_eq!(Vec::from_iter(hottest.map(|(x, y, _)| (x, y))), [(321 * 2 / 5, 654 * 2 / 5)]);
    assert!(scene.texts.iter().any(|text| text.text.starts_with("A ring")));
}

#[test]
fn a_million_values_of_noise_take_under_a_megabyte() {
    let noisy = |from: usize, count| (from..from + count).map(noise).collect::<Values>();
    let gappy = (0..MILLION).map(|index| if index % 2 == 0 { f64::NAN } else { noise(index) }).collect();
    let many = |style| (0..40).map(|n| Series::new(style, None, noisy(n * MILLION, MILLION / 40))).collect();
    let bytes: Vec<_> = (0..4 * MILLION).map(|index| (noise(index) * 256.0) as u8).collect();
    for figure in [
        chart(Style::Line, None, gappy),
        chart(Style::Line, Some(noisy(MILLION, MILLION)), noisy(0, MILLION)),
        Figure::new(Body::Chart(many(Style::Line))),
        Figure::new(Body::Chart(many(Style::Points))),
        heatmap(noisy(0, 1160 * 862), 1160, 862),
        Figure { title: "noise".into(), ..image(Channels::Rgba, &bytes, 1000, 1000) },
    ] {
        let picture = draw(&figure).unwrap();
        let size = picture.svg.unwrap().len();
        assert!(size < MILLION, "{size} bytes: {}", picture.text);
    }
}

fn save(path: &Path, figure: Figure) -> Result<FileReply, String> {
    serve_file(&FileRequest::Save { path: path.into(), figure: Box::new(figure) })
}

fn open(path: &Path) -> Result<Bitmap, String> {
    match serve_file(&FileRequest::OpenImage { path: path.into() })? {
        FileReply::Image(bitmap) => Ok(bitmap),
        FileReply::Saved => panic!("opening a file saved it"),
    }
}

#[test]
fn an_image_comes_back_as_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (png, jpeg) = (folder.path().join("a.PNG"), folder.path().join("a.jpg"));
    for figure in [
        image(Channels::Grey, &[0, 1, 2, 3, 4, 5], 3, 2),
        image(Channels::Rgba, &[1, 2, 3, 4, 5, 6, 7, 255], 1, 2),
    ] {
        save(&png, figure.clone()).unwrap();
        assert_eq!(Body::Image(open(&png).unwrap()), figure.body);
    }
    save(&jpeg, image(Channels::Rgba, &[200, 40, 90, 128].repeat(64), 8, 8)).unwrap();
    assert!(
        open(&jpeg).unwrap().bytes.iter().zip([200, 40, 90, 255]).all(|(got, want)| got.abs_diff(want) < 4)
    );
}

#[test]
fn a_plot_is_saved_in_the_format_that_its_name_asks_for() {
    let folder = tempfile::tempdir().unwrap();
    let (figure, svg, png) = (bars(&["a"], &[1.0]), folder.path().join("a.svg"), folder.path().join("a.png"));
    save(&svg, figure.clone()).unwrap();
    assert_eq!(std::fs::read_to_string(&svg).ok(), draw(&figure).unwrap().svg);
    save(&png, figure).unwrap();
    let bitmap = open(&png).unwrap();
    let share = |[red, green, blue]: [u8; 3]| {
        bitmap.bytes.chunks(4).filter(|pixel| *pixel == [red, green, blue, 255]).count()
    };
    let (bar, ink) = (palette::series(0), palette::INK_ON_WHITE);
    assert!(share([bar.0, bar.1, bar.2]) > 10_000 && share([ink.0, ink.1, ink.2]) > 10);
}

#[test]
fn file_errors() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    std::fs::write(path("notes.txt"), "no picture").unwrap();
    std::fs::write(path("cut.png"), b"\x89PNG\r\n\x1a\n").unwrap();
    let errors = [
        open(&path("absent.png")).unwrap_err(),
        open(&path("notes.txt")).unwrap_err(),
        open(&path("cut.png")).unwrap_err(),
        open(folder.path()).unwrap_err(),
        save(&path("plot.pdf"), bars(&["a"], &[1.0])).unwrap_err(),
        save(&path("absent/plot.svg"), bars(&["a"], &[1.0])).unwrap_err(),
        save(&path("cut.png"), bars(&["a"], &[])).unwrap_err(),
    ];
    assert_eq!(std::fs::read(path("cut.png")).unwrap().len(), 8);
    insta::assert_snapshot!(errors.join("\n").replace(folder.path().to_str().unwrap(), "FOLDER"));
}

/// Values that have a range of every size, at every distance from zero.
fn any_values(count: usize) -> impl Strategy<Value = Values> {
    let edges = vec![0.0, 1.0, f64::MAX, f64::MIN, f64::MIN_POSITIVE, 5e-324, f64::NAN, f64::INFINITY];
    let clustered = (-320..308i32, -18..3i32, any::<bool>(), vec(-1.0..1.0, count)).prop_map(
        |(size, spread, sign, all)| {
            let centre = 10f64.powf(size.into()) * if sign { 1.0 } else { -1.0 };
            all.iter().map(|offset: &f64| centre * (1.0 + offset * 10f64.powi(spread))).collect::<Vec<_>>()
        },
    );
    prop_oneof![
        vec(-1e3..1e3, count),
        vec((-3..300).prop_map(f64::from), count),
        vec((0..70).prop_map(|power| 2f64.powi(power)), count),
        vec(prop::sample::select(edges), count),
        vec(prop::num::f64::ANY, count),
        any::<f64>().prop_map(move |value| vec![value; count]),
        clustered,
    ]
    .prop_map(|all: Vec<f64>| values(&all))
}

fn any_text() -> impl Strategy<Value = String> {
    prop_oneof![Just(String::new()), "[a-z]{1,8}", "[0-9]{1,4}", "[W ]{0,150}", "(?s).{0,30}"]
}

fn any_body(width: usize, height: usize) -> impl Strategy<Value = Body> {
    let count = width * height;
    let style = prop::sample::select(vec![Style::Line, Style::Points, Style::Reference]);
    let labels = prop_oneof![Just(Vec::new()), vec(any_text(), count)];
    let series = (any_text(), style, prop::option::of(any_values(count)), any_values(count), labels)
        .prop_map(|(name, style, x, y, labels)| Series { name, style, x, y, labels });
    let samples =
        || vec((any_text(), any_values(count)).prop_map(|(name, values)| Sample { name, values }), 0..4);
    let grid = || any_values(count).prop_map(move |values| Grid { width, height, values });
    prop_oneof![
        vec(series, 0..4).prop_map(Body::Chart),
        (vec(any_text(), count), samples()).prop_map(|(labels, samples)| Body::Bars { labels, samples }),
        (samples(), prop::option::of(1..3000usize))
            .prop_map(|(samples, bins)| Body::Histogram { samples, bins }),
        (grid(), any::<bool>()).prop_map(|(grid, log)| Body::Heatmap { grid, log }),
        grid().prop_map(Body::Shades),
    ]
}

fn any_figure() -> impl Strategy<Value = Figure> {
    let axis = || (any_text(), any::<bool>()).prop_map(|(label, log)| Axis { label, log });
    let body = (prop_oneof![0..4usize, 0..30usize], 1..4usize)
        .prop_flat_map(|(width, height)| any_body(width, height));
    (any_text(), axis(), axis(), body).prop_map(|(title, mut x, mut y, body)| {
        if matches!(body, Body::Heatmap { .. }) {
            (x.log, y.log) = (false, false);
        }
        Figure { colour_range: None, title, x, y, body }
    })
}

fn corners(shape: &Shape) -> Vec<(f64, f64)> {
    match shape {
        Shape::Line { points, .. } | Shape::Polygon(points) => points.clone(),
        Shape::Rectangle(area) => vec![area.at(0.0, 0.0), area.at(1.0, 1.0)],
        Shape::Disc { centre, .. } => vec![*centre],
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn nothing_is_clipped_and_no_text_overlaps(figure in any_figure()) {
        let drawing = lay_out(&figure).unwrap();
        let (scene, summary) = (&drawing.scene, &drawing.summary);
        let page = Area::between((0.0, 0.0), (scene.width, scene.height)).grown(0.01);
        for point in scene.shapes.iter().flat_map(|(shape, _)| corners(shape)) {
            prop_assert!(page.holds(point), "{point:?} is off the {summary}");
        }
        for (index, text) in scene.texts.iter().enumerate() {
            prop_assert!(page.encloses(&text.bounds()), "{text:?} is off the {summary}");
            for other in &scene.texts[..index] {
                prop_assert!(!text.bounds().overlaps(&other.bounds()), "{text:?} is on {other:?} in the {summary}");
            }
        }
    }
}
