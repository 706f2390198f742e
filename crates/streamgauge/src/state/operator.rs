//! State that belongs to a subtask and not to a key.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

/// A list that checkpoints save, such as of a source's positions or of a sink's buffered records.
///
/// At the same parallelism, each subtask gets its own items back. At another, they are dealt out
/// anew, so each should be a piece of work that any subtask can take on. Clones share the list.
pub struct OperatorState<T> {
    pub(crate) items: Rc<RefCell<Vec<T>>>,
    pub(crate) is_restored: bool,
}

impl<T> OperatorState<T> {
    /// Whether it comes from a checkpoint. It may still be empty then.
    pub fn is_restored(&self) -> bool {
        self.is_restored
    }

    /// The items, to read or change.
    ///
    /// # Panics
    /// If they are borrowed already. Do not keep the borrow from one call to the next.
    pub fn items(&self) -> RefMut<'_, Vec<T>> {
        self.items.borrow_mut()
    }
}

impl<T> Clone for OperatorState<T> {
    fn clone(&self) -> Self {
        Self { items: Rc::clone(&self.items), ..*self }
    }
}
