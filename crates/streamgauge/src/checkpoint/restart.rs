//! Whether a job that has failed starts again, and after how long.

use std::collections::VecDeque;
use std::time::Duration;

use streamgauge_metrics::{Config, ConfigError};

use super::Recovery;
use super::settings::{bounded, spelling};

const TYPE: [&str; 2] = ["restart-strategy.type", "restart-strategy"];
const ATTEMPTS: &str = "restart-strategy.fixed-delay.attempts";
const FIXED_DELAY: &str = "restart-strategy.fixed-delay.delay";
const MOST_FAILURES: &str = "restart-strategy.failure-rate.max-failures-per-interval";
const RATE_INTERVAL: &str = "restart-strategy.failure-rate.failure-rate-interval";
const RATE_DELAY: &str = "restart-strategy.failure-rate.delay";
const FIRST_BACKOFF: &str = "restart-strategy.exponential-delay.initial-backoff";
const LONGEST_BACKOFF: &str = "restart-strategy.exponential-delay.max-backoff";
const MULTIPLIER: &str = "restart-strategy.exponential-delay.backoff-multiplier";
const RESET_AFTER: &str = "restart-strategy.exponential-delay.reset-backoff-threshold";
const JITTER: &str = "restart-strategy.exponential-delay.jitter-factor";
const BACKOFF_ATTEMPTS: &str = "restart-strategy.exponential-delay.attempts-before-reset-backoff";

/// Unless a strategy is named, a job gives up at this many failures in a row with no progress.
const MOST_IN_VAIN: u32 = 3;

#[derive(Clone, Copy)]
pub(super) enum Strategy {
    Never,
    FixedDelay { attempts: u32, delay: Duration },
    FailureRate { most: u32, interval: Duration, delay: Duration },
    Exponential(Backoff),
}

#[derive(Clone, Copy)]
pub(super) struct Backoff {
    first: Duration,
    longest: Duration,
    multiplier: f64,
    jitter: f64,
    reset_after: Duration,
    attempts: u32,
    needs_progress: bool,
}

impl Strategy {
    pub(super) const KEYS: [&str; 13] = [
        TYPE[0],
        TYPE[1],
        ATTEMPTS,
        FIXED_DELAY,
        MOST_FAILURES,
        RATE_INTERVAL,
        RATE_DELAY,
        FIRST_BACKOFF,
        LONGEST_BACKOFF,
        MULTIPLIER,
        RESET_AFTER,
        JITTER,
        BACKOFF_ATTEMPTS,
    ];

    /// The defaults are Flink's.
    pub(super) fn read(config: &Config, has_checkpoints: bool) -> Result<Self, ConfigError> {
        let seconds =
            |key, default| Ok(bounded(config, key)?.unwrap_or(Duration::from_secs(default)));
        let count = |key, default| Ok(config.number(key, 0..=u32::MAX)?.unwrap_or(default));
        let factor = |key, least: f64, most: f64, default| {
            let within =
                |text: &str| text.parse().ok().filter(|factor| (least..=most).contains(factor));
            Ok(config
                .read(key, &format!("a number from {least} to {most}"), within)?
                .unwrap_or(default))
        };
        let key = spelling(config, TYPE);
        let named =
            config.get(key).map(|name| name.trim().to_ascii_lowercase().replace(['-', '_'], ""));
        Ok(match named.as_deref() {
            None if !has_checkpoints => Self::Never,
            Some("none" | "off" | "disable") => Self::Never,
            Some("fixeddelay") => {
                Self::FixedDelay { attempts: count(ATTEMPTS, 1)?, delay: seconds(FIXED_DELAY, 1)? }
            }
            Some("failurerate") => Self::FailureRate {
                most: count(MOST_FAILURES, 1)?,
                interval: seconds(RATE_INTERVAL, 60)?,
                delay: seconds(RATE_DELAY, 1)?,
            },
            None | Some("exponentialdelay") => Self::Exponential(Backoff {
                first: seconds(FIRST_BACKOFF, 1)?,
                longest: seconds(LONGEST_BACKOFF, 60)?,
                multiplier: factor(MULTIPLIER, 1.0, 1000.0, 1.5)?,
                jitter: factor(JITTER, 0.0, 1.0, 0.1)?,
                reset_after: seconds(RESET_AFTER, 3600)?,
                attempts: count(BACKOFF_ATTEMPTS, u32::MAX)?,
                needs_progress: named.is_none(),
            }),
            Some(_) => {
                let expected = "expected none, fixed-delay, failure-rate or exponential-delay";
                return Err(ConfigError::new(key, expected));
            }
        })
    }
}

/// A strategy, and the failures so far.
pub(crate) struct Restarts {
    strategy: Strategy,
    /// When those that still count happened, since the job began.
    failures: VecDeque<Duration>,
    /// How many count, where their times do not matter.
    count: u32,
    in_vain: u32,
}

impl Restarts {
    pub(crate) fn new(recovery: &Recovery) -> Self {
        Self { strategy: recovery.strategy, failures: VecDeque::new(), count: 0, in_vain: 0 }
    }

    /// Notes a failure, and whether a checkpoint has saved new input since the last. Returns the
    /// time to wait, or else why to give up if there is more to say than the failure itself.
    pub(crate) fn after_failure(
        &mut self,
        now: Duration,
        progressed: bool,
    ) -> Result<Duration, Option<String>> {
        self.in_vain = if progressed { 1 } else { self.in_vain.saturating_add(1) };
        self.count = self.count.saturating_add(1);
        let (allowed, count, delay) = match self.strategy {
            Strategy::Never => return Err(None),
            Strategy::FixedDelay { attempts, delay } => (attempts, self.count, delay),
            Strategy::FailureRate { most, interval, delay } => {
                self.failures.retain(|&at| at + interval > now);
                self.failures.push_back(now);
                (most, self.failures.len() as u32, delay)
            }
            Strategy::Exponential(backoff) => {
                if backoff.needs_progress && self.in_vain >= MOST_IN_VAIN {
                    return Err(Some(format!(
                        "gave up after {MOST_IN_VAIN} failures without progress"
                    )));
                }
                if self.failures.pop_back().is_some_and(|last| now >= last + backoff.reset_after) {
                    self.count = 1;
                }
                self.failures.push_back(now);
                (backoff.attempts, self.count, backoff.delay(self.count))
            }
        };
        if count > allowed {
            Err(Some(format!("gave up after {count} failures")))
        } else {
            Ok(delay)
        }
    }
}

impl Backoff {
    fn delay(self, failures: u32) -> Duration {
        let (first, longest) = (self.first.as_secs_f64(), self.longest.as_secs_f64());
        let grown = first * self.multiplier.powi(failures.min(100) as i32 - 1);
        let jittered = grown.min(longest) * (1.0 + self.jitter * (2.0 * fastrand::f64() - 1.0));
        Duration::from_secs_f64(jittered.max(first).min(longest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The delay in milliseconds after each failure, given its second and whether there was progress.
    fn delays(settings: &[&str], failures: &[(u64, bool)]) -> Vec<Option<u128>> {
        let mut config = Config::default();
        let usual = [
            "execution.checkpointing.interval=1s",
            "state.checkpoints.dir=x",
            "restart-strategy.exponential-delay.jitter-factor=0",
        ];
        for setting in usual.iter().chain(settings) {
            config.define(setting).unwrap();
        }
        let mut restarts = Restarts::new(&Recovery::read(&config).unwrap());
        let delay =
            |&(at, progressed)| restarts.after_failure(Duration::from_secs(at), progressed).ok();
        failures.iter().map(delay).map(|delay| Some(delay?.as_millis())).collect()
    }

    #[test]
    fn by_default_it_backs_off_and_gives_up_at_the_third_failure_without_progress() {
        let failures = [(0, false), (9, false), (20, true), (4000, false), (4010, false)];
        assert_eq!(delays(&[], &failures), [Some(1000), Some(1500), Some(2250), Some(1000), None]);
        assert_eq!(delays(&["execution.checkpointing.interval=0"], &failures[..1]), [None]);
    }

    #[test]
    fn flinks_strategies_count_as_flink_does() {
        let failures = [0, 10, 70, 75, 80].map(|at| (at, false));
        let fixed = ["restart-strategy=fixed-delay", "restart-strategy.fixed-delay.attempts=2"];
        assert_eq!(delays(&fixed, &failures[..3]), [Some(1000), Some(1000), None]);
        let rate = [
            "restart-strategy.type=failure-rate",
            "restart-strategy.failure-rate.max-failures-per-interval=2",
        ];
        assert_eq!(delays(&rate, &failures).iter().position(Option::is_none), Some(4));
        let capped = [
            "restart-strategy.type=exponential-delay",
            "restart-strategy.exponential-delay.max-backoff=3s",
        ];
        assert_eq!(delays(&capped, &failures)[3..], [Some(3000); 2]);
    }
}
