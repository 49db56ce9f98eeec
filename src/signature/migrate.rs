//! Reading the signatures of earlier releases.

use serde::Deserialize;
use serde_json::{Result, Value, json};

use super::{DriverOption, Interface, Need, Signature, VERSION};
use crate::types::FloatMode;

impl Signature {
    /// Reads the JSON of this version or an earlier one.
    pub fn from_json(mut json: Value) -> Result<Self> {
        if json["version"] == 1 {
            from_version_1(&mut json)?;
        }
        serde_json::from_value(json)
    }
}

/// Writes out what version 1 left each host to know.
fn from_version_1(signature: &mut Value) -> Result<()> {
    let float = FloatMode::deserialize(&signature["float"])?;
    let profile = signature["target"].clone();
    set(signature, [("version", json!(VERSION)), ("profile", profile)]);
    for entry in list(signature, "entries") {
        let extensions = Vec::<String>::deserialize(&entry["extensions"])?;
        let mut needs = Need::of_interface(&Interface::deserialize(&*entry)?);
        needs.extend(extensions.iter().map(|name| Need::extension(name)));
        set(entry, [("needs", json!(needs))]);
        complete_steps(entry, &json!(DriverOption::for_kernels(float, &extensions)));
    }
    Ok(())
}

fn complete_steps(parent: &mut Value, options: &Value) {
    let buffer = |lifetime| [("storage", json!("buffer")), ("lifetime", json!(lifetime))];
    for step in list(parent, "steps") {
        if step["step"] == "allocate" {
            set(step, buffer("call"));
        }
        for variant in list(step, "variants") {
            set(variant, [("needs", json!([])), ("options", options.clone())]);
            list(variant, "scratch").for_each(|scratch| set(scratch, buffer("variant")));
            list(variant, "dispatches").for_each(|it| set(it, [("has_effects", json!(true))]));
        }
        complete_steps(step, options);
    }
}

/// Here and in [`set`], JSON of the wrong shape is left for the parser to refuse.
fn list<'a>(object: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> {
    object.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

fn set<const N: usize>(object: &mut Value, fields: [(&str, Value); N]) {
    if let Some(object) = object.as_object_mut() {
        object.extend(fields.map(|(key, value)| (key.into(), value)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    fn version_1() -> Value {
        include_str!("../../tests/lit/bundle/inputs/version1.json").parse().unwrap()
    }

    #[test]
    fn extensions_images_and_the_float_mode_become_needs_and_options() {
        let mut json = version_1();
        json["float"] = json!("fast");
        json["entries"][1]["extensions"] = json!(["cl_khr_fp64"]);
        let texel = &Signature::from_json(json).unwrap().entries[1];
        let needs = texel.needs.iter().map(|need| &need.what).collect::<Vec<_>>();
        assert_eq!(needs, ["images", "f64 (cl_khr_fp64)"]);
        assert_eq!(texel.stages()[0].variants[0].options.last().unwrap().text, "-cl-mad-enable");
    }

    #[test]
    fn a_wrong_shape_is_an_error() {
        for place in ["", "/entries", "/entries/0", "/entries/0/steps/0", "/entries/0/steps"] {
            let mut json = version_1();
            *json.pointer_mut(place).unwrap() = json!(7);
            assert!(Signature::from_json(json).is_err(), "{place}");
        }
    }
}
