//! Finds and loads the ONNX Runtime library, once for the process.

use anyhow::{Result, anyhow, bail, ensure};
use ort::LoadDynamicError;
use ort::environment::Environment;
use ort::ep::{CUDA, ExecutionProvider};
use ort::logging::LogLevel;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const ADVICE: &str =
    "Run `pip install onnxruntime` in the active virtual environment, or set ORT_DYLIB_PATH to the library's file";

/// The loaded ONNX Runtime shared library.
pub struct Library {
    pub path: PathBuf,
    pub version: String,
    pub(super) environment: Environment,
}

impl Library {
    /// Checks that this is a build for CUDA, and loads the libraries that its provider needs.
    pub(super) fn prepare_cuda(&self) -> Result<()> {
        if CUDA::is_available()? {
            self.preload_cuda();
            return Ok(());
        }
        // The CPU's wheel has the same files as the GPU's, but for the providers.
        ensure!(
            !self.path.with_file_name("libonnxruntime_providers_cuda.so").exists(),
            "the wheel onnxruntime has replaced the files of onnxruntime-gpu: run `pip install --force-reinstall --no-deps onnxruntime-gpu`"
        );
        bail!("the ONNX Runtime at {} is built without CUDA: install framelake's extra `gpu`", self.path.display())
    }

    /// Loads CUDA's libraries from NVIDIA's wheels in the same environment, where the system lacks them, as ONNX
    /// Runtime's `preload_dlls` does for Python. Failures are ignored, since the provider names any missing library
    /// when it starts.
    fn preload_cuda(&self) {
        let packages = self.path.ancestors().nth(3);
        let wheels = packages.into_iter().flat_map(|packages| entries(packages.join("nvidia")));
        let files: Vec<PathBuf> = wheels.flat_map(|wheel| entries(wheel.join("lib"))).collect();
        for name in ["cublasLt", "cublas", "nvrtc", "curand", "cufft", "cudart", "cudnn"] {
            for file in files.iter().filter(|file| name_starts_with(file, &format!("lib{name}.so."))) {
                // SAFETY: the provider would load these same libraries. They stay for as long as the process.
                let loaded = unsafe {
                    libloading::Library::new(file.file_name().unwrap_or_default())
                        .or_else(|_| libloading::Library::new(file))
                };
                std::mem::forget(loaded);
            }
        }
    }
}

/// The process's ONNX Runtime. The first call loads it, and a failure is returned again by every later call.
pub fn library() -> Result<&'static Library> {
    static LIBRARY: LazyLock<Result<Library>> = LazyLock::new(load);
    LIBRARY.as_ref().map_err(|error| anyhow!("{error:#}"))
}

fn load() -> Result<Library> {
    super::environment::NO_TELEMETRY.check()?;
    let path = locate();
    let builder = ort::init_from(&path).map_err(|error| {
        let cause = match error {
            LoadDynamicError::BadVersion { version_str, .. } => {
                format!("version {version_str} is too old, and 1.{} or later is needed", ort::MINOR_VERSION)
            }
            LoadDynamicError::Dlopen { .. } if !path.exists() => "the library was not found".into(),
            LoadDynamicError::Dlopen { .. } => "the file is not a library that this machine can load".into(),
            other => other.to_string(),
        };
        anyhow!("cannot load ONNX Runtime from {}: {cause}. {ADVICE}", path.display())
    })?;
    let environment = builder.with_telemetry(false).build()?;
    // Failures come back as errors. Logged as well, those of probing a graph would alarm.
    environment.set_log_level(LogLevel::Fatal);
    let version = version(&path)?;
    Ok(Library { path, version, environment })
}

/// Asks the library for its version. `ort` reads the version too, but does not expose it.
fn version(path: &Path) -> Result<String> {
    // SAFETY: the library is loaded already, and `ort` has made these same two calls on it.
    unsafe {
        let library = libloading::Library::new(path)?;
        let base = library.get::<unsafe extern "system" fn() -> *const ort::sys::OrtApiBase>(b"OrtGetApiBase")?();
        Ok(CStr::from_ptr(((*base).GetVersionString)()).to_string_lossy().into_owned())
    }
}

/// The library's path: `ORT_DYLIB_PATH`, or else a wheel's library beside this program, in the active virtual
/// environment or in the checkout's, or else the system's library.
fn locate() -> PathBuf {
    if let Some(path) = std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()) {
        // Given a relative path, `ort` would look beside the program first.
        return Path::new(&path).canonicalize().unwrap_or(path.into());
    }
    let system = || format!("libonnxruntime{}", std::env::consts::DLL_SUFFIX).into();
    python_environments().find_map(|environment| in_wheel(&environment)).unwrap_or_else(system)
}

/// The Python environments that may have what this program needs: the one that it is installed in, the active one, and
/// the checkout's.
pub fn python_environments() -> impl Iterator<Item = PathBuf> {
    let program = std::env::current_exe().unwrap_or_default();
    let installed = program.ancestors().nth(2).map(PathBuf::from);
    let active = std::env::var_os("VIRTUAL_ENV").map(PathBuf::from);
    let checkout =
        program.ancestors().nth(3).filter(|root| root.join("Cargo.toml").exists()).map(|root| root.join(".venv"));
    let built_in = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.venv");
    [installed, active, checkout, Some(built_in)].into_iter().flatten()
}

/// The paths in a folder, or none if it cannot be read.
fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_starts_with(file: &Path, start: &str) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// The library in a Python environment: that of the `onnxruntime` wheel, or else the copy in framelake's own wheel.
fn in_wheel(environment: &Path) -> Option<PathBuf> {
    let packages: Vec<PathBuf> = entries(environment.join("lib"))
        .flat_map(|python| ["site-packages", "dist-packages"].map(|packages| python.join(packages)))
        .collect();
    ["onnxruntime/capi", "framelake/onnxruntime"]
        .into_iter()
        .flat_map(|folder| packages.iter().flat_map(move |packages| entries(packages.join(folder))))
        .filter(|file| name_starts_with(file, "libonnxruntime."))
        .min_by_key(|file| is_too_old(file))
}

/// Whether a wheel's library is too old, by the version in its name, as in `libonnxruntime.so.1.20.1`.
fn is_too_old(file: &Path) -> bool {
    (0..ort::MINOR_VERSION).any(|minor| name_starts_with(file, &format!("libonnxruntime.so.1.{minor}.")))
}
