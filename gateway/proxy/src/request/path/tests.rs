use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{ENCODED_SLASH, RESERVED, canonical, decoded, strip_segments};
use crate::problem::Problem;

/// The plainest spelling of a canonical path.
fn encode(path: &str) -> String {
    let encode = |name| percent_encoding::utf8_percent_encode(&decoded(name), RESERVED).to_string();
    path.split('/').map(encode).collect::<Vec<_>>().join("/")
}

fn random_path(rng: &mut StdRng) -> String {
    let names = ["orders", "7", "a b", "订单", "100%", "a;b", ".well-known", "...", "x+y", "%2F"];
    (0..rng.random_range(1..5)).map(|_| format!("/{}", names.choose(rng).unwrap())).collect()
}

/// One of the many spellings that mean `path`.
fn respell(path: &str, rng: &mut StdRng) -> String {
    let mut raw = String::new();
    for name in path.split('/').skip(1) {
        raw += ["/", "/", "//", "/./", "/detour/../", "/a;v=1/b//../../"].choose(rng).unwrap();
        for byte in name.bytes() {
            raw += &match rng.random_range(0..4) {
                0 => format!("%{byte:02x}"),
                1.. if byte.is_ascii_alphanumeric() || b".-+".contains(&byte) => {
                    char::from(byte).into()
                }
                _ => format!("%{byte:02X}"),
            };
        }
        raw += ["", "", ";", ";jsessionid=A1", ";a=1;b=%20"].choose(rng).unwrap();
    }
    raw
}

#[test]
fn spellings_that_backends_agree_on_become_one_path() {
    for (raw, path) in [
        ("/", "/"),
        ("///", "/"),
        ("/;jsessionid=A1", "/"),
        ("/orders/..", "/"),
        ("/orders", "/orders"),
        ("/Orders", "/Orders"),
        ("/%6frder%73", "/orders"),
        ("///orders", "/orders"),
        ("/orders/.", "/orders"),
        ("/orders/7/..", "/orders"),
        ("/cart/../orders", "/orders"),
        ("/cart//.././orders", "/orders"),
        ("/orders;jsessionid=A1", "/orders"),
        ("/orders//", "/orders/"),
        ("/orders/;jsessionid=A1", "/orders/"),
        ("/orders/7/../", "/orders/"),
        ("/orders;a=1;b=2/7;/pay", "/orders/7/pay"),
        ("/orders%3Ba=1", "/orders;a=1"),
        ("/.well-known/..x/....", "/.well-known/..x/...."),
        ("/gift%20card+box", "/gift card+box"),
        ("/%E8%AE%A2%e5%8d%95", "/订单"),
        ("/%252e%252e/%252F", "/%2e%2e/%2F"),
    ] {
        assert_eq!(canonical(raw).unwrap(), path, "{raw}");
    }
}

#[test]
fn spellings_that_backends_disagree_on_are_refused() {
    let refused: [(&str, &[&str]); 8] = [
        ("start with a slash", &["", "*", "orders", "./orders", "%2Forders"]),
        ("above the root", &["/../orders", "/cart/../../orders", "//..", "/./.."]),
        ("disguised", &["/cart/..;/orders", "/cart/.%2E/orders", "/%2E/orders", "/orders/.;x"]),
        ("disguised", &["/cart/..%2forders", "/cart%2F..%2Forders", "/orders%2F."]),
        ("`;`", &["/;a/orders", "/cart/;/../orders", "/cart;%2f/orders"]),
        ("two hex digits", &["/orders%", "/orders%4", "/%zz", "/%+1", "/orders;a=%", "/%é"]),
        ("not UTF-8", &["/%B6%A9%B5%A5", "/%E8%AE", "/%C0%AE"]),
        (
            "control character or a backslash",
            &["/a%00", "/a%0d%0a", "/%1F", "/%7f", "/a\\b", "/%5c"],
        ),
    ];
    for (why, paths) in refused {
        for raw in paths {
            let result = canonical(raw);
            let says_why = matches!(&result, Err(Problem::BadRequest(text)) if text.contains(why));
            assert!(says_why, "{raw}: {result:?}");
        }
    }
}

#[test]
fn an_encoded_slash_stays_inside_its_segment() {
    let path = canonical("/files/a%2Fb%2fc/meta").unwrap();
    assert_eq!(path, format!("/files/a{ENCODED_SLASH}b{ENCODED_SLASH}c/meta"));
    assert_eq!(decoded(&path), "/files/a/b/c/meta");
    assert_eq!(canonical("/files/a%2Fb/..").unwrap(), "/files");
}

#[test]
fn every_spelling_of_a_path_leads_back_to_it() {
    for seed in 0..3000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let path = random_path(rng);
        let raw = respell(&path, rng);
        assert_eq!(canonical(&raw).ok(), Some(path), "seed {seed}: {raw}");
    }
}

#[test]
fn any_text_is_refused_or_leaves_nothing_to_interpret() {
    let pieces =
        ["/", "/", "/", ".", "..", ";", "a", "é", "%", "%2e", "%2F", "%25", "%3B", "%5C", "2e"];
    let mut accepted = 0;
    for seed in 0..10_000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let rest: String =
            (0..rng.random_range(0..9)).map(|_| *pieces.choose(rng).unwrap()).collect();
        let Ok(path) = canonical(&format!("/{rest}")) else { continue };
        accepted += 1;
        assert!(path.starts_with('/') && !path.contains("//") && !path.contains('\\'), "/{rest}");
        assert!(decoded(&path).split('/').all(|name| name != "." && name != ".."), "/{rest}");
        assert_eq!(canonical(&encode(&path)).ok(), Some(path), "/{rest}");
    }
    assert!((1000..9000).contains(&accepted), "{accepted} passed: the texts must be of both kinds");
}

#[test]
fn stripping_keeps_the_clients_spelling_where_it_can() {
    for (raw, count, left) in [
        ("/api/%6Frders;v=1//7", 1, "/%6Frders;v=1//7"),
        ("/api/v1/orders/", 2, "/orders/"),
        ("/api", 1, "/"),
        ("//api/gift%20card", 1, "/gift%20card"),
        ("/cart/../api/a%2Fb", 1, "/a%2Fb"),
    ] {
        assert_eq!(strip_segments(raw, &canonical(raw).unwrap(), count), left, "{raw}");
    }
}

#[test]
fn a_stripped_path_means_the_rest_of_the_canonical_one() {
    for seed in 0..3000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (prefix, rest) = (random_path(rng), random_path(rng));
        let path = format!("{prefix}{rest}");
        let left = strip_segments(&respell(&path, rng), &path, prefix.matches('/').count());
        assert_eq!(canonical(&left).ok(), Some(rest), "seed {seed}: {left}");
    }
}
