//! One job in several processes, on loopback.

use std::path::Path;
use std::time::SystemTime;

use serde_json::{Value, json};
use streamgauge::Result;

use super::support::servers::spare_port;
use super::{Options, limit_row, median, run, speed_row};

/// The multiple of the speed of Flink with two task managers.
const TARGET: f64 = 2.0;
const MOST_GROWTH_MB: f64 = 2.0;

/// The report of each process. Each has one subtask of every operator.
fn run_all(bench: &Path, processes: usize, args: &[&str]) -> Result<Vec<Value>> {
    let hosts = Vec::from_iter((0..processes).map(|_| format!("127.0.0.1:{}", spare_port())));
    let secret = format!("cluster.secret={:032x}", fastrand::u128(..));
    let (hosts, parallelism) =
        (format!("cluster.hosts={}", hosts.join(",")), processes.to_string());
    let one = |id: usize| {
        let id = format!("cluster.process-id={id}");
        let own = ["--parallelism", &parallelism, "--set", &hosts, "--set", &secret, "--set", &id];
        run(bench, &[args, &own].concat())
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..processes).map(|id| scope.spawn(move || one(id))));
        threads.into_iter().map(|thread| thread.join().map_err(|_| "a run panicked")?).collect()
    })
}

fn most(reports: &[Value], field: &str) -> f64 {
    reports.iter().filter_map(|report| report[field].as_f64()).fold(f64::NAN, f64::max)
}

/// As one report, which took as long as the slowest.
fn together(reports: &[Value]) -> Value {
    let names = reports[0]["check"].as_object().into_iter().flat_map(|check| check.keys());
    let total = |name: &String| {
        reports.iter().filter_map(|report| report["check"][name].as_i64()).sum::<i64>()
    };
    json!({
        "check": Value::from_iter(names.map(|name| (name.clone(), total(name)))),
        "events_per_s": most(reports, "events") / most(reports, "seconds"),
    })
}

pub fn compare(options: &Options, bench: &Path) -> Result<bool> {
    println!(
        "\n| Two processes | Flink, M events/s | Streamgauge | Ratio | Target |\n|---|---|---|---|---|"
    );
    let (events, mut all_met) = (options.events.to_string(), true);
    for workload in ["alert", "window"] {
        let args = [workload, "--events", &events];
        let spread = [&args[..], &["--parallelism", "2", "--task-managers", "2"]].concat();
        let round = |_| Ok((run(&options.flink, &spread)?, together(&run_all(bench, 2, &args)?)));
        let (flink, ours): (Vec<_>, Vec<_>) =
            (0..options.rounds.min(3)).map(round).collect::<Result<_>>()?;
        all_met &= speed_row(workload, &flink, &ours, TARGET)?;
    }
    // Timely's buffers for a link take some MB, which so slow a job is long in touching.
    let growth = most(&run_all(bench, 2, &["slow-sink", "--skip-seconds", "30"])?, "growth_mb");
    all_met &= limit_row("slow-sink", "`growth_mb`", growth, MOST_GROWTH_MB);

    println!(
        "\n| Processes | First output, ms | Peak MB, process 0 | Others | Percent of a core, process 0 | Others |"
    );
    println!("|---|---|---|---|---|---|");
    for processes in [2, 4, 8] {
        let start = |_| {
            let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis().to_string();
            Ok(
                json!({"ms": most(&run_all(bench, processes, &["startup", "--launched", &now])?, "first_output_ms")}),
            )
        };
        let starts = (0..options.rounds).map(start).collect::<Result<Vec<_>>>()?;
        let folder = tempfile::tempdir()?;
        let folder = format!("execution.checkpointing.dir={}", folder.path().display());
        let idle = run_all(
            bench,
            processes,
            &["idle", "--set", "execution.checkpointing.interval=1s", "--set", &folder],
        )?;
        let [memory, load] = ["peak_rss_mb", "core_percent"]
            .map(|field| [most(&idle[..1], field), most(&idle[1..], field)]);
        let first_output = median(&starts, "ms").unwrap_or(f64::NAN);
        println!(
            "| {processes} | {first_output} | {} | {} | {:.1} | {:.1} |",
            memory[0], memory[1], load[0], load[1]
        );
    }
    Ok(all_met)
}
