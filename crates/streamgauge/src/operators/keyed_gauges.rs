//! What a keyed operator shows of its keys and timers.

use std::sync::Arc;

use streamgauge_metrics::Value;

use super::key_sample::{KeySample, KeySampler};
use crate::chain::Known;
use crate::state::Store;
use crate::{RuntimeContext, Timestamp};

pub(super) struct KeyedGauges {
    pub(super) keys: KeySampler,
    key_count: Known,
    timer_count: Known,
    next_event_timer: Known,
}

impl KeyedGauges {
    pub(super) fn register(ctx: &RuntimeContext, store: &Store) -> Self {
        let (job, group) = (&ctx.job, ctx.built_in());
        // With one subtask, no key can be worse than another.
        let sample =
            (job.settings.samples_keys && ctx.parallelism > 1).then(Arc::<KeySample>::default);
        if let Some(sample) = sample.clone() {
            job.key_samples.lock().insert((ctx.operator, ctx.subtask), Arc::clone(&sample));
            group.probe("hotKeyShare", Arc::new(move |now| Value::gauge(sample.hottest(now)?.1)));
        }
        job.state_names
            .lock()
            .insert(ctx.operator, store.names.iter().map(|state| state.name.clone()).collect());
        Self {
            keys: KeySampler::new(sample, job.clocks.monotonic.now()),
            key_count: Known::register(&group, "numKeys"),
            timer_count: Known::register(&group, "numTimers"),
            next_event_timer: Known::register(&group, "nextEventTimerTimestamp"),
        }
    }

    pub(super) fn show(&self, keys: usize, timers: usize, next_event_timer: Option<Timestamp>) {
        self.key_count.set(Some(keys as i64));
        self.timer_count.set(Some(timers as i64));
        self.next_event_timer.set(next_event_timer.map(Timestamp::as_millis));
    }
}
