//! Wall-clock instants, and how lengths of time read on a screen.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Range, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{
    DateTime, Days, Local, MappedLocalTime, NaiveDateTime, SecondsFormat, TimeDelta, Utc,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Milliseconds since the epoch. In JSON it is ISO-8601 with milliseconds and `Z`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The end of the year 9999, past which ISO-8601 needs a sign and other readers give up.
    const LAST: i64 = 253_402_300_799_999;

    pub fn now() -> Self {
        SystemTime::now().into()
    }

    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(0, Self::LAST))
    }

    pub fn from_seconds(seconds: f64) -> Self {
        Self::from_millis((seconds * 1000.0) as i64)
    }

    pub fn parse(text: &str) -> Option<Self> {
        DateTime::parse_from_rfc3339(text)
            .ok()
            .map(|time| Self::from_millis(time.timestamp_millis()))
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    /// The time since `earlier`. It is zero if `earlier` is later, as after the clock steps back.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis((self.0 - earlier.0).max(0) as u64)
    }

    /// The time between the two, whichever is the earlier.
    pub fn distance(self, other: Self) -> Duration {
        self.since(other).max(other.since(self))
    }

    /// Whether this time is further ahead than two clocks are likely to differ, and so is wrong.
    pub fn is_ahead_of(self, now: Self) -> bool {
        self.since(now) > Duration::from_mins(5)
    }

    /// Formats in the local time zone with a `strftime` pattern.
    pub fn local(self, pattern: &str) -> String {
        self.utc().with_timezone(&Local).format(pattern).to_string()
    }

    /// Returns the whole minutes since the epoch.
    pub fn minute(self) -> i64 {
        self.0 / 60_000
    }

    /// Returns the local day that this time falls on, which is not always 24 hours long.
    pub fn day(self) -> Range<Self> {
        let date = self.utc().with_timezone(&Local).date_naive();
        Self::in_zone(date.into())..Self::in_zone((date + Days::new(1)).into())
    }

    /// Returns the date of the Monday of this time's local week, as in `2026-12-28`.
    pub fn monday(self) -> String {
        let date = self.utc().with_timezone(&Local).date_naive();
        date.week(chrono::Weekday::Mon).first_day().to_string()
    }

    /// Converts a local time. A time that daylight saving skips is read as an hour later.
    pub fn in_zone(time: NaiveDateTime) -> Self {
        let instants = |time: NaiveDateTime| match time.and_local_timezone(Local) {
            MappedLocalTime::Single(only) => Some(only),
            MappedLocalTime::Ambiguous(one, other) => Some(one.min(other)),
            MappedLocalTime::None => None,
        };
        let first = instants(time).or_else(|| instants(time + TimeDelta::hours(1)));
        Self::from_millis(first.map_or(0, |time| time.timestamp_millis()))
    }

    fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or_default()
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::default() + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, length: Duration) -> Self {
        let millis = i64::try_from(length.as_millis()).unwrap_or(i64::MAX);
        Self::from_millis(self.0.saturating_add(millis))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, length: Duration) -> Self {
        Self::from_millis(self.0 - i64::try_from(length.as_millis()).unwrap_or(i64::MAX))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.utc().to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let time = Self::parse(&text)
            .ok_or_else(|| de::Error::custom(format!("{text:?} is not an ISO-8601 time")))?;
        Ok(Self::from_millis(time.millis() + super::origin::skew()))
    }
}

impl JsonSchema for Timestamp {
    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

/// Formats a duration in its largest whole unit only: `18s`, `59m`, `3h`, `2d`.
pub fn brief(length: Duration) -> String {
    match length.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3_600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Returns the local time, as in `03:00`. If that alone could mislead, the day is added.
pub fn clock(time: Timestamp, now: Timestamp) -> String {
    match time.distance(now).as_secs() / 3_600 {
        ..12 => time.local("%R"),
        12..144 => time.local("%a %R"),
        _ => time.local("%a %-d %b %R"),
    }
}

/// Returns a phrase such as `in 59m` or `12m ago`.
pub fn relative(time: Timestamp, now: Timestamp) -> String {
    if time > now {
        format!("in {}", brief(time.since(now)))
    } else {
        format!("{} ago", brief(now.since(time)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_written_with_milliseconds_and_z_whatever_its_zone() {
        let time = Timestamp::parse("2026-12-25T17:00:00+01:00").unwrap();
        assert_eq!(time.to_string(), "2026-12-25T16:00:00.000Z");
    }

    #[test]
    fn absurd_times_stay_readable() {
        let far = Timestamp::from_seconds(1e300) + Duration::MAX;
        assert_eq!(Timestamp::parse(&far.to_string()), Some(far));
        assert_eq!(Timestamp::from_millis(-5).since(far), Duration::ZERO);
    }

    #[test]
    fn lengths_show_their_largest_unit() {
        let shown = [59, 60, 3_599, 3_600, 172_800].map(|s| brief(Duration::from_secs(s)));
        assert_eq!(shown, ["59s", "1m", "59m", "1h", "2d"]);
    }
}
