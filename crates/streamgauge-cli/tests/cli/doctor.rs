use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::Scene;
use crate::support::{Ended, Process, eventually, until};

fn doctor(args: &[&str]) -> Process {
    Process::start(Command::new(env!("CARGO_BIN_EXE_streamgauge")).arg("doctor").args(args))
}

/// The exit code, and the reply.
fn verdict(doctor: Process) -> (i32, Value) {
    let Ended { code, stdout, stderr } = doctor.ended();
    (code.unwrap(), serde_json::from_str(&stdout).expect(&stderr))
}

#[test]
#[ignore = "takes half a minute"]
fn each_fault_of_the_demo_is_found_within_twenty_seconds() {
    let faults = [
        ("slow-map", "slow-operator", "Enrich"),
        ("slow-sink", "slow-operator", "Sink: Archive"),
        ("idle-split", "stalled-watermark", "Source: Events"),
        ("hot-key", "hot-key", "Score"),
        ("backlog", "backlog", "Source: Events"),
        ("crash-loop", "restart-loop", "Enrich"),
    ];
    // One of each three keeps the cores busy.
    for faults in faults.chunks(3) {
        let (scene, began) = (Scene::new(), Instant::now());
        let jobs = Vec::from_iter(
            faults
                .iter()
                .map(|(fault, ..)| scene.start(&format!("demo --fault {fault} -D rest.port=0"))),
        );
        for (job, (_, kind, operator)) in jobs.iter().zip(faults) {
            let (code, reply) = verdict(doctor(&[&job.web_url(), "--json"]));
            let [finding] = &reply["findings"].as_array().unwrap()[..] else {
                panic!("{kind}: {reply}")
            };
            assert!(
                code == 1 && finding["kind"] == *kind && finding["operator"] == *operator,
                "{reply}"
            );
            assert!(
                job.stderr().contains(&format!("WARN {kind} at {operator}: ")),
                "{}",
                job.stderr()
            );
            assert_eq!(
                finding["evidence"].as_str().unwrap().starts_with("It computes"),
                (*kind, *operator) == ("slow-operator", "Enrich")
            );
        }
        assert!(began.elapsed() < Duration::from_secs(20));
    }
}

#[test]
fn it_exits_with_0_for_a_healthy_job_1_after_a_pause_and_2_where_it_cannot_tell() {
    let scene = Scene::new();
    let (job, undiagnosed) = (
        scene.start("demo -D rest.port=0"),
        scene.start("demo -D rest.port=0 -D diagnosis.enabled=false"),
    );
    let url = job.web_url();
    let healthy = doctor(&[&url]).ended();
    assert_eq!((healthy.code, healthy.stdout.as_str()), (Some(0), "Nothing wrong was found.\n"));

    job.signal("STOP");
    std::thread::sleep(Duration::from_secs(3));
    job.signal("CONT");
    until(|| job.stderr().contains("process-pause"));
    let paused = doctor(&[&url]).ended();
    assert!(
        paused.code == Some(1)
            && paused.stdout.starts_with("1. process-pause, since 2")
            && paused.stdout.lines().count() == 3,
        "{paused:?}"
    );

    drop(job);
    for (url, why) in
        [(url, "cannot send to"), (undiagnosed.web_url(), "diagnosis.enabled is false")]
    {
        let ended = doctor(&[&url, "--json"]).ended();
        assert!(
            ended.code == Some(2) && ended.stdout.is_empty() && ended.stderr.contains(why),
            "{ended:?}"
        );
    }
}

#[test]
fn watch_sends_its_alerts_before_it_ends() {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let (scene, options) =
        (Scene::new(), format!("-D alerts.webhook.url=http://{}", server.server_addr()));
    let heard = std::thread::spawn(move || {
        let mut alerts = Vec::new();
        while alerts.len() < 2 {
            let mut request = server.recv().unwrap();
            let mut body: Value = serde_json::from_reader(request.as_reader()).unwrap();
            alerts.append(body["alerts"].as_array_mut().unwrap());
            request.respond(tiny_http::Response::empty(200)).unwrap();
        }
        alerts
    });
    let ended =
        scene.watch(crate::event("ann", 1, "error") + &crate::event("bob", 2, "view"), &options);
    let said = |alert: &Value| format!("{} {}", alert["labels"]["key"], alert["status"]);
    let alerts = Vec::from_iter(heard.join().unwrap().iter().map(said));
    assert_eq!(alerts, [r#""ann" "firing""#, r#""ann" "resolved""#]);
    assert!(!ended.stderr.contains("WARN"), "{ended:?}");
}

#[test]
#[ignore = "needs Flink"]
fn against_flink_the_same_rules_find_a_slow_operator_skew_a_stalled_watermark_and_restarts() {
    for home in ["FLINK_1_HOME", "FLINK_HOME"] {
        let classes = std::env::var(home).expect("run scripts/test --full") + "/lib/*";
        let (folder, source) = (
            tempfile::tempdir().unwrap(),
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/FlinkPatients.java"),
        );
        crate::support::compile_java(source, &classes, folder.path());
        let mut java = Command::new("java");
        java.arg(format!("-Djava.io.tmpdir={}", folder.path().display()))
            .arg("--add-opens=java.base/java.util=ALL-UNNAMED");
        let mut cluster = Process::start(java.args([
            "-cp",
            &format!("{classes}:{}", folder.path().display()),
            "FlinkPatients",
        ]));
        let url = eventually(|| {
            cluster.assert_running();
            cluster.stdout().lines().find(|line| line.starts_with("http://")).map(String::from)
        });
        assert!(doctor(&[&url]).ended().stderr.contains("choose one of the jobs with --job"));

        let expected = [
            ("healthy", None),
            ("slow", Some(("slow-operator", "Work -> Sink: Writer", "It is busy"))),
            ("skewed", Some(("hot-key", "Work", "gets 9"))),
            (
                "stalled",
                Some(("stalled-watermark", "Source: Numbers", "Subtask 1 delivers nothing")),
            ),
            ("crashing", Some(("restart-loop", "Work -> Sink: Writer", "no route"))),
        ];
        // The first to ask finds that Flink has fetched no metrics yet.
        for (doctor, expected) in
            expected.map(|(job, expected)| (doctor(&[&url, "--json", "--job", job]), expected))
        {
            let (code, reply) = verdict(doctor);
            let first = &reply["findings"][0];
            let is_right = |(kind, operator, fact)| {
                first["kind"] == kind
                    && first["operator"] == operator
                    && first["evidence"].as_str().unwrap().contains::<&str>(fact)
            };
            assert!(
                expected.map_or(code == 0, |expected| code == 1 && is_right(expected)),
                "{home}, {expected:?}: {reply}"
            );
            assert!(reply["limits"][0].is_string());
        }
    }
}
