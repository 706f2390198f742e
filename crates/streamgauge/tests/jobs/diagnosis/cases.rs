use std::time::Duration;

use serde_json::json;
use streamgauge::prelude::*;

use super::subjects::{FEED, Feed, Step, Subject, Work};
use super::suite::first_findings;
use crate::support::{eventually, until};
use crate::web::Served;
use crate::web::browser::Browser;

const SECOND: Duration = Duration::from_secs(1);

fn environment(subject: &Subject) -> streamgauge::Environment {
    subject.environment("no checkpoints".as_ref())
}

#[test]
fn a_hot_key_is_named_with_its_share() {
    let subject = Subject::new(
        4,
        Feed { hot: 0.6, rate: 1000.0, ..FEED },
        [Step::Keyed(Work::Sleep(SECOND / 500))],
    );
    let [finding] = &first_findings(environment(&subject), 30 * SECOND)[..] else { panic!() };
    assert_eq!((finding.title(), &finding.figures["key"]), ("hot-key at step 0".into(), &json!(7)));
    assert!((finding.figures["key_share"].as_f64().unwrap() - 0.6).abs() < 0.05, "{finding:?}");
    assert!(
        finding.evidence.starts_with("The key 7 has ")
            && finding.advice.starts_with("More parallelism will not help")
    );
}

#[test]
fn a_slow_sink_after_a_window_is_not_blamed_on_a_hot_key_before_it() {
    let env = crate::env(2);
    env.add_source(Feed { hot: 0.7, rate: 4000.0, keys: 1_000_000, ..FEED })
        .assign_timestamps(|event| event.time, Watermarks::bounded(SECOND / 5))
        .key_by(|event| event.key)
        .window(Tumbling::event_time(SECOND))
        .reduce(|first, _| first)
        .for_each(|_| std::thread::sleep(SECOND / 250))
        .name("end");
    assert_eq!(first_findings(env, 30 * SECOND)[0].title(), "slow-operator at Sink: end");
}

#[test]
fn an_empty_split_is_named_with_the_windows_that_it_holds_and_an_idle_timeout_frees_them() {
    let held = Subject::new(1, Feed { empty_split: Some(2), ..FEED }, [Step::Window(10 * SECOND)]);
    let freed = environment(&Subject { idleness: Some(SECOND), ..held.clone() })
        .execute_detached("freed")
        .unwrap();
    let [finding] = &first_findings(environment(&held), 40 * SECOND)[..] else { panic!() };
    assert!(
        finding.evidence.starts_with("Split part-2 of subtask 0 has delivered nothing for "),
        "{finding:?}"
    );
    assert_eq!(finding.figures["waiting_operator"], "step 0");
    assert!(
        (64.0..=4.0 * 64.0).contains(&finding.figures["windows_waiting"].as_f64().unwrap()),
        "{finding:?}"
    );
    until(|| freed.metrics().named("numRecordsOut").of_operator("step 0").sum() > Some(0.0));
    assert_eq!(eventually(|| freed.findings()), []);
}

#[test]
fn a_slow_operator_is_said_to_wait_with_the_parallelism_that_keeps_up() {
    let subject = |parallelism| {
        Subject::new(
            parallelism,
            Feed { rate: 200.0, ..FEED },
            [Step::Filter, Step::Map(Work::Sleep(SECOND / 50))],
        )
    };
    let [finding] = &first_findings(environment(&subject(2)), 30 * SECOND)[..] else { panic!() };
    assert_eq!(
        (finding.title(), &finding.figures["activity"]),
        ("slow-operator at step 1".into(), &json!("waits"))
    );
    // Four would be exactly enough.
    let needed = finding.figures["parallelism_needed"].as_u64().unwrap();
    assert!((5..=6).contains(&needed), "{finding:?}");
    assert_eq!(first_findings(environment(&subject(needed as usize)), Duration::ZERO), []);
}

#[test]
#[ignore = "needs Chromium"]
fn a_finding_shows_on_the_pages_in_the_report_and_as_a_metric() {
    let mut subject =
        Subject::new(1, FEED, [Step::Rebalance, Step::Map(Work::Sleep(SECOND / 100))]);
    subject.settings.push(("alerts.rule.backpressure.for", "0".into()));
    let (served, browser) = (Served::start(environment(&subject), "slow"), Browser::start());
    browser.open(&served.url);
    browser.sees(".finding h2", "slow-operator step 1");
    assert_eq!(browser.texts(".graph .flagged .name"), ["step 1"]);
    browser.click(".finding a", "step 1");
    browser.sees(".finding .advice", "would keep up");
    browser.click("header nav a", "Alerts");
    browser.sees("tbody tr", "Firing backpressure operator_name=Source: Feed");
    browser.assert_sound();

    let metrics = served.job.metrics();
    assert_eq!(
        metrics.named("finding").with("kind", "slow-operator").with("subject", "step 1").sum(),
        Some(1.0)
    );
    assert_eq!(metrics.named("numFindings").sum(), Some(1.0));
    assert!(
        crate::support::http_get(&format!("{}/streamgauge/v1/report", served.url))
            .unwrap()
            .contains("would keep up")
    );
    crate::web::assert_fits_openapi(&served, "/diagnosis");
    crate::web::assert_fits_openapi(&served, "/alerts");
}
