use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use bytes::Bytes;
use config::{List, Server};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{Digest, Hasher};
use crate::request::{Body, Dialect, Peer, Reading, Request};

const JSON: (&str, &str) = ("content-type", "application/json");
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

fn request(line: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Request {
    let (method, target) = line.split_once(' ').unwrap();
    let head = http::Request::builder().method(method).uri(target).header("host", "shop.example");
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    let sent = head.body(Body::from(Bytes::copy_from_slice(body.as_ref()))).unwrap();
    let peer = Peer::new((Ipv4Addr::LOCALHOST, 0), false);
    let mut request = Request::new(sent, &peer, &Server::default());
    request.admit().unwrap();
    request
}

fn of_line(line: &str) -> Digest {
    request(line, &[], "").fingerprint(Reading::Identity).unwrap()
}

fn of_body(media_type: (&str, &str), body: impl AsRef<[u8]>) -> Digest {
    request("POST /orders", &[media_type], body).fingerprint(Reading::Identity).unwrap()
}

/// Each group's members are one request, and no two groups are.
fn assert_groups(groups: &[&[&str]], fingerprint: impl Fn(&str) -> Digest) {
    let all = || groups.iter().enumerate().flat_map(|(n, group)| group.iter().map(move |m| (n, m)));
    for ((ours, a), (theirs, b)) in all().flat_map(|a| all().map(move |b| (a, b))) {
        assert_eq!(fingerprint(a) == fingerprint(b), ours == theirs, "{a} and {b}");
    }
}

/// Drawn from so few pieces that equal and nearly equal values are common.
fn random_json(rng: &mut StdRng, depth: u8) -> Value {
    let (words, length) = (["a", "b", "1", "", "é\"", "a\",\"b"], rng.random_range(0..4));
    match rng.random_range(0..if depth == 0 { 2 } else { 5 }) {
        0 => json!(words.choose(rng)),
        1 => [json!(null), json!(true), json!(1), json!(11), json!(-1.5)]
            .choose(rng)
            .unwrap()
            .clone(),
        2 => (0..length).map(|_| random_json(rng, depth - 1)).collect(),
        _ => (0..length)
            .map(|_| (*words.choose(rng).unwrap(), random_json(rng, depth - 1)))
            .collect(),
    }
}

/// The value with its members shuffled, and spaces and escapes at random.
fn respell(value: &Value, rng: &mut StdRng) -> String {
    let text = match value {
        Value::String(text) if rng.random() => {
            let escapes: String =
                text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
            format!("\"{escapes}\"")
        }
        Value::Array(items) => {
            format!(
                "[{}]",
                items.iter().map(|item| respell(item, rng)).collect::<Vec<_>>().join(",")
            )
        }
        Value::Object(members) => {
            let member =
                |(name, value)| format!("{}:{}", respell(&json!(name), rng), respell(value, rng));
            let mut members: Vec<String> = members.iter().map(member).collect();
            members.shuffle(rng);
            format!("{{{}}}", members.join(","))
        }
        scalar => scalar.to_string(),
    };
    let mut space = || *["", " ", "\r\n\t"].choose(rng).unwrap();
    format!("{}{text}{}", space(), space())
}

/// If this fails, every key that is stored anywhere would answer its retry with 422.
#[test]
fn the_digest_is_the_one_that_stores_already_hold() {
    let body = r#"{ "total": 19.90, "items": [{ "sku": "\u00e9", "qty": 2 }] }"#;
    let digest =
        request("POST /orders/?b=x+y&a=1", &[JSON], body).fingerprint(Reading::Identity).unwrap();
    assert_eq!(
        hex::encode(digest),
        "c33e2f828996f9cdfa72785bc5ad70aeadba2141f84e2ae59806a6acc0d70ae8"
    );
}

#[test]
fn parts_stay_distinct() {
    let digest = |parts: &str| parts.split('|').fold(&mut Hasher::default(), Hasher::part).finish();
    assert_groups(&[&["a:|b"], &["a|:b"], &["a:b"], &["a:b|"], &["|a:b"]], digest);
}

#[test]
fn method_path_and_query_count_but_their_spelling_does_not() {
    let groups: &[&[&str]] = &[
        &["POST /orders", "POST /orders/", "POST //%6frders;jsessionid=1", "POST /orders?"],
        &["PUT /orders"],
        &["POST /orders/7"],
        &["POST /orders%2F7"],
        &["POST /orders?a=1&b=x+y", "POST /orders?b=x%20y&%61=1&"],
        &["POST /orders?a=1%26b=x+y"],
        &["POST /orders?a=1&a=2"],
        &["POST /orders?a=2&a=1"],
    ];
    assert_groups(groups, of_line);
}

#[test]
fn a_method_override_counts_and_other_headers_do_not() {
    let with =
        |header| request("POST /orders", &[header], "").fingerprint(Reading::Identity).unwrap();
    assert_eq!(with(("user-agent", "retry/2")), of_line("POST /orders"));
    assert_ne!(with(("x-http-method-override", "DELETE")), of_line("POST /orders"));
}

#[test]
fn json_compares_by_value_with_exact_numbers() {
    let groups: &[&[&str]] = &[
        &[
            r#"{"a":1,"b":[1,2]}"#,
            r#" { "b": [1, 2], "\u0061": 1 }"#,
            "\u{feff}{\"a\":1,\"b\":[1,2]}",
        ],
        &[r#"{"a":1,"b":[2,1]}"#],
        &[r#"{"id":9007199254740992}"#],
        &[r#"{"id":9007199254740993}"#],
        &[r#"{"id":0.1}"#],
        &[r#"{"id":0.10000000000000001}"#],
        &[r#"{"id":1,"id":2}"#],
        &[r#"{"id":2,"id":1}"#],
        &[r#"{"id":2}"#],
        &[r#"{"id":null}"#],
        &["{}"],
    ];
    assert_groups(groups, |body| of_body(JSON, body));
}

#[test]
fn json_is_recognised_under_another_label() {
    assert_eq!(of_body(FORM, r#"{"b":2, "a":1}"#), of_body(JSON, r#"{"a":1,"b":2}"#));
}

#[test]
fn json_bodies_have_one_fingerprint_exactly_when_they_are_equal() {
    let mut seen: HashMap<Digest, Value> = HashMap::new();
    for seed in 0..2000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let value = random_json(rng, 3);
        let (digest, text) = (of_body(JSON, value.to_string()), respell(&value, rng));
        assert_eq!(of_body(JSON, &text), digest, "seed {seed}: {text}");
        assert_eq!(seen.entry(digest).or_insert_with(|| value.clone()), &value, "seed {seed}");
    }
}

#[test]
fn forms_compare_by_field_in_any_character_set() {
    let groups: &[&[&str]] = &[
        &["to=%B6%A9&amount=5", "amount=5&to=%b6%a9"],
        &["to=%B5%A5&amount=5"],
        &["to=ab&amount=5"],
        &["toa=b&amount=5"],
    ];
    assert_groups(groups, |body| of_body(FORM, body));
}

#[test]
fn a_multipart_form_is_the_same_under_a_new_boundary() {
    let upload = |boundary: &str, file: &str, content: &str| {
        let part = format!("Content-Disposition: form-data; name=\"scan\"; filename=\"{file}\"");
        let body = format!("--{boundary}\r\n{part}\r\n\r\n{content}\r\n--{boundary}--\r\n");
        of_body(("content-type", &format!("multipart/form-data; boundary={boundary}")), body)
    };
    assert_eq!(upload("one", "a.pdf", "x"), upload("two", "a.pdf", "x"));
    assert_ne!(upload("one", "a.pdf", "x"), upload("one", "b.pdf", "x"));
    assert_ne!(upload("one", "a.pdf", "x"), upload("one", "a.pdf", "y"));
}

#[test]
fn other_bodies_compare_byte_for_byte() {
    let xml = |body: &str| of_body(("content-type", "text/xml"), body);
    assert_groups(&[&["<a/>"], &["<a />"], &["{broken"], &["{ broken"], &[""]], xml);
    assert_ne!(of_body(JSON, b"{\"to\":\"\xb6\xa9\"}"), of_body(JSON, b"{\"to\":\"\xb5\xa5\"}"));
}

#[test]
fn a_retry_may_spell_whole_numbers_and_xml_in_other_ways() {
    let groups: &[&[&str]] = &[
        &["[19]", "[19.0]", "[1.9e1]", "[190E-1]", "[0.19e+2]"],
        &["[1900]", "[1900.00]", "[19e2]"],
        &["[-19]", "[-19.0]"],
        &["[0]", "[0.0]", "[-0.0]", "[0e9]"],
        &["[19.5]"],
        &["[1e999999999]"],
        &["[9007199254740993]", "[9007199254740993.0]"],
        &["[9007199254740992]"],
        &[r#"["\ud83d"]"#, r#"["\uD83D"]"#],
        &[r#"["\ud83e"]"#],
        &[r#"["\ud83d\ude00"]"#, r#"["😀"]"#],
        &[r#"["\\ud83d"]"#],
        &[
            r#"<a xmlns="urn:x" p="1" q="2"><b>x &amp; y</b><c/></a>"#,
            "<?xml version='1.0'?>\r\n<n:a q='2' p='&#49;' xmlns:n='urn:x'>\r\n\
             <n:b> x <![CDATA[&]]><!-- or --> y </n:b> <c xmlns='urn:x'></c></n:a>",
        ],
        &[r#"<a xmlns="urn:y" p="1" q="2"><b>x &amp; y</b><c/></a>"#],
        &[r#"<a xmlns="urn:x" p="1" q="2"><c/><b>x &amp; y</b></a>"#],
        &[r#"<a xmlns="urn:x" p="2" q="1"><b>x &amp; y</b><c/></a>"#],
        &[
            r#"<a xmlns:i="urn:i" xmlns:s="urn:s" i:type="s:int"/>"#,
            r#"<a xmlns:j="urn:i" xmlns:t="urn:s" j:type="t:int"/>"#,
        ],
        &["<a><b/></a>"],
        &["<a>&lt;0:b>&lt;/></a>"],
    ];
    let compared =
        |body: &str| request("POST /", &[], body).fingerprint(Reading::Compared).unwrap();
    assert_groups(groups, compared);
}

#[test]
fn a_routes_own_fingerprint_replaces_query_and_body() {
    let fingerprint = |text: &str| {
        let (target, body) = text.split_once(' ').unwrap();
        let mut request = request(&format!("POST {target}"), &[JSON], body);
        let values = List(["{json.a}", "{json.b}"].map(|t| t.parse().unwrap()).into());
        let keys = config::Idempotency { fingerprint: Some(values), ..Default::default() };
        let route = config::Route { idempotency: Some(keys), ..Default::default() };
        request.read_as(Dialect::of(&route, None).map(Arc::new).as_ref());
        request.fingerprint(Reading::Identity).unwrap()
    };
    let groups: &[&[&str]] = &[
        &[r#"/pay {"a":"x","b":7,"time":1}"#, r#"/pay?nonce=2 {"a":"x","b":"7","time":2}"#],
        &[r#"/refund {"a":"x","b":7}"#],
        &[r#"/pay {"a":"x7"}"#],
        &[r#"/pay {"b":"x7"}"#],
    ];
    assert_groups(groups, fingerprint);
}
