use std::collections::BTreeMap;
use std::process::Command;

use super::{Measured, awkward_counts, in_order, serve, spare_port};
use crate::support::{Process, until};

const MAP: &str = "host_example.taskmanager.host_example-0.MyFlinkJobs.My_Map.0.";

/// The server has no store. This backend prints what it would pass on to one.
const BACKEND: &str = "exports.init = (_time, _config, events) => {
    events.on('flush', (_at, metrics) => console.log(JSON.stringify([metrics.counters, metrics.gauges])));
    return true;
};";

/// The values of the map's metrics whose names begin with `prefix`, at the server's last flush.
fn gauges(server: &Process, prefix: &str) -> BTreeMap<String, f64> {
    let output = server.stdout();
    let flush = output.lines().rev().find_map(|line| serde_json::from_str(line).ok());
    let [counters, gauges]: [BTreeMap<String, f64>; 2] = flush.unwrap_or_default();
    assert!(counters.get("statsd.bad_lines_seen").is_none_or(|&lines| lines == 0.0));
    gauges
        .into_iter()
        .filter_map(|(name, value)| {
            Some((name.strip_prefix(MAP)?.strip_prefix(prefix)?.into(), value))
        })
        .collect()
}

pub struct Site {
    folder: tempfile::TempDir,
    pub port: u16,
    admin_port: u16,
}

impl Site {
    pub fn new() -> Self {
        let (folder, port, admin_port) = (tempfile::tempdir().unwrap(), spare_port(), spare_port());
        let config = format!(
            "{{address: '127.0.0.1', port: {port}, mgmt_address: '127.0.0.1', mgmt_port: {admin_port}, \
             flushInterval: 500, backends: ['{}/backend.js']}}",
            folder.path().display()
        );
        // The server calls a function that Node.js no longer has.
        let shim = "require('util').log = console.error;";
        for (name, text) in [("config.js", &*config), ("backend.js", BACKEND), ("shim.js", shim)] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Self { folder, port, admin_port }
    }

    pub fn start(&self) -> Process {
        let mut statsd = Command::new("statsd");
        statsd
            .arg("config.js")
            .env("NODE_OPTIONS", "--require ./shim.js")
            .current_dir(&self.folder);
        serve(&mut statsd, self.admin_port)
    }
}

#[test]
#[ignore = "needs StatsD, which scripts/test installs"]
fn every_name_and_kind_is_read_back_across_an_outage() {
    let site = Site::new();
    let (port, start) = (site.port, || site.start());
    let server = start();
    let job =
        Measured::start(&[("type", "statsd"), ("host", "localhost"), ("port", &port.to_string())]);
    for prefix in ["label.", "named."] {
        until(|| in_order(gauges(&server, prefix).into_values()) == awkward_counts());
    }
    until(|| job.health("numReports") >= 3.0 && gauges(&server, "sizes.").get("max") == Some(&7.0));
    let all = gauges(&server, "");
    assert_eq!(["sum", "events.count", "tiny"].map(|name| all[name]), [7.0, 1.0, -0.000_012_34]);
    assert_eq!(gauges(&server, "odd."), [("fine".into(), 1.5)].into());

    drop(server);
    job.notice_outage();
    let server = start();
    until(|| gauges(&server, "").get("sum") == Some(&107.0));
}
