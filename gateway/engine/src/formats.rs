//! The bytes of every stored format. Stores in use hold them, so they may never change.

use bytes::Bytes;
use store::{Fate, Key, Queue, Record, Space, Stored, Time, When};

use crate::continuity::Settings;
use crate::guards::locks::LockRecord;
use crate::guards::machines::{Doubt, Entity, News};
use crate::guards::spent::Spent;
use crate::history::shadow::Tally;
use crate::history::{Kind, Sheet, cards};
use crate::jobs::JobRecord;
use crate::requests::{Inquiry, RequestRecord, Resolver, State};
use crate::settlement::{Debt, Debts};

/// Hex, in which `aa*21` is that byte 21 times.
fn bytes(spelled: &str) -> Vec<u8> {
    let word = |word: &str| {
        let (digits, times) = word.split_once('*').unwrap_or((word, "1"));
        hex::decode(digits).unwrap().repeat(times.parse().unwrap())
    };
    spelled.split_whitespace().flat_map(word).collect()
}

/// Reads the value, which must be written again as it was.
fn both_ways<T: Stored>(bytes: &[u8]) -> T {
    let value = T::read(bytes).unwrap().unwrap();
    assert_eq!(hex::encode(value.encode()), hex::encode(bytes));
    value
}

/// The values of one kind that the first release wrote.
fn of_format_1(space: Space) -> Vec<Bytes> {
    let path = ordergate_tests::root().join("tests/fixtures/format-1/redis.txt");
    let value = |line: &str| {
        let (name, record) = line.strip_prefix("SET ")?.split_once(' ')?;
        let key: Key = name.rsplit(':').next()?.parse().unwrap();
        key.is_in(space).then(|| Record::decode(bytes(record).into()).unwrap().value)
    };
    std::fs::read_to_string(path).unwrap().lines().filter_map(value).collect()
}

#[test]
fn jobs_and_locks_are_still_written_in_format_1() {
    let jobs = of_format_1(Space::Job);
    let mut states =
        Vec::from_iter(jobs.iter().map(|job| both_ways::<JobRecord>(job).state.name()));
    states.sort_unstable();
    assert_eq!(states, ["dead", "delivered", "held", "pending"]);
    assert_eq!(of_format_1(Space::Lock), [LockRecord.encode()]);
}

#[test]
fn entities_of_format_1_lose_nothing_in_format_2() {
    let entities = of_format_1(Space::Entity);
    assert_eq!(entities.len(), 2);
    for old in entities {
        let new = Entity::read(&old).unwrap().unwrap().encode();
        assert_eq!(new, [&[2], &old[1..], &[0, 0]].concat());
    }
}

#[test]
fn a_request_in_format_2() {
    const MEMO: &str = "01 047b69647d 0137  01 0137  01 aa*21 bb*16  01 ee*21 ff*16  05  00";
    let read = |state: &str| {
        let rest = "0172 01 0163 0169  dd*32 01 cc*32  016b 04504f5354 012f  00";
        both_ways::<RequestRecord>(&bytes(&format!("02 {state} {rest}")))
    };
    let RequestRecord { state, origin, fingerprint, owner, key, method, path, .. } = read("00");
    assert!(matches!(state, State::Issued));
    assert_eq!(
        (&*origin.route, origin.caller.as_deref(), &*origin.request_id),
        ("r", Some("c"), "i")
    );
    assert_eq!((fingerprint, owner), ([0xdd; 32], Some([0xcc; 32])));
    assert_eq!([key, method, path], ["k", "POST", "/"]);

    assert!(matches!(read(&format!("01 {MEMO}")).state, State::Running(_)));
    let State::Unknown(memo) = read(&format!("02 {MEMO}")).state else { panic!("not unknown") };
    assert_eq!(memo.values.0, [("{id}".into(), "7".into())]);
    assert_eq!((memo.entity, memo.serial), (Some("7".into()), 5));
    assert_eq!(memo.reserved[0].operation, [0xbb; 16]);
    assert_eq!(memo.reserved_earlier[0].counter, Key([0xee; 21]));

    let done = read("03 c901 04613a620a 01 026f6b  01 11*21").state;
    let State::Done(stored, unclear) = done else { panic!("not done") };
    let response = stored.response();
    assert_eq!((stored.status, unclear), (201, Some(Key([0x11; 21]))));
    assert!(response.headers()["a"] == "b" && response.body().whole().unwrap() == "ok");

    let unclear = read(&format!("04 f603 0177 {MEMO} 01 11*21")).state;
    assert!(matches!(unclear, State::Unclear(it) if it.status == 502 && it.reason == "w"));
}

#[test]
fn verifying_in_format_2() {
    const QUESTION: &str =
        "03474554 022f71 01 0161 0162 0163  0175  01 047b69647d 0137  01 0178  09";
    const ATTEMPTS: &str = "03  01 e807 01c801 05666f756e64 016e";
    let rest = "0172 00 0169  dd*32 00  016b 04504f5354 012f";
    let memo = format!("00 00 00  00 05  01 11*21 01 {QUESTION}");
    let unknown = both_ways::<RequestRecord>(&bytes(&format!("02 02 {memo} {rest} 00")));
    let verification = unknown.state.in_doubt().unwrap().verification.clone().unwrap();
    assert_eq!(verification.inquiry, Key([0x11; 21]));
    let call = verification.question.unwrap().call;
    assert!(call.method == "GET" && call.target == "/q" && call.body == "c");

    let resolved =
        both_ways::<RequestRecord>(&bytes(&format!("02 05 01c901 {rest} 01 01 {ATTEMPTS}")));
    assert!(matches!(resolved.state, State::Resolved(Some(201))));
    assert!(
        resolved.resolution.is_some_and(|it| it.by == Resolver::Verify && it.attempts.count == 3)
    );

    let succeeded = format!("02 06 c901 04613a620a 01 026f6b {memo} {rest} 00");
    assert!(matches!(both_ways::<RequestRecord>(&bytes(&succeeded)).state, State::Succeeded(..)));
    both_ways::<Spent>(&bytes("02 02 11*21 22*21"));

    let inquiry = both_ways::<Inquiry>(&bytes(&format!("02 22*21 {ATTEMPTS} 01 07")));
    let attempt = &inquiry.attempts.kept[0];
    assert!(inquiry.subject == Key([0x22; 21]) && inquiry.is_asking);
    assert_eq!((attempt.time, attempt.status, &*attempt.result), (Time(1000), Some(200), "found"));

    let job = format!("02 016a 07 0172 00 0169 00 00 00 01 00 016e  {QUESTION} 08 09 {ATTEMPTS}");
    let job = both_ways::<JobRecord>(&bytes(&job));
    assert!(job.state.name() == "verifying" && job.verification.is_some());
}

#[test]
fn an_entity_in_format_2() {
    let spelled = "02 016d 0137 01 0173 0131  01 00 016b  01 aa*21 bb*16  05  01 03706179 e807";
    let entity = both_ways::<Entity>(&bytes(spelled));
    assert_eq!((&*entity.machine, &*entity.id, &*entity.version), ("m", &b"7"[..], "1"));
    assert_eq!((entity.state.as_deref(), entity.reservations.len()), (Some("s"), 1));
    let Some(Doubt::About(holder)) = entity.doubt else { panic!("no holder") };
    assert_eq!((holder.name.as_deref(), holder.serial), (Some("k"), 5));
    assert!(entity.awaited.is_some_and(|it| it.action == "pay" && it.since == Time(1000)));
    both_ways::<News>(&bytes("02 0137 03706179 01  01 aa*21 bb*16  01 00  01 01016b 05 01"));
}

#[test]
fn accepted_settings_in_format_2() {
    const KEYS: &str = "ee*5 0173 01 0174 01 01 0176  01 016b 02 00 01 0178  01 00 01 00  01 0166";
    let route = format!("0172 0170 01 0168 01 016d  01 01 01 0177 01 0164  01 {KEYS}");
    let spelled = format!("02 01 {route}  01 016d  01 016a  01 0164  01 0170  01 0171");
    assert_eq!(both_ways::<Settings>(&bytes(&spelled)).jobs_not_in(&[]), ["j", "d"]);
}

#[test]
fn debts_in_format_2() {
    let spelled = "02 03  00 01 aa*21 bb*16  01 01 cc*16 dd*21 01 0176 03 01 e807  02 ee*5 0174";
    let Debts(debts) = both_ways(&bytes(spelled));
    let [Debt::GiveBack(given), Debt::Write(version, write), Debt::Guard(group, terms)] =
        &debts[..]
    else {
        panic!("other debts")
    };
    assert_eq!((given[0].counter, version.unwrap().0), (Key([0xaa; 21]), [0xcc; 16]));
    let (value, fate) = write.put.clone().unwrap();
    assert!(value == "v" && matches!(fate, Fate::Due(Queue::Parked, When::At(Time(1000)))));
    assert!(group.0 == [0xee; 5] && terms == "t");
}

#[test]
fn the_history_in_formats_2_and_3() {
    let sheet = bytes("03 01  e807 02 03  01 036b6579 0161");
    let single = Sheet::read(&bytes("02 e807 02 03  01 036b6579 0161")).unwrap().unwrap();
    assert_eq!(single.encode(), sheet);
    let event = &both_ways::<Sheet>(&sheet).0[0];
    assert!(event.kind == Kind::Refusal && event.count == 3 && event.fact("key") == Some("a"));
    let tally = both_ways::<Tally>(&bytes("02 0172 0163  01 0178 07  01 e807 0169 0164"));
    assert_eq!((&*tally.check, tally.reasons["x"].count), ("c", 7));
    assert_eq!(cards::sought(Space::Event, "1042").0, 2_950_249_592_378_723_684);
}
