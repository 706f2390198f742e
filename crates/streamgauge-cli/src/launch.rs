//! The flags that every job takes.

use std::path::PathBuf;

use streamgauge::metrics::reporters::{Prometheus, Reporters};
use streamgauge::{AlertRule, Environment, LaunchOptions, Result, monitor};

#[derive(clap::Args)]
#[command(next_help_heading = "Job")]
pub struct JobFlags {
    /// Subtasks of each operator [default: the number of cores]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    parallelism: Option<u16>,
    /// Flink's flink-conf.yaml or config.yaml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// One setting, over those of the file
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    definitions: Vec<String>,
    /// Write the job's state and accumulators there, as JSON
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
    /// Write its web pages there when it ends, as one HTML file
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Start over, and not from the last checkpoint
    #[arg(long)]
    pub fresh: bool,
}

impl JobFlags {
    /// An environment that reports to Prometheus unless another reporter is configured.
    pub fn environment(self) -> Result<Environment> {
        let mut options = LaunchOptions::default();
        (options.parallelism, options.config) = (self.parallelism.map(usize::from), self.config);
        (options.definitions, options.summary) = (self.definitions, self.summary);
        (options.report, options.fresh) = (self.report, self.fresh);
        let env = Environment::launch(options)?;
        if !Reporters::are_configured(&env.config()) {
            env.add_reporter("prom", Prometheus::default());
        }
        // Here an error is a kind of event, and not a record that a function failed on.
        let config = env.config();
        let rule = |option: &str| format!("alerts.rule.error-rate.{option}");
        let is_changed = config.iter().any(|(key, _)| key.starts_with(&rule("")));
        if config.get(&rule("metric")).is_none()
            && (is_changed || monitor::Settings::has_ready_made_alerts(&config))
        {
            env.add_alert_rule(
                AlertRule::new("error-rate")
                    .metric("accumulators.errors")
                    .divided_by("accumulators.events"),
            );
        }
        Ok(env)
    }
}

/// Has the processes of a job refuse each other unless they were given the same `options`.
pub fn agree_on(env: &Environment, options: &str) {
    const JOB_VERSION: &str = "cluster.job-version";
    let config = env.config();
    if config.get("cluster.hosts").is_some() {
        env.set(
            JOB_VERSION,
            format!("{} {options}", config.get(JOB_VERSION).unwrap_or_default()).trim_start(),
        );
    }
}
