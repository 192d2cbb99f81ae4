//! The state of an aggregate that keeps a few numbers from every row, and works on all of them at the end.
//!
//! The last parameter of such a function is a setting, such as a quantile's share, which must be the same in every row.

use super::aggregate::AggregateState;
use super::description::Description;
use anyhow::{Result, ensure};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Float64Type;

/// Gives the numbers to keep for a row in which no argument is NULL, with the setting last.
type Extract = fn(&[ArrayRef], usize) -> Result<Vec<f64>>;

/// Gives the result from at least one row of finite numbers, and the setting. None stands for NULL.
type Reduce = fn(&[&[f64]], f64) -> Result<Option<ArrayRef>>;

/// The numbers kept from one group's rows, and the two functions that make and use them.
#[derive(Debug)]
struct Samples {
    /// How many numbers `extract` gives for each row.
    width: usize,
    extract: Extract,
    reduce: Reduce,
    /// The numbers of all rows, one row after another.
    numbers: Vec<f64>,
}

/// An empty state that keeps `width` numbers from each row.
pub fn state(width: usize, extract: Extract, reduce: Reduce) -> Box<dyn AggregateState> {
    Box::new(Samples { width, extract, reduce, numbers: vec![] })
}

/// The `Extract` of a function whose arguments are all numbers: it keeps them as they are.
pub fn arguments(arrays: &[ArrayRef], row: usize) -> Result<Vec<f64>> {
    Ok(arrays.iter().map(|array| array.as_primitive::<Float64Type>().value(row)).collect())
}

impl AggregateState for Samples {
    fn add_row(&mut self, arguments: &[ArrayRef], row: usize) -> Result<()> {
        if arguments.iter().all(|array| array.is_valid(row)) {
            self.numbers.extend((self.extract)(arguments, row)?);
        }
        Ok(())
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.numbers.iter().flat_map(|number| number.to_le_bytes()).collect())
    }

    fn merge_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        let (words, _) = bytes.as_chunks();
        self.numbers.extend(words.iter().copied().map(f64::from_le_bytes));
        Ok(())
    }

    fn finish(&mut self, function: &Description) -> Result<Option<ArrayRef>> {
        let Some(&setting) = self.numbers.last() else { return Ok(None) };
        ensure!(self.numbers.iter().all(|number| number.is_finite()), "an argument is NaN or infinite");
        let rows = self.numbers.chunks(self.width);
        let last = self.width - 1;
        let (name, _) = function.parameters[function.parameters.len() - 1];
        ensure!(rows.clone().all(|row| row[last] == setting), "{name} must be the same in every row");
        (self.reduce)(&rows.map(|row| &row[..last]).collect::<Vec<_>>(), setting)
    }

    fn heap_bytes(&self) -> usize {
        self.numbers.capacity() * size_of::<f64>()
    }
}
