//! The rules that come with every job, as the options that a user would write.

/// The throughput's threshold is the user's to give, so that rule is off until it has one.
pub(super) const RULES: [(&str, &[(&str, &str)]); 9] = [
    (
        "finding",
        &[
            ("metric", "diagnosis.kind.subject.finding"),
            ("group-by", "kind,subject"),
            ("above", "0"),
            ("for", "2 min"),
            ("summary", "streamgauge doctor says what is wrong"),
        ],
    ),
    (
        "latency",
        &[
            ("metric", "recordLatencyWithoutHeldMs"),
            ("statistic", "p99"),
            ("group-by", "operator_name"),
            ("above", "5000"),
        ],
    ),
    (
        "error-rate",
        &[
            ("metric", "numRecordsSkipped"),
            ("divided-by", "numRecordsIn"),
            ("statistic", "rate"),
            ("group-by", "operator_name"),
            ("above", "5%"),
        ],
    ),
    ("throughput", &[("metric", "numRecordsIn"), ("select.role", "source"), ("statistic", "rate")]),
    (
        "backpressure",
        &[
            ("metric", "backPressuredTimeMsPerSecond"),
            ("select.role", "source"),
            ("group-by", "operator_name"),
            ("above", "500"),
            ("for", "5 min"),
        ],
    ),
    ("backlog", &[("metric", "backlogAgeMs"), ("group-by", "operator_name"), ("above", "60000")]),
    (
        "watermark-lag",
        &[("metric", "watermarkLag"), ("group-by", "operator_name"), ("above", "300000")],
    ),
    (
        "failed-checkpoints",
        &[
            ("metric", "numberOfFailedCheckpoints"),
            ("statistic", "increase"),
            ("window", "10 min"),
            ("above", "0"),
            ("for", "0"),
        ],
    ),
    (
        "restarts",
        &[
            ("metric", "numRestarts"),
            ("statistic", "increase"),
            ("window", "10 min"),
            ("above", "0"),
            ("for", "0"),
        ],
    ),
];
