//! Machines that are network namespaces, joined by a switch that is another.

use std::process::Command;

use crate::support::{Process, until};

pub struct Network {
    switch: Process,
    machines: Vec<Process>,
}

/// A process that only keeps its namespaces alive.
fn hold(command: &mut Command) -> Process {
    let mut holder = Process::start(command.args(["sh", "-c", "echo made; exec cat"]));
    until(|| holder.assert_running() && holder.stdout().contains("made"));
    holder
}

fn within(holder: &Process) -> Command {
    let mut command = Command::new("nsenter");
    command.args([
        "--preserve-credentials",
        "--user",
        "--net",
        "--target",
        &holder.id().to_string(),
    ]);
    command
}

fn ip(holder: &Process, lines: &str) {
    let mut ip = Process::start(within(holder).args(["ip", "-batch", "-"]));
    ip.send(format!("{}\n", lines.replace("; ", "\n")));
    let ended = ip.finish();
    assert_eq!(ended.code, Some(0), "{lines}: {ended:?}");
}

/// These are set aside for examples, and the namespaces have no way out.
pub fn address(machine: usize) -> String {
    format!("192.0.2.{}", machine + 1)
}

impl Network {
    pub fn new(machines: usize) -> Self {
        let switch = hold(Command::new("unshare").args(["--map-root-user", "--net"]));
        ip(&switch, "link add name switch type bridge; link set dev switch up");
        let plug_in = |id: usize| {
            let machine = hold(within(&switch).args(["unshare", "--net"]));
            let (holder, address) = (machine.id(), address(id));
            ip(
                &switch,
                &format!(
                    "link add name port{id} type veth peer name eth0 netns {holder}; link set dev port{id} master switch up"
                ),
            );
            ip(
                &machine,
                &format!(
                    "address add {address}/24 dev eth0; link set dev eth0 up; link set dev lo up"
                ),
            );
            machine
        };
        let machines = (0..machines).map(plug_in).collect();
        Self { switch, machines }
    }

    /// It runs the program that is added to it.
    pub fn on(&self, machine: usize) -> Command {
        within(&self.machines[machine])
    }

    /// The machine still has its link, and nothing that it sends arrives.
    pub fn cut_off(&self, machine: usize, is_cut: bool) {
        ip(
            &self.switch,
            &format!(
                "link set dev port{machine} {}",
                if is_cut { "nomaster" } else { "master switch" }
            ),
        );
    }

    /// A spare machine takes the place and the address of another, which is unplugged.
    pub fn replace(&mut self, machine: usize, spare: usize) {
        self.cut_off(machine, true);
        ip(
            &self.machines[spare],
            &format!("address flush dev eth0; address add {}/24 dev eth0", address(machine)),
        );
        self.machines.swap(machine, spare);
        self.machines.iter().for_each(|machine| ip(machine, "neighbour flush all"));
    }

    /// Only between these two.
    pub fn separate(&self, one: usize, other: usize, is_cut: bool) {
        ip(
            &self.machines[one],
            &format!(
                "route {} blackhole {}",
                if is_cut { "add" } else { "delete" },
                address(other)
            ),
        );
    }
}
