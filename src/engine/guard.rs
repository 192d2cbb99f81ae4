//! The crash guard, which keeps a segment that crashes or hangs its process from doing so again and again.
//!
//! A segment is a file of consecutive frames of one video. A unit is the work of labelling one, and ends by storing its
//! values in a sidecar file.
//!
//! Each attempt at a unit leaves a marker file in the lake first. A marker with no sidecar means that a process died
//! while it had the unit, though perhaps through no fault of the unit's. So the next attempt runs in a child process,
//! whose death is certainly the unit's fault and harms nothing else.

use anyhow::{Context, Result, bail};
use framelake_lake::entries::Segment;
use framelake_lake::{Entry, Store, hash_of};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::SetOnce;
use tokio::time::timeout;

/// Begins the error of each frame whose segment is given up.
pub(super) const SET_ASIDE: &str = "the segment is set aside";
/// A unit gets this many attempts, since a child is no protection where a whole container is killed for its memory.
pub const MAX_ATTEMPTS: usize = 3;

/// How to run a suspect segment in a child process, and when a segment counts as hung.
#[derive(Debug, Clone)]
pub struct Isolation {
    /// With `arguments`, this program must read a line from stdin and pass it to `Session::label_isolated`.
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// The longest that one segment may take.
    pub timeout: Duration,
}

/// Decides where each unit of a session runs, and watches for hangs.
#[derive(Debug)]
pub struct CrashGuard {
    isolation: Isolation,
    /// Each label run's folder and video for which a child has died. That video's other segments then run in a child
    /// too, since they are much alike.
    suspects: Mutex<BTreeSet<(String, String)>>,
    /// One child runs at a time, since each loads the model anew and could starve another of memory.
    child_slot: tokio::sync::Mutex<()>,
    /// The description of the first segment that has hung in this process.
    hang: SetOnce<String>,
}

/// One try at one unit of a label.
pub(super) struct Attempt<'a> {
    pub store: &'a Store,
    /// The folder of the run's sidecars, which holds the markers too.
    pub folder: &'a str,
    pub key: &'a str,
    pub segment: &'a Segment,
    /// Whether an earlier run may have died of this unit.
    pub is_suspect: bool,
}

/// What the guard has made of an attempt.
pub(super) enum Admission {
    RunHere,
    /// A child process has stored the sidecar.
    Done,
    /// The unit is given up, with this error for each of its frames.
    SetAside(String),
}

/// The name of a unit's marker among its run's sidecars. The key alone is not unique, since equal pixels share one.
pub(super) fn marker_name(key: &str, segment: &Segment, attempt: usize) -> String {
    format!("{}.attempt{attempt}", hash_of(&(key, segment.key())))
}

impl Attempt<'_> {
    fn description(&self) -> String {
        format!("the segment of '{}' from frame {}", self.segment.video, self.segment.first_frame)
    }

    /// Creates the unit's next marker and gives its number, or None if the attempts are used up.
    async fn create_marker(&self) -> Result<Option<usize>> {
        for number in 1..=MAX_ATTEMPTS {
            if self
                .store
                .create_marker(&format!("{}/{}", self.folder, marker_name(self.key, self.segment, number)))
                .await?
            {
                return Ok(Some(number));
            }
        }
        Ok(None)
    }

    fn set_aside(&self, cause: &str) -> Admission {
        tracing::warn!("{} is set aside: {cause}", self.description());
        Admission::SetAside(format!("{SET_ASIDE}: {cause}"))
    }
}

impl CrashGuard {
    pub fn new(isolation: Isolation) -> Self {
        Self { isolation, suspects: Mutex::default(), child_slot: Default::default(), hang: SetOnce::new() }
    }

    /// Waits until a segment has hung in this process, and describes it. Its thread cannot be stopped.
    pub async fn hang(&self) -> &str {
        self.hang.wait().await
    }

    /// Marks the attempt, and runs it in a child process if it is suspect. `request` gives the child's line of input.
    pub(super) async fn admit(
        &self,
        attempt: &Attempt<'_>,
        request: impl FnOnce() -> Result<String>,
    ) -> Result<Admission> {
        let Some(number) = attempt.create_marker().await? else {
            return Ok(attempt.set_aside(&format!("{MAX_ATTEMPTS} executors were lost while they worked on it")));
        };
        let video = (attempt.folder.to_string(), attempt.segment.video.clone());
        if number == 1 && !attempt.is_suspect && !self.suspects().contains(&video) {
            return Ok(Admission::RunHere);
        }
        tracing::info!(
            "{} was begun by a process that did not finish it, so it runs in one of its own",
            attempt.description()
        );
        let Some(cause) = self.run_in_child(request()?).await? else { return Ok(Admission::Done) };
        self.suspects().insert(video);
        Ok(attempt.set_aside(&cause))
    }

    /// Awaits `work`. Past the timeout it reports a hang and never returns, so that the unit counts as a crash.
    pub(super) async fn supervise<T>(&self, attempt: &Attempt<'_>, work: impl Future<Output = T>) -> T {
        if let Ok(outcome) = timeout(self.isolation.timeout, work).await {
            return outcome;
        }
        // Only the first hang is reported.
        let _ = self.hang.set(format!("{} {}", attempt.description(), self.overdue()));
        std::future::pending().await
    }

    fn suspects(&self) -> MutexGuard<'_, BTreeSet<(String, String)>> {
        self.suspects.lock().expect("nothing panics under this lock")
    }

    /// The words for a segment that has passed the timeout.
    fn overdue(&self) -> String {
        format!("took longer than --segment-timeout, {}", humantime::format_duration(self.isolation.timeout))
    }

    /// Gives the cause of the child's death, if it died. An error is one that the child could report itself.
    async fn run_in_child(&self, request: String) -> Result<Option<String>> {
        let _slot = self.child_slot.lock().await;
        let mut command = Command::new(&self.isolation.program);
        command.args(&self.isolation.arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        // In a process group of its own, the child does not get the terminal's Ctrl-C, which would look like a crash.
        command.process_group(0);
        let mut child = command.spawn().context("cannot start a process for a segment")?;
        let mut stdin = child.stdin.take().context("the child has no stdin")?;
        let mut stdout = child.stdout.take().context("the child has no stdout")?;
        let mut error = String::new();
        let finish = async {
            stdin.write_all(format!("{request}\n").as_bytes()).await?;
            stdout.read_to_string(&mut error).await?;
            child.wait().await
        };
        match timeout(self.isolation.timeout, finish).await.ok().transpose()? {
            None => Ok(Some(format!("it {}", self.overdue()))),
            Some(status) if status.success() => Ok(None),
            Some(_) if !error.is_empty() => bail!("{}", error.trim()),
            Some(status) => Ok(Some(format!("it crashed its process, with {status}"))),
        }
    }
}
