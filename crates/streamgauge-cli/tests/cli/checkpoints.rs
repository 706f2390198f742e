use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;

use crate::support::{Ended, Process};
use crate::{Scene, event, rows};

const SAVING: &str = "-Dexecution.checkpointing.interval=1h -Dexecution.checkpointing.dir=saved";

fn events(count: u64) -> String {
    (0..count).map(|n| event(&format!("u{}", n % 7), n, "error")).collect()
}

impl Scene {
    fn resume(&self, options: &str) -> Ended {
        self.start(&format!("watch input {SAVING} {options}")).ended()
    }

    fn files_in(&self, folder: &str) -> Vec<PathBuf> {
        Vec::from_iter(fs::read_dir(self.path(folder)).unwrap().map(|file| file.unwrap().path()))
    }

    /// How many events the finished files in `folder` account for.
    fn total_in(&self, folder: &str) -> u64 {
        let finished =
            self.files_in(folder).into_iter().filter(|path| path.extension().unwrap() == "jsonl");
        let text = String::from_iter(finished.map(|path| fs::read_to_string(path).unwrap()));
        rows(&text).iter().map(|row| row["total"].as_u64().unwrap()).sum()
    }
}

#[test]
fn a_finished_job_writes_nothing_twice_and_answers_no_other_question() {
    let scene = Scene::new();
    scene.watch(events(500), &format!("{SAVING} --output out"));
    let again = scene.resume("--output out -p 3");
    assert!(again.code == Some(0) && again.stderr.contains("finished already"), "{again:?}");
    assert_eq!(scene.resume("--output out --rejects rejects").code, Some(0));
    assert_eq!([scene.total_in("out"), scene.counts()[0]], [500, 500]);

    let lenient = "-Dexecution.state-recovery.ignore-unclaimed-state=true";
    for other in ["--key type", "--window 10s", "--threshold 50"] {
        let refused = scene.resume(&format!("--output out {other} {lenient}"));
        assert!(refused.code == Some(1) && refused.stderr.contains("was made with"), "{refused:?}");
    }
    fs::write(scene.path("input"), events(600)).unwrap();
    assert!(scene.resume("--output out").stderr.contains("is not read, in input"));
    assert!(scene.resume("--output out --fresh").stderr.contains("would repeat the alerts"));
    assert_eq!(scene.resume("--output new --fresh").code, Some(0));
    assert_eq!([scene.total_in("out"), scene.total_in("new")], [500, 600]);
}

#[test]
fn redirected_standard_input_is_known_again_as_a_file_is() {
    let scene = Scene::new();
    let run = |content: String| {
        fs::write(scene.path("input"), content).unwrap();
        let input = File::open(scene.path("input")).unwrap();
        Process::start_with(
            scene.command(&format!("watch - {SAVING}")).stdin(input).stdout(Stdio::piped()),
        )
        .ended()
    };
    assert_eq!(run(events(50)).code, Some(0));
    assert!(run(events(60).replace("u1", "u9")).stderr.contains("is not the file"));
}

#[test]
fn output_that_was_saved_and_not_committed_shows_where_it_was_written() {
    let scene = Scene::new();
    scene.watch(events(50), &format!("{SAVING} --output out"));
    // Its name before the commit is in the checkpoint.
    let metadata = fs::read(scene.path("saved/chk-1/_metadata")).unwrap();
    let metadata = String::from_utf8_lossy(&metadata);
    let end = metadata.find(".inprogress").unwrap();
    let hidden = format!("out/{}.inprogress", &metadata[metadata[..end].rfind('.').unwrap()..end]);
    fs::rename(&scene.files_in("out")[0], scene.path(&hidden)).unwrap();
    assert_eq!(scene.total_in("out"), 0);
    assert_eq!(scene.resume("--output other").code, Some(0));
    assert_eq!([scene.total_in("out"), scene.total_in("other")], [50, 0]);
}

#[test]
fn silence_closes_the_windows_that_a_resumed_job_had_saved() {
    let scene = Scene::new();
    let start = |delay| scene.start(&format!("watch - --window 1s --max-delay {delay} {SAVING}"));
    let mut first = start("1h");
    first.send(event("a", 0, "error").repeat(3) + "oops\n");
    crate::support::until(|| first.stderr().contains("is malformed"));
    first.signal("TERM");
    assert_eq!(first.ended().stdout, "");
    let second = start("0");
    assert_eq!(crate::support::eventually(|| rows(&second.stdout()).pop())["total"], 3);
}
