//! The settings of checkpoints and recovery, under Flink 2's keys and Flink 1's.

use std::time::Duration;

use streamgauge_metrics::config::parse_duration;
use streamgauge_metrics::{Config, ConfigError};
use streamgauge_monitor::plan;

use super::restart::Strategy;
use super::storage::Location;

pub(crate) const INTERVAL: &str = "execution.checkpointing.interval";
pub(crate) const FRESH: &str = "execution.state-recovery.fresh";
pub(crate) const DIR: [&str; 2] = ["execution.checkpointing.dir", "state.checkpoints.dir"];
const TIMEOUT: &str = "execution.checkpointing.timeout";
const MIN_PAUSE: &str = "execution.checkpointing.min-pause";
const RETAINED: [&str; 2] =
    ["execution.checkpointing.num-retained", "state.checkpoints.num-retained"];
const TOLERATED: &str = "execution.checkpointing.tolerable-failed-checkpoints";
const START: [&str; 2] = ["execution.state-recovery.path", "execution.savepoint.path"];
pub(super) const IGNORE_UNCLAIMED: [&str; 2] = [
    "execution.state-recovery.ignore-unclaimed-state",
    "execution.savepoint.ignore-unclaimed-state",
];
pub(super) const ALLOW_GAPS: &str = "execution.state-recovery.allow-gaps";

pub(crate) const KEYS: [&[&str]; 7] = [
    &[INTERVAL, FRESH, TIMEOUT, MIN_PAUSE, TOLERATED, ALLOW_GAPS],
    &DIR,
    &RETAINED,
    &START,
    &IGNORE_UNCLAIMED,
    &Strategy::KEYS,
    &Location::KEYS,
];

pub(crate) struct Recovery {
    pub(crate) checkpoints: Option<Schedule>,
    pub(super) timeout: Duration,
    /// The savepoint or checkpoint to start from.
    pub(super) start: Option<Location>,
    pub(super) fresh: bool,
    pub(crate) ignores_unclaimed: bool,
    pub(crate) allows_gaps: bool,
    pub(super) strategy: Strategy,
}

pub(crate) struct Schedule {
    pub(crate) folder: Location,
    pub(super) interval: Duration,
    pub(super) min_pause: Duration,
    pub(super) retained: usize,
    /// How many may fail in a row before the job does.
    pub(super) tolerated: u32,
}

/// The one of a setting's spellings that is used. The newest comes first, and wins.
pub(crate) fn spelling<const N: usize>(config: &Config, keys: [&'static str; N]) -> &'static str {
    keys.into_iter().find(|key| config.get(key).is_some()).unwrap_or(keys[0])
}

/// Longer than any job runs, and short enough to add to any instant.
pub(super) fn bounded(config: &Config, key: &str) -> Result<Option<Duration>, ConfigError> {
    Ok(config.duration(key)?.map(|duration| duration.min(Duration::from_secs(1 << 32))))
}

impl Recovery {
    pub(crate) fn shown_schedule(&self) -> Option<plan::Schedule> {
        self.checkpoints.as_ref().map(|schedule| plan::Schedule {
            folder: schedule.folder.to_string(),
            interval: schedule.interval,
            timeout: self.timeout,
            min_pause: schedule.min_pause,
            retained: schedule.retained,
            tolerated: schedule.tolerated,
        })
    }

    pub(crate) fn strategy_name(&self) -> &'static str {
        match self.strategy {
            Strategy::Never => "none",
            Strategy::FixedDelay { .. } => "fixed-delay",
            Strategy::FailureRate { .. } => "failure-rate",
            Strategy::Exponential(_) => "exponential-delay",
        }
    }

    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let location = |key: &str| {
            let text = config.get(key).filter(|text| !text.trim().is_empty());
            text.map(|text| Location::parse(text, config).map_err(|why| ConfigError::new(key, why)))
                .transpose()
        };
        let interval = |text: &str| match text {
            "-1" => Some(Duration::ZERO),
            _ => parse_duration(text)
                .filter(|time| time.is_zero() || (10..1 << 42).contains(&time.as_millis())),
        };
        let interval = config.read(INTERVAL, "0, or 10 ms or more", interval)?;
        let schedule = |interval| {
            let nowhere = || {
                ConfigError::new(
                    INTERVAL,
                    format_args!("checkpoints need a folder; set {}", DIR[0]),
                )
            };
            Ok::<_, ConfigError>(Schedule {
                folder: location(spelling(config, DIR))?.ok_or_else(nowhere)?,
                interval,
                min_pause: bounded(config, MIN_PAUSE)?.unwrap_or_default(),
                retained: config.number(spelling(config, RETAINED), 1..=10_000)?.unwrap_or(1),
                tolerated: config.number(TOLERATED, 0..=u32::MAX)?.unwrap_or(u32::MAX),
            })
        };
        let checkpoints =
            interval.filter(|interval| !interval.is_zero()).map(schedule).transpose()?;
        let timeout = bounded(config, TIMEOUT)?.unwrap_or(Duration::from_secs(600));
        if timeout < Duration::from_millis(10) {
            return Err(ConfigError::new(TIMEOUT, "expected 10 ms or more"));
        }
        Ok(Self {
            strategy: Strategy::read(config, checkpoints.is_some())?,
            checkpoints,
            timeout,
            start: location(spelling(config, START))?,
            fresh: config.flag(FRESH)?.unwrap_or(false),
            ignores_unclaimed: config.flag(spelling(config, IGNORE_UNCLAIMED))?.unwrap_or(false),
            allows_gaps: config.flag(ALLOW_GAPS)?.unwrap_or(false),
        })
    }
}
