//! Tumbling and sliding windows. A record is added to one slice, however many windows it is in.

use serde::{Deserialize, Serialize};

use super::grid::Slice;
use super::stacks::Stacks;
use super::{Added, Arrival, Fired, Fold, Grid, Layout, Part};
use crate::state::Timeline;

pub(crate) struct Slices<F> {
    pub(super) fold: F,
    grid: Grid,
    lateness: i64,
    /// Neighbours mostly share a slice, which saves two divisions each.
    recent: Slice,
}

/// One key's slices, by their first millisecond.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sliced<A> {
    /// Those of which no window has ended.
    open: Timeline<Part<A>, i64>,
    /// Tumbling windows need this only for an allowed lateness.
    closed: Option<Box<Closed<A>>>,
}

/// The slices that later windows or late records still need.
#[derive(Serialize, Deserialize)]
struct Closed<A> {
    slices: Timeline<Part<A>, i64>,
    #[serde(skip, default = "Stacks::default")]
    stacks: Stacks<A>,
}

impl<A> Default for Sliced<A> {
    fn default() -> Self {
        Self { open: Timeline::default(), closed: None }
    }
}

impl<A> Sliced<A> {
    fn closed(closed: &mut Option<Box<Closed<A>>>) -> &mut Closed<A> {
        closed.get_or_insert_with(|| {
            Box::new(Closed { slices: Timeline::default(), stacks: Stacks::default() })
        })
    }
}

fn merge_into<T, F: Fold<T>>(
    slices: &mut Timeline<Part<F::Acc>, i64>,
    slice: i64,
    fold: &F,
    part: Part<F::Acc>,
) {
    match slices.get_mut(slice) {
        Some(earlier) => earlier.merge(fold, part),
        None => slices.insert(slice, part),
    }
}

impl<F> Slices<F> {
    pub(crate) fn new(fold: F, grid: Grid, lateness: i64) -> Self {
        Self { fold, grid, lateness, recent: grid.slice_of(0) }
    }

    #[inline]
    pub(super) fn slice_of(&mut self, time: i64) -> Slice {
        if !self.recent.holds(time) {
            self.recent = self.grid.slice_of(time);
        }
        self.recent
    }

    /// Whether a slice is done with once its first window has ended.
    pub(super) fn is_simple(&self) -> bool {
        self.grid.size <= self.grid.slide && self.lateness == 0
    }

    pub(super) fn start_of(&self, window: i64) -> i64 {
        self.grid.start_of(window)
    }

    /// For a slice of which no window has been fired.
    pub(super) fn add_part<T>(&self, state: &mut Sliced<F::Acc>, slice: i64, part: Part<F::Acc>)
    where
        F: Fold<T>,
    {
        merge_into(&mut state.open, slice, &self.fold, part);
    }

    /// The first window that has not been dropped once time has come up to `progress`.
    fn first_alive(&self, progress: i64) -> i64 {
        self.grid.window_from(progress - self.lateness + 1)
    }

    fn fired<A>(&self, window: i64, contents: Option<Part<A>>) -> Option<Fired<A>> {
        Some(Fired { first: self.grid.start_of(window), last: window, contents: contents? })
    }

    /// Closes the slices up to the end of the next window, and merges that.
    fn close<T>(&self, state: &mut Sliced<F::Acc>, window: i64) -> Option<Part<F::Acc>>
    where
        F: Fold<T>,
    {
        let Closed { slices, stacks } = Sliced::closed(&mut state.closed);
        while let Some((slice, part)) = state.open.pop_until(window) {
            slices.insert(slice, part);
        }
        self.merge(stacks, slices, window)
    }

    fn merge<T>(
        &self,
        stacks: &mut Stacks<F::Acc>,
        slices: &Timeline<Part<F::Acc>, i64>,
        window: i64,
    ) -> Option<Part<F::Acc>>
    where
        F: Fold<T>,
    {
        let first = self.grid.start_of(window);
        match self.grid.size <= self.grid.slide {
            true => slices.within(first..=window).next().map(|(_, only)| only.clone()),
            false => stacks.merge(&self.fold, slices, first, window),
        }
    }

    /// Drops the closed slices that no window needs any more, and says when the rest are due.
    fn sweep<A>(&self, closed: &mut Closed<A>, now: i64) -> Option<i64> {
        let needed = self.grid.start_of(self.first_alive(now));
        while closed.slices.pop_until(needed - 1).is_some() {}
        let (newest, _) = closed.slices.iter().next_back()?;
        Some(self.due_after(self.grid.slice_of(newest), now))
    }

    /// When a closed slice is next in a window that ends, or else when it is dropped.
    fn due_after(&self, slice: Slice, now: i64) -> i64 {
        match slice.last_window > now {
            true => self.grid.window_from(now + 1),
            false => slice.last_window + self.lateness,
        }
    }

    /// For a record of which some window has ended.
    #[cold]
    fn add_behind<T>(
        &self,
        state: &mut Sliced<F::Acc>,
        arrival: Arrival<T>,
        progress: i64,
        late: impl FnMut(Fired<F::Acc>),
    ) -> Added<T>
    where
        F: Fold<T>,
    {
        let slice = self.recent;
        if slice.last_window + self.lateness <= progress {
            return Added::Late(arrival.record);
        }
        let closed = Sliced::closed(&mut state.closed);
        merge_into(&mut closed.slices, slice.first, &self.fold, Part::of(&self.fold, arrival));
        closed.stacks.forget(slice.first);
        let ended =
            slice.first_window.max(self.first_alive(progress))..=slice.last_window.min(progress);
        let (ended, mut stacks) = (ended.step_by(self.grid.slide as usize), Stacks::default());
        ended
            .filter_map(|window| {
                self.fired(window, self.merge(&mut stacks, &closed.slices, window))
            })
            .for_each(late);
        Added::Due(self.due_after(slice, progress))
    }
}

impl<T, F: Fold<T>> Layout<T> for Slices<F> {
    type Acc = F::Acc;
    type State = Sliced<F::Acc>;
    const WATERMARK_LAG: i64 = 0;

    fn name(&self) -> String {
        let Grid { size, slide, offset } = self.grid;
        format!("windows of {size} ms every {slide} ms from {offset} ms")
    }

    #[inline]
    fn glance(state: &Self::State) -> usize {
        state.open.glance()
    }

    #[inline]
    fn add(
        &mut self,
        state: &mut Self::State,
        arrival: Arrival<T>,
        progress: i64,
        late: impl FnMut(Fired<F::Acc>),
    ) -> Added<T> {
        let slice = self.slice_of(arrival.time);
        if slice.first_window > slice.last_window {
            let is_late = arrival.time + self.lateness <= progress;
            return if is_late { Added::Late(arrival.record) } else { Added::Between };
        }
        if slice.first_window <= progress {
            return self.add_behind(state, arrival, progress, late);
        }
        self.add_part(state, slice.first, Part::of(&self.fold, arrival));
        Added::Due(slice.first_window)
    }

    #[inline]
    fn fire(&mut self, state: &mut Self::State, now: i64) -> (Option<Fired<F::Acc>>, Option<i64>) {
        let contents = if self.is_simple() && state.closed.is_none() {
            state.open.pop_until(now).map(|(_, part)| part)
        } else if self.grid.window_from(now) == now {
            self.close(state, now)
        } else {
            None
        };
        let closed_due = state.closed.as_mut().and_then(|closed| self.sweep(closed, now));
        state.closed.take_if(|_| closed_due.is_none());
        let open_due = state.open.first().map(|(slice, _)| self.slice_of(slice).first_window);
        (self.fired(now, contents), open_due.into_iter().chain(closed_due).min())
    }
}
