//! One worker's thread: it builds the dataflow, and steps it until the job ends.

use std::rc::Rc;
use std::sync::Arc;

use timely::dataflow::Scope;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::worker::Worker;

use super::assemble::Assembly;
use super::exchange::{Edge, Side};
use super::metrics::WorkerThread;
use super::task::{Subtask, Task};
use super::{Failure, Job};
use crate::Error;
use crate::chain::TaskTimes;
use crate::plan::{Graph, Reader};

/// What every worker builds its part of a job from.
pub(crate) struct Deployment {
    pub(super) job: Arc<Job>,
    pub(super) graph: Graph,
    /// By task and subtask.
    pub(super) times: Vec<Vec<Arc<TaskTimes>>>,
    pub(super) threads: Vec<WorkerThread>,
}

impl Deployment {
    pub(super) fn new(job: Arc<Job>, graph: Graph) -> Arc<Self> {
        let mut times = vec![Vec::new(); graph.tasks.len()];
        for (index, task) in graph.tasks.iter().enumerate().rev() {
            let later = index + 1..graph.tasks.len();
            let fed: Vec<usize> = later.filter(|&other| graph.feeds(index, other)).collect();
            let of_subtask = |subtask: usize| {
                let on_same_worker = fed.iter().filter_map(|&other| {
                    let subtask = graph.tasks[other].subtask_on(task.first_worker + subtask)?;
                    Some(Arc::clone(&times[other][subtask]))
                });
                Arc::new(TaskTimes::new(task.operators.len(), on_same_worker.collect()))
            };
            times[index] = (0..task.parallelism).map(of_subtask).collect();
        }
        let threads =
            (0..graph.threads() * graph.processes).map(|_| WorkerThread::default()).collect();
        Arc::new(Self { job, graph, times, threads })
    }
}

pub(super) fn run(worker: &mut Worker, deployment: &Arc<Deployment>) {
    let (job, subtask) = (&deployment.job, deployment.graph.worker_at(worker.index()));
    deployment.threads[subtask].enter();
    job.worker_started();
    // Tasks catch their own panics. One that got past this would leave the other workers waiting.
    let mut guarded = |work: &dyn Fn(&mut Worker)| {
        let outcome = Error::catch(|| {
            work(worker);
            Ok(())
        });
        if let Err(cause) = outcome {
            job.fail(Failure { subtask, ..Failure::of_workers(cause) });
        }
    };
    guarded(&|worker| {
        worker.dataflow::<(), _, _>(|scope| build(scope, deployment));
        while !job.is_cancelled() && worker.step_or_park(None) {}
    });
    guarded(&|worker| {
        worker.installed_dataflows().into_iter().for_each(|id| worker.drop_dataflow(id))
    });
    job.worker_ended();
}

/// Every worker makes every operator and channel, in the same order, as timely requires. An
/// operator whose task has no subtask here ends at once.
fn build(scope: Scope<'_, ()>, deployment: &Arc<Deployment>) {
    let (worker, graph) = (scope.worker(), &deployment.graph);
    let builders: Vec<_> =
        graph.tasks.iter().map(|task| OperatorBuilder::new(task.name.clone(), scope)).collect();
    let addresses: Vec<_> =
        builders.iter().map(|builder| builder.operator_info().address).collect();
    let subtasks: Vec<Option<Subtask>> = (graph.tasks.iter().enumerate())
        .map(|(index, task)| {
            let subtask = task.subtask_on(graph.worker_at(worker.index()))?;
            let activator = worker.sync_activator_for(addresses[index].to_vec());
            Some(Subtask::new(deployment, index, subtask, activator))
        })
        .collect();

    let mut assemblies: Vec<Assembly> = graph.tasks.iter().map(|_| Assembly::default()).collect();
    let side = |task: usize| Side {
        address: Rc::clone(&addresses[task]),
        first_worker: graph.tasks[task].first_worker,
        times: &deployment.times[task],
        here: subtasks[task].as_ref(),
    };
    for (index, task) in graph.tasks.iter().enumerate() {
        let head = graph.head(index);
        for (position, (upstream, input)) in task.inputs.iter().zip(&head.node.inputs).enumerate() {
            let (writer, inlet) = input.wire.connect(&Edge {
                worker,
                deployment,
                from: side(upstream.task),
                to: side(index),
                target_id: &head.id,
                one_to_one: upstream.one_to_one,
                keeps_splits: task.continues_its_input(),
                has_watermarks: graph.operators[input.node].has_watermarks,
                feed: &input.feed,
            });
            let reader = Reader { operator: task.operators[0], input: position };
            assemblies[upstream.task].writers.extend(writer.map(|writer| (reader, writer)));
            assemblies[index].inlets.extend(inlet);
        }
    }

    for ((builder, subtask), assembly) in builders.into_iter().zip(subtasks).zip(assemblies) {
        let activator = worker.activator_for(builder.operator_info().address);
        let mut task = subtask.map(|subtask| Task::new(subtask, assembly, activator));
        builder.build_reschedule(|_| move |_| task.as_mut().is_some_and(Task::take_turn));
    }
}
