//! What an administrator sets through the environment: the caps, and the card of the estimates.

use crate::device::Result;
use std::time::Duration;
use warpbook_estimate::Card;
use warpbook_model::DeviceError;
use warpbook_model::error::SettingForm;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settings {
    pub memory_limit: Option<u64>,
    pub launch_timeout: Option<Duration>,
    pub simulator_threads: Option<usize>,
    /// Whether a GPU's memory comes from `cuMemAlloc`, and so is lost in a restart.
    pub plain_allocations: bool,
    card: Option<&'static Card>,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        Ok(Self {
            memory_limit: read("WARPBOOK_MEMORY_LIMIT", SettingForm::Size, size)?,
            launch_timeout: read("WARPBOOK_LAUNCH_TIMEOUT", SettingForm::Seconds, seconds)?,
            simulator_threads: read("WARPBOOK_SIM_THREADS", SettingForm::Count, |text| {
                text.parse().ok().filter(|&threads| threads > 0)
            })?,
            plain_allocations: std::env::var_os("WARPBOOK_PLAIN_ALLOCATIONS")
                .is_some_and(|it| !it.is_empty() && it != "0"),
            card: read("WARPBOOK_CARD", SettingForm::Card, Card::named)?,
        })
    }

    /// The card that times are estimated for.
    pub fn card(&self) -> &'static Card {
        self.card.unwrap_or(&Card::all()[0])
    }
}

/// An empty variable counts as unset.
fn read<T>(name: &str, expected: SettingForm, parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
    let value = std::env::var_os(name).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(None),
        text => parse(text).map(Some).ok_or(DeviceError::BadSetting {
            name: name.into(),
            value: text.into(),
            expected,
        }),
    }
}

fn size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit.to_ascii_uppercase().as_str() {
        "" | "B" => 0,
        "K" | "KB" | "KIB" => 10,
        "M" | "MB" | "MIB" => 20,
        "G" | "GB" | "GIB" => 30,
        _ => return None,
    };
    let bytes = number.trim().parse::<f64>().ok()? * (1u64 << shift) as f64;
    (1.0..u64::MAX as f64).contains(&bytes).then_some(bytes as u64)
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|time| !time.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_suffixes() {
        assert_eq!(size("4096"), Some(4096));
        assert_eq!(size("64k"), Some(64 << 10));
        assert_eq!(size("512 MiB"), Some(512 << 20));
        assert_eq!(size("1.5G"), Some(3 << 29));
        for bad in ["0", "-1G", "G", "lots", "2X", "inf", "99999999999999G", "1é"] {
            assert_eq!(size(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_timeout_is_positive_and_finite() {
        assert_eq!(seconds("0.5"), Some(Duration::from_millis(500)));
        for bad in ["0", "-3", "inf", "NaN", "10s"] {
            assert_eq!(seconds(bad), None, "{bad}");
        }
    }
}
