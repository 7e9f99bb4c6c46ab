//! Prints each estimate beside its recorded time, and the accuracy of all: accuracy CARD FOLDER [PART_OF_NAME...]

#[path = "../tests/corpus/mod.rs"]
mod corpus;

use warpbook_estimate::{Card, SAMPLE};

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [card, folder, parts @ ..] = &arguments[..] else {
        panic!("give a card and a folder, as in `h100 given`")
    };
    let card = Card::named(card).expect("a card of crates/estimate/cards");
    let cases = corpus::set(folder, card, SAMPLE, |name| {
        parts.is_empty() || parts.iter().any(|part| name.contains(part))
    });
    println!("launch\tmeasured µs\testimated µs\tratio\tseconds\tM instructions\tbottleneck");
    for case in &cases {
        let corpus::Case { name, measured, estimate, seconds, instructions, .. } = case;
        let (estimated, ratio, millions) = (estimate.microseconds, case.ratio(), instructions / 1e6);
        let busiest = estimate.busy.iter().take(3).map(|(unit, share)| format!(" {unit:?} {share:.2}"));
        let why = format!("{:?}:{}", estimate.bottleneck, busiest.collect::<String>());
        println!("{name}\t{measured:.4}\t{estimated}\t{ratio:.2}\t{seconds:.1}\t{millions:.0}\t{why}");
    }
    let corpus::Accuracy { median_error, within_twice, pairs, in_order } = corpus::accuracy(&cases);
    let [error, within, ordered] = [median_error, within_twice, in_order].map(|share| 100.0 * share);
    println!(
        "{} launches: median error {error:.1}%, {within:.1}% within a factor of two, {ordered:.1}% of {pairs} pairs in order",
        cases.len()
    );
}
