//! What timely carries for us.

use std::cell::OnceCell;
use std::io::Write;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use timely::bytes::arc::Bytes;
use timely::communication::Bytesable;

use crate::chain::Element;
use crate::codec;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Packet<T> {
    /// Which of the receiver's channels it is on.
    pub(super) channel: usize,
    /// The estimated size of its records.
    pub(super) bytes: u64,
    pub(super) element: Element<T>,
}

/// Within a process a message is moved. Timely turns it into bytes only for another one.
pub(super) struct Message<M> {
    pub(super) content: M,
    /// Timely asks for the length first, which takes as long to find as the bytes do.
    bytes: OnceCell<Vec<u8>>,
}

impl<M> Message<M> {
    pub(super) fn new(content: M) -> Self {
        Self { content, bytes: OnceCell::new() }
    }
}

/// Timely leaves no way to return an error here. The task catches the panic, and fails with it.
impl<M: Serialize + DeserializeOwned> Bytesable for Message<M> {
    fn from_bytes(bytes: Bytes) -> Self {
        Self::new(codec::decode(&bytes).expect("a record could not be deserialised"))
    }

    fn length_in_bytes(&self) -> usize {
        self.bytes().len()
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        writer.write_all(self.bytes()).expect("timely has made room for it");
    }
}

impl<M: Serialize> Message<M> {
    fn bytes(&self) -> &[u8] {
        let encode = || codec::to_bytes(&self.content).expect("a record could not be serialised");
        self.bytes.get_or_init(|| encode().into_vec())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;
    use timely::communication::{Config, initialize};

    use super::*;
    use crate::chain::{Batch, Origin};

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Awkward {
        Number(u64),
        Open {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            name: Option<String>,
            #[serde(flatten)]
            rest: BTreeMap<String, serde_json::Value>,
        },
    }

    fn packet() -> Packet<Awkward> {
        let rest = BTreeMap::from([("北京".into(), json!({"a": [1, -2.5, null]}))]);
        let records = vec![Awkward::Number(7), Awkward::Open { name: None, rest }];
        let (times, origin) =
            (vec![1.into(), 2.into()], Origin { split: 3, read_at: 4, processing: 5, held: 6 });
        Packet { channel: 1, bytes: 9, element: Element::Batch(Batch { records, times, origin }) }
    }

    #[test]
    fn any_serde_type_survives_timelys_serialising_channels() {
        let workers = initialize(Config::ProcessBinary(2), |mut allocator| {
            let (mut pushes, mut pull) = allocator.allocate::<Message<Packet<Awkward>>>(0);
            let other = &mut pushes[1 - allocator.index()];
            other.send(Message::new(packet()));
            other.done();
            loop {
                allocator.release();
                allocator.receive();
                if let Some(message) = pull.recv() {
                    return message.content;
                }
            }
        });
        assert_eq!(workers.unwrap().join(), [Ok(packet()), Ok(packet())]);
    }
}
