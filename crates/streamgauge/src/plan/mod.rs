//! What the API records of a job, and the tasks that are worked out from it.
//!
//! A [`Plan`] holds no running state, so every worker can build its part of the job from the same one.

mod graph;
mod ids;

use std::any::{Any, TypeId, type_name};
use std::rc::Rc;
use std::sync::Arc;

pub(crate) use graph::{Graph, Placed, Reader, Upstream};

use crate::chain::{AnyLink, Batch, Collector, Fork, Operator, OperatorMetrics, Port, Stage, Turn};
use crate::runtime::Wire;
use crate::{OnError, Result, RuntimeContext};

/// The operators in the order they were added, so each comes after its inputs.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) nodes: Vec<Node>,
    /// The first misuse that a method of the API saw but could not return.
    pub(crate) mistake: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Source { parallel: bool },
    Transform,
    Sink,
}

/// Which neighbours an operator may share a task with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Chaining {
    Both,
    OnlyLater,
    Neither,
}

/// Opens one subtask of an operator, at a position in its chain and with its main output.
type Open = dyn Fn(RuntimeContext, usize, Box<dyn Port>) -> Result<AnyLink> + Send + Sync;

pub(crate) struct Node {
    pub(crate) role: Role,
    /// Without the `Source: ` or `Sink: ` that its role adds.
    pub(crate) name: String,
    pub(crate) uid: Option<String>,
    pub(crate) parallelism: Option<usize>,
    pub(crate) slot_sharing_group: Option<String>,
    pub(crate) chaining: Chaining,
    pub(crate) on_error: OnError,
    pub(crate) assigns_time: bool,
    /// Each stream of a union is one.
    pub(crate) inputs: Vec<Input>,
    /// The main output, and then the side outputs that are read.
    pub(crate) outlets: Vec<Outlet>,
    pub(crate) open: Box<Open>,
}

impl Node {
    pub(crate) fn new<O: Operator>(
        role: Role,
        name: &str,
        inputs: Vec<Input>,
        open: impl Fn(RuntimeContext) -> Result<O> + Send + Sync + 'static,
    ) -> Self {
        let open = move |ctx: RuntimeContext, position: usize, out: Box<dyn Port>| {
            let out = (out as Box<dyn Any>).downcast::<Collector<O::Out>>();
            let out = *out.expect("the main outlet has the operator's type");
            let keeper = Rc::clone(&ctx.keeper);
            let operator = open(ctx)?;
            keeper.check_claims()?;
            Ok(AnyLink::new(Stage::new(operator, position, out, keeper)))
        };
        Self {
            role,
            name: name.into(),
            uid: None,
            parallelism: None,
            slot_sharing_group: None,
            chaining: Chaining::Both,
            on_error: OnError::Fail,
            assigns_time: false,
            inputs,
            outlets: vec![Outlet::new::<O::Out>(None)],
            open: Box::new(open),
        }
    }

    pub(crate) fn full_name(&self) -> String {
        match self.role {
            Role::Source { .. } => format!("Source: {}", self.name),
            Role::Transform => self.name.clone(),
            Role::Sink => format!("Sink: {}", self.name),
        }
    }
}

/// How records reach the subtasks of the next operator.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Routing {
    /// One to one if the parallelism stays the same, and in turn if it does not.
    Natural,
    Forward,
    Rebalance,
    Keyed,
    Broadcast,
}

/// Gives a batch of an input's type to the operator that reads the input.
pub(crate) type Feed = dyn Fn(Box<dyn Any>, &mut AnyLink) + Send + Sync;

/// For an operator that takes each record as `wrap` makes it, as one with two inputs does.
pub(crate) fn feed<T: 'static, In: 'static>(
    wrap: impl Fn(T) -> In + Send + Sync + 'static,
) -> Arc<Feed> {
    Arc::new(move |batch, link| {
        let batch = batch.downcast::<Batch<T>>().expect("an input's batches have its type");
        link.push_batch(batch.map(&wrap));
    })
}

#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) node: usize,
    pub(crate) outlet: usize,
    pub(crate) routing: Routing,
    pub(crate) wire: Arc<dyn Wire>,
    /// An input that is chained has no need of it.
    pub(crate) feed: Arc<Feed>,
}

type MakePort = dyn Fn(Vec<AnyLink>, OperatorMetrics, Rc<Turn>) -> Box<dyn Port> + Send + Sync;

/// One output of an operator.
pub(crate) struct Outlet {
    pub(crate) tag: Option<&'static str>,
    pub(crate) type_id: TypeId,
    pub(crate) type_name: &'static str,
    /// Whether its records can be copied for a second reader.
    pub(crate) forks: bool,
    pub(crate) make_port: Box<MakePort>,
}

impl Outlet {
    pub(crate) fn new<T: 'static>(tag: Option<&'static str>) -> Self {
        Self::with_fork::<T>(tag, None)
    }

    pub(crate) fn forking<T: Clone + 'static>(tag: Option<&'static str>) -> Self {
        Self::with_fork::<T>(tag, Some(Clone::clone))
    }

    fn with_fork<T: 'static>(tag: Option<&'static str>, fork: Option<Fork<T>>) -> Self {
        let make_port = move |links: Vec<AnyLink>, metrics, turn| -> Box<dyn Port> {
            let links = links.into_iter().map(AnyLink::typed).collect();
            Box::new(Collector::new(links, fork, metrics, turn))
        };
        Self {
            tag,
            type_id: TypeId::of::<T>(),
            type_name: type_name::<T>(),
            forks: fork.is_some(),
            make_port: Box::new(make_port),
        }
    }
}
