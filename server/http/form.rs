//! Deserialises the forms that the atlas's pages submit.
//!
//! A form is a struct with `#[serde(default)]`. A `String` holds a field as it was typed, and a `Vec` a field that
//! repeats. Other fields are read with [`trimmed`] or [`checked`].

use super::extract::malformed;
use crate::model::{Error, Result, id};
use axum::{
    body::Bytes,
    extract::{FromRequest, Request},
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};

pub struct Form<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Form<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let body = Bytes::from_request(request, state).await.map_err(malformed)?;
        parse(&body).map(Self)
    }
}

/// A form that starts a run, together with its [`request_id`].
pub struct KeyedForm<T> {
    pub form: T,
    pub request_id: Option<String>,
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for KeyedForm<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let body = Bytes::from_request(request, state).await.map_err(malformed)?;
        Ok(Self { form: parse(&body)?, request_id: request_id(&body) })
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    // A browser turns each line end that was typed into CRLF.
    let body = String::from_utf8_lossy(body).replace("%0D%0A", "%0A");
    serde_html_form::from_str(&body).map_err(malformed)
}

/// Returns an id that is the same when a form is sent again, and different once the form has been edited.
/// A form that has no `request_key` has no id.
pub fn request_id(body: &[u8]) -> Option<String> {
    let fields: Vec<_> = form_urlencoded::parse(body).collect();
    if fields.iter().any(|(name, value)| name == "request_key" && !value.trim().is_empty()) {
        Some(id::sha256_json(serde_json::json!(fields)))
    } else {
        None
    }
}

/// Reads an optional field without the spaces around it. A blank field is `None`.
pub fn trimmed<'de, D: Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    let typed = String::deserialize(field)?;
    Ok(if typed.trim().is_empty() { None } else { Some(typed.trim().to_owned()) })
}

/// Reads whether a checkbox was ticked, or a named button was pressed.
pub fn checked<'de, D: Deserializer<'de>>(field: D) -> Result<bool, D::Error> {
    Ok(trimmed(field)?.is_some())
}

/// Returns what was typed into a field, unless that is still what the page showed in it.
/// Saving only edited fields keeps a form from undoing what has been changed elsewhere since it was loaded.
pub fn edited(typed: String, shown: Option<String>) -> Option<String> {
    if shown.as_ref() == Some(&typed) { None } else { Some(typed) }
}

/// Reads the number in the field `name`.
pub fn number(name: &str, typed: &str) -> Result<i64> {
    typed.parse().map_err(|_| malformed(format!("`{name}` must be a number")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default)]
    struct Sample {
        text: String,
        agent: Vec<String>,
        #[serde(deserialize_with = "trimmed")]
        title: Option<String>,
        #[serde(deserialize_with = "checked")]
        pin: bool,
    }

    #[test]
    fn a_form_is_read_as_it_was_typed() {
        let body = b"text=+a%0D%0Ab%250D%250A&agent=x&title=+T+&agent=y&pin=on&request_key=k";
        let expected = Sample {
            text: " a\nb%0D%0A".into(),
            agent: vec!["x".into(), "y".into()],
            title: Some("T".into()),
            pin: true,
        };
        assert_eq!(parse(body), Ok(expected));
        assert_eq!(parse(b"title=+&pin=&text="), Ok(Sample::default()));
    }

    #[test]
    fn only_an_unchanged_form_with_a_key_is_the_same_request() {
        assert_eq!(request_id(b"text=a&request_key=+"), None);
        assert!(request_id(b"text=a&request_key=k").is_some());
        assert_ne!(request_id(b"text=a&request_key=k"), request_id(b"text=b&request_key=k"));
    }
}
