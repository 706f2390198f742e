//! The four main workloads, against Flink, Renoir and a bare loop.

use std::path::Path;

use serde_json::Value;
use streamgauge::Result;

use super::{Options, run, speed_row};

#[derive(Clone, Copy, PartialEq)]
enum Peer {
    Flink,
    Renoir,
    Loop,
}

/// Each workload's rows: the peer, our type of `kind`, and the multiple of the peer's speed to reach.
type Rows = &'static [(Peer, &'static str, f64)];
const KEYED: Rows =
    &[(Peer::Flink, "literal", 10.0), (Peer::Flink, "string", 3.0), (Peer::Renoir, "literal", 2.0)];
const TARGETS: [(&str, Rows); 4] = [
    ("alert", KEYED),
    ("window", KEYED),
    ("metrics", &[(Peer::Flink, "literal", 2.5), (Peer::Renoir, "literal", 1.0)]),
    (
        "sensor",
        &[
            (Peer::Flink, "literal", 2.5),
            (Peer::Renoir, "literal", 1.0),
            (Peer::Loop, "literal", 0.85),
        ],
    ),
];

/// Its windows now and then lose a few events. Such a run is repeated, a few times at most.
fn run_renoir(options: &Options, args: &[&str], flinks: &Value) -> Result<Value> {
    for _ in 0..4 {
        let report = run(&options.renoir, args)?;
        if report["check"] == flinks["check"] {
            return Ok(report);
        }
    }
    run(&options.renoir, args)
}

pub fn compare(options: &Options, bench: &Path) -> Result<bool> {
    let (events, parallelism) = (options.events.to_string(), options.parallelism.to_string());
    let sizes = ["--events", &events, "--parallelism", &parallelism, "--input", &options.input];
    run(bench, &[&["gen-sensor"], &sizes[..]].concat())?;
    println!(
        "| Workload | Peer, M events/s | Streamgauge | Ratio | Target |\n|---|---|---|---|---|"
    );
    let mut all_met = true;
    for (workload, rows) in TARGETS {
        let args = [&[workload], &sizes[..]].concat();
        let (mut theirs, mut ours) = (<[Vec<_>; 3]>::default(), <[Vec<_>; 2]>::default());
        for _ in 0..options.rounds {
            for peer in [Peer::Flink, Peer::Renoir, Peer::Loop]
                .into_iter()
                .filter(|&peer| rows.iter().any(|row| row.0 == peer))
            {
                let report = match peer {
                    Peer::Flink => run(&options.flink, &args),
                    Peer::Renoir => run_renoir(options, &args, &theirs[Peer::Flink as usize][0]),
                    Peer::Loop => run(bench, &[&["bare-sensor"], &sizes[..]].concat()),
                }?;
                theirs[peer as usize].push(report);
            }
            for (kind, ours) in ["literal", "string"].into_iter().zip(&mut ours) {
                if rows.iter().any(|row| row.1 == kind) {
                    ours.push(run(bench, &[&args[..], &["--kind", kind]].concat())?);
                }
            }
        }
        for &(peer, kind, target) in rows {
            let (is_string, name) =
                (kind == "string", ["Flink", "Renoir", "a bare loop"][peer as usize]);
            let name = format!(
                "{workload}{}, against {name}",
                if is_string { " with `String`" } else { "" }
            );
            all_met &=
                speed_row(&name, &theirs[peer as usize], &ours[usize::from(is_string)], target)?;
        }
    }
    Ok(all_met)
}
