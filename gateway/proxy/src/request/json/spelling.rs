//! What JavaScript writes into JSON and other languages don't: `19.0`, and half a surrogate pair.

use std::borrow::Cow;

/// Half a pair is read as the private-use character this far above it, so that halves stay apart.
const STAND_IN_OFFSET: u32 = 0x10_0000;
/// A number that would have more digits keeps its exponent.
const MAX_DIGITS: usize = 64;

/// Whether it is a number with a fraction or an exponent.
pub(super) fn may_be_respelled(bare: &[u8]) -> bool {
    bare.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E'))
        && bare.last().is_some_and(u8::is_ascii_digit)
}

/// The plain digits of a whole number that is written with a fraction or an exponent.
pub(super) fn whole_number(number: &[u8]) -> Option<String> {
    if !may_be_respelled(number) {
        return None;
    }
    let number = str::from_utf8(number).ok()?;
    let (sign, number) = number.strip_prefix('-').map_or(("", number), |rest| ("-", rest));
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let digits = all.trim_end_matches('0');
    let shift = whole.len() as i64 - digits.len() as i64;
    let zeros = exponent.parse::<i64>().ok()?.saturating_add(shift);
    match digits.trim_start_matches('0') {
        "" => Some("0".into()),
        digits => {
            let zeros = usize::try_from(zeros).ok().filter(|zeros| *zeros <= MAX_DIGITS)?;
            Some([sign, digits, &"0".repeat(zeros)].concat())
        }
    }
}

/// The text with a stand-in for each escape that is half a surrogate pair; `None` if it has none.
pub(super) fn with_stand_ins(text: &str) -> Option<String> {
    let unit = |text: &str| u32::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::new(), text);
    while let Some(at) = rest.find('\\') {
        let escape = &rest[at..];
        let length = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(half @ 0xD800..0xE000), _) => {
                mended += &rest[..at];
                mended.extend(char::from_u32(half + STAND_IN_OFFSET));
                rest = &escape[6..];
                continue;
            }
            _ => 2,
        };
        let (done, after) = rest.split_at_checked(at + length)?;
        mended += done;
        rest = after;
    }
    Some(mended + rest).filter(|mended| mended != text)
}

/// U+FFFD in place of each stand-in, as a JavaScript program would send the text on.
pub(super) fn without_stand_ins(value: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    let is_stand_in =
        |c: char| (0xD800..0xE000).contains(&(c as u32).wrapping_sub(STAND_IN_OFFSET));
    String::from_utf8_lossy(&value).replace(is_stand_in, "\u{fffd}").into_bytes().into()
}
