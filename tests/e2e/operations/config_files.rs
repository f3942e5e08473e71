//! Files as editors really save them load like clean ones, or get a message that names the cause.

use ordergate_tests::{Output, Setup};

const CLEAN: &str = r#"# Café orders
[upstreams.orders]
servers = ["http://127.0.0.1:3000"]

[routes.create]
path = "/orders"
upstream = "orders"
idempotency = { key = "{json.no}", per_caller = false }
"#;

async fn run_on(file: impl AsRef<[u8]>, args: &[&str]) -> Output {
    Setup::new("").file("ordergate.toml", file).cli(args).await
}

fn as_saved(text: &str) -> [String; 6] {
    [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        text.replace('\n', " \t\n"),
        text.trim_end().into(),
        format!("{text}\n\n"),
    ]
}

async fn expect_refusal(file: impl AsRef<[u8]>, words: &str) {
    let output = run_on(file, &["check"]).await;
    assert!(output.code == Some(1) && output.stderr.contains(words), "{words}: {output:?}");
}

#[tokio::test]
async fn a_bom_crlf_or_stray_white_space_changes_nothing() {
    let explain = ["explain", "POST", "/orders"];
    let clean = run_on(CLEAN, &explain).await.ok().stdout;
    for file in as_saved(CLEAN) {
        assert_eq!(run_on(&file, &explain).await.ok().stdout, clean, "{file:?}");
    }
}

#[tokio::test]
async fn errors_point_at_the_same_line_and_column_however_the_file_was_saved() {
    for file in as_saved(&CLEAN.replace("upstream =", "upstrem =")) {
        expect_refusal(file, "ordergate.toml:7:1: ").await;
    }
}

#[tokio::test]
async fn a_file_in_another_encoding_is_told_to_be_utf_8() {
    let marked = format!("\u{feff}{CLEAN}");
    let encodings: [Vec<u8>; 3] = [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        CLEAN.chars().map(|latin_1| u8::try_from(latin_1).unwrap()).collect(),
    ];
    for file in encodings {
        expect_refusal(file, "UTF-8").await;
    }
}

#[tokio::test]
async fn characters_pasted_from_a_document_are_pointed_at() {
    for pasted in ["path = “/orders”", "path\u{a0}= \"/orders\"", "path ＝ \"/orders\""] {
        expect_refusal(CLEAN.replace("path = \"/orders\"", pasted), "ordergate.toml:6:").await;
    }
}

#[tokio::test]
async fn an_empty_or_missing_file_is_named() {
    expect_refusal("", "at least one [routes.NAME]").await;
    let missing = run_on(CLEAN, &["check", "-c", "absent.toml"]).await;
    assert!(missing.code == Some(1) && missing.stderr.contains("absent.toml"), "{missing:?}");
}
