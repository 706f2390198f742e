//! Sources of text: files, standard input and sockets, each in any [`Format`].
//!
//! A helper thread reads the input and cuts it into [`chunks`] of whole records. The worker decodes
//! them in place, so a record is copied only into what the decoder makes of it.

mod chunks;
mod feed;
mod files;
mod follow;
mod format;
mod framing;
mod layout;
mod pending;
mod reader;
mod record;
mod rotation;
mod streams;

pub use files::FileSource;
pub use follow::FollowSource;
pub use format::{Decoder, Format, Head, Start};
pub use framing::LONGEST_RECORD;
pub use record::{Position, Record};
pub use streams::{SocketSource, StdinSource};
