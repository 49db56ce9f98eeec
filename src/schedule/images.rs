//! Which variants read their tensors through a texture cache.
//!
//! That changes no other choice, so each such variant stands before its twin with plain buffers,
//! which serves the devices and the sizes that images cannot.

use super::hardware::Hardware;
use super::settings::Key;
use super::{Dispatch, Variant};
use crate::ir::{Hint, Kernel};
use crate::transform::readable_as_texels;

pub fn with_images(mut plain: Variant, hints: &[Hint], hardware: Hardware) -> Vec<Variant> {
    let can_read = |it: &&Dispatch| !readable_as_texels(&it.kernel.function).is_empty();
    let mut readers = plain.dispatches.iter().filter(can_read).peekable();
    if readers.peek().is_none() {
        return vec![plain];
    }
    // A stream that is read once gains nothing from a cache.
    let has_loop = |Kernel { function, .. }: &Kernel| function.body.has_loop();
    let pays = hardware.prefers_images && readers.any(|it| has_loop(&it.kernel));
    let hinted = Key::Images.get(hints, None);
    if !hinted.map_or(pays, |wanted| wanted == 1) {
        plain.settings.note(Key::Images, None, hinted.map(Into::into));
        return vec![plain];
    }
    let mut images =
        Variant { name: format!("{}_images", plain.name), reads_texels: true, ..plain.clone() };
    images.settings.note(Key::Images, None, Some(1));
    images.account.push("tensors that move only in aligned runs are read as images".into());
    vec![images, plain]
}
