//! The command line and the message classes of Flink 1.20 and 2.3, against our server.

use std::process::Command;

use super::{Known, TOKEN};
use crate::support::{Ended, Process};

fn class_paths() -> [String; 2] {
    ["FLINK_1_HOME", "FLINK_HOME"]
        .map(|home| std::env::var(home).expect("run scripts/test --full") + "/lib/*")
}

/// What `bin/flink` runs.
fn flink(classes: &str, url: &str, token: &str, args: &[&str]) -> Ended {
    let config = tempfile::tempdir().unwrap();
    std::fs::write(config.path().join("config.yaml"), "rest.retry.max-attempts: 1\n").unwrap();
    let mut java = Command::new(std::env::var("FLINK_CLI_JAVA").expect("run scripts/test --full"));
    java.args([
        "-cp",
        classes,
        "org.apache.flink.client.cli.CliFrontend",
        args[0],
        "-m",
        &url["http://".len()..],
    ]);
    java.args(&args[1..]).env("FLINK_CONF_DIR", config.path());
    Process::start(java.env("FLINK_REST_CLIENT_HEADERS", format!("Authorization:Bearer {token}")))
        .ended()
}

#[test]
#[ignore = "needs Flink"]
fn flinks_commands_list_save_stop_and_cancel_a_job() {
    for classes in class_paths() {
        let (folder, server) =
            (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let (port, token) =
            (server.local_addr().unwrap().port().to_string(), format!("-Drest.token={TOKEN}"));
        let start =
            || crate::examples::sensor(&["--hostname", "127.0.0.1", "--port", &port, &token]);
        let run = |job: &Process, args: &[&str]| {
            let ended = flink(&classes, &job.web_url(), TOKEN, args);
            assert_eq!(ended.code, Some(0), "{ended:?}");
            ended.stdout
        };
        let id_of = |job: &Process| {
            let listed = run(job, &["list"]);
            listed
                .lines()
                .find_map(|line| line.strip_suffix(" : accumulator (RUNNING)")?.rsplit(' ').next())
                .unwrap()
                .to_owned()
        };
        let is_saved = |said: String| {
            let path = said
                .lines()
                .find_map(|line| line.strip_prefix("Savepoint completed. Path: "))
                .unwrap();
            std::path::Path::new(path).join("_metadata").exists()
        };

        let (job, target) = (start(), format!("file:{}", folder.path().display()));
        let id = id_of(&job);
        assert!(is_saved(run(&job, &["savepoint", &id, &target])));
        let refused = flink(&classes, &job.web_url(), "wrong", &["cancel", &id]);
        assert!(
            refused.code == Some(1) && refused.stderr.contains("not the job's token"),
            "{refused:?}"
        );
        let failed = flink(&classes, &job.web_url(), TOKEN, &["savepoint", &id, "hdfs://北京/x"]);
        assert!(
            failed.code == Some(1) && failed.stderr.contains("Error: expected a folder"),
            "{}",
            failed.stderr
        );
        assert!(is_saved(run(&job, &["stop", "-p", &target, &id])));
        assert_eq!(job.ended().code, Some(0));

        let job = start();
        assert!(run(&job, &["cancel", &id_of(&job)]).contains("Cancelled job"));
        assert_eq!(job.ended().code, Some(0));
    }
}

#[test]
#[ignore = "needs Flink"]
fn flinks_message_classes_read_every_reply() {
    let Known { served, .. } = &Known::start(&[("execution.checkpointing.interval", "2 s")]);
    let (job, vertex) = (served.job_path(), served.vertex_path(1));
    let manager = format!(
        "/taskmanagers/{}",
        served.get("/taskmanagers")["taskmanagers"][0]["id"].as_str().unwrap()
    );
    let checkpoint = format!("{job}/checkpoints/details/2");
    let of_task = format!("{checkpoint}/subtasks/{}", vertex.rsplit('/').next().unwrap());
    let calls = [
        ("/config", "", "DashboardConfiguration"),
        ("/overview", "", "rest.handler.legacy.messages.ClusterOverviewWithVersion"),
        ("/jobmanager/config", "", "ConfigurationInfo"),
        ("/jobs", "", "messages.webmonitor.JobIdsWithStatusOverview"),
        ("/jobs/overview", "", "messages.webmonitor.MultipleJobsDetails"),
        ("/taskmanagers", "", "taskmanager.TaskManagersInfo"),
        (&manager, "", "taskmanager.TaskManagerDetailsInfo"),
        (&job, "", "job.JobDetailsInfo"),
        (&job, "/status", "messages.webmonitor.JobStatusInfo"),
        (&job, "/plan", "JobPlanInfo"),
        (&job, "/exceptions", "JobExceptionsInfoWithHistory"),
        (&job, "/accumulators", "JobAccumulatorsInfo"),
        (&job, "/execution-result", "job.JobExecutionResultResponseBody"),
        (&job, "/metrics?get=uptime", "job.metrics.MetricCollectionResponseBody"),
        (&job, "/checkpoints", "checkpoints.CheckpointingStatistics"),
        (&job, "/checkpoints/config", "checkpoints.CheckpointConfigInfo"),
        (&checkpoint, "", "checkpoints.CheckpointStatistics"),
        (&of_task, "", "checkpoints.TaskCheckpointStatisticsWithSubtaskDetails"),
        (&vertex, "", "JobVertexDetailsInfo"),
        (&vertex, "/subtasktimes", "SubtasksTimesInfo"),
        (&vertex, "/taskmanagers", "JobVertexTaskManagersInfo"),
        (&vertex, "/backpressure", "JobVertexBackPressureInfo"),
        (&vertex, "/accumulators", "JobVertexAccumulatorsInfo"),
        (&vertex, "/subtasks/accumulators", "job.SubtasksAllAccumulatorsInfo"),
        (
            &vertex,
            "/subtasks/metrics?get=numRecordsIn",
            "job.metrics.AggregatedMetricsResponseBody",
        ),
        (&vertex, "/subtasks/1", "job.SubtaskExecutionAttemptDetailsInfo"),
        (
            &vertex,
            "/subtasks/1/attempts/1/accumulators",
            "job.SubtaskExecutionAttemptAccumulatorsInfo",
        ),
        // Flink 2's class refuses the field `execution-mode`, which Flink 1's needs.
        (&job, "/config", "JobConfigInfo"),
    ];
    let args = calls.map(|(base, path, class)| {
        let package = if class.contains("messages.") { "" } else { "rest.messages." };
        format!("{package}{class}={}{base}{path}", served.url)
    });
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/jobs/web/FlinkReads.java");
    for (classes, args) in class_paths().into_iter().zip([&args[..], &args[..args.len() - 1]]) {
        let ended =
            Process::start(Command::new("java").args(["-cp", &classes, source]).args(args)).ended();
        assert_eq!(
            (ended.code, ended.stdout.lines().count()),
            (Some(0), args.len()),
            "{}",
            ended.stderr
        );
    }
}
