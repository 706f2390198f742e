use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Scene;
use crate::support::{Ended, Process, until};

fn call(scene: &Scene, line: &str, token: &str) -> Ended {
    let mut command = Command::new(env!("CARGO_BIN_EXE_streamgauge"));
    Process::start(
        command.args(line.split(' ')).current_dir(scene.path("")).env("STREAMGAUGE_TOKEN", token),
    )
    .ended()
}

fn token_file(url: &str) -> Option<PathBuf> {
    let ending = format!("-{}.token", url["http://".len()..].replace(':', "-"));
    let files =
        std::fs::read_dir(Path::new(env!("CARGO_TARGET_TMPDIR")).join("streamgauge")).unwrap();
    files.map(|file| file.unwrap().path()).find(|path| path.to_str().unwrap().ends_with(&ending))
}

#[test]
fn the_commands_find_the_token_that_a_job_made_up() {
    let (scene, elsewhere) = (Scene::new(), Scene::new());
    let job = scene.start("demo --report end.html -D rest.port=0");
    let url = job.web_url();
    let file = token_file(&url).unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let token = std::fs::read_to_string(&file).unwrap();

    until(|| call(&scene, &format!("list {url}"), "").stdout.contains("  RUNNING  "));
    let port = url.rsplit(':').next().unwrap();
    let saved = call(&elsewhere, &format!("savepoint {port} saved"), "");
    assert!(Path::new(saved.stdout.trim()).starts_with(elsewhere.path("saved")), "{saved:?}");
    assert_eq!(
        call(&scene, &format!("report {url}/latency?range=1h -o now.html"), "").code,
        Some(0)
    );
    assert!(scene.read("now.html").contains(">Savepoint<"));
    assert!(call(&scene, &format!("stop {url}"), "").stderr.contains("name a folder"));
    assert!(
        call(&scene, &format!("cancel {url} --job other"), "")
            .stderr
            .contains("no running job \"other\"")
    );

    let stopped = call(&scene, &format!("stop {url} saved"), "");
    assert!(Path::new(stopped.stdout.trim()).join("_metadata").exists(), "{stopped:?}");
    let ended = job.ended();
    assert!(ended.code == Some(0) && !ended.stderr.contains(token.trim()) && !file.exists());
    assert!(scene.read("end.html").contains(">Suspended<"));
    assert!(call(&scene, &format!("list {url}"), "").stderr.contains("cannot send to"));
}

#[test]
fn a_configured_token_must_be_given() {
    let scene = Scene::new();
    let job = scene.start("demo -D rest.token=sesame -D rest.port=0");
    let cancel = format!("cancel {}", job.web_url());
    assert!(token_file(&job.web_url()).is_none());
    assert!(
        call(&scene, &cancel, "").stderr.contains("needs its token; give it in STREAMGAUGE_TOKEN")
    );
    assert!(call(&scene, &cancel, "wrong").stderr.contains("refuses the token"));
    assert_eq!(call(&scene, &cancel, "sesame").code, Some(0));
    job.ended();
    assert!(scene.read("summary.json").contains("CANCELED"));
}

#[test]
#[ignore = "needs a network namespace"]
fn the_port_moves_on_from_8081_and_off_loopback_reading_takes_the_token() {
    let script = r#"ip link set lo up; export XDG_STATE_HOME=$PWD
        mkdir streamgauge; echo stale > "streamgauge/$(uname -n)-127.0.0.1-8082.token"
        "$0" demo > /dev/null & until "$0" list 2> /dev/null; do sleep 0.1; done
        "$0" demo -D rest.bind-address=0.0.0.0 > /dev/null & until "$0" list 8082 2> /dev/null; do sleep 0.1; done
        XDG_STATE_HOME=/nowhere "$0" list 8082
        "$0" cancel 8081; "$0" cancel 8082; wait"#;
    let (scene, mut command) = (Scene::new(), Command::new("unshare"));
    command.current_dir(scene.path("")).args(["--pid", "--kill-child", "--mount-proc"]);
    command.args([
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        script,
        env!("CARGO_BIN_EXE_streamgauge"),
    ]);
    let Ended { stdout, stderr, .. } = Process::start(&mut command).ended();
    assert_eq!(stdout.lines().count(), 2, "{stderr}");
    assert!(
        stderr.contains("is at http://127.0.0.1:8081\n")
            && stderr.contains("http://0.0.0.0:8082, and its token in /")
    );
    assert!(stderr.contains("localhost:8082 needs its token"), "{stderr}");
}
