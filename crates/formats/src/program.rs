//! Another program at work, whose complaints are kept, and which ends when this is dropped.

use anyhow::Result;
use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Child, Command};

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
