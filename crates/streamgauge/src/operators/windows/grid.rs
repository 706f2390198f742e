//! Where tumbling and sliding windows lie. A window is known by its last millisecond.

/// Windows of `size` milliseconds, of which one starts at `offset` and the others `slide` apart.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub(crate) size: i64,
    pub(crate) slide: i64,
    pub(crate) offset: i64,
}

/// A stretch of time within which no window starts or ends, so that all its records are in the same
/// windows. There are at most two for each slide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slice {
    pub(super) first: i64,
    pub(super) last: i64,
    /// If the first comes after the last, the slice lies between two windows.
    pub(super) first_window: i64,
    pub(super) last_window: i64,
}

impl Slice {
    #[inline]
    pub(super) fn holds(&self, time: i64) -> bool {
        (self.first..=self.last).contains(&time)
    }
}

impl Grid {
    /// The first window that ends at or after `time`.
    pub(super) fn window_from(self, time: i64) -> i64 {
        time + (self.offset + self.size - 1 - time).rem_euclid(self.slide)
    }

    pub(super) fn start_of(self, window: i64) -> i64 {
        window - self.size + 1
    }

    pub(super) fn slice_of(self, time: i64) -> Slice {
        let latest_start = time - (time - self.offset).rem_euclid(self.slide);
        let first_window = self.window_from(time);
        Slice {
            first: latest_start.max(first_window - self.slide + 1),
            last: first_window.min(latest_start + self.slide - 1),
            first_window,
            last_window: latest_start + self.size - 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slice(size: i64, slide: i64, offset: i64, time: i64) -> [i64; 4] {
        let Slice { first, last, first_window, last_window } =
            Grid { size, slide, offset }.slice_of(time);
        [first, last, first_window, last_window]
    }

    #[test]
    fn slices_are_cut_at_both_ends_of_windows_also_before_the_epoch() {
        assert_eq!(slice(10, 10, 0, -1), [-10, -1, -1, -1]);
        assert_eq!(slice(10, 10, 23, 2), [-7, 2, 2, 2]);
        assert_eq!([slice(25, 10, 0, 3), slice(25, 10, 0, 7)], [[0, 4, 4, 24], [5, 9, 14, 24]]);
        assert_eq!(slice(3, 10, 0, 7), [3, 9, 12, 2]);
    }
}
