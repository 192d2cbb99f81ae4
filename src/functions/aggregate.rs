//! What all aggregates share. Each gathers a few numbers from every row, and works on them at the end.

use super::description::{Description, IMMUTABLE};
use super::failure::to_datafusion;
use anyhow::{Context, Result, ensure};
use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// Gets at least one row of finite numbers and, apart, the setting. It gives one value or None.
type Call = fn(&[&[f64]], f64) -> Result<Option<ArrayRef>>;

/// Gets the arguments and a row in which none is NULL. It gives as many numbers for every row, and the setting last.
type Gather = fn(&[ArrayRef], usize) -> Result<Vec<f64>>;

/// The last parameter is a setting, which must be the same in every row.
#[derive(Debug, Clone, Copy)]
pub struct Aggregate {
    pub description: Description,
    pub returns: fn() -> DataType,
    pub gather: Gather,
    /// How many numbers that is.
    pub width: usize,
    pub call: Call,
}

/// For an aggregate whose arguments are all numbers.
pub fn arguments(arrays: &[ArrayRef], row: usize) -> Result<Vec<f64>> {
    Ok(arrays.iter().map(|array| array.as_primitive::<Float64Type>().value(row)).collect())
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

    fn coerce_types(&self, given: &[DataType]) -> datafusion::error::Result<Vec<DataType>> {
        self.description.coerce(given)
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok((self.returns)())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, call: AccumulatorArgs) -> datafusion::error::Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return plan_err!("{} does not take DISTINCT", self.description.name);
        }
        Ok(Box::new(Gathered { function: *self, arguments: call.exprs.len(), numbers: vec![] }))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> datafusion::error::Result<Vec<FieldRef>> {
        let list = DataType::new_list(DataType::Float64, true);
        Ok(vec![Arc::new(Field::new(format!("{}[numbers]", call.name), list, true))])
    }
}

#[derive(Debug)]
struct Gathered {
    function: Aggregate,
    arguments: usize,
    /// The rows without a NULL, one after another.
    numbers: Vec<f64>,
}

impl Gathered {
    fn result(&self) -> Result<Option<ArrayRef>> {
        let (parameters, Some(&setting)) = (self.function.description.parameters, self.numbers.last()) else {
            return Ok(None);
        };
        ensure!(self.numbers.iter().all(|number| number.is_finite()), "an argument is NaN or infinite");
        let (rows, last) = (self.numbers.chunks(self.function.width), self.function.width - 1);
        let name = parameters[parameters.len() - 1].0;
        ensure!(rows.clone().all(|row| row[last] == setting), "{name} must be the same in every row");
        (self.function.call)(&rows.map(|row| &row[..last]).collect::<Vec<_>>(), setting)
    }
}

impl Accumulator for Gathered {
    fn update_batch(&mut self, arrays: &[ArrayRef]) -> datafusion::error::Result<()> {
        // The keys of an ORDER BY come after the arguments.
        let arrays = &arrays[..self.arguments];
        for row in (0..arrays[0].len()).filter(|&row| arrays.iter().all(|array| array.is_valid(row))) {
            let numbers = (self.function.gather)(arrays, row).context(self.function.description.name);
            self.numbers.extend(numbers.map_err(to_datafusion)?);
        }
        Ok(())
    }

    fn state(&mut self) -> datafusion::error::Result<Vec<ScalarValue>> {
        let list = ListArray::from_iter_primitive::<Float64Type, _, _>([Some(self.numbers.iter().copied().map(Some))]);
        Ok(vec![ScalarValue::List(Arc::new(list))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> datafusion::error::Result<()> {
        for numbers in states[0].as_list::<i32>().iter().flatten() {
            self.numbers.extend(numbers.as_primitive::<Float64Type>().values());
        }
        Ok(())
    }

    fn evaluate(&mut self) -> datafusion::error::Result<ScalarValue> {
        match self.result().context(self.function.description.name).map_err(to_datafusion)? {
            Some(value) => ScalarValue::try_from_array(&value, 0),
            None => ScalarValue::try_from((self.function.returns)()),
        }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.numbers.capacity() * size_of::<f64>()
    }
}
