//! How far event time has come on the channels of a gate.

use std::ops::Range;

use streamgauge_metrics::MetricGroup;

use crate::Timestamp;
use crate::chain::{Control, Known, WatermarkMerge};

/// A channel has a say in the watermark until it has sent its last. One of an input that has no
/// timestamp assigner before it never has, or a stream of rules would hold time back for ever.
pub(super) struct InputTime {
    merge: WatermarkMerge,
    has_a_say: Vec<bool>,
    with_a_say: usize,
    /// Whether the job was stopped, and so far only channels that are idle have said so.
    owes_limit: Option<bool>,
    merged: Known,
    /// The channels and the gauge of each input, if there are several.
    inputs: Vec<(Range<usize>, Known)>,
}

impl InputTime {
    /// Takes the number of channels of each input, and whether it has watermarks.
    pub(super) fn new(inputs: impl Iterator<Item = (usize, bool)>, task: &MetricGroup) -> Self {
        let (mut has_a_say, mut ranges) = (Vec::new(), Vec::new());
        for (channels, has_watermarks) in inputs {
            ranges.push(has_a_say.len()..has_a_say.len() + channels);
            has_a_say.resize(has_a_say.len() + channels, has_watermarks);
        }
        let mut merge = WatermarkMerge::new(has_a_say.len());
        has_a_say.iter().enumerate().for_each(|(channel, &say)| merge.set_active(channel, say));
        let gauge = |input: usize| Known::register(task, &format!("currentInput{input}Watermark"));
        let several = if ranges.len() > 1 { ranges } else { Vec::new() };
        Self {
            merge,
            with_a_say: has_a_say.iter().filter(|&&say| say).count(),
            has_a_say,
            owes_limit: None,
            merged: Known::register(task, "currentInputWatermark"),
            inputs: several.into_iter().zip((1..).map(gauge)).collect(),
        }
    }

    pub(super) fn note_records(&mut self, channel: usize) {
        if self.has_a_say[channel] {
            self.merge.set_active(channel, true);
        }
    }

    /// A channel was cut short at `until`. That limits what is complete only if it would have held
    /// the watermark there.
    pub(super) fn cut_short(&mut self, channel: usize, until: Timestamp) -> Control {
        let counts = self.has_a_say[channel] && until < Timestamp::MAX;
        let holds = counts && self.merge.least_of([channel].into_iter()).is_some();
        if counts {
            self.owes_limit = Some(self.owes_limit.unwrap_or(true) && !holds);
        }
        Control::CutShort(if holds { until.max(self.merge.announced()) } else { Timestamp::MAX })
    }

    /// What must be said before the last watermark.
    pub(super) fn before_end(&mut self) -> Option<Control> {
        self.owes_limit
            .take()
            .filter(|&owes| owes)
            .map(|_| Control::CutShort(self.merge.announced()))
    }

    /// Takes a channel's watermark, idleness or end, and emits what follows for them all.
    pub(super) fn note(&mut self, channel: usize, control: Control, emit: impl FnMut(Control)) {
        if !self.has_a_say[channel] {
            return;
        }
        let watermark = control.watermark();
        self.merge.set_active(channel, watermark.is_some_and(|time| time < Timestamp::MAX));
        match watermark {
            Some(Timestamp::MAX) => {
                (self.has_a_say[channel], self.with_a_say) = (false, self.with_a_say - 1);
                if self.with_a_say == 0 {
                    return self
                        .before_end()
                        .into_iter()
                        .chain([Control::Watermark(Timestamp::MAX)])
                        .for_each(emit);
                }
            }
            Some(time) => self.merge.advance(channel, time),
            None => {}
        }
        self.merge.announce(emit);
        self.merged.set_time(self.merge.announced());
        for (channels, gauge) in &self.inputs {
            self.merge.least_of(channels.clone()).inspect(|&least| gauge.set_time(least));
        }
    }
}
