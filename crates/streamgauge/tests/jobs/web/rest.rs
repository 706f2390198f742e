use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};
use streamgauge::JobState;
use streamgauge::prelude::*;

use super::{Known, NAME, Served};
use crate::checkpoints::Tap;
use crate::support::{eventually, http_get, until};

fn values(reply: &Value) -> Vec<&str> {
    reply.as_array().unwrap().iter().map(|entry| entry["value"].as_str().unwrap()).collect()
}

#[test]
fn a_chained_job_shows_what_it_read_and_wrote_from_the_first_request() {
    let env = crate::env(1);
    let numbers = Tap::until(1000, u64::MAX).stream(&env);
    numbers.filter(|n| n % 2 == 0).map(|n| n).filter(|n| n % 4 == 0).for_each(drop).name("a.b");
    let served = Served::start(env, "chained");
    until(|| served.job.metrics().named("numRecordsSend").sum() == Some(250.0));
    std::thread::sleep(Duration::from_secs(1));

    let metrics = &served.get(&served.job_path())["vertices"][0]["metrics"];
    assert_eq!((&metrics["read-records"], &metrics["write-records"]), (&json!(1000), &json!(250)));
    let ids = "0.Filter.numRecordsOut,0.Filter_2.numRecordsOut,nope,0.Sink__a_b.numRecordsIn,0.isBackPressured";
    let vertex = served.vertex_path(0);
    assert_eq!(
        values(&served.get(&format!("{vertex}/metrics?get={ids}"))),
        ["500", "250", "250", "false"]
    );
    let listed = served.get(&format!("{vertex}/metrics"));
    let listed = Vec::from_iter(
        listed.as_array().unwrap().iter().map(|entry| entry["id"].as_str().unwrap()),
    );
    assert_eq!(
        values(&served.get(&format!("{vertex}/metrics?get={}", listed.join(",")))).len(),
        listed.len()
    );
    assert_eq!(served.get(&format!("{vertex}/watermarks")), json!([]));
}

#[test]
fn metrics_watermarks_checkpoints_and_failures_have_flinks_shapes() {
    let Known { served, .. } = &Known::start(&[]);
    let (job, vertex) = (served.job_path(), served.vertex_path(1));
    assert_eq!(served.get("/jobs/overview")["jobs"][0]["name"], NAME);
    assert_eq!(served.get("/jobs/overview")["jobs"][0]["tasks"]["running"], 3);
    let plan = served.get(&format!("{job}/plan"))["plan"]["nodes"][1].take();
    assert_eq!(plan["description"], "&lt;/script&gt;&lt;b&gt;计数<br/>+- Sink: out<br/>");
    assert_eq!(plan["inputs"][0]["ship_strategy"], "HASH");

    let sum = format!("{vertex}/subtasks/metrics?get=nope,numRecordsIn&agg=sum");
    until(|| served.get(&sum) == json!([{"id": "numRecordsIn", "sum": 500.0}]));
    let [first, second] = [0, 1].map(|subtask| {
        served.get(&format!("{sum}&subtasks={subtask}"))[0]["sum"].as_f64().unwrap()
    });
    let all = served.get(&format!("{vertex}/subtasks/metrics?get=numRecordsIn"))[0].take();
    assert_eq!((all["min"].as_f64(), all["avg"].as_f64()), (Some(first.min(second)), Some(250.0)));
    assert!((all["skew"].as_f64().unwrap() - (first - 250.0).abs() / 2.5).abs() < 1e-9);
    until(|| values(&served.get(&format!("{vertex}/watermarks"))) == ["997999"; 2]);
    assert_eq!(
        served.get(&format!("{vertex}/backpressure"))["subtasks"][1]["backpressureLevel"],
        "ok"
    );

    let median = eventually(|| {
        let ids = served.get(&format!("{vertex}/subtasks/0/metrics"));
        ids.as_array()?.iter().find_map(|entry| {
            Some(entry["id"].as_str()?.strip_suffix("latency_median")?.to_owned())
        })
    });
    for path in [format!("{vertex}/subtasks/0"), vertex.clone(), job.clone()] {
        let both =
            served.get(&format!("{path}/metrics?get={median}latency_p50,{median}latency_median"));
        assert!(matches!(values(&both)[..], [p50, median] if p50 == median), "{both}");
        assert_eq!(values(&served.get(&format!("{path}/metrics?get=latency_p50"))).len(), 1);
    }

    let checkpoints = served.get(&format!("{job}/checkpoints"));
    let latest = &checkpoints["latest"]["completed"];
    assert!(
        std::path::Path::new(latest["external_path"].as_str().unwrap())
            .ends_with(format!("chk-{}", latest["id"]))
    );
    let details = served.get(&format!("{job}/checkpoints/details/{}", latest["id"]));
    assert_eq!(
        details["tasks"][vertex.rsplit('/').next().unwrap()]["num_acknowledged_subtasks"],
        2
    );
    let failure = &served.get(&format!("{job}/exceptions"))["exceptionHistory"]["entries"][0];
    assert_eq!(failure["stacktrace"], "Filter failed: panicked: <u>boom</u>\n");
    assert_eq!(
        failure["taskName"],
        "Source: Numbers -> Filter -> Timestamps/Watermarks (1/1) - execution #0"
    );

    let parts = served.get(&format!("{vertex}/subtasks/accumulators"));
    let part = |subtask: usize| {
        parts["subtasks"][subtask]["user-accumulators"][0]["value"]
            .as_str()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    assert_eq!([part(0), part(1)], [first, second]);
    assert_eq!(
        served.get(&format!("{}/accumulators", served.vertex_path(0)))["user-accumulators"],
        json!([])
    );
}

#[test]
fn the_sensor_examples_accumulators_show_before_it_stops() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    let mut job = crate::examples::sensor(&["--hostname", "127.0.0.1", "--port", &port]);
    let mut socket = server.accept().unwrap().0;
    socket.write_all(include_bytes!("../../../../../samples/sensor.txt")).unwrap();
    let get = |path: &str| {
        serde_json::from_str::<Value>(&http_get(&format!("{}{path}", job.web_url())).unwrap())
            .unwrap()
    };
    let path = format!("/jobs/{}/accumulators", get("/jobs")["jobs"][0]["id"].as_str().unwrap());
    let expected = [("all", "6"), ("exception", "2"), ("normal", "4")]
        .map(|(name, value)| json!({"name": format!("{name}_temperature"), "type": "LongCounter", "value": value}));
    until(|| get(&path)["user-task-accumulators"] == json!(expected));
    job.assert_running();
}

/// The operation of a savepoint or a stop, once that is over.
fn outcome(served: &Served, call: &str, body: Value) -> Value {
    let job = served.job_path();
    let (status, accepted) = served.change("POST", &format!("{job}/{call}"), body);
    assert_eq!(status, 202, "{accepted}");
    let path = format!("{job}/savepoints/{}", accepted["request-id"].as_str().unwrap());
    eventually(|| {
        Some(served.get(&path)["operation"].take()).filter(|operation| !operation.is_null())
    })
}

#[test]
fn a_savepoint_that_fails_leaves_the_job_running_and_a_repeated_request_takes_none() {
    let Known { served, folder, .. } = &Known::start(&[]);
    let (file, job) = (folder.path().join("file"), served.job_path());
    std::fs::write(&file, "").unwrap();
    let failed = outcome(served, "stop", json!({"targetDirectory": file}));
    assert!(failed["failure-cause"]["stack-trace"].as_str().unwrap().contains("/file"), "{failed}");
    assert_eq!(served.change("POST", &format!("{job}/savepoints"), json!({})).0, 400);
    assert_eq!(
        served
            .change("POST", &format!("{job}/stop"), json!({"targetDirectory": "x", "drian": true}))
            .0,
        400
    );

    let order =
        json!({"target-directory": folder.path().join("saved"), "triggerId": "ab".repeat(16)});
    let first = outcome(served, "savepoints", order.clone());
    assert_eq!(outcome(served, "savepoints", order), first);
    assert_eq!(
        served.get(&format!("{job}/checkpoints"))["latest"]["savepoint"]["external_path"],
        first["location"]
    );
    assert_eq!(
        (served.job.state(), std::fs::read_dir(folder.path().join("saved")).unwrap().count()),
        (JobState::Running, 1)
    );

    assert_eq!(served.change("PATCH", &format!("{job}?mode=cancel"), json!({})), (202, json!({})));
    until(|| served.get(&format!("{job}/status"))["status"] == "CANCELED");
    assert_eq!(served.change("PATCH", &job, json!({})).0, 409);
}

#[test]
fn a_stop_keeps_open_windows_for_the_next_run_and_a_drain_fires_them() {
    let folder = tempfile::tempdir().unwrap();
    let run = |from: Option<&str>, count: u64, drain: bool| {
        let env = crate::env(2);
        env.set("state.savepoints.dir", folder.path().display());
        from.map(|path| env.set("execution.state-recovery.path", path));
        let tap = Tap::until(count, u64::MAX);
        let windows = (tap
            .stream(&env)
            .assign_timestamps(|&n| n as i64, Watermarks::bounded(Duration::ZERO)))
        .key_by(|_| 0)
        .window(Tumbling::event_time(Duration::from_secs(60)))
        .reduce(|a, b| a + b)
        .map(|window| window.value)
        .collect();
        let served = Served::start(env, "sums");
        until(|| {
            served
                .job
                .metrics()
                .named("currentInputWatermark")
                .numbers()
                .any(|mark| mark == count as f64 - 2.0)
        });
        let path = outcome(&served, "stop", json!({"drain": drain}))["location"]
            .as_str()
            .unwrap()
            .to_owned();
        until(|| served.get(&format!("{}/status", served.job_path()))["status"] == "FINISHED");
        (path, served.job.wait().unwrap().state(), windows.take())
    };
    let (path, state, sums) = run(None, 10, false);
    assert_eq!((state, sums), (JobState::Suspended, vec![]));
    let (path, state, sums) = run(Some(&path), 20, true);
    assert_eq!((state, sums), (JobState::Finished, vec![190]));
    assert!(std::path::Path::new(&path).join("_metadata").exists());
}

/// As much of JSON Schema as the file uses.
fn assert_fits(value: &Value, schema: &Value, document: &Value) {
    let schema =
        schema["$ref"].as_str().map_or(schema, |path| document.pointer(&path[1..]).unwrap());
    let kind = match value {
        Value::Object(fields) => {
            for (name, field) in fields.iter().filter(|_| schema["additionalProperties"] == false) {
                assert_fits(field, &schema["properties"][name], document);
            }
            let mut required = schema["required"].as_array().into_iter().flatten();
            assert!(required.all(|name| fields.contains_key(name.as_str().unwrap())), "{value}");
            "object"
        }
        Value::Array(items) => {
            items.iter().for_each(|item| assert_fits(item, &schema["items"], document));
            "array"
        }
        Value::Number(number) if !number.is_f64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    assert!(schema["type"].to_string().contains(kind), "{value} is no {schema}");
}

pub fn assert_fits_openapi(served: &Served, call: &str) {
    let document = served.get("/streamgauge/v1/openapi.json");
    let replies = &document["paths"][call.split('?').next().unwrap()]["get"]["responses"];
    assert_fits(
        &served.get(&format!("/streamgauge/v1{call}")),
        &replies["200"]["content"]["application/json"]["schema"],
        &document,
    );
}

#[test]
fn our_own_calls_answer_as_the_openapi_file_says() {
    let Known { served, .. } = &Known::start(&[]);
    let document = served.get("/streamgauge/v1/openapi.json");
    let found = served.get("/streamgauge/v1/metrics?q=records-in")["metrics"][0].take();
    let query = format!(
        "owner={}&metric={}",
        found["owner"].as_str().unwrap(),
        found["metric"].as_str().unwrap()
    );
    let last = || {
        served.get(&format!("/streamgauge/v1/history?{query}"))["series"][0]["values"]
            .as_array()?
            .last()?
            .as_f64()
    };
    until(|| last() == Some(1000.0));
    for path in document["paths"]
        .as_object()
        .unwrap()
        .keys()
        .filter(|path| !["/report", "/diagnosis"].contains(&path.as_str()))
    {
        assert_fits_openapi(served, &format!("{path}?{query}"));
    }
}
