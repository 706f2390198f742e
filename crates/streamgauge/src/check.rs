//! What a job would make of a configuration, without running one.

use streamgauge_metrics::reporters::{Preview, Reporters};
use streamgauge_metrics::{Config, ConfigError, Registry, Scope, Snapshot};

use crate::settings::{MAX_PARALLELISM, OtherKeys, Settings};

/// The verdict on a configuration.
#[derive(Debug)]
#[non_exhaustive]
pub struct ConfigCheck {
    /// What would stop a job from starting.
    pub problems: Vec<ConfigError>,
    /// What would not, but may come as a surprise.
    pub notes: Vec<String>,
    /// Each reporter whose settings are sound, by name.
    pub reporters: Vec<(String, Preview)>,
}

impl ConfigCheck {
    /// Opens no connection and no port, so it cannot tell whether servers are up or ports are free.
    pub fn of(config: &Config) -> Self {
        let (OtherKeys { mut problems, ignored }, reporters) =
            (OtherKeys::of(config), Reporters::plan(config, Vec::new()));
        let settings = Settings::read_own_keys(config).or_else(|problem| {
            problems.push(problem);
            Settings::read_own_keys(&Config::default())
        });
        let settings = settings.expect("the defaults are sound");
        problems.extend(streamgauge_monitor::Settings::read(config, true).err());
        problems.extend_from_slice(reporters.problems());
        let too_wide = (settings.parallelism > settings.key_groups.into()).then(|| {
            format!(
                "a job with key_by cannot start until {MAX_PARALLELISM} is at least the parallelism"
            )
        });
        let notes = reporters.notes().iter().cloned().chain(too_wide).chain(ignored).collect();
        let reporters = reporters.preview(&examples(&settings));
        problems.extend(shared_ports(&reporters));
        Self { problems, notes, reporters }
    }
}

fn shared_ports(reporters: &[(String, Preview)]) -> impl Iterator<Item = ConfigError> {
    reporters.iter().enumerate().filter_map(|(position, (name, preview))| {
        let (_, port) = preview.needs.as_ref()?;
        let (other, _) =
            reporters[..position].iter().find(|(_, other)| other.needs == preview.needs)?;
        let problem = format_args!("reporter {other} has port {port} too; choose another");
        Some(ConfigError::new(format_args!("metrics.reporter.{name}.port"), problem))
    })
}

/// Some metrics of an imagined job, at several levels, for filters that leave only some.
fn examples(settings: &Settings) -> Snapshot {
    const ID: &str = "cbc357ccb763df2852fee8c4fc7d55f2";
    let (registry, job_id) = (Registry::default(), "0".repeat(ID.len()));
    let process = settings.process_scope();
    let task =
        process.job(&job_id, "MyJob").task(ID, "Source: Custom Source -> My Map -> Sink: es", 0, 0);
    registry.group(task.clone()).counter("numRecordsOut");
    let operator = registry.group(task.operator(ID, "Source: Custom Source"));
    operator.counter("numRecordsIn");
    operator.gauge("busyTimeMsPerSecond").set(0.0);
    registry
        .group(process)
        .add_group("Status")
        .add_group("JVM")
        .add_group("CPU")
        .gauge("Load")
        .set(0.0);
    registry
        .group(Scope::job_manager(&settings.host).job(&job_id, "MyJob"))
        .gauge("uptime")
        .set(0.0);
    registry.snapshot()
}
