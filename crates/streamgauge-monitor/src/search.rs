//! Finds metrics by names as people half remember them, such as `records-in` or `latency_p50`.

use std::sync::Arc;

use streamgauge_metrics::Value;

use crate::frame::{Frame, Owner};
use crate::history::Figure;

/// One figure of one metric.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Hit {
    pub(crate) owner: Owner,
    pub(crate) id: Arc<str>,
    pub(crate) figure: Figure,
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

/// The metrics whose ids hold every word of `query`, in any case. Those that hold them in one piece
/// come first, and of those the ones with the shortest names. A last word such as `p99` asks for
/// that figure of a histogram. With no words, all are found in the order of `owners`.
pub(crate) fn search(
    frame: &Frame,
    owners: impl IntoIterator<Item = Owner>,
    query: &str,
) -> Vec<Hit> {
    let wanted = Vec::from_iter(words(query));
    let (figure, before_figure) = match wanted.split_last() {
        Some((last, others)) => Figure::named(last)
            .filter(|&figure| figure != Figure::Value)
            .map_or((None, &wanted[..]), |figure| (Some(figure), others)),
        None => (None, &wanted[..]),
    };
    let mut hits = Vec::new();
    for (place, owner) in owners.into_iter().enumerate() {
        for (id, metric) in frame.distinct(owner) {
            let (figure, wanted) = match metric.any_value() {
                Some(Value::Histogram(_)) => (figure.unwrap_or(Figure::P99), before_figure),
                _ => (Figure::Value, &wanted[..]),
            };
            let plain = if wanted.is_empty() { String::new() } else { words(id).collect() };
            if wanted.iter().all(|word| plain.contains(word)) {
                let name = id.rsplit('.').next().unwrap_or_default();
                let length = if plain.is_empty() { 0 } else { name.len() };
                let rank = (!plain.contains(&wanted.concat()), length, place, id.contains('.'));
                hits.push((rank, Hit { owner, id: Arc::clone(id), figure }));
            }
        }
    }
    hits.sort_by_key(|(rank, _)| *rank);
    hits.into_iter().map(|(_, hit)| hit).collect()
}
