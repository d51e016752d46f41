//! Changes values in a settings file, which is JSON with comments or TOML, without disturbing the rest of it.

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table};

pub enum Document {
    Json(CstRootNode),
    Toml(DocumentMut),
}

/// An error says what is wrong with the file.
type Result<T> = std::result::Result<T, String>;

impl Document {
    pub fn parse(text: &str, is_toml: bool) -> Result<Self> {
        if is_toml {
            return text.parse().map(Self::Toml).map_err(|cause| cause.to_string());
        }
        let strict = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
        let root = CstRootNode::parse(text, &strict).map_err(|cause| cause.to_string())?;
        root.object_value_or_create().ok_or("it does not hold an object")?;
        Ok(Self::Json(root))
    }

    pub fn text(&self) -> String {
        match self {
            Self::Json(root) => root.to_string(),
            Self::Toml(document) => document.to_string(),
        }
    }

    /// The value under `keys`. With no keys, that is the whole document.
    pub fn get(&self, keys: &[String]) -> Option<Value> {
        let whole = match self {
            Self::Json(root) => root.to_serde_value()?,
            Self::Toml(document) => serde_json::to_value(document.to_string().parse::<toml::Table>().ok()?).ok()?,
        };
        keys.iter().try_fold(&whole, |value, key| value.get(key)).cloned()
    }

    /// Sets the value under `keys`, or removes it if `value` is `None`.
    pub fn set(&mut self, keys: &[String], value: Option<&Value>) -> Result<()> {
        let Some((last, above)) = keys.split_last() else { return Ok(()) };
        if self.get(keys).as_ref() == value {
            return Ok(());
        }
        match self {
            Self::Json(root) => {
                let object = object_at(root, above)?;
                match (object.get(last), value) {
                    (Some(property), Some(value)) => property.set_value(json_input(value)),
                    (Some(property), None) => property.remove(),
                    (None, Some(value)) => {
                        object.append(last, json_input(value));
                    }
                    (None, None) => {}
                }
            }
            Self::Toml(document) => {
                let mut item = document.as_item_mut();
                for key in above {
                    let mut hidden = Table::new();
                    hidden.set_implicit(true);
                    item = item.as_table_like_mut().ok_or(not_a("table", above))?.entry(key).or_insert(hidden.into());
                }
                let is_inline = item.is_inline_table();
                let table = item.as_table_like_mut().ok_or(not_a("table", above))?;
                match value.map(toml_item).transpose()? {
                    Some(item) if is_inline => table.insert(last, item.into_value().map_or(Item::None, Item::Value)),
                    Some(item) => table.insert(last, item),
                    None => table.remove(last),
                };
            }
        }
        Ok(())
    }

    /// Makes the list under `keys` hold `item`, or not hold it.
    pub fn set_item(&mut self, keys: &[String], item: &Value, is_wanted: bool) -> Result<()> {
        let is_there = self.get(keys).as_ref().and_then(Value::as_array).is_some_and(|list| list.contains(item));
        let (Self::Json(root), Some((last, above))) = (self, keys.split_last()) else {
            return Err(not_a("list", keys));
        };
        if is_there != is_wanted {
            let list = object_at(root, above)?.array_value_or_create(last).ok_or(not_a("list", keys))?;
            match list.elements().into_iter().find(|element| element.to_serde_value().as_ref() == Some(item)) {
                Some(element) => element.remove(),
                None => {
                    list.append(json_input(item));
                }
            }
        }
        Ok(())
    }
}

/// The object under `keys`, which is created if need be.
fn object_at(root: &CstRootNode, keys: &[String]) -> Result<CstObject> {
    let found = keys.iter().try_fold(root.object_value_or_set(), |object, key| object.object_value_or_create(key));
    found.ok_or(not_a("table", keys))
}

fn not_a(what: &str, keys: &[String]) -> String {
    format!("`{}` is not a {what}", keys.join("."))
}

fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), json_input(value))).collect())
        }
    }
}

fn toml_item(value: &Value) -> Result<Item> {
    let inline = toml::Value::try_from(value).map_err(|cause| cause.to_string())?.to_string();
    let item = Item::Value(inline.parse().map_err(|cause: toml_edit::TomlError| cause.to_string())?);
    Ok(item.into_table().map_or_else(|other| other, Item::Table))
}
