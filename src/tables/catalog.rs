//! The SQL catalog of one lake version: the stored tables, the views over a column, and the user's own tables. A
//! built-in table is made only when a query names it.

use super::LakeTable;
use super::provider::STORED_TABLES;
use super::views::{REVIEWED_FRAMES, VIEWS, View};
use crate::functions::failure::to_datafusion;
use anyhow::{Context, Result};
use async_trait::async_trait;
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::{DataFusionError, plan_err};
use datafusion::prelude::SessionContext;
use framelake_lake::Snapshot;
use std::sync::Arc;

/// Makes the tables of `snapshot` the default schema of `context`, and each view a table function.
pub fn register_all(context: &SessionContext, snapshot: &Arc<Snapshot>) -> Result<()> {
    let tables = LakeSchema { snapshot: snapshot.clone(), user_tables: MemorySchemaProvider::new() };
    context
        .catalog("datafusion")
        .context("the session has no catalogue")?
        .register_schema("public", Arc::new(tables))?;
    for definition in VIEWS.iter().chain([&REVIEWED_FRAMES]) {
        context.register_udtf(definition.name, Arc::new(View { definition, snapshot: snapshot.clone() }));
    }
    Ok(())
}

/// The schema `public`, which resolves table names.
#[derive(Debug)]
struct LakeSchema {
    snapshot: Arc<Snapshot>,
    /// The tables and views that the user creates in this session.
    user_tables: MemorySchemaProvider,
}

impl LakeSchema {
    /// The stored table of this name, or the view of this name over its default column.
    async fn built_in(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if let Some((_, kind)) = STORED_TABLES.into_iter().find(|table| table.0 == name) {
            self.snapshot.check_exists()?;
            return Ok(Some(Arc::new(LakeTable::new(kind, self.snapshot.clone())?)));
        }
        let Some(definition) = VIEWS.iter().find(|view| view.name == name) else { return Ok(None) };
        let column = definition.default_column(&self.snapshot);
        // The planner also asks for the table `regions` when a query has `regions('truth')`, so this must not fail.
        if definition.check(&self.snapshot, &column).is_err() {
            return Ok(None);
        }
        View { definition, snapshot: self.snapshot.clone() }.over(&column, None).await.map(Some)
    }
}

/// If a query was not planned because a view's column is missing, says that instead of "not found".
pub fn explain_absence(snapshot: &Snapshot, error: DataFusionError) -> anyhow::Error {
    let text = error.to_string();
    let view = VIEWS.iter().find(|view| text.contains(&format!("table 'datafusion.public.{}' not found", view.name)));
    view.and_then(|view| view.check(snapshot, &view.default_column(snapshot)).err()).unwrap_or(error.into())
}

/// Whether `name` is a stored table or a view, and so cannot name a table of the user's.
pub fn is_built_in(name: &str) -> bool {
    STORED_TABLES.iter().any(|table| table.0 == name) || VIEWS.iter().any(|view| view.name == name)
}

#[async_trait]
impl SchemaProvider for LakeSchema {
    fn table_names(&self) -> Vec<String> {
        let views =
            VIEWS.iter().filter(|view| view.check(&self.snapshot, &view.default_column(&self.snapshot)).is_ok());
        let stored = STORED_TABLES.into_iter().map(|table| table.0).filter(|_| self.snapshot.check_exists().is_ok());
        stored.chain(views.map(|view| view.name)).map(String::from).chain(self.user_tables.table_names()).collect()
    }

    async fn table(&self, name: &str) -> datafusion::error::Result<Option<Arc<dyn TableProvider>>> {
        match self.built_in(name).await {
            Ok(None) => self.user_tables.table(name).await,
            found => found.map_err(to_datafusion),
        }
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> datafusion::error::Result<Option<Arc<dyn TableProvider>>> {
        if is_built_in(&name) {
            return plan_err!("'{name}' is a built-in table: choose another name");
        }
        self.user_tables.register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> datafusion::error::Result<Option<Arc<dyn TableProvider>>> {
        self.user_tables.deregister_table(name)
    }

    fn table_exist(&self, name: &str) -> bool {
        is_built_in(name) || self.user_tables.table_exist(name)
    }
}
