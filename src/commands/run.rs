//! `warpbook run`.

use crate::course::{self, Lesson};
use crate::explain::without_colours;
use crate::notebook::{Cell, Kind, Notebook, has_extension, protect_source};
use crate::output::{Bundle, CellError, Frontend, MACHINE_FAULT, Output, Stream, Typed};
use crate::session::{Session, Workspace};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::io::{BufRead, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;
use warpbook_debugger::TraceRequest;

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    /// Writes the notebook there, with its outputs
    #[arg(long, short, value_name = "OUT.ipynb")]
    output: Option<PathBuf>,
    /// Reports on each kernel of a program, as `inspect` does, and gives its timeline
    #[arg(long, alias = "profile")]
    inspect: bool,
    /// Traces a program's first launch of this kernel. The notebook that `--output` writes has the viewer
    #[arg(long, value_name = "KERNEL")]
    trace: Option<String>,
    /// The block to trace, such as `3` or `3,1`
    #[arg(long, value_name = "BLOCK", requires = "trace", value_parser = TraceRequest::parse_block)]
    trace_block: Option<warpbook_model::Dim3>,
}

/// Prints a cell's output as it comes, and keeps it as a notebook would.
struct Recorder {
    count: u32,
    outputs: Rc<RefCell<Vec<Value>>>,
    /// Where the latest live display is among the outputs.
    live: usize,
    /// Where what is not printed text goes. A program has standard output to itself.
    displays: Stream,
}

fn print(stream: Stream, text: &str) {
    // A closed pipe, as with `| head`, is no reason to stop the notebook.
    let _ = match stream {
        Stream::Stdout => {
            std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush())
        }
        Stream::Stderr => std::io::stderr().write_all(text.as_bytes()),
    };
}

fn printed(stream: Stream, kind: &str, bundle: Bundle) -> Value {
    if let Some(text) = bundle.0.get("text/plain").and_then(Value::as_str) {
        print(stream, &format!("{text}\n"));
    }
    json!({"output_type": kind, "data": bundle.0, "metadata": {}})
}

impl Frontend for Recorder {
    fn emit(&mut self, output: Output) {
        let mut outputs = self.outputs.borrow_mut();
        let output = match output {
            Output::Text(stream, text) => {
                print(stream, &text);
                let last = outputs.last_mut().filter(|last| last["name"] == stream.name());
                if let Some(Value::String(earlier)) = last.map(|last| &mut last["text"]) {
                    return earlier.push_str(&text);
                }
                json!({"output_type": "stream", "name": stream.name(), "text": text})
            }
            Output::Display(bundle) => printed(self.displays, "display_data", bundle),
            Output::Value(bundle) => {
                let mut output = printed(self.displays, "execute_result", bundle);
                output["execution_count"] = self.count.into();
                output
            }
            Output::Live { bundle, is_first: false, .. } if let Some(shown) = outputs.get_mut(self.live) => {
                return shown["data"] = bundle.0.into();
            }
            Output::Live { bundle, .. } => {
                self.live = outputs.len();
                printed(self.displays, "display_data", bundle)
            }
        };
        outputs.push(output);
    }

    fn ask(&mut self, is_interrupted: &dyn Fn() -> bool) -> Typed {
        // A thread of its own reads, since an interrupt does not end a read.
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let mut line = Vec::new();
            let _ = sender.send(std::io::stdin().lock().read_until(b'\n', &mut line).map(|_| line));
        });
        while !is_interrupted() {
            if let Ok(line) = receiver.recv_timeout(std::time::Duration::from_millis(25)) {
                return line.ok().filter(|line| !line.is_empty()).map_or(Typed::End, Typed::Line);
            }
        }
        Typed::End
    }
}

pub(super) fn run_cell(session: &mut Session, cell: &mut Cell, count: u32) -> Result<(), CellError> {
    let source = cell.source.clone();
    record(cell, count, Stream::Stdout, |recorder| session.execute(&source, count, recorder))
}

/// Gives the cell what `run` puts out, and its error.
fn record(
    cell: &mut Cell,
    count: u32,
    displays: Stream,
    run: impl FnOnce(Box<Recorder>) -> Result<(), CellError>,
) -> Result<(), CellError> {
    let outputs = Rc::new(RefCell::new(Vec::new()));
    let result = run(Box::new(Recorder { count, outputs: outputs.clone(), live: 0, displays }));
    let mut outputs = outputs.take();
    if let Err(error) = &result {
        let text = format!("{}\n", error.traceback.trim_end());
        print(Stream::Stderr, &if std::io::stderr().is_terminal() { text } else { without_colours(&text) });
        let traceback: Vec<_> = error.traceback.lines().collect();
        outputs.push(json!({"output_type": "error", "ename": error.name, "evalue": error.value, "traceback": traceback}));
    }
    cell.fields.extend([("outputs".into(), outputs.into()), ("execution_count".into(), count.into())]);
    result
}

fn write(mut notebook: Notebook, path: &Path) -> Result<()> {
    notebook.name_kernel();
    notebook.write(path)
}

/// As from a shell, a program runs in the current folder. Its notebook has one cell.
fn run_program(
    file: &Path,
    output: Option<&Path>,
    trace: Option<TraceRequest>,
    is_profiled: bool,
    workspace: Workspace,
) -> Result<ExitCode> {
    let source = format!("%%cuda\n{}", crate::notebook::read_text(file)?);
    let (mut cell, mut status) = (Cell::new(Kind::Code, source, Default::default()), 0);
    let mut session = Session::start(workspace.without_rust())?;
    session.trace_next_program(trace);
    session.profile_next_program(is_profiled);
    // The error has been printed, and the status says the rest.
    let _ = record(&mut cell, 1, Stream::Stderr, |recorder| {
        let result;
        (result, status) = session.execute_file(file, output.is_none(), recorder);
        result
    });
    if let Some(path) = output {
        write(Notebook { cells: vec![cell], metadata: Default::default() }, path)?;
    }
    Ok(status.into())
}

pub fn run(arguments: Arguments, workspace: Workspace) -> Result<ExitCode> {
    if let Some(output) = &arguments.output {
        protect_source(&arguments.file, output)?;
    }
    let output = arguments.output.map(std::path::absolute).transpose()?;
    if let Some(folder) = output.as_ref().and_then(|output| output.parent()) {
        anyhow::ensure!(folder.is_dir(), "cannot write the output: there is no folder {}", folder.display());
    }
    let trace = arguments.trace.map(|kernel| TraceRequest { kernel, block: arguments.trace_block });
    if has_extension(&arguments.file, "cu") {
        return run_program(&arguments.file, output.as_deref(), trace, arguments.inspect, workspace);
    }
    anyhow::ensure!(
        !arguments.inspect,
        "`--inspect` is for a `.cu` file. In a notebook, call `inspect(|| launch)`"
    );
    anyhow::ensure!(trace.is_none(), "`--trace` is for a `.cu` file. In a notebook, call `trace(|| launch)`");
    let mut notebook = Notebook::read(&arguments.file)?;
    if has_extension(&arguments.file, "md") && Lesson::is_source(&notebook) {
        notebook = course::blank(&Lesson::read(&arguments.file)?);
    }
    // As in Jupyter, a notebook runs in its own folder.
    let file = std::path::absolute(&arguments.file)?;
    std::env::set_current_dir(file.parent().unwrap_or(&file))
        .context("cannot enter the notebook's folder")?;
    let mut session = Session::start(workspace)?;

    let mut failed = None;
    let cells = notebook.cells.iter_mut().filter(|cell| cell.kind == Kind::Code);
    let mut count = 0;
    for cell in cells {
        cell.fields.retain(|name, _| name != "outputs" && name != "execution_count");
        if failed.is_some() || cell.source.trim().is_empty() || cell.has_tag("skip-execution") {
            continue;
        }
        count += 1;
        let error = run_cell(&mut session, cell, count).err();
        let is_unexpected =
            |error: CellError| error.name == MACHINE_FAULT || !cell.has_tag("raises-exception");
        if error.is_some_and(is_unexpected) || session.interrupt().is_raised() {
            failed = Some(count);
        }
    }
    if let Some(path) = output {
        write(notebook, &path)?;
    }
    if let Some(count) = failed {
        print(Stream::Stderr, &format!("warpbook: {} stopped at cell {count}\n", arguments.file.display()));
    }
    Ok(if failed.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
