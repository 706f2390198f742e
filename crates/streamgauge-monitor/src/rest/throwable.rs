//! An error as Flink's clients read it: one of their `SerializedThrowable`s, in Java's serialization.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// What stands in for the class of an exception.
pub(super) const CLASS: &str = "streamgauge.Error";
/// Java's short strings take up to 65,535 bytes, and a character up to 6.
const MOST_CHARS: usize = 10_000;

/// Each class up the hierarchy, with its `serialVersionUID` and the text fields that are given.
const CLASSES: [(&str, i64, &[&str]); 3] = [
    (
        "org.apache.flink.util.SerializedThrowable",
        7284183123441947635,
        &["fullStringifiedStackTrace", "originalErrorClassName"],
    ),
    ("java.lang.Exception", -3387516993124229948, &[]),
    ("java.lang.Throwable", -3042686055658047285, &["detailMessage"]),
];

const STREAM_HEADER: [u8; 4] = [0xAC, 0xED, 0, 5];
const NULL: u8 = 0x70;
const CLASS_DESCRIPTION: u8 = 0x72;
const OBJECT: u8 = 0x73;
const STRING: u8 = 0x74;
const END_OF_BLOCK: u8 = 0x78;
const SERIALIZABLE: u8 = 2;

fn write_text(out: &mut Vec<u8>, tag: u8, text: &str) {
    let bytes = cesu8::to_java_cesu8(text);
    out.push(tag);
    out.extend((bytes.len() as u16).to_be_bytes());
    out.extend_from_slice(&bytes);
}

pub(super) fn cause(message: &str) -> Value {
    let message = String::from_iter(message.chars().take(MOST_CHARS));
    let mut out = [&STREAM_HEADER[..], &[OBJECT]].concat();
    for (class, version, fields) in CLASSES {
        write_text(&mut out, CLASS_DESCRIPTION, class);
        out.extend(version.to_be_bytes().into_iter().chain([SERIALIZABLE, 0, fields.len() as u8]));
        for field in fields {
            write_text(&mut out, b'L', field);
            write_text(&mut out, STRING, "Ljava/lang/String;");
        }
        out.push(END_OF_BLOCK);
    }
    out.push(NULL);
    // The values go from the top of the hierarchy down.
    [&message, &message, CLASS].iter().for_each(|value| write_text(&mut out, STRING, value));
    json!({"class": CLASS, "stack-trace": message, "serialized-throwable": BASE64_STANDARD.encode(out)})
}
