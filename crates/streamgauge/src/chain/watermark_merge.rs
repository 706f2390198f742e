//! One watermark from many: those of a source's splits, or of a task's input channels.

use super::Control;
use crate::Timestamp;

#[derive(Clone, Copy)]
struct Input {
    watermark: Timestamp,
    /// Whether it holds the watermark back. An idle or ended input does not.
    active: bool,
}

/// The least watermark of the active inputs. When none is active it is the greatest that any
/// reached, so that the result does not depend on which fell silent last. It never moves back.
pub(crate) struct WatermarkMerge {
    inputs: Vec<Input>,
    greatest: Timestamp,
    announced: Timestamp,
    announced_idle: bool,
}

impl WatermarkMerge {
    pub(crate) fn new(inputs: usize) -> Self {
        let (greatest, announced) = (Timestamp::MIN, Timestamp::MIN);
        let mut merge = Self { inputs: Vec::new(), greatest, announced, announced_idle: false };
        (0..inputs).for_each(|_| merge.add());
        merge
    }

    pub(crate) fn add(&mut self) {
        self.inputs.push(Input { watermark: Timestamp::MIN, active: true });
    }

    /// Forgets an input. The last one takes its index.
    pub(crate) fn swap_remove(&mut self, input: usize) {
        self.inputs.swap_remove(input);
    }

    pub(crate) fn advance(&mut self, input: usize, watermark: Timestamp) {
        let input = &mut self.inputs[input];
        input.watermark = input.watermark.max(watermark);
        self.greatest = self.greatest.max(watermark);
    }

    pub(crate) fn set_active(&mut self, input: usize, active: bool) {
        self.inputs[input].active = active;
        self.announced_idle &= !active;
    }

    /// The least watermark of those of `inputs` that are active.
    pub(crate) fn least_of(&self, inputs: impl Iterator<Item = usize>) -> Option<Timestamp> {
        let active = inputs.map(|input| self.inputs[input]).filter(|input| input.active);
        active.map(|input| input.watermark).min()
    }

    /// The active input that is furthest behind.
    pub(crate) fn holder(&self) -> Option<usize> {
        let active = self.inputs.iter().enumerate().filter(|(_, input)| input.active);
        active.min_by_key(|(_, input)| input.watermark).map(|(index, _)| index)
    }

    pub(crate) fn greatest(&self) -> Timestamp {
        self.greatest
    }

    pub(crate) fn announced(&self) -> Timestamp {
        self.announced
    }

    /// What downstream has yet to be told.
    pub(crate) fn announce(&mut self, mut emit: impl FnMut(Control)) {
        let least = self.least_of(0..self.inputs.len());
        let watermark = least.unwrap_or(self.greatest);
        if watermark > self.announced {
            (self.announced, self.announced_idle) = (watermark, false);
            emit(Control::Watermark(watermark));
        }
        if least.is_none() && !std::mem::replace(&mut self.announced_idle, true) {
            emit(Control::Idle);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn announced(merge: &mut WatermarkMerge) -> Vec<Control> {
        let mut controls = Vec::new();
        merge.announce(|control| controls.push(control));
        controls
    }

    #[test]
    fn follows_the_slowest_active_input_and_never_moves_back() {
        let watermark = |millis: i64| Control::Watermark(millis.into());
        let mut merge = WatermarkMerge::new(2);
        merge.advance(0, 50.into());
        assert_eq!(announced(&mut merge), []);
        merge.advance(1, 20.into());
        assert_eq!(announced(&mut merge), [watermark(20)]);
        merge.set_active(0, false);
        assert_eq!(announced(&mut merge), []);
        merge.set_active(1, false);
        assert_eq!(announced(&mut merge), [watermark(50), Control::Idle]);
        merge.set_active(1, true);
        merge.advance(1, 30.into());
        assert_eq!(announced(&mut merge), []);
        merge.advance(1, 60.into());
        assert_eq!(announced(&mut merge), [watermark(60)]);
    }
}
