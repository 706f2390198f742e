//! One job in several processes. Here they are environments of the test's own process, which share
//! nothing but their sockets.

mod faults;
mod network;

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use streamgauge::connectors::FileSource;
use streamgauge::metrics::reporters::Prometheus;
use streamgauge::prelude::*;
use streamgauge::{Alert, JobHandle, JobResult, JobState};

use crate::support::servers::spare_port;
use crate::support::{eventually, until};
use crate::web::Served;

const SECRET: &str = "correct horse battery staple";
const SUM: AccumulatorKey<LongCounter> = AccumulatorKey::new("sum");

fn hosts(count: usize) -> String {
    Vec::from_iter((0..count).map(|_| format!("127.0.0.1:{}", spare_port()))).join(",")
}

fn member(hosts: &str, id: usize, parallelism: usize) -> Environment {
    let env = crate::env(parallelism);
    env.set("cluster.hosts", hosts).set("cluster.process-id", id).set("cluster.secret", SECRET);
    env
}

/// The last process starts first.
fn start<T>(
    count: usize,
    parallelism: usize,
    build: impl Fn(usize, &Environment) -> T,
) -> Vec<(JobHandle, T)> {
    let hosts = hosts(count);
    let start = |id| {
        let env = member(&hosts, id, parallelism);
        let built = build(id, &env);
        (env.execute_detached("job").unwrap(), built)
    };
    let mut all = Vec::from_iter((0..count).rev().map(start));
    all.reverse();
    all
}

fn errors<T>(all: Vec<(JobHandle, T)>) -> Vec<String> {
    all.into_iter().map(|(job, _)| job.wait().unwrap_err().to_string()).collect()
}

fn endless(env: &Environment) -> DataStream<u64> {
    env.from_parallel_iter(|subtask, all| (subtask as u64..).step_by(all)).map(|number| {
        std::thread::sleep(Duration::from_millis(1));
        number
    })
}

#[test]
fn any_number_of_processes_gives_one_result_and_each_has_all_the_accumulators() {
    const LAST: AccumulatorKey<ListAccumulator<usize>> = AccumulatorKey::new("only in the last");
    for (processes, parallelism) in [(2, 2), (3, 7), (3, 2), (4, 1)] {
        let all = start(processes, parallelism, |_, env| {
            let numbers =
                env.from_parallel_iter(|subtask, all| (subtask as i64..30_000).step_by(all));
            let counted = numbers.rich_map(|ctx| {
                let (sum, sizes) =
                    (ctx.add_accumulator(SUM)?, ctx.metric_group().histogram("sizes"));
                if ctx.subtask_index() + 1 == ctx.parallelism() {
                    ctx.add_accumulator(LAST)?.add(ctx.subtask_index());
                }
                Ok(move |number| Ok((sum.add(number), sizes.update(number), number).2))
            });
            let timed = counted.assign_timestamps(|&number| number, Watermarks::monotonous());
            let windows = timed
                .key_by(|number| number % 100)
                .window(Tumbling::event_time(Duration::from_secs(10)));
            let sums = windows
                .aggregate(LongCounter::default, |number| number)
                .slot_sharing_group("other");
            sums.map(|window| window.value).collect()
        });
        let (results, sums): (Vec<JobResult>, Vec<_>) =
            all.into_iter().map(|(job, sums)| (job.wait().unwrap(), sums.take())).unzip();
        let (sums, total) = (sums.concat(), 29_999 * 15_000);
        assert_eq!((sums.len(), sums.iter().sum()), (300, total));
        for result in &results {
            assert_eq!((result.state(), result.accumulator(SUM)), (JobState::Finished, Ok(total)));
            assert_eq!(result.accumulator(LAST), Ok(vec![parallelism - 1]));
        }

        let metrics = results[0].metrics();
        let sizes = metrics.named("sizes").distribution().unwrap();
        assert_eq!((sizes.count(), sizes.statistics().mean), (30_000, Some(14_999.5)));
        let [all, local, remote] = ["", "Local", "Remote"].map(|place| {
            let named = metrics.named(&format!("numBytesIn{place}"));
            let of_tasks = named.samples().iter().filter(|one| one.group.parts.is_empty());
            of_tasks
                .filter(|one| one.group.scope.variable("operator_id").is_none())
                .filter_map(|one| one.value.number())
                .sum::<f64>()
        });
        assert!(all == local + remote && local > 0.0 && (remote > 0.0) == (parallelism > 1));
        let own = results[1].metrics();
        assert!(
            own.metrics.iter().all(|one| one
                .group
                .scope
                .variable("tm_id")
                .unwrap()
                .ends_with(":1"))
        );
    }
}

#[test]
fn the_first_process_shows_the_whole_job_and_all_are_healthy_while_they_wait() {
    let hosts = hosts(2);
    let serve = |id| {
        let env = member(&hosts, id, 4);
        let alerting = endless(&env).rebalance().rich_map(|ctx| {
            let (sum, alerts, subtask) =
                (ctx.add_accumulator(SUM)?, ctx.alerts(), ctx.subtask_index());
            sum.add(1 << subtask);
            Ok(move |_| {
                alerts.publish(Alert::new("SEEN").label("by", subtask));
                Ok(())
            })
        });
        alerting.for_each(drop);
        env.add_reporter("prom", Prometheus::on("127.0.0.1:0"));
        Served::start(env, "job")
    };
    let first = serve(0);
    let probes = |served: &Served| {
        ["health", "ready"].map(|name| served.status(&format!("/streamgauge/v1/{name}")))
    };
    assert_eq!(probes(&first), [200, 503]);
    let page = crate::support::http_get(&first.url).unwrap();
    assert!(page.contains(&format!("waits for process 1 at {}", hosts.split(',').nth(1).unwrap())));

    assert!(
        first.job.savepoint("/nowhere").unwrap_err().to_string().contains("waiting for process 1")
    );

    assert_eq!(first.status("/streamgauge/v1/diagnosis"), 409);

    let second = serve(1);
    until(|| probes(&first) == [200, 200] && probes(&second) == [200, 200]);
    until(|| first.get("/streamgauge/v1/alerts")["alerts"].as_array().unwrap().len() == 4);
    assert_eq!(first.job.accumulator(SUM), Ok(15));
    assert_eq!(first.get("/overview")["taskmanagers"], 2);
    let theirs = first.get("/taskmanagers")["taskmanagers"][1].clone();
    let tm_id = theirs["id"].as_str().unwrap();
    assert!(tm_id.ends_with(":1") && theirs["slotsNumber"] == 2, "{theirs}");
    let workers = first.get(&format!("/taskmanagers/{tm_id}/metrics")).to_string();
    assert!(workers.contains("Status.worker.3.") && !workers.contains("Status.worker.2."));

    let id = first.get("/jobs")["jobs"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(second.get("/jobs")["jobs"][0]["id"], id);
    let vertex =
        first.get(&format!("/jobs/{id}"))["vertices"][1]["id"].as_str().unwrap().to_owned();
    let remote = first.get(&format!("/jobs/{id}/vertices/{vertex}"))["subtasks"][3].clone();
    assert!(remote["taskmanager-id"] == tm_id && remote["status"] == "RUNNING", "{remote}");
    assert!(remote["metrics"]["read-records"].as_u64() > Some(0));
    let by_process = first.get(&format!("/jobs/{id}/vertices/{vertex}/taskmanagers"));
    assert_eq!(by_process["taskmanagers"][1]["status-counts"]["RUNNING"], 2);
    assert!(crate::support::http_get(&second.url).unwrap().contains("process 1 alone"));
    assert!(
        second.job.savepoint("/nowhere").unwrap_err().to_string().contains("taken by process 0")
    );

    for (served, own, other) in [(&first, 0, 1), (&second, 1, 0)] {
        let url = format!("http://{}/metrics", served.job.reporter_address("prom").unwrap());
        let scraped = crate::support::http_get(&url).unwrap();
        let has = |subtask| scraped.contains(&format!("subtask_index=\"{subtask}\""));
        assert!(has(own) && !has(other) && scraped.contains("flink_jobmanager") == (own == 0));
    }

    second.job.cancel();
    assert_eq!([first, second].map(|one| one.job.wait().unwrap().state()), [JobState::Canceled; 2]);
}

#[test]
fn a_slow_operator_in_another_process_is_diagnosed_and_holds_up_its_source() {
    let (read, handled) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let all = start(2, 2, |_, env| {
        let (read, handled) = (read.clone(), handled.clone());
        let numbers = env.from_iter(0_u64..).map(move |_| read.fetch_add(1, SeqCst));
        let slow = numbers.rebalance().rich_map(move |ctx| {
            let (pause, handled) =
                (Duration::from_millis(ctx.subtask_index() as u64), handled.clone());
            Ok(move |_| Ok((std::thread::sleep(pause), handled.fetch_add(1, SeqCst)).1))
        });
        slow.name("Slow").for_each(drop);
    });
    let found = eventually(|| {
        assert!(read.load(SeqCst) < handled.load(SeqCst) + 20_000);
        all[0].0.findings()?.into_iter().next()
    });
    assert_eq!(found.operator.as_deref(), Some("Slow"), "{found:?}");
}

#[test]
fn a_failure_anywhere_restarts_all_or_fails_all_with_its_cause() {
    for has_checkpoints in [false, true] {
        let (folder, failures) = (tempfile::tempdir().unwrap(), Arc::new(AtomicU64::new(0)));
        let all = start(3, 3, |_, env| {
            if has_checkpoints {
                env.enable_checkpointing(Duration::from_millis(10), &folder);
                env.set("restart-strategy.exponential-delay.initial-backoff", "10 ms");
            }
            let failures = failures.clone();
            let numbers = env.from_parallel_iter(|subtask, all| (subtask as u64..900).step_by(all));
            let checked = numbers.try_map(move |number| {
                std::thread::sleep(Duration::from_micros(500));
                let fails = [302, 601].contains(&number)
                    && failures.fetch_or(1 << (number % 3), SeqCst) & 1 << (number % 3) == 0;
                if fails { Err("planted") } else { Ok(number) }
            });
            checked.rebalance().collect()
        });
        if has_checkpoints {
            let numbers = all
                .into_iter()
                .flat_map(|(job, numbers)| job.wait().map(|_| numbers.take()).unwrap());
            assert_eq!(crate::sorted(numbers.collect()), Vec::from_iter(0..900));
            assert_eq!(failures.load(SeqCst), 6);
        } else {
            let errors = errors(all);
            assert!(
                errors[0].ends_with(": planted") && errors.iter().all(|error| *error == errors[0]),
                "{errors:?}"
            );
        }
    }
}

#[test]
fn a_stop_in_any_process_stops_all() {
    for (has_checkpoints, state) in [(false, JobState::Finished), (true, JobState::Suspended)] {
        let folder = tempfile::tempdir().unwrap();
        let all = start(3, 3, |_, env| {
            if has_checkpoints {
                env.enable_checkpointing(Duration::from_secs(3600), &folder);
            }
            let counted = endless(env).rich_map(|ctx| {
                let sum = ctx.add_accumulator(SUM)?;
                Ok(move |number| Ok((sum.add(1), number).1))
            });
            counted.rebalance().collect()
        });
        until(|| all[0].0.accumulator(SUM).is_ok_and(|count| count > 30));
        all[2].0.stop();
        let (results, counts): (Vec<_>, Vec<_>) =
            all.into_iter().map(|(job, read)| (job.wait().unwrap(), read.take().len())).unzip();
        for result in results {
            assert_eq!((result.state(), result.was_stopped()), (state, true));
            assert_eq!(result.accumulator(SUM), Ok(counts.iter().sum::<usize>() as i64));
        }
    }
}

#[test]
fn strangers_and_other_jobs_are_turned_away_and_disturb_nothing() {
    let hosts = hosts(2);
    let run = |id, name: &str, change: &dyn Fn(&Environment)| {
        let env = member(&hosts, id, 2);
        endless(&env).rebalance().for_each(drop);
        change(&env);
        env.execute_detached(name)
    };
    let first = run(0, "job", &|_| {}).unwrap();
    let refusal = |name, change: &dyn Fn(&Environment)| {
        run(1, name, change).and_then(JobHandle::wait).unwrap_err().to_string()
    };
    for (error, says) in [
        (
            refusal("job", &|env| _ = env.set("cluster.job-version", 2)),
            r#"cluster.job-version is "" in process 0 but "2""#,
        ),
        (refusal("job", &|env| _ = env.set("execution.state-recovery.fresh", true)), "--fresh"),
        (refusal("other", &|_| {}), r#"the job is "job" in process 0 but "other" in process 1"#),
        (refusal("job", &|env| drop(env.from_iter([1]).for_each(drop))), "the plan is"),
        (
            refusal("job", &|env| _ = env.set_parallelism(3)),
            "parallelism.default is 2 in process 0 but 3",
        ),
        (
            refusal("job", &|env| _ = env.set("cluster.secret", "short")),
            "STREAMGAUGE_CLUSTER_SECRET",
        ),
        (refusal("job", &|env| _ = env.set("cluster.process-id", 2)), "cluster.process-id"),
    ] {
        assert!(error.contains(says), "{error}");
    }
    let guesser =
        run(1, "job", &|env| _ = env.set("cluster.secret", "another horse and battery")).unwrap();
    assert!(
        !guesser.wait_timeout(Duration::from_millis(300))
            && first.state() == JobState::Initializing
    );
    drop(guesser);

    let connect = |index| TcpStream::connect(hosts.split(',').nth(index % 2).unwrap());
    let _idle = Vec::from_iter((0..100).map(|_| connect(0).unwrap()));
    let second = run(1, "job", &|_| {}).unwrap();
    until(|| first.state() == JobState::Running);
    for index in 0..200 {
        let _ = connect(index).unwrap().write_all(&b"GET / HTTP/1.1\r\n".repeat(index));
    }
    first.stop();
    assert_eq!([first, second].map(|job| job.wait().unwrap().state()), [JobState::Finished; 2]);
}

#[test]
fn an_input_that_differs_between_processes_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let all = start(2, 2, |id, env| {
        let path = folder.path().join(id.to_string());
        std::fs::write(&path, format!("{id}\n").repeat(100)).unwrap();
        env.add_source(FileSource::lines(path)).for_each(drop);
    });
    assert!(
        errors(all)
            .iter()
            .all(|error| error.contains("another file in process 1 than in process 0"))
    );
}

#[test]
fn those_that_wait_end_together_too() {
    let hosts = hosts(3);
    let [first, second] = [0, 1].map(|id| {
        let env = member(&hosts, id, 3);
        endless(&env).for_each(drop);
        env.execute_detached("job").unwrap()
    });
    until(|| {
        first.metrics().named("numRegisteredTaskManagers").sum() == Some(2.0)
            && first.metrics().named("RSS").samples().len() == 3
    });
    second.stop();
    assert_eq!([first, second].map(|job| job.wait().unwrap().state()), [JobState::Canceled; 2]);
}
