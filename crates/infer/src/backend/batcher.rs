//! Dynamic batching for one device. The queue gathers items into batches, has rayon's threads fill and read them, and
//! runs each batch on a free lane.
//!
//! Nothing here waits: each step that ends calls `dispatch`, which starts whatever has become possible.
//!
//! An item is one input that takes one slot of a batch. A program runs batches of one model and one shape, and a lane
//! runs one batch at a time.

use super::program::{Buffers, GraphRun, Item, Program, RunFailure, Slot};
use crate::runtime::gpu::Gpu;
use anyhow::Result;
use framelake_analysis::profile::timed_run;
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, mpsc};

/// A batch that is not full goes anyway once this many others have overtaken it.
const MAX_OVERTAKEN: usize = 8;

/// The run of one batch, as it is sent to a GPU lane's thread.
type Job = Box<dyn FnOnce() + Send>;

/// An execution slot of a device, which runs one batch at a time.
enum Lane {
    /// The batch runs on a rayon thread, usually the one that has just filled it.
    Cpu,
    /// The batch runs on the lane's own thread, which spends that time waiting for the GPU.
    Gpu(Gpu, mpsc::Sender<Job>),
}

/// A device's queue of items, with its lanes.
pub struct Batcher {
    lanes: Vec<Lane>,
    /// While fewer batches than this are under way, a partial batch may start. A GPU pads a partial batch, so there it
    /// costs as much as a full one.
    wanted_batches: usize,
    state: Mutex<State>,
}

/// The part of a batcher that changes, under its lock.
#[derive(Default)]
struct State {
    /// The items that wait, by their program, with the oldest first.
    groups: VecDeque<Group>,
    /// The pool of buffers. Each batch under way takes one set, which bounds the number of batches.
    free_buffers: Vec<Buffers>,
    /// The number of batches that are being filled, wait for a lane or run.
    unfinished: usize,
    /// The batches that wait for a lane.
    filled: VecDeque<Batch>,
    /// A stack of idle lanes. The top one has run most recently, so it is the likeliest to have its sessions loaded.
    free_lanes: Vec<usize>,
}

/// The waiting items of one program.
struct Group {
    program: Arc<Program>,
    items: VecDeque<Item>,
    /// The number of batches from later groups that have started since this group's last one.
    overtaken: usize,
    /// Whether the group is one item of a failed batch, which is retried by itself.
    is_alone: bool,
}

/// The items of one run of a program, with the buffers that they are written into.
struct Batch {
    program: Arc<Program>,
    /// An item is None once it has been given its error.
    items: Vec<Option<Item>>,
    buffers: Buffers,
}

impl Batcher {
    /// The CPU's queue. Up to `runs` batches run at once, while the other worker threads fill and read theirs.
    pub fn for_cpu(runs: usize) -> Arc<Self> {
        Self::new((0..runs).map(|_| Lane::Cpu).collect(), rayon::current_num_threads().max(runs), usize::MAX)
    }

    /// A queue with a lane for each entry of `gpus`, which may repeat a GPU. The lanes' threads are called `name`.
    pub fn for_gpus(name: &str, gpus: &[Gpu]) -> Result<Arc<Self>> {
        let lane = |gpu: &Gpu| {
            let (sender, jobs) = mpsc::channel::<Job>();
            std::thread::Builder::new()
                .name(format!("{name} {}", gpu.number))
                .spawn(|| jobs.into_iter().for_each(|job| job()))?;
            anyhow::Ok(Lane::Gpu(gpu.clone(), sender))
        };
        let distinct = gpus.iter().unique_by(|gpu| gpu.number).count();
        Ok(Self::new(gpus.iter().map(lane).try_collect()?, 2 * gpus.len() + distinct, distinct))
    }

    fn new(lanes: Vec<Lane>, buffers: usize, wanted_batches: usize) -> Arc<Self> {
        let free_buffers = (0..buffers).map(|_| Buffers::default()).collect();
        let state = State { free_buffers, free_lanes: (0..lanes.len()).rev().collect(), ..State::default() };
        Arc::new(Self { lanes, wanted_batches, state: Mutex::new(state) })
    }

    /// The GPU of each lane. The CPU's lanes have none.
    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.lanes.iter().filter_map(|lane| if let Lane::Gpu(gpu, _) = lane { Some(gpu) } else { None })
    }

    /// Queues the items. They share batches with any other items of the same program.
    pub fn submit(self: &Arc<Self>, program: &Arc<Program>, items: Vec<Item>) {
        self.dispatch(|state| {
            match state.groups.iter_mut().find(|group| Arc::ptr_eq(&group.program, program) && !group.is_alone) {
                Some(group) => group.items.extend(items),
                None if items.is_empty() => {}
                None => state.groups.push_back(Group {
                    program: program.clone(),
                    items: items.into(),
                    overtaken: 0,
                    is_alone: false,
                }),
            }
        });
    }

    /// Applies `change` under the lock, then starts to fill each batch that is due, and to run each that has a lane.
    fn dispatch(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock().expect("nothing panics under this lock");
        change(&mut state);
        while let Some(batch) = state.next_batch(self.wanted_batches) {
            let batcher = self.clone();
            rayon::spawn(move || batcher.fill(batch));
        }
        while !state.filled.is_empty()
            && let Some(lane) = state.free_lanes.pop()
        {
            let batch = state.filled.pop_front().expect("it is not empty");
            let batcher = self.clone();
            let run = move || batcher.run(lane, batch);
            match &self.lanes[lane] {
                Lane::Cpu => rayon::spawn(run),
                Lane::Gpu(_, thread) => drop(thread.send(Box::new(run))),
            }
        }
    }

    /// The fewest items that one thread fills or reads. A CPU's batch stays on one thread, since there are as many
    /// batches as threads. A GPU's batch is spread over all threads.
    fn items_per_thread(&self) -> usize {
        if self.gpus().next().is_some() { 1 } else { usize::MAX }
    }

    /// Has each item write its input into the batch. An item that fails gets its error, and leaves a slot of zeros.
    fn fill(self: Arc<Self>, mut batch: Batch) {
        let slots = batch.program.slots;
        let reserved = batch.buffers.reserve(slots, self.gpus().next());
        if let Err(error) = reserved {
            let failure = batch.program.fail(&error);
            self.dispatch(|state| state.unfinished -= 1);
            return self.read(batch, 0, Err(failure));
        }
        let Buffers { samples, tables, .. } = &mut batch.buffers;
        let shares = split(samples.bytes_mut(), slots.samples).zip(split(tables.bytes_mut(), slots.tables));
        let shares = batch.items.iter_mut().zip(shares).collect_vec();
        shares.into_par_iter().with_min_len(self.items_per_thread()).for_each(|(item, (samples, tables))| {
            if let Some(Err(error)) = item.as_ref().map(|item| (item.write)(samples, tables)) {
                samples.fill(0);
                tables.fill(0);
                item.take().into_iter().zip([error]).for_each(|(item, error)| (item.finish)(Err(error)));
            }
        });
        if batch.items.iter().all(Option::is_none) {
            return self.dispatch(|state| {
                state.unfinished -= 1;
                state.free_buffers.push(batch.buffers);
            });
        }
        self.dispatch(|state| state.filled.push_back(batch));
    }

    /// Runs a filled batch on a lane, frees the lane, and passes the results on.
    fn run(self: Arc<Self>, lane: usize, mut batch: Batch) {
        if let Lane::Gpu(..) = self.lanes[lane] {
            let thread = std::thread::current();
            let slots = batch.program.slots.count;
            tracing::debug!(
                "{} takes a batch of {} in {slots} slots",
                thread.name().unwrap_or_default(),
                batch.items.len()
            );
        }
        let runs = timed_run(self.lanes.len(), || batch.program.run(lane, &mut batch.buffers, batch.items.len()));
        self.dispatch(|state| {
            state.unfinished -= 1;
            state.free_lanes.push(lane);
        });
        match &self.lanes[lane] {
            Lane::Cpu => self.read(batch, 0, runs),
            Lane::Gpu(..) if runs.is_err() && batch.items.len() > 1 && !batch.program.has_failed() => {
                self.retry_individually(batch)
            }
            Lane::Gpu(gpu, _) => {
                let gpu = gpu.number;
                rayon::spawn(move || self.read(batch, gpu, runs));
            }
        }
    }

    /// Queues each item of a failed batch by itself. One frame may have made the graph fail, and the others may belong
    /// to other callers.
    fn retry_individually(self: &Arc<Self>, Batch { program, items, buffers }: Batch) {
        self.dispatch(|state| {
            let alone = |item| Group { program: program.clone(), items: [item].into(), overtaken: 0, is_alone: true };
            state.groups.extend(items.into_iter().flatten().map(alone));
            state.free_buffers.push(buffers);
        });
    }

    /// Gives each item its share of the results, or the batch's failure, and frees the buffers.
    fn read(self: Arc<Self>, batch: Batch, gpu: usize, runs: Result<Vec<GraphRun>, RunFailure>) {
        let Batch { program, items, buffers } = batch;
        let size = program.slots.result;
        // The program's sessions must be freed before a caller that has run out of memory makes new ones.
        drop(program);
        items.into_par_iter().with_min_len(self.items_per_thread()).enumerate().for_each(|(index, item)| {
            let slot = runs.as_ref().map(|runs| Slot {
                index,
                gpu,
                result: &buffers.result.bytes()[index * size..][..size],
                runs,
            });
            if let Some(item) = item {
                (item.finish)(slot.map_err(|failure| failure.clone().into()));
            }
        });
        drop(runs);
        self.dispatch(|state| state.free_buffers.push(buffers));
    }
}

impl State {
    /// Takes a batch from the oldest group that is due, if buffers are free.
    fn next_batch(&mut self, wanted_batches: usize) -> Option<Batch> {
        self.free_buffers.last()?;
        let is_due = |group: &Group| {
            let is_full = group.items.len() >= group.program.slots.count;
            is_full || group.is_alone || group.overtaken >= MAX_OVERTAKEN || self.unfinished < wanted_batches
        };
        let position = self.groups.iter().position(is_due)?;
        self.groups.range_mut(..position).for_each(|group| group.overtaken += 1);
        let group = &mut self.groups[position];
        let count = group.items.len().min(group.program.slots.count);
        let items = group.items.drain(..count).map(Some).collect();
        let program = group.program.clone();
        group.overtaken = 0;
        if group.items.is_empty() {
            self.groups.remove(position);
        }
        self.unfinished += 1;
        Some(Batch { program, items, buffers: self.free_buffers.pop()? })
    }
}

/// Consecutive shares of a buffer. They may be empty, which `chunks_mut` does not allow.
fn split(mut bytes: &mut [u8], size: usize) -> impl Iterator<Item = &mut [u8]> {
    std::iter::from_fn(move || bytes.split_off_mut(..size))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::program::BatchLayout;
    use futures::executor::block_on;
    use futures::future::join_all;

    /// A program that doubles each item's byte. It reports each batch's size as it starts, and then waits at a gate.
    fn gated(count: usize) -> (Arc<Program>, mpsc::Receiver<usize>, mpsc::Sender<()>) {
        let (started, starts) = mpsc::channel();
        let (gate, leave) = mpsc::channel();
        let leave = Mutex::new(leave);
        let program =
            Program::new(BatchLayout { count, samples: 1, tables: 0, result: 1 }, None, move |_, buffers, filled| {
                started.send(filled)?;
                // A closed gate lets all pass.
                let _ = leave.lock().unwrap().recv();
                let Buffers { samples, result, .. } = buffers;
                (0..filled).for_each(|slot| result.bytes_mut()[slot] = 2 * samples.bytes()[slot]);
                Ok(vec![])
            });
        (program.into(), starts, gate)
    }

    /// Submits an item for each byte. The item 0 fails to be written.
    fn submit(
        batcher: &Arc<Batcher>,
        program: &Arc<Program>,
        bytes: &[u8],
    ) -> impl Future<Output = Vec<Option<u8>>> + use<> {
        let item = |&byte: &u8| {
            let write = move |samples: &mut [u8], _: &mut [u8]| {
                anyhow::ensure!(byte > 0, "it is damaged");
                samples[0] = byte;
                Ok(())
            };
            Item::new(write, |slot| Ok(slot.result[0]))
        };
        let (items, results): (Vec<_>, Vec<_>) = bytes.iter().map(item).unzip();
        batcher.submit(program, items);
        async { join_all(results).await.into_iter().map(Result::ok).collect() }
    }

    #[test]
    fn a_busy_gpu_gets_full_batches_that_span_callers() {
        let batcher = Batcher::for_gpus("GPU", &[Gpu::emulated(0)]).unwrap();
        let (program, starts, gate) = gated(4);
        let first = submit(&batcher, &program, &[1]);
        assert_eq!(starts.recv(), Ok(1));
        let others = [&[2, 3, 4][..], &[5, 0, 6], &[7, 8, 9]].map(|bytes| submit(&batcher, &program, bytes));
        drop(gate);
        assert_eq!(block_on(first), [Some(2)]);
        let results = block_on(join_all(others)).concat();
        assert_eq!(results, [4, 6, 8, 10, 0, 12, 14, 16, 18].map(|byte| Some(byte).filter(|&byte| byte > 0)));
        assert_eq!(starts.try_iter().collect_vec(), [4, 4, 1]);
    }

    #[test]
    fn worker_threads_stay_free_while_every_lane_is_busy() {
        let batcher = Batcher::for_gpus("GPU", &[Gpu::emulated(0)]).unwrap();
        let (program, starts, gate) = gated(1);
        let results = submit(&batcher, &program, &[1; 100]);
        starts.recv().unwrap();
        // `broadcast` returns only once each worker thread has run the closure.
        assert_eq!(rayon::broadcast(|_| ()).len(), rayon::current_num_threads());
        drop(gate);
        assert_eq!(block_on(results), [Some(2); 100]);
    }

    #[test]
    fn a_batch_that_never_fills_is_overtaken_only_so_often() {
        let group = |count: usize, items: usize| {
            let items = (0..items).map(|_| Item::new(|_, _| Ok(()), |_| Ok(())).0).collect();
            Group { program: gated(count).0, items, overtaken: 0, is_alone: false }
        };
        let free_buffers = (0..20).map(|_| Buffers::default()).collect();
        let mut state =
            State { groups: [group(4, 1), group(2, 21)].into(), free_buffers, unfinished: 1, ..State::default() };
        let sizes = std::iter::from_fn(|| state.next_batch(1)).map(|batch| batch.items.len()).collect_vec();
        assert_eq!(sizes, [2, 2, 2, 2, 2, 2, 2, 2, 1, 2, 2]);
    }

    #[test]
    fn a_frame_that_makes_a_gpu_fail_takes_no_other_with_it() {
        let batcher = Batcher::for_gpus("GPU", &[Gpu::emulated(0)]).unwrap();
        let program =
            Program::new(BatchLayout { count: 4, samples: 1, tables: 0, result: 1 }, None, |_, buffers, filled| {
                anyhow::ensure!(!buffers.samples.bytes()[..filled].contains(&13), "an index is out of range");
                buffers.result.bytes_mut().fill(1);
                Ok(vec![])
            });
        let results = block_on(submit(&batcher, &program.into(), &[1, 13, 2, 3, 4]));
        assert_eq!(results, [Some(1), None, Some(1), Some(1), Some(1)]);
    }

    #[test]
    fn a_panic_fails_its_items_and_the_queue_goes_on() {
        let batcher = Batcher::for_cpu(1);
        let slots = BatchLayout { count: 1, samples: 1, tables: 0, result: 1 };
        let broken = Arc::new(Program::new(slots, None, |_, _, _| panic!("a bug")));
        assert_eq!(block_on(submit(&batcher, &broken, &[1, 2])), [None, None]);
        let (program, _starts, gate) = gated(2);
        drop(gate);
        assert_eq!(block_on(submit(&batcher, &program, &[1, 2, 3])), [Some(2), Some(4), Some(6)]);
    }
}
