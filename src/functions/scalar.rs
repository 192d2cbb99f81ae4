//! The one adapter between our scalar SQL functions and DataFusion.

use super::description::{Description, IMMUTABLE};
use super::failure::to_datafusion;
use anyhow::{Context, Result};
use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};
use framelake_analysis::mask::Mask;
use framelake_lake::cells::mask;
use std::hash::{Hash, Hasher};

/// A scalar SQL function.
#[derive(Debug, Clone, Copy)]
pub struct Scalar {
    pub description: Description,
    pub returns: fn() -> DataType,
    /// Computes the result from arrays of one length, which have the parameters' types.
    pub call: fn(&[ArrayRef]) -> Result<ArrayRef>,
}

impl Scalar {
    pub fn udf(self) -> ScalarUDF {
        self.into()
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.description == other.description
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.description.hash(state);
    }
}

impl ScalarUDFImpl for Scalar {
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

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let arrays = call.args.iter().map(|value| value.to_array(call.number_rows)).collect::<Result<Vec<_>, _>>()?;
        (self.call)(&arrays).context(self.description.name).map(ColumnarValue::Array).map_err(to_datafusion)
    }
}

/// Applies `function` to the masks in each row of the first `N` arrays, and to the row's index. A row with any NULL
/// argument gives None.
pub fn map_masks<const N: usize, T>(
    arrays: &[ArrayRef],
    function: impl Fn([Mask; N], usize) -> Result<T>,
) -> Result<Vec<Option<T>>> {
    let row = |row: usize| {
        let masks: Option<Vec<Mask>> = arrays[..N].iter().map(|array| mask::get(array, row)).collect::<Result<_>>()?;
        let masks = masks.filter(|_| arrays.iter().all(|array| array.is_valid(row)));
        masks.map(|masks| function(masks.try_into().expect("there is one for each array"), row)).transpose()
    };
    (0..arrays[0].len()).map(row).collect()
}
