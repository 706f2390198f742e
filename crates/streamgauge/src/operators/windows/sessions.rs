//! Windows that last until a key has been silent for a gap.

use serde::{Deserialize, Serialize};

use super::{Added, Arrival, Fired, Fold, Layout, Part};
use crate::state::Timeline;

pub(crate) struct Sessions<F> {
    pub(crate) fold: F,
    pub(crate) gap: i64,
    pub(crate) lateness: i64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Session<A> {
    last: i64,
    contents: Part<A>,
}

impl<A: Clone> Session<A> {
    fn copy(&self, first: i64) -> Fired<A> {
        Fired { first, last: self.last, contents: self.contents.clone() }
    }
}

impl<F> Sessions<F> {
    /// Takes out the sessions that overlap or touch the one from `first` to `last`, and returns the
    /// bounds and contents of them all together.
    fn join<T>(
        &self,
        sessions: &mut Timeline<Session<F::Acc>, i64>,
        (mut first, mut last): (i64, i64),
    ) -> (i64, i64, Option<Part<F::Acc>>)
    where
        F: Fold<T>,
    {
        let mut contents = None::<Part<F::Acc>>;
        while let Some((start, touched)) = sessions.last_until(last + 1)
            && touched.last + 1 >= first
            && let Some(touched) = sessions.remove(start)
        {
            (first, last) = (first.min(start), last.max(touched.last));
            let later = contents.into_iter();
            contents = Some(later.fold(touched.contents, |all, part| all.then(&self.fold, part)));
        }
        (first, last, contents)
    }
}

impl<T, F: Fold<T>> Layout<T> for Sessions<F> {
    type Acc = F::Acc;
    /// By their first millisecond. No two overlap or touch.
    type State = Timeline<Session<F::Acc>, i64>;
    /// As in Flink, a record joins a session that ends just before it. It is on time until the
    /// watermark has passed that millisecond too, so the session waits for that.
    const WATERMARK_LAG: i64 = 1;

    fn name(&self) -> String {
        "sessions".into()
    }

    #[inline]
    fn glance(sessions: &Self::State) -> usize {
        sessions.glance()
    }

    #[inline]
    fn add(
        &mut self,
        sessions: &mut Self::State,
        arrival: Arrival<T>,
        progress: i64,
        mut late: impl FnMut(Fired<F::Acc>),
    ) -> Added<T> {
        let (time, last) = (arrival.time, arrival.time + self.gap - 1);
        let mut due = |first: i64, session: &Session<F::Acc>| {
            if session.last > progress {
                return Added::Due(session.last);
            }
            late(session.copy(first));
            Added::Due(session.last + self.lateness)
        };
        if let Some((first, session)) = sessions.last_until(last + 1)
            && (first..=session.last + 1).contains(&time)
        {
            session.last = session.last.max(last);
            session.contents.add(&self.fold, arrival);
            return due(first, session);
        }
        let (first, last, contents) = self.join(sessions, (time, last));
        let contents = match contents {
            None if last + self.lateness <= progress => return Added::Late(arrival.record),
            None => Part::of(&self.fold, arrival),
            Some(mut contents) => {
                contents.add(&self.fold, arrival);
                contents
            }
        };
        let session = Session { last, contents };
        let added = due(first, &session);
        sessions.insert(first, session);
        added
    }

    fn fire(
        &mut self,
        sessions: &mut Self::State,
        now: i64,
    ) -> (Option<Fired<F::Acc>>, Option<i64>) {
        let current = sessions.last_until(now).map(|(first, session)| (first, session.last));
        let mut fired = None;
        while let Some((first, oldest)) = sessions.first()
            && oldest.last + self.lateness <= now
            && let Some(Session { last, contents }) = sessions.remove(first)
        {
            fired = (last == now).then_some(Fired { first, last, contents });
        }
        if let Some((first, _)) = current.filter(|&(_, last)| last == now && fired.is_none()) {
            fired = sessions.get_mut(first).map(|session| session.copy(first));
        }
        let from = current.map_or(now, |(first, _)| first);
        let ends = sessions.within(from..=i64::MAX).map(|(_, session)| session.last);
        let dropped = sessions.first().map(|(_, oldest)| oldest.last + self.lateness);
        (fired, ends.filter(|&last| last > now).take(1).chain(dropped).min())
    }
}
