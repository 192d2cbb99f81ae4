//! Another program at work, whose complaints are kept, and which ends when this is dropped.

use anyhow::Result;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// ffmpeg or ffprobe, able to open local files and nothing else, whatever the video refers to.
pub fn reading(program: &str, path: &Path) -> Command {
    reading_with(program, &[], path)
}

/// The same, with options for the input.
pub fn reading_with(program: &str, options: &[&str], path: &Path) -> Command {
    let mut input = OsString::from("file:");
    input.push(path);
    let mut command = Command::new(program);
    command.args(["-v", "error", "-protocol_whitelist", "file"]).args(options).arg("-i").arg(input);
    command.stdin(Stdio::null());
    command
}

pub struct Running {
    pub child: Child,
    /// A pipe would fill up and stall it.
    complaints: File,
}

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        let complaints = tempfile::tempfile()?;
        Ok(Self { child: command.stderr(complaints.try_clone()?).spawn()?, complaints })
    }

    /// Whether it succeeded, and what it wrote to stderr.
    pub fn wait(&mut self) -> Result<(bool, Vec<u8>)> {
        let (succeeded, mut complaints) = (self.child.wait()?.success(), Vec::new());
        self.complaints.rewind()?;
        self.complaints.read_to_end(&mut complaints)?;
        Ok((succeeded, complaints))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if the process has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
