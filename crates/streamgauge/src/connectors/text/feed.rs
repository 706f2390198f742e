//! The helper thread's side of a text source: it looks at an input's head, and delivers its chunks.

use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use parking_lot::Mutex;

use super::chunks::{Chunk, Chunker, read_some};
use super::framing::Framing;
use super::pending::PendingBytes;
use super::record::{Input, LinesAbove};
use super::{Format, Head};
use crate::Result;
use crate::connectors::helper::Mailbox;

const HEAD_READ: usize = 16 << 10;
const LONGEST_HEAD: usize = 1 << 20;
const GZIP: &[u8] = b"\x1f\x8b";
/// First bytes that give away a file which is not text, and what to do about it.
const NOT_TEXT: [(&[u8], &str); 4] = [
    (GZIP, "it is compressed twice; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first"),
    (b"PK\x03\x04", "it is a zip archive or a workbook; unpack it, or save it as CSV"),
    (b"PAR1\x15", "it is Parquet, not text"),
];

pub(super) enum Delivery<D> {
    /// A split begins. The one before it has ended.
    Split {
        decoder: D,
        input: Arc<Input>,
        /// Which of the subtask's pieces it is.
        index: usize,
        is_last: bool,
        is_verbatim: bool,
    },
    /// With the time at which it was read.
    Chunk(Chunk, Instant),
}

/// An input whose head has been read.
pub(super) struct Opened<'a, D> {
    decoder: D,
    pub(super) framing: Framing,
    /// Where the first record begins, in bytes and in lines.
    pub(super) first_record: (u64, u64),
    /// Whether offsets are those of the input, as they are unless it had to be unpacked or transcoded.
    pub(super) verbatim: bool,
    /// The input from its first record on.
    records: Box<dyn Read + 'a>,
}

impl<'a, D> Opened<'a, D> {
    pub(super) fn new(
        format: &impl Format<Decoder = D>,
        path: Option<&Path>,
        mut input: Box<dyn Read + 'a>,
    ) -> Result<Self> {
        let (mut bytes, mut verbatim) = (Vec::new(), true);
        loop {
            let at_end = read_some(&mut input, &mut bytes, HEAD_READ)? == 0;
            if verbatim && bytes.starts_with(GZIP) {
                let whole = Cursor::new(std::mem::take(&mut bytes)).chain(input);
                (input, verbatim) = (Box::new(MultiGzDecoder::new(whole)), false);
                continue;
            }
            let mark = match Encoding::for_bom(&bytes) {
                Some((encoding, _)) if encoding != UTF_8 => {
                    let whole = Cursor::new(std::mem::take(&mut bytes)).chain(input);
                    (input, verbatim) = (Box::new(DecodeReaderBytes::new(whole)), false);
                    continue;
                }
                mark => mark.map_or(0, |(_, length)| length),
            };
            if let Some((_, fix)) = NOT_TEXT.iter().find(|(magic, _)| bytes.starts_with(magic)) {
                return Err((*fix).into());
            }
            let complete = at_end || bytes.len() >= LONGEST_HEAD;
            let Some(terminator) = terminator(&bytes, complete) else { continue };
            let head = Head { path, bytes: &bytes[mark..], terminator, complete };
            let Some(start) = format.start(&head)? else {
                if complete {
                    return Err("its format is not known".into());
                }
                continue;
            };
            let skipped = head.lines_with_breaks().take(start.skipped_lines).map(<[u8]>::len);
            let offset = mark + skipped.sum::<usize>();
            // A terminal would wait for a second end of input.
            let rest = input.take(if at_end { 0 } else { u64::MAX });
            let live_columns = (!path.is_some_and(Path::is_file)).then_some(start.columns);
            return Ok(Self {
                decoder: start.decoder,
                framing: Framing { terminator, quoted_fields: start.quoted_fields, live_columns },
                first_record: (offset as u64, start.skipped_lines as u64),
                verbatim,
                records: Box::new(Cursor::new(bytes.split_off(offset)).chain(rest)),
            });
        }
    }

    /// The split of the records that begin before `until`.
    pub(super) fn split_until(self, until: u64) -> Split<'a, D> {
        let (offset, lines) = self.first_record;
        let chunker = Chunker::new(self.records, self.framing, offset, until);
        Split {
            decoder: self.decoder,
            framing: self.framing,
            chunker,
            above: LinesAbove::Known(lines),
            is_verbatim: self.verbatim,
        }
    }

    /// The split that `chunker` finds in the middle of the file at `path`.
    pub(super) fn split_within(self, path: &Path, chunker: Chunker<'a>) -> Split<'a, D> {
        let above = LinesAbove::Uncounted(path.into());
        Split { decoder: self.decoder, framing: self.framing, chunker, above, is_verbatim: true }
    }
}

/// Lines end in CR alone only if no LF ends one in all of the head. `None` while that is open.
fn terminator(head: &[u8], complete: bool) -> Option<u8> {
    let has_bare_cr = head.windows(2).any(|pair| pair[0] == b'\r' && pair[1] != b'\n');
    let has_lf = match has_bare_cr {
        true => {
            head.split(|&byte| byte == b'"').step_by(2).any(|unquoted| unquoted.contains(&b'\n'))
        }
        false => head.contains(&b'\n'),
    };
    (has_lf || complete).then_some(if has_bare_cr && !has_lf { b'\r' } else { b'\n' })
}

pub(super) struct Split<'a, D> {
    decoder: D,
    framing: Framing,
    chunker: Chunker<'a>,
    above: LinesAbove,
    is_verbatim: bool,
}

/// Fills the empty chunks that the subtask hands back.
pub(super) struct Feed<'a, D> {
    pub(super) mailbox: &'a Mailbox<Chunk, Delivery<D>>,
    pub(super) spare: Option<Chunk>,
    pub(super) pending: Arc<PendingBytes>,
}

impl<D> Feed<'_, D> {
    pub(super) fn deliver(
        &mut self,
        name: &str,
        split: Split<'_, D>,
        (index, is_last): (usize, bool),
    ) -> Result<()> {
        let Split { decoder, framing: Framing { terminator, .. }, mut chunker, above, is_verbatim } =
            split;
        let input = Arc::new(Input { name: name.into(), terminator, above: Mutex::new(above) });
        self.mailbox.send(Delivery::Split { decoder, input, index, is_last, is_verbatim });
        while let Some(mut chunk) = self.spare.take().or_else(|| self.mailbox.receive()) {
            if !chunker.fill(&mut chunk)? {
                self.spare = Some(chunk);
                break;
            }
            self.pending.read(chunk.bytes().len() as u64, is_verbatim);
            self.mailbox.send(Delivery::Chunk(chunk, Instant::now()));
        }
        Ok(())
    }
}
