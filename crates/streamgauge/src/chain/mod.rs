//! How the operators of one subtask hand batches to each other.
//!
//! A chain is a tree of [`Link`]s that its head runs from the leaves up: a stage takes a step only
//! when everything after it has drained. So no queue holds more than one step's output, and a chain
//! can stop between any two steps, for want of time or credit, and go on in its next [`Turn`].

mod collector;
mod element;
mod metrics;
mod origin;
mod pace;
mod stage;
mod times;
mod turn;
mod unread;
mod watermark_merge;

use std::any::Any;

pub use collector::Collector;
pub(crate) use collector::{Fork, Port};
pub(crate) use element::{Barrier, Batch, Control, Element, Marker};
pub(crate) use metrics::{
    Known, MarkerObserver, OperatorMetrics, counter_with_rate, show_with_rate,
};
pub(crate) use origin::{Origin, Parked};
pub(crate) use pace::FULL_BATCH;
pub(crate) use stage::{Operator, Stage};
pub(crate) use times::{Stopwatch, TaskTimes, Totals};
pub(crate) use turn::Turn;
pub(crate) use unread::Unread;
pub(crate) use watermark_merge::WatermarkMerge;

use crate::Result;
use crate::state::StateView;

/// Why a link stopped running. Where branches differ, the greatest stands for them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Flow {
    /// Nothing is left to do.
    Drained,
    /// Output waits for credit.
    Blocked,
    /// The operator at this position in the chain waits for something outside the job.
    Waiting(usize),
    /// The turn is over.
    Yielded,
}

/// A part of a chain, together with all that comes after it. The defaults are those of a part that
/// is done with an element once it has been pushed.
pub(crate) trait Run {
    /// Works until it cannot go on.
    fn run(&mut self) -> Result<Flow> {
        Ok(Flow::Drained)
    }

    /// Lets go of part-filled buffers, and asks for a wake-up if one is needed.
    fn end_turn(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A stage or an exchange, as the operator before it sees it.
pub(crate) trait Link<T>: Run {
    /// Queues an element.
    fn push(&mut self, element: Element<T>);

    fn inspect(&self) -> StateView<'_> {
        StateView::default()
    }
}

/// A `Box<dyn Link<T>>` whose `T` only the two operators that it joins know.
pub(crate) struct AnyLink(Box<dyn Untyped>);

trait Untyped: Any {
    fn as_run(&mut self) -> &mut dyn Run;
    fn push_control(&mut self, control: Control);
    fn inspect(&self) -> StateView<'_>;
}

impl<T: 'static> Untyped for Box<dyn Link<T>> {
    fn as_run(&mut self) -> &mut dyn Run {
        &mut **self
    }

    fn push_control(&mut self, control: Control) {
        self.push(Element::Control(control));
    }

    fn inspect(&self) -> StateView<'_> {
        (**self).inspect()
    }
}

const TYPES_AGREE: &str = "the API joins only operators whose types agree";

impl AnyLink {
    pub(crate) fn new<T: 'static>(link: impl Link<T> + 'static) -> Self {
        Self(Box::new(Box::new(link) as Box<dyn Link<T>>))
    }

    pub(crate) fn typed<T: 'static>(self) -> Box<dyn Link<T>> {
        *(self.0 as Box<dyn Any>).downcast().expect(TYPES_AGREE)
    }

    pub(crate) fn push_batch<T: 'static>(&mut self, batch: Batch<T>) {
        let link = (&mut *self.0 as &mut dyn Any).downcast_mut::<Box<dyn Link<T>>>();
        link.expect(TYPES_AGREE).push(Element::Batch(batch));
    }

    pub(crate) fn push_control(&mut self, control: Control) {
        self.0.push_control(control);
    }

    pub(crate) fn inspect(&self) -> StateView<'_> {
        self.0.inspect()
    }
}

impl Run for AnyLink {
    fn run(&mut self) -> Result<Flow> {
        self.0.as_run().run()
    }

    fn end_turn(&mut self) -> Result<()> {
        self.0.as_run().end_turn()
    }
}
