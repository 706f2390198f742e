//! A reporter in trouble delays neither the job nor another reporter.

use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use streamgauge::connectors::{SourceOutput, SourceReader, SourceStatus};
use streamgauge::metrics::reporters::{Push, PushError, Report};
use streamgauge::prelude::*;

use super::Measured;
use crate::support::until;

struct With<F>(F);

impl<F: FnMut(&Report) -> Result<(), PushError> + Send + 'static> Push for With<F> {
    fn push(&mut self, report: &Report) -> Result<(), PushError> {
        self.0(report)
    }
}

/// One record each millisecond.
struct Steady(Instant, u128);

impl SourceReader for Steady {
    type Out = ();

    fn read(&mut self, out: &mut SourceOutput<'_, ()>) -> Result<SourceStatus> {
        let due = self.0.elapsed().as_millis();
        (std::mem::replace(&mut self.1, due)..due).for_each(|_| out.emit(()));
        Ok(SourceStatus::PendingFor(Duration::from_millis(1)))
    }
}

#[test]
fn a_reporter_that_stalls_or_panics_leaves_rates_and_other_reporters_alone() {
    let env = crate::env(1);
    let ((release, released), (sender, rates)): ((_, Receiver<()>), _) = (channel(), channel());
    env.add_reporter("stalls", With(move |_: &Report| Ok(released.recv()?)));
    env.add_reporter("panics", With(|_: &Report| panic!("on purpose")));
    env.add_reporter(
        "works",
        With(move |report: &Report| {
            Ok(sender.send(
                report
                    .labelled()
                    .named("numRecordsOutPerSecond")
                    .of_operator("Source: Custom Source")
                    .sum(),
            )?)
        }),
    );
    for (name, interval) in [("stalls", "10 ms"), ("panics", "1 s"), ("works", "100 ms")] {
        env.set(&format!("metrics.reporter.{name}.interval"), interval);
    }
    env.add_source(|_: &mut RuntimeContext| Ok(Steady(Instant::now(), 0)));
    let job = env.execute_detached("steady").unwrap();

    // Medians, since other tests share the machine.
    let (times, mut rates): (Vec<_>, Vec<_>) =
        rates.iter().flatten().map(|rate| (Instant::now(), rate)).take(40).unzip();
    let mut gaps = Vec::from_iter(times.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()));
    gaps.sort_unstable();
    rates.sort_by(f64::total_cmp);
    assert!(
        (980.0..1020.0).contains(&rates[20]) && (80..120).contains(&gaps[20]),
        "{rates:?} {gaps:?}"
    );
    let metrics = job.metrics();
    let health = |name, reporter| metrics.named(name).with("reporter", reporter).sum().unwrap();
    assert_eq!(health("numReports", "stalls") + health("numFailedReports", "stalls"), 0.0);
    assert!(
        health("numFailedReports", "panics") >= 2.0
            && health("lastSuccessTimestamp", "works") > 1.7e12
    );
    drop(release);
}

#[test]
fn a_server_that_never_answers_does_not_keep_a_job_from_ending() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let job = Measured::start(&[
        ("type", "otlp"),
        ("exporter.endpoint", &url),
        ("exporter.timeout", "1 h"),
    ]);
    let _held = silent.accept().unwrap();
    job.input.send(100).unwrap();
    until(|| job.job.metrics().named("sum").sum() == Some(107.0));
    assert_eq!(job.finish().metrics().named("numReports").sum(), Some(0.0));
}

#[test]
fn the_log_reporter_writes_a_short_jobs_final_values_a_line_each() {
    let class =
        "-Dmetrics.reporter.r.factory.class=org.apache.flink.metrics.slf4j.Slf4jReporterFactory";
    let mut process = crate::examples::sensor(&[
        "--input",
        "/dev/stdin",
        "-p1",
        class,
        "-Dtaskmanager.host=北京\n\"x\"",
    ]);
    process.send("1,a,2,35\n");
    let log = process.finish().stderr;
    let counters =
        log.split_once("-- Counters --").unwrap().1.split_once("-- Gauges --").unwrap().0;
    assert!(
        counters
            .contains("\n北京 \"x\".taskmanager.北京 \"x\":0.accumulator.Map.0.numRecordsIn: 1\n"),
        "{log}"
    );
    assert!(log.contains(".jobmanager.accumulator.accumulators.all_temperature: 1\n"));
}
