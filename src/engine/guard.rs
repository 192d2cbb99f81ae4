//! Keeps a segment that crashes or hangs its process from doing so again and again.
//!
//! Each attempt at a unit leaves a mark in the lake first. A mark with no sidecar means that a
//! process died while it had the unit, though perhaps through no fault of the unit's. So the next
//! attempt runs in a child process, whose death is certainly the unit's and harms no one else.

use anyhow::{Context, Result, bail};
use framelake_lake::entries::Segment;
use framelake_lake::{Entry, Store, hash_of};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::timeout;

/// Begins the error of each frame that is given up.
pub(super) const SET_ASIDE: &str = "the segment is set aside";
/// A child is no protection where a whole container is killed for its memory.
pub const ATTEMPTS: usize = 3;

pub struct Guard {
    /// What makes this program read a line from stdin and call `LabelTask::alone` on it.
    pub arguments: Vec<OsString>,
    /// The longest that one unit may take.
    pub timeout: Duration,
}

static GUARD: OnceLock<Guard> = OnceLock::new();
/// The runs and videos in which a child has died. A video's segments are much alike.
static SUSPECTS: std::sync::Mutex<BTreeSet<(String, String)>> = std::sync::Mutex::new(BTreeSet::new());

/// Without this, every unit runs in this process, for as long as it takes.
pub fn install(guard: Guard) {
    GUARD.get_or_init(|| guard);
}

/// The name of a unit's mark among its run's sidecars. Segments with the same pixels share a key.
pub(super) fn mark_name(key: &str, segment: &Segment, attempt: usize) -> String {
    format!("{}.attempt{attempt}", hash_of(&(key, segment.key())))
}

pub(super) enum Verdict {
    RunHere,
    /// A child process has stored the sidecar.
    Done,
    SetAside(String),
}

pub(super) struct Attempt<'a> {
    pub store: &'a Store,
    /// Of the run's sidecars.
    pub folder: &'a str,
    pub key: &'a str,
    pub segment: &'a Segment,
    /// Whether an earlier run may have died of it.
    pub is_suspect: bool,
}

impl Attempt<'_> {
    fn subject(&self) -> String {
        format!("the segment of '{}' from frame {}", self.segment.video, self.segment.first_frame)
    }

    /// `request` gives the line for a child process.
    pub(super) async fn begin(&self, request: impl FnOnce() -> Result<String>) -> Result<Verdict> {
        let Some(guard) = GUARD.get() else { return Ok(Verdict::RunHere) };
        let mut attempt = 1;
        while !self.store.mark(&format!("{}/{}", self.folder, mark_name(self.key, self.segment, attempt))).await? {
            if attempt == ATTEMPTS {
                return Ok(self.set_aside(&format!("{ATTEMPTS} executors were lost while they worked on it")));
            }
            attempt += 1;
        }
        let video = (self.folder.to_string(), self.segment.video.clone());
        let suspects = || SUSPECTS.lock().expect("nothing panics under this lock");
        if attempt == 1 && !self.is_suspect && !suspects().contains(&video) {
            return Ok(Verdict::RunHere);
        }
        tracing::info!(
            "{} was begun by a process that did not finish it, so it runs in one of its own",
            self.subject()
        );
        let Some(cause) = guard.isolate(request()?).await? else { return Ok(Verdict::Done) };
        suspects().insert(video);
        Ok(self.set_aside(&cause))
    }

    fn set_aside(&self, cause: &str) -> Verdict {
        tracing::warn!("{} is set aside: {cause}", self.subject());
        Verdict::SetAside(format!("{SET_ASIDE}: {cause}"))
    }

    /// A thread that hangs inside a model cannot be stopped, so the process ends.
    pub(super) async fn in_time<T>(&self, work: impl Future<Output = T>) -> T {
        let Some(guard) = GUARD.get() else { return work.await };
        timeout(guard.timeout, work).await.unwrap_or_else(|_| {
            tracing::error!("{} {}, so this process stops. Finished work is kept", self.subject(), guard.overdue());
            // SAFETY: it takes no pointer. `exit` would run ONNX Runtime's destructors under the hung thread.
            unsafe { libc::_exit(1) }
        })
    }
}

impl Guard {
    fn overdue(&self) -> String {
        format!("took longer than --segment-timeout, {}", humantime::format_duration(self.timeout))
    }

    /// Why the child died, if it did. An error is one that the child could report.
    async fn isolate(&self, request: String) -> Result<Option<String>> {
        // Each child loads the model anew, and one must not starve another of memory.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let _turn = ONE_AT_A_TIME.lock().await;
        // This name still means the running program after an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        // In a group of its own, it does not take the terminal's Ctrl-C for a crash.
        command.args(&self.arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).kill_on_drop(true);
        let mut child = command.spawn().context("cannot start a process for a segment")?;
        let (mut stdin, mut stdout) = child.stdin.take().zip(child.stdout.take()).context("it has no pipes")?;
        let mut error = String::new();
        let finish = async {
            stdin.write_all(format!("{request}\n").as_bytes()).await?;
            stdout.read_to_string(&mut error).await?;
            child.wait().await
        };
        match timeout(self.timeout, finish).await.ok().transpose()? {
            None => Ok(Some(format!("it {}", self.overdue()))),
            Some(status) if status.success() => Ok(None),
            Some(_) if !error.is_empty() => bail!("{}", error.trim()),
            Some(status) => Ok(Some(format!("it crashed its process, with {status}"))),
        }
    }
}
