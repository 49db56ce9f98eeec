//! Every built-in that takes numbers, on edge values.

use std::collections::BTreeMap;
use std::fmt::Write;

use itertools::Itertools;

use super::edges::{self, ARGUMENTS, CASES, COUNT, LANES};
use super::harness::{Route, Tensors, on_each_route};
use super::tolerance;
use crate::builtin::{Builtin, Effect, Kind, Overload, Parameter};
use crate::tensor::{Tensor, read_bits};
use crate::types::{Constant, Scalar, Type};

on_each_route!(scalars_and_four_lanes: |route| check(route, &[1, 4]));
on_each_route!(
    #[ignore = "takes minutes: run `scripts/test --lib conformance -- --ignored`"]
    other_widths: |route| check(route, &[2, 3, 8, 16])
);

/// One overload, and where it starts to fill its result's tensor.
struct Call {
    builtin: Builtin,
    arguments: Vec<Type>,
    result: Type,
    column: usize,
}

/// What keeps calls in separate kernels.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Batch {
    extensions: Vec<&'static str>,
    has_groups: bool,
    /// Drivers take more than twice as long over a kernel of twice the size.
    number: usize,
}

impl Batch {
    /// Barriers cost a driver far more than arithmetic does.
    fn capacity(&self) -> usize {
        if self.has_groups { 24 } else { 300 }
    }
}

fn check(route: &Route, widths: &[u8]) -> Vec<String> {
    let mut inputs =
        Tensors::from_iter(Scalar::ALL.map(|it| (format!("{it}_in"), edges::tensor(it))));
    let mut wrong = Vec::new();
    for (batch, calls) in batches(widths).iter().filter(|(batch, _)| route.has(&batch.extensions)) {
        for scalar in Scalar::ALL {
            let zeros = Tensor::zeros(scalar, [CASES, width(calls, scalar)]).unwrap();
            inputs.insert(format!("{scalar}_out"), zeros);
        }
        let trial = route.prepare(program(batch, calls));
        let (wanted, found) = (trial.expected(&inputs), trial.found(&inputs));
        wrong.extend(calls.iter().filter_map(|call| call.first_error(&wanted, &found)));
    }
    wrong
}

fn batches(widths: &[u8]) -> BTreeMap<Batch, Vec<Call>> {
    let overloads =
        Builtin::all().flat_map(|it| it.overloads().iter().map(move |overload| (it, overload)));
    let mut batches = BTreeMap::<_, Vec<Call>>::new();
    for mut call in overloads.filter_map(|(builtin, overload)| Call::new(builtin, overload)) {
        if !call.types().all(|ty| ty.lanes == 1 || widths.contains(&ty.lanes))
            || !call.types().any(|ty| widths.contains(&ty.lanes))
        {
            continue;
        }
        let has_groups = !matches!(call.builtin.effect(), Effect::Pure);
        let mut batch = Batch { extensions: call.extensions(), has_groups, number: 0 };
        while batches.get(&batch).is_some_and(|calls| calls.len() == batch.capacity()) {
            batch.number += 1;
        }
        let calls = batches.entry(batch).or_default();
        call.column = width(calls, call.result.scalar);
        calls.push(call);
    }
    batches
}

/// The scalars of one type that each case gives.
fn width(calls: &[Call], scalar: Scalar) -> usize {
    calls.iter().filter(|call| call.result.scalar == scalar).map(Call::lanes).sum()
}

fn program(batch: &Batch, calls: &[Call]) -> String {
    // An `out` tensor would cost a driver build to zero it.
    let parameters = Scalar::ALL.map(|scalar| {
        let width = width(calls, scalar);
        format!(
            "{scalar}_in: {scalar}[{ARGUMENTS}, {CASES}, {LANES}], \
             inout {scalar}_out: {scalar}[{CASES}, {width}]"
        )
    });
    // No device has sub-groups of fewer than four.
    let local = if batch.has_groups { "local(4)" } else { "" };
    let mut text = format!("kernel trial({}) {{\n", parameters.join(", "));
    writeln!(text, "launch global({CASES}) {local} {{\nlet i = get_global_id(0);").unwrap();
    let loaded = calls.iter().flat_map(|call| call.arguments.iter().enumerate()).unique();
    for (position, ty) in loaded {
        let place = format!("{}_in[{position}, i, 0]", ty.scalar);
        let value = if ty.is_vector() { format!("vload{}({place})", ty.lanes) } else { place };
        writeln!(text, "let {ty}_{position} = {value};").unwrap();
    }
    let (few, many): (Vec<_>, Vec<_>) = calls.iter().partition(|call| call.cases() == COUNT);
    let [few, many] = [few, many].map(|calls| calls.into_iter().map(Call::statement).join("\n"));
    format!("{text}{many}\nif i < {COUNT} {{\n{few}\n}}\n}}\n}}\n")
}

impl Call {
    /// `None` for what has no result to compare, or is no call once checked.
    fn new(builtin: Builtin, overload: &Overload) -> Option<Self> {
        let argument = |parameter: &Parameter| match *parameter {
            Parameter::Value(ty) => Some(ty),
            Parameter::Element(ty) if builtin.effect() == Effect::Atomic => Some(ty),
            _ => None,
        };
        // The ids of a broadcast are written out, rather than loaded.
        let count = if builtin.name().ends_with("_broadcast") { 1 } else { ARGUMENTS };
        let arguments =
            overload.parameters.iter().take(count).map(argument).collect::<Option<_>>()?;
        let is_repeat = count == 1 && overload.parameters.len() > 2;
        Some(Self { builtin, arguments, result: overload.result?, column: 0 })
            .filter(|_| !is_repeat)
    }

    fn types(&self) -> impl Iterator<Item = Type> {
        self.arguments.iter().copied().chain([self.result])
    }

    fn extensions(&self) -> Vec<&'static str> {
        let has = |scalar| self.types().any(|ty| ty.scalar == scalar);
        let is_wide_atomic =
            self.builtin.effect() == Effect::Atomic && self.result.scalar.size() == 8;
        let by_type = [
            (has(Scalar::F16) && self.builtin.kind() != Kind::Conversion, "cl_khr_fp16"),
            (has(Scalar::F64), "cl_khr_fp64"),
            (is_wide_atomic, "cl_khr_int64_extended_atomics"),
        ];
        let by_type = by_type.into_iter().filter_map(|(applies, name)| applies.then_some(name));
        by_type.chain(self.builtin.extension()).collect()
    }

    fn cases(&self) -> usize {
        if self.arguments.len() == 1 && self.builtin.effect() == Effect::Pure {
            COUNT
        } else {
            CASES
        }
    }

    /// An atomic gives the old value and then the new one.
    fn lanes(&self) -> usize {
        usize::from(self.result.lanes) + usize::from(self.builtin.effect() == Effect::Atomic)
    }

    fn statement(&self) -> String {
        let (name, result) = (self.builtin.name(), self.result);
        let place = |lane| format!("{}_out[i, {}]", result.scalar, self.column + lane);
        let named =
            self.arguments.iter().enumerate().map(|(position, ty)| format!("{ty}_{position}"));
        let (mut arguments, mut before) = (named.collect_vec(), String::new());
        match self.builtin.effect() {
            Effect::Atomic => {
                before =
                    format!("{} = {}; ", place(1), std::mem::replace(&mut arguments[0], place(1)));
            }
            // The order of a float sum is the device's own, and so is its `min` of a NaN.
            Effect::Collective if result.scalar.is_float() => {
                arguments[0] = format!("(i * 7 % 11 - 5) as {result}");
            }
            _ if name == "ceil_div" => {
                arguments[1] = format!("select({0}, {result}_0 | 1, {0} == 0)", arguments[1]);
            }
            _ => {}
        }
        if name.ends_with("_broadcast") {
            arguments.push("get_group_id(0) % 4".to_owned());
        }
        let call = format!("{name}({})", arguments.join(", "));
        match result.lanes {
            1 => format!("{before}{} = {call};", place(0)),
            lanes => format!("vstore{lanes}({call}, {});", place(0)),
        }
    }

    fn first_error(&self, wanted: &Tensors, found: &Tensors) -> Option<String> {
        // How large a sub-group could be is the device's own business.
        if self.builtin.name() == "get_max_sub_group_size" {
            return None;
        }
        let (scalar, size) = (self.result.scalar, self.result.scalar.size());
        let outputs = [wanted, found].map(|tensors| &tensors[&format!("{scalar}_out")]);
        let (width, outputs) = (outputs[0].shape()[1], outputs.map(Tensor::buffer));
        itertools::iproduct!(0..self.cases(), 0..self.lanes()).find_map(|(case, lane)| {
            let at = case * width + self.column + lane;
            let [wanted, found] = outputs.map(|bytes| read_bits(&bytes[at * size..][..size]));
            if wanted == found {
                return None;
            }
            let arguments = self.operands(case, lane);
            let floats = arguments.iter().filter(|it| it.ty().scalar.is_float());
            let inputs = floats
                .flat_map(|it| it.lanes().iter().map(|&bits| it.ty().scalar.decode_float(bits)));
            if tolerance::accepts(self.builtin, &inputs.collect_vec(), scalar, wanted, found) {
                return None;
            }
            let [wanted, found] = [wanted, found].map(|it| Constant::splat(scalar.into(), it));
            let (name, arguments, result) =
                (self.builtin.name(), arguments.iter().join(", "), self.result);
            Some(format!("{name}({arguments}) in {result} should be {wanted}, found {found}"))
        })
    }

    /// What one lane of the result depends on.
    fn operands(&self, case: usize, lane: usize) -> Vec<Constant> {
        let operands = self.arguments.iter().enumerate().map(|(position, &ty)| {
            let bits = |lane| edges::values(ty.scalar)[edges::choice(position, case, lane)];
            match self.builtin.is_lanewise() {
                true => Constant::splat(ty.lane(), bits(lane)),
                false => Constant::from_fn(ty, bits),
            }
        });
        operands.collect()
    }
}
