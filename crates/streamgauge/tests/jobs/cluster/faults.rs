//! Three real processes, which are killed, frozen and cut off.

use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use super::network::{self, Network};
use super::{SECRET, hosts};
use crate::checkpoints::crashes::Ledger;
use crate::examples::path_of;
use crate::support::{Process, http_get, until};

/// Slow enough that no test's faults come after the job's end.
const PAUSE: u32 = 40_000;

struct Crew {
    ledger: Ledger,
    hosts: String,
    network: Option<Network>,
    processes: Vec<Process>,
}

impl Crew {
    fn on_loopback(count: usize) -> Self {
        Self { ledger: Ledger::new(), hosts: hosts(count), network: None, processes: Vec::new() }
    }

    fn on_machines() -> Self {
        let hosts = [0, 1, 2].map(|id| format!("{}:6123", network::address(id))).join(",");
        Self { hosts, network: Some(Network::new(3)), ..Self::on_loopback(3) }
    }

    fn launch_by(&self, mut command: Command, id: usize, pause: u32) -> Process {
        self.ledger.add_args(command.arg(path_of("ledger")), 4, pause);
        command.args([
            format!("-Dcluster.hosts={}", self.hosts),
            format!("-Dcluster.process-id={id}"),
        ]);
        command.args(["-Dcluster.timeout=2s", "-Drest.port=0"]);
        Process::start(command.env("STREAMGAUGE_CLUSTER_SECRET", SECRET))
    }

    fn launch(&self, id: usize, pause: u32) -> Process {
        let command =
            self.network.as_ref().map_or_else(|| Command::new("env"), |network| network.on(id));
        self.launch_by(command, id, pause)
    }

    fn start(&mut self, pause: u32) {
        self.processes =
            (0..self.hosts.split(',').count()).map(|id| self.launch(id, pause)).collect();
    }

    fn await_progress(&mut self) {
        let before = self.ledger.lines().len();
        until(|| {
            self.processes.iter_mut().all(Process::assert_running)
                && self.ledger.lines().len() > before
        });
    }

    /// Does something, and waits until each of `witnesses` has begun another restart.
    fn disturb(&mut self, witnesses: impl IntoIterator<Item = usize>, fault: impl FnOnce(&Self)) {
        self.await_progress();
        let restarts = |process: &Process| process.stderr().matches("; restarting").count();
        let before = Vec::from_iter(self.processes.iter().map(restarts));
        fault(self);
        for id in witnesses {
            until(|| {
                self.processes[id].assert_running() && restarts(&self.processes[id]) > before[id]
            });
        }
    }

    fn end(&mut self) -> Vec<(Option<i32>, String)> {
        self.processes
            .drain(..)
            .map(Process::ended)
            .map(|ended| (ended.code, ended.stderr))
            .collect()
    }

    /// Suspends the job, and has it go on at full speed.
    fn assert_exact(mut self) {
        self.await_progress();
        self.processes[1].signal("TERM");
        let ended = self.end();
        assert!(ended.iter().all(|(code, _)| *code == Some(0)), "{ended:#?}");
        self.start(0);
        let ended = self.end();
        assert!(ended.iter().all(|(code, _)| *code == Some(0)), "{ended:#?}");
        assert!(self.ledger.outcome() == Ledger::undisturbed());
    }

    fn kill_and_freeze_each(mut self) {
        self.start(PAUSE);
        for id in 0..3 {
            let others = || (0..3).filter(move |&other| other != id);
            self.disturb(others(), |crew| crew.processes[id].signal("KILL"));
            if self.network.is_none() {
                let url = self.processes[(id + 1) % 3].web_url();
                until(|| http_get(&url).unwrap().contains(&format!("waits for process {id} at")));
            }
            self.processes[id] = self.launch(id, PAUSE);
            self.disturb(others(), |crew| crew.processes[id].signal("STOP"));
            self.processes[id].signal("CONT");
        }
        self.assert_exact();
    }
}

#[test]
fn each_process_is_killed_and_frozen_and_the_result_is_exact() {
    Crew::on_loopback(3).kill_and_freeze_each();
}

#[test]
#[ignore = "makes network namespaces; run scripts/test"]
fn the_same_holds_between_machines() {
    Crew::on_machines().kill_and_freeze_each();
}

#[test]
#[ignore = "makes network namespaces; run scripts/test"]
fn partitions_heal_and_the_result_is_exact() {
    let mut crew = Crew::on_machines();
    crew.start(PAUSE);
    for id in [0, 2] {
        crew.disturb(0..3, |crew| crew.network.as_ref().unwrap().cut_off(id, true));
        crew.network.as_ref().unwrap().cut_off(id, false);
    }
    crew.disturb(0..3, |crew| crew.network.as_ref().unwrap().separate(1, 2, true));
    crew.network.as_ref().unwrap().separate(1, 2, false);
    crew.assert_exact();
}

#[test]
#[ignore = "makes network namespaces; run scripts/test"]
fn a_frozen_process_that_wakes_after_its_successor_has_taken_over_spoils_nothing() {
    for id in [0, 1] {
        let mut crew = Crew { network: Some(Network::new(4)), ..Crew::on_machines() };
        crew.start(PAUSE);
        crew.disturb([2], |crew| crew.processes[id].signal("STOP"));
        // As a network file system does, the folder forgets the lock of an owner that is silent.
        if id == 0 {
            std::fs::remove_file(format!("{}/lock", crew.ledger.checkpoints)).unwrap();
        }
        crew.network.as_mut().unwrap().replace(id, 3);
        let successor = crew.launch(id, PAUSE);
        let woken = std::mem::replace(&mut crew.processes[id], successor);
        crew.await_progress();
        woken.signal("CONT");
        until(|| woken.stderr().contains("has lost") || woken.stderr().contains("taken over"));
        crew.assert_exact();
    }
}

/// `CRASH_ROUNDS` runs more of them.
#[test]
fn processes_that_are_killed_at_random_moments_give_the_undisturbed_result() {
    let rounds =
        std::env::var("CRASH_ROUNDS").map_or(1, |rounds| rounds.parse::<u64>().unwrap() / 20);
    for seed in 0..rounds {
        let (mut crew, mut rng) = (Crew::on_loopback(3), fastrand::Rng::with_seed(seed));
        if cfg!(feature = "rocksdb") && seed % 2 == 0 {
            crew.ledger.settings = vec!["state.backend.type=rocksdb".into()];
        }
        crew.start(PAUSE);
        for _ in 0..8 {
            std::thread::sleep(Duration::from_millis(rng.u64(..700)));
            let id = rng.usize(..3);
            drop(crew.processes.remove(id));
            crew.processes.insert(id, crew.launch(id, PAUSE));
        }
        crew.assert_exact();
    }
}

#[test]
fn without_checkpoints_a_loss_fails_the_job_everywhere() {
    for id in [0, 2] {
        let mut crew = Crew::on_loopback(3);
        crew.ledger.settings = vec!["execution.checkpointing.interval=0".into()];
        crew.start(PAUSE);
        crew.await_progress();
        drop(crew.processes.remove(id));
        for (code, said) in crew.end() {
            assert!(
                code == Some(1) && said.contains(&format!("has lost process {id} at")),
                "{said}"
            );
        }
    }
}

#[test]
fn a_savepoint_restores_onto_another_number_of_processes_whose_clocks_differ() {
    let mut crew = Crew::on_loopback(3);
    crew.ledger.settings =
        ["rest.token=t", "metrics.latency.interval=10ms"].map(String::from).into();
    // Each process's monotonic clock counts from its start.
    let early = crew.launch(1, PAUSE);
    until(|| early.stderr().contains("waiting for process 0 at"));
    std::thread::sleep(Duration::from_secs(4));
    crew.processes = vec![crew.launch(0, PAUSE), early, crew.launch(2, PAUSE)];
    (0..5).for_each(|_| crew.await_progress());
    let url = crew.processes[0].web_url();
    let get = |path: &str| {
        serde_json::from_str::<Value>(&http_get(&format!("{url}{path}")).expect(path)).unwrap()
    };
    let job = format!("/jobs/{}", get("/jobs")["jobs"][0]["id"].as_str().unwrap());
    // One source is in process 0 alone, so all its markers have come from there.
    let vertices = get(&job)["vertices"].as_array().unwrap().clone();
    let least_of = |vertex: &Value| {
        let path = format!("{job}/vertices/{}/subtasks/1/metrics", vertex["id"].as_str()?);
        let ids = serde_json::from_str::<Vec<Value>>(&http_get(&format!("{url}{path}"))?).ok()?;
        let ids = ids
            .iter()
            .filter_map(|one| one["id"].as_str())
            .filter(|id| id.ends_with("latency_min"));
        let values = get(&format!("{path}?get={}", Vec::from_iter(ids).join(",")));
        values.as_array()?.iter().filter_map(|one| one["value"].as_str()?.parse::<i64>().ok()).max()
    };
    let least = vertices.iter().filter_map(least_of).max().unwrap();
    assert!((0..3000).contains(&least), "{least}");

    let client = streamgauge::monitor::Client::new(&url, Some("t".into())).unwrap();
    let savepoint = client
        .savepoint(
            &job[6..],
            Some(&format!("{}-saved", crew.ledger.checkpoints)),
            streamgauge::monitor::AfterSavepoint::Suspend,
        )
        .unwrap();
    assert!(crew.end().iter().all(|(code, _)| *code == Some(0)));
    std::fs::remove_dir_all(&crew.ledger.checkpoints).unwrap();
    (crew.hosts, crew.ledger.settings) =
        (hosts(2), vec![format!("execution.state-recovery.path={savepoint}")]);
    crew.start(PAUSE);
    crew.await_progress();
    crew.processes[0].signal("TERM");
    assert!(crew.end().iter().all(|(code, said)| *code == Some(0) && said.contains(&savepoint)));
    assert!(crew.ledger.finish(3) == Ledger::undisturbed());
}

#[test]
#[ignore = "mounts a disk in a namespace of its own; run scripts/test"]
fn a_checkpoint_folder_that_is_not_shared_is_refused_before_anything_is_read() {
    let mut crew = Crew::on_loopback(2);
    std::fs::create_dir(&crew.ledger.checkpoints).unwrap();
    let mut apart = Command::new("unshare");
    apart.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs disk checkpoints && exec "$@""#,
        "sh",
    ]);
    crew.processes = vec![crew.launch(0, 0), crew.launch_by(apart, 1, 0)];
    for (code, said) in crew.end() {
        assert!(code == Some(1) && said.contains("all processes must share it"), "{said}");
    }
    assert!(crew.ledger.lines().is_empty());
}
