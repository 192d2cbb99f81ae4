//! What a model is to see: the counts of one frame or of a stack, with each member's scaling of them.

use super::member::Member;
use anyhow::{Context, Result};
use framelake_analysis::image::Image;
use itertools::Itertools;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// Planes beyond this many bytes wait in temporary files, from which each tile reads its own rows.
const HELD_BYTES: usize = 512 << 20;

#[derive(Default)]
pub struct Volume {
    /// The height and the width.
    pub size: [usize; 2],
    /// Each colour or slice.
    planes: Vec<Plane>,
    /// For each member and each channel of its graph: the lowest count, and the values from there on.
    tables: Vec<Vec<(u16, Vec<f32>)>>,
}

enum Plane {
    Held(Vec<u16>),
    Spilled(File),
}

impl Volume {
    /// Takes the one frame, or the next of a stack. Each is scaled by its own statistics.
    pub(super) fn push(&mut self, image: Image, members: &[Member]) -> Result<()> {
        let (card, shape) = (&members[0].card, image.shape);
        card.check_bit_depth(shape)?;
        let takes_colour = card.stack.is_none() && members.iter().all(|member| member.signature.channels == 3);
        let image = match shape.channels {
            3 if !takes_colour => image.to_grey().context("the frame is in colour, but the graph takes one channel")?,
            _ => image,
        };
        self.size = [shape.height as usize, shape.width as usize];
        self.tables.resize_with(members.len(), Vec::new);
        let mut table = Box::new([0.0; 1 << 16]);
        for (member, tables) in members.iter().zip(&mut self.tables) {
            let fitted = member.card.scale.fit(&image);
            for _ in 0..if card.stack.is_some() { 1 } else { member.signature.channels } {
                fitted.fill(tables.len(), &mut table);
                tables.push((*fitted.counts().start() as u16, table[fitted.counts()].to_vec()));
            }
        }
        let planes = match image.shape.channels {
            1 => vec![image.samples],
            _ => (0..3).map(|colour| image.samples.iter().skip(colour).step_by(3).copied().collect()).collect_vec(),
        };
        planes.into_iter().try_for_each(|counts| self.keep(counts))
    }

    fn keep(&mut self, counts: Vec<u16>) -> Result<()> {
        let spill = || {
            let mut file = tempfile::tempfile()?;
            file.write_all(bytemuck::cast_slice(&counts)).map(|()| Plane::Spilled(file))
        };
        let plane = match self.bytes() + size_of_val(&counts[..]) <= HELD_BYTES {
            true => Plane::Held(counts),
            false => spill().context("a large stack needs room for its slices in the temporary folder: set TMPDIR")?,
        };
        self.planes.push(plane);
        Ok(())
    }

    /// Of its counts, wherever they are.
    pub fn bytes(&self) -> usize {
        self.planes.len() * self.size[0] * self.size[1] * size_of::<u16>()
    }

    /// Appends a member's scaled values for consecutive pixels. A grey frame serves for every channel.
    pub(super) fn read(
        &self,
        member: usize,
        channel: usize,
        pixels: Range<usize>,
        values: &mut Vec<f32>,
    ) -> Result<()> {
        let (first, table) = &self.tables[member][channel];
        let mut scale = |counts: &[u16]| values.extend(counts.iter().map(|count| table[usize::from(count - first)]));
        match &self.planes[channel % self.planes.len()] {
            Plane::Held(counts) => scale(&counts[pixels]),
            Plane::Spilled(file) => {
                let mut counts = vec![0u16; pixels.len()];
                file.read_exact_at(bytemuck::cast_slice_mut(&mut counts), (pixels.start * size_of::<u16>()) as u64)?;
                scale(&counts);
            }
        }
        Ok(())
    }
}
