//! What one run of a graph is given: windows of frames, all of one size, padded and laid out.

use super::card::Pad;
use super::{Card, Signature};
use anyhow::{Context, Result};
use framelake_analysis::image::Shape;
use framelake_analysis::image::planes::{self, Encoded, Planes};
use framelake_analysis::image::scale::{Line, Table};
use framelake_analysis::profile::{Stage, timed};
use std::cell::RefCell;
use std::ops::{Range, RangeInclusive};

thread_local! {
    static TABLES: RefCell<Vec<Table>> = const { RefCell::new(Vec::new()) };
}

/// The rows or the columns of a window.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span {
    /// What the graph sees. It may reach into the padding.
    pub seen: Range<usize>,
    /// The part of that, within the frame, whose scores count.
    pub kept: Range<usize>,
}

#[derive(Debug, Clone)]
pub struct Window {
    pub rows: Span,
    pub columns: Span,
}

/// A frame with its scaling.
pub struct Opened<'a> {
    pub planes: Planes<'a>,
    /// The entries of the tables that are set.
    pub counts: RangeInclusive<usize>,
    /// For each channel of the graph.
    pub tables: &'a [Table],
    pub lines: [Option<Line>; 3],
}

#[derive(Clone, Copy)]
pub enum Frame<'a> {
    /// It is decoded only as it is written, so that it is still in the cache.
    Stored(Encoded<'a>),
    Opened(&'a Opened<'a>),
}

#[derive(Clone)]
pub struct Item<'a> {
    pub frame: Frame<'a>,
    pub window: Window,
}

/// What a graph takes, and how frames become that.
pub struct Intake {
    pub card: Card,
    pub signature: Signature,
}

/// Its frames have one shape. If they are opened, they are one frame.
pub struct Batch<'a> {
    pub intake: &'a Intake,
    pub items: &'a [Item<'a>],
}

impl Intake {
    /// The window of all of a frame, if the model may be run on it.
    pub fn whole(&self, shape: Shape) -> Result<Window> {
        self.card.check_bit_depth(shape)?;
        let (height, width) = (shape.height as usize, shape.width as usize);
        let (padded_height, padded_width) = self.signature.padded(height, width)?;
        Ok(Window {
            rows: Span { seen: 0..padded_height, kept: 0..height },
            columns: Span { seen: 0..padded_width, kept: 0..width },
        })
    }

    pub fn open<T>(&self, frame: Frame<'_>, read: impl FnOnce(&Opened<'_>) -> Result<T>) -> Result<T> {
        match frame {
            Frame::Opened(opened) => read(opened),
            Frame::Stored(encoded) => planes::open(encoded, |planes| {
                let mut grey = Vec::new();
                let planes = if usize::from(planes.shape.channels) <= self.signature.channels {
                    planes
                } else {
                    planes.to_grey(&mut grey).context("the frame is in colour, but the graph takes one channel")?
                };
                TABLES.with_borrow_mut(|tables| read(&timed(Stage::Scaling, || self.scale(planes, tables))))
            }),
        }
    }

    fn scale<'a>(&self, planes: Planes<'a>, tables: &'a mut Vec<Table>) -> Opened<'a> {
        let (fitted, mut lines) = (self.card.scale.fit(&planes), [None; 3]);
        tables.resize_with(self.signature.channels, || [0.0; _]);
        for (channel, table) in tables.iter_mut().enumerate() {
            fitted.fill(channel, table);
            lines[channel] = fitted.line(table);
        }
        Opened { planes, counts: fitted.counts(), tables, lines }
    }
}

impl Frame<'_> {
    pub fn shape(&self) -> Shape {
        match self {
            Self::Stored((shape, _)) => *shape,
            Self::Opened(opened) => opened.planes.shape,
        }
    }
}

impl Window {
    pub fn pixels(&self) -> usize {
        self.rows.seen.len() * self.columns.seen.len()
    }
}

impl Item<'_> {
    /// The kept rows of this item's share of an output, each after the offset of its first pixel in the frame.
    pub fn kept<'a, T>(&'a self, output: &'a [T]) -> impl Iterator<Item = (u32, &'a [T])> {
        let (Window { rows, columns }, frame_width) = (&self.window, self.frame.shape().width as usize);
        rows.kept.clone().map(move |y| {
            let start = (y - rows.seen.start) * columns.seen.len() + columns.kept.start - columns.seen.start;
            ((y * frame_width + columns.kept.start) as u32, &output[start..start + columns.kept.len()])
        })
    }
}

/// How a frame's samples become the values of a tensor.
pub trait Conversion<T> {
    fn one(&self, sample: usize) -> T;

    /// Of consecutive samples.
    fn many(&self, first: usize, values: &mut [T]);
}

impl Batch<'_> {
    /// A graph of fixed batch size has more than there are items.
    pub fn slots(&self) -> usize {
        self.intake.signature.batch.unwrap_or(self.items.len())
    }

    pub fn window(&self) -> &Window {
        &self.items[0].window
    }

    pub fn dims(&self, channels: usize) -> [usize; 4] {
        let Window { rows, columns } = self.window();
        self.intake.signature.arrange(self.slots(), channels, rows.seen.len(), columns.seen.len())
    }

    /// Writes one channel of a window into `share`, its part of a tensor. Padding with zeros is the default value.
    pub fn write<T: Copy + Default>(
        &self,
        shape: Shape,
        window: &Window,
        channel: usize,
        conversion: &impl Conversion<T>,
        share: &mut [T],
    ) {
        let (Intake { card, signature }, Window { rows, columns }) = (self.intake, window);
        let (width, height, depth) = (shape.width as usize, shape.height as usize, usize::from(shape.channels));
        let (channel_stride, pixel_stride) =
            if signature.channels_last { (1, share.len() / window.pixels()) } else { (window.pixels(), 1) };
        for (i, y) in rows.seen.clone().enumerate() {
            let row = &mut share[channel * channel_stride + i * columns.seen.len() * pixel_stride..];
            let first = source_of(card.pad, y, height).map(|y| y * width * depth + channel % depth);
            let mut done = 0;
            if let (Some(first), 1, 1) = (first, pixel_stride, depth) {
                done = columns.seen.end.min(width) - columns.seen.start;
                conversion.many(first + columns.seen.start, &mut row[..done]);
            }
            for (j, x) in columns.seen.clone().enumerate().skip(done) {
                let sample = first.zip(source_of(card.pad, x, width)).map(|(first, x)| first + x * depth);
                row[j * pixel_stride] = sample.map_or(T::default(), |sample| conversion.one(sample));
            }
        }
    }
}

/// The row or column of the frame that shows at `position`, as in `numpy.pad`.
pub fn source_of(pad: Pad, position: usize, size: usize) -> Option<usize> {
    match pad {
        _ if position < size => Some(position),
        Pad::Zero => None,
        Pad::Edge => Some(size - 1),
        Pad::Reflect => {
            let period = (2 * size - 2).max(1);
            Some((position % period).min(period - position % period))
        }
    }
}
