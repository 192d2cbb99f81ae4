//! Builds ONNX nodes. Values are passed by name: each method adds nodes, and returns the name of their result.

use super::proto::{Attribute, Dim, Dims, Node, Tensor, TensorType, Type, Value, element};
use bytemuck::Pod;
use bytes::Bytes;
use prost::Message;
use std::ops::Range;

/// A list of nodes under construction, in topological order.
pub struct Builder {
    pub nodes: Vec<Node>,
    /// A part of every new name, which keeps one rewrite's names apart from another's.
    purpose: &'static str,
    /// The number of names made so far.
    names: usize,
}

/// A Rust type that a constant tensor can hold, with its ONNX element type.
pub trait Element: Pod {
    const CODE: i32;
}

impl Element for f32 {
    const CODE: i32 = element::FLOAT;
}
impl Element for u8 {
    const CODE: i32 = element::UINT8;
}
impl Element for i8 {
    const CODE: i32 = element::INT8;
}
impl Element for i32 {
    const CODE: i32 = element::INT32;
}
impl Element for i64 {
    const CODE: i32 = element::INT64;
}

impl Builder {
    pub fn new(purpose: &'static str) -> Self {
        Self { nodes: Vec::new(), purpose, names: 0 }
    }

    /// Adds a node with one output, which gets a new name.
    pub fn add(&mut self, node: Node) -> String {
        self.names += 1;
        let name = format!("framelake_{}_{}", self.purpose, self.names);
        self.nodes.push(Node { outputs: vec![name.clone()], name: name.clone(), ..node });
        name
    }

    /// Renames the last node's output, which nothing has read yet.
    pub fn rename_last_output(&mut self, name: &str) {
        self.nodes.last_mut().expect("a node was added").outputs = vec![name.into()];
    }

    pub fn op_with_attributes(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Bytes>) -> String {
        let inputs = inputs.iter().map(|&name| name.into()).collect();
        self.add(Node { operator: operator.into(), inputs, attributes, ..Node::default() })
    }

    /// Adds a node with no attributes.
    pub fn op(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.op_with_attributes(operator, inputs, vec![])
    }

    /// Adds a binary operator whose second input is a constant scalar.
    pub fn op_with_scalar(&mut self, operator: &str, value: &str, number: impl Element) -> String {
        let number = self.scalar(number);
        self.op(operator, &[value, &number])
    }

    pub fn cast(&mut self, value: &str, element: i32) -> String {
        self.op_with_attributes("Cast", &[value], vec![integer("to", element.into())])
    }

    /// Adds a `Reshape`, in which a dimension of -1 is inferred.
    pub fn reshape(&mut self, value: &str, dims: &[i64]) -> String {
        let dims = self.constant(dims, &[dims.len()]);
        self.op("Reshape", &[value, &dims])
    }

    /// Adds a `Reshape` to dimensions that are all known.
    pub fn reshape_to(&mut self, value: &str, dims: &[usize]) -> String {
        self.reshape(value, &signed(dims))
    }

    pub fn transpose(&mut self, value: &str, order: &[i64]) -> String {
        self.op_with_attributes("Transpose", &[value], vec![integers("perm", order)])
    }

    pub fn concat(&mut self, values: &[String], axis: i64) -> String {
        if let [only] = values {
            return only.clone();
        }
        self.op_with_attributes(
            "Concat",
            &values.iter().map(String::as_str).collect::<Vec<_>>(),
            vec![integer("axis", axis)],
        )
    }

    /// Selects these positions along an axis, in their order.
    pub fn gather(&mut self, value: &str, axis: i64, positions: impl Iterator<Item = usize>) -> String {
        let positions: Vec<i32> = positions.map(|position| position as i32).collect();
        let positions = self.constant(&positions, &[positions.len()]);
        self.op_with_attributes("Gather", &[value, &positions], vec![integer("axis", axis)])
    }

    pub fn slice(&mut self, value: &str, axis: usize, range: Range<usize>) -> String {
        let [start, end, axis] = [range.start, range.end, axis].map(|number| self.constant(&[number as i64], &[1]));
        self.op("Slice", &[value, &start, &end, &axis])
    }

    pub fn scalar(&mut self, number: impl Element) -> String {
        self.constant(&[number], &[])
    }

    pub fn constant<T: Element>(&mut self, values: &[T], dims: &[usize]) -> String {
        let raw_data = Bytes::copy_from_slice(bytemuck::cast_slice(values));
        let tensor = Some(Tensor { dims: signed(dims), element: T::CODE, raw_data, ..Tensor::default() });
        let value = Attribute { name: "value".into(), tensor, kind: Attribute::TENSOR, ..Attribute::default() };
        self.op_with_attributes("Constant", &[], vec![value.encode_to_vec().into()])
    }
}

fn signed(dims: &[usize]) -> Vec<i64> {
    dims.iter().map(|&size| size as i64).collect()
}

/// An encoded attribute with one integer.
pub fn integer(name: &str, value: i64) -> Bytes {
    let kind = Attribute::INTEGER;
    Attribute { name: name.into(), integer: Some(value), kind, ..Attribute::default() }.encode_to_vec().into()
}

/// An encoded attribute with a list of integers.
pub fn integers(name: &str, values: &[i64]) -> Bytes {
    let kind = Attribute::INTEGERS;
    Attribute { name: name.into(), integers: values.into(), kind, ..Attribute::default() }.encode_to_vec().into()
}

/// The encoded declaration of a graph's input.
pub fn input(name: &str, element: i32, dims: &[usize]) -> Bytes {
    let shape = Dims { dims: signed(dims).into_iter().map(|size| Dim { size: Some(size) }).collect() };
    Value { name: name.into(), kind: Some(Type { tensor: TensorType { element, shape } }) }.encode_to_vec().into()
}

/// The encoded declaration of a graph's output, whose type and shape ONNX Runtime infers.
pub fn output(name: &str) -> Bytes {
    Value { name: name.into(), kind: None }.encode_to_vec().into()
}
