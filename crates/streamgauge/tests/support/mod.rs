//! Waiting, and child processes, for the tests of this crate and of the command, and for the benchmark.

#[allow(dead_code, reason = "the command uses it in its unit tests")]
pub mod fuzz;
#[allow(dead_code, reason = "each crate and each feature uses some")]
pub mod servers;

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Polls until there is a value. The deadline is only there so that a failure does not hang.
#[track_caller]
pub fn eventually<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn until(mut holds: impl FnMut() -> bool) {
    eventually(|| holds().then_some(()));
}

pub fn http_get(url: &str) -> Option<String> {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    agent.get(url).call().ok()?.body_mut().read_to_string().ok()
}

/// A child whose output is gathered as it comes. It is killed when dropped.
pub struct Process {
    child: Child,
    stdout: Arc<Mutex<String>>,
    stderr: Arc<Mutex<String>>,
    readers: Vec<JoinHandle<()>>,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command.stdin(Stdio::piped()).stdout(Stdio::piped()))
    }

    /// Leaves standard input and output as `command` has them.
    pub fn start_with(command: &mut Command) -> Self {
        // Jobs that are killed leave their tokens there, and not in the developer's home.
        command.envs(option_env!("CARGO_TARGET_TMPDIR").map(|folder| ("XDG_STATE_HOME", folder)));
        let child = command.stderr(Stdio::piped()).spawn();
        let mut child =
            child.unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/test"));
        let (stdout, stderr) = Default::default();
        let readers = [
            child.stdout.take().map(|pipe| gather(pipe, &stdout)),
            child.stderr.take().map(|pipe| gather(pipe, &stderr)),
        ];
        Self { child, stdout, stderr, readers: readers.into_iter().flatten().collect() }
    }

    pub fn send(&mut self, text: impl AsRef<[u8]>) {
        self.assert_running();
        self.child.stdin.as_mut().unwrap().write_all(text.as_ref()).unwrap();
    }

    #[allow(dead_code, reason = "only some crates enter its namespaces")]
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    #[allow(dead_code, reason = "only the soak runs for long enough to need it")]
    pub fn forget_output(&self) {
        [&self.stdout, &self.stderr].iter().for_each(|text| text.lock().unwrap().clear());
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// True, or a panic with what it had to say.
    pub fn assert_running(&mut self) -> bool {
        let status = self.child.try_wait().unwrap();
        assert!(status.is_none(), "it ended with {status:?}:\n{}{}", self.stdout(), self.stderr());
        true
    }

    pub fn stdout(&self) -> String {
        self.stdout.lock().unwrap().clone()
    }

    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    /// Waits for a job to say where its pages are.
    pub fn web_url(&self) -> String {
        eventually(|| {
            let said = self.stderr();
            Some(said.split_once("the web UI is at ")?.1.split([',', '\n']).next()?.into())
        })
    }

    /// Waits for it to end by itself, with its input still open.
    pub fn ended(mut self) -> Ended {
        let code = eventually(|| self.child.try_wait().unwrap()).code();
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        Ended { code, stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Closes its input, and waits for it to end.
    pub fn finish(mut self) -> Ended {
        self.child.stdin = None;
        self.ended()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn gather(pipe: impl Read + Send + 'static, text: &Arc<Mutex<String>>) -> JoinHandle<()> {
    let text = Arc::clone(text);
    let lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
    std::thread::spawn(move || {
        lines.for_each(|line| text.lock().unwrap().extend([&String::from_utf8_lossy(&line), "\n"]));
    })
}

/// Compiles a Java source into `folder`.
pub fn compile_java(source: &str, class_path: &str, folder: &Path) {
    let mut javac = Command::new("javac");
    let compiled =
        Process::start(javac.args(["-proc:none", "-cp", class_path, source, "-d"]).arg(folder))
            .finish();
    assert_eq!(compiled.code, Some(0), "{compiled:?}");
}
