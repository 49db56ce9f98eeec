//! Moves the tables that constant memory has no room for into buffers, which the host fills.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use crate::ir::{Function, Object, ObjectData, ObjectKind};
use crate::signature::{Limits, Source};
use crate::types::{Scalar, Symbol};

/// Where the tables that leave constant memory go. Those of one scalar type share a buffer, so
/// that any number of them take few arguments.
#[derive(Default)]
pub struct Spilled {
    /// Each table's buffer, and the scalars before it there.
    pub(super) places: HashMap<Object, (Object, usize)>,
    buffers: BTreeMap<Scalar, (Object, Vec<u64>)>,
}

impl Spilled {
    /// Adds the buffers to the function, for [`super::flatten`] to send the accesses to.
    pub fn of(function: &mut Function, limits: Limits) -> Self {
        let mut spilled = Self::default();
        for table in beyond(function, limits) {
            let data = function[table].clone();
            let (ObjectKind::Table(bits), scalar) = (&data.kind, data.element.scalar) else {
                unreachable!("only tables are spilled");
            };
            let (buffer, contents) = spilled.buffers.entry(scalar).or_insert_with(|| {
                let buffer = function.add_object(ObjectData {
                    name: format!("{scalar}_tables"),
                    kind: ObjectKind::Buffer { writable: false },
                    element: scalar.into(),
                    extents: Vec::new(),
                    span: data.span,
                });
                (buffer, Vec::new())
            });
            let start = contents.len().next_multiple_of(Symbol::FULL_ALIGNMENT / scalar.size());
            contents.resize(start, 0);
            contents.extend_from_slice(bits);
            spilled.places.insert(table, (*buffer, start));
        }
        spilled
    }

    /// What the host fills each buffer with.
    pub fn into_sources(self) -> BTreeMap<Object, Source> {
        let source = |(scalar, (buffer, bits))| (buffer, Source::Table { scalar, bits });
        self.buffers.into_iter().map(source).collect()
    }
}

/// The tables that are left over when constant memory has taken the smallest.
fn beyond(function: &Function, limits: Limits) -> Vec<Object> {
    let tables = function.body.free_objects().into_iter().filter_map(|object| {
        let ObjectData { kind: ObjectKind::Table(bits), element, .. } = &function[object] else {
            return None;
        };
        let count = bits.len() / usize::from(element.lanes);
        Some((count * element.padded_size(), count, object))
    });
    let mut total = 0usize;
    let spilled = tables.sorted().enumerate().skip_while(|&(position, (bytes, count, _))| {
        // Each starts where its largest possible element could.
        total = total.next_multiple_of(Symbol::FULL_ALIGNMENT) + bytes;
        position < limits.tables && total <= limits.table_bytes && count <= Limits::TABLE_ELEMENTS
    });
    spilled.map(|(_, (.., object))| object).collect()
}
