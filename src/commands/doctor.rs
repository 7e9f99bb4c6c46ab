//! `warpbook doctor`.

use super::{install, lab};
use crate::installation;
use crate::rust::RustToolchain;
use crate::rust::prelude::Prelude;
use std::process::ExitCode;
use warpbook_compiler::Toolkit;
use warpbook_worker::Restrictions;

/// The version of CUDA that the set-up picked, and why.
const CUDA_CHOICE: &str = "share/warpbook/cuda-choice";

#[derive(Default)]
struct Checklist {
    problems: usize,
}

/// A reader that has gone, as `head` does, changes nothing in the exit status.
fn print_line(line: &str) {
    let _ = super::batch::print(&format!("{line}\n"));
}

fn print_row(what: &str, found: Result<String, String>, if_missing: &str) {
    let (status, text) = found.map_or_else(|why| (if_missing, why), |text| ("ok", text));
    print_line(&format!("{status:8} {what:14} {text}"));
}

impl Checklist {
    /// Something without which cells cannot run.
    fn need(&mut self, what: &str, found: Result<String, String>) {
        self.problems += usize::from(found.is_err());
        print_row(what, found, "PROBLEM");
    }

    /// Something that can be done without.
    fn want(&self, what: &str, found: Result<String, String>) {
        print_row(what, found, "note");
    }

    fn restrictions(&self, restrictions: &Restrictions) {
        let notes = [
            (
                restrictions.has_watchdog,
                "watchdog",
                "this GPU drives a display, so the system ends a kernel that runs for more than a few seconds",
            ),
            (
                restrictions.limits_managed_memory,
                "managed memory",
                "as in WSL and on older cards, a program that uses it while any kernel runs will crash. It cannot be \
                 prefetched, nor be larger than the GPU's memory",
            ),
            (
                restrictions.loses_memory,
                "restarts",
                "the driver cannot keep memory, so a fault on the GPU or an interrupted kernel loses the buffers",
            ),
        ];
        for (_, what, note) in notes.into_iter().filter(|(applies, ..)| *applies) {
            self.want(what, Err(note.into()));
        }
    }

    fn device(&mut self, toolkit: Option<&Toolkit>) {
        let probed = warpbook_worker::probe_gpu(toolkit.map(Toolkit::version));
        let gpu = probed.as_ref().map_err(|failure| failure.message.clone()).map(|(gpu, _)| {
            let ((major, minor), memory) = (gpu.compute_capability, gpu.total_memory >> 20);
            let driver =
                gpu.driver_version.map(|(major, minor)| format!(", driver for CUDA {major}.{minor}"));
            format!(
                "{}, compute capability {major}.{minor}, {memory} MiB{}",
                gpu.name,
                driver.unwrap_or_default()
            )
        });
        let choice = std::env::var("WARPBOOK_DEVICE").unwrap_or_default();
        // A kernel chooses its device without taking memory on the card, so it does not see that one is busy.
        let is_busy = gpu.is_err() && warpbook_worker::has_gpu(toolkit.map(Toolkit::version));
        let device = match (choice.as_str(), &gpu) {
            ("" | "gpu", Ok(_)) => Ok("cells run on the GPU".into()),
            ("" | "gpu", Err(_)) if is_busy => Err(
                "cells run on the GPU, and fail until it can be used. WARPBOOK_DEVICE=sim or `:device sim` picks the simulator".into(),
            ),
            ("" | "sim", _) => Ok("cells run on the simulator".into()),
            ("gpu", Err(_)) => {
                Err("WARPBOOK_DEVICE is `gpu`, and there is none. Unset it to use the simulator".into())
            }
            (other, _) => Err(format!("WARPBOOK_DEVICE is `{other}`. Set it to `gpu` or `sim`, or unset it")),
        };
        let caps = warpbook_worker::settings().map_err(|failure| failure.message);
        self.want("GPU", gpu);
        probed.iter().for_each(|(_, restrictions)| self.restrictions(restrictions));
        self.need("device", caps.and(device));
    }

    fn cuda(&mut self, toolkit: Result<&Toolkit, String>) {
        let nvrtc = toolkit.clone().and_then(|toolkit| {
            let ((major, minor), root) = (toolkit.version(), toolkit.root().display());
            match toolkit.nvrtc(
                "#include <cuda_fp16.h>\n__global__ void probe(__half*) {}",
                "probe.cu",
                &["-arch=compute_75"],
                None,
            ) {
                Ok(_) => Ok(format!("CUDA {major}.{minor} in {root}")),
                Err(error) => {
                    Err(format!("the toolkit in {root} compiles nothing: {error}. Run `warpbook setup`"))
                }
            }
        });
        self.need("NVRTC", nvrtc);
        let choice =
            installation::own_prefix().map(|prefix| std::fs::read_to_string(prefix.join(CUDA_CHOICE)));
        if let Some(Ok(choice)) = choice {
            self.want("set-up chose", Ok(format!("CUDA {}", choice.trim())));
        }
        let missing =
            |what| format!("there is no {what}, which cub and whole programs need. Run `warpbook setup`");
        let shown = |path: std::path::PathBuf| path.display().to_string();
        let toolkit = toolkit.ok();
        self.want("nvcc", toolkit.and_then(Toolkit::nvcc).map(shown).ok_or_else(|| missing("nvcc")));
        let nvdisasm =
            toolkit.map(|toolkit| toolkit.root().join("bin/nvdisasm")).filter(|path| path.is_file());
        for (name, found, needs) in [
            ("ptxas", toolkit.and_then(Toolkit::ptxas), "`:ptx` and `:sass` need"),
            ("nvdisasm", nvdisasm, "`:sass` needs"),
            (
                "libcudadevrt",
                toolkit.and_then(Toolkit::device_runtime),
                "launches from a kernel need on a GPU",
            ),
        ] {
            self.want(
                name,
                found.map(shown).ok_or(format!("not found, which {needs}. Run `warpbook setup`")),
            );
        }
        self.want("C++ compiler", installation::find_program("g++").map(shown).ok_or_else(|| missing("g++")));
    }

    fn rust(&mut self) {
        let rust = RustToolchain::find().map_err(|error| format!("{error:#}"));
        self.need("Rust", rust.clone().map(|rust| format!("{} at {}", rust.version, rust.rustc.display())));
        if let Ok(rust) = rust {
            let later = "not built yet. The first cell builds it, which takes about a minute and may need the network";
            self.want(
                "prelude",
                Prelude::find(&rust).map(|it| it.folder().display().to_string()).ok_or(later.into()),
            );
        }
    }

    fn jupyter(&self) {
        let missing = "not found. `warpbook run` works without it; `warpbook setup` fetches it";
        self.want(
            "JupyterLab",
            lab::jupyter_lab().map(|path| path.display().to_string()).ok_or(missing.into()),
        );
        let places =
            [installation::prefix().map(|prefix| prefix.join("share/jupyter")), install::user_folder()];
        let spec =
            places.into_iter().flatten().map(|data| install::spec_file(&data)).find(|file| file.exists());
        self.want(
            "kernelspec",
            spec.map(|file| file.display().to_string())
                .ok_or("not registered. Run `warpbook install`".into()),
        );
    }
}

pub fn run() -> ExitCode {
    print_line(concat!("warpbook ", env!("CARGO_PKG_VERSION")));
    let mut checklist = Checklist::default();
    let toolkit = Toolkit::find(installation::prefix().as_deref());
    checklist.device(toolkit.as_ref().ok());
    checklist.cuda(toolkit.as_ref().map_err(|error| error.to_string()));
    checklist.rust();
    checklist.jupyter();
    if checklist.problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
