//! Runs the `.slt` files in `tests/sql`, and checks the generated function reference.

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use async_trait::async_trait;
use framelake::engine::Engine;
use framelake_analysis::words::describe;
use framelake_lake::{Snapshot, Store};
use futures::TryStreamExt;
use object_store::memory::InMemory;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use std::sync::Arc;
use std::time::Duration;

struct Database(Engine);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Failure(String);

impl Database {
    async fn empty() -> Result<Self, Failure> {
        let snapshot =
            Snapshot::latest(Store::over("memory", Arc::new(InMemory::new()), Duration::ZERO)).await.unwrap();
        Ok(Self(Engine::new(snapshot, None).await.unwrap()))
    }

    async fn batches(&self, sql: &str) -> anyhow::Result<Vec<RecordBatch>> {
        Ok(self.0.execute(Engine::parse(sql)?.remove(0)).await?.try_collect().await?)
    }
}

#[async_trait]
impl AsyncDB for Database {
    type Error = Failure;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Failure> {
        let options = FormatOptions::new().with_null("NULL");
        let mut rows = Vec::new();
        for batch in self.batches(sql).await.map_err(|error| Failure(describe(&error)))? {
            let columns: Vec<_> =
                batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
            rows.extend(
                (0..batch.num_rows()).map(|row| columns.iter().map(|column| column.value(row).to_string()).collect()),
            );
        }
        Ok(DBOutput::Rows { types: vec![], rows })
    }

    async fn shutdown(&mut self) {}
}

#[tokio::test]
async fn masks() {
    Runner::new(Database::empty).run_file_async("tests/sql/masks.slt").await.unwrap();
}

#[tokio::test]
async fn track() {
    Runner::new(Database::empty).run_file_async("tests/sql/track.slt").await.unwrap();
}

#[test]
fn the_function_reference_is_current() {
    assert_eq!(
        std::fs::read_to_string("docs/functions.md").unwrap(),
        framelake::functions::reference(),
        "run `make docs`"
    );
}
