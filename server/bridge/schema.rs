//! Turns a tool's argument type into a small, flat JSON Schema that every host's model can take, and checks arguments
//! against it.

use crate::model::{Error, Result, text};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

pub fn of<A: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<A>().to_value();
    schema["properties"] = schema.get("properties").cloned().unwrap_or(json!({}));
    if let Some(root) = schema.as_object_mut() {
        root.shift_remove("description");
    }
    tidy(&mut schema);
    schema
}

/// Removes the keywords that only say that a parameter is optional, or how Rust stores it.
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
    if let Some(items) = fields.get_mut("items") {
        tidy(items);
    }
    if let Some(Value::Array(choices)) = fields.get_mut("anyOf") {
        for choice in choices {
            tidy(choice);
        }
    }
    if let Some(Value::Object(properties)) = fields.get_mut("properties") {
        for property in properties.values_mut() {
            tidy(property);
        }
        fields.insert("additionalProperties".into(), false.into());
    }
}

/// Removes the parameters' descriptions, for a tool whose parameters another tool describes.
pub fn remove_descriptions(schema: &mut Value) {
    let Some(parameters) = schema["properties"].as_object_mut() else { return };
    for parameter in parameters.values_mut().filter_map(Value::as_object_mut) {
        parameter.shift_remove("description");
    }
}

/// Removes the fields that are `null`, which models and hosts write for what they leave out.
pub fn drop_nulls(arguments: &mut Value) {
    match arguments {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

pub fn validator(schema: &Value) -> Result<jsonschema::Validator> {
    jsonschema::options().should_validate_formats(true).build(schema).map_err(Error::internal)
}

pub fn check(validator: &jsonschema::Validator, arguments: &Value) -> Result<()> {
    let faults = validator.iter_errors(arguments).take(5).map(|fault| {
        let place = fault.instance_path().to_string();
        let what = fault.masked_with("it").to_string();
        text::head(&if place.is_empty() { what } else { format!("`{}`: {what}", &place[1..]) }, 300)
    });
    let faults: Vec<String> = faults.collect();
    if faults.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!("Invalid arguments. {}.", faults.join("; "))))
}
