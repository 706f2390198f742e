use std::collections::BTreeMap;
use std::process::Stdio;

use serde_json::json;

use crate::support::Process;
use crate::{Scene, event, rows};

const ALERT: &str = concat!(
    r#"{"alert":"ERROR_RATE_HIGH","key":"7","window_start":"2027-01-02T03:04:00Z","#,
    r#""window_end":"2027-01-02T03:05:00Z","total":2,"errors":1}"#,
    "\n"
);

#[test]
fn the_sample_gives_the_alert_that_the_readme_shows() {
    let ended = Scene::new().watch(include_str!("../../../../events.jsonl"), "");
    assert_eq!(ended.stdout.lines().count(), 1);
    assert!(include_str!("../../../../README.md").contains(&ended.stdout), "{ended:?}");
    assert!(ended.stderr.contains("read 150 events"), "{ended:?}");
}

#[test]
fn alerts_are_the_same_in_any_line_order_and_at_any_parallelism() {
    let mut rng = fastrand::Rng::with_seed(8);
    let (mut lines, mut tallies) = (Vec::new(), BTreeMap::<(u64, String), (u64, u64)>::new());
    for _ in 0..20_000 {
        let (key, second, is_error) =
            (format!("u{}", rng.u32(..40)), rng.u64(..1200), rng.u8(..20) == 0);
        lines.push(event(&key, second, if is_error { "error" } else { "view" }));
        let (total, errors) = tallies.entry((second / 60, key)).or_default();
        (*total, *errors) = (*total + 1, *errors + u64::from(is_error));
    }
    let alerts =
        tallies.into_iter().filter(|(_, (total, errors))| *total >= 20 && errors * 20 > *total);
    let expected = Vec::from_iter(alerts.map(|((minute, key), (total, errors))| {
        let at = |minute| format!("1970-01-01T00:{minute:02}:00Z");
        json!({"alert": "ERROR_RATE_HIGH", "key": key, "window_start": at(minute), "window_end": at(minute + 1), "total": total, "errors": errors})
    }));

    let scene = Scene::new();
    for parallelism in [1, 2, 7] {
        rng.shuffle(&mut lines);
        assert_eq!(
            rows(&scene.watch(lines.concat(), &format!("-p {parallelism} --min-events 20")).stdout),
            expected
        );
        let [events, _, malformed, late, alerts] = scene.counts();
        assert_eq!([events, malformed, late, alerts], [20_000, 0, 0, expected.len() as u64]);
    }
    let redirected = std::fs::File::open(scene.path("input")).unwrap();
    let process = Process::start_with(
        scene.command("watch - --min-events 20").stdin(redirected).stdout(Stdio::piped()),
    );
    assert_eq!(rows(&process.ended().stdout), expected);
}

#[test]
fn files_as_people_have_them_give_the_clean_result() {
    let scene = Scene::new();
    for (content, options) in [
        (&b"{\"user_id\":7,\"event_time\":1798859045000,\"type\":\"error\"}\r\n\r\n{\"user_id\":\"7\",\"event_time\":\"2027-01-02 03:04:59\"}"[..], ""),
        (br#"{"u":{"id":7},"t":1798859045.5,"code":500}
             {"u":{"id":7},"t":"2027-01-02T11:04:05+08:00","code":200}"#, "--key u.id --time t --error code=500"),
        (b"\xef\xbb\xbfuser_id,event_time,type,note\n7,1798859045,error,\"a\nb\"\n7,1798859046,view,caf\xe9\n", ""),
        (b"Weekly export;;\r\n\r\nType;User_ID;Event_Time\r\nerror;7;1798859045\r\n;;\r\nview;7;1798859046\r\n", ""),
        (b"user_id, event_time, type\n7, 1798859045, error\n7, 1798859046, view", ""),
    ] {
        assert_eq!(scene.watch(content, options).stdout, ALERT, "{}", content.escape_ascii());
        assert_eq!(scene.counts(), [2, 1, 0, 0, 1]);
    }
    for empty in ["", "\n\n", "user_id,event_time,type\n"] {
        assert_eq!((scene.watch(empty, "").code, scene.counts()), (Some(0), [0; 5]));
    }
}

#[test]
fn all_prints_windows_without_an_alert_too() {
    let scene = Scene::new();
    let printed = rows(
        &scene.watch(event("a", 9, "view") + &event("a", 10, "error"), "--all --window 10s").stdout,
    );
    assert_eq!(
        Vec::from_iter(printed.iter().map(|row| &row["alert"])),
        [&json!(null), &json!("ERROR_RATE_HIGH")]
    );
    assert_eq!(scene.counts(), [2, 1, 0, 0, 1]);
}

#[test]
fn malformed_lines_are_counted_kept_and_the_first_few_shown() {
    let bad = [
        "oops\n",
        "{\"user_id\":\"a\"\n",
        "[1]\n",
        "{\"user_id\":null,\"event_time\":1}\n",
        "{\"user_id\":1,\"event_time\":\"soon\"}\n",
        "6\n",
    ];
    let content: String = bad.iter().map(|line| event("a", 1, "error").repeat(99) + line).collect();
    let scene = Scene::new();
    let ended = scene.watch(format!("log started\n{content}"), "-p 4 --rejects rejects");
    assert_eq!((ended.code, scene.counts()), (Some(0), [594, 594, 7, 0, 1]));
    let shown = Vec::from_iter(
        ended
            .stderr
            .lines()
            .filter_map(|line| line.split_once("input, line ")?.1.split(' ').next()),
    );
    assert_eq!(shown, ["1", "101", "201", "301", "401"]);
    assert_eq!(scene.read("rejects").lines().count(), 7);
    assert!(bad.iter().all(|line| scene.read("rejects").contains(line)));
}

#[test]
fn a_line_over_the_limit_is_malformed_and_the_rest_is_read() {
    let scene = Scene::new();
    let ended = scene.watch(
        [event("a", 1, "error"), event(&"x".repeat(20 << 20), 1, "view"), event("a", 2, "view")]
            .concat(),
        "-p 3",
    );
    assert_eq!(scene.counts(), [2, 1, 1, 0, 1]);
    assert!(
        ended.stderr.contains("line 2 is malformed: the line is longer than 8 MiB"),
        "{ended:?}"
    );
}

#[test]
fn a_field_that_no_line_has_is_an_error_that_names_those_present() {
    let scene = Scene::new();
    for content in [event("a", 1, "error"), "event_time,type,user_id\n1,error,a\n".into()] {
        for (flag, value) in [("--key", "who"), ("--time", "who"), ("--error", "who=1")] {
            let ended = scene.watch(&content, &format!("{flag} {value} --all"));
            let message = format!(
                r#"no line has the field "who" ({flag}); the fields present are "event_time", "type", "user_id""#
            );
            assert!(
                ended.code == Some(1) && ended.stdout.is_empty() && ended.stderr.contains(&message),
                "{ended:?}"
            );
        }
    }
}

#[test]
fn mistakes_on_the_command_line_are_named_and_harm_no_file() {
    let scene = Scene::new();
    let line = event("a", 1, "error");
    for (options, message) in [
        ("--rejects ./input", "would write into the job's own input"),
        ("--window 60", "a whole number and a unit"),
        ("--window 0s", "expected 1 or more whole milliseconds"),
        ("--threshold 101", "from 0 to 100"),
        ("--error oops", "FIELD=VALUE"),
        ("--config none.yaml", "none.yaml: No such file"),
        ("-D parallelism.default=x", "parallelism.default: expected a whole number"),
    ] {
        let ended = scene.watch(&line, options);
        assert!(ended.code != Some(0) && ended.stderr.contains(message), "{ended:?}");
        assert_eq!(scene.read("input"), line);
    }
    std::fs::write(scene.path("input.1"), &line).unwrap();
    assert!(
        scene.start("watch -f input input.1").finish().stderr.contains("is a rotation of input")
    );
    assert!(
        scene
            .watch(r#"{"user_id":1,"event_time":46389,"type":""}"#, "")
            .stderr
            .contains("spreadsheet's day")
    );
    assert!(scene.start("watch none").finish().stderr.contains("cannot read none: No such file"));
    assert!(scene.watch("[\n{}\n]", "").stderr.contains("one JSON array"));
}

#[test]
fn the_format_is_not_mistaken_because_of_malformed_lines() {
    let scene = Scene::new();
    let json = r#"{"user_id":1,"changed":["a","type","user_id","event_time","b"],"event_time":1,"type":"error"}"#;
    for first in ["app starting", "starting, type, whatever"] {
        assert_eq!(
            (scene.watch(format!("{first}\n{json}\n"), "").code, scene.counts()),
            (Some(0), [1, 1, 1, 0, 1])
        );
    }
    let ended = scene.watch("user_id,event_time,type\na,1,error,x\n", "");
    assert_eq!((ended.code, scene.counts()), (Some(1), [0, 0, 1, 0, 0]));
    assert!(
        ended.stderr.contains("it has 4 fields")
            && ended.stderr.contains("every line is malformed")
    );
}

#[test]
fn several_files_are_one_input_whatever_their_formats_and_none_counts_twice() {
    let scene = Scene::new();
    std::fs::create_dir(scene.path("more")).unwrap();
    std::fs::write(
        scene.path("more/b.csv"),
        "User ID;Event Time;Type\n7;02.01.2027 04:04:06;view\n",
    )
    .unwrap();
    let line = event("7", 1_798_859_045, "error");
    assert_eq!(scene.watch(&line, "more --timezone Europe/Berlin").stdout, ALERT);
    for (others, message) in
        [("./input", "named twice"), ("more more/b.csv", "read twice"), ("-", "only files")]
    {
        assert!(scene.watch(&line, others).stderr.contains(message));
    }
}

#[test]
fn dates_that_could_be_either_of_two_days_need_a_format() {
    let scene = Scene::new();
    let content = "user_id,event_time,type\n7,1/2/2027 3:04,error\n7,1/2/2027 3:04,view\n";
    let ended = scene.watch(content, "");
    assert!(ended.code == Some(1) && ended.stderr.contains("--time-format"), "{ended:?}");
    let told =
        Process::start(scene.command("watch input").args(["--time-format", "%m/%d/%Y %H:%M"]));
    assert_eq!(told.finish().stdout, ALERT);
}

#[test]
fn two_processes_give_the_alerts_of_one_unless_their_options_differ() {
    let scene = Scene::new();
    let lines = (0..3000)
        .map(|n| event(&format!("k{}", n % 7), n, if n % 9 == 0 { "error" } else { "ok" }));
    let alone = scene.watch(String::from_iter(lines), "");
    let [one, other] = [(); 2].map(|()| crate::support::servers::spare_port());
    let start = |id: usize, more: &str| {
        scene.start(&format!(
            "watch input -p 3 -Dcluster.hosts=127.0.0.1:{one},127.0.0.1:{other} -Dcluster.process-id={id} \
             -Dcluster.secret=0123456789abcdef {more}"
        ))
    };
    let (first, refused) = (start(0, ""), start(1, "--threshold 6").finish());
    assert!(refused.code == Some(1) && refused.stderr.contains("--threshold 6"), "{refused:?}");
    assert!(start(1, "--output out").finish().stderr.contains("--output #"));
    let (second, first) = (start(1, "").finish(), first.finish());
    assert!(first.stdout == alone.stdout && !alone.stdout.is_empty(), "{first:?}");
    assert!(second.code == Some(0) && second.stderr.contains("read 3,000 events"), "{second:?}");
    for wrong in ["--key none", "--error none=1"] {
        for ended in [0, 1].map(|id| start(id, wrong)).map(|process| process.finish()) {
            assert!(
                ended.code == Some(1) && ended.stderr.contains("no line has the field"),
                "{ended:?}"
            );
        }
    }
}
