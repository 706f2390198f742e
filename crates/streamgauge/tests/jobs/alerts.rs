//! Alerts, from rules and from functions, to a webhook and to a real Alertmanager.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use streamgauge::prelude::*;
use streamgauge::testing::Harness;
use streamgauge::{Alert, AlertRule, OnError, Statistic};

use crate::diagnosis::subjects::{End, FEED, Feed, Step, Subject, Work};
use crate::reporters::{serve, spare_port};
use crate::support::{eventually, http_get, until};

const SECOND: Duration = Duration::from_secs(1);

/// A user's server. It keeps the alerts of the requests that it answers with 200.
struct Webhook {
    url: String,
    status: Arc<AtomicU16>,
    alerts: Arc<Mutex<Vec<Value>>>,
}

impl Webhook {
    fn start() -> Self {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hook?key=s3cret", server.server_addr());
        let (status, alerts) = (Arc::new(AtomicU16::new(200)), Arc::<Mutex<Vec<Value>>>::default());
        let (answer, heard) = (status.clone(), alerts.clone());
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let mut body: Value = serde_json::from_reader(request.as_reader()).unwrap();
                let status =
                    if request.url() == "/hook?key=s3cret" { answer.load(SeqCst) } else { 404 };
                heard.lock().unwrap().extend(
                    body["alerts"].as_array_mut().unwrap().drain(..).filter(|_| status == 200),
                );
                let _ = request.respond(tiny_http::Response::empty(status));
            }
        });
        Self { url, status, alerts }
    }

    /// Such as `latency firing`, in order.
    fn heard(&self) -> Vec<String> {
        let said = |alert: &Value| {
            format!(
                "{} {}",
                alert["labels"]["alertname"].as_str().unwrap(),
                alert["status"].as_str().unwrap()
            )
        };
        self.alerts.lock().unwrap().iter().map(said).collect()
    }
}

fn environment(subject: &Subject, webhook: &Webhook) -> Environment {
    let env = subject.environment("no checkpoints".as_ref());
    env.set("alerts.webhook.url", &webhook.url);
    env
}

#[test]
fn a_blocked_sink_with_a_backlog_alerts_and_a_quiet_input_does_not() {
    let is_open = Arc::new(AtomicBool::new(false));
    let blocked =
        Subject { end: End::Shut(is_open.clone()), ..Subject::new(2, FEED, [Step::Rebalance]) };
    let [(blocked, told), (quiet, untold)] =
        [blocked, Subject::new(2, Feed { count: 100, ..FEED }, [Step::Rebalance])].map(|subject| {
            let webhook = Webhook::start();
            let env = environment(&subject, &webhook);
            env.add_alert_rule(
                AlertRule::new("backlog").above(2000.0).lasting(SECOND).resolve_after(SECOND),
            );
            (env.execute_detached("orders").unwrap(), webhook)
        });
    let age = |job: &streamgauge::JobHandle| {
        job.metrics().named("backlogAgeMs").numbers().fold(0.0, f64::max)
    };
    until(|| age(&blocked) > 6000.0);
    assert!(age(&quiet) < 1000.0 && untold.heard().is_empty());
    assert_eq!(told.heard(), ["backlog firing"]);
    let labels = json!({"alertname": "backlog", "job_name": "orders", "operator_name": "Source: Feed", "severity": "warning"});
    assert_eq!(told.alerts.lock().unwrap()[0]["labels"], labels);

    is_open.store(true, SeqCst);
    until(|| told.heard() == ["backlog firing", "backlog resolved"]);
}

#[test]
fn each_ready_made_rule_fires_on_its_fault_and_time_held_in_a_window_is_no_latency() {
    let (webhook, folder) = (Webhook::start(), tempfile::tempdir().unwrap());
    let mut subject = Subject::new(1, FEED, [Step::Rebalance, Step::Map(Work::Sleep(SECOND / 10))]);
    subject.has_checkpoints = true;
    let env = subject.environment(folder.path());
    let has_failed = AtomicBool::new(false);
    env.add_source(FEED)
        .try_map(move |_| if has_failed.swap(true, SeqCst) { Ok(()) } else { Err("once") })
        .for_each(drop);
    env.add_source(FEED)
        .try_map(|event| if event.key % 10 > 0 { Ok(()) } else { Err("bad") })
        .on_error(OnError::Skip)
        .for_each(drop);
    env.set("alerts.webhook.url", &webhook.url).set("execution.checkpointing.timeout", "10 ms");
    let thresholds = [
        ("latency", 500.0),
        ("backlog", 2000.0),
        ("watermark-lag", 2000.0),
        ("backpressure", 500.0),
    ];
    for (name, threshold) in thresholds {
        env.add_alert_rule(AlertRule::new(name).above(threshold).lasting(SECOND));
    }
    env.set("alerts.rule.error-rate.for", "1 s")
        .add_alert_rule(AlertRule::new("throughput").below(1100.0).lasting(SECOND));

    let calm = Webhook::start();
    let windowed = environment(&Subject::new(1, FEED, [Step::Window(2 * SECOND)]), &calm);
    windowed.add_alert_rule(AlertRule::new("latency").above(1000.0).lasting(Duration::ZERO));
    let (job, windowed) =
        (env.execute_detached("faulty").unwrap(), windowed.execute_detached("windowed").unwrap());

    let names = [
        "backlog",
        "backpressure",
        "error-rate",
        "failed-checkpoints",
        "latency",
        "restarts",
        "throughput",
        "watermark-lag",
    ];
    until(|| names.iter().all(|name| webhook.heard().contains(&format!("{name} firing"))));
    until(|| {
        windowed.metrics().named("recordLatencyMs").distribution().and_then(|all| all.quantile(1.0))
            > Some(1900.0)
    });
    assert!(!windowed.wait_timeout(2 * SECOND) && calm.heard().is_empty());

    // A job that ends well takes its rules' alerts with it.
    job.cancel();
    job.wait().unwrap();
    let count = |status| webhook.heard().iter().filter(|said| said.ends_with(status)).count();
    assert_eq!(count("firing"), count("resolved"));
}

fn publisher(ctx: &mut RuntimeContext) -> Result<impl FnMut(String) -> Result<String> + use<>> {
    let alerts = ctx.alerts();
    Ok(move |user: String| {
        alerts.publish(
            Alert::new("ERROR_RATE_HIGH")
                .label("user.id", &user)
                .label("用户", "<b>")
                .summary("25%")
                .lasting(20 * SECOND),
        );
        if user == "fatal" { Err("it broke".into()) } else { Ok(user) }
    })
}

#[test]
fn alerts_wait_out_a_receivers_outage_in_order_and_a_failed_job_says_so() {
    let (webhook, env, (users, input)) =
        (Webhook::start(), crate::env(1), std::sync::mpsc::channel());
    webhook.status.store(503, SeqCst);
    env.set("alerts.webhook.url", &webhook.url)
        .add_alert_rule(AlertRule::new("gone").metric("heartbeat").absent().lasting(2 * SECOND));
    env.from_blocking_iter(input).rich_map(publisher).for_each(drop);
    let job = env.execute_detached("users").unwrap();
    (0..1000).for_each(|_| users.send("ann".to_owned()).unwrap());

    let finding = eventually(|| job.findings()?.pop());
    assert!(
        finding.evidence.starts_with("alerts.webhook has failed")
            && !finding.evidence.contains("s3cret"),
        "{finding:?}"
    );
    webhook.status.store(200, SeqCst);
    users.send("fatal".into()).unwrap();
    job.wait().unwrap_err();
    assert_eq!(
        webhook.heard(),
        ["ERROR_RATE_HIGH firing", "gone firing", "ERROR_RATE_HIGH firing", "job-failed firing"]
    );
}

#[test]
fn a_webhook_hears_the_end_of_a_published_alert_when_the_job_ends_well() {
    let (webhook, env) = (Webhook::start(), crate::env(1));
    env.set("alerts.webhook.url", &webhook.url);
    env.from_blocking_iter(["ann".to_owned()]).rich_map(publisher).for_each(drop);
    env.execute("users").unwrap();
    assert_eq!(webhook.heard(), ["ERROR_RATE_HIGH firing", "ERROR_RATE_HIGH resolved"]);
}

#[test]
fn a_watermark_that_never_comes_alerts_as_a_finding() {
    let webhook = Webhook::start();
    let held = Subject::new(1, Feed { empty_split: Some(2), ..FEED }, [Step::Window(SECOND)]);
    let env = environment(&held, &webhook);
    env.set("alerts.rule.finding.for", "1 s");
    let _job = env.execute_detached("orders").unwrap();
    until(|| webhook.heard() == ["finding firing"]);
    assert_eq!(webhook.alerts.lock().unwrap()[0]["labels"]["kind"], "stalled-watermark");
}

#[test]
fn the_harness_shows_what_a_function_publishes() {
    let mut harness = Harness::of(|users| users.rich_map(publisher)).unwrap();
    harness.push("ann".to_owned()).unwrap();
    assert_eq!(harness.take_alerts()[0].labels["user.id"], "ann");
}

#[test]
#[ignore = "needs Alertmanager, which scripts/test installs"]
fn alertmanager_gets_alerts_again_after_its_restart_and_hears_that_they_are_resolved() {
    let (folder, port, webhook) = (tempfile::tempdir().unwrap(), spare_port(), Webhook::start());
    let config = json!({
        "route": {"receiver": "hook", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook.url}]}],
    });
    std::fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
    let start = || {
        let args = [
            "--config.file=config.yml",
            "--storage.path=data",
            "--cluster.listen-address=",
            &format!("--web.listen-address=127.0.0.1:{port}"),
        ];
        serve(Command::new("prometheus-alertmanager").args(args).current_dir(&folder), port)
    };
    let url = format!("http://127.0.0.1:{port}");
    let active = || {
        serde_json::from_str::<Vec<Value>>(&http_get(&format!("{url}/api/v2/alerts"))?)
            .ok()
            .filter(|all| all.len() == 2)
    };

    let (server, env, (users, input)) = (start(), crate::env(1), std::sync::mpsc::channel());
    let rule = AlertRule::new("busy")
        .metric("numRecordsIn")
        .select("role", "sink")
        .statistic(Statistic::Value)
        .above(0.0);
    env.set("alerts.alertmanager.url", &url)
        .set("alerts.alertmanager.interval", "2 s")
        .add_alert_rule(rule.lasting(SECOND).severity("critical"));
    env.from_blocking_iter(input).rich_map(publisher).for_each(drop);
    let job = env.execute_detached("users").unwrap();
    users.send("ann \"北京\"".to_owned()).unwrap();
    let alerts = eventually(active);
    let published =
        alerts.iter().find(|alert| alert["labels"]["alertname"] == "ERROR_RATE_HIGH").unwrap();
    assert_eq!(
        (&published["labels"]["user_id"], &published["annotations"]["summary"]),
        (&json!("ann \"北京\""), &json!("25%"))
    );

    drop(server);
    users.send("ann \"北京\"".to_owned()).unwrap();
    webhook.alerts.lock().unwrap().clear();
    let _server = start();
    eventually(active);
    until(|| webhook.heard().contains(&"busy firing".into()));
    drop(users);
    job.wait().unwrap();
    until(|| webhook.heard().contains(&"busy resolved".into()));
}
