//! Chains a plan's operators into tasks, and places the tasks on workers.

use std::collections::{BTreeSet, HashMap};

use super::{Chaining, Input, Node, Plan, Role, Routing, ids};
use crate::settings::{MAX_PARALLELISM, MOST_SUBTASKS, Settings};

const DEFAULT_GROUP: &str = "default";
/// A chain runs by recursion, so a longer one goes on in a new task.
const LONGEST_CHAIN: usize = 256;

/// A plan that has been checked, with a place for every operator.
pub(crate) struct Graph {
    pub(crate) operators: Vec<Placed>,
    /// Each comes after the tasks that feed it.
    pub(crate) tasks: Vec<TaskPlan>,
    /// Of all processes. Worker `w` is in process `w % processes`.
    pub(crate) workers: usize,
    pub(crate) processes: usize,
}

pub(crate) struct Placed {
    pub(crate) node: Node,
    pub(crate) name: String,
    pub(crate) id: String,
    pub(crate) task: usize,
    /// Its index among the operators of its task.
    pub(crate) position: usize,
    pub(crate) readers: Vec<Reader>,
    /// The source whose subtask of the same index all its records come from, if there is one.
    pub(crate) source: Option<usize>,
    /// Whether timestamps are assigned here or anywhere before.
    pub(crate) has_watermarks: bool,
}

/// One input of one operator.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Reader {
    pub(crate) operator: usize,
    pub(crate) input: usize,
}

impl Reader {
    pub(crate) fn first_of(operator: usize) -> Self {
        Self { operator, input: 0 }
    }
}

pub(crate) struct Upstream {
    pub(crate) task: usize,
    /// Whether each subtask reads only its subtask of the same index.
    pub(crate) one_to_one: bool,
}

/// A chain of operators. Its subtask `i` runs on worker `first_worker + i`, which is in
/// process `i % processes`. So one-to-one edges stay within a process.
pub(crate) struct TaskPlan {
    pub(crate) name: String,
    /// The head first.
    pub(crate) operators: Vec<usize>,
    pub(crate) parallelism: usize,
    pub(crate) first_worker: usize,
    /// For each input of its head.
    pub(crate) inputs: Vec<Upstream>,
    /// The tasks whose records can reach it.
    ancestors: BTreeSet<usize>,
    group: String,
}

impl TaskPlan {
    /// Whether each subtask gets the records of one other, and of no more.
    pub(crate) fn continues_its_input(&self) -> bool {
        matches!(self.inputs[..], [Upstream { one_to_one: true, .. }])
    }

    pub(crate) fn subtask_on(&self, worker: usize) -> Option<usize> {
        worker.checked_sub(self.first_worker).filter(|&subtask| subtask < self.parallelism)
    }
}

impl Graph {
    /// The error says what is wrong with the plan, and how to mend it.
    pub(crate) fn new(plan: Plan, settings: &Settings) -> Result<Self, String> {
        plan.mistake.map_or(Ok(()), Err)?;
        if plan.nodes.is_empty() {
            return Err("the job has no source, so there is nothing to run".into());
        }
        let processes = settings.cluster.size();
        let mut graph = Self { operators: Vec::new(), tasks: Vec::new(), workers: 0, processes };
        for node in plan.nodes {
            graph.place(node, settings)?;
        }
        ids::assign(&mut graph.operators)?;
        for task in 0..graph.tasks.len() {
            graph.tasks[task].name = graph.chain_name(graph.tasks[task].operators[0]);
        }
        graph.assign_workers();
        Ok(graph)
    }

    pub(crate) fn head(&self, task: usize) -> &Placed {
        &self.operators[self.tasks[task].operators[0]]
    }

    /// How many workers each process has, since timely wants as many in each. Some may have no task.
    pub(crate) fn threads(&self) -> usize {
        self.workers.div_ceil(self.processes)
    }

    /// Timely numbers the workers of one process after another.
    pub(crate) fn timely_index(&self, worker: usize) -> usize {
        worker % self.processes * self.threads() + worker / self.processes
    }

    pub(crate) fn worker_at(&self, timely_index: usize) -> usize {
        timely_index % self.threads() * self.processes + timely_index / self.threads()
    }

    pub(crate) fn subtasks_in(&self, task: &TaskPlan, process: usize) -> usize {
        (process..task.parallelism).step_by(self.processes).len()
    }

    /// Of all operators together.
    pub(crate) fn operator_subtasks_in(&self, process: usize) -> usize {
        self.tasks.iter().map(|task| self.subtasks_in(task, process) * task.operators.len()).sum()
    }

    pub(crate) fn sinks(&self) -> usize {
        self.operators.iter().filter(|operator| operator.node.role == Role::Sink).count()
    }

    pub(crate) fn keyed_operators(&self) -> usize {
        let is_keyed = |operator: &&Placed| {
            operator.node.inputs.iter().any(|input| input.routing == Routing::Keyed)
        };
        self.operators.iter().filter(is_keyed).count()
    }

    /// Whether records that leave `task` can reach `other`.
    pub(crate) fn feeds(&self, task: usize, other: usize) -> bool {
        self.tasks[other].ancestors.contains(&task)
    }

    pub(crate) fn input(&self, reader: Reader) -> &Input {
        &self.operators[reader.operator].node.inputs[reader.input]
    }

    fn place(&mut self, node: Node, settings: &Settings) -> Result<(), String> {
        let (index, name) = (self.operators.len(), node.full_name());
        let task = self.own_task(&node, settings)?;
        for (position, (input, upstream)) in node.inputs.iter().zip(&task.inputs).enumerate() {
            self.check_edge(input, upstream, &task)?;
            self.check_fork(input, &node)?;
            self.operators[input.node].readers.push(Reader { operator: index, input: position });
        }
        let mut inputs = node.inputs.iter().map(|input| &self.operators[input.node]);
        let has_watermarks = node.assigns_time || inputs.clone().any(|from| from.has_watermarks);
        let before = inputs.next().filter(|_| task.continues_its_input());
        let source = if node.inputs.is_empty() {
            Some(index)
        } else {
            before.and_then(|before| before.source)
        };
        let may_chain = |before: &&Placed| {
            let upstream = &self.tasks[before.task];
            settings.chaining
                && upstream.group == task.group
                && node.chaining == Chaining::Both
                && before.node.chaining != Chaining::Neither
                && upstream.operators.len() < LONGEST_CHAIN
        };
        let task = before.filter(may_chain).map(|before| before.task).unwrap_or_else(|| {
            self.tasks.push(task);
            self.tasks.len() - 1
        });
        let position = self.tasks[task].operators.len();
        self.tasks[task].operators.push(index);
        let (id, readers) = (String::new(), Vec::new());
        self.operators.push(Placed {
            node,
            name,
            id,
            task,
            position,
            readers,
            source,
            has_watermarks,
        });
        Ok(())
    }

    fn check_edge(&self, input: &Input, upstream: &Upstream, to: &TaskPlan) -> Result<(), String> {
        let (before, from, name) =
            (&self.operators[input.node], &self.tasks[upstream.task], &to.name);
        if input.routing == Routing::Forward && !upstream.one_to_one {
            return Err(format!(
                "forward() needs the same parallelism on both sides, but {:?} has {} and {name:?} \
                 has {}; use rebalance()",
                before.name, from.parallelism, to.parallelism
            ));
        }
        let same_worker = upstream.one_to_one && to.group == from.group;
        if !same_worker && !input.wire.crosses_workers() {
            let method = if upstream.one_to_one { "forward" } else { "rebalance" };
            return Err(format!(
                "records of type {} must change workers between {:?} and {name:?}; call \
                 .{method}() between the two, for which it must be Serialize and Deserialize",
                before.node.outlets[input.outlet].type_name, before.name
            ));
        }
        Ok(())
    }

    /// The task that `node` would head. Until a shuffle, it takes after the widest of its inputs.
    fn own_task(&self, node: &Node, settings: &Settings) -> Result<TaskPlan, String> {
        let task_of = |input: &Input| self.operators[input.node].task;
        let follows = |input: &Input| matches!(input.routing, Routing::Natural | Routing::Forward);
        let has = |routing| node.inputs.iter().any(|input| input.routing == routing);
        let followed =
            node.inputs.iter().filter(|input| follows(input) && !has(Routing::Rebalance));
        let before =
            followed.map(|input| &self.tasks[task_of(input)]).max_by_key(|task| task.parallelism);
        let serial = node.role == Role::Source { parallel: false };
        let usual = if serial { 1 } else { settings.parallelism };
        let parallelism = node.parallelism.or(before.map(|task| task.parallelism)).unwrap_or(usual);

        let name = node.full_name();
        if serial && parallelism != 1 {
            return Err(format!("{name:?} cannot run in parallel; call .rebalance() after it"));
        }
        if !(1..=MOST_SUBTASKS).contains(&parallelism) {
            return Err(format!(
                "{name:?} has parallelism {parallelism}, which is not from 1 to {MOST_SUBTASKS}"
            ));
        }
        if has(Routing::Keyed) && parallelism > settings.key_groups.into() {
            return Err(format!(
                "{name:?} has parallelism {parallelism} but only {} key groups; raise \
                 {MAX_PARALLELISM}",
                settings.key_groups
            ));
        }
        let group = node.slot_sharing_group.as_ref().or(before.map(|task| &task.group));
        let upstream = |input: &Input| Upstream {
            task: task_of(input),
            one_to_one: follows(input) && self.tasks[task_of(input)].parallelism == parallelism,
        };
        let lineage = |task: usize| self.tasks[task].ancestors.iter().copied().chain([task]);
        Ok(TaskPlan {
            name,
            operators: Vec::new(),
            parallelism,
            first_worker: 0,
            inputs: node.inputs.iter().map(upstream).collect(),
            ancestors: node.inputs.iter().map(task_of).flat_map(lineage).collect(),
            group: group.map_or(DEFAULT_GROUP, String::as_str).into(),
        })
    }

    /// Only `side_output` can give a stream twice without `Clone`.
    fn check_fork(&self, input: &Input, reader: &Node) -> Result<(), String> {
        let Placed { node, name, readers, .. } = &self.operators[input.node];
        let outlet_of = |earlier: &Reader| {
            // The operator that is being placed is not among them yet.
            let node = self.operators.get(earlier.operator).map_or(reader, |placed| &placed.node);
            node.inputs[earlier.input].outlet
        };
        let outlet = &node.outlets[input.outlet];
        if !outlet.forks && readers.iter().any(|earlier| outlet_of(earlier) == input.outlet) {
            let tag = outlet.tag.unwrap_or_default();
            return Err(format!(
                "the side output {tag:?} of {name:?} is read twice; take it once and clone it"
            ));
        }
        Ok(())
    }

    /// Flink's name for a chain: `A -> B`, or `A -> (B, C -> D)` where it branches.
    fn chain_name(&self, operator: usize) -> String {
        let Placed { name, task, readers, .. } = &self.operators[operator];
        let readers = readers.iter().map(|reader| reader.operator);
        let chained = readers.filter(|&reader| self.operators[reader].task == *task);
        match &chained.map(|reader| self.chain_name(reader)).collect::<Vec<_>>()[..] {
            [] => name.clone(),
            [next] => format!("{name} -> {next}"),
            branches => format!("{name} -> ({})", branches.join(", ")),
        }
    }

    /// Each slot sharing group gets as many workers as its widest task has subtasks.
    fn assign_workers(&mut self) {
        let mut widths = HashMap::<String, usize>::new();
        for task in &self.tasks {
            let width = widths.entry(task.group.clone()).or_default();
            *width = task.parallelism.max(*width);
        }
        let mut firsts = HashMap::<String, usize>::new();
        for task in &mut self.tasks {
            task.first_worker = *firsts.entry(task.group.clone()).or_insert_with(|| {
                let first = self.workers.next_multiple_of(self.processes);
                self.workers = first + widths[&task.group];
                first
            });
        }
    }
}
