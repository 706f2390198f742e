//! The settings that make a process one of several.

use std::time::Duration;

use streamgauge_metrics::{Config, ConfigError};

use crate::checkpoint::FRESH;

pub(super) const HOSTS: &str = "cluster.hosts";
pub(super) const PROCESS: &str = "cluster.process-id";
pub(super) const BIND: &str = "cluster.bind-address";
pub(super) const JOB_VERSION: &str = "cluster.job-version";
pub(super) const TIMEOUT: &str = "cluster.timeout";
const SECRET: &str = "cluster.secret";
pub(super) const SECRET_VARIABLE: &str = "STREAMGAUGE_CLUSTER_SECRET";

pub(crate) const KEYS: [&str; 6] = [HOSTS, PROCESS, BIND, JOB_VERSION, TIMEOUT, SECRET];

/// Connections and their threads grow with the square of this.
const MOST_PROCESSES: usize = 64;
const SHORTEST_SECRET: usize = 16;

#[derive(Clone)]
pub(crate) struct Settings {
    /// The `host:port` of each process. It is empty for a job that runs in one.
    pub(super) hosts: Vec<String>,
    /// It may be left out of a file that all processes share, so only starting needs it.
    pub(super) process: Option<usize>,
    pub(super) bind: Option<String>,
    /// The silence after which a process counts as lost.
    pub(super) timeout: Duration,
    secret: Option<String>,
}

impl Settings {
    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let hosts = config.list(HOSTS).unwrap_or_default();
        for (index, entry) in hosts.iter().enumerate() {
            let is_whole = |(host, port): (&str, &str)| {
                !host.is_empty()
                    && !host.contains([' ', '/'])
                    && port.parse::<u16>().is_ok_and(|port| port > 0)
            };
            if !entry.rsplit_once(':').is_some_and(is_whole) {
                let problem = format_args!("expected HOST:PORT for each process, not {entry:?}");
                return Err(ConfigError::new(HOSTS, problem));
            }
            if hosts[..index].contains(entry) {
                return Err(ConfigError::new(HOSTS, format_args!("{entry} is named twice")));
            }
        }
        if hosts.len() > MOST_PROCESSES {
            let problem = format_args!("a job has at most {MOST_PROCESSES} processes");
            return Err(ConfigError::new(HOSTS, problem));
        }
        if hosts.is_empty() && config.get(PROCESS).is_some() {
            return Err(ConfigError::new(PROCESS, format_args!("it needs {HOSTS}")));
        }
        if hosts.len() > 1 && config.flag(FRESH)? == Some(true) {
            let problem = "each restart of process 0 would start the job over; stop all processes and empty the folder of checkpoints";
            return Err(ConfigError::new("--fresh", problem));
        }
        let timeout = config.duration(TIMEOUT)?.unwrap_or(Duration::from_secs(5));
        if !(100..=3_600_000).contains(&timeout.as_millis()) {
            return Err(ConfigError::new(TIMEOUT, "expected from 100 ms to 1 h"));
        }
        Ok(Self {
            process: config.number(PROCESS, 0..=hosts.len().saturating_sub(1))?,
            hosts: hosts.into_iter().map(String::from).collect(),
            bind: config.get(BIND).map(|host| host.trim().trim_matches(['[', ']']).into()),
            timeout,
            secret: config.get(SECRET).map(String::from),
        })
    }

    /// How many processes the job has.
    pub(crate) fn size(&self) -> usize {
        self.hosts.len().max(1)
    }

    pub(crate) fn process(&self) -> usize {
        self.process.unwrap_or(0)
    }

    pub(crate) fn leads(&self) -> bool {
        self.process() == 0
    }

    /// Those of so many subtasks or workers that are in a process.
    pub(crate) fn share(
        &self,
        process: usize,
        count: usize,
    ) -> impl ExactSizeIterator<Item = usize> + use<> {
        (process..count).step_by(self.size())
    }

    /// The same in every process of a job, or `None` if there is only one.
    pub(crate) fn job_id(&self, name: &str) -> Option<u128> {
        let identity = serde_json::json!([name, self.hosts]).to_string();
        (self.size() > 1).then(|| murmur3::murmur3_x64_128_of_slice(identity.as_bytes(), 0))
    }

    /// How messages name a process.
    pub(crate) fn name(&self, process: usize) -> String {
        format!("process {process} at {}", self.hosts[process])
    }

    /// A secret that comes from a file often ends in a line break.
    pub(super) fn secret(&self) -> Result<String, ConfigError> {
        let secret = self.secret.clone().or_else(|| std::env::var(SECRET_VARIABLE).ok());
        let secret = secret.unwrap_or_default().trim().to_owned();
        if secret.len() < SHORTEST_SECRET {
            let problem = format_args!(
                "set it to the same {SHORTEST_SECRET} or more random characters in every process; \
                 `openssl rand -hex 32` makes some"
            );
            return Err(ConfigError::new(SECRET_VARIABLE, problem));
        }
        Ok(secret)
    }
}
