//! Answering the prelude.

use super::Session;
use super::cell_output::CellOutput;
use crate::explain::{Sources, html, stop_report};
use crate::output::{Bundle, Output};
use crate::{guard, insight, trace};
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};
use warpbook_compiler::CompileError;
use warpbook_explain::Language;
use warpbook_ipc::cell::{Ending, Epoch, Reply, Request, Restart, Shown, Stop};
use warpbook_ipc::{shared_file, wire};
use warpbook_model::plot::{Figure, FileRequest};
use warpbook_model::{DeviceError, device};
use warpbook_model::{ErrorCode, Failure};

/// The socket to the cell process, and what has been heard on it during this cell.
pub struct CellSocket {
    near: UnixStream,
    far: UnixStream,
    unread: Vec<u8>,
    pub is_running: bool,
    /// When the cell process last sent something, or was answered.
    pub last_heard: Instant,
    pub device_was_interrupted: bool,
    /// The cell's value waits here for what its last kernels print.
    pub value: Vec<Output>,
    pub ending: Option<Ending>,
}

impl CellSocket {
    pub fn new() -> io::Result<Self> {
        let (near, far) = UnixStream::pair()?;
        // A cell process that dies with a long reply on its way would otherwise hold this one up for ever.
        near.set_write_timeout(Some(Duration::from_secs(5)))?;
        Ok(Self {
            near,
            far,
            unread: Vec::new(),
            is_running: false,
            last_heard: Instant::now(),
            device_was_interrupted: false,
            value: Vec::new(),
            ending: None,
        })
    }

    pub fn near_end(&self) -> &UnixStream {
        &self.near
    }

    pub fn far_end(&self) -> &UnixStream {
        &self.far
    }

    fn receive(&mut self) -> io::Result<Option<Request>> {
        self.near.set_nonblocking(true)?;
        let before = self.unread.len();
        let _ = self.near.read_to_end(&mut self.unread);
        if self.unread.len() > before {
            self.last_heard = Instant::now();
        }
        self.near.set_nonblocking(false)?;
        wire::take(&mut self.unread)
    }

    /// Forgets what a cell process that has died left half said.
    pub fn clear(&mut self) {
        let _ = self.receive();
        self.unread.clear();
        self.is_running = false;
    }
}

fn decoded<T: serde::de::DeserializeOwned>(mut frame: &[u8]) -> Result<T, String> {
    wire::receive(&mut frame).map_err(|error| error.to_string())
}

fn open_data(figure: &mut Figure) -> Result<(), String> {
    figure.open_files(&shared_file::open).map_err(|error| format!("the plot's data cannot be read: {error}"))
}

/// The first stands for the whole, where that is a cell's value.
fn draw(shown: Shown, sources: &Sources) -> Result<Vec<Bundle>, String> {
    Ok(match shown {
        Shown::Text(text) => vec![Bundle::text(CellOutput::bounded(text))],
        Shown::Table { title, rows } => vec![html::table(&title, &rows)],
        Shown::Figure(mut figure) => {
            open_data(&mut figure)?;
            vec![warpbook_charts::draw(&figure)?.into()]
        }
        Shown::Inspection(result) => insight::inspection_bundles(&result, sources)?,
        Shown::Bench(result) => vec![insight::bench_bundle(&result, sources)],
        Shown::Timeline(timeline) => insight::timeline_bundles(&timeline)?,
        Shown::Comparison(comparison) => insight::comparison_bundles(&comparison)?,
        Shown::Trace(view) => {
            vec![trace::trace_bundle(&decoded(&view.map_err(|it| it.message)?)?, sources, Language::Rust)]
        }
        Shown::Cause(cause) => vec![trace::cause_bundle(&decoded(&cause)?, sources)],
    })
}

impl Session {
    pub(super) fn serve_prelude(&mut self) {
        let reply = match self.cell_socket.receive() {
            Ok(None) => return,
            Ok(Some(request)) => {
                // Whatever was printed or found before the request was made is shown before it is served.
                self.output.drain();
                self.serve_device();
                guard::catch(|| self.answer(request))
                    .unwrap_or_else(|bug| Err(Failure::new(ErrorCode::UNKNOWN, bug)))
            }
            Err(error) => {
                Err(Failure::new(ErrorCode::UNKNOWN, format!("a request could not be read: {error}")))
            }
        };
        // If the cell process is gone, evcxr will say so.
        let _ = wire::send(&mut self.cell_socket.near, &reply.unwrap_or_else(Reply::Failed));
        self.cell_socket.last_heard = Instant::now();
    }

    fn answer(&mut self, request: Request) -> Result<Reply, Failure> {
        match request {
            Request::Begin { build } => {
                self.sources.add_build(build, &self.engine.generated());
                self.cell_socket.is_running = true;
                let interrupted = self.interrupt.is_raised();
                return Ok(Reply::Begin {
                    check: self.check,
                    epoch: self.device.epoch(),
                    interrupted,
                    folder: self.new_folder.take(),
                });
            }
            Request::End(ending) => {
                (self.cell_socket.is_running, self.cell_socket.ending) = (false, Some(ending));
                self.await_restart();
                // A poisoned worker takes a while to end, and the loss must be put down to this cell.
                if self.device.is_poisoned() {
                    self.restart_device("the device failed");
                }
            }
            Request::Connect { after } => return self.connect(after),
            Request::Restart(epoch, why) if self.device.epoch() == Some(epoch) => {
                self.cell_socket.device_was_interrupted |= why == Restart::Interrupt;
                self.restart_device(match why {
                    Restart::Reset => "`device_reset()` was called",
                    Restart::Interrupt => "a running kernel was interrupted",
                });
            }
            Request::Restart(..) => {}
            Request::WhyLost(epoch) => {
                self.end_epoch(epoch);
                return Err(self.device.why_lost(epoch));
            }
            Request::Kernel { name, arguments } => {
                return self
                    .look_up(&name, |compiler| compiler.kernel(&name, &arguments))
                    .map(Reply::Kernels);
            }
            Request::HasKernel(name) => {
                self.look_up(&name, |compiler| match compiler.kernel(&name, &[]) {
                    // A template with arguments left out can be built only once a launch shows their types.
                    Err(CompileError::Lookup(_))
                        if compiler
                            .kernel_names()
                            .iter()
                            .any(|known| known == name.split('<').next().unwrap_or_default().trim()) =>
                    {
                        Ok(())
                    }
                    found => found.map(drop),
                })?
            }
            Request::Symbol(name) => {
                return self.look_up(&name, |compiler| compiler.symbol(&name)).map(Reply::Symbol);
            }
            Request::ReadImage(bytes) => return self.read_image(&bytes),
            Request::Assemble(module) => return self.assemble(&module),
            Request::Compile(text) => self.define_string(&text)?,
            Request::Show { shown, is_value } => {
                let bundles = draw(shown, &self.sources).map_err(Failure::invalid_value)?;
                for (index, bundle) in bundles.into_iter().enumerate() {
                    match (is_value, index) {
                        (false, _) => self.output.emit(Output::Display(bundle)),
                        (true, 0) => self.cell_socket.value.push(Output::Value(bundle)),
                        (true, _) => self.cell_socket.value.push(Output::Display(bundle)),
                    }
                }
            }
            Request::Exercise(request) => return self.serve_check(request),
            Request::Data(path, request) => return super::data_files::serve(&path, request),
            Request::File(mut request) => {
                if let FileRequest::Save { figure, .. } = &mut request {
                    open_data(figure).map_err(Failure::invalid_value)?;
                }
                return warpbook_charts::serve_file(&request)
                    .map(Reply::File)
                    .map_err(Failure::invalid_value);
            }
            Request::Refuse(finding) => {
                self.show_report(device::Report::Finding(finding.clone()), Language::Rust);
                return Err(warpbook_explain::failure(&DeviceError::Bug(finding), Language::Rust));
            }
            Request::ThreadPanic { message, site } => {
                let stop =
                    Stop::Panic { message: format!("in another thread: {message}"), failure: None, site };
                if let Some((_, report)) = stop_report(&stop, &self.sources) {
                    self.output.emit(Output::Display(report.to_bundle()));
                }
            }
            Request::IsDiscarded(site) => return Ok(Reply::Answer(self.is_discarded(site))),
        }
        Ok(Reply::Done)
    }

    /// The prelude has seen that epoch of the device end, though the worker may still be on its way out.
    fn end_epoch(&mut self, epoch: Epoch) {
        if self.device.epoch().is_some_and(|current| current <= epoch) {
            self.restart_device("the device worker failed");
        }
    }

    fn connect(&mut self, after: Epoch) -> Result<Reply, Failure> {
        self.end_epoch(after);
        let properties = self.open_device()?;
        self.announce_device(&properties);
        let (epoch, link) = self.device.link().ok_or_else(|| self.device.why_lost(after))?;
        Ok(Reply::Connected { epoch, link, properties })
    }
}
