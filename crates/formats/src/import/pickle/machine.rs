//! The stack on which a pickle builds its values.
//!
//! A pickle makes an empty dict or list, and fills it in batches. No opcode says that it is full. So
//! it stays *open* until it is put into another or is referred to, and only then is it folded or
//! stored. Adding to it after that is refused, which is why no value can contain itself.

use super::document::{Document, Shape, Value};
use super::error::{Error, MAX_DEPTH, MAX_HELD_BYTES};
use super::fold::Fold;
use super::memo::{Memo, UNKNOWN_REFERENCE};

const NO_VALUE: Error = Error::Damaged("an opcode lacks the value that it works on");
/// Within the limit on nesting, no container is added to while this many others lie on top of it.
const OPEN_BATCH: usize = 4 * MAX_DEPTH;
/// A buffer of up to this many items is used again for another container.
const MAX_SPARE_ITEMS: usize = 256;

struct Open {
    /// Its place on the stack, which holds `None` for now.
    position: usize,
    shape: Shape,
    memo_slot: Option<usize>,
    items: Vec<Value>,
}

pub(super) struct Machine<'a, F> {
    fold: &'a mut F,
    document: Document,
    stack: Vec<Value>,
    /// The height of the stack at each mark. Nothing below the last can be reached.
    marks: Vec<usize>,
    /// They are ordered by their position.
    open: Vec<Open>,
    open_item_count: usize,
    spare_buffers: Vec<Vec<Value>>,
    memo: Memo,
}

impl<'a, F: Fold> Machine<'a, F> {
    pub(super) fn new(fold: &'a mut F) -> Self {
        let mut document = Document::default();
        for text in F::TEXTS {
            document.intern(text);
        }
        Self {
            fold,
            document,
            stack: Vec::new(),
            marks: Vec::new(),
            open: Vec::new(),
            open_item_count: 0,
            spare_buffers: Vec::new(),
            memo: Memo::default(),
        }
    }

    pub(super) fn check_size(&self) -> Result<(), Error> {
        // One opcode can copy all of the stack.
        let values = self.stack.capacity() + self.stack.len() + self.open_item_count;
        let held_bytes = values * size_of::<Value>()
            + self.open.len() * size_of::<Open>()
            + self.memo.held_bytes()
            + self.document.held_bytes()
            + self.fold.held_bytes();
        if held_bytes > MAX_HELD_BYTES {
            return Err(Error::TooLarge);
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Document, Error> {
        if self.stack.len() != 1 || !self.marks.is_empty() {
            return Err(Error::Damaged("there is not exactly one value at the end"));
        }
        self.close_from(0)?;
        self.document.root = self.stack[0];
        Ok(self.document)
    }

    #[inline(always)]
    pub(super) fn push(&mut self, value: Value) {
        self.stack.push(value);
    }

    pub(super) fn push_text(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let id = self.document.intern(&String::from_utf8_lossy(bytes));
        self.push(Value::Text(id));
        self.check_size()
    }

    /// Pushes a remembered value, unless that takes more than a lookup.
    #[inline(always)]
    pub(super) fn try_recall(&mut self, slot: usize) -> bool {
        let Some(value) = self.memo.get(slot) else {
            return false;
        };
        self.stack.push(value);
        true
    }

    pub(super) fn recall(&mut self, slot: usize) -> Result<(), Error> {
        if let Some(position) = self.memo.open_position(slot) {
            let index = self.open.binary_search_by_key(&position, |it| it.position);
            let open = self.open.remove(index.map_err(|_| UNKNOWN_REFERENCE)?);
            self.close(open)?;
        }
        if !self.try_recall(slot) {
            return Err(UNKNOWN_REFERENCE);
        }
        Ok(())
    }

    /// Remembers the top value in a slot, or else in the next one.
    pub(super) fn remember(&mut self, slot: Option<usize>) -> Result<(), Error> {
        let slot = slot.unwrap_or(self.memo.len());
        let top = self.start_of_top(1)?;
        match self.open.last_mut().filter(|open| open.position == top) {
            Some(open) if open.memo_slot.is_some() => {
                Err(Error::Damaged("a value is numbered twice"))
            }
            Some(open) => {
                open.memo_slot = Some(slot);
                self.memo.set_open(slot, top)
            }
            None => self.memo.set(slot, self.stack[top]),
        }
    }

    pub(super) fn mark(&mut self) -> Result<(), Error> {
        if self.marks.len() >= MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        self.marks.push(self.stack.len());
        Ok(())
    }

    /// Removes the last mark, and returns the position of the first value after it.
    pub(super) fn take_mark(&mut self) -> Result<usize, Error> {
        self.marks.pop().ok_or(NO_VALUE)
    }

    /// The position of the first of the top `count` values.
    pub(super) fn start_of_top(&self, count: usize) -> Result<usize, Error> {
        let start = self.stack.len().checked_sub(count);
        start.filter(|&it| it >= self.floor()).ok_or(NO_VALUE)
    }

    fn floor(&self) -> usize {
        self.marks.last().copied().unwrap_or(0)
    }

    pub(super) fn begin(&mut self, shape: Shape) -> Result<(), Error> {
        self.close_finished_siblings()?;
        self.open.push(Open {
            position: self.stack.len(),
            shape,
            memo_slot: None,
            items: self.spare_buffers.pop().unwrap_or_default(),
        });
        self.stack.push(Value::None);
        Ok(())
    }

    /// PyTorch's C++ pickler writes a list as one batch, whose millions of dicts must not all stay
    /// open until it ends.
    fn close_finished_siblings(&mut self) -> Result<(), Error> {
        let Some(first) = self.open.len().checked_sub(2 * OPEN_BATCH) else {
            return Ok(());
        };
        if self.open[first].position < self.floor() {
            return Ok(());
        }
        let finished: Vec<Open> = self.open.drain(first..first + OPEN_BATCH).collect();
        finished.into_iter().try_for_each(|open| self.close(open))
    }

    /// Moves the values from `start` on into the container just below them.
    pub(super) fn add_items(&mut self, shape: Shape, start: usize) -> Result<(), Error> {
        if start <= self.floor() {
            return Err(NO_VALUE);
        }
        self.close_from(start)?;
        let items = &self.stack[start..];
        let Some(open) = self.open.last_mut().filter(|it| it.position == start - 1) else {
            return Err(match self.stack[start - 1] {
                Value::Container(_) | Value::Folded(_) => Error::TooDeep,
                _ => NO_VALUE,
            });
        };
        if open.shape != shape || (shape == Shape::Dict && !items.len().is_multiple_of(2)) {
            return Err(Error::Damaged("the items do not suit their dict or list"));
        }
        open.items.extend_from_slice(items);
        self.open_item_count += items.len();
        self.stack.truncate(start);
        Ok(())
    }

    /// Replaces the values from `start` on with a list of them.
    pub(super) fn make_tuple(&mut self, start: usize) -> Result<(), Error> {
        self.close_from(start)?;
        let items = &self.stack[start..];
        let tuple = match self.fold.list(items) {
            Some(token) => Value::Folded(token),
            None => self.document.add(Shape::List, items)?,
        };
        self.stack.truncate(start);
        self.stack.push(tuple);
        Ok(())
    }

    fn close_from(&mut self, start: usize) -> Result<(), Error> {
        while let Some(open) = self.open.pop_if(|open| open.position >= start) {
            self.close(open)?;
        }
        Ok(())
    }

    fn close(&mut self, mut open: Open) -> Result<(), Error> {
        self.open_item_count -= open.items.len();
        let token = match open.shape {
            Shape::List => self.fold.list(&open.items),
            Shape::Dict => self.fold.dict(open.items.as_chunks().0),
        };
        let is_reusable = open.items.capacity() <= MAX_SPARE_ITEMS;
        let value = match token {
            Some(token) => Value::Folded(token),
            None if is_reusable => self.document.add(open.shape, &open.items)?,
            None => self
                .document
                .add_large(open.shape, std::mem::take(&mut open.items))?,
        };
        if is_reusable {
            open.items.clear();
            self.spare_buffers.push(open.items);
        }
        self.stack[open.position] = value;
        // The slot may have been given to another value since.
        match open.memo_slot {
            Some(slot) if self.memo.open_position(slot) == Some(open.position) => {
                self.memo.set(slot, value)
            }
            _ => Ok(()),
        }
    }
}
