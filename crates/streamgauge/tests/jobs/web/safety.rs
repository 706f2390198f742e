use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;
use streamgauge::JobState;

use super::{Known, SECRET, Served, TOKEN};

fn status(served: &Served, method: &str, path: &str, headers: &[(&str, &str)]) -> u16 {
    let reply = served.call(method, path, headers, "");
    assert!(!reply.headers().contains_key("access-control-allow-origin"));
    if reply.status().is_client_error() {
        let errors = serde_json::from_str::<Value>(reply.body()).unwrap();
        assert!(errors["errors"][0].is_string() && reply.body().len() < 400, "{errors}");
    }
    reply.status().as_u16()
}

#[test]
fn changes_need_the_token_and_other_sites_are_refused() {
    let Known { served, .. } = &Known::start(&[("rest.allowed-hosts", "jobs.example")]);
    let (job, bearer) = (served.job_path(), format!("Bearer {TOKEN}"));
    for (method, call) in [("PATCH", ""), ("POST", "/stop"), ("POST", "/savepoints")] {
        let path = format!("{job}{call}");
        assert_eq!(status(served, method, &path, &[]), 401);
        assert_eq!(
            status(served, method, &path, &[("Authorization", &bearer[..bearer.len() - 1])]),
            401
        );
        assert_eq!(
            status(
                served,
                method,
                &path,
                &[("Authorization", &bearer), ("Origin", "http://other.example")]
            ),
            403
        );
    }
    assert_eq!(served.job.state(), JobState::Running);

    for (header, expected) in [
        (("Host", "other.example"), 403),
        (("Host", "localhost.other.example:8081"), 403),
        (("Host", "192.0.2.1"), 403),
        (("Origin", "null"), 403),
        (("Origin", "http://127.0.0.1:1"), 403),
        (("Origin", &served.url), 200),
        (("Host", "LOCALHOST:9999"), 200),
        (("Host", "[::1]:8081"), 200),
        (("Host", "jobs.example:443"), 200),
        (("Origin", "https://jobs.example"), 200),
    ] {
        assert_eq!(
            ["/", "/overview"].map(|path| status(served, "GET", path, &[header])),
            [expected; 2],
            "{header:?}"
        );
    }
    for path in ["/jobmanager/config", &format!("{job}/config"), "/configuration"] {
        let body = served.call("GET", path, &[], "").into_body();
        assert!(!body.contains(SECRET) && !body.contains(TOKEN), "{body}");
    }
}

#[test]
fn a_login_lets_a_browser_read_and_no_more() {
    let Known { served, .. } = &Known::start(&[("rest.protect-reads", "true")]);
    for path in
        ["/jobs", "/v1/overview", "/streamgauge/v1/report", "/streamgauge/v1/operators", "/nope"]
    {
        assert_eq!(status(served, "GET", path, &[]), 401);
    }
    assert_eq!(status(served, "GET", "/streamgauge/v1/health", &[("Host", "any.example")]), 200);

    let login = served.call("POST", "/login", &[], &format!("token={TOKEN}&next=//other.example/"));
    assert_eq!(login.headers()["location"], "./");
    let cookie = login.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    assert!(!cookie.contains(TOKEN));
    assert_eq!(status(served, "GET", "/jobs", &[("Cookie", cookie)]), 200);
    assert_eq!(
        status(served, "PATCH", &format!("/jobs/{}", "0".repeat(32)), &[("Cookie", cookie)]),
        401
    );
}

#[test]
fn bad_large_and_slow_requests_are_turned_away() {
    let Known { served, .. } = &Known::start(&[]);
    let (job, vertex) = (served.job_path(), served.vertex_path(0));
    let zeros = "0".repeat(32);
    for (path, expected) in [
        (format!("/{}", "x".repeat(5000)), 404),
        ("/jobs/xyz".into(), 400),
        (format!("/jobs/{zeros}"), 404),
        (format!("{job}/vertices/{zeros}"), 404),
        (format!("{job}/savepoints/{zeros}"), 404),
        (format!("{job}/checkpoints/details/-1"), 400),
        (format!("{vertex}/subtasks/9"), 404),
        (format!("{vertex}/subtasks/metrics?get=numRecordsIn&agg=median"), 400),
        (
            format!("{vertex}/subtasks/metrics?get=numRecordsIn&subtasks=0-18446744073709551615"),
            200,
        ),
        ("/streamgauge/v1/history?owner=job&metric=nope".into(), 404),
    ] {
        assert_eq!(status(served, "GET", &path, &[]), expected, "{path}");
    }
    assert_eq!(served.call("POST", "/login", &[], &"x".repeat(65_537)).status(), 413);

    let connect = |_| TcpStream::connect(served.job.web_address().unwrap()).unwrap();
    let mut slow = Vec::from_iter((0..70).map(connect)).split_off(60);
    slow[0].write_all(b"GET / HTTP/1.1\r\nHo").unwrap();
    slow[1]
        .write_all(b"POST /login HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nto")
        .unwrap();
    assert_eq!(status(served, "GET", "/overview", &[]), 200);
    let answers = slow[..2].iter_mut().map(|socket| {
        let mut answer = String::new();
        socket.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
        socket
            .read_to_string(&mut answer)
            .map(|_| answer.lines().next().unwrap_or_default().to_owned())
            .unwrap()
    });
    assert_eq!(Vec::from_iter(answers), ["", "HTTP/1.1 408 Request Timeout"]);
}

#[test]
fn a_port_that_was_asked_for_and_is_taken_stops_the_start() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (env, port) = (crate::env(1), taken.local_addr().unwrap().port());
    env.set("rest.port", port).from_iter([1]).for_each(drop);
    let error = env.execute("job").unwrap_err().to_string();
    assert!(error.starts_with(&format!("rest.port: port {port} on 127.0.0.1 is taken")), "{error}");
}
