//! Runs one workload and prints one line of JSON, as `flink/run.sh` does for Flink.

mod bare;
mod event;
#[cfg(feature = "kafka")]
mod kafka;
mod latency;
mod nexmark;
mod operators;
mod pages;
mod pauses;
mod resources;
mod restore;
mod run;
mod scrape;
mod sensor;
mod sinks;
mod workloads;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use clap::{Parser, ValueEnum};
use serde::Serialize;
use serde_json::json;
use streamgauge::accumulators::AccumulatorValue;
use streamgauge::metrics::Config;
use streamgauge::{Environment, Result};
use tempfile::TempDir;

use crate::event::Text;
use crate::operators::Operator;
use crate::run::Run;

#[global_allocator]
static ALLOCATOR: streamgauge::MiMalloc = streamgauge::MiMalloc;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Workload {
    /// Classifies the lines of --input
    Sensor,
    /// The same with no job around it
    BareSensor,
    /// Writes --input
    GenSensor,
    /// The --query, on the events of --input
    Nexmark,
    /// Writes those
    GenNexmark,
    /// A counter, a meter and a histogram for each event
    Metrics,
    /// Three keyed states
    Alert,
    /// Tumbling event-time windows
    Window,
    /// The same from one topic of --server to another
    #[cfg(feature = "kafka")]
    Kafka,
    /// Writes the first of those
    #[cfg(feature = "kafka")]
    GenKafka,
    /// Events into the --store at --server
    Sink,
    /// The same with no job around them
    BareClient,
    /// A job for --operator
    Operator,
    /// How long events take that come at --rate for --seconds
    Latency,
    /// The longest that a keyed operator with --keys goes without a record
    Pauses,
    /// Launch to first output, and peak memory, of a tiny keyed job
    Startup,
    /// The share of a core that a windowed job uses while no event comes
    Idle,
    /// Memory, early and late, of an endless job whose sink sleeps for each event
    SlowSink,
    /// A Prometheus scrape of --events counters
    Scrape,
    /// One report of --events counters, by each reporter that --set turns on
    Reports,
    /// A savepoint of --keys, and a start from it
    Restore,
    /// The web pages and REST calls of 50 operators, after --seconds
    Pages,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// Cow<'static, str>
    Literal,
    /// A new String for each event
    String,
}

#[derive(Parser)]
#[command(about)]
struct Options {
    workload: Workload,
    /// [default: 10,000,000; 1,000 for startup; 100,000 for scrape and reports; the lines of the file for sensor]
    #[arg(long)]
    events: Option<u64>,
    #[arg(long, default_value_t = 1)]
    parallelism: usize,
    /// Identical jobs to run first, except before startup
    #[arg(long, default_value_t = 1)]
    warmup: u32,
    #[arg(long)]
    input: Option<PathBuf>,
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9092")]
    server: String,
    #[arg(long, value_enum, default_value_t = sinks::Store::Redis)]
    store: sinks::Store,
    /// The type of an event's kind
    #[arg(long, value_enum, default_value_t = Kind::Literal)]
    kind: Kind,
    #[arg(long, required_if_eq("workload", "operator"))]
    operator: Option<Operator>,
    #[arg(long, default_value_t = 0)]
    query: u8,
    /// The size of a sliding window, in slides
    #[arg(long, default_value_t = 5)]
    ratio: u32,
    #[arg(long, default_value_t = 10_000_000)]
    keys: u64,
    /// Take checkpoints this often, into a temporary folder
    #[arg(long)]
    checkpoint_ms: Option<u64>,
    /// Events per second
    #[arg(long, default_value_t = 100_000)]
    rate: u64,
    #[arg(long, default_value_t = 20)]
    seconds: u64,
    /// How many of the first seconds do not count
    #[arg(long, default_value_t = 5)]
    skip_seconds: u64,
    /// Whether a scrape has the long labels
    #[arg(long, default_value = "lean", value_parser = ["lean", "all"])]
    labels: String,
    /// Fetch so many web pages every 2 s, as a browser's tabs do
    #[arg(long, default_value_t = 0)]
    open_pages: u32,
    /// Any setting
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// When the process was launched, in milliseconds since the epoch [default: when main began]
    #[arg(long)]
    launched: Option<u64>,
}

#[derive(Serialize)]
struct Report {
    workload: Workload,
    events: u64,
    parallelism: usize,
    seconds: f64,
    events_per_s: u64,
    check: BTreeMap<&'static str, i64>,
    cpu_seconds: f64,
    cold_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    alerts: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_output_ms: Option<u128>,
    peak_rss_mb: Option<u64>,
}

impl Options {
    fn events(&self) -> u64 {
        self.events.unwrap_or(match self.workload {
            Workload::Startup => 1_000,
            Workload::Scrape | Workload::Reports => 100_000,
            Workload::Latency => self.rate * self.seconds,
            Workload::Pauses => 10 * self.keys,
            _ => 10_000_000,
        })
    }

    fn input(&self) -> Result<&Path> {
        Ok(self.input.as_deref().ok_or("this workload needs --input")?)
    }

    fn config(&self) -> Result<Config> {
        let mut config = Config::default();
        config.set("parallelism.default", self.parallelism);
        self.set.iter().try_for_each(|setting| config.define(setting).map(drop))?;
        Ok(config)
    }

    /// With the folder of its checkpoints.
    fn environment(&self) -> Result<(Environment, TempDir)> {
        let env = Environment::new();
        // A job that is a program serves its pages.
        env.set("rest.port", 0).configure(&self.config()?);
        let folder = TempDir::new()?;
        if let Some(millis) = self.checkpoint_ms {
            env.enable_checkpointing(Duration::from_millis(millis), &folder);
        }
        Ok((env, folder))
    }

    fn execute<S: Text>(&self) -> Result<Run> {
        let ((env, _folder), run) = (self.environment()?, Run::default());
        let events = || workloads::events::<S>(&env, &run, self.events());
        match self.workload {
            Workload::Sensor => workloads::sensor(&env, &run, self.input()?),
            Workload::BareSensor => {
                return bare::sensor(&run, self.input()?, self.parallelism as u64).map(|()| run);
            }
            Workload::Nexmark => {
                static FILE: OnceLock<std::io::Result<Vec<u8>>> = OnceLock::new();
                let input = self.input()?;
                let file = FILE.get_or_init(|| std::fs::read(input)).as_ref();
                nexmark::build(&env, &run, self.query, file.map_err(ToString::to_string)?)?;
            }
            Workload::Metrics => workloads::metrics(events(), &run),
            Workload::Alert => workloads::alert(events(), &run),
            Workload::Window => {
                env.set_latency_tracking_interval(Duration::from_millis(10));
                workloads::tally_windows(workloads::windowed(events()), &run);
            }
            #[cfg(feature = "kafka")]
            Workload::Kafka => kafka::window(&env, &run, &self.server),
            Workload::Startup => workloads::startup(events(), &run),
            Workload::Operator => {
                let operator = self.operator.ok_or("this workload needs --operator")?;
                operator.build(&env, &run, self.events(), self.ratio);
            }
            other => unreachable!("{other:?} is not timed"),
        }
        let job = env.execute_detached("bench")?;
        pages::keep_open(&job, self.open_pages)?;
        for (name, value) in job.wait()?.accumulators().values() {
            if let AccumulatorValue::Json(value) = value {
                run.add(&name, serde_json::from_value(value)?);
            }
        }
        Ok(run)
    }
}

fn measure(options: &Options, launched: SystemTime) -> Result<Report> {
    let execute = || match options.kind {
        Kind::Literal => options.execute::<Cow<'static, str>>(),
        Kind::String => options.execute::<String>(),
    };
    let (workload, cold) = (options.workload, execute()?);
    let warmups = if workload == Workload::Startup { 0 } else { options.warmup };
    let run = (0..warmups).try_fold(cold.clone(), |_, _| execute())?;

    let checks: &[&str] = match workload {
        Workload::Sensor | Workload::BareSensor => &["all", "exception", "normal", "chars"],
        Workload::Metrics | Workload::Nexmark => &["count", "sum"],
        Workload::Alert => &["records", "errors", "evaluations"],
        Workload::Window => &["windows", "count", "sum"],
        #[cfg(feature = "kafka")]
        Workload::Kafka => &["windows", "count", "sum"],
        Workload::Startup => &["records", "count_sum"],
        _ => options.operator.map_or(&[], Operator::checks),
    };
    let events = if matches!(workload, Workload::Sensor | Workload::BareSensor) {
        run.total("lines") as u64
    } else {
        options.events()
    };
    if let Some(stated) = options.events.filter(|&stated| stated != events) {
        return Err(format!("the input has {events} lines, not {stated}").into());
    }
    let (seconds, cpu_seconds) = run.seconds()?;
    let first_output = run.first_output().filter(|_| workload == Workload::Startup);
    Ok(Report {
        workload,
        events,
        parallelism: options.parallelism,
        seconds,
        events_per_s: (events as f64 / seconds) as u64,
        check: checks.iter().map(|&name| (name, run.total(name))).collect(),
        cpu_seconds,
        cold_seconds: cold.seconds()?.0,
        alerts: (workload == Workload::Alert).then(|| run.total("alerts")),
        first_output_ms: first_output
            .map(|at| at.duration_since(launched))
            .transpose()?
            .map(|after| after.as_millis()),
        peak_rss_mb: resources::peak_rss_mb(),
    })
}

fn main() -> Result<()> {
    let (began, options) = (SystemTime::now(), Options::parse());
    let since_epoch = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
    let skipped = Duration::from_secs(options.skip_seconds);
    let line = match options.workload {
        Workload::GenSensor => {
            event::write_sensor_file(options.input()?, options.events())?;
            let bytes = options.input()?.metadata()?.len();
            json!({"workload": "gen-sensor", "events": options.events(), "bytes": bytes})
                .to_string()
        }
        Workload::GenNexmark => {
            nexmark::events::write(options.input()?, options.events())?;
            json!({"workload": "gen-nexmark", "events": options.events()}).to_string()
        }
        #[cfg(feature = "kafka")]
        Workload::GenKafka => {
            kafka::write_events(&options.server, options.events())?;
            json!({"workload": "gen-kafka", "events": options.events()}).to_string()
        }
        Workload::Sink => {
            let (env, _folder) = options.environment()?;
            sinks::by_sink(env, options.store, &options.server, options.events())?.to_string()
        }
        Workload::BareClient => sinks::by_bare_client(
            options.store,
            &options.server,
            options.events(),
            options.parallelism,
        )?
        .to_string(),
        Workload::Scrape => {
            scrape::measure(options.events(), options.labels == "lean")?.to_string()
        }
        Workload::Reports => {
            scrape::measure_reports(options.environment()?.0, options.events())?.to_string()
        }
        Workload::Restore => {
            let ((first, folder), (second, _folder)) =
                (options.environment()?, options.environment()?);
            restore::measure([first, second], options.keys, folder.path())?.to_string()
        }
        Workload::Latency => {
            let (env, _folder) = options.environment()?;
            latency::measure(env, options.events(), options.rate, skipped)?.to_string()
        }
        Workload::Pauses => {
            let (env, _folder) = options.environment()?;
            pauses::measure(env, options.keys, options.events())?.to_string()
        }
        Workload::Pages => {
            let (env, _folder) = options.environment()?;
            pages::measure(env, Duration::from_secs(options.seconds))?.to_string()
        }
        Workload::Idle => resources::idle(&options.config()?, skipped)?.to_string(),
        Workload::SlowSink => resources::slow_sink(&options.config()?, skipped)?.to_string(),
        _ => {
            serde_json::to_string(&measure(&options, options.launched.map_or(began, since_epoch))?)?
        }
    };
    println!("{line}");
    Ok(())
}
