//! A second copy of all that one loop changes, to stand for another of its iterations.

use foldhash::HashMap;

use crate::analysis::range::{Atom, Atoms, Condition, Interval, Polynomial};

pub struct Twins {
    depth: usize,
    twins: HashMap<Atom, Atom>,
    originals: HashMap<Atom, Atom>,
}

impl Twins {
    /// For the loop whose index is at this depth.
    pub fn new(depth: usize) -> Self {
        Self { depth, twins: HashMap::default(), originals: HashMap::default() }
    }

    /// Whether an atom is the same in every iteration.
    pub fn is_shared(&self, atoms: &Atoms, atom: Atom) -> bool {
        atoms[atom].depth < self.depth
    }

    /// The atom that this one is the twin of, if any.
    pub fn original(&self, atom: Atom) -> Option<Atom> {
        self.originals.get(&atom).copied()
    }

    /// What a polynomial is in the other iteration.
    pub fn polynomial(&mut self, atoms: &mut Atoms, value: &Polynomial) -> Polynomial {
        for atom in value.atoms() {
            if !self.is_shared(atoms, atom) && !self.twins.contains_key(&atom) {
                let twin = atoms.unknown(Interval::ALL, atoms[atom].depth);
                self.twins.insert(atom, twin);
                self.originals.insert(twin, atom);
            }
        }
        value.substitute(|atom| self.twins.get(&atom).map(|&twin| twin.into()))
    }

    pub fn condition(&mut self, atoms: &mut Atoms, condition: &Condition) -> Condition {
        condition.map(&mut |value| self.polynomial(atoms, value))
    }
}
