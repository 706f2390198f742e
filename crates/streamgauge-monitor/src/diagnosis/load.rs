//! What limits a job: a slow operator, or a hot key that makes one seem so.
//!
//! Something limits every job that is given more than it can take, so being busy is no fault. It is
//! one if the input is known to pile up, or if each record takes long.

use super::facts::{Facts, percent};
use super::input::{Pace, pace_before};
use super::{Finding, FindingKind};
use crate::format::Unit;
use crate::frame::Owner;
use crate::plan::{Role, Routing};

/// Shares of a subtask's time.
const SATURATED: f64 = 0.95;
const DOMINANT: f64 = 0.4;
/// Milliseconds for a record: long where nothing is known of the input, and long even for a file.
const LONG: f64 = 0.02;
const VERY_LONG: f64 = 0.2;
/// What is advised is this much more than what would just keep up.
const HEADROOM: f64 = 1.1;

/// One subtask of one task.
#[derive(Clone, Copy)]
struct Subtask<'a> {
    facts: &'a Facts<'a>,
    task: usize,
    index: usize,
}

impl Subtask<'_> {
    fn share(self, what: &str) -> f64 {
        self.facts.share(Owner::Task(self.task), what, self.index).unwrap_or(0.0)
    }

    fn of_worker(self, name: &str) -> Option<f64> {
        let worker = self.facts.plan.tasks[self.task].first_worker + self.index;
        let process = self.facts.status.process_of(worker);
        self.facts.course(Owner::Process, &format!("Status.worker.{worker}.{name}"), process).mean()
    }

    /// Whether it has no time to spare, or holds up the tasks before it.
    fn is_saturated(self) -> bool {
        let is_held = |&(from, _): &(usize, Routing)| {
            self.facts.combined(Owner::Task(from), "backPressuredTimeMsPerSecond", f64::max).mean()
                > Some(300.0)
        };
        let holds_up = || {
            self.share("backPressured") < 0.2
                && self.facts.plan.tasks[self.task].inputs.iter().any(is_held)
        };
        let busy = self.share("busy");
        busy >= SATURATED
            || self.of_worker("utilization") >= Some(SATURATED)
            || (busy >= 0.6 && holds_up())
    }

    /// How much of its busy time comes of getting `of_all` of the records. A window's results, for one,
    /// are spread evenly whatever its input is, and so is the time of the operators that take them.
    fn load_of_skew(self, of_all: f64) -> f64 {
        let task = &self.facts.plan.tasks[self.task];
        let halfway = f64::midpoint(1.0 / task.parallelism as f64, of_all);
        let of_even = |&operator: &usize| {
            let rates = self.facts.rates(operator, "numRecordsIn");
            (rates[self.index] <= halfway * rates.iter().sum::<f64>())
                .then(|| self.facts.share(Owner::Operator(operator), "busy", self.index))?
        };
        let others = (0..task.parallelism).map(|index| Self { index, ..self }.share("busy"));
        let busy = self.share("busy");
        match others.fold(busy, f64::min) < 0.9 * busy {
            true => busy - task.operators[1..].iter().filter_map(of_even).sum::<f64>(),
            false => 0.0,
        }
    }

    /// What an operator does with the `busy` share of the time, if that can be told.
    fn activity(self, busy: f64) -> Option<Activity> {
        if self.share("externalWait") >= busy / 2.0 {
            return Some(Activity::Awaits);
        }
        let asleep = self.of_worker("utilization")?
            - self.of_worker("cpuUtilization")?
            - self.of_worker("cpuWait")?;
        Some(if asleep >= busy / 2.0 { Activity::Blocks } else { Activity::Computes })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Computes,
    /// Within a call, which keeps its worker.
    Blocks,
    /// For replies or for room, while its worker is free.
    Awaits,
}

/// Milliseconds of an operator's `busy` share for each record, infinite if it has handled none.
fn cost(facts: &Facts<'_>, operator: usize, subtask: usize, busy: f64) -> f64 {
    let [taken, given] =
        ["numRecordsIn", "numRecordsOut"].map(|id| facts.rates(operator, id)[subtask]);
    busy * 1000.0 / taken.max(given)
}

fn is_fault(pace: Pace, cost: f64, least_cost: f64) -> bool {
    match pace {
        Pace::Behind(backlog) if backlog.is_growing() => true,
        Pace::Behind(_) | Pace::WorkingThrough => cost >= VERY_LONG,
        Pace::Unknown => cost >= least_cost,
    }
}

/// Adds hot keys, and then slow operators with the busiest first. What `findings` already name
/// explains the load of their tasks, and of those that take their records over one to one.
pub(super) fn bottlenecks(facts: &Facts<'_>, findings: &mut Vec<Finding>) {
    let (tasks, operators) = (&facts.plan.tasks, &facts.plan.operators);
    let (mut explained, mut slow) = (Vec::new(), Vec::new());
    for (index, task) in tasks.iter().enumerate() {
        let is_explained = findings
            .iter()
            .filter_map(|finding| finding.index)
            .any(|named| operators[named].task == index)
            || task
                .inputs
                .iter()
                .any(|&(from, routing)| routing == Routing::Forward && explained[from]);
        let hot = if is_explained { None } else { hot_key(facts, index) };
        explained.push(is_explained || hot.is_some());
        findings.extend(hot);
        if !explained[index] {
            slow.extend(slow_operators(facts, index));
        }
    }
    slow.sort_by(|a, b| b.0.total_cmp(&a.0));
    findings.extend(slow.into_iter().map(|(_, finding)| finding));
}

fn hot_key(facts: &Facts<'_>, task: usize) -> Option<Finding> {
    let plan = &facts.plan.tasks[task];
    let (head, parallelism) = (plan.operators[0], plan.parallelism as f64);
    if plan.parallelism == 1 || plan.inputs.iter().all(|(_, routing)| *routing != Routing::Hash) {
        return None;
    }
    let rates = facts.rates(head, "numRecordsIn");
    let (index, &rate) = rates.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
    let of_all = rate / rates.iter().sum::<f64>();
    let key_share = facts
        .course(Owner::Operator(head), "hotKeyShare", index)
        .mean()
        .map(|within| within * of_all);
    let is_skewed = match key_share {
        // A key that is less than a subtask's fair share could be given a subtask of its own.
        Some(share) => share > 1.15 / parallelism && share > of_all / 2.0,
        None => {
            of_all > 2.5 * (1.0 - of_all) / (parallelism - 1.0)
                && rate * facts.window().seconds() > 100.0
        }
    };
    if !is_skewed {
        return None;
    }

    // The cost may lie in a later task, which has the same skew.
    let follows = |later: &usize| {
        let first = |task: usize| {
            facts.plan.tasks[task]
                .inputs
                .first()
                .filter(|(_, routing)| *routing == Routing::Forward)
                .map(|&(from, _)| from)
        };
        std::iter::successors(Some(*later), |&task| first(task)).any(|earlier| earlier == task)
    };
    let subtasks =
        (task..facts.plan.tasks.len()).filter(follows).map(|task| Subtask { facts, task, index });
    let subtask = subtasks.max_by(|a, b| a.share("busy").total_cmp(&b.share("busy")))?;
    let (busy, skewed) = (subtask.share("busy"), subtask.load_of_skew(of_all));
    let hurts = skewed >= DOMINANT
        && is_fault(pace_before(facts, head).0, skewed * 1000.0 / rate, LONG / 10.0);

    let key = facts.names.hot_key(head, index);
    let evidence = match key.as_ref().zip(key_share) {
        Some((key, share)) => {
            format!("The key {key} has {} of its records, all in subtask {index}", percent(share))
        }
        None => format!("Subtask {index} of {parallelism} gets {} of its records", percent(of_all)),
    };
    let verdict = if key.is_some() {
        "More parallelism will not help, since a key has one subtask."
    } else {
        "If that is one key, more parallelism will not help."
    };
    let advice = format!(
        "{verdict} Combine its records before key_by, split it with a suffix and merge the results, or filter it out."
    );
    let finding = facts.finding(
        FindingKind::HotKey,
        Some(head),
        format!("{evidence}, which is busy {} of the time.", percent(busy)),
        advice,
    );
    let key = key.map(|key| serde_json::from_str(&key).unwrap_or(serde_json::Value::String(key)));
    hurts.then(|| {
        finding
            .with("key", key)
            .with("key_share", key_share)
            .with("subtask", index)
            .with("subtask_share", of_all)
            .with("busy", busy)
    })
}

/// Each with its busy share.
fn slow_operators(facts: &Facts<'_>, task: usize) -> Vec<(f64, Finding)> {
    let plan = &facts.plan.tasks[task];
    let subtasks = (0..plan.parallelism).map(|index| Subtask { facts, task, index });
    let saturated = Vec::from_iter(
        subtasks.filter(|subtask| subtask.share("busy") >= DOMINANT && subtask.is_saturated()),
    );
    // Flink times only whole chains.
    let is_timed = saturated.iter().any(|subtask| {
        facts.share(Owner::Operator(plan.operators[0]), "busy", subtask.index).is_some()
    });
    let suspects = plan
        .operators
        .iter()
        .filter(|&&operator| facts.plan.operators[operator].role != Role::Source);
    let finding = |&operator: &usize| {
        let owner = if is_timed { Owner::Operator(operator) } else { Owner::Task(task) };
        let loads = saturated
            .iter()
            .filter_map(|subtask| Some((facts.share(owner, "busy", subtask.index)?, *subtask)));
        let (busy, subtask) =
            loads.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(busy, _)| *busy >= DOMINANT)?;
        let finding = slow_operator(subtask, operator, busy)?;
        Some((
            busy,
            if is_timed {
                finding
            } else {
                Finding { operator: Some(plan.name.clone()), ..finding }
            },
        ))
    };
    suspects.take(if is_timed { usize::MAX } else { 1 }).filter_map(finding).collect()
}

fn slow_operator(subtask: Subtask<'_>, operator: usize, busy: f64) -> Option<Finding> {
    let (facts, task) = (subtask.facts, &subtask.facts.plan.tasks[subtask.task]);
    let (cost, (pace, source)) =
        (cost(facts, operator, subtask.index, busy), pace_before(facts, operator));
    if !is_fault(pace, cost, LONG) {
        return None;
    }
    let (activity, rate) =
        (subtask.activity(busy), facts.rates(operator, "numRecordsIn").iter().sum::<f64>());
    let backlog = match pace {
        Pace::Behind(backlog) if backlog.is_growing() => Some(backlog),
        _ => None,
    };
    let needed = backlog
        .and_then(|backlog| backlog.demand())
        .map(|demand| (task.parallelism as f64 * demand * HEADROOM).ceil() as usize);

    let doing = match activity {
        Some(Activity::Computes) => "computes",
        Some(Activity::Blocks) => "waits within its calls",
        Some(Activity::Awaits) => "waits for something outside the job",
        None => "is busy",
    };
    let mut evidence = match cost.is_finite() {
        true => format!(
            "It {doing} {} of the time, {} for each record, and takes {}.",
            percent(busy),
            Unit::Millis.show(cost),
            Unit::PerSecond.show(rate)
        ),
        false => format!(
            "It {doing} {} of the time, and subtask {} has finished no record.",
            percent(busy),
            subtask.index
        ),
    };
    evidence.extend(
        backlog.map(|backlog| format!(" {} is {}.", facts.plan.label(source), backlog.words())),
    );

    let mut advice = Vec::from([match needed {
        _ if cost.is_infinite() => {
            "It is stuck or nearly so, and more parallelism will not help.".into()
        }
        Some(needed) => {
            format!("A parallelism of {needed}, up from {}, would keep up.", task.parallelism)
        }
        None => format!(
            "Each further subtask would take about {} more.",
            Unit::PerSecond.show(rate / task.parallelism as f64)
        ),
    }]);
    let cores =
        facts.status.cores().filter(|&cores| cores < needed.unwrap_or(task.parallelism + 1));
    advice.push(match (activity, cores) {
        (Some(Activity::Computes), Some(cores)) => format!("That takes more than the {cores} cores that the job has, so make the function cheaper too."),
        (Some(Activity::Computes) | None, _) => "Or make the work cheaper.".into(),
        (Some(Activity::Blocks), _) => "Its waiting holds up the other tasks of its worker: use an async map, or batch its calls.".into(),
        (Some(Activity::Awaits), _) => "Look at the server or the reader that it waits for. If it makes calls, let more be under way at once.".into(),
    });
    if task.parallelism == 1 && task.inputs.is_empty() && cost.is_finite() {
        advice.push("It has its source's parallelism until a rebalance().".into());
    }
    let finding =
        facts.finding(FindingKind::SlowOperator, Some(operator), evidence, advice.join(" "));
    let activity =
        activity.map(|activity| if activity == Activity::Computes { "computes" } else { "waits" });
    Some(
        finding
            .with("busy", busy)
            .with("activity", activity)
            .with("ms_per_record", cost)
            .with("records_per_second", rate)
            .with("parallelism", task.parallelism)
            .with("parallelism_needed", needed),
    )
}
