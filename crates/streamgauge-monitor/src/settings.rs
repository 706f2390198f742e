//! The monitor's settings.

use streamgauge_metrics::config::Section;
use streamgauge_metrics::net::Listen;
use streamgauge_metrics::{Config, ConfigError};

use crate::alerts;

pub(crate) const DEFAULT_PORT: u16 = 8081;
const ENABLED: &str = "rest.enabled";
pub(crate) const DIAGNOSIS: &str = "diagnosis.enabled";
const PORTS: [&str; 2] = ["rest.port", "rest.bind-port"];
const NAMES: [&str; 2] = ["rest.bind-address", "rest.address"];
pub(crate) const TOKEN: &str = "rest.token";
const PROTECT_READS: &str = "rest.protect-reads";
pub(crate) const ALLOWED_HOSTS: &str = "rest.allowed-hosts";
pub(crate) const SAVEPOINT_FOLDER: [&str; 2] =
    ["execution.checkpointing.savepoint-dir", "state.savepoints.dir"];

/// What the monitor does for a job.
pub struct Settings {
    pub(crate) rest: Option<Rest>,
    pub(crate) diagnoses: bool,
    pub(crate) alerts: alerts::Settings,
}

pub(crate) struct Rest {
    pub(crate) listen: Listen,
    pub(crate) token: Option<String>,
    /// Whether reading takes the token too.
    pub(crate) protects_reads: bool,
    /// Further names that the server goes by.
    pub(crate) hosts: Vec<String>,
    pub(crate) savepoint_folder: Option<String>,
}

impl Settings {
    /// Whether it reads this key, though that is not among its [`keys`](Self::keys).
    pub fn reads(key: &str) -> bool {
        alerts::PREFIXES.iter().any(|prefix| key.starts_with(prefix))
    }

    /// Whether `config` leaves diagnosis on.
    pub fn diagnoses(config: &Config) -> Result<bool, ConfigError> {
        Ok(config.flag(DIAGNOSIS)?.unwrap_or(true))
    }

    /// Whether `config` turns the ready-made alert rules on.
    pub fn has_ready_made_alerts(config: &Config) -> bool {
        alerts::Settings::read(config).is_ok_and(|alerts| alerts.has_defaults)
    }

    /// The keys of fixed spelling that it reads.
    pub fn keys() -> impl Iterator<Item = &'static str> {
        [
            &[DIAGNOSIS, alerts::DEFAULTS, ENABLED, TOKEN, PROTECT_READS, ALLOWED_HOSTS][..],
            &PORTS,
            &NAMES,
            &SAVEPOINT_FOLDER,
        ]
        .into_iter()
        .flatten()
        .copied()
    }

    /// Unless `config` says, there is a server if it has a port or `serves_by_default` holds.
    pub fn read(config: &Config, serves_by_default: bool) -> Result<Self, ConfigError> {
        let has_port = PORTS.iter().any(|key| config.get(key).is_some());
        let serves = config.flag(ENABLED)?.unwrap_or(serves_by_default || has_port);
        Ok(Self {
            rest: serves.then(|| Rest::read(config)).transpose()?,
            diagnoses: Self::diagnoses(config)?,
            alerts: alerts::Settings::read(config)?,
        })
    }

    /// Without diagnosis and alerts, for a process that sees only a part of the job.
    pub fn only_showing(self) -> Self {
        Self { diagnoses: false, alerts: alerts::Settings::default(), ..self }
    }
}

impl Rest {
    fn read(config: &Config) -> Result<Self, ConfigError> {
        let listen = Listen::near(DEFAULT_PORT)
            .configured(Section { config, prefix: "", name: "rest" })?
            .with_ports_from(config, PORTS[1])?;
        let token = config.get(TOKEN).map(str::trim);
        if token
            .is_some_and(|token| token.is_empty() || !token.bytes().all(|c| c.is_ascii_graphic()))
        {
            return Err(ConfigError::new(
                TOKEN,
                "expected ASCII letters, digits and signs, with no space",
            ));
        }
        let asked_to_protect = config.flag(PROTECT_READS)?;
        if asked_to_protect == Some(false) && !listen.is_loopback() {
            return Err(ConfigError::new(PROTECT_READS, "it can be false only on loopback"));
        }
        let allowed = config.list(ALLOWED_HOSTS).unwrap_or_default();
        if let Some(wrong) = allowed.iter().find(|host| host.contains(['/', '*', ' '])) {
            let problem = format_args!("expected names such as jobs.example.com, not {wrong:?}");
            return Err(ConfigError::new(ALLOWED_HOSTS, problem));
        }
        let hosts = NAMES.iter().filter_map(|key| config.get(key)).chain(allowed);
        Ok(Self {
            protects_reads: asked_to_protect.unwrap_or(!listen.is_loopback()),
            listen,
            token: token.map(String::from),
            hosts: hosts.map(String::from).collect(),
            savepoint_folder: SAVEPOINT_FOLDER
                .iter()
                .find_map(|key| config.get(key))
                .map(String::from),
        })
    }
}
