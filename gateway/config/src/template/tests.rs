use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::condition::Expected;
use super::{Condition, Part, Phase, Placeholder, ResponseSource, Source, Template};

fn parse(text: &str) -> Template {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn condition(toml: &str) -> Result<Condition, toml::de::Error> {
    let mut file: toml::Table = format!("when = {toml}").parse().unwrap();
    file.remove("when").unwrap().try_into()
}

/// The text that should parse to `template`.
fn spell(template: &Template) -> String {
    let spell = |part: &Part| match part {
        Part::Text(text) => text.replace('{', "{{").replace('}', "}}"),
        Part::Value(placeholder) => placeholder.name.clone(),
    };
    template.parts.iter().map(spell).collect()
}

fn join(rng: &mut StdRng, pieces: &[&str], most: usize) -> String {
    (0..rng.random_range(1..=most)).map(|_| *pieces.choose(rng).unwrap()).collect()
}

fn placeholders() -> Vec<(&'static str, Source, Phase)> {
    let steps = |steps: &[&str]| steps.iter().map(ToString::to_string).collect();
    let answer = |name, source| (name, Source::Response(source), Phase::Response);
    vec![
        ("{client.ip}", Source::ClientIp, Phase::Head),
        ("{id}", Source::EntityId, Phase::Head),
        ("{path.id}", Source::Path("id".into()), Phase::Head),
        ("{query.order.no}", Source::Query("order.no".into()), Phase::Head),
        ("{header.If-Match}", Source::Header(http::header::IF_MATCH), Phase::Head),
        ("{cookie.JSESSIONID}", Source::Cookie("JSESSIONID".into()), Phase::Head),
        ("{caller}", Source::Caller, Phase::Authenticated),
        ("{jwt.org.id}", Source::Jwt("org.id".into()), Phase::Authenticated),
        ("{form.订单}", Source::Form("订单".into()), Phase::Body),
        ("{param.action}", Source::Param("action".into()), Phase::Body),
        ("{json.items.0.sku}", Source::Json(steps(&["items", "0", "sku"])), Phase::Body),
        ("{request.fingerprint}", Source::Fingerprint, Phase::Body),
        ("{var.tier}", Source::Var("tier".into()), Phase::AuthPlugins),
        answer("{response.status}", ResponseSource::Status),
        answer("{response.text}", ResponseSource::Text),
        answer("{response.header.etag}", ResponseSource::Header(http::header::ETAG)),
        answer("{response.json.data.id}", ResponseSource::Json(steps(&["data", "id"]))),
        answer("{response.location.query.no}", ResponseSource::LocationQuery("no".into())),
        answer("{response.location.path.-1}", ResponseSource::LocationPath(-1)),
    ]
}

#[test]
fn each_placeholder_names_its_source_and_when_it_is_known() {
    for (name, source, phase) in placeholders() {
        let template = parse(name);
        assert_eq!(source.phase(), phase, "{name}");
        assert_eq!(super::Vars::NONE.reads_response(&template), phase == Phase::Response, "{name}");
        assert_eq!(template.sole(), Some(&Placeholder { name: name.into(), source }));
    }
}

#[test]
fn spaces_inside_braces_do_not_make_another_placeholder() {
    assert_eq!(parse("a:{ path.id }"), parse("a:{path.id}"));
}

#[test]
fn doubled_braces_are_text_even_around_a_placeholder() {
    let caller = Part::Value(Placeholder { name: "{caller}".into(), source: Source::Caller });
    assert_eq!(parse("{{caller}}").parts, [Part::Text("{caller}".into())]);
    assert_eq!(
        parse("{{{caller}}}").parts,
        [Part::Text("{".into()), caller, Part::Text("}".into())]
    );
    assert_eq!(parse("{{{caller}}}").sole(), None);
    assert_eq!(parse("").parts, []);
}

#[test]
fn a_faulty_template_is_refused_with_advice() {
    for (text, advice) in [
        ("{caller", "no partner"),
        ("caller}", "no partner"),
        ("{}", "unknown value"),
        ("{json.a..b}", "unknown value"),
        (r#"{"id": 1}"#, "write `{{` for a literal brace"),
        ("{calller}", "did you mean `{caller}`?"),
        ("{jsno.order_no}", "did you mean `{json.order_no}`?"),
        ("{header.two words}", "is no header name"),
        ("{response.location.path.last}", "is not a segment's number"),
    ] {
        let error = text.parse::<Template>().unwrap_err();
        assert!(error.contains(advice), "{text}: {error}");
    }
}

#[test]
fn any_mix_of_text_and_placeholders_parses_to_its_parts() {
    let known = placeholders();
    for seed in 0..2000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut template = Template::default();
        for _ in 0..rng.random_range(0..6) {
            let follows_text = matches!(template.parts.last(), Some(Part::Text(_)));
            template.parts.push(if follows_text || rng.random() {
                let (name, source, _) = known.choose(rng).unwrap().clone();
                Part::Value(Placeholder { name: name.into(), source })
            } else {
                Part::Text(join(rng, &["{", "}", "caller", ":", " ", ".", "é", "/"], 5))
            });
        }
        assert_eq!(parse(&spell(&template)), template, "seed {seed}");
    }
}

#[test]
fn any_text_is_refused_or_parses_without_loss() {
    let pieces = ["{", "}", "{{", "}}", "{json.", "{caller}", "response", ".", "a", "0", "é", "-"];
    let mut parsed = 0;
    for seed in 0..3000 {
        let text = join(&mut StdRng::seed_from_u64(seed), &pieces, 6);
        if let Ok(template) = text.parse::<Template>() {
            assert_eq!(spell(&template), text, "seed {seed}");
            parsed += 1;
        }
    }
    assert!((300..2700).contains(&parsed), "{parsed} parsed: the texts must be of both kinds");
}

#[test]
fn a_condition_takes_values_lists_and_prefixes() {
    let exactly = |text: &str| Expected::Exactly(text.into());
    let parsed = condition(r#"{ "{json.code}" = ["ok", 0, true, { prefix = "2" }] }"#).unwrap();
    let expected = vec![exactly("ok"), exactly("0"), exactly("true"), Expected::Prefix("2".into())];
    assert_eq!(parsed.any_of, [[(parse("{json.code}"), expected)]]);
    let same = |toml| condition(toml).unwrap();
    assert_eq!(same(r#"{ "{json.n}" = 7 }"#), same(r#"[{ "{json.n}" = ["7"] }]"#));
}

#[test]
fn a_table_is_all_of_its_tests_and_a_list_any_of_its_tables() {
    let parsed = condition(r#"[{ "{query.a}" = "1", "{query.b}" = "2" }, { "{query.c}" = "3" }]"#);
    assert_eq!(parsed.unwrap().any_of.iter().map(Vec::len).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn a_faulty_condition_is_refused_with_advice() {
    for (toml, advice) in [
        ("{}", "at least one test"),
        ("[{}]", "at least one test"),
        (r#""200""#, "a condition such as"),
        (r#"{ "response.status" = "200" }"#, r#"write it as "{response.status}""#),
        (r#"{ "{respones.status}" = "200" }"#, "did you mean `{response.status}`?"),
        (r#"{ "{json.n}" = 1.5 }"#, "must equal"),
        (r#"{ "{json.n}" = [] }"#, "must equal"),
        (r#"{ "{json.n}" = [["1"]] }"#, "must equal"),
        (r#"{ "{json.n}" = { suffix = "1" } }"#, "must equal"),
    ] {
        let error = condition(toml).unwrap_err().to_string();
        assert!(error.contains(advice), "{toml}: {error}");
    }
}

#[test]
fn more_tests_and_then_exact_ones_make_a_condition_stricter() {
    let rising = [
        r#"[{ "{query.a}" = { prefix = "x" } }, { "{query.a}" = "x", "{query.b}" = "y" }]"#,
        r#"{ "{query.a}" = "x" }"#,
        r#"{ "{query.a}" = { prefix = "x" }, "{query.b}" = { prefix = "y" } }"#,
        r#"{ "{query.a}" = "x", "{query.b}" = "y" }"#,
    ];
    assert!(rising.map(|toml| condition(toml).unwrap().strictness()).is_sorted_by(|a, b| a < b));
}

#[test]
fn conditions_tie_when_the_same_tests_admit_one_request() {
    let ours = condition(r#"{ "{query.a}" = ["x", "y"] }"#).unwrap();
    for (toml, ties) in [
        (r#"{ "{query.a}" = ["y", "z"] }"#, true),
        (r#"[{ "{query.b}" = "x" }, { "{ query.a }" = "x" }]"#, true),
        (r#"{ "{query.a}" = "z" }"#, false),
        (r#"{ "{query.b}" = "x" }"#, false),
        (r#"{ "{query.a}" = "x", "{query.b}" = "x" }"#, false),
    ] {
        let theirs = condition(toml).unwrap();
        assert_eq!((ours.ties_with(&theirs), theirs.ties_with(&ours)), (ties, ties), "{toml}");
    }
}
