//! Checkpoints in SeaweedFS, which speaks S3's protocol.

use std::net::TcpListener;
use std::process::Command;

use streamgauge::prelude::*;
use tempfile::{TempDir, tempdir};

use super::crashes::Ledger;
use super::{Tap, checkpointed, expected_sums, run_to, running_sums};
use crate::support::{Process, until};
use crate::{env, sorted};

const SECRET: &str = "not-to-be-shown";

struct Server {
    _process: Process,
    _folder: TempDir,
    settings: [(&'static str, String); 3],
}

impl Server {
    fn start() -> Self {
        let folder = tempdir().unwrap();
        let ports = [(); 8]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|free| free.local_addr().unwrap().port());
        let services = ["master", "volume", "filer", "s3"]
            .iter()
            .flat_map(|name| [format!("-{name}.port"), format!("-{name}.port.grpc")]);
        let mut weed = Command::new("weed");
        weed.args([
            "server",
            "-s3",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=30",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
            "-dir=.",
        ]);
        weed.args(services.zip(ports).map(|(flag, port)| format!("{flag}={port}")))
            .current_dir(&folder);
        weed.env("AWS_ACCESS_KEY_ID", "tester").env("AWS_SECRET_ACCESS_KEY", SECRET);
        let mut process = Process::start(&mut weed);
        let endpoint = format!("http://127.0.0.1:{}", ports[6]);
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let bucket = format!("http://127.0.0.1:{}/buckets/state/first", ports[4]);
        until(|| {
            process.assert_running() && agent.put(&bucket).send("a file makes its bucket").is_ok()
        });
        until(|| std::net::TcpStream::connect(("127.0.0.1", ports[6])).is_ok());
        let settings = [
            ("s3.endpoint", endpoint),
            ("s3.access-key", "tester".into()),
            ("s3.secret-key", SECRET.into()),
        ];
        Self { _process: process, _folder: folder, settings }
    }

    fn serve(&self, env: Environment) -> Environment {
        self.settings.iter().fold(&env, |env, (key, value)| env.set(key, value));
        env
    }
}

#[test]
#[ignore = "needs SeaweedFS; run scripts/test"]
fn checkpoints_and_savepoints_work_in_s3_and_keep_a_second_job_out() -> Result<()> {
    let server = Server::start();
    let (in_s3, sums) = (
        |parallelism| server.serve(checkpointed(parallelism, "s3://state/a job")),
        |numbers| running_sums(numbers, 70),
    );
    assert_eq!(sorted(run_to(in_s3(2), 500, 2000, sums)?.0), expected_sums(0..500, 70));

    let (second, tap) = (in_s3(3), Tap::until(1000, 2000));
    let output = sums(tap.stream(&second)).collect();
    let job = second.execute_detached("second")?;
    assert!(
        run_to(in_s3(1), 0, 0, sums)
            .err()
            .unwrap()
            .to_string()
            .starts_with("another job is running")
    );
    tap.await_limit();
    let savepoint = job.stop_with_savepoint("s3://state/savepoints")?;
    job.wait()?;
    assert_eq!(sorted(output.take()), expected_sums(500..1000, 70));

    let third = server.serve(env(1));
    third.set("execution.state-recovery.path", savepoint);
    assert_eq!(sorted(run_to(third, 2000, 2000, sums)?.0), expected_sums(1000..2000, 70));

    let wrong = in_s3(1);
    wrong.set("s3.secret-key", "also-not-to-be-shown");
    let error = run_to(wrong, 0, 0, sums).err().unwrap().to_string();
    assert!(
        error.contains("cannot lock s3://state/a job/lock") && !error.contains(SECRET),
        "{error}"
    );

    // A job that was killed leaves its lock behind, which the next waits out.
    let mut ledger = Ledger::new();
    ledger.checkpoints = "s3://state/ledger".into();
    ledger.settings = server.settings.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let killed = ledger.start(2, 20_000);
    until(|| !ledger.lines().is_empty());
    drop(killed);
    assert!(ledger.finish(3) == Ledger::undisturbed());
    Ok(())
}
