//! Command lines, read as nvcc reads them.

use warpbook_toolkit::flags::{CommandLine, Flag, Scope};
use warpbook_toolkit::{Toolkit, run};

fn parse(line: &str) -> Result<CommandLine, String> {
    CommandLine::parse(&shlex::split(line).unwrap())
}

fn for_nvcc(line: &str) -> String {
    parse(line).unwrap().flags.iter().flat_map(Flag::words).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_table_agrees_with_nvccs_help() {
    let help = run(Toolkit::find(None).unwrap().command("nvcc").unwrap().arg("--help"), None).unwrap();
    let options: Vec<_> = help.lines().filter(|line| line.starts_with("--")).collect();
    assert!(options.len() > 100);
    // An options file would be read at once.
    for line in options.into_iter().filter(|line| !line.starts_with("--options-file")) {
        let words: Vec<_> = line.split_whitespace().collect();
        let (long, short) = (words[0], words[words.len() - 1].trim_matches(['(', ')']));
        // The help shows no value for these two, which take one.
        let takes_value = words.len() > 2 || ["-MF", "-qpp-config"].contains(&short);
        let [by_long, by_short] = [long, short].map(|name| parse(&format!("{name} next")).unwrap());
        assert!(
            by_long.flags[0].scope != Scope::Unknown && by_long.flags[0].name == by_short.flags[0].name,
            "{line}"
        );
        assert_eq!(by_long.files.is_empty(), takes_value, "{line}");
    }
}

#[test]
fn every_spelling_of_a_flag_is_one_flag() {
    let line = "-DN=4 a.cu --include-path=a,b -I x.cu -lm -lineinfo -O3 --use_fast_math -ftemplate-depth 100 -new b.o";
    assert_eq!(
        for_nvcc(line),
        "-D N=4 -I a -I b -I x.cu -l m -lineinfo -O 3 -use_fast_math -ftemplate-depth 100 -new"
    );
    assert_eq!(parse(line).unwrap().files, ["a.cu", "b.o"]);
}

#[test]
fn a_comma_parts_macros_only_where_another_can_start() {
    assert_eq!(for_nvcc("-DA=1,B=2,C"), "-D A=1 -D B=2 -D C");
    assert_eq!(
        for_nvcc(r#"'-DF(a,b)=a,L=1,2,S="x,y",P=a\,b'"#),
        r#"-D F(a\,b)=a -D L=1\,2 -D S="x\,y" -D P=a\,b"#
    );
}

#[test]
fn an_options_file_is_read_in_place() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let line = format!("-G -optf {} -w", file.path().display());
    std::fs::write(&file, "-DA=1\r\n-arch sm_80").unwrap();
    assert_eq!(for_nvcc(&line), "-G -D A=1 -arch sm_80 -w");
    std::fs::write(&file, &line).unwrap();
    assert!(parse(&line).unwrap_err().contains("nested too deeply"));
}

#[test]
fn architectures() {
    let toolkit = Toolkit::find(None).unwrap();
    let choices = [
        ("", true),
        ("-arch=native", true),
        ("-arch=sm_80 -arch=compute_75 -code=sm_86", true),
        ("-arch=sm_90a", true),
        ("-gencode arch=compute_80,code=sm_80 -gencode arch=compute_80,code=compute_80", true),
        ("-gencode arch=compute_80,code=sm_80 -gencode arch=compute_100,code=sm_100", true),
        ("-arch=sm_35", true),
        ("-arch=sm_91", true),
        ("-arch sm_100", true),
        ("-arch sm_100", false),
        ("-arch=sm75", true),
    ];
    let told = choices.map(|(line, must_run)| {
        let outcome = parse(line).unwrap().architectures().map(|asked| {
            let choice = toolkit.choose_architecture(&asked, (9, 0), must_run);
            toolkit.architecture_note(choice).unwrap_or(choice.architecture.to_string())
        });
        format!("[{line}] {}", outcome.unwrap_or_else(|why| why))
    });
    insta::assert_snapshot!(told.join("\n"));
}
