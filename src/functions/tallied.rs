//! What the aggregates share that keep a tally of their own kind, and send it between processes as JSON.

use super::description::{Description, IMMUTABLE};
use super::failure::to_datafusion;
use anyhow::Context;
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use framelake_lake::rows;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;

pub trait Tally: Debug + Default + Send + Sync + Serialize + DeserializeOwned + 'static {
    const DESCRIPTION: &'static Description;
    type Scores: Default + Serialize + DeserializeOwned;

    fn add_row(&mut self, arguments: &[ArrayRef], row: usize) -> anyhow::Result<()>;
    fn absorb(&mut self, other: Self);
    fn finish(&mut self) -> anyhow::Result<Self::Scores>;
    fn heap_bytes(&self) -> usize;

    fn udaf() -> AggregateUDF {
        Tallied::<Self>(PhantomData).into()
    }
}

#[derive(Debug)]
struct Tallied<T>(PhantomData<T>);

impl<T> PartialEq for Tallied<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Tallied<T> {}

impl<T> Hash for Tallied<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl<T: Tally> AggregateUDFImpl for Tallied<T> {
    fn name(&self) -> &str {
        T::DESCRIPTION.name
    }

    fn signature(&self) -> &Signature {
        &IMMUTABLE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        T::DESCRIPTION.coerce(given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Struct(rows::fields::<T::Scores>()))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return plan_err!("{} does not take DISTINCT", T::DESCRIPTION.name);
        }
        Ok(Box::new(Tallying { tally: T::default(), arguments: call.exprs.len() }))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[tally]", call.name), DataType::LargeBinary, true))])
    }
}

#[derive(Debug)]
struct Tallying<T> {
    tally: T,
    /// The keys of an ORDER BY come after so many arrays.
    arguments: usize,
}

impl<T: Tally> Accumulator for Tallying<T> {
    fn update_batch(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        (0..arrays[0].len())
            .try_for_each(|row| self.tally.add_row(&arrays[..self.arguments], row))
            .context(T::DESCRIPTION.name)
            .map_err(to_datafusion)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let tally = serde_json::to_vec(&self.tally).map_err(|error| to_datafusion(error.into()))?;
        Ok(vec![ScalarValue::LargeBinary(Some(tally))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for tally in states[0].as_binary::<i64>().iter().flatten() {
            self.tally.absorb(serde_json::from_slice(tally).map_err(|error| to_datafusion(error.into()))?);
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let scores = self.tally.finish().and_then(|scores| rows::to_structs(vec![Some(scores)]));
        ScalarValue::try_from_array(&scores.context(T::DESCRIPTION.name).map_err(to_datafusion)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.tally.heap_bytes()
    }
}
