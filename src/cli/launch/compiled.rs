//! Compiles an entry point once, however often it is run.
//!
//! A run takes one variant of each stage, so without this, each new schedule would slow its start.

use std::{env, fs};

use crate::bundle::Bundle;
use crate::cli::{Failure, source};
use crate::compile::{Checked, Forms, Options};
use crate::runtime::cache::{Cache, Key, Kind};

pub fn bundle(
    checked: &Checked,
    options: &Options,
    forms: Forms,
    cache: Option<&Cache>,
) -> Result<Bundle, Failure> {
    let cache = cache.filter(|_| !options.trace.prints);
    let place = cache.and_then(|cache| Some((cache, key(checked, options, forms)?)));
    let kept = place.as_ref().and_then(|(cache, key)| Bundle::from_bytes(&cache.load(key)?).ok());
    if let Some(bundle) = kept {
        return Ok(bundle);
    }
    let bundle = Bundle::from(source::lower(checked, options)?.build(forms));
    if let Some((cache, key)) = place {
        // A full or read-only disk only makes the next start slower.
        cache.store(&key, &bundle.to_bytes()).ok();
    }
    Ok(bundle)
}

/// The compiler goes by its file, since two builds of one version may differ. The sources' names and
/// comments count too, since a signature has the places of faults.
fn key(checked: &Checked, options: &Options, forms: Forms) -> Option<Key> {
    let command = env::current_exe().ok()?;
    let file = fs::metadata(&command).ok()?;
    let compiler = (env!("CARGO_PKG_VERSION"), command, file.len(), file.modified().ok()?);
    let setting = format!("{:?}", (compiler, options, forms));
    let sources = &checked.sources;
    let files = sources.ids().flat_map(|file| [sources.name(file), sources.text(file)]);
    let parts: Vec<_> = [&*setting].into_iter().chain(files).map(str::as_bytes).collect();
    Some(Key::of(Kind::Bundle, &parts))
}
