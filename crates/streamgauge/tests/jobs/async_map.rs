use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use streamgauge::prelude::*;
use streamgauge::testing::Harness;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::oneshot;

use crate::{env, numbers, sorted};

const MINUTE: Duration = Duration::from_secs(60);

/// An async map whose calls end when the test says so.
struct Manual(Harness<(char, oneshot::Receiver<()>), char>, HashMap<char, oneshot::Sender<()>>);

impl Manual {
    fn new(options: AsyncOptions, on_error: OnError) -> Self {
        let call = |(name, answer): (char, oneshot::Receiver<()>)| async move {
            Ok(answer.await.map(|()| name)?)
        };
        Self(
            Harness::of(|calls| calls.async_map(options, call).on_error(on_error)).unwrap(),
            HashMap::new(),
        )
    }

    fn call(&mut self, name: char, time: i64) {
        let (sender, answer) = oneshot::channel();
        self.1.insert(name, sender);
        self.0.push_at((name, answer), time).unwrap();
    }

    fn answer(&mut self, name: char) -> String {
        self.1.remove(&name).unwrap().send(()).unwrap();
        self.0.advance_processing_time(Duration::ZERO).unwrap();
        self.0.take_output().into_iter().collect()
    }

    fn metric(&self, name: &str) -> Option<f64> {
        self.0.metrics().named(name).sum()
    }
}

#[test]
fn ordered_results_wait_for_earlier_ones_and_count_against_the_capacity() {
    let mut map = Manual::new(AsyncOptions::ordered(MINUTE).capacity(3), OnError::Fail);
    "abcd".chars().for_each(|name| map.call(name, 0));
    assert_eq!(['d', 'c'].map(|name| map.answer(name)), ["", ""]);
    assert_eq!(map.metric("numAsyncCallsInFlight"), Some(3.0));
    assert_eq!(['a', 'b'].map(|name| map.answer(name)), ["a", "bcd"]);
}

#[test]
fn unordered_results_leave_at_once_but_never_change_what_is_late() {
    let mut map = Manual::new(AsyncOptions::unordered(MINUTE), OnError::Fail);
    map.call('a', 5);
    map.0.advance_watermark(10).unwrap();
    map.call('b', 20);
    map.call('l', 7);
    map.0.advance_watermark(30).unwrap();
    assert_eq!(['l', 'b'].map(|name| map.answer(name)), ["", "b"]);
    assert_eq!(map.0.output_watermark(), Timestamp::MIN);
    assert_eq!((map.answer('a'), map.0.output_watermark()), ("al".into(), 30.into()));
}

#[test]
fn a_call_that_takes_too_long_fails_the_job_or_is_skipped() {
    let [mut failing, mut skipping] = [OnError::Fail, OnError::Skip].map(|on_error| {
        let mut map = Manual::new(AsyncOptions::ordered(MINUTE), on_error);
        "ab".chars().for_each(|name| map.call(name, 0));
        map.0.advance_processing_time(MINUTE - Duration::from_millis(1)).unwrap();
        assert_eq!(map.answer('b'), "");
        map
    });
    let error = failing.0.advance_processing_time(Duration::from_millis(1)).unwrap_err();
    assert_eq!(error.to_string(), "an async call took over 60s");
    skipping.0.advance_processing_time(Duration::from_millis(1)).unwrap();
    assert_eq!(skipping.0.take_output(), ['b']);
    assert_eq!(
        ["numAsyncTimeouts", "numRecordsSkipped"].map(|name| skipping.metric(name)),
        [Some(1.0); 2]
    );
    assert!(skipping.1[&'a'].is_closed());
}

#[test]
fn a_job_times_out_a_call_that_never_ends() {
    let env = env(1);
    numbers(&env, 3).async_map(AsyncOptions::unordered(Duration::from_millis(20)), |_| {
        std::future::pending::<Result<()>>()
    });
    assert!(env.execute("stuck").unwrap_err().to_string().contains("took over 20ms"));
}

#[test]
fn calls_overlap_up_to_the_capacity_and_all_come_out_behind_a_collector() {
    for ordered in [true, false] {
        let (env, counts) = (env(1), Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]));
        let options = if ordered { AsyncOptions::ordered } else { AsyncOptions::unordered };
        let shared = Arc::clone(&counts);
        let flood = numbers(&env, 1).flat_map_into(|_, out| out.extend(0..10_000_u64));
        let results = flood.async_map(options(MINUTE).capacity(500), move |n| {
            let counts = Arc::clone(&shared);
            async move {
                counts[1].fetch_max(counts[0].fetch_add(1, SeqCst) + 1, SeqCst);
                tokio::time::sleep(Duration::from_millis(n * 7 % 11)).await;
                counts[0].fetch_sub(1, SeqCst);
                Ok(n)
            }
        });
        let results = results.collect();
        env.execute("overlap").unwrap();
        let results = results.take();
        assert_eq!(results.is_sorted(), ordered);
        assert!(sorted(results).into_iter().eq(0..10_000));
        assert!((50..=500).contains(&counts[1].load(SeqCst)), "{counts:?}");
    }
}

#[test]
fn backpressure_times_out_no_call() {
    let env = env(1);
    // Each call needs three polls. The sink keeps the worker for longer than the timeout.
    let steps = |n| async move {
        for _ in 0..2 {
            tokio::time::sleep(Duration::from_millis(1 + 20 * n)).await;
        }
        Ok(n)
    };
    let results =
        numbers(&env, 4).async_map(AsyncOptions::unordered(Duration::from_secs(1)), steps);
    let results = results
        .filter(|&n| n > 0 || (std::thread::sleep(Duration::from_millis(1200)), true).1)
        .collect();
    env.execute("neglected").unwrap();
    assert_eq!(sorted(results.take()), [0, 1, 2, 3]);
}

#[test]
fn tokios_sockets_work_in_a_call() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (env, address) = (env(2), server.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in server.incoming().take(20).map(Result::unwrap) {
            std::io::copy(&mut &stream, &mut &stream).unwrap();
        }
    });
    let echoed = numbers(&env, 20).async_map(AsyncOptions::ordered(MINUTE), move |n| async move {
        let mut stream = tokio::net::TcpStream::connect(address).await?;
        stream.write_u64(n).await?;
        Ok(stream.read_u64().await?)
    });
    let echoed = echoed.collect();
    env.execute("echo").unwrap();
    assert!(sorted(echoed.take()).into_iter().eq(0..20));
}

/// As a pooled connection does, it hands its closing to the runtime.
struct Connection;

impl Drop for Connection {
    fn drop(&mut self) {
        tokio::spawn(async {});
    }
}

#[test]
fn clients_and_calls_are_dropped_within_the_runtime() {
    let env = env(1);
    numbers(&env, 5).rich_async_map(AsyncOptions::ordered(MINUTE), |_| {
        let client = Connection;
        Ok(move |_| {
            let (_, connection) = (&client, Connection);
            async move {
                let _held = connection;
                std::future::pending::<Result<()>>().await
            }
        })
    });
    let job = env.execute_detached("drops").unwrap();
    crate::support::until(|| job.metrics().named("numAsyncCallsInFlight").sum() == Some(5.0));
    job.cancel();
    job.wait().unwrap();
}

#[test]
fn a_harness_that_finishes_waits_for_calls() -> Result<()> {
    let slowly = |n| async move {
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok(n)
    };
    let mut harness =
        Harness::of(|numbers| numbers.async_map(AsyncOptions::ordered(MINUTE), slowly))?;
    harness.push(7)?;
    harness.finish()?;
    assert_eq!(harness.take_output(), [7]);
    Ok(())
}
