//! Writes new nodes, and names their results.

use super::proto::{Attribute, Dim, Dims, Node, Tensor, TensorType, Type, Value, element};
use bytemuck::Pod;
use bytes::Bytes;
use prost::Message;

pub struct Builder {
    pub nodes: Vec<Node>,
    /// Keeps the names of one change apart from another's.
    purpose: &'static str,
    names: usize,
}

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

    /// Adds a node of one output, and gives that a new name.
    pub fn add(&mut self, node: Node) -> String {
        self.names += 1;
        let name = format!("framelake_{}_{}", self.purpose, self.names);
        self.nodes.push(Node { outputs: vec![name.clone()], name: name.clone(), ..node });
        name
    }

    /// Renames the last node's output, which nothing has read yet.
    pub fn call_it(&mut self, name: &str) {
        self.nodes.last_mut().expect("a node was added").outputs = vec![name.into()];
    }

    pub fn with(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Bytes>) -> String {
        let inputs = inputs.iter().map(|&name| name.into()).collect();
        self.add(Node { operator: operator.into(), inputs, attributes, ..Node::default() })
    }

    pub fn op(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.with(operator, inputs, vec![])
    }

    /// An operator of a value and a number.
    pub fn by(&mut self, operator: &str, value: &str, number: impl Element) -> String {
        let number = self.number(number);
        self.op(operator, &[value, &number])
    }

    pub fn cast(&mut self, value: &str, element: i32) -> String {
        self.with("Cast", &[value], vec![integer("to", element.into())])
    }

    pub fn reshape(&mut self, value: &str, dims: &[i64]) -> String {
        let dims = self.constant(dims, vec![dims.len() as i64]);
        self.op("Reshape", &[value, &dims])
    }

    pub fn number(&mut self, number: impl Element) -> String {
        self.constant(&[number], vec![])
    }

    fn constant<T: Element>(&mut self, values: &[T], dims: Vec<i64>) -> String {
        let raw_data = Bytes::copy_from_slice(bytemuck::cast_slice(values));
        let tensor = Some(Tensor { dims, element: T::CODE, raw_data, ..Tensor::default() });
        let value = Attribute { name: "value".into(), tensor, kind: Attribute::TENSOR, ..Attribute::default() };
        self.with("Constant", &[], vec![value.encode_to_vec().into()])
    }
}

pub fn integer(name: &str, value: i64) -> Bytes {
    let kind = Attribute::INTEGER;
    Attribute { name: name.into(), integer: Some(value), kind, ..Attribute::default() }.encode_to_vec().into()
}

/// An input or an output of a graph.
pub fn value(name: &str, element: i32, dims: &[Option<usize>]) -> Bytes {
    let shape = Dims { dims: dims.iter().map(|size| Dim { size: size.map(|size| size as i64) }).collect() };
    Value { name: name.into(), kind: Type { tensor: TensorType { element, shape } } }.encode_to_vec().into()
}
