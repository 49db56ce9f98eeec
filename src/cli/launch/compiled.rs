//! Keeps what a run compiles, for the next run like it.

use std::fmt::Debug;
use std::{env, fs};

use crate::bundle::Bundle;
use crate::cli::{Failure, source};
use crate::compile::{Call, Checked, Forms, Options};
use crate::runtime::cache::{Cache, Key, Kind};

/// The whole entry point, or what a `call` takes of it. The call's answers must follow from the facts
/// beside it, which join the key.
pub fn bundle(
    checked: &Checked,
    options: &Options,
    forms: Forms,
    call: Option<(Call, &dyn Debug)>,
    cache: Option<&Cache>,
) -> Result<Bundle, Failure> {
    let (call, facts) = call.unzip();
    let cache = cache.filter(|_| !options.trace.prints);
    let place = cache.and_then(|cache| Some((cache, key(checked, &(options, forms, facts))?)));
    let kept = place.as_ref().and_then(|(cache, key)| Bundle::from_bytes(&cache.load(key)?).ok());
    if let Some(bundle) = kept {
        return Ok(bundle);
    }
    let bundle = Bundle::from(source::lower_for(call, checked, options)?.build(forms));
    if let Some((cache, key)) = place {
        // A full or read-only disk only makes the next start slower.
        cache.store(&key, &bundle.to_bytes()).ok();
    }
    Ok(bundle)
}

/// The compiler goes by its file, since two builds of one version may differ. The sources' names and
/// comments count too, since a signature has the places of faults.
fn key(checked: &Checked, setting: &dyn Debug) -> Option<Key> {
    let command = env::current_exe().ok()?;
    let file = fs::metadata(&command).ok()?;
    let compiler = (env!("CARGO_PKG_VERSION"), command, file.len(), file.modified().ok()?);
    let setting = format!("{:?}", (compiler, setting));
    let sources = &checked.sources;
    let files = sources.ids().flat_map(|file| [sources.name(file), sources.text(file)]);
    let parts: Vec<_> = [&*setting].into_iter().chain(files).map(str::as_bytes).collect();
    Some(Key::of(Kind::Bundle, &parts))
}
