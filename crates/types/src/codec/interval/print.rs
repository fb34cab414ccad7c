//! Writing a finite interval.

use crate::codec::datetime::print;
use crate::datetime::{HOUR, Interval, IntervalStyle, MINUTE, SECOND};

pub(super) fn print(interval: Interval, style: IntervalStyle, out: &mut Vec<u8>) {
    match style {
        IntervalStyle::Postgres => postgres(interval, out),
        IntervalStyle::Verbose => out.extend(verbose(interval).bytes()),
        IntervalStyle::Standard => out.extend(standard(interval).bytes()),
        IntervalStyle::Iso8601 => iso_8601(interval, out),
    }
}

fn postgres(Interval { months, days, micros }: Interval, out: &mut Vec<u8>) {
    let mut previous = None;
    // A part that follows a negative part shows its sign.
    let mut begin_part = |n: i64, out: &mut Vec<u8>| {
        out.extend(previous.map(|_| b' '));
        out.extend(if n < 0 { Some(b'-') } else { previous.filter(|&p| p < 0).map(|_| b'+') });
        previous = Some(n);
    };
    for (n, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if n != 0 {
            begin_part(n.into(), out);
            let plural = if n == 1 { "" } else { "s" };
            out.extend(format!("{} {unit}{plural}", n.unsigned_abs()).bytes());
        }
    }
    if micros != 0 || (months, days) == (0, 0) {
        begin_part(micros, out);
        print::time(micros.unsigned_abs(), out);
    }
}

fn iso_8601(interval: Interval, out: &mut Vec<u8>) {
    let Interval { months, days, micros } = interval;
    let part = |n: i64, unit: char| if n == 0 { String::new() } else { format!("{n}{unit}") };
    let mut text =
        format!("P{}{}", part((months / 12).into(), 'Y'), part((months % 12).into(), 'M'));
    text += &part(days.into(), 'D');
    let is_zero = interval == Interval::default();
    if micros != 0 || is_zero {
        text += &format!("T{}{}", part(micros / HOUR, 'H'), part(micros / MINUTE % 60, 'M'));
    }
    if micros % MINUTE != 0 || is_zero {
        text += &seconds(micros % MINUTE);
        text += "S";
    }
    out.extend(text.bytes());
}

fn seconds(micros: i64) -> String {
    let sign = if micros < 0 { "-" } else { "" };
    let micros = micros.abs();
    let text = format!("{sign}{}.{:06}", micros / SECOND, micros % SECOND);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// `@ 1 year -2 days ago`: if the first part is negative, all are negated.
fn verbose(Interval { months, days, micros }: Interval) -> String {
    let months = i64::from(months);
    let days = i64::from(days);
    let parts =
        [months / 12, months % 12, days, micros / HOUR, micros / MINUTE % 60, micros % MINUTE];
    let Some(sign) = parts.into_iter().map(i64::signum).find(|&sign| sign != 0) else {
        return "@ 0".into();
    };
    let mut text = String::from("@");
    for (n, unit) in
        parts.into_iter().zip(["year", "mon", "day", "hour", "min", "sec"]).filter(|&(n, _)| n != 0)
    {
        let (number, is_one) = match unit {
            "sec" => (seconds(sign * n), n.abs() == SECOND),
            _ => ((sign * n).to_string(), sign * n == 1),
        };
        text += &format!(" {number} {unit}{}", if is_one { "" } else { "s" });
    }
    text + if sign < 0 { " ago" } else { "" }
}

/// `1-2` or `3 4:05:06`. What the SQL standard cannot express has all three parts, each with a sign.
fn standard(Interval { months, days, micros }: Interval) -> String {
    let years = format!("{}-{}", months.unsigned_abs() / 12, months.unsigned_abs() % 12);
    let mut time = Vec::new();
    print::time(micros.unsigned_abs(), &mut time);
    let time = String::from_utf8_lossy(time.strip_prefix(b"0").unwrap_or(&time));
    let signs = [months.signum().into(), days.signum().into(), micros.signum()];
    let minus = if signs.contains(&-1) { "-" } else { "" };
    let days = days.unsigned_abs();
    match signs {
        [0, 0, 0] => "0".into(),
        [_, 0, 0] => format!("{minus}{years}"),
        [0, 0, _] => format!("{minus}{time}"),
        [0, day, rest] if day * rest >= 0 => format!("{minus}{days} {time}"),
        _ => {
            let [a, b, c] = signs.map(|sign| if sign < 0 { '-' } else { '+' });
            format!("{a}{years} {b}{days} {c}{time}")
        }
    }
}
