//! InfluxDB's 1.x write API, with the measurements of Flink's reporter.

mod lines;
mod types;

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::{Method, StatusCode};

use self::lines::Point;
use self::types::StoredTypes;
use super::transport::batches;
use super::{Dropped, Preview, Push, PushError, Report};
use crate::ConfigError;
use crate::config::Section;
use crate::net::{Endpoint, Http};
use crate::reporters::options::allow;

const BATCH_BYTES: usize = 1 << 20;
/// A refusal tells the type of one field. So many are learnt within one report.
const MOST_LESSONS: usize = 100;

pub(super) struct InfluxDb {
    http: Http,
    database: String,
    path: String,
    types: StoredTypes,
}

impl InfluxDb {
    pub(super) fn configured(options: Section<'_>) -> Result<Self, ConfigError> {
        let own = [
            "scheme",
            "host",
            "port",
            "db",
            "retentionPolicy",
            "consistency",
            "connectTimeout",
            "writeTimeout",
        ];
        allow(options, &[&own, &Endpoint::OPTIONS])?;
        let scheme = options.choice("scheme", &["http", "https"].map(|word| (word, word)))?;
        let endpoint = Endpoint::configured(
            options,
            "host",
            &format!("{scheme}://{}", options.address(8086)?),
        )?;
        let timeout = |option| options.duration(option, Duration::from_secs(10));
        let database = options.required("db", "the name of a database that exists")?;
        let [db, policy] = [database, options.text("retentionPolicy").unwrap_or_default()]
            .map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
        let consistency = options
            .choice("consistency", &["one", "any", "quorum", "all"].map(|word| (word, word)))?;
        Ok(Self {
            http: Http::new(endpoint, timeout("connectTimeout")?, timeout("writeTimeout")?),
            database: database.into(),
            path: format!("/write?db={db}&rp={policy}&precision=n&consistency={consistency}"),
            types: StoredTypes::default(),
        })
    }

    /// Writing a point again replaces it, so a batch is simply repeated once a type is known.
    fn write(
        &mut self,
        points: &[Point],
        report: &Report,
        lessons: &mut usize,
    ) -> Result<(), PushError> {
        loop {
            let body: String = points
                .iter()
                .map(|point| point.line(&mut self.types, report.taken_at_ms()))
                .collect();
            let text = [("content-type", "text/plain; charset=utf-8")];
            let reply = self.http.send(Method::POST, &self.path, &text, body.as_bytes())?;
            if reply.status == StatusCode::BAD_REQUEST {
                let refusal =
                    serde_json::from_slice::<serde_json::Value>(&reply.body).unwrap_or_default();
                let refusal = refusal["error"].as_str().unwrap_or_default();
                if *lessons < MOST_LESSONS && self.types.learn(refusal) {
                    *lessons += 1;
                    continue;
                }
                let dropped =
                    refusal.rsplit_once("dropped=").and_then(|(_, count)| count.parse().ok());
                report.count_dropped(Dropped::Rejected, dropped.unwrap_or(0));
            }
            return reply.into_success().map(drop).map_err(|error| Refused(error).into());
        }
    }
}

/// The server is there, so the other batches may still get in.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Refused(PushError);

impl Push for InfluxDb {
    fn push(&mut self, report: &Report) -> Result<(), PushError> {
        let (points, mut lessons, mut outcome) = (lines::points(report), 0, Ok(()));
        self.types.forget_guesses();
        for batch in batches(&points, BATCH_BYTES, Point::size) {
            match self.write(batch, report, &mut lessons) {
                Err(error) if !error.is::<Refused>() => return Err(error),
                written => outcome = outcome.and(written),
            }
        }
        outcome
    }

    fn preview(&self, report: &Report) -> Preview {
        let (url, database) = (&self.http.endpoint.url, &self.database);
        Preview {
            needs: None,
            action: format!(
                "writes to the InfluxDB database {database} at {url} {}",
                report.pace()
            ),
            sample: lines::points(report).into_iter().next().map(|point| point.series),
        }
    }
}
