//! A stream processor that can tell you how it is doing.
//!
//! A job is an ordinary program. It describes streams in an [`Environment`], and
//! [executes](Environment::execute) them on one worker thread per core. Every operator reports
//! Apache Flink's metrics under Flink's names.
//!
//! ```
//! use streamgauge::prelude::*;
//!
//! const WORDS: AccumulatorKey<LongCounter> = AccumulatorKey::new("words");
//!
//! # fn main() -> Result<()> {
//! let env = Environment::new();
//! let lengths = env
//!     .from_iter(["to be", "or not"].map(String::from))
//!     .rich_map(|ctx| {
//!         let words = ctx.add_accumulator(WORDS)?;
//!         Ok(move |line: String| {
//!             words.add(line.split(' ').count() as i64);
//!             Ok(line.len())
//!         })
//!     })
//!     .collect();
//!
//! let result = env.execute("lengths")?;
//! assert_eq!(lengths.take(), [5, 6]);
//! assert_eq!(result.accumulator(WORDS)?, 4);
//! # Ok(())
//! # }
//! ```

mod api;
mod chain;
mod check;
mod checkpoint;
mod cluster;
mod codec;
pub mod connectors;
mod durable;
mod error;
#[cfg(test)]
#[path = "../tests/support/fuzz.rs"]
mod fuzz;
#[cfg(any(test, doctest))]
mod manual;
mod operators;
mod plan;
mod reactor;
mod runtime;
mod settings;
mod state;
pub mod testing;
mod time;

pub use api::{
    AsyncOptions, BoundedDelay, BroadcastConnected, BroadcastProcessFunction, ConnectedStreams,
    Data, DataSink, DataStream, Environment, IntervalJoin, JobHandle, JobResult, JoinFunction, Key,
    KeyedBroadcastProcessFunction, KeyedCoProcessFunction, KeyedMapFunction, KeyedProcessFunction,
    KeyedRuntimeContext, KeyedStream, LaunchOptions, MapFunction, OnError, OutputTag, Parameters,
    ProcessFunction, RuntimeContext, Session, Sliding, StopSignal, Tumbling, WatermarkGenerator,
    Watermarks, Windowed, WindowedStream, Windows,
};
pub use chain::Collector;
pub use check::ConfigCheck;
pub use error::{Error, JobError, Result};
#[cfg(feature = "mimalloc")]
pub use mimalloc::MiMalloc;
pub use state::{
    KeyedContext, ListState, MapState, OperatorState, TimeDomain, Timer, Ttl, ValueState,
};
pub use streamgauge_metrics as metrics;
pub use streamgauge_metrics::accumulators;
pub use streamgauge_monitor as monitor;
pub use streamgauge_monitor::status::JobState;
pub use streamgauge_monitor::{Alert, AlertRule, Alerts, Statistic};
pub use time::Timestamp;

/// What most jobs need.
pub mod prelude {
    pub use crate::accumulators::{
        Acc, Accumulator, AccumulatorKey, Average, DoubleCounter, IntCounter, ListAccumulator,
        LongCounter, Maximum, Minimum,
    };
    pub use crate::metrics::{Counter, Gauge, Histogram, Meter, MetricGroup};
    pub use crate::{
        AsyncOptions, BroadcastProcessFunction, Collector, DataStream, Environment, JoinFunction,
        KeyedBroadcastProcessFunction, KeyedCoProcessFunction, KeyedContext, KeyedMapFunction,
        KeyedProcessFunction, KeyedRuntimeContext, KeyedStream, ListState, MapFunction, MapState,
        OnError, OperatorState, OutputTag, ProcessFunction, Result, RuntimeContext, Session,
        Sliding, Timer, Timestamp, Ttl, Tumbling, ValueState, Watermarks, Windowed,
    };
}
