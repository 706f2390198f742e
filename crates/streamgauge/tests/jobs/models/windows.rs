use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use streamgauge::prelude::*;
use streamgauge::testing::Harness;
use streamgauge::{WindowedStream, Windows};

use super::{Event, dealt, events, keyed, ms, with_watermarks};
use crate::{env, sorted};

const LATE: OutputTag<Event> = OutputTag::new("late");

#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Grid { size: i64, slide: i64, offset: i64 },
    Gap(i64),
}

/// The key, the start and the end, whether it is a late result, and the events in it.
pub(super) type Row = (u8, i64, i64, bool, Vec<u32>);

impl Shape {
    fn random(rng: &mut fastrand::Rng) -> Self {
        let (slide, offset) = (rng.i64(1..30), rng.i64(0..50));
        match rng.u8(..4) {
            0 => Self::Gap(slide),
            1 => Self::Grid { size: slide, slide, offset },
            2 => Self::Grid { size: rng.i64(1..4 * slide), slide, offset },
            _ => Self::Grid { size: rng.i64(1..150), slide: slide / 8 + 1, offset },
        }
    }

    fn windows(self, by_event_time: bool) -> Windows {
        match (self, by_event_time) {
            (Self::Gap(gap), true) => Session::event_time(ms(gap)).into(),
            (Self::Gap(gap), false) => Session::processing_time(ms(gap)).into(),
            (Self::Grid { size, slide, offset }, true) if size == slide => {
                Tumbling::event_time(ms(size)).with_offset(ms(offset)).into()
            }
            (Self::Grid { size, slide, offset }, false) if size == slide => {
                Tumbling::processing_time(ms(size)).with_offset(ms(offset)).into()
            }
            (Self::Grid { size, slide, offset }, true) => {
                Sliding::event_time(ms(size), ms(slide)).with_offset(ms(offset)).into()
            }
            (Self::Grid { size, slide, offset }, false) => {
                Sliding::processing_time(ms(size), ms(slide)).with_offset(ms(offset)).into()
            }
        }
    }

    fn spans_of(self, time: i64) -> Vec<(i64, i64)> {
        match self {
            Self::Gap(gap) => vec![(time, time + gap)],
            Self::Grid { size, slide, offset } => (time - size + 1..=time)
                .filter(|start| (start - offset) % slide == 0)
                .map(|start| (start, start + size))
                .collect(),
        }
    }
}

/// Keeps every window with all its events, and looks at each after every event.
fn model(
    input: impl Iterator<Item = (Event, i64)>,
    shape: Shape,
    lateness: i64,
) -> (Vec<Row>, Vec<Event>) {
    let (mut windows, mut rows, mut late) = (Vec::<Row>::new(), Vec::new(), Vec::new());
    let is_session = matches!(shape, Shape::Gap(_));
    // The flag of a window that is kept says whether it has fired.
    for (event, watermark) in input {
        let has_passed = |time: i64| time + i64::from(is_session) <= watermark;
        for window in windows.iter_mut().filter(|window| !window.3 && has_passed(window.2 - 1)) {
            rows.push(window.clone());
            window.3 = true;
        }
        windows.retain(|window| !has_passed(window.2 - 1 + lateness));
        let mut was_taken = false;
        for (mut start, mut end) in shape.spans_of(event.time) {
            let (own, mut ids) = ((start, end), vec![event.id]);
            let joins = |&mut (key, from, to, ..): &mut Row| {
                key == event.key
                    && if is_session { from <= own.1 && own.0 <= to } else { (from, to) == own }
            };
            for (_, from, to, _, more) in windows.extract_if(.., joins) {
                (start, end) = (start.min(from), end.max(to));
                ids.extend(more);
            }
            if !has_passed(end - 1 + lateness) {
                let window = (event.key, start, end, has_passed(end - 1), sorted(ids));
                rows.extend(window.3.then(|| window.clone()));
                windows.push(window);
                was_taken = true;
            }
        }
        late.extend((!was_taken && has_passed(event.time + lateness)).then_some(event));
    }
    rows.extend(windows.into_iter().filter(|window| !window.3));
    (sorted(rows), sorted(late))
}

fn row(window: Windowed<u8, Vec<u32>>) -> Row {
    (
        window.key,
        window.start.as_millis(),
        window.end.as_millis(),
        window.late,
        sorted(window.value),
    )
}

fn ids(windows: WindowedStream<u8, Event>) -> DataStream<Windowed<u8, Vec<u32>>> {
    windows.aggregate(ListAccumulator::default, |event| event.id)
}

/// Runs the same windows with each kind of function, which must agree.
pub(super) fn run(
    env: Environment,
    events: KeyedStream<u8, Event>,
    shape: Shape,
    lateness: i64,
) -> (Vec<Row>, Vec<Event>) {
    let windows = || events.clone().window(shape.windows(true)).allowed_lateness(ms(lateness));
    let aggregated = ids(windows().side_output_late_data(LATE));
    let late = aggregated.side_output(LATE).collect();
    let whole = windows().apply(|window, out| {
        assert_eq!(out.timestamp(), Some(window.end - ms(1)));
        out.collect(row(window.map(|events| events.iter().map(|event| event.id).collect())));
    });
    let reduced = windows().reduce(|a, b| Event { id: a.id + b.id, ..a });
    let reduced = reduced.map(|window| row(window.map(|sum| vec![sum.id])));
    let [aggregated, whole, reduced] =
        [aggregated.map(row), whole, reduced].map(DataStream::collect);
    let dropped = env.execute("windows").unwrap().metrics().named("numLateRecordsDropped").sum();

    let (rows, late) = (sorted(aggregated.take()), sorted(late.take()));
    assert_eq!(sorted(whole.take()), rows);
    let sums = rows.iter().map(|row| (row.0, row.1, row.2, row.3, vec![row.4.iter().sum()]));
    assert_eq!(sorted(reduced.take()), sorted(sums.collect()));
    assert_eq!(dropped, Some(2.0 * late.len() as f64));
    (rows, late)
}

#[test]
fn event_time_windows_agree_with_the_model_on_late_input() {
    let (mut late_rows, mut late_events) = (0, 0);
    for seed in 0..80 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (events, shape, delay) = (events(rng, 400, 90), Shape::random(rng), rng.i64(0..30));
        let (env, lateness) =
            (env(1 + seed as usize % 4), if rng.bool() { rng.i64(1..60) } else { 0 });
        let expected = model(with_watermarks(&events, delay), shape, lateness);
        let actual = run(env.clone(), keyed(env.from_iter(events), delay), shape, lateness);
        assert!(actual == expected, "seed {seed}: {shape:?}, lateness {lateness}");
        late_rows += expected.0.iter().filter(|row| row.3).count();
        late_events += expected.1.len();
    }
    assert!(late_rows > 1000 && late_events > 1000, "{late_rows} {late_events}");
}

#[test]
fn parallel_sources_within_their_delay_give_the_windows_of_the_sorted_input() {
    for seed in 100..124 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (events, shape, env) =
            (events(rng, 600, 40), Shape::random(rng), env(1 + seed as usize % 4));
        let expected = model(events.iter().map(|&event| (event, i64::MIN)), shape, 0);
        let actual = run(env.clone(), keyed(dealt(&env, &events), 40), shape, 0);
        assert!(actual == expected, "seed {seed}: {shape:?}");
    }
}

#[test]
fn processing_time_windows_fire_as_the_clock_passes_them_and_as_partial_at_the_end() {
    for seed in 200..240 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (mut events, shape) = (events(rng, 300, 0), Shape::random(rng));
        events.iter_mut().for_each(|event| event.time += 300);
        let windows = |events: DataStream<Event>| {
            ids(events.key_by(|event| event.key).window(shape.windows(false)))
        };
        let (mut harness, mut rows) = (Harness::of(windows).unwrap(), Vec::new());
        for event in &events {
            let before = harness.processing_time();
            harness.advance_processing_time(ms(event.time - before.as_millis())).unwrap();
            for window in harness.take_output() {
                assert!(before < window.end && window.end <= event.time.into() && !window.partial);
                rows.push(row(window));
            }
            harness.push(*event).unwrap();
        }
        harness.finish().unwrap();
        let rest = harness.take_output();
        assert!(rest.iter().all(|window| window.partial && window.end > harness.processing_time()));
        rows.extend(rest.into_iter().map(row));
        let lag = i64::from(!matches!(shape, Shape::Gap(_)));
        let (expected, _) = model(events.iter().map(|&event| (event, event.time - lag)), shape, 0);
        assert!(sorted(rows) == expected, "seed {seed}: {shape:?}");
        assert_eq!(harness.key_count(), 0);
    }
}

#[test]
fn a_window_is_forgotten_when_its_lateness_has_passed() {
    for shape in [
        Shape::Gap(10),
        Shape::Grid { size: 10, slide: 10, offset: 0 },
        Shape::Grid { size: 10, slide: 2, offset: 0 },
    ] {
        let mut harness = Harness::of(|events: DataStream<Event>| {
            ids(events
                .key_by(|event| event.key)
                .window(shape.windows(true))
                .allowed_lateness(ms(100)))
        })
        .unwrap();
        harness.push_at(Event { id: 0, key: 0, time: 0 }, 0).unwrap();
        harness.advance_watermark(108).unwrap();
        assert_eq!(harness.key_count(), 1, "{shape:?}");
        harness.advance_watermark(110).unwrap();
        assert_eq!(harness.key_count(), 0, "{shape:?}");
    }
}

#[test]
fn a_sliding_aggregate_does_the_same_work_whatever_its_ratio() {
    static STEPS: AtomicU64 = AtomicU64::new(0);

    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Counting(u64);

    impl Accumulator for Counting {
        type In = ();
        type Out = u64;

        fn add(&mut self, (): ()) {
            self.merge(Self(1));
        }

        fn merge(&mut self, other: Self) {
            STEPS.fetch_add(1, Relaxed);
            self.0 += other.0;
        }

        fn value(&self) -> u64 {
            self.0
        }
    }

    // In the last two runs, one record in five is a slide behind.
    for (ratio, behind, most) in
        [(4, 0, 161_000), (1000, 0, 161_000), (4, 7, 230_000), (1000, 7, 230_000)]
    {
        let env = env(1);
        let times = env.from_iter(0..100_000_i64).assign_timestamps(
            move |&n| n - behind * i64::from(n % 5 == 2),
            Watermarks::monotonous(),
        );
        let windows = times.key_by(|_| ()).window(Sliding::event_time(ms(5 * ratio), ms(5)));
        let counts =
            windows.aggregate(Counting::default, |_| ()).map(|window| window.value).collect();
        env.execute("ratio").unwrap();
        let missed = 100_000 * ratio as u64 - counts.take().iter().sum::<u64>();
        assert!(missed <= if behind > 0 { 40_000 } else { 0 }, "{missed}");
        // One for each record, and a few for each of the 20,000 slices.
        let steps = STEPS.swap(0, Relaxed);
        assert!(steps <= most, "{steps} at ratio {ratio}");
    }
}

#[test]
fn more_open_windows_than_the_tables_hold_are_still_counted_whole() {
    let env = env(1);
    // Each window gets one record on the way up and one on the way down.
    let times = env.from_iter((0..140_000_i64).chain((0..140_000).rev()));
    let windows = times
        .assign_timestamps(|&time| time, Watermarks::at_end())
        .key_by(|_| ())
        .window(Tumbling::event_time(ms(1)));
    let counts = windows.aggregate(LongCounter::default, |_| 1).collect();
    env.execute("many").unwrap();
    let counts = counts.take().into_iter().map(|window| (window.start.as_millis(), window.value));
    assert!(counts.eq((0..140_000).map(|start| (start, 2))));
}
