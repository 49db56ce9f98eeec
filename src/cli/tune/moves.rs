//! The schedules that lie one change away from another.

use crate::ir::Hint;
use crate::schedule::setting;

/// Each is a whole list of settings. Those likeliest to matter come first.
pub fn neighbours(settings: &[Hint]) -> Vec<Vec<Hint>> {
    let has = |key: &str, like: &Hint| {
        settings.iter().any(|it| it.key == key && it.variable == like.variable)
    };
    let with = |change: Hint| {
        let others =
            settings.iter().filter(|it| (&it.key, &it.variable) != (&change.key, &change.variable));
        others.cloned().chain([change.clone()]).collect::<Vec<_>>()
    };
    let mut ranked = Vec::new();
    for hint in settings {
        let changed = |value| with(Hint { value, ..hint.clone() });
        ranked.extend(alternatives(&hint.key, hint.value).into_iter().map(changed).enumerate());
        // Every axis has a tile, so this is where to try what an axis lacks.
        if hint.key == "tile" && !has("block", hint) {
            let blocks =
                [64, 8, 1024].map(|size| with(setting("block", hint.variable.as_deref(), size)));
            ranked.extend((1..).zip(blocks));
        }
        if hint.key == "tile" && !has("vector", hint) {
            ranked.push((2, vec![setting("vector", hint.variable.as_deref(), 16)]));
        }
    }
    if !settings.iter().any(|hint| hint.key == "stream") {
        ranked.extend([false, true].map(|streams| (1, with(setting("stream", None, streams)))));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, settings)| settings).collect()
}

/// Values that a setting does not take are refused when the candidate is compiled.
fn alternatives(key: &str, value: i64) -> Vec<i64> {
    let values = match key {
        "pack" | "stream" => return vec![1 - value],
        "tile" if value > 2 => vec![value - 2, value + 2, value / 2, value * 2, value - 1],
        "depth" => vec![if value == 4 { 2 } else { 4 }, 8, 1],
        "tile" | "unroll" => vec![value * 2, value / 2, value * 4],
        "block" => vec![value * 2, value / 2, value * 8, value / 8],
        _ => vec![value / 2, value * 2],
    };
    values.into_iter().filter(|&other| other > 0).collect()
}
