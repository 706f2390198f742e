//! The page as text. The library's tests give it to a real Prometheus.

use streamgauge_metrics::reporters::Prometheus;

use crate::Rig;

fn samples(page: &str) -> Vec<String> {
    let lines = page.lines().filter(|line| !line.starts_with("# HELP"));
    lines
        .map(|line| {
            line.replace("flink_taskmanager_", "").replace(r#"host="host",tm_id="tm""#, "_")
        })
        .collect()
}

#[test]
fn a_fractional_histogram_keeps_its_fractions_and_its_buckets_end_at_powers_of_two() {
    let rig = Rig::new();
    let waits = rig.group.fractional_histogram("waits");
    [(0.003, 98), (0.1, 2), (f64::NAN, 1)]
        .into_iter()
        .for_each(|(wait, times)| waits.update(wait, times));
    let snapshot = rig.registry.snapshot();
    let figures = snapshot.named("waits").distribution().unwrap().statistics();
    for (figure, exact) in [(figures.quantiles[0], 0.003), (figures.max, 0.1), (figures.sum, 0.494)]
    {
        assert!((figure.unwrap() / exact - 1.0).abs() < 0.01, "{figures:?}");
    }
    let page = samples(&Prometheus::default().histogram_buckets(true).render(&snapshot));
    let buckets =
        [("0.015625", 98), ("0.03125", 98), ("0.0625", 98), ("0.125", 100), ("+Inf", 100)];
    assert_eq!(
        page[1..6],
        buckets.map(|(le, count)| format!("waits_bucket{{_,le=\"{le}\"}} {count}"))
    );
}

#[test]
fn a_counter_is_typed_counter_and_a_summary_has_its_sum() {
    let rig = Rig::new();
    rig.group.counter("rows").inc_by(3);
    let sizes = rig.group.histogram("sizes");
    [1, 2].into_iter().for_each(|size| sizes.update(size));
    let snapshot = rig.registry.snapshot();

    let page = samples(&Prometheus::default().render(&snapshot));
    assert_eq!(
        page[..4],
        [
            "# TYPE rows counter",
            "rows{_} 3",
            "# TYPE sizes summary",
            r#"sizes{_,quantile="0.5"} 1.0"#
        ]
    );
    assert_eq!(page[9..], ["sizes_sum{_} 3.0", "sizes_count{_} 2"]);

    let page = samples(&Prometheus::default().histogram_buckets(true).render(&snapshot));
    assert_eq!(page[2], "# TYPE sizes histogram");
    assert_eq!(
        page[4..7],
        [
            r#"sizes_bucket{_,le="1"} 1"#,
            r#"sizes_bucket{_,le="3"} 2"#,
            r#"sizes_bucket{_,le="+Inf"} 2"#
        ]
    );
}

#[test]
fn names_that_the_filter_confuses_stay_apart_in_any_order() {
    let page = |names: [&str; 3]| {
        let rig = Rig::new();
        names.iter().for_each(|name| rig.group.counter(name).inc_by(name.as_bytes()[1].into()));
        samples(&Prometheus::default().render(&rig.registry.snapshot()))
    };
    let forwards = page(["a.b", "a-b", "a_b"]);
    assert_eq!(forwards, page(["a_b", "a-b", "a.b"]));
    assert_eq!(forwards.len(), 6);
    assert_eq!(forwards[1], "a_b{_} 95");
}

#[test]
fn variables_that_clean_up_to_one_label_name_stay_apart_with_one_warning() {
    let (rig, log) = (Rig::new(), tempfile::NamedTempFile::new().unwrap());
    (0..3).for_each(|n| rig.group.add_label("a.b", n).add_label("a-b", "x").counter("n").inc());
    let logger = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
    let page = tracing::subscriber::with_default(logger, || {
        Prometheus::default().render(&rig.registry.snapshot())
    });
    assert_eq!(samples(&page)[1], r#"a_b_a_b_n{_,a_b="0",a_b_2="x"} 1"#);
    assert_eq!(std::fs::read_to_string(log).unwrap().lines().count(), 1);
}
