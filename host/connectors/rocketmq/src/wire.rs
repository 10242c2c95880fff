//! A frame: its length, a header in JSON or in binary, and a body.

use std::{collections::BTreeMap, io, str::FromStr};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tokio_util::codec::{Decoder, Encoder};

/// That of RocketMQ 5.3.3.
const VERSION: i32 = 479;
const REPLY: i32 = 1;
const ONE_WAY: i32 = 2;
const OTHER_LANGUAGE: u8 = 7;

/// The codes of requests.
pub mod ask {
    pub const CREATE_TOPIC: i32 = 17;
    pub const TOPIC_SETTINGS: i32 = 21;
    pub const PUT_KV: i32 = 100;
    pub const GET_KV: i32 = 101;
    pub const DELETE_KV: i32 = 102;
    pub const REGISTER_BROKER: i32 = 103;
    pub const UNREGISTER_BROKER: i32 = 104;
    pub const ROUTE: i32 = 105;
    pub const CLUSTERS: i32 = 106;
    pub const STOP_WRITES: i32 = 205;
    pub const TOPICS: i32 = 206;
    pub const DELETE_TOPIC: i32 = 216;
    pub const REGISTER_TOPIC: i32 = 217;
    pub const LIST_KV: i32 = 219;
    pub const TOPICS_OF_CLUSTER: i32 = 224;
    pub const SYSTEM_TOPICS: i32 = 304;
    pub const UNIT_TOPICS: i32 = 311;
    pub const UNIT_SUBSCRIBER_TOPICS: i32 = 312;
    pub const SUBSCRIBER_ONLY_TOPICS: i32 = 313;
    pub const CHANGE_SETTINGS: i32 = 318;
    pub const SETTINGS: i32 = 319;
    pub const DATA_VERSION: i32 = 322;
    pub const ALLOW_WRITES: i32 = 327;
    pub const MEMBERS: i32 = 901;
    pub const HEARTBEAT: i32 = 904;
}

/// The codes of replies.
pub mod answer {
    pub const SUCCESS: i32 = 0;
    pub const FAILURE: i32 = 1;
    pub const BUSY: i32 = 2;
    pub const UNSUPPORTED: i32 = 3;
    pub const NO_PERMISSION: i32 = 16;
    pub const NO_TOPIC: i32 = 17;
    pub const NOT_FOUND: i32 = 22;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    pub code: i32,
    pub version: i32,
    /// A reply has that of its request.
    pub opaque: i32,
    pub flag: i32,
    pub remark: String,
    pub fields: BTreeMap<String, String>,
    pub body: Bytes,
    pub is_binary: bool,
}

impl Command {
    pub fn new(code: i32) -> Self {
        Self { code, version: VERSION, ..Self::default() }
    }

    #[must_use]
    pub fn with(mut self, field: &str, value: impl ToString) -> Self {
        self.fields.insert(field.to_owned(), value.to_string());
        self
    }

    #[must_use]
    pub fn carrying(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn is_reply(&self) -> bool {
        self.flag & REPLY != 0
    }

    /// `None` if the request wants no reply. Every client reads a header in JSON, whichever it writes.
    pub(crate) fn in_reply_to(self, request: &Self) -> Option<Self> {
        let Self { opaque, flag, .. } = *request;
        (flag & ONE_WAY == 0).then_some(Self { opaque, flag: REPLY, ..self })
    }

    pub(crate) fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    pub(crate) fn is_set(&self, name: &str) -> bool {
        self.field(name).is_some_and(|it| it.eq_ignore_ascii_case("true"))
    }

    pub(crate) fn parsed<T: FromStr>(&self, name: &str) -> Option<T> {
        self.field(name)?.parse().ok()
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ReadHeader {
    code: i32,
    version: i32,
    opaque: i32,
    flag: i32,
    remark: Option<String>,
    /// The C++ client sends numbers as such.
    ext_fields: Option<BTreeMap<String, Json>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WrittenHeader<'a> {
    code: i32,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    ext_fields: &'a BTreeMap<String, String>,
    flag: i32,
    language: &'a str,
    opaque: i32,
    #[serde(skip_serializing_if = "str::is_empty")]
    remark: &'a str,
    #[serde(rename = "serializeTypeCurrentRPC")]
    encoding: &'a str,
    version: i32,
}

pub struct Codec {
    pub max_frame: usize,
}

impl Decoder for Codec {
    type Item = Command;
    type Error = io::Error;

    /// It reserves nothing, so a length that is only claimed costs no memory.
    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Command>> {
        let Some(length) = buffer.first_chunk().map(|it| u32::from_be_bytes(*it) as usize) else {
            return Ok(None);
        };
        if length > self.max_frame {
            return Err(io::Error::other(format!(
                "a frame has {length} bytes, and at most {} are allowed",
                self.max_frame
            )));
        } else if buffer.len() < 4 + length {
            return Ok(None);
        }
        let frame = buffer.split_to(4 + length).freeze().slice(4..);
        read(frame)
            .map(Some)
            .ok_or_else(|| io::Error::other("a frame is not in RocketMQ's protocol"))
    }
}

fn read(mut frame: Bytes) -> Option<Command> {
    let (encoding, length) = (frame.try_get_u8().ok()?, frame.try_get_uint(3).ok()? as usize);
    let header = frame.get(..length)?;
    let command = match encoding {
        0 => read_json(header)?,
        1 => read_binary(header)?,
        _ => return None,
    };
    Some(command.carrying(frame.slice(length..)))
}

fn read_json(header: &[u8]) -> Option<Command> {
    let ReadHeader { code, version, opaque, flag, remark, ext_fields } =
        serde_json::from_slice(header).ok()?;
    let field = |(name, value)| match value {
        Json::String(text) => Some((name, text)),
        Json::Null => None,
        other => Some((name, other.to_string())),
    };
    let fields = ext_fields.into_iter().flatten().filter_map(field).collect();
    Some(Command {
        code,
        version,
        opaque,
        flag,
        remark: remark.unwrap_or_default(),
        fields,
        ..Command::default()
    })
}

fn read_binary(mut header: &[u8]) -> Option<Command> {
    let (code, _language) = (header.try_get_i16().ok()?.into(), header.try_get_u8().ok()?);
    let version = header.try_get_i16().ok()?.into();
    let opaque = header.try_get_i32().ok()?;
    let flag = header.try_get_i32().ok()?;
    let text = |rest: &mut &[u8], width| String::from_utf8(block(rest, width)?.to_vec()).ok();
    let remark = text(&mut header, 4)?;
    let mut rest = block(&mut header, 4)?;
    let mut fields = BTreeMap::new();
    while !rest.is_empty() {
        let (name, value) = (text(&mut rest, 2)?, text(&mut rest, 4)?);
        fields.extend((!value.is_empty()).then_some((name, value)));
    }
    Some(Command {
        code,
        version,
        opaque,
        flag,
        remark,
        fields,
        is_binary: true,
        body: Bytes::new(),
    })
}

/// A length of `width` bytes, and that many more.
pub(crate) fn block<'a>(rest: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = rest.try_get_uint(width).ok()?;
    rest.split_off(..length as usize)
}

impl Encoder<&Command> for Codec {
    type Error = io::Error;

    fn encode(&mut self, command: &Command, out: &mut BytesMut) -> io::Result<()> {
        let Command { code, version, opaque, flag, ref remark, ref fields, ref body, is_binary } =
            *command;
        let start = out.len();
        out.put_u64(0);
        if is_binary {
            let put = |out: &mut BytesMut, text: &str, width| {
                out.put_uint(text.len() as u64, width);
                out.put_slice(text.as_bytes());
            };
            out.put_i16(code as i16);
            out.put_u8(OTHER_LANGUAGE);
            out.put_i16(version as i16);
            out.put_i32(opaque);
            out.put_i32(flag);
            put(out, remark, 4);
            out.put_u32(
                fields.iter().map(|(name, value)| 6 + name.len() + value.len()).sum::<usize>()
                    as u32,
            );
            for (name, value) in fields {
                put(out, name, 2);
                put(out, value, 4);
            }
        } else {
            let header = WrittenHeader {
                code,
                ext_fields: fields,
                flag,
                language: "OTHER",
                opaque,
                remark,
                encoding: "JSON",
                version,
            };
            serde_json::to_writer(out.writer(), &header)?;
        }
        let header = out.len() - start - 8;
        if header >= 1 << 24 {
            return Err(io::Error::other("a header is over 16 MiB"));
        }
        out.put_slice(body);
        let mut lengths = &mut out[start..];
        lengths.put_u32((4 + header + body.len()) as u32);
        lengths.put_u32(u32::from(is_binary) << 24 | header as u32);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODEC: Codec = Codec { max_frame: 1 << 10 };

    fn encoded(command: &Command) -> BytesMut {
        let mut bytes = BytesMut::new();
        { CODEC }.encode(command, &mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_binary_header_has_its_parts_in_order() {
        let command =
            Command { opaque: 1, is_binary: true, ..Command::new(105).with("topic", "T") };
        let wanted = b"\0\0\0\x25\x01\0\0\x21\0\x69\x07\x01\xdf\0\0\0\x01\0\0\0\0\0\0\0\0\0\0\0\x0c\0\x05topic\0\0\0\x01T";
        assert_eq!(&encoded(&command)[..], wanted);
    }

    #[test]
    fn commands_come_back_however_they_are_cut() {
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let [a, b, c] =
                [(); 3].map(|()| String::from_iter((0..rng.usize(1..9)).map(|_| rng.char(..))));
            let (opaque, is_binary) = (rng.i32(..), rng.bool());
            let command = Command::new(rng.i16(..).into()).with(&a, &b).with(&c, &a).carrying(b);
            let command = Command { opaque, is_binary, remark: c, ..command };
            let (mut bytes, mut codec) = (encoded(&command), CODEC);

            let mut start = BytesMut::from(&bytes[..rng.usize(..bytes.len())]);
            assert_eq!(codec.decode(&mut start).unwrap(), None, "seed {seed}");
            assert_eq!(codec.decode(&mut bytes).unwrap(), Some(command), "seed {seed}");
        }
    }

    #[test]
    fn fuzz_frames() {
        let mut codec = Codec { max_frame: 1 << 20 };
        let command = Command::new(105).with("topic", "é").with("n", 1).carrying("body");
        let command = Command { remark: "why".into(), ..command };
        let seeds =
            [false, true].map(|is_binary| encoded(&Command { is_binary, ..command.clone() }));
        assert!(seeds.iter().all(|it| codec.decode(&mut it.clone()).unwrap().is_some()));
        weir_fuzz::fuzz(&seeds, &["null", "[", "{\"a\":", "1e999", "2147483648", "\\"], |input| {
            // As it is, and with lengths that are true again, or most damage would stop at them.
            let (mut as_frame, mut as_header) = (input.to_vec(), input.to_vec());
            if let Some(rest) = input.len().checked_sub(8) {
                (&mut as_frame[..]).put_u32(rest as u32 + 4);
                as_header[..4].copy_from_slice(&as_frame[..4]);
                (&mut as_header[5..]).put_uint(rest.saturating_sub(command.body.len()) as u64, 3);
            }
            let answers = [input, &as_frame, &as_header].map(|frame| {
                match codec.decode(&mut BytesMut::from(frame)) {
                    Ok(Some(command)) => {
                        assert_eq!(codec.decode(&mut encoded(&command)).unwrap(), Some(command));
                        "read".to_owned()
                    }
                    Ok(None) => "unfinished".to_owned(),
                    Err(error) => error.to_string(),
                }
            });
            answers.concat()
        });
    }
}
