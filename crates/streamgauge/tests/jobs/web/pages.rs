use serde_json::json;

use super::browser::{Browser, ENTER, LEFT, TAB};
use super::{COUNT, Known, NAME, SECRET, Served, TOKEN};
use crate::support::{http_get, until};

/// Goes from the overview to every other page by its link.
fn tour(browser: &Browser) {
    let tab = |title| {
        browser.assert_sound();
        browser.click("header nav a", title);
        browser.sees("header [aria-current=page]", title);
    };
    assert_eq!(browser.texts("h1"), [NAME]);
    browser.sees("header .pill", "Running");
    browser.sees("[data-tile='Records in']", "1,000 read");
    browser.sees("[data-tile='Records out']", "500 written");
    browser.sees("[data-tile=Restarts] .value", "1");
    browser.sees("tbody tr", "Filter 1 1,000 500");
    browser.sees(".graph text", "hash");
    let steps = ["Source: Numbers", "Filter", "Timestamps/Watermarks", COUNT, "Sink: out"];
    assert_eq!(browser.texts(".graph .name"), steps);

    browser.click(".graph a", COUNT);
    browser.sees(".heading h2", COUNT);
    browser.sees("[data-tile='Watermark lag']", "1970-01-01 00:16:37");
    let counts = browser.texts("tbody tr td:nth-child(3)");
    assert_eq!(
        (counts.len(), counts.iter().map(|count| count.parse::<u32>().unwrap()).sum()),
        (2, 500)
    );
    browser.click(".heading nav a", "Metrics");
    browser.sees("tbody tr", &format!("numRecordsIn {COUNT} counter, sum 500"));

    tab("Metrics");
    browser.sees("tbody tr", "numRestarts Job gauge 1");
    tab("Alerts");
    browser.sees("h2", "no alert rules");
    tab("Latency");
    browser.sees("tbody tr", "Sink: out 500");
    browser.sees("tbody tr", &format!("{COUNT} Source: Numbers"));
    tab("Accumulators");
    assert_eq!(browser.texts("tbody tr"), ["kept <i> LongCounter 500"]);
    tab("Checkpoints");
    browser.sees("tbody tr", "checkpoints/chk-");
    tab("Failures");
    browser.sees("tbody tr", "Filter 0 0 panicked: <u>boom</u>");
    tab("Configuration");
    browser.sees("tbody tr", "push Failing");
    browser.sees("tbody tr", "metrics.reporter.push.password ******");
    tab("Overview");
    browser.assert_sound();
}

#[test]
#[ignore = "needs Chromium"]
fn every_page_shows_the_known_counts_and_follows_the_job() {
    let (known, browser) = (Known::start(&[]), Browser::start());
    browser.open(&known.served.url);
    tour(&browser);

    browser.eval("window.stayed = true");
    known.tap.open_to(1200);
    browser.sees("[data-tile='Records out']", "600 written");
    assert_eq!(browser.eval("window.stayed"), true);
    let outside =
        "performance.getEntriesByType('resource').filter(e => !e.name.startsWith(origin))";
    assert_eq!(browser.eval(outside), json!([]));

    drop(known);
    browser.sees(".lost", "does not answer");
}

#[test]
#[ignore = "needs Chromium"]
fn a_report_has_the_same_pages_with_no_server() {
    let (known, browser) = (Known::start(&[]), Browser::start());
    until(|| known.served.job.metrics().named("numFailedReports").sum() > Some(0.0));
    let report = http_get(&format!("{}/streamgauge/v1/report", known.served.url)).unwrap();
    assert!(!report.contains(SECRET) && !report.contains(TOKEN));
    drop(known.served);
    let file = known.folder.path().join("report.html");
    std::fs::write(&file, report).unwrap();
    browser.open(&format!("file://{}", file.display()));
    tour(&browser);

    browser.click("header nav a", "Metrics");
    browser.press("/full-restarts");
    assert_eq!(browser.texts("tbody th"), ["fullRestarts"]);
    browser.click("header nav a", "Overview");
    browser.click(".graph a", COUNT);
    browser.click(".heading nav a", "Metrics");
    browser.press("/latency_p50");
    assert_eq!(browser.texts("tbody th"), ["markerLatencyMs_p99"]);
}

#[test]
#[ignore = "needs Chromium"]
fn loose_names_are_found_and_charted_by_keyboard_and_keep_their_url() {
    let (known, browser) = (Known::start(&[]), Browser::start());
    browser.open(&known.served.url);
    browser.click(".graph a", COUNT);
    browser.click(".heading nav a", "Metrics");
    let page = browser.eval("location.href");
    for (typed, found) in [
        ("latency_p50", "markerLatencyMs_p50 · </script>"),
        ("checkpointDuration", "lastCheckpointDuration · Job"),
        ("records-in", "numRecordsIn · </script>"),
    ] {
        browser.open(page.as_str().unwrap());
        browser.press(&format!("/{typed}"));
        browser.sees(".chart:has(.plot path) figcaption", found);
    }
    browser.press(TAB);
    let newest = browser.texts(".tip").remove(0);
    assert!(newest.contains("Subtask 1"), "{newest}");
    browser.press(&LEFT.repeat(100));
    assert_ne!(browser.texts(".tip"), [newest]);

    browser.press(&[TAB, TAB, TAB, ENTER].concat());
    browser.sees("tr.pinned", "Task of");
    browser.click(".ranges a", "1 min");
    browser.sees(".ranges [aria-current]", "1 min");
    let charts = browser.texts("figcaption");
    browser.open(browser.eval("location.href").as_str().unwrap());
    assert_eq!((charts.len(), browser.texts("figcaption")), (4, charts));
    browser.hover(".plot");
    browser.sees(".tip", "Subtask 0");

    let background = || browser.eval("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.click(".theme", "");
    browser.click("header nav a", "Overview");
    assert_ne!(background(), light);
    browser.assert_sound();
}

#[test]
#[ignore = "needs Chromium"]
fn the_token_opens_the_page_that_was_asked_for() {
    let (known, browser) = (Known::start(&[("rest.protect-reads", "true")]), Browser::start());
    browser.open(&format!("{}/accumulators?range=1m", known.served.url));
    assert!(!browser.texts("body")[0].contains("订单"));
    browser.click("#token", "");
    browser.press(&["guess", ENTER].concat());
    browser.sees("[role=alert]", "not the job's token");
    browser.click("#token", "");
    browser.press(&[TOKEN, ENTER].concat());
    browser.sees("tbody tr", "LongCounter 500");
    known.tap.open_to(1002);
    browser.sees("tbody tr", "LongCounter 501");
    assert_eq!(browser.eval("location.search"), "?range=1m");
    browser.assert_sound();
}

#[test]
#[ignore = "needs Chromium"]
fn charts_are_full_when_first_opened_and_two_jobs_stay_apart() {
    let start = |name: &str, count: u64| {
        let env = crate::env(1);
        crate::checkpoints::Tap::until(count, u64::MAX).stream(&env).for_each(drop);
        Served::start(env, name)
    };
    let jobs = [start("first", 10), start("second", 20)];
    assert!(!jobs[0].job.wait_timeout(std::time::Duration::from_secs(10)));
    let browser = Browser::start();
    for (served, (name, read)) in jobs.iter().zip([("first", "10 read"), ("second", "20 read")]) {
        browser.open(&served.url);
        let points = browser
            .eval("document.querySelector('.plot path').getAttribute('d').split('L').length");
        assert!(points.as_u64() >= Some(8), "{points}");
        assert_eq!(browser.texts("h1"), [name]);
        assert_eq!(browser.texts("[data-tile='Records in'] .remark"), [read]);
    }
}

#[test]
fn a_job_that_fails_or_cannot_start_leaves_a_report() {
    let folder = tempfile::tempdir().unwrap();
    let [input, file] =
        ["input", "report"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&input, "<no-luck>").unwrap();
    let report_after = |setting: &str| {
        assert_eq!(
            crate::examples::sensor(&["--input", &input, "--report", &file, "-D", setting])
                .ended()
                .code,
            Some(1)
        );
        std::fs::read_to_string(&file).unwrap()
    };
    let report = report_after("rest.enabled=false");
    assert!(report.contains("&lt;no-luck&gt;") && report.contains(">Failed<"));
    assert!(report_after("parallelism.default=none").contains("accumulator did not start."));
}
