use std::time::Duration;

use streamgauge::connectors::RedisSink;

use super::total;
use crate::support::servers::{redis as server, spare_port};
use crate::support::until;

fn ask<T: redis::FromRedisValue>(port: u16, words: &[&str]) -> Option<T> {
    let client = redis::Client::open(format!("redis://:s3cret@127.0.0.1:{port}")).unwrap();
    redis::cmd(words[0]).arg(&words[1..]).query(&mut client.get_connection().ok()?).ok()
}

fn sink(port: u16) -> RedisSink<u64> {
    RedisSink::new(&format!("redis://127.0.0.1:{port}"), |number: &u64, commands| {
        commands.add(["SADD", "seen", &number.to_string()]);
        commands.add(["SET", "last\r\nFLUSHALL", &number.to_string()]);
        Ok(())
    })
}

#[test]
#[ignore = "needs Redis, which scripts/test installs"]
fn nothing_is_lost_or_reordered_across_an_outage_which_holds_up_the_job_and_its_checkpoints() {
    let (folder, port, env) = (tempfile::tempdir().unwrap(), spare_port(), crate::env(1));
    let (first, (numbers, input)) = (server(folder.path(), port), std::sync::mpsc::channel());
    env.set("redis.password", "s3cret")
        .enable_checkpointing(Duration::from_millis(100), folder.path().join("checkpoints"));
    env.from_blocking_iter(input).add_sink(sink(port));
    let job = env.execute_detached("numbers").unwrap();
    (0..20_000).for_each(|number| numbers.send(number).unwrap());
    until(|| ask(port, &["SCARD", "seen"]) > Some(0));

    drop(first);
    (20_000..200_000).for_each(|number| numbers.send(number).unwrap());
    until(|| total(&job, "numRetries") >= 2.0);
    let completed = total(&job, "numberOfCompletedCheckpoints");
    until(|| total(&job, "numRetries") >= 5.0);
    assert_eq!(total(&job, "numberOfCompletedCheckpoints"), completed);
    assert!(job.metrics().named("numRecordsIn").of_operator("Sink: Redis").sum() < Some(40_000.0));

    let _second = server(folder.path(), port);
    drop(numbers);
    job.wait().unwrap();
    assert_eq!(ask(port, &["SCARD", "seen"]), Some(200_000));
    assert_eq!(ask(port, &["GET", "last\r\nFLUSHALL"]), Some(199_999));
}

#[test]
#[ignore = "needs Redis, which scripts/test installs"]
fn a_wrong_password_or_a_refused_command_fails_the_job() {
    let (folder, port) = (tempfile::tempdir().unwrap(), spare_port());
    let _server = server(folder.path(), port);
    ask::<()>(port, &["SET", "seen", "no set"]).unwrap();
    for (password, expected) in [("hunter2", "WRONGPASS"), ("s3cret", "WRONGTYPE")] {
        let env = crate::env(1);
        env.set("redis.password", password);
        crate::numbers(&env, 3).add_sink(sink(port));
        let error = env.execute("numbers").unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains(password), "{error}");
    }
    let env = crate::env(1);
    crate::numbers(&env, 100_000).add_sink(RedisSink::new(
        &format!("redis://127.0.0.1:{port}"),
        |_, commands| {
            commands.add(["SADD"; 16]);
            Ok(())
        },
    ));
    assert!(env.execute("no password").unwrap_err().to_string().contains("NOAUTH"));

    let other = crate::env(1);
    let (_open, idle) = std::sync::mpsc::channel::<u64>();
    other.from_blocking_iter(idle).for_each(drop);
    let web = crate::web::Served::start(other, "not Redis");
    for (url, expected) in [
        (format!("redis://ann@127.0.0.1:{port}"), "WRONGPASS"),
        (web.url.replace("http", "redis"), "not that of a Redis server"),
    ] {
        let env = crate::env(1);
        crate::numbers(&env, 1).add_sink(RedisSink::new(&url, |_, commands| {
            commands.add(["PING"]);
            Ok(())
        }));
        let error = env.execute("numbers").unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_command_that_changes_the_connection_is_refused() {
    let env = crate::env(1);
    let sink = RedisSink::new(&format!("redis://127.0.0.1:{}", spare_port()), |_, commands| {
        commands.add(["multi"]);
        Ok(())
    });
    crate::numbers(&env, 1).add_sink(sink);
    assert!(env.execute("numbers").unwrap_err().to_string().contains("MULTI would not outlast"));
}

#[test]
#[ignore = "needs Redis, which scripts/test installs"]
fn a_server_that_is_busy_with_a_script_or_has_no_room_for_a_client_is_waited_for() {
    let (folder, port) = (tempfile::tempdir().unwrap(), spare_port());
    let _server = server(folder.path(), port);
    let client = redis::Client::open(format!("redis://:s3cret@127.0.0.1:{port}")).unwrap();
    let mut admin = crate::support::eventually(|| client.get_connection().ok());
    let mut tell = |words: &str| {
        let words = Vec::from_iter(words.split(' '));
        redis::cmd(words[0]).arg(&words[1..]).exec(&mut admin)
    };
    let start = || {
        let (env, url) = (crate::env(1), format!("redis://:s3cret@127.0.0.1:{port}/3"));
        crate::numbers(&env, 1).add_sink(RedisSink::new(&url, |_, commands| {
            commands.add(["SET", "a", "1"]);
            Ok(())
        }));
        let job = env.execute_detached("waits").unwrap();
        until(|| total(&job, "numRetries") >= 1.0);
        job
    };
    tell("CONFIG SET maxclients 1 lua-time-limit 10").unwrap();
    let job = start();
    tell("CONFIG SET maxclients 100").unwrap();
    job.wait().unwrap();

    std::thread::spawn(move || ask::<()>(port, &["EVAL", "while true do end", "0"]));
    until(|| tell("PING").is_err());
    let job = start();
    tell("SCRIPT KILL").unwrap();
    job.wait().unwrap();
}
