//! String types that must have a fixed form, for documents that other programs write. A malformed value cannot be
//! built.

use serde::{Deserialize, Serialize};

macro_rules! checked {
    ($(#[$doc:meta])* $name:ident, $rule:literal, $test:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let holds: fn(&str) -> bool = $test;
                if holds(&text) { Ok(Self(text)) } else { Err(format!("`{}` is not {}", super::text::head(&text, 80), $rule)) }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.to_owned().try_into()
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

checked!(Digest, "a SHA-256 digest of 64 lowercase hex digits", is_digest);

checked!(
    /// Names a text by its content.
    Reference,
    "`sha256:` and 64 lowercase hex digits",
    |text| text.strip_prefix("sha256:").is_some_and(is_digest)
);

checked!(
    /// The name of a lane, or of a task, worker, claim or message in a swarm.
    Id,
    "an id of up to 128 of a-z, 0-9 and `._:-`",
    |text| is_word(text, "._:-") && !text.contains(|c: char| c.is_ascii_uppercase())
);

checked!(
    /// The id or the kind of a block in a context packet.
    Label,
    "an id of up to 128 letters, digits and `._-`",
    |text| is_word(text, "._-")
);

checked!(
    /// A name that can be shown to strangers: it is neither prose, nor a path, nor an address.
    Public,
    "a plain name",
    |text| is_word(text, "._:+/[]-") && !["..", "//", ":/", "home/", "Users/"].iter().any(|part| text.contains(part))
);

checked!(Line, "one line of 1 to 512 characters", |text| {
    (1..=512).contains(&text.chars().count()) && !text.contains(char::is_control)
});

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(super::id::sha256(bytes))
    }

    /// The digest of a value's canonical JSON.
    pub fn of_json(value: &impl Serialize) -> Self {
        Self(super::id::sha256_json(serde_json::json!(value)))
    }
}

impl Reference {
    pub fn to(bytes: impl AsRef<[u8]>) -> Self {
        Self(format!("sha256:{}", Digest::of(bytes)))
    }
}

impl Id {
    pub fn random(kind: &str) -> Self {
        Self(format!("{kind}-{}", super::id::random_hex::<16>()))
    }
}

fn is_digest(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_word(text: &str, punctuation: &str) -> bool {
    text.len() <= 128 && is_spelt_with(text, punctuation)
}

/// Whether `text` is safe as the name of a file, and as a word in a command.
pub fn is_plain_name(text: &str) -> bool {
    is_spelt_with(text, "._-")
}

fn is_spelt_with(text: &str, punctuation: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// Checks rules in order. Each is a condition that must hold, and the message of the error if it does not.
pub fn first_fault<const N: usize>(rules: [(bool, &str); N]) -> super::Result<()> {
    match rules.into_iter().find(|(holds, _)| !holds) {
        Some((_, fault)) => Err(super::Error::invalid(fault)),
        None => Ok(()),
    }
}

/// Whether `name` could name a session, a subagent or a machine.
pub fn is_name(name: &str) -> bool {
    name.len() <= 64 && is_plain_name(name)
}
