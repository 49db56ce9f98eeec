//! Checking arguments against an interface.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Binding, Bound, Elements, Given, map, overlap};
use crate::error::{Error, Result, bail, error};
use crate::signature::{EntryKind, Interface, Parameter, ParameterKind, Record, SamplerLimits};
use crate::types::{
    Direction, Filter, Formula, ImageKind, Layout, Sampler, Scalar, Symbol, View, Width,
};

/// Binds one argument to each parameter: names first, then requirements, then every other extent.
pub fn bind(interface: &Interface, given: &[Given<'_>]) -> Result<Binding> {
    assert_eq!(interface.parameters.len(), given.len(), "one argument for each parameter");
    let pairs = || interface.parameters.iter().zip(given.iter().copied());
    let map_layout = pairs().find_map(|pair| match pair {
        (Parameter { kind: ParameterKind::Element { .. }, .. }, Given::Array(view, _)) => {
            view.layout.as_ref()
        }
        _ => None,
    });

    let mut names = Names::default();
    let mut found = Vec::new();
    for (parameter, given) in pairs() {
        let bound = accept(parameter, given, map_layout)?;
        let value = match &bound {
            Some(Bound::Value(value)) if !value.ty().is_vector() => {
                value.as_integer().and_then(|value| i64::try_from(value).ok())
            }
            Some(Bound::Sampler(sampler)) => Some(sampler.opencl_bits().into()),
            _ => None,
        };
        names.values.extend(value.map(|value| (parameter.name.clone(), value)));
        found.push(bound);
    }
    for (parameter, bound) in interface.parameters.iter().zip(&found) {
        names.learn(parameter, bound.as_ref())?;
    }
    while interface.parameters.iter().zip(&found).any(|(it, bound)| names.solve(it, bound.as_ref()))
    {
    }
    for (parameter, given) in pairs() {
        names.expect_known(parameter, given)?;
    }
    names.check_requirements(interface)?;

    if let EntryKind::Map { coordinates } = interface.kind {
        map::bind(interface, coordinates, given, map_layout, &mut found, &mut names.values)?;
    }
    let arguments = pairs().zip(found).map(|((parameter, given), bound)| match bound {
        Some(bound) => names.check_extents(parameter, &bound).map(|()| bound),
        None => allocate(parameter, names.extents(parameter)?, given, layout_of(parameter)),
    });
    let arguments = arguments.try_collect()?;
    overlap::check(interface, given)?;
    let alignments = given.iter().map(Given::alignment).collect();
    Ok(Binding { names: names.values, arguments, alignments, constants: vec![false; given.len()] })
}

/// Checks that an array can be the texels of an image whose reads give `element`.
pub fn check_image(kind: ImageKind, element: Scalar, array: &View) -> Result<()> {
    let formats = image_formats(element);
    if formats.is_empty() {
        bail!(Argument, "an image is read as f32, i32 or u32, not {element}");
    }
    let image = format!("{}<{element}>", kind.name());
    if !formats.contains(&array.scalar) {
        let formats = formats.iter().format(" or ");
        bail!(Argument, "an {image} holds {formats}, found {}", array.scalar);
    }
    if !matches!(array.shape.get(kind.rank()..), Some([] | [1..=4])) {
        let rank = kind.rank();
        bail!(Argument, "an {image} has {rank} axes and then 1 to 4 channels, found {array}");
    }
    Ok(())
}

/// The types in which an image whose reads give `element` can be stored.
pub fn image_formats(element: Scalar) -> &'static [Scalar] {
    match element {
        Scalar::F32 => &[Scalar::F32, Scalar::F16, Scalar::U8, Scalar::U16],
        Scalar::I32 => &[Scalar::I32, Scalar::I16, Scalar::I8],
        Scalar::U32 => &[Scalar::U32, Scalar::U16, Scalar::U8],
        _ => &[],
    }
}

/// Checks all that one argument can get wrong alone. `None` is an output yet to be allocated.
fn accept(
    parameter: &Parameter,
    given: Given<'_>,
    map_layout: Option<&Layout>,
) -> Result<Option<Bound>> {
    let Parameter { name, kind, direction, .. } = parameter;
    let bound = match (kind, given) {
        (_, Given::Nothing | Given::Layout(_)) if *direction == Direction::Out => return Ok(None),
        (_, Given::Nothing | Given::Layout(_)) => {
            bail!(Argument, "no argument was given for `{name}: {}`", parameter.ty())
        }
        (ParameterKind::Value { element }, Given::Value(value)) if value.ty() == *element => {
            Bound::Value(*value)
        }
        (ParameterKind::Sampler { limits }, Given::Sampler(sampler)) => {
            check_sampler(name, *limits, sampler)?;
            Bound::Sampler(sampler)
        }
        (ParameterKind::Tensor { element, extents, layout }, Given::Array(view, _))
            if view.scalar == element.scalar
                && view.shape.len() == extents.len() + usize::from(parameter.lanes().is_some()) =>
        {
            let elements = elements(parameter, layout.as_ref(), view)?;
            Bound::Tensor { elements, allocate: None }
        }
        (ParameterKind::Element { element }, Given::Array(view, _))
            if view.scalar == element.scalar =>
        {
            let elements = elements(parameter, map_layout, view)?;
            Bound::Tensor { elements, allocate: None }
        }
        (ParameterKind::Image { image, element, .. }, Given::Array(view, _)) => {
            check_image(*image, *element, view).map_err(|error| error.about(quoted(name)))?;
            Bound::Image { extents: view.shape[..image.rank()].to_vec(), allocate: None }
        }
        (_, Given::Value(value)) => return Err(mismatch(parameter, value.ty())),
        (_, Given::Sampler(_)) => return Err(mismatch(parameter, "a sampler")),
        (_, Given::Array(view, _)) => {
            return Err(mismatch(parameter, format!("the tensor {view}")));
        }
    };
    if let Some(extent) = extents_of(&bound).iter().find(|&&extent| extent > i32::MAX as usize) {
        bail!(Argument, "`{name}` has an extent of {extent}, but each must be below 2^31");
    }
    Ok(Some(bound))
}

fn check_sampler(name: &str, limits: SamplerLimits, sampler: Sampler) -> Result<()> {
    sampler.check().map_err(|cause| error!(Argument, "`{name}`: {cause}"))?;
    if limits.pixels_only && sampler.normalized {
        bail!(
            Argument,
            "`{name}` is used with integer coordinates, so it must be `pixels`, found `normalized`"
        );
    }
    if limits.nearest_only && sampler.filter == Filter::Linear {
        bail!(
            Argument,
            "`{name}` is used with integer coordinates or an integer image, so it must be \
             `nearest`, found `linear`"
        );
    }
    Ok(())
}

/// Takes the lanes off a view, and puts its axes in the `declared` order.
fn elements(parameter: &Parameter, declared: Option<&Layout>, view: &View) -> Result<Elements> {
    let name = &parameter.name;
    if let Some(lanes) = parameter.lanes() {
        let unit = if parameter.record.is_some() { "bytes" } else { "lanes" };
        if view.shape.last() != Some(&lanes) {
            let found = format!("the tensor {view}, whose last axis is not {lanes} {unit}");
            return Err(mismatch(parameter, found));
        }
        let is_apart = |&&stride: &&isize| stride != 1 && lanes > 1 && !view.is_empty();
        if let Some(stride) = view.strides.last().filter(is_apart) {
            bail!(
                Argument,
                "the {unit} of `{name}` must be consecutive, found a stride of {stride}"
            );
        }
    }
    let rank = view.shape.len() - usize::from(parameter.lanes().is_some());
    let mut view = match (&view.layout, declared) {
        (Some(found), Some(declared)) => {
            let axes = permutation(name, found, declared)?;
            if axes.len() != rank {
                bail!(Argument, "`{name}` has {rank} axes, but layout {found} has {}", axes.len());
            }
            view.permuted(&axes)
        }
        _ => view.clone(),
    };
    view.shape.truncate(rank);
    view.strides.truncate(rank);
    let elements =
        Elements::new(view.shape, view.strides, view.offset, parameter.lanes().unwrap_or(1));
    if let Some(Record { name: of, alignment, .. }) = &parameter.record
        && let mut steps =
            elements.strides.iter().map(|it| it.unsigned_abs()).chain([elements.offset])
        && let Some(bytes) = steps.find(|bytes| !bytes.is_multiple_of(*alignment as usize))
    {
        bail!(
            Argument,
            "each `{of}` in `{name}` must be aligned to {alignment} bytes, found a stride or an \
             offset of {bytes}"
        );
    }
    Ok(elements)
}

fn permutation(name: &str, from: &Layout, to: &Layout) -> Result<Vec<usize>> {
    from.permutation_to(to).map_err(|error| error!(Argument, "`{name}`: {error}"))
}

/// Describes a new, packed output with these extents, which follow the `declared` layout.
pub(super) fn allocate(
    parameter: &Parameter,
    extents: Vec<usize>,
    given: Given<'_>,
    declared: Option<&Layout>,
) -> Result<Bound> {
    let name = &parameter.name;
    let (mut shape, layout) = match (given, declared) {
        (Given::Layout(wanted), Some(declared)) => {
            let axes = permutation(name, declared, wanted)?;
            (axes.iter().map(|&axis| extents[axis]).collect(), Some(wanted.clone()))
        }
        (Given::Layout(wanted), None) => {
            bail!(Argument, "`{name}` has no layout, so it cannot be reordered to {wanted}")
        }
        _ => (extents.clone(), declared.cloned()),
    };
    let packed = |scalar, shape| View::packed(scalar, shape).map_err(|e| e.about(quoted(name)));
    match parameter.kind {
        ParameterKind::Tensor { element, .. } | ParameterKind::Element { element } => {
            shape.extend(parameter.lanes());
            let view = View { layout, ..packed(element.scalar, shape)? };
            let elements = elements(parameter, declared, &view)?;
            Ok(Bound::Tensor { elements, allocate: Some(view) })
        }
        ParameterKind::Image { element, .. } => {
            shape.push(4);
            Ok(Bound::Image { extents, allocate: Some(packed(element, shape)?) })
        }
        _ => bail!(Program, "`{name}` is marked `out`, but is neither a tensor nor an image"),
    }
}

/// The values of the names, and for extent names the parameter that each came from.
#[derive(Default)]
struct Names<'a> {
    values: BTreeMap<String, i64>,
    origins: BTreeMap<&'a str, &'a str>,
}

impl<'a> Names<'a> {
    fn learn(&mut self, parameter: &'a Parameter, bound: Option<&Bound>) -> Result<()> {
        let extents = bound.map(extents_of).unwrap_or_default();
        for (axis, (formula, &extent)) in parameter.kind.extents().iter().zip(extents).enumerate() {
            let Formula::Symbol(Symbol::Name(name)) = formula else { continue };
            if self.values.contains_key(name) {
                self.check_extent(parameter, axis, extent)?;
            } else {
                self.values.insert(name.clone(), extent as i64);
                self.origins.insert(name, &parameter.name);
            }
        }
        Ok(())
    }

    /// Gives a value to one name, if it is the only unknown in an extent that is linear in it. Where
    /// none would fit, the extent's own check says so.
    fn solve(&mut self, parameter: &'a Parameter, bound: Option<&Bound>) -> bool {
        let mut axes =
            parameter.kind.extents().iter().zip(bound.map(extents_of).unwrap_or_default());
        let solved = axes.find_map(|(formula, &extent)| {
            let unknown = formula.symbols().into_iter().filter(|it| self.value_of(it).is_none());
            let unknown = unknown.exactly_one().ok().filter(|it| formula.is_linear_in(it))?;
            let at =
                |guess| formula.evaluate(Width::I64, &|it| self.value_of(it).or(Some(guess))).ok();
            let quotient =
                (extent as i64).checked_sub(at(0)?)?.checked_div(at(1)?.checked_sub(at(0)?)?);
            let Symbol::Name(name) = unknown else { return None };
            Some((name, quotient.unwrap_or(0).max(0)))
        });
        let Some((name, value)) = solved else { return false };
        self.values.insert(name.clone(), value);
        self.origins.insert(name, &parameter.name);
        true
    }

    /// Refuses an output that was left out although only its own shape could give some name.
    fn expect_known(&self, parameter: &Parameter, given: Given<'_>) -> Result<()> {
        let mut symbols = parameter.kind.extents().iter().flat_map(Formula::symbols);
        match (given, symbols.find(|symbol| self.value_of(symbol).is_none())) {
            (Given::Nothing | Given::Layout(_), Some(unknown)) => bail!(
                Argument,
                "the shape of `{}: {}` must be given, since no other argument has the extent {unknown}",
                parameter.name,
                parameter.ty()
            ),
            _ => Ok(()),
        }
    }

    fn check_requirements(&self, interface: &Interface) -> Result<()> {
        for requirement in &interface.requirements {
            let (text, values) = (&requirement.text, self.explain(&requirement.condition));
            let failure = match requirement.condition.evaluate(Width::I64, &|s| self.value_of(s)) {
                Ok(0) => error!(Argument, "`require {text}` does not hold{values}"),
                Ok(_) => continue,
                Err(cause) => error!(Argument, "`require {text}`: {cause}{values}"),
            };
            return Err(failure.at(&requirement.location));
        }
        Ok(())
    }

    fn check_extents(&self, parameter: &Parameter, bound: &Bound) -> Result<()> {
        let mut declared =
            extents_of(bound).iter().take(parameter.kind.extents().len()).enumerate();
        declared.try_for_each(|(axis, &extent)| self.check_extent(parameter, axis, extent))
    }

    fn check_extent(&self, parameter: &Parameter, axis: usize, found: usize) -> Result<()> {
        let formula = &parameter.kind.extents()[axis];
        let wanted = self.extent(parameter, formula)?;
        if wanted == found {
            return Ok(());
        }
        let because = match formula {
            Formula::Constant(_) => String::new(),
            Formula::Symbol(Symbol::Name(name)) if self.origins.contains_key(name.as_str()) => {
                format!(" ({name}, from `{}`)", self.origins[name.as_str()])
            }
            Formula::Symbol(name) => format!(" ({name})"),
            Formula::Apply(..) => format!(" ({formula}{})", self.explain(formula)),
        };
        let (name, declared) = (&parameter.name, parameter.ty());
        bail!(
            Argument,
            "axis {axis} of `{name}: {declared}` should have extent {wanted}{because}, found {found}"
        )
    }

    fn extents(&self, parameter: &Parameter) -> Result<Vec<usize>> {
        parameter.kind.extents().iter().map(|formula| self.extent(parameter, formula)).collect()
    }

    fn extent(&self, parameter: &Parameter, formula: &Formula) -> Result<usize> {
        evaluate_extent(&parameter.name, formula, &|symbol| self.value_of(symbol))
    }

    fn explain(&self, formula: &Formula) -> String {
        explain(formula, &|symbol| self.value_of(symbol))
    }

    fn value_of(&self, symbol: &Symbol) -> Option<i64> {
        if let Symbol::Name(name) = symbol { self.values.get(name).copied() } else { None }
    }
}

/// The value of one extent of the tensor called `name`.
pub fn evaluate_extent(
    name: &str,
    formula: &Formula,
    value_of: &impl Fn(&Symbol) -> Option<i64>,
) -> Result<usize> {
    let problem = match formula.evaluate(Width::I32, value_of) {
        Ok(extent @ 0..) => return Ok(extent as usize),
        Ok(extent) => format!("`{formula}` is negative ({extent})"),
        Err(cause) => cause.to_string(),
    };
    bail!(Argument, "in the extents of `{name}`, {problem}{}", explain(formula, value_of))
}

/// The values that went into a formula, as the end of a sentence: `, with H = 5 and W = 4`.
pub fn explain(formula: &Formula, value_of: &impl Fn(&Symbol) -> Option<i64>) -> String {
    let symbols = formula.symbols().into_iter().unique();
    let mut values = symbols.filter_map(|symbol| Some(format!("{symbol} = {}", value_of(symbol)?)));
    match values.join(" and ") {
        values if values.is_empty() => values,
        values => format!(", with {values}"),
    }
}

fn layout_of(parameter: &Parameter) -> Option<&Layout> {
    if let ParameterKind::Tensor { layout, .. } = &parameter.kind { layout.as_ref() } else { None }
}

fn extents_of(bound: &Bound) -> &[usize] {
    match bound {
        Bound::Tensor { elements: Elements { extents, .. }, .. } | Bound::Image { extents, .. } => {
            extents
        }
        Bound::Value(_) | Bound::Sampler(_) => &[],
    }
}

fn mismatch(parameter: &Parameter, found: impl std::fmt::Display) -> Error {
    let Parameter { name, kind, .. } = parameter;
    let whole = if let ParameterKind::Element { .. } = kind { "a tensor of " } else { "" };
    let bytes = parameter.record.iter().map(|it| format!(" (u8, with a last axis of {})", it.size));
    error!(Argument, "`{name}` takes {whole}{}{}, found {found}", parameter.ty(), bytes.format(""))
}

fn quoted(name: &str) -> String {
    format!("`{name}`")
}
