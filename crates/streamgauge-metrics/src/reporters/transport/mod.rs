//! How reporters reach their servers, other than by plain HTTP.
//!
//! Names are looked up afresh for every connection, so a server may move, and a request that
//! fails on the way is not tried again: the next report has newer values anyway.

mod grpc;
mod lines;

pub(super) use grpc::Grpc;
pub(super) use lines::{send_tcp, send_udp};

/// Cuts items into runs of at most `most` bytes. An item that is larger goes alone.
pub(super) fn batches<T>(
    items: &[T],
    most: usize,
    size: impl Fn(&T) -> usize,
) -> impl Iterator<Item = &[T]> {
    let mut rest = items;
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = rest.iter().take_while(|item| {
            total += size(item);
            total <= most
        });
        let batch;
        (batch, rest) = rest.split_at_checked(fitting.count().max(1))?;
        Some(batch)
    })
}
