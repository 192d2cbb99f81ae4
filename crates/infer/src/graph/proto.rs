//! The protobuf messages of an ONNX file, with their field numbers from `onnx.proto`.
//!
//! A model, a graph and a node have every field that a runtime reads, so they can be changed and written again. Their
//! tensors, attributes, values and functions stay encoded as `Bytes`, and are decoded only to be read. prost drops
//! unknown fields, so fully generated types would lose whatever a newer ONNX adds to those messages.

use bytemuck::Pod;
use bytes::Bytes;
use prost::Message;

/// `ModelProto`: a whole ONNX file.
#[derive(Clone, Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub operator_sets: Vec<OperatorSet>,
    #[prost(message, repeated, tag = "14")]
    pub properties: Vec<Entry>,
    #[prost(bytes = "bytes", repeated, tag = "25")]
    pub functions: Vec<Bytes>,
}

/// `OperatorSetIdProto`: the opset version of one domain.
#[derive(Clone, Message)]
pub struct OperatorSet {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

/// `GraphProto`: the nodes in topological order, with the weights, the inputs and the outputs.
#[derive(Clone, Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    /// The weights, each an encoded [`Tensor`].
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub initializers: Vec<Bytes>,
    /// Each input is an encoded [`Value`], as is each output and each entry of `value_info`.
    #[prost(bytes = "bytes", repeated, tag = "11")]
    pub inputs: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "12")]
    pub outputs: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "13")]
    pub value_info: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "15")]
    pub sparse_initializers: Vec<Bytes>,
}

/// `NodeProto`: one operator, with the names of the values that it reads and writes.
#[derive(Clone, Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub operator: String,
    /// Each attribute is an encoded [`Attribute`].
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub attributes: Vec<Bytes>,
    #[prost(string, tag = "7")]
    pub domain: String,
    #[prost(string, tag = "8")]
    pub overload: String,
}

/// The fields of `AttributeProto` that framelake uses. `kind` says which of them is set.
#[derive(Clone, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int64, optional, tag = "3")]
    pub integer: Option<i64>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub text: Option<Bytes>,
    #[prost(message, optional, tag = "5")]
    pub tensor: Option<Tensor>,
    #[prost(message, optional, tag = "6")]
    pub graph: Option<Graph>,
    #[prost(int64, repeated, tag = "8")]
    pub integers: Vec<i64>,
    #[prost(int32, tag = "20")]
    pub kind: i32,
}

impl Attribute {
    pub const INTEGER: i32 = 2;
    pub const TENSOR: i32 = 4;
    pub const INTEGERS: i32 = 7;
}

/// The fields of `TensorProto` that framelake uses.
#[derive(Clone, Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub element: i32,
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "bytes", tag = "9")]
    pub raw_data: Bytes,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<Entry>,
}

/// `StringStringEntryProto`: a property of a model, or the location, offset or length of a tensor's external data.
#[derive(Clone, Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

/// `ValueInfoProto`: the name and the type of an input, an output or an intermediate value.
#[derive(Clone, Message)]
pub struct Value {
    #[prost(string, tag = "1")]
    pub name: String,
    /// If the type is absent, ONNX Runtime infers it.
    #[prost(message, optional, tag = "2")]
    pub kind: Option<Type>,
}

/// `TypeProto`, for tensors only.
#[derive(Clone, Message)]
pub struct Type {
    #[prost(message, required, tag = "1")]
    pub tensor: TensorType,
}

/// `TypeProto.Tensor`: an element type and a shape.
#[derive(Clone, Message)]
pub struct TensorType {
    #[prost(int32, tag = "1")]
    pub element: i32,
    #[prost(message, required, tag = "2")]
    pub shape: Dims,
}

/// `TensorShapeProto`.
#[derive(Clone, Message)]
pub struct Dims {
    #[prost(message, repeated, tag = "1")]
    pub dims: Vec<Dim>,
}

/// `TensorShapeProto.Dimension`. A dimension with no size is dynamic.
#[derive(Clone, Message)]
pub struct Dim {
    #[prost(int64, optional, tag = "1")]
    pub size: Option<i64>,
}

/// The values of `TensorProto.DataType`.
pub mod element {
    pub const FLOAT: i32 = 1;
    pub const UINT8: i32 = 2;
    pub const INT8: i32 = 3;
    pub const UINT16: i32 = 4;
    pub const INT32: i32 = 6;
    pub const INT64: i32 = 7;
    pub const FLOAT16: i32 = 10;
}

impl Node {
    pub fn attribute(&self, name: &str) -> Option<Attribute> {
        parsed::<Attribute>(&self.attributes).find(|attribute| attribute.name == name)
    }

    /// The integer attribute of this name, if the node has it.
    pub fn integer(&self, name: &str) -> Option<i64> {
        self.attribute(name).map(|attribute| attribute.integer.unwrap_or(0))
    }

    /// The list-of-integers attribute of this name, if the node has it.
    pub fn integers(&self, name: &str) -> Option<Vec<i64>> {
        self.attribute(name).map(|attribute| attribute.integers)
    }

    /// The string attribute of this name, if the node has it.
    pub fn text(&self, name: &str) -> Option<String> {
        String::from_utf8(self.attribute(name)?.text?.into()).ok()
    }

    /// The name of the input at `position`, unless it is omitted: absent, or with the empty name.
    pub fn input(&self, position: usize) -> Option<&str> {
        self.inputs.get(position).map(String::as_str).filter(|name| !name.is_empty())
    }
}

impl Tensor {
    pub fn floats(&self) -> Option<Vec<f32>> {
        self.values(element::FLOAT, &self.float_data)
    }

    pub fn integers(&self) -> Option<Vec<i64>> {
        self.values(element::INT64, &self.int64_data)
    }

    /// The tensor's values, if they have this type and are all present. A file has them either in the field for their
    /// type, or as raw bytes.
    fn values<T: Pod>(&self, element: i32, typed: &[T]) -> Option<Vec<T>> {
        let values = if typed.is_empty() { bytemuck::pod_collect_to_vec(&self.raw_data) } else { typed.to_vec() };
        (self.element == element && values.len() as i64 == self.dims.iter().product::<i64>()).then_some(values)
    }
}

impl Value {
    /// The element type, as one of the constants in [`element`].
    pub fn element(&self) -> Option<i32> {
        self.kind.as_ref().map(|kind| kind.tensor.element)
    }
}

/// Decodes `messages`, and skips those that are malformed. ONNX Runtime refuses a file that has any.
pub fn parsed<T: Message + Default>(messages: &[Bytes]) -> impl Iterator<Item = T> + '_ {
    messages.iter().filter_map(|bytes| T::decode(bytes.clone()).ok())
}
