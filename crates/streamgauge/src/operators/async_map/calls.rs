//! The futures that are under way, each polled when it has been woken.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;
use streamgauge_metrics::Clock;

/// A future's place is used again, with its allocation and its waker, so a call allocates nothing.
pub(super) struct Calls<F> {
    places: Vec<Place<F>>,
    free: Vec<usize>,
    woken: Arc<Woken>,
    /// Those of the woken that have been taken over, the first last.
    to_poll: Vec<(usize, u64)>,
}

struct Place<F> {
    future: Pin<Box<Option<F>>>,
    waker: Waker,
    /// That of its last call that had to wait, in the line.
    number: u64,
}

struct Woken {
    /// Each with the time at which the first of them was woken.
    places: Mutex<Vec<(usize, u64)>>,
    clock: Clock,
    subtask: Waker,
}

struct PlaceWaker(usize, Arc<Woken>);

impl Wake for PlaceWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let Woken { places, clock, subtask } = &*self.1;
        let mut places = places.lock();
        // The subtask takes them all at once, so only the first needs to tell it.
        let first = places.first().map(|&(_, woken_at)| woken_at);
        places.push((self.0, first.unwrap_or_else(|| clock.now())));
        drop(places);
        if first.is_none() {
            subtask.wake_by_ref();
        }
    }
}

impl<F: Future> Calls<F> {
    pub(super) fn new(subtask: Waker, clock: Clock) -> Self {
        let woken = Arc::new(Woken { places: Mutex::default(), clock, subtask });
        Self { places: Vec::new(), free: Vec::new(), woken, to_poll: Vec::new() }
    }

    /// Polls a new future. The error is its place, if it is not ready at once.
    #[inline]
    pub(super) fn start(&mut self, future: F) -> Result<F::Output, usize> {
        let place = self.free.pop().unwrap_or_else(|| {
            let waker = Arc::new(PlaceWaker(self.places.len(), Arc::clone(&self.woken)));
            self.places.push(Place {
                future: Box::pin(None),
                waker: waker.into(),
                number: u64::MAX,
            });
            self.places.len() - 1
        });
        self.places[place].future.set(Some(future));
        self.poll(place).ok_or(place)
    }

    pub(super) fn number_at(&mut self, place: usize) -> &mut u64 {
        &mut self.places[place].number
    }

    pub(super) fn is_woken(&self) -> bool {
        !self.to_poll.is_empty() || !self.woken.places.lock().is_empty()
    }

    /// Takes over those that have been woken so far. One that wakes itself waits for the next time.
    pub(super) fn gather_woken(&mut self) {
        if self.to_poll.is_empty() {
            std::mem::swap(&mut self.to_poll, &mut *self.woken.places.lock());
            self.to_poll.reverse();
        }
    }

    pub(super) fn next_woken(&mut self) -> Option<(usize, u64)> {
        self.to_poll.pop()
    }

    /// The result of the future at `place`, if there is a future and it is done.
    #[inline]
    pub(super) fn poll(&mut self, place: usize) -> Option<F::Output> {
        let Place { future, waker, .. } = &mut self.places[place];
        let Poll::Ready(result) =
            future.as_mut().as_pin_mut()?.poll(&mut Context::from_waker(waker))
        else {
            return None;
        };
        self.cancel(place);
        Some(result)
    }

    #[inline]
    pub(super) fn cancel(&mut self, place: usize) {
        self.places[place].future.set(None);
        self.free.push(place);
    }
}
