//! nvcc's options: their names, whether they take a value, and what they bear on.

/// What an option bears on, which decides what device code with no `main` can do with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// How device code compiles. NVRTC and nvcc both take it.
    Device,
    /// How device code compiles, but NVRTC lacks it.
    DeviceByNvcc,
    /// Macros, folders, architectures and the like, which warpbook itself must understand.
    Interpreted,
    /// Only host code and linking, or else it is always on for device code.
    Host,
    /// The steps of a build, and the files that they read and write.
    Build,
    /// It has nvcc make something that does not run, such as PTX or its version.
    OtherProduct,
    /// It is not in the table, so only nvcc can judge it.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Takes {
    Nothing,
    Value,
    /// Values between commas, which mean the same as the option given once for each.
    List,
}

/// An option is written `short/long`, or once if its two names are the same.
const OPTIONS: [(Scope, Takes, &str); 14] = [
    (Scope::Device, Takes::Nothing, "use_fast_math restrict extra-device-vectorization w/disable-warnings"),
    (Scope::Device, Takes::Value, "std ftz prec-div prec-sqrt fmad"),
    (Scope::Device, Takes::List, "diag-error diag-suppress diag-warn"),
    (
        Scope::DeviceByNvcc,
        Takes::Nothing,
        "Wreorder Wdefault-stream-launch Wmissing-launch-bounds Wext-lambda-captures-this Wno-deprecated-declarations
         nohdinitlist/no-host-device-initializer-list nohdmoveforward/no-host-device-move-forward",
    ),
    (Scope::DeviceByNvcc, Takes::Value, "ftemplate-depth ftemplate-backtrace-limit jtd/jump-table-density"),
    (Scope::DeviceByNvcc, Takes::List, "Werror Xcudafe/cudafe-options"),
    (Scope::Interpreted, Takes::Nothing, "G/device-debug dc/device-c dw/device-w res-usage/resource-usage"),
    (
        Scope::Interpreted,
        Takes::Value,
        "arch/gpu-architecture code/gpu-code gencode/generate-code rdc/relocatable-device-code maxrregcount
         Xptxas/ptxas-options",
    ),
    (Scope::Interpreted, Takes::List, "D/define-macro U/undefine-macro I/include-path isystem/system-include"),
    (
        Scope::Host,
        Takes::Nothing,
        "g/debug pg/profile m64 Wall lineinfo/generate-line-info device-int128 extended-lambda expt-extended-lambda
         expt-relaxed-constexpr Wno-deprecated-gpu-targets noeh/no-exceptions no-compress allow-unsupported-compiler
         forward-unknown-to-host-compiler forward-unknown-to-host-linker forward-unknown-opts jobserver",
    ),
    (
        Scope::Host,
        Takes::Value,
        "O/optimize m/machine l/library L/library-path Xcompiler/compiler-options Xlinker/linker-options
         Xarchive/archive-options Xnvlink/nvlink-options cudart cudadevrt default-stream t/threads split-compile
         split-compile-extended compress-mode arbin/archiver-binary hls/host-linker-script
         static-global-template-stub device-entity-has-hidden-visibility",
    ),
    (
        Scope::Build,
        Takes::Nothing,
        "c/compile dlink/device-link link lib run shared r/relocatable-link nodlink/no-device-link keep save-temps
         v/verbose MD/generate-dependencies-with-compile MMD/generate-nonsystem-dependencies-with-compile
         MP/generate-dependency-targets objtemp/objdir-as-tempdir dlto/dlink-time-opt lto gen-opt-lto
         src-in-ptx/source-in-ptx keep-device-functions ewp/extensible-whole-program reloc-ptx/relocatable-ptx
         err-no/display-error-number no-err-no/no-display-error-number noprof/dont-use-profile use-local-env
         force-cl-env-setup no-align-double astoolspatch/compile-as-tools-patch aug-hls/augment-host-linker-script",
    ),
    (
        Scope::Build,
        Takes::Value,
        "o/output-file odir/output-directory x include/pre-include optf/options-file run-args keep-dir time
         MF/dependency-output MT/dependency-target-name ccbin/compiler-bindir ldir/libdevice-directory
         target-dir/target-directory idp/input-drive-prefix ddp/dependency-drive-prefix dp/drive-prefix qpp-config
         e/entries dopt Ofc/Ofast-compile opt-info/optimization-info fdevice-time-trace brief-diag/brief-diagnostics
         device-stack-protector frandom-seed sanitize",
    ),
    (
        Scope::OtherProduct,
        Takes::Nothing,
        "V/version h/help ptx cubin fatbin cuda optix-ir ltoir E/preprocess M/generate-dependencies
         MM/generate-nonsystem-dependencies dryrun code-ls/list-gpu-code arch-ls/list-gpu-arch fdevice-syntax-only
         clean/clean-targets",
    ),
];

/// The options whose value may also follow with nothing between, as in `-O3`.
pub(super) const JOINED: [&str; 6] = ["D", "U", "I", "L", "l", "O"];

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub short: &'static str,
    pub long: &'static str,
    pub takes: Takes,
    pub scope: Scope,
}

pub(super) fn rows() -> impl Iterator<Item = Row> {
    OPTIONS.into_iter().flat_map(|(scope, takes, options)| {
        options.split_whitespace().map(move |names| {
            let (short, long) = names.split_once('/').unwrap_or((names, names));
            Row { short, long, takes, scope }
        })
    })
}
