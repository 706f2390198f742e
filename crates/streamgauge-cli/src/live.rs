//! Event time on a live input, where a date can be wrong and the next line may never come.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use streamgauge::{Result, RuntimeContext, Timestamp, WatermarkGenerator, Watermarks};

/// A date that leaps this far ahead of the stream is doubted, unless windows are as long.
const LEAP: Duration = Duration::from_secs(30 * 60);
/// One such date alone is believed after a silence, if it leaps no further than this.
const LONGEST_GAP: Duration = Duration::from_secs(12 * 3600);
/// A stream this close to the system's clock is happening now, so that clock bounds its dates.
const SKEW: Duration = Duration::from_secs(600);
/// So many doubted dates in a row show that the stream has really moved on.
const WITNESSES: usize = 10;
const MILLISECOND: Duration = Duration::from_millis(1);
const SAVED_EVERY: Duration = Duration::from_secs(1);

/// About the latest date that is believed. Checkpoints keep it, so that silence closes the windows of a
/// resumed job too.
#[derive(Clone)]
pub struct Latest {
    now: Arc<AtomicI64>,
    resumed: Arc<AtomicI64>,
}

impl Default for Latest {
    fn default() -> Self {
        Self { now: Arc::new(i64::MIN.into()), resumed: Arc::new(i64::MIN.into()) }
    }
}

impl Latest {
    pub fn keep_in(&self, ctx: &RuntimeContext) -> Result<()> {
        let state = ctx.union_operator_state::<Arc<AtomicI64>>("latest")?;
        let saved = std::mem::replace(&mut *state.items(), vec![Arc::clone(&self.now)]);
        let saved = saved.iter().map(|one| one.load(Relaxed)).max().unwrap_or(i64::MIN);
        [&self.now, &self.resumed].iter().for_each(|cell| cell.store(saved, Relaxed));
        Ok(())
    }
}

pub fn watermarks(max_delay: Duration, window: Duration, kept: Latest) -> Watermarks<LiveTime> {
    Watermarks::custom(move || LiveTime {
        kept: kept.clone(),
        ..LiveTime::new(max_delay, window, Timestamp::now)
    })
}

/// Trails the latest date that is believed. A doubted event still counts in its own window.
pub struct LiveTime {
    max_delay: Duration,
    leap: Duration,
    system_time: fn() -> Timestamp,
    latest: Option<Timestamp>,
    /// The latest date, moved on by the silence after it.
    reached: Timestamp,
    /// The doubted dates since the last one that was believed. The first date of all is one.
    doubted: Vec<Timestamp>,
    kept: Latest,
    next_kept: Timestamp,
}

impl LiveTime {
    fn new(max_delay: Duration, window: Duration, system_time: fn() -> Timestamp) -> Self {
        let (leap, reached) = (LEAP.max(window + max_delay), Timestamp::MIN);
        Self {
            max_delay,
            leap,
            system_time,
            latest: None,
            reached,
            doubted: Vec::new(),
            kept: Latest::default(),
            next_kept: reached,
        }
    }

    fn follows(&self, time: Timestamp) -> bool {
        // A step this small makes nothing late that keeps pace with the stream.
        if time <= self.reached + self.max_delay {
            return true;
        }
        let now = (self.system_time)();
        let is_happening_now = (now - SKEW..now + SKEW).contains(&self.reached);
        time <= self.reached + self.leap && !(is_happening_now && time > now + self.max_delay)
    }

    fn believe(&mut self, time: Timestamp) {
        self.latest = self.latest.max(Some(time));
        self.reached = self.reached.max(time);
        if time >= self.next_kept {
            self.kept.now.fetch_max(time.as_millis(), Relaxed);
            self.next_kept = time + SAVED_EVERY;
        }
    }

    /// Believes the earliest doubted date, and those that follow from it.
    fn give_in(&mut self) {
        let mut doubted = std::mem::take(&mut self.doubted);
        doubted.sort_unstable();
        if let Some(latest) = self.latest.filter(|&latest| doubted[0] > latest + self.leap) {
            tracing::warn!("the events' time has leapt from {latest} to {}", doubted[0]);
        }
        for (index, time) in doubted.into_iter().enumerate() {
            if index == 0 || self.follows(time) {
                self.believe(time);
            }
        }
    }
}

impl WatermarkGenerator for LiveTime {
    fn on_event(&mut self, time: Timestamp) {
        if self.follows(time) {
            self.believe(time);
            return self.doubted.clear();
        }
        self.doubted.push(time);
        if self.doubted.len() == if self.latest.is_some() { WITNESSES } else { 2 } {
            self.give_in();
        }
    }

    fn on_quiet(&mut self, quiet: Duration) {
        let is_past = |time: &Timestamp| *time <= (self.system_time)() + self.max_delay;
        let credible = match self.doubted[..] {
            [] => false,
            [only] => {
                is_past(&only) && (self.latest.is_none() || only <= self.reached + LONGEST_GAP)
            }
            [..] => self.doubted.iter().any(is_past),
        };
        if credible && quiet >= self.max_delay {
            self.give_in();
        }
        let resumed = Some(self.kept.resumed.load(Relaxed)).filter(|&time| time > i64::MIN);
        let resumed = resumed.filter(|_| self.doubted.is_empty() && quiet >= self.max_delay);
        let latest = self.latest.or(resumed.map(Timestamp::from));
        self.reached = latest.map_or(self.reached, |latest| self.reached.max(latest + quiet));
    }

    fn watermark(&self) -> Timestamp {
        self.reached - self.max_delay - MILLISECOND
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000;
    const YEAR: i64 = 365 * 86_400;

    fn after(seconds: &[i64]) -> LiveTime {
        let mut time =
            LiveTime::new(Duration::from_secs(5), Duration::from_secs(60), || (NOW * 1000).into());
        seconds.iter().for_each(|second| time.on_event((second * 1000).into()));
        time
    }

    /// The second that the watermark stands just before.
    fn mark(time: &LiveTime) -> i64 {
        (time.watermark().as_millis() + 1) / 1000
    }

    #[test]
    fn one_date_far_ahead_moves_nothing_wherever_it_comes() {
        for (start, wrong) in [(NOW, NOW + 70 * YEAR), (NOW, NOW + 30), (NOW - 5 * YEAR, NOW)] {
            for position in 0..=3 {
                let mut seconds = vec![start, start + 1, start + 2];
                seconds.insert(position, wrong);
                let mut time = after(&seconds);
                assert_eq!(mark(&time), start - 3);
                time.on_quiet(Duration::from_secs(10));
                assert_eq!(mark(&time), start + 7);
            }
        }
    }

    #[test]
    fn a_replay_survives_a_date_hours_ahead_and_silence_vouches_for_no_future_date() {
        assert_eq!(mark(&after(&[0, 1, 3600, 2, 11 * 3600, 3])), -2);
        let mut time = after(&[NOW, NOW, NOW + YEAR, NOW + YEAR]);
        time.on_quiet(Duration::from_secs(10));
        assert_eq!(mark(&time), NOW + 5);
    }

    #[test]
    fn a_real_leap_is_followed_once_it_is_confirmed() {
        let seconds: Vec<i64> = [0, 1].into_iter().chain(YEAR..YEAR + 10).collect();
        assert_eq!(mark(&after(&seconds[..11])), -4);
        assert_eq!(mark(&after(&seconds)), YEAR + 4);

        let mut time = after(&seconds[..4]);
        time.on_quiet(Duration::from_secs(6));
        assert_eq!(mark(&time), YEAR + 2);
    }

    #[test]
    fn silence_closes_the_window_of_a_single_event() {
        let mut time = after(&[100]);
        time.on_quiet(Duration::from_secs(60));
        assert_eq!(mark(&time), 155);
    }
}
