//! Reports how complete each label column is, and whether it still matches the expression, models and inputs that it
//! was computed from.

use super::Engine;
use super::expression::Expression;
use super::plan::LabelPlan;
use crate::tables::slice;
use anyhow::Result;
use framelake_analysis::messages::describe;
use framelake_lake::Definition;
use framelake_lake::cells::type_name;
use itertools::Itertools;

/// One column's state, with counts of its frames.
pub struct ColumnStatus {
    pub name: String,
    pub type_name: String,
    /// The column's expression, or None for an imported column.
    pub expression: Option<String>,
    pub labelled: i64,
    /// How many of the labelled frames have NULL as their result.
    pub nulls: i64,
    pub failed: i64,
    /// Why labelling again would change values that are there.
    pub outdated: Option<String>,
}

impl Engine {
    pub async fn columns(&self) -> Result<Vec<ColumnStatus>> {
        let mut columns = Vec::new();
        for (name, column) in &self.snapshot.manifest.columns {
            let sidecars = self.snapshot.sidecars(name).await?.values();
            columns.push(ColumnStatus {
                name: name.clone(),
                type_name: type_name(&column.data_type()?),
                expression: column.definition.as_ref().map(|definition| definition.expression.clone()),
                labelled: sidecars.clone().map(|sidecar| sidecar.labelled).sum(),
                nulls: sidecars.clone().filter_map(|sidecar| sidecar.nulls).sum(),
                failed: sidecars.map(|sidecar| sidecar.failed).sum(),
                outdated: match &column.definition {
                    Some(definition) => self.outdated_reason(name, definition, |_| true).await?,
                    None => None,
                },
            });
        }
        // What is made from an outdated column is outdated too, however long the chain.
        while let Some((i, input)) = self.first_with_outdated_input(&columns) {
            columns[i].outdated = Some(format!("its input '{input}' is outdated"));
        }
        Ok(columns)
    }

    /// A warning for a reader of the column, if labelling it or an input again would change it in the `wanted` videos.
    pub async fn outdated_warning(&self, name: &str, wanted: impl Fn(&str) -> bool) -> Result<Option<String>> {
        for (own, column) in self.snapshot.manifest.lineage(name).into_iter().sorted_by_key(|(own, _)| *own != name) {
            if let Some(definition) = &column.definition
                && let Some(reason) = self.outdated_reason(own, definition, &wanted).await?
            {
                let reason = if own == name { reason } else { format!("its input '{own}' is outdated") };
                return Ok(Some(format!("the column '{name}' is outdated until you label it again: {reason}")));
            }
        }
        Ok(None)
    }

    /// The position of a column that is not yet known to be outdated but has an outdated input, and that input's name.
    fn first_with_outdated_input(&self, columns: &[ColumnStatus]) -> Option<(usize, String)> {
        self.snapshot.manifest.columns.values().enumerate().filter(|&(i, _)| columns[i].outdated.is_none()).find_map(
            |(i, column)| {
                let inputs = &column.definition.as_ref()?.inputs;
                Some((
                    i,
                    columns.iter().find(|other| other.outdated.is_some() && inputs.contains(&other.name))?.name.clone(),
                ))
            },
        )
    }

    /// Why the column no longer matches its `stored` definition in the `wanted` videos. Whether its inputs are
    /// themselves outdated is not considered.
    async fn outdated_reason(
        &self,
        name: &str,
        stored: &Definition,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<String>> {
        let current = &self.inference.models.by_name;
        if let Some((model, _)) =
            stored.models.iter().find(|&(model, hash)| current.get(model).is_none_or(|model| model.hash != *hash))
        {
            return Ok(Some(format!("the model '{model}' has changed")));
        }
        let expression =
            match Expression::compile(&stored.expression, &*slice::schema(&self.snapshot.manifest)?, &self.inference) {
                Ok(expression) if expression.definition == *stored => expression,
                Ok(_) => return Ok(Some("a function, or the type of an input, has changed".into())),
                Err(error) => return Ok(Some(format!("its expression no longer applies: {}", describe(&error)))),
            };
        let frames = LabelPlan::new(&self.snapshot, name, &expression, wanted).await?.frames_outdated;
        Ok((frames > 0).then(|| format!("the inputs of {frames} frames have changed")))
    }
}
