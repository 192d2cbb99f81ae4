//! A SQL function's parameters and documentation, from which its type check and its reference entry both come.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Signature, Volatility};
use framelake_lake::cells::{boxes, calibration, circles, image, mask};
use itertools::Itertools;
use std::fmt;
use std::sync::LazyLock;

/// The signature of a deterministic function whose arguments `Description::coerce` checks.
pub static IMMUTABLE: LazyLock<Signature> = LazyLock::new(|| Signature::user_defined(Volatility::Immutable));

/// The type of a parameter, as users know it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Image,
    Mask,
    Boxes,
    Circles,
    Calibration,
    Text,
    Integer,
    Number,
    /// A parameter that may be left out, which must be the last.
    Optional(&'static Kind),
}

/// One function's name, parameters and documentation. `Display` gives its entry in the reference, as Markdown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Description {
    pub name: &'static str,
    /// Part of the hash of every stored column that calls the function. Raise it whenever the function's results
    /// change.
    pub revision: u32,
    pub parameters: &'static [(&'static str, Kind)],
    pub about: &'static str,
    pub example: &'static str,
}

impl Kind {
    /// The kind's name in error messages.
    fn noun(self) -> &'static str {
        match self {
            Self::Optional(kind) => kind.noun(),
            Self::Image => "an image",
            Self::Boxes => "boxes",
            Self::Circles => "circles",
            Self::Calibration => "a calibration",
            Self::Mask => "a mask",
            Self::Text => "text",
            Self::Integer => "a whole number",
            Self::Number => "a number",
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Optional(kind) => kind.data_type(),
            Self::Image => image::data_type(),
            Self::Boxes => boxes::data_type(),
            Self::Circles => circles::data_type(),
            Self::Calibration => calibration::data_type(),
            Self::Mask => mask::data_type(),
            Self::Text => DataType::Utf8,
            Self::Integer => DataType::Int64,
            Self::Number => DataType::Float64,
        }
    }

    /// Whether an argument of the `given` type can be cast to this kind.
    fn accepts(self, given: &DataType) -> bool {
        match (self, given, self.data_type()) {
            (Self::Optional(kind), ..) => kind.accepts(given),
            (Self::Boxes | Self::Circles, DataType::List(item), DataType::List(wanted)) => {
                have_same_fields(item.data_type(), wanted.data_type())
            }
            (Self::Image | Self::Mask | Self::Calibration, _, wanted) => have_same_fields(given, &wanted),
            (Self::Text, ..) => given.is_string(),
            (Self::Integer, ..) => given.is_integer(),
            (Self::Number, ..) => given.is_numeric(),
            _ => false,
        }
    }

    fn is_optional(self) -> bool {
        matches!(self, Self::Optional(_))
    }
}

/// Whether two structs have the same field names. A value that went through another program's file may have other types
/// inside.
fn have_same_fields(given: &DataType, wanted: &DataType) -> bool {
    let (DataType::Struct(given), DataType::Struct(wanted)) = (given, wanted) else { return false };
    given.iter().map(|field| field.name()).eq(wanted.iter().map(|field| field.name()))
}

impl Description {
    /// The function's syntax, such as `name(a, [b])`.
    fn call(&self) -> String {
        let parameter =
            |&(name, kind): &(&str, Kind)| if kind.is_optional() { format!("[{name}]") } else { name.into() };
        format!("{}({})", self.name, self.parameters.iter().map(parameter).join(", "))
    }

    /// The types to which the arguments are cast, or an error while the query is planned.
    pub fn coerce(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let counts = self.parameters.iter().filter(|(_, kind)| !kind.is_optional()).count()..=self.parameters.len();
        if !counts.contains(&given.len()) {
            return plan_err!("{} takes {} argument(s), but got {}", self.call(), counts.format(" or "), given.len());
        }
        let coerce = |(position, (&(_, kind), given)): (usize, (&(&str, Kind), &DataType))| {
            (given.is_null() || kind.accepts(given)).then(|| kind.data_type()).ok_or_else(|| {
                let cell =
                    [Kind::Image, Kind::Mask, Kind::Boxes, Kind::Circles].into_iter().find(|kind| kind.accepts(given));
                let given = cell.map_or_else(|| given.to_string(), |kind| kind.noun().into());
                plan_datafusion_err!("argument {position} of {} must be {}, but is {given}", self.call(), kind.noun())
            })
        };
        (1..).zip(self.parameters.iter().zip(given)).map(coerce).collect()
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "## `{}`\n\n{}\n\n```sql\n{}\n```", self.call(), self.about, self.example)
    }
}
