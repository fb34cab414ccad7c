//! Writing a finite interval.

use crate::datetime::{HOUR, MINUTE, SECOND, print};
use crate::{Interval, IntervalStyle};

pub(super) fn print(interval: Interval, style: IntervalStyle, out: &mut Vec<u8>) {
    match style {
        IntervalStyle::Postgres => postgres(interval, out),
        IntervalStyle::Iso8601 => iso_8601(interval, out),
    }
}

fn postgres(Interval { months, days, micros }: Interval, out: &mut Vec<u8>) {
    let mut previous = None;
    // A part that follows a negative one shows its sign.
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
        let (sign, rest) = (if micros < 0 { "-" } else { "" }, (micros % MINUTE).abs());
        let seconds = format!("{sign}{}.{:06}", rest / SECOND, rest % SECOND);
        text += seconds.trim_end_matches('0').trim_end_matches('.');
        text += "S";
    }
    out.extend(text.bytes());
}
