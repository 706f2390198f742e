//! What users write jobs with. Its methods only record a [`Plan`](crate::plan::Plan).

mod async_map;
mod broadcast;
mod connect;
mod context;
mod environment;
mod functions;
mod job;
mod join;
mod keyed;
mod options;
mod parameters;
mod result_file;
mod stream;
mod summary;
mod watermarks;
mod windowed;
mod windows;

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use async_map::AsyncOptions;
pub use broadcast::{BroadcastConnected, BroadcastProcessFunction, KeyedBroadcastProcessFunction};
pub use connect::{ConnectedStreams, KeyedCoProcessFunction};
pub use context::{KeyedRuntimeContext, RuntimeContext, StopSignal};
pub use environment::Environment;
pub use functions::{
    KeyedMapFunction, KeyedProcessFunction, MapFunction, OnError, OutputTag, ProcessFunction,
};
pub use job::{JobHandle, JobResult};
pub use join::{IntervalJoin, JoinFunction};
pub use keyed::KeyedStream;
pub use options::LaunchOptions;
pub use parameters::Parameters;
pub use stream::{DataSink, DataStream};
pub use watermarks::{BoundedDelay, WatermarkGenerator, Watermarks};
pub use windowed::{Windowed, WindowedStream};
pub use windows::{Session, Sliding, Tumbling, Windows};

/// A record that can leave its worker or be kept in state: any type with serde's two traits.
pub trait Data: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Data for T {}

/// What a stream can be keyed by. Keys that are equal must serialise alike.
pub trait Key: Data + Clone + Eq + Hash {}

impl<T: Data + Clone + Eq + Hash> Key for T {}
