//! Ingest, label, restore, remove and gc side by side on a faulty store, while readers check every
//! frame against what the test knows it must be.
//!
//! A seed fixes each process's commands and faults. Blocking work runs on real threads, so the
//! interleaving may still differ between two runs of one seed.
//!
//! A manifest lists one version of the lake, the floor is the oldest version that gc has kept, and a lease is the file
//! by which a running command keeps gc from its work.

use crate::faulty::{Fault, FaultyStore, Verb, pause};
use anyhow::{Context, Result, bail, ensure};
use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use framelake::engine::label::LabelRequest;
use framelake::engine::{Engine, Resources};
use framelake::model::ModelRuntime;
use framelake::progress::{Activity, ProgressListener};
use framelake::tables::slice::{self, Slice};
use framelake::transfer::ingest::{IngestOptions, VideoSource, ingest};
use framelake_formats::video::Source;
use framelake_infer::DeviceContext;
use framelake_infer::device::Device;
use framelake_lake::cells::image;
use framelake_lake::entries::Run;
use framelake_lake::restore::{RestoreTarget, restore};
use framelake_lake::{Draft, Manifest, Snapshot, Store, Writer, gc, remove, verify};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;

/// The number of frames in each video, whose name is its index. The last is long enough to be stored in two segments.
const VIDEO_FRAMES: [i64; 6] = [2, 3, 1, 4, 2, 1026];
const COLUMN: &str = "value";

/// The value of a frame's only pixel.
fn pixel(video: usize, frame: i64) -> i64 {
    (video as i64 * 37 + frame) % 251
}

/// Writes the videos' source files. Each frame is one pixel, in a file of its own.
fn write_videos() -> (TempDir, Vec<Source>) {
    let folder = tempfile::tempdir().unwrap();
    let frame = |video: usize, frame: i64| {
        let path = folder.path().join(format!("{video}_{frame}.pgm"));
        std::fs::write(&path, [&b"P5 1 1 255\n"[..], &[pixel(video, frame) as u8]].concat()).unwrap();
        (frame, path)
    };
    let videos = (0..VIDEO_FRAMES.len())
        .map(|video| Source::Sequence((0..VIDEO_FRAMES[video]).map(|i| frame(video, i)).collect(), None))
        .collect();
    (folder, videos)
}

/// What a simulated process does. `Ingest` and `Remove` take a video's index.
#[derive(Debug, Clone, Copy)]
enum Command {
    Ingest(usize),
    /// Labels each frame with its pixel plus this offset.
    Label(i64),
    /// Restores the column from this many versions back.
    Restore(i64),
    Remove(usize),
    Gc,
    Read,
}

/// What one version holds: its videos, the offset that defines the column, and the videos that are labelled.
#[derive(Debug, Default, Clone, PartialEq)]
struct Content {
    videos: BTreeSet<usize>,
    offset: Option<i64>,
    labelled: BTreeSet<usize>,
}

/// Reads all of a version. It fails unless each video is whole, and labelled whole by the column's one definition or not at all.
async fn audit(snapshot: &Snapshot) -> Result<Content> {
    let definition = snapshot.manifest.columns.get(COLUMN).and_then(|column| column.definition.as_ref());
    let offset = definition.map(|definition| definition.expression.rsplit(' ').next().unwrap().parse().unwrap());
    let columns = slice::project(
        &*slice::schema(&snapshot.manifest)?,
        ["image", "tick"].into_iter().chain(offset.map(|_| COLUMN)),
    )?;
    let mut counts: BTreeMap<usize, [i64; 2]> =
        snapshot.videos().await?.keys().map(|name| (name.parse().unwrap(), [0, 0])).collect();
    for slice in Slice::list(snapshot, &columns, |_| true).await? {
        let video = slice.segment.video.parse()?;
        let batch = slice.read(&snapshot.store, &columns).await?;
        let ticks = batch["tick"].as_primitive::<Int64Type>();
        assert!(ticks.values().iter().copied().eq(slice.frames()), "the stamps of video {video}");
        let first = image::get(&batch["image"], 0)?.unwrap().samples[0];
        assert_eq!(i64::from(first), pixel(video, slice.segment.first_frame));
        counts.get_mut(&video).unwrap()[0] += batch.num_rows() as i64;
        let values = batch.column_by_name(COLUMN).into_iter().flat_map(|values| values.as_primitive::<Int64Type>());
        for (frame, value) in slice.frames().zip(values).filter_map(|(frame, value)| Some((frame, value?))) {
            assert_eq!(Some(value - pixel(video, frame)), offset, "video {video}, frame {frame}");
            counts.get_mut(&video).unwrap()[1] += 1;
        }
    }
    for (&video, &[frames, labelled]) in &counts {
        assert!(
            frames == VIDEO_FRAMES[video] && [0, frames].contains(&labelled),
            "video {video}: {frames} frames, {labelled} labelled"
        );
    }
    let labelled = counts.iter().filter(|(_, counts)| counts[1] > 0).map(|(&video, _)| video).collect();
    Ok(Content { videos: counts.into_keys().collect(), offset, labelled })
}

/// One simulation: the source videos, the store that all processes share, and what they were told.
struct World<'a> {
    videos: &'a [Source],
    shared: Arc<InMemory>,
    /// Whether gc takes running jobs for dead, as it would after a long silence. Only the floor protects the lake then.
    leases_lapse: bool,
    /// Each command that said it had committed, with the version that it began from and the one it made.
    acknowledged: RefCell<Vec<(Command, i64, i64)>>,
}

impl<'a> World<'a> {
    fn new(videos: &'a [Source]) -> Self {
        Self { videos, shared: Arc::new(InMemory::new()), leases_lapse: false, acknowledged: RefCell::default() }
    }

    /// The newest version, read without faults.
    async fn latest(&self) -> Result<Arc<Snapshot>> {
        Snapshot::latest(Store::over("sound", self.shared.clone(), Duration::ZERO)).await
    }

    /// Runs a command from the version `base`, and records its commit in `acknowledged`.
    async fn perform(&self, command: Command, base: Arc<Snapshot>) -> Result<()> {
        let version = base.manifest.version;
        let quiet = ProgressListener::default().start(Activity::Label);
        let after = match command {
            Command::Ingest(video) => {
                let videos =
                    vec![VideoSource { name: video.to_string(), source: self.videos[video].clone(), origin: None }];
                let mut outcome = None;
                let after =
                    ingest(base, videos, &IngestOptions::default(), &quiet, |told| outcome = Some(told)).await?;
                outcome.context("the video was neither stored nor refused")?.map(|_| after)?
            }
            Command::Label(offset) => {
                let expression = format!("CAST(image_stats(image)['max'] AS BIGINT) + {offset}");
                let request = LabelRequest { column: COLUMN, expression: &expression, predicate: None };
                let models = ModelRuntime::new(DeviceContext::new(Device::Cpu, 0), None);
                let engine = Engine::new(Resources::new(models, None, None, None), base, None).await?;
                let outcome = engine.label(engine.prepare(&request).await?, &quiet).await?;
                assert_eq!(outcome.first_error, None);
                outcome.snapshot
            }
            Command::Restore(back) => {
                restore(
                    &base,
                    version - back,
                    &RestoreTarget::Labels { columns: [COLUMN.into()].into(), models: [].into() },
                )
                .await?
            }
            Command::Remove(video) => remove::videos(&base, &[video.to_string()].into()).await?,
            Command::Gc => {
                return gc::collect(base, &gc::Policy { keep: Duration::ZERO, cache_keys: [].into() }).await.map(drop);
            }
            Command::Read => return audit(&base).await.map(drop),
        };
        self.acknowledged.borrow_mut().push((command, version, after.manifest.version));
        Ok(())
    }

    /// Runs a command as one process. It may fail only of an injected fault, of a conflict that it names, or because gc
    /// took the version that it began from before it had a lease.
    async fn process(&self, command: Command, store: FaultyStore, patience: Duration) -> Result<()> {
        let mut version = i64::MAX;
        let run = async {
            let base = Snapshot::latest(Store::over("faulty", Arc::new(store.clone()), patience)).await?;
            version = base.manifest.version;
            self.perform(command, base).await
        };
        let Err(error) = run.await else { return Ok(()) };
        let text = format!("{error:#}");
        let floor = self.latest().await?.manifest.floor;
        let needed = match command {
            Command::Restore(back) => version - back,
            _ => version,
        };
        let excuses =
            ["injected", "meanwhile", "has no video", "has no column", "there is no version", "there is no lake"];
        // A lease that lapses at once looks like one that was created twice.
        let lapsed = self.leases_lapse && text.contains("create-if-absent");
        ensure!(
            excuses.iter().any(|excuse| text.contains(excuse)) || needed < floor || lapsed,
            "{command:?} failed: {text}"
        );
        Ok(())
    }

    /// Deletes leases, as if their 15 minutes had passed.
    async fn expire(&self, leases: &[String]) {
        for lease in leases {
            self.shared.delete(&lease.as_str().into()).await.unwrap();
        }
    }

    async fn expire_all(&self) {
        let leases = self.shared.list(Some(&"leases".into())).map(|file| file.unwrap().location.to_string());
        self.expire(&leases.collect::<Vec<_>>().await).await;
    }

    /// Replays the manifests: each must differ from the one before it only as its own commit says.
    async fn check(&self) -> Result<()> {
        let latest = self.latest().await?;
        let Manifest { floor, version: newest, .. } = latest.manifest;
        let manifests: Vec<Manifest> = Manifest::each(&latest.store, 1..=newest).try_collect().await?;
        ensure!(manifests.iter().map(|manifest| &manifest.run_id).all_unique(), "a commit landed twice");
        let mut expected = vec![Content::default()];
        for manifest in &manifests {
            let mut next = expected[expected.len() - 1].clone();
            let words = manifest.change.split(' ').collect_vec();
            let number: i64 = words[words.len() - 1].parse()?;
            // A label's part of the table of runs is in its own folder, whose name tells where it began.
            let began = manifest.runs.last().and_then(|part| Writer::of_path(&part.path)).map_or(0, |run| run.0);
            let kept_since = |video: &usize, from: i64| {
                expected[from as usize].videos.contains(video) && next.videos.contains(video)
            };
            match words[0] {
                "ingest" => ensure!(next.videos.insert(number as usize), "video {number} was added twice"),
                "remove" => {
                    next.videos.remove(&(number as usize));
                    next.labelled.remove(&(number as usize));
                }
                "restore" => {
                    let then = &expected[number as usize];
                    next.offset = then.offset;
                    next.labelled = then.labelled.iter().copied().filter(|video| kept_since(video, number)).collect();
                }
                "label" => {
                    let was_done = |video: &usize| {
                        expected[began as usize].offset == Some(number)
                            && expected[began as usize].labelled.contains(video)
                    };
                    let done = (0..VIDEO_FRAMES.len())
                        .filter(|video| kept_since(video, began) && !was_done(video))
                        .collect_vec();
                    if next.offset.replace(number) != Some(number) {
                        next.labelled.clear();
                    }
                    next.labelled.extend(done);
                }
                "gc:" => ensure!(manifest.floor == number && number > manifests[manifest.version as usize - 2].floor),
                other => bail!("no command says '{other}'"),
            }
            if manifest.version >= floor {
                let found = audit(&*latest.at(manifest.version).await?).await?;
                ensure!(
                    found == next,
                    "version {} ({}) holds {found:?}, not {next:?}",
                    manifest.version,
                    manifest.change
                );
            }
            expected.push(next);
        }
        for &(command, began, made) in self.acknowledged.borrow().iter() {
            let content = &expected[made as usize];
            let holds = match command {
                Command::Ingest(video) => content.videos.contains(&video),
                Command::Label(offset) => made > began && content.offset == Some(offset),
                Command::Restore(back) => made > began && content.offset == expected[(began - back) as usize].offset,
                Command::Remove(video) => made > began && !content.videos.contains(&video),
                Command::Gc | Command::Read => true,
            };
            ensure!(holds, "{command:?} was acknowledged, but version {made} holds {content:?}");
        }
        let problems = verify::verify(&latest, floor.max(1), |_, _| {}).await?.problems;
        ensure!(problems.is_empty(), "{problems:?}");
        Ok(())
    }

    /// Whatever came before, the same commands on a sound store finish the work, and gc then leaves
    /// only what the newest version lists.
    async fn recover(&self) -> Result<()> {
        self.expire_all().await;
        for command in [Command::Ingest(0), Command::Ingest(1), Command::Label(7), Command::Gc] {
            self.perform(command, self.latest().await?).await?;
        }
        let latest = self.latest().await?;
        let content = audit(&latest).await?;
        ensure!(content.labelled == content.videos && content.offset == Some(7), "{content:?}");
        let listed = verify::verify(&latest, latest.manifest.floor.max(1), |_, _| {}).await?.files;
        let stored = self.shared.list(Some(&"data".into())).count().await;
        ensure!(stored == listed, "gc left {stored} files, of which {listed} are needed");
        Ok(())
    }

    /// Runs commands one after another, each as a process with faults of its own.
    async fn user(&self, mut random: ChaCha8Rng, pick: impl Fn(&mut ChaCha8Rng) -> Command) -> Result<()> {
        for _ in 0..3 {
            pause(random.random_range(0..200)).await;
            let command = pick(&mut random);
            let leases = Arc::new(std::sync::Mutex::new(Vec::new()));
            let mut dice = ChaCha8Rng::from_rng(&mut random);
            let taken = leases.clone();
            let rate = [0.0, 0.02, 0.1][random.random_range(0..3)];
            let mut steps_left = random.random_range(0..120);
            let script = move |verb: Verb, path: &str| {
                taken
                    .lock()
                    .unwrap()
                    .extend((verb == Verb::Put && path.starts_with("leases/")).then(|| path.to_string()));
                steps_left -= 1;
                let faults = [Fault::Refused, Fault::Dropped, Fault::LostReply, Fault::Repeated];
                Some(match dice.random_bool(rate) {
                    _ if steps_left == 0 => Fault::Crash,
                    true => faults[dice.random_range(0..faults.len())],
                    false => Fault::Delayed(dice.random_range(0..30)),
                })
            };
            // Without patience, a lost reply reaches the commit protocol itself.
            let patience = Duration::from_secs(if random.random() { 60 } else { 0 });
            if self.leases_lapse && matches!(command, Command::Gc) {
                self.expire_all().await;
            }
            self.process(command, FaultyStore::new(&self.shared, script), patience).await?;
            let leases = leases.lock().unwrap().clone();
            self.expire(&leases).await;
        }
        Ok(())
    }
}

/// Runs seven users side by side, checks the lake, and returns the number of acknowledged commands.
async fn simulate(videos: &[Source], seed: u64) -> Result<usize> {
    let world = World { leases_lapse: seed % 2 == 1, ..World::new(videos) };
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    for command in [Command::Ingest(0), Command::Label(0), Command::Ingest(1), Command::Label(1000)] {
        world.perform(command, world.latest().await?).await?;
    }
    let picks: [fn(&mut ChaCha8Rng) -> Command; 7] = [
        |random| Command::Ingest(random.random_range(0..VIDEO_FRAMES.len())),
        |random| {
            if random.random() {
                Command::Ingest(random.random_range(0..5))
            } else {
                Command::Remove(random.random_range(0..3))
            }
        },
        |random| Command::Label(1000 * random.random_range(0..3)),
        |_| Command::Label(1000),
        |random| Command::Restore(random.random_range(0..3)),
        |_| Command::Gc,
        |_| Command::Read,
    ];
    futures::future::try_join_all(picks.map(|pick| world.user(ChaCha8Rng::from_rng(&mut random), pick))).await?;
    world.check().await?;
    world.recover().await?;
    Ok(world.acknowledged.into_inner().len())
}

/// FRAMELAKE_SEEDS gives another range, such as 0..10000.
#[tokio::test]
async fn no_committed_data_is_lost_and_no_reader_sees_a_partial_state() {
    let seeds = std::env::var("FRAMELAKE_SEEDS").unwrap_or("0..200".into());
    let (first, end) = seeds.split("..").map(|number| number.parse::<u64>().unwrap()).collect_tuple().unwrap();
    let (_folder, videos) = write_videos();
    let run = async |seed| simulate(&videos, seed).await.with_context(|| format!("seed {seed}"));
    let commits: Vec<usize> =
        futures::stream::iter(first..end).map(run).buffer_unordered(4).try_collect().await.unwrap();
    // Seven commands of each seed are from the set-up and the recovery.
    let under_faults = commits.iter().sum::<usize>() - 7 * commits.len();
    println!("{} seeds, {under_faults} commands acknowledged under faults", commits.len());
    assert!(under_faults > 3 * commits.len());
}

#[tokio::test]
async fn a_crash_at_any_step_of_any_command_loses_nothing() {
    let (_folder, videos) = write_videos();
    for command in [Command::Ingest(2), Command::Label(2000), Command::Restore(1), Command::Remove(0), Command::Gc] {
        for last_step in 1.. {
            let world = World::new(&videos);
            for command in [Command::Ingest(0), Command::Ingest(1), Command::Label(0), Command::Label(1000)] {
                world.perform(command, world.latest().await.unwrap()).await.unwrap();
            }
            // A crash after a read is the same as one after the write before it.
            let mut writes = 0;
            let store = FaultyStore::new(&world.shared, move |verb, _| {
                writes += usize::from(matches!(verb, Verb::Put | Verb::Delete));
                (writes == last_step).then_some(Fault::Crash)
            });
            let steps = async {
                world.process(command, store.clone(), Duration::ZERO).await?;
                world.check().await?;
                world.recover().await
            };
            steps.await.with_context(|| format!("{command:?}, step {last_step}")).unwrap();
            if !store.is_dead() {
                assert!(last_step > 4, "{command:?} made only {last_step} writes");
                break;
            }
        }
    }
}

#[tokio::test]
async fn gc_spares_a_running_job_and_refuses_the_commit_of_one_that_it_took_for_dead() {
    let (_folder, videos) = write_videos();
    for is_silent in [false, true] {
        let world = World::new(&videos);
        let perform = async |command| world.perform(command, world.latest().await.unwrap()).await.unwrap();
        perform(Command::Ingest(0)).await;
        let base = world.latest().await.unwrap();
        let job = async |writer: &Writer| {
            let file = writer.put("sidecars", ".parquet", "work".into(), 0).await?;
            for command in [Command::Label(0), Command::Label(1000)] {
                perform(command).await;
            }
            if is_silent {
                world.expire_all().await;
            }
            perform(Command::Gc).await;
            assert_eq!(writer.store().read(&file).await.is_err(), is_silent);
            writer
                .commit(base.clone(), async |_: &Snapshot| Ok(Draft { run: Some(Run::default()), ..Draft::default() }))
                .await
        };
        assert_eq!(Writer::run(&base, "test", job).await.is_err(), is_silent);
    }
}
