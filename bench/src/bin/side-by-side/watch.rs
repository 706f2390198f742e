//! `streamgauge watch` against the same query in DuckDB, from launch to exit.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};
use streamgauge::{Result, Timestamp};

use super::connectors::row;
use super::{Options, median};

const START_MS: u64 = 1_798_761_600_000;
/// With the multiple of DuckDB's speed to reach, and how DuckDB is told to read it and its times.
const FORMATS: [(&str, f64, &str, &str); 2] = [
    (
        "jsonl",
        2.0,
        "read_ndjson('FILE', columns = {user_id: 'VARCHAR', event_time: 'BIGINT', type: 'VARCHAR'})",
        "event_time",
    ),
    ("csv", 1.0, "read_csv('FILE', types = {event_time: 'TIMESTAMP'})", "epoch_ms(event_time)"),
];

/// 500 events a second of 2,000 users.
fn write_events(path: &Path, is_csv: bool, lines: u64) -> Result<()> {
    let (mut file, mut random) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(1));
    if is_csv {
        writeln!(file, "event_time,user_id,type,path,amount")?;
    }
    for line in 0..lines {
        let (time, user, amount) = (START_MS + 2 * line, random.u32(..2000), random.u32(..1000));
        let roll = random.u32(..100);
        let (kind, page) = (
            ["error", "click", "view"][usize::from(roll >= 3) + usize::from(roll >= 50)],
            line % 977,
        );
        match is_csv {
            true => writeln!(
                file,
                "{},user-{user},{kind},/shop/item/{page},{amount}",
                Timestamp::from(time as i64)
            ),
            false => writeln!(
                file,
                r#"{{"event_time":{time},"user_id":"user-{user}","type":"{kind}","path":"/shop/item/{page}","amount":{amount}}}"#
            ),
        }?;
    }
    Ok(file.flush()?)
}

/// Its seconds, and what each line that it printed says of a key and a window.
fn timed(command: &mut Command) -> Result<(Value, Vec<[Value; 3]>)> {
    let began = Instant::now();
    let output = command.output()?;
    let seconds = json!({"seconds": began.elapsed().as_secs_f64()});
    if !output.status.success() {
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let rows =
        rows.map(|row| row.map(|row| ["key", "total", "errors"].map(|name| row[name].clone())));
    Ok((seconds, rows.collect::<Result<_, _>>()?))
}

pub fn compare(options: &Options, bench: &Path) -> Result<bool> {
    println!(
        "\n| `watch` | Figure | DuckDB | Streamgauge | Ratio | Target |\n|---|---|---|---|---|---|"
    );
    let (lines, threads, mut all_met) = (options.events / 2, options.parallelism.to_string(), true);
    for (extension, target, table, millis) in FORMATS {
        let path = Path::new(&options.input).with_extension(extension);
        write_events(&path, extension == "csv", lines)?;
        let query = format!(
            "SET threads = {threads};
             COPY (SELECT user_id AS key, {millis} // 60000 * 60000 AS window_start, count(*) AS total,
                     count(*) FILTER (type = 'error') AS errors
                   FROM {} GROUP BY 1, 2 HAVING errors * 20 > total ORDER BY 2, 1)
             TO '/dev/stdout' (FORMAT json)",
            table.replace("FILE", &path.to_string_lossy().replace('\'', "''"))
        );
        let (mut theirs, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..options.rounds {
            let peer = timed(Command::new("duckdb").args(["-c", &query]))?;
            let own = timed(
                Command::new(bench.with_file_name("streamgauge"))
                    .args(["watch", "-p", &threads])
                    .arg(&path),
            )?;
            if peer.1 != own.1 || own.1.is_empty() {
                return Err(format!("the alerts for {extension} differ from DuckDB's").into());
            }
            theirs.push(peer.0);
            ours.push(own.0);
        }
        let speeds = [&theirs, &ours]
            .map(|side| lines as f64 / 1e6 / median(side, "seconds").unwrap_or(f64::NAN));
        all_met &= row(extension, "M lines/s", speeds, speeds[1] / speeds[0], target);
        std::fs::remove_file(path)?;
    }
    Ok(all_met)
}
