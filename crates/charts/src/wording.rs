//! Numbers as a reader wants to see them.

/// `1,000,000`.
pub fn count(number: usize) -> String {
    grouped(&number.to_string())
}

/// `1 point`, `2,048 points`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A value to about `digits` significant digits. A whole number below a billion is exact.
pub fn number(value: f64, digits: usize) -> String {
    let size = value.abs();
    if value.fract() == 0.0 && size < 1e9 {
        fixed(value, 0)
    } else if (1e-3..1e7).contains(&size) {
        let decimals = (digits as i32 - 1 - size.log10().floor() as i32).max(0);
        without_zeros(&fixed(value, decimals as usize)).to_owned()
    } else if size.is_finite() {
        scientific(value, digits - 1)
    } else {
        value.to_string()
    }
}

/// The unit that suits a time, and how many of it make a microsecond.
pub fn time_unit(microseconds: f64) -> (&'static str, f64) {
    match microseconds {
        ..1e3 => ("µs", 1.0),
        ..1e6 => ("ms", 1e-3),
        _ => ("s", 1e-6),
    }
}

pub fn significant(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// A value rounded to exactly `digits` significant digits, so that it claims no more than is known.
pub fn rounded(value: f64, digits: usize) -> String {
    number(significant(value, digits), digits)
}

/// `410 µs`, or `2.7 ms`.
pub fn duration(microseconds: f64, digits: usize) -> String {
    let (unit, scale) = time_unit(microseconds);
    format!("{} {unit}", rounded(microseconds * scale, digits))
}

/// `from 1 to 5`, with as many digits as it takes to tell the two apart.
pub fn range(low: f64, high: f64) -> String {
    if low == high {
        return format!("all {}", number(low, 6));
    }
    let digits = (4..17).find(|&digits| number(low, digits) != number(high, digits)).unwrap_or(17);
    format!("from {} to {}", number(low, digits), number(high, digits))
}

pub fn fixed(value: f64, decimals: usize) -> String {
    let text = format!("{:.decimals$}", value.abs());
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    format!("{}{}{fraction}", if value < 0.0 { "-" } else { "" }, grouped(whole))
}

pub fn scientific(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$e}");
    match text.split_once('e') {
        Some((mantissa, exponent)) if value != 0.0 => format!("{}e{exponent}", without_zeros(mantissa)),
        _ => "0".to_owned(),
    }
}

fn without_zeros(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

fn grouped(digits: &str) -> String {
    let mut text = String::new();
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// ` (copy, scale, triad)`, or nothing if there are no names.
pub fn names<'a>(names: impl Iterator<Item = &'a String>) -> String {
    const MOST: usize = 6;
    let mut names: Vec<_> =
        names.filter(|name| !name.is_empty()).take(MOST + 1).map(|name| crate::font::clean(name)).collect();
    if let Some(last) = names.get_mut(MOST) {
        *last = "…".to_owned();
    }
    if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
}
