use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use streamgauge::connectors::{Csv, Decoder, FileSink, FileSource, Format, JsonLines, Lines};
use streamgauge::prelude::*;

use crate::{env, numbers, sorted};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Note {
    id: u32,
    text: String,
}

fn note(id: u32, text: &str) -> Note {
    Note { id, text: text.into() }
}

type Out<F> = <<F as Format>::Decoder as Decoder>::Out;

fn read_path<F: Format>(path: &Path, format: F, parallelism: usize) -> Result<Vec<Out<F>>, String> {
    let env = env(parallelism);
    let records = env.add_source(FileSource::new(path, format)).collect();
    env.execute("read").map(|_| records.take()).map_err(|error| error.to_string())
}

fn read<F: Format>(
    bytes: impl AsRef<[u8]>,
    format: F,
    parallelism: usize,
) -> Result<Vec<Out<F>>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    read_path(file.path(), format, parallelism)
}

#[test]
fn lines_are_the_same_however_they_were_saved_and_split() {
    let lines = ["first", "", "北京", "a \"quote", "last"];
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let saved: [Vec<u8>; 5] = [
        lines.join("\n").into(),
        (lines.join("\n") + "\n").into(),
        format!("\u{feff}{}\r\n", lines.join("\r\n")).into(),
        lines.join("\r").into(),
        utf16(format!("\u{feff}{}\r\n", lines.join("\r\n"))),
    ];
    for bytes in saved {
        for parallelism in [1, 2, 3, 7, 40] {
            assert_eq!(
                read(&bytes, Lines, parallelism).unwrap(),
                lines,
                "{bytes:?} by {parallelism}"
            );
        }
    }
    assert!(read("", Lines, 2).unwrap().is_empty());
}

#[test]
fn csv_with_quoted_line_breaks_splits_anywhere() {
    let mut rng = fastrand::Rng::with_seed(5);
    for rows in [1, 5, 30, 200, 40_000] {
        let pieces = ["a", "\n", "\r\n", "\"", ",", "7,x\n", "é"];
        let mut text = || (0..rng.usize(..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let notes: Vec<Note> = (0..rows).map(|id| Note { id, text: text() }).collect();
        let mut writer = csv::Writer::from_writer(Vec::new());
        notes.iter().for_each(|note| writer.serialize(note).unwrap());
        let bytes = writer.into_inner().unwrap();
        for parallelism in [1, 2, 5, 16] {
            assert!(
                read(&bytes, Csv::<Note>::default(), parallelism).unwrap() == notes,
                "{rows} by {parallelism}"
            );
        }
    }
}

#[test]
fn csv_as_spreadsheets_and_people_write_it() {
    for text in [
        "text,id\na b,1\nc,2",
        "\u{feff}sep=;\r\nid;text\r\n1;a b\r\n;\r\n2;c\r\n",
        "Notes, as exported\n\nid\ttext\n1\t\"a b\"\n\n2\tc\n",
        "ID,Text,\"Amount\n(USD)\"\n1,a b,\n2,c,\n",
        "id,text,more\r1,a b,\"x\ny\"\r2,c,\r",
        "id, text\n1, a b\n2, c\n",
        "id,text,\n1,a b,\nid,text,\n2,c\n",
    ] {
        assert_eq!(
            read(text, Csv::<Note>::default(), 2).unwrap(),
            [note(1, "a b"), note(2, "c")],
            "{text:?}"
        );
    }
}

#[test]
fn gzip_is_unpacked_with_all_its_members_and_one_that_is_cut_short_is_an_error() {
    let packed = |text: &[u8]| {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        std::io::Write::write_all(&mut packer, text).unwrap();
        packer.finish().unwrap()
    };
    let rows = String::from_iter((0..20_000).map(|id| format!("{id},a\r\n")));
    let whole = [packed("\u{feff}id,text\r\n".as_bytes()), packed(rows.as_bytes())].concat();
    let notes = read(&whole, Csv::<Note>::default(), 3).unwrap();
    assert!(notes.into_iter().eq((0..20_000).map(|id| note(id, "a"))));
    assert!(read(&whole[..whole.len() - 20], Lines, 3).is_err());
    assert!(read(packed(&whole), Lines, 1).unwrap_err().contains("compressed twice"));
}

#[test]
fn a_bad_record_is_named_by_its_line_at_any_parallelism() {
    let csv = format!("id,text\n{}x,y\n", "1,\"two\nlines\"\n".repeat(500));
    let json = format!("{}{{\"id\":1}}\n", "{\"id\":1,\"text\":\"\"}\n\n".repeat(500));
    for parallelism in [1, 4] {
        let error = read(&csv, Csv::<Note>::default(), parallelism).unwrap_err();
        assert!(error.contains("line 1002: id is \"x\", which is not a whole"), "{error}");
        let error = read(&json, JsonLines::<Note>::default(), parallelism).unwrap_err();
        assert!(error.ends_with("line 1001: missing field `text`"), "{error}");
    }
    let error = |bytes: &[u8]| read(bytes, Lines, 1).unwrap_err();
    assert!(error(b"fine\ncaf\xe9\n").ends_with("line 2: the line is not UTF-8 text"));
    assert!(error(&vec![b'x'; 9 << 20]).ends_with("line 1: the line is longer than 8 MiB"));
    assert!(error(b"PK\x03\x04").contains("zip archive"));
    assert!(
        read_path(Path::new("no/such"), Lines, 2)
            .unwrap_err()
            .contains("cannot read no/such: No such file")
    );
}

#[test]
fn a_source_can_skip_bad_records() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "id,text\n1,\"open\n2,b\n3\n4,\"d\"\n").unwrap();
    let env = env(2);
    let notes =
        env.add_source(FileSource::<Csv<Note>>::csv(file.path())).on_error(OnError::Skip).collect();
    let result = env.execute("skip").unwrap();
    assert_eq!(notes.take(), [note(2, "b"), note(4, "d")]);
    assert_eq!(result.metrics().named("numRecordsInErrors").sum(), Some(2.0));
}

#[test]
fn what_the_sink_writes_the_source_reads_and_no_run_overwrites_another() {
    let folder = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        let env = env(3);
        numbers(&env, 50_000).add_sink(FileSink::json_lines(folder.path().join("out")));
        env.execute("write").unwrap();
    }
    std::fs::write(folder.path().join("_SUCCESS"), "not a number").unwrap();
    let read = read_path(folder.path(), JsonLines::<u64>::default(), 4).unwrap();
    assert!(sorted(read).into_iter().eq((0..100_000).map(|n| n / 2)));
}

#[test]
fn each_file_of_a_folder_has_its_own_watermark() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a", "b", "c"] {
        std::fs::write(
            folder.path().join(name),
            String::from_iter((0..100).map(|time| format!("{time}\n"))),
        )
        .unwrap();
    }
    for parallelism in [1, 2] {
        let env = env(parallelism);
        let counts = env
            .add_source(FileSource::json_lines(folder.path()))
            .assign_timestamps(|&time: &i64| time, Watermarks::monotonous())
            .key_by(|_| ())
            .window(Tumbling::event_time(Duration::from_millis(10)))
            .aggregate(IntCounter::default, |_| 1)
            .map(|window| window.value)
            .collect();
        env.execute("folder").unwrap();
        assert_eq!(counts.take(), [30; 10]);
    }
}

#[test]
fn numbers_in_quotes_and_nested_fields_give_the_clean_result() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Order {
        user: Note,
        price: f64,
        is_paid: bool,
        coupon: Option<u8>,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Flat {
        #[serde(rename = "user.id")]
        id: Option<u32>,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Visit {
        user: Option<Note>,
    }
    let visit = || Ok(vec![Visit { user: Some(note(7, "42")) }]);
    assert_eq!(read("User.ID,User.Text\n7,42", Csv::default(), 1), visit());
    let clean = || Ok(vec![Order { user: note(7, "42"), price: 9.5, is_paid: true, coupon: None }]);
    for json in [
        r#"{"user":{"id":"7","text":42},"price":" 9.5","is_paid":"true"}"#,
        r#"{"user.id":7.0,"user.text":"42","price":9.5,"is_paid":true,"coupon":null}"#,
    ] {
        assert_eq!(read(json, JsonLines::default(), 1), clean());
        assert_eq!(read(json, JsonLines::default(), 1), visit());
        assert_eq!(read(json, JsonLines::default(), 1), Ok(vec![Flat { id: Some(7) }]));
    }
    let header = "Orders\nuser.id;user.text;Price;Is Paid;Coupon\n";
    assert_eq!(read(format!("{header} 7;42;9,5;TRUE;"), Csv::default(), 1), clean());
    for (row, cause) in [
        ("7;42;1,234;TRUE;", "may set off thousands"),
        ("7.000;42;1;TRUE;", "may set off thousands"),
        ("7.5;42;1;TRUE;", "id is \"7.5\""),
    ] {
        let error = read(format!("{header}{row}"), Csv::<Order>::default(), 1).unwrap_err();
        assert!(error.contains("line 3") && error.contains(cause), "{error}");
    }
}
