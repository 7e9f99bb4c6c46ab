//! The simulator against what a real GPU did with the corpus in `tests/conformance`.

mod harness;

use harness::{Bench, Builds, lines, render, xorshift};
use serde_json::Value;
use std::collections::HashMap;
use std::path::Path;
use warpbook_model::{Dim3, Finding, Shape};
use warpbook_simulator::{ObserverSet, Status, Until};

const VALUES: &str = "../../tests/conformance/values";
const FAULTS: &str = "../../tests/conformance/faults";
const COUNTERS: &str = "../../tests/conformance/counters";

struct Case {
    name: String,
    source: String,
    settings: HashMap<String, String>,
    record: Value,
}

fn cases(folder: &str) -> Vec<Case> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "cu"));
    paths.sort();
    assert!(!paths.is_empty());
    let case = |path: &Path| {
        let source = std::fs::read_to_string(path).unwrap();
        let settings =
            source.lines().nth(1).unwrap().split(' ').map(|word| word.split_once('=').unwrap_or((word, "")));
        Case {
            name: path.file_stem().unwrap().to_string_lossy().into(),
            settings: settings.map(|(key, value)| (key.into(), value.into())).collect(),
            record: serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap()).unwrap(),
            source,
        }
    };
    paths.iter().map(|path| case(path)).collect()
}

impl Case {
    fn build(&self) -> Builds {
        let arch = format!("-arch=compute_{}", self.settings.get("arch").map_or("75", String::as_str));
        harness::build(
            &self.source,
            &[&arch, if self.settings.contains_key("rdc") { "-rdc=true" } else { "-rdc=false" }],
        )
    }

    fn bench(&self) -> Bench {
        let size = |key: &str| {
            let mut parts = self.settings[key].split(',').map(|part| part.parse().unwrap()).chain([1, 1]);
            let [x, y, z] = [(); 3].map(|()| parts.next().unwrap());
            Dim3::new(x, y, z)
        };
        let shape = Shape { grid: size("grid"), block: size("block"), shared_bytes: size("shared").x };
        Bench::new(shape, &xorshift(size("in").x as usize), size("out").x as usize)
    }

    fn numbers(&self, key: &str) -> Vec<u32> {
        serde_json::from_value(self.record[key].clone()).unwrap()
    }

    /// The first difference from the recorded output.
    fn difference(&self, bench: &Bench) -> Option<String> {
        let (got, want) = (bench.output(), self.numbers("out"));
        let single = |words: &[u32]| f32::from_bits(words[0]).into();
        let double = |words: &[u32]| f64::from_bits(u64::from(words[1]) << 32 | u64::from(words[0]));
        let (width, read, tolerance): (usize, fn(&[u32]) -> f64, _) =
            match (self.settings.get("f32tol"), self.settings.get("f64tol")) {
                (Some(tolerance), _) => (1, single, tolerance.parse().unwrap()),
                (_, Some(tolerance)) => (2, double, tolerance.parse().unwrap()),
                _ => (1, |words| words[0].into(), 0.0),
            };
        let differs = |(got, want): &(&[u32], &[u32])| {
            got != want && !(0.0..=tolerance * read(want).abs()).contains(&(read(got) - read(want)).abs())
        };
        if let Some((index, (got, want))) =
            got.chunks(width).zip(want.chunks(width)).enumerate().find(|(_, pair)| differs(pair))
        {
            return Some(format!("element {index} is {got:x?}, not {want:x?}"));
        }
        let printed = String::from_utf8_lossy(&bench.printed);
        (printed != self.record["stdout"].as_str().unwrap_or_default())
            .then(|| format!("it printed {printed:?}"))
    }

    /// What is wrong with a run of a correct kernel, in each build, with checks and without, and rehearsed.
    fn problems(&self) -> Vec<String> {
        let builds = self.build();
        let mut problems = Vec::new();
        for (mode, program, checks) in [
            ("checked", &builds.optimised, true),
            ("bare", &builds.optimised, false),
            ("-G", &builds.debug, true),
        ] {
            let mut bench = self.bench();
            let outcome = bench.launch(program, checks);
            let problem = (!outcome.findings.is_empty()).then(|| render(&outcome.findings));
            let problem = problem
                .or(outcome.error.map(|error| format!("{error:?}")))
                .or_else(|| self.difference(&bench));
            problems.extend(problem.map(|problem| format!("{} ({mode}): {problem}", self.name)));
        }
        let mut bench = self.bench();
        let rehearsal = bench.rehearse(&builds.debug, Some(1 << 30));
        let is_untouched = bench.output().iter().all(|&word| word == 0);
        if !rehearsal.findings.is_empty()
            || rehearsal.coverage != warpbook_simulator::Coverage::Finished
            || !is_untouched
        {
            problems.push(format!(
                "{} (rehearsed): {:?} {}",
                self.name,
                rehearsal.coverage,
                render(&rehearsal.findings)
            ));
        }
        problems
    }
}

fn assert_none(problems: impl Iterator<Item = String>) {
    let problems: Vec<_> = problems.collect();
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn values_match_the_gpu_from_a_to_d() {
    assert_none(cases(VALUES).iter().filter(|case| case.name.as_str() < "d").flat_map(Case::problems));
}

#[test]
fn values_match_the_gpu_from_d_on() {
    assert_none(cases(VALUES).iter().filter(|case| case.name.as_str() >= "d").flat_map(Case::problems));
}

#[test]
fn correct_twins_are_not_flagged() {
    assert_none(cases(FAULTS).iter().filter(|case| case.record["expect"].is_null()).flat_map(Case::problems));
}

#[test]
fn each_fault_is_found_on_its_line() {
    let mut wording = String::new();
    for case in cases(FAULTS).iter().filter(|case| !case.record["expect"].is_null()) {
        let (builds, marked) = (case.build(), case.numbers("lines"));
        let is_the_bug = |finding: &Finding| {
            let blamed = lines(finding);
            finding.kind().name() == case.record["expect"]
                && marked.contains(&blamed[0])
                && marked.iter().all(|line| blamed.contains(line))
        };
        let rehearsed = case.bench().rehearse(&builds.debug, None).findings;
        assert!(rehearsed.iter().any(is_the_bug), "{}: {}", case.name, render(&rehearsed));
        let launched = case.bench().launch(&builds.optimised, true).findings;
        let kinds_agree =
            rehearsed.iter().chain(&launched).all(|finding| finding.kind().name() == case.record["expect"]);
        assert!(kinds_agree, "{}: {}{}", case.name, render(&rehearsed), render(&launched));
        wording += &format!("# {}\n{}\n", case.name, render(&rehearsed));
    }
    insta::assert_snapshot!(wording);
}

#[test]
fn counts_equal_nsight_computes() {
    let problems = |case: &Case| {
        let counts =
            serde_json::to_value(harness::totals(&case.bench().inspect(&case.build().optimised, 1 << 30)))
                .unwrap();
        let recorded = case.record["counters"].as_object().unwrap().iter();
        let compared = recorded.map(|(name, want)| (name, &counts[name.replace("bank_", "")], want));
        let wrong = compared.filter(|(_, got, want)| got != want);
        let wrong = wrong.map(|(name, got, want)| format!("{}: {name} is {got}, not {want}", case.name));
        wrong.collect::<Vec<_>>()
    };
    assert_none(cases(COUNTERS).iter().chain(&cases("tests/counters")).flat_map(problems));
}

#[test]
fn pausing_changes_no_result_and_no_finding() {
    let (mut random, mut pauses) = (xorshift(1 << 16).into_iter().cycle(), 0);
    for case in cases(VALUES).iter().chain(&cases(FAULTS)) {
        let Builds { optimised, debug } = case.build();
        for program in [optimised, debug] {
            let (mut whole, mut paused) = (case.bench(), case.bench());
            let expected = whole.launch(&program, true);
            let outcome = paused.with_machine(&program, ObserverSet::checks(true), |mut machine| {
                let mut count = 0;
                loop {
                    count += 1 + u64::from(random.next().unwrap()) % (16 + count / 64);
                    match machine.run(Until::Instruction(count)) {
                        Status::Paused(moment) => assert_eq!(moment.instructions, count, "{}", case.name),
                        Status::Ended(outcome, _) => return outcome,
                    }
                    pauses += 1;
                }
            });
            assert_eq!(outcome, expected, "{}", case.name);
            assert!((paused.output(), paused.printed) == (whole.output(), whole.printed), "{}", case.name);
        }
    }
    assert!(pauses > 10_000, "only {pauses} pauses");
}
