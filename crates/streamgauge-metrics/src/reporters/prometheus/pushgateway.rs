//! Prometheus's Pushgateway.
//!
//! The gateway keeps each group until it is replaced or deleted. Processes that share a group
//! overwrite each other, and Flink's cure, a random name, leaves a dead group behind each crash. So
//! every process has an `instance` of its own that it gets back after a restart.

use std::fs::File;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE, Engine};
use ureq::http::Method;

use super::labels::label_name;
use super::names::Memory;
use super::{Style, text};
use crate::config::Section;
use crate::net::{Endpoint, Http};
use crate::reporters::options::allow;
use crate::reporters::view::hash;
use crate::reporters::{Preview, Push, PushError, Report};
use crate::{ConfigError, host_name};

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_TWINS: usize = 1000;

pub(crate) struct Pushgateway {
    http: Http,
    /// The labels of the group, with `job` first.
    group: Vec<(String, String)>,
    /// The process's name, until it has been made the group's `instance`.
    unclaimed: Option<String>,
    _claim: Option<File>,
    deletes: bool,
    style: Style,
    memory: Memory,
}

impl Pushgateway {
    pub(crate) fn configured(options: Section<'_>) -> Result<Self, ConfigError> {
        let own = [
            "hostUrl",
            "host",
            "port",
            "jobName",
            "randomJobNameSuffix",
            "deleteOnShutdown",
            "groupingKey",
        ];
        allow(options, &[&own, &Style::OPTIONS, &Endpoint::OPTIONS])?;
        let url = match options.text("host") {
            Some(_) if options.text("hostUrl").is_none() => {
                format!("http://{}", options.address(9091)?)
            }
            _ => options
                .required("hostUrl", "the gateway's URL, such as http://localhost:9091")?
                .into(),
        };
        // Either way, each process gets a group of its own.
        options.flag("randomJobNameSuffix")?;

        let mut group =
            vec![("job".to_owned(), options.text("jobName").unwrap_or("streamgauge").to_owned())];
        for pair in options
            .text("groupingKey")
            .into_iter()
            .flat_map(|pairs| pairs.split(';'))
            .filter(|pair| !pair.trim().is_empty())
        {
            let split = pair.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
            let is_new_label =
                |key: &str| label_name(key) == key && group.iter().all(|(known, _)| known != key);
            let wrong = || {
                options.error(
                    "groupingKey",
                    format_args!("expected a new label=value, with ; between, not {pair:?}"),
                )
            };
            let (key, value) = split
                .filter(|(key, value)| is_new_label(key) && !value.is_empty())
                .ok_or_else(wrong)?;
            group.push((key.into(), value.into()));
        }
        // Not `taskmanager.host`: Flink's stock file sets that to localhost on every machine.
        let process =
            options.config.get("taskmanager.resource-id").map_or_else(host_name, String::from);
        let mut style = Style::configured(options)?;
        style
            .reserved_labels
            .extend(group.iter().map(|(key, _)| key.clone()).chain(["instance".into()]));
        Ok(Self {
            http: Http::new(Endpoint::configured(options, "hostUrl", &url)?, TIMEOUT, TIMEOUT),
            unclaimed: group.iter().all(|(key, _)| key != "instance").then_some(process),
            _claim: None,
            group,
            deletes: options.flag("deleteOnShutdown")?.unwrap_or(true),
            style,
            memory: Memory::default(),
        })
    }

    /// Base64 lets a value hold any character, even a slash.
    fn path(&self) -> String {
        let pairs = self
            .group
            .iter()
            .map(|(key, value)| format!("/{key}@base64/{}", BASE64_URL_SAFE.encode(value)));
        format!("/metrics{}", String::from_iter(pairs))
    }

    /// Twins on one machine take `name`, `name-2` and so on. Each holds a lock on a file for its
    /// number, which the system frees however the process ends.
    fn claim(&mut self, name: String) {
        let identity = format!("{}{}{name}", self.http.endpoint.base, self.path());
        let stem = format!("streamgauge-pushgateway-{}", hash(&identity));
        let claimed = (1..MOST_TWINS).find_map(|number| {
            let path = std::env::temp_dir().join(format!("{stem}-{number}.lock"));
            let file = File::create_new(&path).or_else(|_| File::open(&path)).ok()?;
            file.try_lock().ok().map(|()| (number, file))
        });
        let number = claimed.as_ref().map(|(number, _)| *number).filter(|&number| number > 1);
        self.group.push((
            "instance".into(),
            number.map_or(name.clone(), |number| format!("{name}-{number}")),
        ));
        self._claim = claimed.map(|(_, file)| file);
    }

    fn send(&mut self, method: Method, page: &str) -> Result<(), PushError> {
        if let Some(name) = self.unclaimed.take() {
            self.claim(name);
        }
        let reply = self.http.send(
            method,
            &self.path(),
            &[("content-type", text::CONTENT_TYPE)],
            page.as_bytes(),
        )?;
        reply.into_success().map(drop)
    }
}

impl Push for Pushgateway {
    fn push(&mut self, report: &Report) -> Result<(), PushError> {
        let page = text::page_of(report, &self.style, &self.memory);
        self.send(Method::PUT, &page)
    }

    fn finish(&mut self, report: &Report) -> Result<(), PushError> {
        if self.deletes { self.send(Method::DELETE, "") } else { self.push(report) }
    }

    fn preview(&self, report: &Report) -> Preview {
        let pairs = self.group.iter().map(|(key, value)| format!("{key}={value}"));
        let group = Vec::from_iter(
            pairs.chain(self.unclaimed.iter().map(|name| format!("instance={name}"))),
        )
        .join(",");
        let url = &self.http.endpoint.url;
        let end = if self.deletes {
            "deletes its metrics at the end"
        } else {
            "leaves the final values there"
        };
        Preview {
            needs: None,
            action: format!(
                "pushes to the Pushgateway at {url} as {group} {}, and {end}",
                report.pace()
            ),
            sample: text::first_series(report, &self.style),
        }
    }
}
