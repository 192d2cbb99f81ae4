//! A card with its graphs loaded.

use crate::graph::Graph;
use crate::preprocess::layout::Layout;
use crate::runtime::network::Network;
use crate::{Bundle, Card, Signature};
use anyhow::Result;
use framelake_analysis::image::scale::LookupTable;
use framelake_analysis::image::{Image, Shape};
use itertools::{Itertools, izip};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

pub struct Model {
    /// Tells it from every other model that this process has loaded.
    pub id: u64,
    pub card: Card,
    pub members: Vec<Member>,
}

/// One graph of an ensemble, or a card's only one.
pub struct Member {
    /// Its place in the ensemble.
    pub number: usize,
    pub card: Card,
    pub signature: Signature,
    /// Its share of the ensemble's mean.
    pub weight: f32,
    pub bundle: Bundle,
    /// The graph on the CPU, which a GPU's results are checked against.
    pub network: Network,
    pub can_use_fp16: bool,
    pub is_low_precision: bool,
    takes_batches: OnceLock<bool>,
    ignores_brightness: OnceLock<bool>,
    fixed_tables: Mutex<BTreeMap<TableKey, Arc<LookupTable>>>,
}

/// The frames' bit depth, whether they are signed, and the channel.
type TableKey = (u8, bool, usize);

impl Model {
    /// `helpers` is the number of threads that ONNX Runtime adds to those that run a graph on the CPU.
    pub fn load(bundle: &Bundle, signatures: &[Signature], extra_threads: usize) -> Result<Self> {
        static LOADED: AtomicU64 = AtomicU64::new(0);
        let bundles = bundle.members();
        let total: f64 = bundles.iter().map(|(_, weight)| weight).sum();
        let member = |(number, (bundle, weight), &signature): (usize, (Bundle, f64), &Signature)| {
            let graph = Graph::parse(&bundle.graph)?;
            anyhow::Ok(Member {
                number,
                card: bundle.card.clone(),
                signature,
                weight: (weight / total) as f32,
                network: Network::load(&bundle.for_cpu()?, extra_threads)?,
                bundle,
                can_use_fp16: graph.can_use_fp16(),
                is_low_precision: graph.is_low_precision(),
                takes_batches: OnceLock::new(),
                ignores_brightness: OnceLock::new(),
                fixed_tables: Mutex::default(),
            })
        };
        let members = izip!(0.., bundles, signatures).map(member).try_collect()?;
        Ok(Self { id: LOADED.fetch_add(1, Ordering::Relaxed), card: bundle.card.clone(), members })
    }

    /// Whether its masks follow from one score for each pixel, with no probabilities worked out.
    pub fn is_direct(&self) -> bool {
        self.card.is_direct() && !self.members[0].signature.is_coarse
    }

    /// Refuses a frame that the card would scale wrongly. It is decoded only if its depth does not tell.
    pub fn check_depth(&self, shape: Shape, decode: impl FnOnce() -> Option<Image>) -> Result<()> {
        self.card.check_bit_depth(shape)?;
        let ignores_brightness = |member: &Member| {
            *member
                .ignores_brightness
                .get_or_init(|| member.signature.ignores_brightness(&member.card, &member.network))
        };
        // Counts below the range are only dark, which a graph may make up for. Those above it are clipped.
        self.card
            .check_range_is_filled(shape)
            .or_else(|error| self.members.iter().all(ignores_brightness).then_some(()).ok_or(error))?;
        self.card.check_counts_fit(shape, decode)
    }

    pub fn takes_colour(&self) -> bool {
        self.card.stack.is_none() && self.members.iter().all(|member| member.signature.channels == 3)
    }

    /// For each member.
    pub fn layouts(&self, frame: [usize; 2]) -> Result<Vec<Layout>> {
        self.members.iter().map(|member| Layout::new(&member.card, &member.signature, frame)).collect()
    }
}

impl Member {
    /// The size of the graph's batches, if it allows only one.
    pub fn fixed_batch(&self) -> Option<usize> {
        // For a direct card, the signature has the answer.
        let probe = || self.card.is_direct() || self.signature.takes_batches(&self.card, &self.network);
        self.signature.batch.or_else(|| (!self.takes_batches.get_or_init(probe)).then_some(1))
    }

    /// One channel's table of a scaling that all frames share.
    pub fn fixed_table(&self, shape: Shape, channel: usize) -> Arc<LookupTable> {
        let scale = &self.card.scale;
        let channel = if scale.differs_by_channel() { channel } else { 0 };
        let mut tables = self.fixed_tables.lock().expect("nothing panics under this lock");
        let table = tables.entry((shape.bit_depth, shape.signed, channel));
        table.or_insert_with(|| scale.fixed(shape).table(channel).into()).clone()
    }

    /// A measure of the memory and the time that one row of a batch takes: its pixels, and for a stack, a multiple.
    pub fn cost(&self, [height, width]: [usize; 2]) -> usize {
        height * width * self.signature.channels.div_ceil(3)
    }
}
