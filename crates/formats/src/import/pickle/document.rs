//! What a pickle holds, and the way to walk it.

use std::ops::Range;

use indexmap::IndexSet;

use super::error::{Error, MAX_DEPTH};

/// Stands for one text of a [`Document`]. Equal texts have the same id.
pub type TextId = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    None,
    Bool(bool),
    Integer(i64),
    /// An integer of over 64 bits also becomes this.
    Float(f64),
    /// A string, or bytes. What is not UTF-8 becomes U+FFFD.
    Text(TextId),
    /// A dict or a list that the document keeps. Tuples and sets count as lists.
    Container(u32),
    /// The token that a [`Fold`](super::Fold) gave for a dict or a list.
    Folded(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    List,
    /// Its items are a key, that key's value, the next key, and so on.
    Dict,
}

#[derive(Debug)]
struct Container {
    shape: Shape,
    /// It is 1 if there is no other container inside it.
    depth: u8,
    items: Items,
}

/// Most containers are small, and allocating each by itself would take as long as reading it.
#[derive(Debug)]
enum Items {
    /// They are a stretch of [`Document::pool`].
    Pooled(Range<u32>),
    Own(Box<[Value]>),
}

#[derive(Debug, Default)]
pub struct Document {
    pub(super) root: Value,
    /// The file chooses these keys, so they get the hash that resists collisions.
    texts: IndexSet<Box<str>>,
    containers: Vec<Container>,
    pool: Vec<Value>,
    item_count: usize,
    held_bytes: usize,
}

impl Document {
    pub fn root(&self) -> Node<'_> {
        self.node(self.root)
    }

    /// `value` must come from this document.
    pub fn node(&self, value: Value) -> Node<'_> {
        Node {
            document: self,
            value,
        }
    }

    pub fn text(&self, id: TextId) -> &str {
        &self.texts[id as usize]
    }

    /// How many items its dicts and lists have in all.
    ///
    /// A pickle can put one list in many places, so a small file can take for ever to walk with
    /// nested loops. A walk that visits more items than this is going over the same ones again.
    pub fn item_count(&self) -> usize {
        self.item_count
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    pub(super) fn intern(&mut self, text: &str) -> TextId {
        /// What the set and the allocator add to a text.
        const OVERHEAD_BYTES: usize = 80;
        if let Some(index) = self.texts.get_index_of(text) {
            return index as TextId;
        }
        self.held_bytes += text.len() + OVERHEAD_BYTES;
        let (index, _) = self.texts.insert_full(text.into());
        index as TextId
    }

    /// Adds a container with a copy of these items.
    pub(super) fn add(&mut self, shape: Shape, items: &[Value]) -> Result<Value, Error> {
        let depth = self.account_for(items)?;
        // The limit on memory keeps the pool's length far below that of a `u32`.
        let start = self.pool.len() as u32;
        self.pool.extend_from_slice(items);
        let items = Items::Pooled(start..self.pool.len() as u32);
        Ok(self.push(Container {
            shape,
            depth,
            items,
        }))
    }

    /// Adds a container that is too large to be copied.
    pub(super) fn add_large(&mut self, shape: Shape, items: Vec<Value>) -> Result<Value, Error> {
        let depth = self.account_for(&items)?;
        let items = Items::Own(items.into());
        Ok(self.push(Container {
            shape,
            depth,
            items,
        }))
    }

    /// Counts a new container's items towards the limits, and returns its depth.
    fn account_for(&mut self, items: &[Value]) -> Result<u8, Error> {
        let mut inner_depth = 0;
        for &item in items {
            inner_depth = inner_depth.max(self.depth_of(item));
        }
        if usize::from(inner_depth) >= MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        self.item_count += items.len();
        self.held_bytes += size_of_val(items) + size_of::<Container>();
        Ok(inner_depth + 1)
    }

    fn push(&mut self, container: Container) -> Value {
        self.containers.push(container);
        Value::Container(self.containers.len() as u32 - 1)
    }

    fn depth_of(&self, value: Value) -> u8 {
        match value {
            Value::Container(index) => self.containers[index as usize].depth,
            _ => 0,
        }
    }
}

/// A value with its document. Asking for what it does not have gives Python's `None`, or no items,
/// so lookups can be chained.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    document: &'a Document,
    pub value: Value,
}

impl<'a> Node<'a> {
    pub fn is_none(self) -> bool {
        self.value == Value::None
    }

    pub fn boolean(self) -> Option<bool> {
        match self.value {
            Value::Bool(value) => Some(value),
            _ => None,
        }
    }

    pub fn integer(self) -> Option<i64> {
        match self.value {
            Value::Integer(value) => Some(value),
            _ => None,
        }
    }

    /// An integer that is not negative.
    pub fn unsigned(self) -> Option<u64> {
        self.integer()?.try_into().ok()
    }

    /// A float or an integer.
    pub fn number(self) -> Option<f64> {
        match self.value {
            Value::Float(value) => Some(value),
            Value::Integer(value) => Some(value as f64),
            _ => None,
        }
    }

    pub fn text(self) -> Option<&'a str> {
        match self.value {
            Value::Text(id) => Some(self.document.text(id)),
            _ => None,
        }
    }

    pub fn is_list(self) -> bool {
        self.contents(Shape::List).is_some()
    }

    pub fn is_dict(self) -> bool {
        self.contents(Shape::Dict).is_some()
    }

    /// The items of a list, a tuple or a set.
    pub fn items(self) -> impl DoubleEndedIterator<Item = Node<'a>> + ExactSizeIterator {
        let items = self.contents(Shape::List).unwrap_or_default();
        items.iter().map(move |&item| self.document.node(item))
    }

    /// The keys and values of a dict, in the file's order.
    pub fn entries(self) -> impl DoubleEndedIterator<Item = (Node<'a>, Node<'a>)> {
        let document = self.document;
        let (pairs, _) = self.contents(Shape::Dict).unwrap_or_default().as_chunks();
        pairs
            .iter()
            .map(move |&[key, value]| (document.node(key), document.node(value)))
    }

    /// The value of a dict's key. As in Python, the last of two equal keys wins.
    pub fn get(self, key: &str) -> Node<'a> {
        let found = self.entries().rfind(|(name, _)| name.text() == Some(key));
        found.map_or(self.document.node(Value::None), |(_, value)| value)
    }

    fn contents(self, shape: Shape) -> Option<&'a [Value]> {
        let Value::Container(index) = self.value else {
            return None;
        };
        let container = &self.document.containers[index as usize];
        let items = match &container.items {
            Items::Pooled(range) => &self.document.pool[range.start as usize..range.end as usize],
            Items::Own(items) => items,
        };
        (container.shape == shape).then_some(items)
    }
}
