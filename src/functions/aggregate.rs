//! The one adapter between our aggregate functions and DataFusion. A function supplies only its running state.

use super::description::{Description, IMMUTABLE};
use super::failure::to_datafusion;
use anyhow::Context;
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature};
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// An aggregate SQL function.
#[derive(Debug, Clone, Copy)]
pub struct Aggregate {
    pub description: Description,
    pub returns: fn() -> DataType,
    /// Makes the state of a group that has no rows yet.
    pub new_state: fn() -> Box<dyn AggregateState>,
}

/// What an aggregate has gathered from one group's rows so far.
pub trait AggregateState: Debug + Send + Sync {
    /// Takes in one row, in which any argument may be NULL.
    fn add_row(&mut self, arguments: &[ArrayRef], row: usize) -> anyhow::Result<()>;

    /// The form in which the state goes to another partition or process.
    fn to_bytes(&self) -> anyhow::Result<Vec<u8>>;

    /// Takes in what `to_bytes` gave for another state of the same function.
    fn merge_bytes(&mut self, bytes: &[u8]) -> anyhow::Result<()>;

    /// The result as an array of one value, or None for NULL.
    fn finish(&mut self, function: &Description) -> anyhow::Result<Option<ArrayRef>>;

    /// The memory that the state has allocated, for DataFusion's memory pool.
    fn heap_bytes(&self) -> usize;
}

impl PartialEq for Aggregate {
    fn eq(&self, other: &Self) -> bool {
        self.description == other.description
    }
}

impl Eq for Aggregate {}

impl Hash for Aggregate {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.description.hash(state);
    }
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        self.description.name
    }

    fn signature(&self) -> &Signature {
        &IMMUTABLE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.description.coerce(given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok((self.returns)())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return plan_err!("{} does not take DISTINCT", self.description.name);
        }
        Ok(Box::new(GroupAccumulator { function: *self, arguments: call.exprs.len(), state: (self.new_state)() }))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[state]", call.name), DataType::LargeBinary, true))])
    }
}

/// One group's state, in the form that DataFusion drives.
#[derive(Debug)]
struct GroupAccumulator {
    function: Aggregate,
    /// The number of arguments. DataFusion passes the keys of an ORDER BY after them.
    arguments: usize,
    state: Box<dyn AggregateState>,
}

impl GroupAccumulator {
    /// Puts the function's name before an error.
    fn named<T>(&self, outcome: anyhow::Result<T>) -> Result<T> {
        outcome.context(self.function.description.name).map_err(to_datafusion)
    }
}

impl Accumulator for GroupAccumulator {
    fn update_batch(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let arguments = &arrays[..self.arguments];
        let added = (0..arguments[0].len()).try_for_each(|row| self.state.add_row(arguments, row));
        self.named(added)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let bytes = self.named(self.state.to_bytes())?;
        Ok(vec![ScalarValue::LargeBinary(Some(bytes))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let merged = states[0].as_binary::<i64>().iter().flatten().try_for_each(|bytes| self.state.merge_bytes(bytes));
        self.named(merged)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let result = self.state.finish(&self.function.description);
        match self.named(result)? {
            Some(value) => ScalarValue::try_from_array(&value, 0),
            None => ScalarValue::try_from((self.function.returns)()),
        }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.state) + self.state.heap_bytes()
    }
}
