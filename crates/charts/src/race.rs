//! The two threads of a race, and the word that they share.

use crate::font::{LABEL, SMALL, STRONG};
use crate::scene::{Anchor, Area, Scene, Shape, Text};
use crate::{Picture, palette};

const THREAD_WIDTH: f64 = 160.0;
const ARROW: f64 = 130.0;
const TOP: f64 = 10.0;
const HEIGHT: f64 = 48.0;

/// Both threads of a race, whether each writes, and the element that they share.
pub struct RacePair {
    /// As the finding names them: "thread (3, 0)", and then " of block 1" if there are several blocks.
    pub threads: [String; 2],
    pub writes: [bool; 2],
    pub element: String,
}

/// `lines` are those of the two accesses, where they are known.
pub fn draw_race(race: &RacePair, lines: [Option<usize>; 2]) -> Result<Picture, String> {
    let element = STRONG.fit(&race.element.replace('`', ""), 240.0);
    let (middle, width) = (TOP + HEIGHT / 2.0, STRONG.width(&element).max(40.0) + 24.0);
    let word = Area { left: 8.0 + THREAD_WIDTH + ARROW, top: middle - 16.0, width, height: 32.0 };
    let mut scene =
        Scene { width: word.right() + word.left, height: TOP + HEIGHT + 32.0, ..Scene::default() };
    scene.add(Shape::Rectangle(word), palette::opaque(palette::PINK));
    let name = Text::new(&element, word.at(0.5, 0.47), Anchor::Middle, STRONG);
    scene.write(Text { colour: palette::ink_on(palette::PINK), ..name });

    let mut parts = Vec::new();
    for (side, (edge, outwards)) in [(word.left, -1.0), (word.right(), 1.0)].into_iter().enumerate() {
        let (who, writes, colour) = (&race.threads[side], race.writes[side], palette::series(side));
        let (near, far) = (edge + 6.0 * outwards, edge + (ARROW - 6.0) * outwards);
        let corner = |distance, y| (edge + distance * outwards, y);
        let card = Area::between(corner(ARROW, TOP), corner(ARROW + THREAD_WIDTH, TOP + HEIGHT));
        scene.add(Shape::Rectangle(card), colour);
        let rows = match who.split_once(" of ") {
            Some((thread, block)) => vec![(thread, 0.68, STRONG), (block, 0.28, SMALL)],
            None => vec![(who.as_str(), 0.48, STRONG)],
        };
        for (text, height, font) in rows {
            let text = Text::new(font.fit(text, THREAD_WIDTH), card.at(0.5, height), Anchor::Middle, font);
            scene.write(Text { colour: palette::ink_on([colour.0, colour.1, colour.2]), ..text });
        }
        // The arrow goes the way that the value does.
        let (tail, tip) = if writes { (far, near) } else { (near, far) };
        let neck = tip + 12.0 * (tail - tip).signum();
        scene.add(Shape::Line { points: vec![(tail, middle), (neck, middle)], width: 3.0 }, colour);
        scene.add(Shape::Polygon(vec![(tip, middle), (neck, middle - 7.0), (neck, middle + 7.0)]), colour);
        let (verb, centre) = (if writes { "writes" } else { "reads" }, (near + far) / 2.0);
        scene.write(Text::new(verb, (centre, middle - 13.0), Anchor::Middle, STRONG));
        let line = lines[side].map(|line| format!("line {line}")).unwrap_or_default();
        scene.write(Text::new(line, (centre, middle + 15.0), Anchor::Middle, SMALL));
        parts.push(format!("{who} {verb}"));
    }
    let at = (scene.width / 2.0, TOP + HEIGHT + 17.0);
    scene.write(Text::new(
        "Nothing makes one of them wait, so either may come first.",
        at,
        Anchor::Middle,
        LABEL,
    ));
    Picture::of(&scene, format!("{} → {element} ← {}", parts[0], parts[1]))
}
