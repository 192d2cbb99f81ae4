//! Groups of videos whose cached rows share one file, so that a query over thousands of videos reads few files.
//!
//! A group ends at a name whose hash says so, as in content-defined chunking. A new video thus changes one group alone.

use super::cache::{self, CacheFile};
use super::video_analysis::{ResultRow, VideoAnalysis};
use anyhow::{Context, Result};
use framelake_analysis::measure::ShotSettings;
use framelake_lake::{Manifest, Snapshot, Store, hash_of};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::sync::Arc;

/// The mean number of videos in a group.
const MEAN_VIDEOS: u8 = 128;
/// Fewer videos than this get no file of their own.
const MIN_VIDEOS: usize = 8;
/// A table with more rows than this in a group stays in its videos' files.
const MAX_ROWS: usize = 1 << 16;
/// This many files of the cache are asked for at once.
const CONCURRENT_READS: usize = 16;

/// The analyses of consecutive videos.
pub struct Group<'a, A> {
    pub members: &'a [A],
    /// The hash of the members' keys, unless they are too few.
    pub key: Option<String>,
}

/// A row of a group's file, with the position of its video in the group.
#[derive(Serialize, Deserialize)]
struct Numbered<Row> {
    member: u32,
    row: Row,
}

/// A scan's unit of work.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) enum Source<A: VideoAnalysis> {
    Video(Box<A>),
    /// A group whose file was in the cache when the scan was planned. The version, the column and the parameters make
    /// its analyses again, if the file has gone since.
    Group {
        key: String,
        videos: Vec<(String, ShotSettings)>,
        version: i64,
        column: String,
        parameters: A::Parameters,
    },
}

impl<'a, A: VideoAnalysis> Group<'a, A> {
    /// Splits analyses, which are in the order of their videos' names.
    pub fn split(analyses: &'a [A]) -> Result<Vec<Self>> {
        let is_last = |analysis: &A| {
            let hash = blake3::hash(analysis.input().video.video.as_bytes());
            hash.as_bytes()[0].is_multiple_of(MEAN_VIDEOS)
        };
        let group = |members: &'a [A]| {
            let key = || anyhow::Ok(hash_of(&members.iter().map(A::key).collect::<Result<Vec<_>>>()?));
            Ok(Self { members, key: (members.len() >= MIN_VIDEOS).then(key).transpose()? })
        };
        analyses.split_inclusive(is_last).collect_vec().into_par_iter().map(group).collect()
    }

    /// The group's key, if the cache has its file of this table.
    async fn cached_key(&self, store: &Store, table: &str) -> Option<&String> {
        let key = self.key.as_ref()?;
        framelake_lake::cache::has(store, key, table).await.then_some(key)
    }

    /// Each member's rows, if the cache has the group's file.
    async fn joined_rows<Row: ResultRow<A>>(&self, store: &Store) -> Result<Option<Vec<Vec<Row>>>> {
        let Some(key) = &self.key else { return Ok(None) };
        let settings = self.members.iter().map(|member| member.input().video.shot_settings());
        read::<A, Row>(store, key, settings.collect()).await
    }

    /// Each member's rows as its own file has them, or `None` if the cache lacks that file.
    fn own_files<Row: ResultRow<A>>(&self, store: &Store) -> impl Stream<Item = Result<Option<Vec<Row>>>> {
        in_order(self.members.iter().map(|member| async { cache::read(store, &member.key()?, Row::TABLE).await }))
    }

    /// The rows of all members that the cache has. Nothing is computed.
    pub async fn cached_rows<Row: ResultRow<A>>(&self, store: &Store) -> Result<Vec<Row>> {
        if let Some(rows) = self.joined_rows(store).await? {
            return Ok(itertools::concat(rows));
        }
        let files: Vec<_> = self.own_files::<Row>(store).try_collect().await?;
        let mut rows = Vec::new();
        for (member, own) in self.members.iter().zip(files) {
            rows.extend(member.calibrated(own.unwrap_or_default()));
        }
        Ok(rows)
    }

    /// Each member's rows, from the group's file. Without that, they are read or computed one by one, and then joined
    /// into it. `on_video` hears of each video that is done.
    pub async fn rows<Row: ResultRow<A>>(&self, store: &Store, on_video: impl Fn(&A)) -> Result<Vec<Vec<Row>>> {
        if let Some(rows) = self.joined_rows(store).await? {
            self.members.iter().for_each(on_video);
            return Ok(rows);
        }
        let cached: Vec<_> = self.own_files::<Row>(store).try_collect().await?;
        let own = async |(member, cached): (&A, Option<Vec<Row>>)| {
            let rows = match cached {
                Some(rows) => rows,
                None => member.compute_and_cache(store).await?,
            };
            on_video(member);
            anyhow::Ok(rows)
        };
        let reads = stream::iter(self.members.iter().zip(cached)).map(own);
        let rows = self.write(store, reads.buffered(rayon::current_num_threads()).try_collect().await?).await?;
        Ok(self.members.iter().zip(rows).map(|(member, own)| member.calibrated(own)).collect())
    }

    /// Joins the members' cached files of a table into the group's, unless it exists, one is missing or they are large.
    pub async fn join<Row: ResultRow<A>>(&self, store: &Store) -> Result<()> {
        if self.key.is_none() || self.cached_key(store, Row::TABLE).await.is_some() {
            return Ok(());
        }
        let mut reads = self.own_files::<Row>(store);
        let mut rows = Vec::new();
        let mut count = 0;
        while let Some(own) = reads.try_next().await? {
            let Some(own) = own.filter(|own| count + own.len() <= MAX_ROWS) else { return Ok(()) };
            count += own.len();
            rows.push(own);
        }
        self.write(store, rows).await.map(drop)
    }

    /// Writes each member's uncalibrated rows as the group's file, unless they are too many, and gives them back.
    async fn write<Row: ResultRow<A>>(&self, store: &Store, mut rows: Vec<Vec<Row>>) -> Result<Vec<Vec<Row>>> {
        let is_small = rows.iter().map(Vec::len).sum::<usize>() <= MAX_ROWS;
        let Some(key) = self.key.as_ref().filter(|_| is_small) else { return Ok(rows) };
        let mut numbered = Vec::new();
        for (member, own) in (0..).zip(&mut rows) {
            numbered.extend(own.drain(..).map(|row| Numbered { member, row }));
        }
        cache::write(store, key, &[CacheFile::encode(Row::TABLE, &numbered)?]).await;
        for Numbered { member, row } in numbered {
            rows[member as usize].push(row);
        }
        Ok(rows)
    }
}

/// Awaits several reads of the cache at once.
fn in_order<F: Future>(reads: impl Iterator<Item = F>) -> impl Stream<Item = F::Output> {
    stream::iter(reads.collect_vec()).buffered(CONCURRENT_READS)
}

/// Reads a group's file, and calibrates each member's rows with its settings.
async fn read<A: VideoAnalysis, Row: ResultRow<A>>(
    store: &Store,
    key: &str,
    settings: Vec<ShotSettings>,
) -> Result<Option<Vec<Vec<Row>>>> {
    let Some(numbered) = cache::read::<Numbered<Row>>(store, key, Row::TABLE).await? else { return Ok(None) };
    let mut rows = settings.iter().map(|_| Vec::new()).collect_vec();
    for Numbered { member, mut row } in numbered {
        row.calibrate(*settings.get(member as usize).context("a cached row belongs to no video")?);
        rows[member as usize].push(row);
    }
    Ok(Some(rows))
}

impl<A: VideoAnalysis> Source<A> {
    /// The units that read a table of these analyses. Videos with no group's file are units of their own, so that they
    /// can be computed side by side.
    pub async fn plan(
        snapshot: &Snapshot,
        analyses: Vec<A>,
        parameters: A::Parameters,
        table: &str,
    ) -> Result<Vec<Self>> {
        let groups = Group::split(&analyses)?;
        let keys = groups
            .iter()
            .map(|group| async { (group.members.len(), group.cached_key(&snapshot.store, table).await.cloned()) });
        let keys: Vec<_> = in_order(keys).collect().await;
        let mut analyses = analyses.into_iter();
        let mut sources = Vec::new();
        for (count, key) in keys {
            let members = analyses.by_ref().take(count).collect_vec();
            let Some(key) = key else {
                sources.extend(members.into_iter().map(|member| Self::Video(member.into())));
                continue;
            };
            let videos = members.iter().map(|member| &member.input().video);
            let videos = videos.map(|video| (video.video.clone(), video.shot_settings())).collect();
            let column = members[0].input().column.clone();
            sources.push(Self::Group { key, videos, version: snapshot.manifest.version, column, parameters });
        }
        Ok(sources)
    }

    /// The rows of each of the unit's videos.
    pub async fn rows<Row: ResultRow<A>>(&self, store: &Arc<Store>) -> Result<Vec<Vec<Row>>> {
        let analyses = match self {
            Self::Video(analysis) => return Ok(vec![analysis.rows(store).await?]),
            Self::Group { key, videos, version, column, parameters } => {
                let settings = videos.iter().map(|&(_, settings)| settings).collect();
                if let Some(rows) = read::<A, Row>(store, key, settings).await? {
                    return Ok(rows);
                }
                let manifest = Manifest::read(store, *version).await?.context("the lake's version is gone")?;
                let names: HashSet<&str> = videos.iter().map(|(name, _)| name.as_str()).collect();
                A::list(&Snapshot::new(store.clone(), manifest), column, *parameters, |name| names.contains(name))
                    .await?
            }
        };
        let mut rows = Vec::new();
        for analysis in &analyses {
            rows.push(analysis.rows(store).await?);
        }
        Ok(rows)
    }
}
