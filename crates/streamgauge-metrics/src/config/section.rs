//! The settings below one name, such as a reporter's.

use std::time::Duration;

use super::closest;
use crate::{Config, ConfigError};

/// The keys that begin with `prefix`, `name` and a dot. What follows that is an option.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    /// All the settings.
    pub config: &'a Config,
    /// Such as `metrics.reporter.`.
    pub prefix: &'static str,
    /// Such as the name that a user gave a reporter.
    pub name: &'a str,
}

impl<'a> Section<'a> {
    /// The whole key of an option.
    pub fn key(&self, option: &str) -> String {
        format!("{}{}.{option}", self.prefix, self.name)
    }

    /// An error that names the option's key.
    pub fn error(&self, option: &str, problem: impl std::fmt::Display) -> ConfigError {
        ConfigError::new(self.key(option), problem)
    }

    /// An option that is set and not empty.
    pub fn text(&self, option: &str) -> Option<&'a str> {
        self.config.get(&self.key(option)).filter(|text| !text.is_empty())
    }

    /// The same, or an error that says to set it to `what`.
    pub fn required(&self, option: &str, what: &str) -> Result<&'a str, ConfigError> {
        self.text(option)
            .ok_or_else(|| self.error(option, format_args!("missing; set it to {what}")))
    }

    /// `true` or `false`.
    pub fn flag(&self, option: &str) -> Result<Option<bool>, ConfigError> {
        self.config.flag(&self.key(option))
    }

    /// The value that goes with the option's word, in any case. The first is the default.
    pub fn choice<T: Copy>(&self, option: &str, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        let find = |text: &str| choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        Ok(self.config.read(&self.key(option), &words.join(" or "), find)?.unwrap_or(&choices[0]).1)
    }

    /// A duration from 1 ms to a year.
    pub fn duration(&self, option: &str, default: Duration) -> Result<Duration, ConfigError> {
        let duration = self.config.duration(&self.key(option))?.unwrap_or(default);
        let usable = Duration::from_millis(1)..=Duration::from_secs(365 * 86_400);
        usable
            .contains(&duration)
            .then_some(duration)
            .ok_or_else(|| self.error(option, "expected from 1 ms to 365 d"))
    }

    /// The options `host` and `port`, as `host:port`.
    pub fn address(&self, usual_port: u16) -> Result<String, ConfigError> {
        let host =
            self.required("host", "the server's name or address")?.trim().trim_matches(['[', ']']);
        let port = self.config.number(&self.key("port"), 1..=u16::MAX)?.unwrap_or(usual_port);
        if host.parse::<std::net::Ipv6Addr>().is_ok() {
            Ok(format!("[{host}]:{port}"))
        } else if host.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_')) {
            Ok(format!("{host}:{port}"))
        } else {
            Err(self.error("host", "expected a name or an address alone, with no scheme or port"))
        }
    }

    /// The options `username` and `password`, which go together.
    pub fn login(&self) -> Result<Option<(&'a str, &'a str)>, ConfigError> {
        match (self.text("username"), self.text("password")) {
            (None, None) => Ok(None),
            (Some(user), Some(password)) => Ok(Some((user, password))),
            (None, _) => Err(self.error("username", "missing, though there is a password")),
            (_, None) => Err(self.error("password", "missing, though there is a username")),
        }
    }

    /// Fails on any option that is neither `known` nor `is_tolerated`. The error calls the section `what`.
    pub fn allow(
        &self,
        what: &str,
        known: &[&str],
        is_tolerated: impl Fn(&str) -> bool,
    ) -> Result<(), ConfigError> {
        let prefix = self.key("");
        let mut given = self.config.iter().filter_map(|(key, _)| key.strip_prefix(&prefix));
        let Some(unknown) = given.find(|option| !known.contains(option) && !is_tolerated(option))
        else {
            return Ok(());
        };
        let fix = match closest(unknown, known.iter().copied()) {
            Some(meant) => format!("did you mean {}?", self.key(meant)),
            None => format!("it takes {}", known.join(", ")),
        };
        Err(self.error(unknown, format_args!("not an option of {what}; {fix}")))
    }
}
