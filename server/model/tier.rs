//! Defines `Tier`, which is how much an agent may do, and `Effort`, which is how hard its model thinks.

use super::{Error, Result};
use serde::{Deserialize, Serialize};
use std::str::FromStr;

/// How much an agent may do. The tiers are ordered from least to most authority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Tier {
    ReadOnly,
    SafeEdit,
    Yolo,
}

impl FromStr for Tier {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*super::text::squash(text) {
            "readonly" => Ok(Self::ReadOnly),
            "safeedit" => Ok(Self::SafeEdit),
            "yolo" => Ok(Self::Yolo),
            _ => Err(Error::invalid(format!("`{text}` is not a permission; use read-only, safe-edit or yolo."))),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Effort {
    /// Leave the vendor's own setting alone.
    None,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl FromStr for Effort {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*super::text::squash(text) {
            "none" | "default" | "off" => Ok(Self::None),
            "low" => Ok(Self::Low),
            "medium" => Ok(Self::Medium),
            "high" => Ok(Self::High),
            "xhigh" => Ok(Self::Xhigh),
            "max" => Ok(Self::Max),
            _ => Err(Error::invalid(format!("`{text}` is not an effort; use low, medium, high, xhigh, max or none."))),
        }
    }
}
