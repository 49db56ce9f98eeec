//! The rule against brute force. Loops that are only just free of races are changed a little at
//! random, and the reference device watches each that is still accepted, on small arguments.

use fastrand::Rng;
use itertools::Itertools;

use crate::compile::{self, Checked, Options};
use crate::diagnostic::Code;
use crate::plan::{self, Given, Place};
use crate::reference::{self, Subject};
use crate::tensor::Tensor;
use crate::transform::check_wraps;
use crate::types::{Constant, FloatMode, Scalar, Type};

/// One to a line.
const LOOPS: &str = include_str!("loops.txt");

const MUTANTS: usize = 500;
const RUNS: usize = 24;

/// Each word may be changed for another in its row.
const WORDS: [&str; 4] = [
    "0 1 2 3 4 8 0x4000_0000 i j M N n p big",
    "+ - * / % & | ^ << >>",
    "< <= == != > >=",
    "zero clamp wrap mirror reflect",
];

/// Values of `big` at which sums and products wrap.
const BIG: [i32; 8] = [0, 1, 1 << 30, i32::MAX - 2, i32::MAX, i32::MIN, i32::MIN + 2, -1 << 30];

#[test]
fn every_loop_is_accepted() {
    let refused = LOOPS.lines().filter(|body| check(body).is_err()).collect_vec();
    assert!(refused.is_empty(), "{refused:#?}");
}

#[test]
fn nothing_that_is_accepted_races() {
    let (loops, mut random) = (LOOPS.lines().collect_vec(), Rng::with_seed(0));
    let (mut accepted, mut caught, mut doubted) = (0, 0, 0);
    for body in loops.iter().cycle().take(MUTANTS) {
        let body = (0..random.u8(1..3)).fold(body.to_string(), |it, _| mutant(&it, &mut random));
        match check(&body) {
            Ok(mut checked) => {
                let entry = &mut checked.module.entries[0];
                check_wraps(&mut entry.function, &entry.interface);
                assert_eq!(race(&checked, &mut random), None, "in {body}");
                accepted += 1;
            }
            Err(codes) if codes.iter().all(|&code| code == Code::Race) => {
                let waived = check(&body.replace("forall", "#[allow(race)] forall"));
                match race(&waived.expect("it broke no other rule"), &mut random) {
                    Some(_) => caught += 1,
                    None => doubted += 1,
                }
            }
            Err(_) => {}
        }
    }
    // The test has teeth only if many pass, and if the search finds the races of the others.
    let counts = format!("{accepted} accepted, {caught} rightly refused, {doubted} perhaps not");
    assert!(accepted > MUTANTS / 4 && caught > MUTANTS / 5 && caught > 2 * doubted, "{counts}");
}

fn check(body: &str) -> Result<Checked, Vec<Code>> {
    // The reference device stops at a fault, so this cuts short a loop that has become long.
    let body = body.replace('{', "{ assert(atomic_add(steps[0], 1) < 300);");
    let source = format!(
        "kernel test(M: i32, n: i32, p: i32, big: i32, x: i32[N],
            inout y: i32[T], inout a: i32[R, C], inout steps: i32[1]) {{ {body} }}"
    );
    compile::check("test.qn", source, &Options::default()).map_err(|rejected| {
        rejected.diagnostics.iter().filter(|it| it.is_error()).map(|it| it.code).collect()
    })
}

/// The same text with one word changed for another, or one number moved by one.
fn mutant(text: &str, random: &mut Rng) -> String {
    let class = |c: &char| (c.is_alphanumeric() || *c == '_', "+-*/%&|^<>=!".contains(*c));
    let chunks = text.chars().chunk_by(class);
    let mut words = chunks.into_iter().map(|(_, word)| word.collect::<String>()).collect_vec();
    loop {
        let at = random.usize(..words.len());
        let word = &mut words[at];
        let Some(row) = WORDS.iter().position(|row| row.split(' ').contains(&word.as_str())) else {
            continue;
        };
        *word = match random.choice(["+", "-"]).filter(|_| row == 0 && random.bool()) {
            Some(sign) => format!("({word} {sign} 1)"),
            None => random.choice(WORDS[row].split(' ').collect_vec()).unwrap().into(),
        };
        return words.concat();
    }
}

/// A race that the reference device sees on some random arguments.
fn race(Checked { sources, module, .. }: &Checked, random: &mut Rng) -> Option<String> {
    let entry = &module.entries[0];
    (0..RUNS).find_map(|_| {
        let scalars =
            [random.i32(0..9), random.i32(-1..7), random.i32(-2..6), random.choice(BIG).unwrap()];
        let constants =
            scalars.map(|it| Constant::splat(Type::I32, Scalar::I32.encode_integer(it.into())));
        let x = (0..random.usize(..10)).map(|_| random.i32(-2..9)).collect_vec();
        let mut extent = |ample| if random.u8(..3) == 0 { random.usize(1..10) } else { ample };
        let shapes = [vec![extent(256)], vec![extent(12), extent(12)], vec![1]];
        let mut tensors = vec![Tensor::from_slice([x.len()], &x).unwrap()];
        tensors.extend(shapes.iter().map(|it| Tensor::zeros(Scalar::I32, &it[..]).unwrap()));
        let arrays = tensors.iter().enumerate();
        let arrays =
            arrays.map(|(allocation, it)| Given::Array(it.view(), Place { allocation, start: 0 }));
        let given = constants.iter().map(Given::Value).chain(arrays).collect_vec();
        let binding = plan::bind(&entry.interface, &given).ok()?;
        let tensors = tensors.into_iter().map(Some);
        let mut memory = scalars.iter().map(|_| None).chain(tensors).collect_vec();
        let subject = Subject { sources, entry, float: FloatMode::Default };
        let error = reference::run(subject, &binding, &mut memory, &mut String::new()).err()?;
        (error.message().contains("data race"))
            .then(|| format!("{error}, for {scalars:?}, {x:?} and {shapes:?}"))
    })
}
