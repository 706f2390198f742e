//! Where a job is put together and started.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use streamgauge_metrics::Config;
use streamgauge_metrics::reporters::Reporter;

use super::options::HELP;
use crate::checkpoint::{DIR, INTERVAL, Recovery};
use crate::connectors::{
    BlockingIter, Lines, ParallelIter, SerialIter, SocketSource, Source, SourceReader,
};
use crate::operators::{Filter, SourceOperator};
use crate::plan::{Node, Role};
use crate::runtime::{Launch, local_wire, serde_wire};
use crate::settings::{MARKER_INTERVAL, PARALLELISM};
use crate::{
    AlertRule, Data, DataStream, JobError, JobHandle, JobResult, LaunchOptions, Parameters,
};

/// Holds one job's streams and settings until it is executed. Clones share them.
#[derive(Clone, Default)]
pub struct Environment(Rc<RefCell<Draft>>);

#[derive(Default)]
struct Draft {
    launch: Launch,
    executed: bool,
}

impl Environment {
    /// An environment that leaves the process alone: it reads no arguments, installs no logger,
    /// handles no signals, and serves no web UI unless `rest.port` is set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The environment of a program that is a job. It [launches](Self::launch) with the
    /// [options](LaunchOptions) of the command line. `--help` prints them and exits.
    pub fn from_args() -> Result<Self, JobError> {
        let args = std::env::args_os().skip(1).map(|arg| arg.into_string());
        let args = args.collect::<Result<Vec<String>, _>>();
        let args = args.map_err(|arg| JobError::System(format!("{arg:?} is not UTF-8").into()))?;
        if args.iter().any(|arg| arg == "--help" || arg == "-h") {
            let _ = writeln!(std::io::stdout(), "{HELP}");
            std::process::exit(0);
        }
        log_to_stderr();
        Self::launch(LaunchOptions::parse(args)?)
    }

    /// An environment that logs to standard error, unless a `tracing` subscriber is set already.
    /// Ctrl-C or SIGTERM [stops](JobHandle::stop) its job, and a second one quits the process.
    /// The job serves its web UI on port 8081 of loopback, or the next free one.
    pub fn launch(options: LaunchOptions) -> Result<Self, JobError> {
        log_to_stderr();
        let config = options.read_config()?;
        let LaunchOptions { summary, report, parameters, .. } = options;
        let launch =
            Launch { config, parameters, summary, report, owns_process: true, ..Launch::default() };
        Ok(Self(Rc::new(RefCell::new(Draft { launch, executed: false }))))
    }

    /// Sets one key of the configuration, over what the command line gave.
    pub fn set(&self, key: &str, value: impl Display) -> &Self {
        self.0.borrow_mut().launch.config.set(key, value);
        self
    }

    /// Sets every key of `config`.
    pub fn configure(&self, config: &Config) -> &Self {
        config.iter().fold(self, |env, (key, value)| env.set(key, value))
    }

    /// The configuration so far.
    pub fn config(&self) -> Config {
        self.0.borrow().launch.config.clone()
    }

    /// Sets `parallelism.default`.
    pub fn set_parallelism(&self, parallelism: usize) -> &Self {
        self.set(PARALLELISM, parallelism)
    }

    /// Sets `execution.checkpointing.interval` and `execution.checkpointing.dir`.
    pub fn enable_checkpointing(&self, interval: Duration, folder: impl AsRef<Path>) -> &Self {
        self.set(INTERVAL, format_args!("{} us", interval.as_micros()))
            .set(DIR[0], folder.as_ref().display())
    }

    /// Whether the settings so far turn checkpoints on.
    pub fn has_checkpoints(&self) -> bool {
        Recovery::read(&self.config()).is_ok_and(|recovery| recovery.checkpoints.is_some())
    }

    /// Sets `metrics.latency.interval`: how often each subtask of a source sends a latency marker.
    pub fn set_latency_tracking_interval(&self, interval: Duration) -> &Self {
        self.set(MARKER_INTERVAL, format_args!("{} us", interval.as_micros()))
    }

    /// The job's parameters.
    pub fn parameters(&self) -> Parameters {
        self.0.borrow().launch.parameters.clone()
    }

    /// Replaces the job's parameters.
    pub fn set_parameters(&self, parameters: Parameters) -> &Self {
        self.0.borrow_mut().launch.parameters = parameters;
        self
    }

    /// Adds a reporter to those of the configuration. Settings under its name give it an interval,
    /// filters and variables, as they do any other.
    pub fn add_reporter(&self, name: &str, reporter: impl Reporter) -> &Self {
        self.0.borrow_mut().launch.reporters.push((name.into(), Box::new(reporter)));
        self
    }

    /// Adds an alert rule, or changes the ready-made one of its name, by setting its keys.
    pub fn add_alert_rule(&self, rule: AlertRule) -> &Self {
        self.configure(&rule.into())
    }

    /// The records of a source.
    pub fn add_source<S: Source>(&self, source: S) -> DataStream<<S::Reader as SourceReader>::Out> {
        let (role, name) =
            (Role::Source { parallel: source.is_parallel() }, source.name().to_owned());
        let node =
            Node::new(role, &name, Vec::new(), move |ctx| SourceOperator::open(ctx, &source));
        let wire = serde_wire::<<S::Reader as SourceReader>::Out>();
        DataStream::new(self.clone(), self.add(node), 0, wire)
    }

    /// The items of a collection or an iterator, from one subtask. The iterator runs on a worker,
    /// so one that waits belongs in [`from_blocking_iter`](Self::from_blocking_iter).
    pub fn from_iter<I>(&self, items: I) -> DataStream<I::Item>
    where
        I: IntoIterator<Item: Data> + Clone + Send + 'static,
    {
        self.add_source(SerialIter::new(items))
    }

    /// The items that `share(subtask, parallelism)` gives each subtask.
    pub fn from_parallel_iter<I: IntoIterator<Item: Data> + 'static>(
        &self,
        share: impl Fn(usize, usize) -> I + Send + Sync + 'static,
    ) -> DataStream<I::Item> {
        self.add_source(ParallelIter(share))
    }

    /// The items of an iterator that may wait, such as a channel's receiver. It gets a thread of
    /// its own.
    pub fn from_blocking_iter<I>(&self, items: I) -> DataStream<I::Item>
    where
        I: IntoIterator<Item: Data> + Send + 'static,
    {
        self.add_source(BlockingIter::new(items))
    }

    /// The lines that a server sends, until it closes the connection.
    pub fn socket_text_stream(&self, host: &str, port: u16) -> DataStream<String> {
        self.add_source(SocketSource::new(host, port, Lines))
    }

    /// Runs the job to its end.
    pub fn execute(self, name: &str) -> Result<JobResult, JobError> {
        self.execute_detached(name)?.wait()
    }

    /// Starts the job, and returns at once.
    pub fn execute_detached(self, name: &str) -> Result<JobHandle, JobError> {
        JobHandle::start(name, self.take_launch()?)
    }

    pub(crate) fn take_launch(&self) -> Result<Launch, JobError> {
        let mut draft = self.0.borrow_mut();
        if std::mem::replace(&mut draft.executed, true) {
            return Err(JobError::Plan("an environment runs one job; make a new one".into()));
        }
        Ok(std::mem::take(&mut draft.launch))
    }

    /// A stream of any type from a source that is never opened, for whoever feeds its reader by hand.
    pub(crate) fn placeholder<T: 'static>(&self) -> DataStream<T> {
        let node = Node::new(Role::Source { parallel: true }, "Input", Vec::new(), |_| {
            Err::<Filter<T, fn(&T) -> bool>, _>("a placeholder cannot be opened".into())
        });
        DataStream::new(self.clone(), self.add(node), 0, local_wire::<T>())
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn add(&self, node: Node) -> usize {
        let nodes = &mut self.unexecuted().launch.plan.nodes;
        nodes.push(node);
        nodes.len() - 1
    }

    pub(super) fn edit<R>(&self, node: usize, edit: impl FnOnce(&mut Node) -> R) -> R {
        edit(&mut self.unexecuted().launch.plan.nodes[node])
    }

    pub(super) fn note_mistake(&self, mistake: String) {
        self.unexecuted().launch.plan.mistake.get_or_insert(mistake);
    }

    fn unexecuted(&self) -> std::cell::RefMut<'_, Draft> {
        assert!(
            !self.0.borrow().executed,
            "a job's streams cannot change once it has been executed"
        );
        self.0.borrow_mut()
    }
}

fn log_to_stderr() {
    let logger = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
    let _ = logger.log_internal_errors(false).try_init();
}
