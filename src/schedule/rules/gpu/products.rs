//! Finds the contractions that are plain sums of products, of numbers that a matrix unit takes.

use itertools::Itertools;

use super::contraction::{Contraction, Depth};
use super::patterns::Survey;
use crate::ir::{Accumulation, BinaryOp, Combiner, Function, Op, Value};
use crate::schedule::decisions::{Factor, Multiplication, Product};
use crate::schedule::matrix_unit::{DOT_PRODUCT, MatrixUnit};
use crate::schedule::survey::affine::Definitions;
use crate::transform::accumulate::{accumulators, may_regroup};
use crate::types::{FloatMode, MatrixFormat, MatrixUnits, Scalar, Type};

/// One for each of the profile's units that was asked for, or else what prevents any.
pub fn on_matrix_units(
    survey: &Survey,
    contraction: &Contraction,
) -> Result<Vec<Multiplication>, &'static str> {
    let is_stand_in = match survey.matrix_units {
        MatrixUnits::Off => return Ok(Vec::new()),
        _ if survey.hardware.matrix_units.is_empty() => return Err("the profile has none"),
        units => units == MatrixUnits::Portable,
    };
    let on = |unit| {
        let products = products(survey, contraction, unit)?;
        Ok(Multiplication { unit, is_stand_in, sides: contraction.ends(), products })
    };
    survey.hardware.matrix_units.iter().map(on).collect()
}

/// If all the factors are bytes.
pub fn as_dot_products(survey: &Survey, contraction: &Contraction) -> Option<Multiplication> {
    let (unit, sides) = (&DOT_PRODUCT, contraction.ends());
    let products = products(survey, contraction, unit).ok()?;
    Some(Multiplication { unit, is_stand_in: false, sides, products })
}

fn products(
    survey: &Survey,
    contraction: &Contraction,
    unit: &MatrixUnit,
) -> Result<Vec<Product>, &'static str> {
    let (function, definitions) = (&survey.nest.function, Definitions::of([&survey.nest.body]));
    let mut products = Vec::new();
    for depth in &contraction.depths {
        let terms = terms(survey, contraction, depth, &definitions)?;
        let exact = terms.iter().map(|term| {
            let [a, b] = term.map(|value| narrowed(function, &definitions, value));
            let (a, b) = a.zip(b)?;
            let are_alike = a.format == b.format || a.format.is_integer();
            (are_alike && unit.formats.contains(&a.format)).then_some([a, b])
        });
        let exact = exact.collect::<Option<Vec<_>>>();
        let factors = match exact
            .filter(|all| all.iter().map(|it| it[0].format.bytes()).all_equal())
        {
            Some(exact) => exact,
            None if terms.iter().any(|term| function.ty(term[0]) != Type::F32)
                || !unit.formats.contains(&MatrixFormat::Tf32) =>
            {
                return Err("the factors are not both `f16`, both `bf16`, or both 8-bit integers");
            }
            None if survey.float != FloatMode::Fast => {
                return Err("they would round `f32` factors, which needs `--float fast`");
            }
            None => {
                let rounded = |value| Factor { value, format: MatrixFormat::Tf32 };
                terms.iter().map(|term| term.map(rounded)).collect()
            }
        };
        products.extend(factors.into_iter().map(|factors| Product { depth: depth.end(), factors }));
    }
    Ok(products)
}

/// The two operands that each step of a staged loop multiplies, if it does nothing else.
fn terms(
    survey: &Survey,
    contraction: &Contraction,
    depth: &Depth,
    definitions: &Definitions,
) -> Result<Vec<[Value; 2]>, &'static str> {
    const OTHER: &str = "the inner loop is not a plain sum of products";
    let (nest, function) = (survey.nest, &survey.nest.function);
    let repeat = nest.inner(depth.end()).expect("a depth is an inner loop");
    // Each cell of the tile must have its own sum.
    let shared =
        nest.inner(contraction.ends()[0]).map_or_else(Vec::new, |it| accumulators(&it.body));
    let term = |step: &Accumulation| {
        let (&Op::Binary(BinaryOp::Mul, a, b) | &Op::Exact(BinaryOp::Mul, a, b)) =
            definitions.get(step.values[0])?
        else {
            return None;
        };
        let is_read = |side: usize, value| depth.operands[side].iter().any(|it| it.value == value);
        let is_own_sum = step.combiner == Combiner::SUM && !shared.contains(&step.variables[0]);
        [[a, b], [b, a]].into_iter().find(|&[a, b]| is_own_sum && is_read(0, a) && is_read(1, b))
    };
    let staged = || depth.operands.iter().flatten().flat_map(|it| &it.recipe.instructions);
    let (mut terms, mut sums) = (Vec::new(), Vec::new());
    for instruction in &repeat.body.instructions {
        match &instruction.op {
            Op::Accumulate(step) => {
                terms.push(term(step).ok_or(OTHER)?);
                sums.push(step.variables[0]);
            }
            op if op.is_speculable(function) || staged().contains(instruction) => {}
            _ => return Err(OTHER),
        }
    }
    let is_multiplied = |value| terms.iter().flatten().contains(&value);
    if !sums.iter().all_unique()
        || !depth.operands.iter().flatten().all(|it| is_multiplied(it.value))
    {
        return Err(OTHER);
    }
    may_regroup(function, repeat, survey.float)
        .then_some(terms)
        .ok_or("the sum must keep its order")
}

/// What a 32-bit number was widened from.
fn narrowed(function: &Function, definitions: &Definitions, wide: Value) -> Option<Factor> {
    let unwidened = |value| match *definitions.get(value)? {
        Op::Convert(narrow) if !function.ty(narrow).is_vector() => {
            Some((narrow, function.ty(narrow).scalar))
        }
        _ => None,
    };
    let (value, format) = match (function.ty(wide).scalar, unwidened(wide)) {
        (Scalar::F32, Some((value, Scalar::F16))) => (value, MatrixFormat::F16),
        (Scalar::I32 | Scalar::U32, Some((value, Scalar::I8))) => (value, MatrixFormat::I8),
        (Scalar::I32 | Scalar::U32, Some((value, Scalar::U8))) => (value, MatrixFormat::U8),
        // By now a `bf16` is the upper half of an `f32`.
        (Scalar::F32, None) => {
            let &Op::Bitcast(bits) = definitions.get(wide)? else { return None };
            let (&Op::Binary(BinaryOp::Shl, low, by) | &Op::Exact(BinaryOp::Shl, low, by)) =
                definitions.get(bits)?
            else {
                return None;
            };
            let is_half =
                |&(_, from): &_| from == Scalar::U16 && function.as_integer(by) == Some(16);
            (unwidened(low).filter(is_half)?.0, MatrixFormat::Bf16)
        }
        _ => return None,
    };
    Some(Factor { value, format })
}
