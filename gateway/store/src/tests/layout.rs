//! The bytes of keys and records. Stores in use hold them, so they may never change.

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::{Encoded, Fate, Group, Key, Queue, Record, Space, StoreError, Stored, Time, Version};

const HEADER: usize = 33;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Sample {
    status: u16,
    body: String,
}

impl Stored for Sample {
    fn encode(&self) -> Bytes {
        crate::encode(1, self)
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        value.fields(1)
    }
}

fn random_bytes(rng: &mut StdRng) -> Vec<u8> {
    (0..rng.random_range(0..2 * HEADER)).map(|_| rng.random()).collect()
}

fn fates(time: Time) -> [Fate<Time>; 4] {
    [Fate::Keep, Fate::Expire(time), Fate::Due(Queue::Active, time), Fate::Due(Queue::Parked, time)]
}

#[test]
fn a_record_is_its_version_time_fate_and_value() {
    let spelled = [
        "00 0000000000000000",
        "01 0000000000000304",
        "02 0000000000000304",
        "03 0000000000000304",
    ];
    for (fate, spelled) in fates(Time(0x0304)).into_iter().zip(spelled) {
        let record = Record {
            version: Version([0xab; 16]),
            written: Time(0x0102),
            fate,
            value: "hi".into(),
        };
        let expected = format!("{} 0000000000000102 {spelled} 6869", "ab".repeat(16));
        assert_eq!(hex::encode(record.encode()), expected.replace(' ', ""));
    }
}

#[test]
fn a_key_is_its_space_its_name_and_a_digest() {
    let key = Group::new(Space::Entity, "order").key(&[0x2a; 32]);
    assert_eq!(key.to_string(), format!("043eeb7e96{}", "2a".repeat(16)));
    assert_eq!(key.partition(), 10);
    assert_eq!(key.to_string().parse::<Key>().unwrap(), key);
    assert!("04".parse::<Key>().is_err());
}

#[test]
fn a_value_is_its_format_and_its_fields() {
    let sample = Sample { status: 201, body: "ok".into() };
    assert_eq!(sample.encode(), b"\x01\xc9\x01\x02ok"[..]);
    assert_eq!(Sample::read(&sample.encode()).unwrap(), Some(sample));
}

#[test]
fn a_damaged_or_newer_value_is_an_error_and_never_an_absence() {
    assert!(Sample::read(b"\x01\xc9\x01\x02o").is_err());
    let newer = Sample::read(b"\x02\xc9\x01\x02ok").unwrap_err();
    assert!(newer.to_string().contains("from a newer ordergate"), "{newer}");
}

#[test]
fn any_record_survives_encoding_and_none_a_cut_header() {
    for seed in 0..2000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let record = Record {
            version: Version(rng.random()),
            written: Time(rng.random()),
            fate: fates(Time(rng.random()))[rng.random_range(0..4)],
            value: random_bytes(rng).into(),
        };
        let bytes = Bytes::from(record.encode());
        assert!(Record::decode(bytes.slice(..rng.random_range(0..HEADER))).is_err(), "seed {seed}");
        assert_eq!(Record::decode(bytes).unwrap(), record, "seed {seed}");
    }
}

#[test]
fn any_bytes_are_a_record_only_with_a_whole_header_and_a_known_fate() {
    for seed in 0..5000 {
        let bytes = random_bytes(&mut StdRng::seed_from_u64(seed));
        let is_sound = bytes.len() >= HEADER && bytes[24] <= 3;
        assert_eq!(Record::decode(bytes.into()).is_ok(), is_sound, "seed {seed}");
    }
}
