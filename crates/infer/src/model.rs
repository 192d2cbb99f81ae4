//! A loaded model: its card, and for each ONNX graph a CPU session with the facts that the pipeline needs about it.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing.

use crate::card::Output;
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

/// A card with its graphs loaded on the CPU. GPU sessions are made later, by the backend.
pub struct Model {
    /// Unique among the models that this process has loaded. The backend's caches are keyed by it.
    pub id: u64,
    pub card: Card,
    pub members: Vec<Member>,
}

/// One graph of an ensemble, or a card's only one.
pub struct Member {
    /// The member's index in the ensemble.
    pub number: usize,
    /// The model's card, with this member's overrides applied.
    pub card: Card,
    pub signature: Signature,
    /// The member's share of the ensemble's mean. The shares add up to 1.
    pub weight: f32,
    pub bundle: Bundle,
    /// The graph on the CPU, which a GPU's results are checked against.
    pub network: Network,
    pub can_use_fp16: bool,
    /// Whether the graph was exported in fp16 or quantised.
    pub is_low_precision: bool,
    /// Whether a frame gets the same outputs in a batch as alone, probed on first use.
    takes_batches: OnceLock<bool>,
    /// Whether the graph normalises its own input, probed on first use.
    ignores_brightness: OnceLock<bool>,
    /// The cache of [`Self::fixed_table`].
    fixed_tables: Mutex<BTreeMap<TableKey, Arc<LookupTable>>>,
}

/// The frames' bit depth, whether they are signed, and the channel.
type TableKey = (u8, bool, usize);

impl Model {
    /// Loads each graph on the CPU. ONNX Runtime adds `extra_threads` intra-op threads to those that call it.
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

    /// Whether masks come from thresholding the graph's raw scores, with no probabilities computed.
    pub fn is_direct(&self) -> bool {
        self.card.is_direct() && !self.members[0].signature.is_coarse && self.members[0].signature.margin == 0
    }

    /// Whether the fused graphs have all of its steps. They neither read classes nor mirror a margin.
    pub fn can_fuse(&self) -> bool {
        self.members.iter().all(|member| member.card.output != Output::Class && member.signature.margin == 0)
    }

    /// Refuses a frame whose bit depth the card would scale wrongly. `decode` is called only if the counts must be
    /// seen.
    pub fn check_depth(&self, shape: Shape, decode: impl FnOnce() -> Option<Image>) -> Result<()> {
        self.card.check_bit_depth(shape)?;
        let ignores_brightness = |member: &Member| {
            let probe = |network: &Network| member.signature.ignores_brightness(&member.card, network);
            // The rounding of int8 would pass for a response to brightness, so that graph is probed as it was given.
            *member.ignores_brightness.get_or_init(|| match member.card.int8 {
                Some(_) => Network::load(&member.bundle, 0).is_ok_and(|network| probe(&network)),
                None => probe(&member.network),
            })
        };
        // A frame that fills little of the range is only dark, which a graph that normalises its input makes up for.
        self.card
            .check_range_is_filled(shape)
            .or_else(|error| self.members.iter().all(ignores_brightness).then_some(()).ok_or(error))?;
        self.card.check_counts_fit(shape, decode)
    }

    /// Whether all graphs take RGB. Otherwise colour frames are converted to grey.
    pub fn takes_colour(&self) -> bool {
        self.card.stack.is_none() && self.members.iter().all(|member| member.signature.channels == 3)
    }

    /// Each member's resizing, padding and tiling for frames of this height and width.
    pub fn layouts(&self, frame: [usize; 2]) -> Result<Vec<Layout>> {
        self.members.iter().map(|member| Layout::new(&member.card, &member.signature, frame)).collect()
    }
}

impl Member {
    /// Whether the graph takes only the frame, in an ensemble whose other graphs also take the background.
    pub fn ignores_background(&self) -> bool {
        self.card.background && self.signature.channels != 2
    }

    /// The graph's batch size, if it allows only one.
    pub fn fixed_batch(&self) -> Option<usize> {
        // A direct card was probed when it was added, and its signature holds the answer.
        let probe = || self.card.is_direct() || self.signature.takes_batches(&self.card, &self.network);
        self.signature.batch.or_else(|| (!self.takes_batches.get_or_init(probe)).then_some(1))
    }

    /// One channel's look-up table from counts to input values, for a scaling that needs no frame statistics.
    pub fn fixed_table(&self, shape: Shape, channel: usize) -> Arc<LookupTable> {
        let scale = &self.card.scale;
        let channel = if scale.differs_by_channel() { channel } else { 0 };
        let mut tables = self.fixed_tables.lock().expect("nothing panics under this lock");
        let table = tables.entry((shape.bit_depth, shape.signed, channel));
        table.or_insert_with(|| scale.fixed(shape).table(channel).into()).clone()
    }

    /// A measure of the memory and time that one row of a batch takes: its pixels, times one for every three channels.
    pub fn cost(&self, [height, width]: [usize; 2]) -> usize {
        height * width * self.signature.channels.div_ceil(3)
    }
}
