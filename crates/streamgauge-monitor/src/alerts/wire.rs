//! Alerts as JSON: for Alertmanager's API, and for a webhook as Alertmanager itself would call it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Entry, State};

/// Alertmanager takes this for "not yet".
const NEVER: &str = "0001-01-01T00:00:00Z";

fn time(millis: u64) -> String {
    jiff::Timestamp::from_millisecond(millis as i64).map_or(NEVER.into(), |time| time.to_string())
}

/// Alertmanager refuses an alert whose labels' names are not as Prometheus has them. Those that would
/// become alike get more underscores, so that no label is lost.
fn labels(entry: &Entry) -> BTreeMap<String, &str> {
    let mut labels = BTreeMap::new();
    for (key, value) in &entry.labels {
        let mut name = key.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            name.insert_str(0, "label_");
        }
        while labels.contains_key(&name) || (name != *key && entry.labels.contains_key(&name)) {
            name.push('_');
        }
        labels.insert(name, value.as_str());
    }
    labels
}

fn alert(entry: &Entry, ends_ms: Option<u64>, url: Option<&str>) -> Value {
    json!({
        "labels": labels(entry),
        "annotations": {"summary": entry.summary},
        "startsAt": time(entry.since_ms),
        "endsAt": entry.resolved_ms.or(ends_ms).map_or(NEVER.into(), time),
        "generatorURL": url.unwrap_or_default(),
    })
}

/// One that is firing ends at `ends_ms`, unless it is sent again.
pub(super) fn for_alertmanager(entries: &[Arc<Entry>], ends_ms: u64, url: Option<&str>) -> Value {
    entries.iter().map(|entry| alert(entry, Some(ends_ms), url)).collect()
}

pub(super) fn for_webhook(entries: &[Arc<Entry>], url: Option<&str>) -> Value {
    let alerts = entries.iter().map(|entry| {
        let (mut alert, mut hasher) = (alert(entry, None, url), DefaultHasher::new());
        entry.labels.hash(&mut hasher);
        (alert["status"], alert["fingerprint"]) =
            (json!(entry.state), json!(format!("{:016x}", hasher.finish())));
        alert
    });
    let mut common = entries.first().map(|first| labels(first)).unwrap_or_default();
    for other in entries.iter().map(|entry| labels(entry)) {
        common.retain(|name, value| other.get(name) == Some(value));
    }
    json!({
        "version": "4",
        "receiver": "webhook",
        "status": entries.iter().map(|entry| entry.state).min().unwrap_or(State::Resolved),
        "groupKey": common.get("job_name"),
        "groupLabels": {"job_name": common.get("job_name")},
        "commonLabels": common,
        "commonAnnotations": {},
        "externalURL": url.unwrap_or_default(),
        "truncatedAlerts": 0,
        "alerts": Value::from_iter(alerts),
    })
}
