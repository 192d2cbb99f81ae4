//! Runs ffmpeg and ffprobe as child processes, and reports their failures.

use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

/// A command that runs ffmpeg or ffprobe on `path`, able to open local files and nothing else, whatever the video
/// refers to.
pub fn input_command(program: &str, path: &Path) -> Command {
    input_command_with(program, &[], path)
}

/// A command that runs ffmpeg or ffprobe on the local file `path`, with `options` that apply to the input.
pub fn input_command_with(program: &str, options: &[&str], path: &Path) -> Command {
    let mut input = OsString::from("file:");
    input.push(path);
    let mut command = Command::new(program);
    command.args(["-v", "error", "-protocol_whitelist", "file"]).args(options).arg("-i").arg(input);
    command.stdin(Stdio::null());
    command
}

/// Fails if ffmpeg or ffprobe failed, or wrote anything to stderr, since both conceal damage and carry on. `action` is
/// the verb for the message, such as "decode".
pub fn check_exit(action: &str, status: ExitStatus, stderr: &[u8]) -> Result<()> {
    let stderr = String::from_utf8_lossy(stderr);
    let cause = stderr.lines().next().unwrap_or("no reason given");
    ensure!(status.success() && stderr.is_empty(), "ffmpeg cannot {action} it: {cause}");
    Ok(())
}

/// A child process whose stderr is captured, and which is killed when this value is dropped.
pub struct Subprocess {
    pub child: Child,
    /// A temporary file, since a pipe would fill up and stall the child.
    stderr: File,
}

impl Subprocess {
    pub fn start(command: &mut Command) -> Result<Self> {
        let stderr = tempfile::tempfile()?;
        Ok(Self { child: command.stderr(stderr.try_clone()?).spawn()?, stderr })
    }

    /// Waits for the child to end, and judges its outcome with [`check_exit`].
    pub fn finish(&mut self, action: &str) -> Result<()> {
        let status = self.child.wait()?;
        let mut stderr = Vec::new();
        self.stderr.rewind()?;
        self.stderr.read_to_end(&mut stderr)?;
        check_exit(action, status, &stderr)
    }
}

impl Drop for Subprocess {
    fn drop(&mut self) {
        // Both calls fail only if the process has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
