//! The language, on values that need no body. The end-to-end tests have bodies.

use serde_json::json;

use crate::{Expression, Fault, Reach, Value, Vocabulary, whole_number};

const VOCABULARY: Vocabulary = Vocabulary {
    variables: &[("it", Reach::Whole), ("now", Reach::Whole), ("form", Reach::Fields)],
    hint: |_, _| String::new(),
};

fn judge_within(text: &str, steps: usize) -> Result<bool, Fault> {
    let it = json!({
        "id": 18_446_744_073_709_551_615_u64, "qty": "2", "none": null, "note": " A,b ",
        "items": [{ "price": 19.99 }, { "price": 19.99 }, { "price": "19.99" }],
    });
    let expression = Expression::compile(text, &VOCABULARY).unwrap();
    let inputs = |place: usize| {
        let input = &expression.inputs[place];
        Ok(match (input.variable, input.field.as_deref()) {
            ("it", _) => Some(Value::of_json(&it)),
            ("now", _) => Some(Value::time(1_893_492_000_000)),
            (_, Some("x-y")) => Some(Value::text("z")),
            _ => None,
        })
    };
    expression.holds(&inputs, steps)
}

fn judge(text: &str) -> Result<bool, Fault> {
    judge_within(text, 100_000)
}

#[test]
fn these_hold() {
    for text in [
        "sum(it.items.map(i, i.price)) == 59.97 && it.items.map(i, i.price).sum() != 59.971",
        "decimal(it.items[2].price) * 3 == 59.97 && 0.1 + 0.2 == 0.3 && sum([]) == 0",
        "it.id == 18446744073709551615u && it.id - 1 != it.id",
        "string(it.id) == '18446744073709551615' && string(19.0) == '19'",
        "7 / 2 == 3 && decimal(7) / 2 == 3.5 && -7 % 2 == -1 && int('2.9') == 2 && 1 == 1.0",
        "decimal('1e2') == 100 && decimal(' 2 ') == int(it.qty) && -decimal(it.qty) < 0",
        "has(it.id) && !has(it.none) && !has(it.other) && 'none' in it && it.none == null",
        "form['x-y'] == 'z' && 'x-y' in form && !has(form.other) && it.qty != null",
        "'é' != '' && 1.123456789012345678 == decimal('1.123456789012345678')",
        "9999999999999999.99 < 10000000000000000 && -1.5 + .5 == -1 && 2.5e2 == 250 && 1e-2 == 0.01",
        "now.getHours('+02:00') == 12",
        "it.other > 1 || true",
        "!(it.other > 1 && false) && [0, 1].exists(n, 1 / n == 1)",
        "[1, 2, 3].filter(n, n > 1) == [2, 3] && [1, 2].map(n, n > 1, n * 2) == [4]",
        "[1, 2].all(a, [1, 2].exists_one(b, a == b)) && [[1]].all(form, form[0] == 1)",
        "{'a': 1, 'b': [2]} == {'b': [2], 'a': 1} && {'a': 1} != {'b': 1} && {1: 2}[1] == 2",
        "size('né') == 2 && it.items.size() == 3 && [1] + [2] == [1, 2] && 'a' + 'b' > 'a'",
        "it.note.trim().lowerAscii().split(',').join('-') == 'a-b' && it.note.contains('A')",
        "'abc'.startsWith('a') && 'abc'.endsWith('c') && 'abc'.matches('^a.c$')",
        "'abc'.substring(1, 2) == 'b' && 'abc'.replace('b', '') == 'ac' && 'abc'.indexOf('c') == 2",
        "now.getHours() == 10 && now.getHours('Asia/Tokyo') == 19 && now.getFullYear() == 2030",
        "now - timestamp('2030-01-01T09:00:00Z') == duration('1h') && now + duration('1s') > now",
        "timestamp('2030-01-01T23:00:00+08:00').getHours() == 15 && duration('1h30m') == duration('1.5h')",
        "(it.qty == '2' ? 1 : it.other) == 1",
    ] {
        assert_eq!(judge(text), Ok(true), "{text}");
        assert_eq!(judge(&format!("!({text})")), Ok(false), "{text}");
    }
}

#[test]
fn a_fault_names_its_cause_and_quotes_no_value() {
    for (text, cause) in [
        ("it.qty != 2", "`!=` can't take text (it.qty) and a number"),
        ("!(it.qty in [1, 3])", "`in` can't take text (it.qty) and a list"),
        ("it.qty", "`require` can't take text (it.qty)"),
        ("it.qty.all(c, true)", "`all` can't take text (it.qty)"),
        ("decimal(it.note) > 0", "it.note has text where a plain number is needed"),
        ("decimal('1_0') > 0", "a value has text where a plain number is needed"),
        ("1 / 0 > 0", "a result is too large, or comes from dividing by zero"),
        ("it.id * it.id > 0", "a result is too large, or comes from dividing by zero"),
        (
            "duration('1h' + ' 30m') > duration('0')",
            "a value must be a duration in hours, minutes and seconds, as in '36h30m'",
        ),
        (
            "timestamp(it.note) > now",
            "it.note must be a time in full, as in '2030-01-31T09:00:00Z'",
        ),
        ("it.note.getHours('UTC') > 0", "`getHours` can't take text (it.note) and text"),
    ] {
        assert_eq!(judge(text), Err(Fault::Invalid(cause.into())), "{text}");
    }
    for (text, name) in [
        ("it.other > 1 || false", "it.other"),
        ("it.items.all(i, i.qty > 0)", "i.qty"),
        ("it.items[3] == 1", "it.items[3]"),
        ("it.none.x == 1", "it.none"),
        ("form.a == ''", "form.a"),
    ] {
        assert_eq!(judge(text), Err(Fault::Missing(name.into())), "{text}");
    }
}

#[test]
fn nothing_hides_running_out_of_steps() {
    let loops = "it.items.all(a, it.items.all(b, it.items.all(c, true)))";
    assert_eq!(judge_within(loops, 1000), Ok(true));
    assert_eq!(judge_within(&format!("{loops} || true"), 100), Err(Fault::OutOfSteps));
}

#[test]
fn a_mistake_has_its_place() {
    for (text, offset, message) in [
        ("1 < jsn.a", 4, "unknown variable `jsn`"),
        ("true &&\n  form == 1", 10, "name one field"),
        ("form[it.qty] == ''", 0, "name one field"),
        ("it.a = 1", 5, "write `==`"),
        ("it.a <", 6, "ends too soon"),
        ("it.a.matches('(')", 13, "the pattern won't do"),
        ("'é' == jsn", 8, "unknown variable"),
        ("duration('7d')", 9, "as in '36h30m'"),
        ("duration('1h 30m')", 9, "as in '36h30m'"),
        ("timestamp('2030-01-01')", 10, "a time in full"),
        ("now.getHours('Europe/Berln')", 13, "a time zone"),
        ("1 < var.a", 4, "unknown variable `var`"),
        ("1 < 0.12345678901234567890123456789012", 4, "at most 28 digits"),
        ("summ(it)", 4, "unknown function `summ`"),
        ("size(it, 1)", 4, "takes other arguments"),
    ] {
        let mistake = Expression::compile(text, &VOCABULARY).err().unwrap();
        assert!(
            mistake.offset == offset && mistake.message.contains(message),
            "{text}: {mistake:?}"
        );
    }
    for deep in ["(".repeat(5000) + "1" + &")".repeat(5000), "1+".repeat(8000) + "1"] {
        assert!(Expression::compile(&deep, &VOCABULARY).is_err());
    }
}

#[test]
fn whole_numbers() {
    assert_eq!(["2", "2.0", "2e0", "+2", "002"].map(whole_number), [Some(2); 5]);
    assert_eq!(["-2", "2.5", "", "2 ", "1_0", "0x2", "1e99"].map(whole_number), [None; 7]);
}
