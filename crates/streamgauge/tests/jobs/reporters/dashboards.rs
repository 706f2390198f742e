//! Every query of the Grafana dashboard and of the rule file, against a real Prometheus.

use std::time::Duration;

use serde_json::Value;
use streamgauge::OnError;

use super::prometheus::{RULES, Server};
use crate::diagnosis::subjects::{FEED, Step, Subject, Work};
use crate::support::{eventually, until};

const DASHBOARD: &str = include_str!("../../../../../samples/grafana-dashboard.json");

#[test]
#[ignore = "needs Prometheus, which scripts/test installs"]
fn every_query_finds_series_and_a_finding_reaches_its_rule() {
    let steps = [
        Step::Window(Duration::from_secs(1)),
        Step::Keep(None),
        Step::Map(Work::Sleep(Duration::from_millis(10))),
    ];
    let folder = tempfile::tempdir().unwrap();
    let env = Subject { has_checkpoints: true, ..Subject::new(2, FEED, steps) }
        .environment(folder.path());
    env.add_source(FEED)
        .try_map(|event| if event.key > 0 { Ok(()) } else { Err("bad") })
        .on_error(OnError::Skip)
        .for_each(drop);
    env.set("metrics.reporter.prom.type", "prometheus").set("metrics.reporter.prom.port", 0);
    let job = env.execute_detached("orders").unwrap();
    let server = Server::scraping([("streamgauge", job.reporter_address("prom").unwrap())]);

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let mut queries = Vec::from_iter(targets.map(|target| {
        target["expr"]
            .as_str()
            .unwrap()
            .replace("$job_name", "orders")
            .replace("$__rate_interval", "1m")
    }));
    let variable = dashboard["templating"]["list"][1]["query"].as_str().unwrap();
    queries.push(
        variable.strip_prefix("label_values(").unwrap().strip_suffix(", job_name)").unwrap().into(),
    );
    let rules = || server.ask("rules?type", "alert")["groups"][0]["rules"].as_array().cloned();
    // A rule ends in its comparison.
    let measures = eventually(rules)
        .into_iter()
        .map(|rule| rule["query"].as_str().unwrap().rsplitn(3, ' ').last().unwrap().to_owned());
    assert_eq!(measures.len(), std::fs::read_to_string(RULES).unwrap().matches("- alert:").count());
    queries.extend(measures);

    until(|| {
        rules().unwrap().iter().any(|rule| rule["alerts"][0]["labels"]["kind"] == "slow_operator")
    });
    assert!(rules().unwrap().iter().all(|rule| rule["health"] == "ok"));
    for query in queries {
        assert!(server.ask("query?query", &query)["result"][0].is_object(), "{query}");
    }
}
