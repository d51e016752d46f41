//! A tool's parameters as a small, flat JSON Schema, which every host's model can take, and checking against it.

use crate::model::{Error, Result, text};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

pub fn of<A: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft07().with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<A>().to_value();
    schema["properties"] = schema.get("properties").cloned().unwrap_or(json!({}));
    schema.as_object_mut().map(|root| root.shift_remove("description"));
    tidy(&mut schema);
    schema
}

/// Leaves out what only says that a parameter is optional, or how Rust stores it.
fn tidy(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.retain(|key, value| match key.as_str() {
        "title" | "default" => false,
        "format" => value == "uuid",
        "description" => value != "",
        _ => true,
    });
    for key in ["type", "enum", "anyOf"] {
        if let Some(Value::Array(choices)) = fields.get_mut(key) {
            choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
        }
    }
    if let Some([only]) = fields.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        fields["type"] = only.clone();
    }
    if let Some([Value::Object(only)]) =
        fields.get("anyOf").cloned().as_ref().and_then(Value::as_array).map(Vec::as_slice)
    {
        fields.shift_remove("anyOf");
        fields.extend(only.clone());
    }
    fields.get_mut("items").into_iter().for_each(tidy);
    fields.get_mut("anyOf").and_then(Value::as_array_mut).into_iter().flatten().for_each(tidy);
    if let Some(Value::Object(properties)) = fields.get_mut("properties") {
        properties.values_mut().for_each(tidy);
        fields.insert("additionalProperties".into(), false.into());
    }
}

/// Models and hosts write `null` for what they leave out.
pub fn drop_nulls(arguments: &mut Value) {
    match arguments {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

pub fn validator(schema: &Value) -> Result<jsonschema::Validator> {
    jsonschema::options().should_validate_formats(true).build(schema).map_err(Error::internal)
}

pub fn check(validator: &jsonschema::Validator, arguments: &Value) -> Result<()> {
    let faults = validator.iter_errors(arguments).take(5).map(|fault| {
        let (place, what) = (fault.instance_path().to_string(), fault.masked_with("it").to_string());
        text::head(&if place.is_empty() { what } else { format!("`{}`: {what}", &place[1..]) }, 300)
    });
    match faults.collect::<Vec<_>>() {
        faults if faults.is_empty() => Ok(()),
        faults => Err(Error::invalid(format!("Invalid arguments. {}.", faults.join("; ")))),
    }
}
