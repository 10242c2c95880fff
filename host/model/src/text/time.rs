//! Dates and times in ISO 8601, with as many decimals of a second as their type has.

use chrono::{DateTime, Datelike, NaiveDate, Timelike};

use super::write_digits;

/// A time of day, or a signed span of hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Clock {
    pub negative: bool,
    pub hours: u32,
    pub minutes: u32,
    pub seconds: u32,
    pub nanos: u32,
}

impl Clock {
    /// Reads `[-]H:MM[:SS[.fraction]]`.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let (hours, rest) = unsigned.split_at(unsigned.iter().position(|&byte| byte == b':')?);
        let (minutes, seconds, nanos) = match rest {
            [_, _, _] => (&rest[1..], 0, 0),
            [_, _, _, b':', _, _] => (&rest[1..3], number(&rest[4..])?, 0),
            [_, _, _, b':', _, _, b'.', fraction @ ..] => {
                let nanos = number(fraction)? * 10_u32.pow(9 - fraction.len() as u32);
                (&rest[1..3], number(&rest[4..6])?, nanos)
            }
            _ => return None,
        };
        let (hours, minutes) = (number(hours)?, number(minutes)?);
        let mut clock = Self { negative: false, hours, minutes, seconds, nanos };
        clock.negative = text.starts_with('-') && clock != Self::default();
        (hours < 1_000_000 && minutes < 60 && seconds < 60).then_some(clock)
    }

    pub fn from_nanos(nanos: i64) -> Option<Self> {
        let span = std::time::Duration::from_nanos(nanos.unsigned_abs());
        let seconds = u32::try_from(span.as_secs()).ok()?;
        Some(Self {
            negative: nanos < 0,
            hours: seconds / 3600,
            minutes: seconds / 60 % 60,
            seconds: seconds % 60,
            nanos: span.subsec_nanos(),
        })
    }

    /// Whether `digits` decimals of a second hold this exactly.
    pub fn fits(self, digits: u8) -> bool {
        self.nanos.is_multiple_of(last_place(digits))
    }

    pub fn total_nanos(self) -> i64 {
        let seconds = i64::from(self.hours) * 3600 + i64::from(self.minutes * 60 + self.seconds);
        let nanos = seconds * 1_000_000_000 + i64::from(self.nanos);
        if self.negative { -nanos } else { nanos }
    }

    #[inline]
    pub fn write(self, digits: u8, out: &mut Vec<u8>) {
        if self.negative {
            out.push(b'-');
        }
        if self.hours >= 100 {
            write_digits(self.hours / 100, self.hours.ilog10() as usize - 1, out);
        }
        let ([h, hh], [m, mm], [s, ss]) =
            (pair(self.hours), pair(self.minutes), pair(self.seconds));
        out.extend_from_slice(&[h, hh, b':', m, mm, b':', s, ss]);
        if digits > 0 {
            out.push(b'.');
            write_digits(self.nanos / last_place(digits), digits.into(), out);
        }
    }
}

/// A calendar and clock reading. It need not exist: MySQL stores `2019-00-00` and `2023-02-31`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Civil {
    pub year: u32,
    pub month: u32,
    pub day: u32,
    pub clock: Clock,
}

impl Civil {
    /// Reads `YYYY-MM-DD`, then perhaps a `T`, a space or a colon and a time, then perhaps a mark of UTC.
    pub fn parse(text: &str) -> Option<Self> {
        let (date, rest) = text.split_at_checked(10)?;
        let date @ [_, _, _, _, b'-', _, _, b'-', _, _] = date.as_bytes() else { return None };
        let (year, month, day) = (number(&date[..4])?, number(&date[5..7])?, number(&date[8..])?);
        let clock = if rest.is_empty() {
            Clock::default()
        } else {
            let time = rest.strip_prefix(['T', ' ', ':'])?;
            Clock::parse(time.strip_suffix('Z').or(time.strip_suffix("+00:00")).unwrap_or(time))?
        };
        let plausible = month <= 12 && day <= 31 && clock.hours < 24 && !clock.negative;
        plausible.then_some(Self { year, month, day, clock })
    }

    /// Likewise, or with any offset from UTC, which it takes off.
    pub(super) fn parse_zoned(text: &str) -> Option<Self> {
        Self::parse(text).or_else(|| {
            let time =
                DateTime::parse_from_str(&text.replacen('T', " ", 1), "%F %T%.f %#z").ok()?;
            let mut civil = Self::from_unix_micros(time.timestamp_micros())?;
            civil.clock.nanos = time.nanosecond();
            Some(civil)
        })
    }

    /// The reading in UTC, within the years 0 to 9999.
    pub fn from_unix_micros(micros: i64) -> Option<Self> {
        let time = DateTime::from_timestamp_micros(micros)?.naive_utc();
        let clock = Clock {
            negative: false,
            hours: time.hour(),
            minutes: time.minute(),
            seconds: time.second(),
            nanos: time.nanosecond(),
        };
        let year = u32::try_from(time.year()).ok().filter(|&year| year <= 9999)?;
        Some(Self { year, month: time.month(), day: time.day(), clock })
    }

    /// Takes the reading as UTC. `None` if the calendar has no such day.
    pub fn unix_micros(self) -> Option<i64> {
        let date = NaiveDate::from_ymd_opt(self.year.cast_signed(), self.month, self.day)?;
        Some(i64::from(date.to_epoch_days()) * 86_400_000_000 + self.clock.total_nanos() / 1000)
    }

    #[inline]
    pub fn write_date(self, out: &mut Vec<u8>) {
        let ([c, cc], [y, yy]) = (pair(self.year / 100), pair(self.year));
        let ([m, mm], [d, dd]) = (pair(self.month), pair(self.day));
        out.extend_from_slice(&[c, cc, y, yy, b'-', m, mm, b'-', d, dd]);
    }

    #[inline]
    pub fn write(self, digits: u8, out: &mut Vec<u8>) {
        self.write_date(out);
        out.push(b'T');
        self.clock.write(digits, out);
    }

    pub fn write_utc(self, digits: u8, out: &mut Vec<u8>) {
        self.write(digits, out);
        out.push(b'Z');
    }
}

/// The nanoseconds that the last of `digits` decimals stands for.
fn last_place(digits: u8) -> u32 {
    10_u32.pow(9_u8.saturating_sub(digits).into())
}

fn pair(value: u32) -> [u8; 2] {
    [b'0' + (value / 10 % 10) as u8, b'0' + (value % 10) as u8]
}

fn number(digits: &[u8]) -> Option<u32> {
    if !(1..=9).contains(&digits.len()) {
        return None;
    }
    digits.iter().try_fold(0, |sum, &byte| Some(sum * 10 + char::from(byte).to_digit(10)?))
}
