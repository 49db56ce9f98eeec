//! Checking never panics, and what it accepts is well formed, however a program is damaged.

use pretty_assertions::assert_eq;

use super::*;

const PROGRAM: &str = include_str!("../../tests/lit/language/inputs/everything.qn");

struct Nothing;

impl Imports for Nothing {
    fn find(&mut self, _: &str, _: &str) -> Result<Import, String> {
        Err("there are no other files".into())
    }
}

/// Whether it is accepted.
fn is_sound(text: &str) -> bool {
    let mut sources = Sources::default();
    let root = sources.add("test.qn", text);
    let (module, diagnostics) = check(&mut sources, root, &[], &mut Nothing);
    for diagnostic in &diagnostics {
        assert!(sources.render(diagnostic).contains("test.qn:"), "{text}");
    }
    assert_eq!(module.is_none(), diagnostics.iter().any(Diagnostic::is_error), "{text}");
    module.map(|module| module.verify().unwrap_or_else(|error| panic!("{error}\n{text}"))).is_some()
}

#[test]
fn a_damaged_program_is_refused_or_well_formed() {
    assert!(is_sound(PROGRAM));
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let pieces: Vec<_> = PROGRAM
        .split_inclusive(|c| !is_word(c))
        .flat_map(|piece| {
            let (word, rest) = piece.split_at(piece.find(|c| !is_word(c)).unwrap_or(piece.len()));
            [word, rest]
        })
        .filter(|piece| !piece.is_empty())
        .collect();
    let tokens: Vec<_> = (0..pieces.len()).filter(|&at| !pieces[at].trim().is_empty()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..500 {
        let mut damaged = pieces.clone();
        let [at, other] = [(); 2].map(|()| tokens[random.usize(..tokens.len())]);
        damaged[at] = if random.u8(..4) == 0 { "" } else { pieces[other] };
        accepted += usize::from(is_sound(&damaged.concat()));
    }
    assert!((1..250).contains(&accepted), "{accepted}");
}
