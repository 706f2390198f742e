//! Opens the operators of one subtask and links them, from the last to the head.

use std::collections::HashMap;
use std::rc::Rc;

use streamgauge_metrics::accumulators::LocalAccumulators;

use super::exchange::{Gate, Inlet};
use super::task::Subtask;
use crate::chain::{AnyLink, OperatorMetrics, Run};
use crate::plan::Reader;
use crate::{Result, RuntimeContext};

/// The ends of the exchanges around a subtask.
#[derive(Default)]
pub(super) struct Assembly {
    pub(super) inlets: Vec<Inlet>,
    /// By the input that they lead to.
    pub(super) writers: HashMap<Reader, AnyLink>,
}

impl Assembly {
    /// Each operator's accumulators go to `accumulators` before it opens, so they outlive a failure.
    pub(super) fn open(
        self,
        subtask: &Subtask,
        accumulators: &mut Vec<LocalAccumulators>,
    ) -> Result<Box<dyn Run>> {
        let Subtask { deployment, turn, .. } = subtask;
        let (job, graph) = (&deployment.job, &deployment.graph);
        let task = &graph.tasks[subtask.task];
        let mut links = self.writers;
        for &index in task.operators.iter().rev() {
            let operator = &graph.operators[index];
            turn.tick();
            turn.enter(operator.position);
            let group = subtask.metrics.operator_group(operator);
            let markers = subtask.metrics.marker_observer(deployment, index, subtask.index);
            job.stats.register_operator(&group.built_in(), (index, subtask.index));
            let metrics = OperatorMetrics::register(group.built_in(), markers);

            let mut port = |outlet: usize| {
                let readers = operator.readers.iter();
                let readers = readers.filter(|&&reader| graph.input(reader).outlet == outlet);
                let readers = readers.filter_map(|reader| links.remove(reader)).collect();
                (operator.node.outlets[outlet].make_port)(readers, metrics.clone(), Rc::clone(turn))
            };
            let mut out = port(0);
            for (outlet, side) in operator.node.outlets.iter().enumerate() {
                if let Some(tag) = side.tag {
                    out.add_side(tag, port(outlet));
                }
            }

            let ctx =
                RuntimeContext::new(job, graph, (index, subtask.index), group, subtask.waker());
            accumulators.push(ctx.accumulators.clone());
            let stage = (operator.node.open)(ctx, operator.position, out)?;
            links.insert(Reader::first_of(index), stage);
        }
        turn.tick();
        let head = links.remove(&Reader::first_of(task.operators[0]));
        let head = head.expect("the head was opened last");
        Ok(match self.inlets.is_empty() {
            true => head.typed::<()>(),
            false => Box::new(Gate::new(self.inlets, head, subtask)),
        })
    }
}
