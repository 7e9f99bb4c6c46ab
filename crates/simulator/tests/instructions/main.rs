//! Each form of each instruction, on 1,024 sets of operands, against what a GPU computed.
//!
//! `examples/record_instructions` makes the recording. Set `INSTRUCTION_RESULTS` to its second file to have the
//! operands of a difference printed.

mod kernel;

use kernel::{BLOCK, ROWS};
use std::sync::Arc;
use warpbook_model::{DataType, Dim3, Shape};
use warpbook_simulator::{Config, LaunchRequest, Program, Simulator, Unwatched};

fn simulate(form: &str) -> Result<Vec<u64>, String> {
    let program = Arc::new(Program::new(&kernel::ptx(form), None).map_err(|error| format!("{error:?}"))?);
    let mut simulator = Simulator::new(Config::default());
    let [input, output] =
        [(); 2].map(|()| simulator.allocate(32 * ROWS as u64, DataType::Void, None).unwrap());
    simulator.write(input, bytemuck::cast_slice(&kernel::operands(form))).unwrap();
    let shape = Shape {
        grid: Dim3::new((ROWS / BLOCK) as u32, 1, 1),
        block: Dim3::new(BLOCK as u32, 1, 1),
        shared_bytes: 0,
    };
    let launch = LaunchRequest {
        entry: "test",
        name: "test",
        shape,
        arguments: &[&input.0.to_le_bytes(), &output.0.to_le_bytes()],
        cooperative: false,
    };
    let module = simulator.load(&program, &[]).unwrap();
    let outcome = simulator.launch(module, &launch, true, &mut Unwatched);
    if outcome != Default::default() {
        return Err(format!("{outcome:?}"));
    }
    let mut results = vec![0u64; 2 * ROWS];
    simulator.read(output, bytemuck::cast_slice_mut(&mut results)).unwrap();
    Ok(results.into_iter().step_by(2).collect())
}

/// Whether two approximate results are as near as the ISA's error bounds allow.
fn is_near(form: &str, got: u64, want: u64) -> bool {
    let near = |got: f64, want: f64, relative: f64, absolute: f64| {
        got == want || got.is_nan() && want.is_nan() || (got - want).abs() <= relative * want.abs() + absolute
    };
    let single = |bits: u64| f64::from(f32::from_bits(bits as u32));
    match kernel::kind_of(form, 'd') {
        Some("f64") => near(f64::from_bits(got), f64::from_bits(want), 2e-6, 0.0),
        Some("f32") if form.starts_with("tanh") => near(single(got), single(want), 5e-4, 0.0),
        Some("f32") if ["sin", "cos", "lg2"].contains(&&form[..3]) => {
            near(single(got), single(want), 5e-7, 5e-7)
        }
        Some("f32") => near(single(got), single(want), 5e-7, 3e-45),
        _ => [0, 16].iter().all(|shift| ((got >> shift) as u16).abs_diff((want >> shift) as u16) <= 1),
    }
}

fn differences(form: &str, got: &[u64], want: &[u64]) -> String {
    let operands = kernel::operands(form);
    let differ = |&row: &usize| match kernel::is_approximate(form) {
        true => !is_near(form, got[row], want[row]),
        false => kernel::summary(form, &got[row..=row]) != kernel::summary(form, &want[row..=row]),
    };
    let describe = |row: usize| {
        let sources: Vec<_> = operands[row..].iter().step_by(ROWS).collect();
        format!("\n    {sources:x?} gives {:x}, not {:x}", got[row], want[row])
    };
    (0..ROWS).filter(differ).take(3).map(describe).collect()
}

#[test]
fn every_recorded_form_gives_the_gpus_results() {
    let full = std::env::var_os("INSTRUCTION_RESULTS").map(|path| std::fs::read(path).unwrap());
    let (mut problems, mut forms) = (Vec::new(), 0);
    for (index, (form, recorded)) in
        include_str!("recording.tsv").lines().filter_map(|line| line.split_once('\t')).enumerate()
    {
        forms += 1;
        let want: Vec<u64> = recorded.split(' ').map(|bits| u64::from_str_radix(bits, 16).unwrap()).collect();
        let agrees = |(&got, &want): (&u64, &u64)| {
            got == want || kernel::is_approximate(form) && is_near(form, got, want)
        };
        match simulate(form) {
            Ok(got) if kernel::summary(form, &got).iter().zip(&want).all(agrees) => {}
            Ok(got) => {
                let words = |full: &Vec<u8>| {
                    full[8 * ROWS * index..][..8 * ROWS]
                        .chunks(8)
                        .map(bytemuck::pod_read_unaligned)
                        .collect::<Vec<u64>>()
                };
                problems.push(format!(
                    "{form}{}",
                    full.as_ref().map_or(String::new(), |full| differences(form, &got, &words(full)))
                ));
            }
            Err(error) => problems.push(format!("{form}: {error}")),
        }
    }
    assert!(forms > 1800, "the recording has only {forms} forms");
    assert!(problems.is_empty(), "{} of {forms} forms differ:\n{}", problems.len(), problems.join("\n"));
}
