//! Keeps the records of side outputs that no stream reads, for whoever drives an operator by hand.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use super::{Element, Link, Run};

/// Each record with its tag.
pub(crate) type Unread = Rc<RefCell<Vec<(&'static str, Box<dyn Any>)>>>;

pub(super) struct Keep(pub(super) &'static str, pub(super) Unread);

impl<T: 'static> Link<T> for Keep {
    fn push(&mut self, element: Element<T>) {
        if let Element::Batch(batch) = element {
            let tagged = batch.records.into_iter().map(|record| (self.0, Box::new(record) as _));
            self.1.borrow_mut().extend(tagged);
        }
    }
}

impl Run for Keep {}
