//! Host tensors: strings, views, comparison and files.

use std::fs;

use pretty_assertions::assert_eq;
use quern::Scalar::{self, *};
use quern::{PrintMode, Tensor, Tolerance, element_size, parse_shape};

const SCALARS: [Scalar; 12] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64];

fn parse(text: &str) -> Tensor {
    text.parse().unwrap()
}

/// Any bits at all, with runs of zeros and ones to reach denormals, infinities and limits.
fn random_bits(random: &mut fastrand::Rng, scalar: Scalar) -> Tensor {
    let shape: Vec<usize> = (0..random.usize(..4)).map(|_| random.usize(..6)).collect();
    let byte = |_| [0, 0x7f, 0x80, 0xff, random.u8(..), random.u8(..)][random.usize(..6)];
    let bytes: Vec<u8> = (0..shape.iter().product::<usize>() * scalar.size()).map(byte).collect();
    Tensor::from_bytes(scalar, shape, &bytes).unwrap()
}

fn assert_same_but_for_nan_payloads(found: &Tensor, wanted: &Tensor) {
    assert_eq!((found.scalar(), found.shape()), (wanted.scalar(), wanted.shape()));
    let is_nan = |it: &Tensor| it.cast(F64).unwrap().to_vec().unwrap().into_iter().map(f64::is_nan);
    let [found_bytes, wanted_bytes] =
        [found, wanted].map(|it| it.as_bytes().unwrap().chunks(it.scalar().size()));
    for ((a, b), nans) in found_bytes.zip(wanted_bytes).zip(is_nan(found).zip(is_nan(wanted))) {
        assert!(a == b || nans == (true, true), "{a:02x?} is not {b:02x?} in {wanted:?}");
    }
}

#[test]
fn memory_is_taken_over_and_seen_as_other_scalars_where_it_lies() {
    /// Bytes that start on 128, or so many after.
    struct Placed(Vec<u8>, usize);
    impl Placed {
        fn range(&self) -> std::ops::Range<usize> {
            let start = self.0.as_ptr().align_offset(128) + self.1;
            start..start + 11
        }
    }
    impl AsRef<[u8]> for Placed {
        fn as_ref(&self) -> &[u8] {
            &self.0[self.range()]
        }
    }
    impl AsMut<[u8]> for Placed {
        fn as_mut(&mut self) -> &mut [u8] {
            let range = self.range();
            &mut self.0[range]
        }
    }
    let mut memory = Placed(vec![0; 256], 0);
    memory.as_mut()[2..6].copy_from_slice(&[7u16, 300].map(u16::to_ne_bytes).concat());
    let address = memory.as_ref()[2..].as_ptr();
    let bytes = Tensor::from_memory(memory).unwrap();
    let halves = bytes.slice(0, 2..6).unwrap().reinterpret(U16).unwrap();
    assert_eq!(halves, parse("2xu16=7,300"));
    assert_eq!(halves.as_bytes().unwrap().as_ptr(), address);
    assert_eq!(halves.with_strides([2], [2], 2).unwrap(), parse("2xu16=300,0"));
    assert!(halves.with_strides([1], [1], 5).is_err());

    let refusal = |tensor: &Tensor, scalar| tensor.reinterpret(scalar).unwrap_err().to_string();
    assert_eq!(refusal(&halves, F32), "the bytes 2..6 are not whole, aligned scalars of f32");
    assert!(refusal(&bytes, Bool).starts_with("cannot reinterpret"));
    assert!(refusal(&bytes.step_by(0, 2).unwrap(), U8).contains("strides [2]"));
    assert!(Tensor::from_memory(Placed(vec![0; 256], 1)).is_err());
}

#[test]
fn printing_and_parsing_keep_every_bit() {
    let mut random = fastrand::Rng::with_seed(5);
    for scalar in SCALARS.into_iter().cycle().take(3000) {
        let tensor = random_bits(&mut random, scalar);
        assert_same_but_for_nan_payloads(&parse(&tensor.to_string()), &tensor);
        let hex = parse(&tensor.display(PrintMode::Bytes, usize::MAX).unwrap().to_string());
        assert_eq!((hex.shape(), hex.as_bytes()), (tensor.shape(), tensor.as_bytes()));
    }
    let every_half =
        Tensor::from_fn([1 << 16], |bits| quern::half::f16::from_bits(bits as u16)).unwrap();
    assert_same_but_for_nan_payloads(&parse(&every_half.to_string()), &every_half);
}

#[test]
fn no_text_makes_the_parser_panic() {
    let pieces =
        ["2", "0", "x", "=", "f32", "si8", "bool", "-", " ", "\n", "[", "é", "ff", ".", "\u{feff}"];
    let mut random = fastrand::Rng::with_seed(6);
    let accepted = (0..20_000).filter(|_| {
        let text: String = (0..random.usize(..7)).map(|_| random.choice(pieces).unwrap()).collect();
        text.parse::<Tensor>()
            .inspect_err(|error| assert!(error.render().starts_with("error")))
            .is_ok()
    });
    assert!(accepted.count() > 100);
}

#[test]
fn the_parts_of_a_string_parse_alone() {
    assert_eq!(["f16", "si64", "i1", "4"].map(|name| element_size(name).unwrap()), [2, 8, 1, 4]);
    assert_eq!([" 2 x 0x3", ""].map(|text| parse_shape(text).unwrap()), [vec![2, 0, 3], vec![]]);
    assert_eq!("u".parse(), Ok(PrintMode::Unsigned));
    assert_eq!(parse_shape("2x-1").unwrap_err().position(), Some(("<text>", 1, 3)));
    assert!(element_size("3").is_err() && "x".parse::<PrintMode>().is_err());
}

#[test]
fn views_cannot_leave_their_memory() {
    let grid = parse("2x3xi32=0 1 2 3 4 5");
    let failures = [
        grid.slice(0, 1..3),
        grid.slice(2, ..),
        grid.select(1, usize::MAX),
        grid.step_by(0, 0),
        grid.permute(&[0, 0]),
        grid.broadcast([4, 3]),
        grid.broadcast([3]),
        grid.reshape([7]),
        grid.transpose().reshape([6]),
        grid.with_strides([2, 3], [3, 1], 1),
        grid.with_strides([2], [-1], 0),
        grid.with_strides([3], [isize::MAX], 0),
        grid.with_layout("NCHW"),
        grid.to_layout("HW"),
    ];
    assert_eq!(failures.iter().position(Result::is_ok), None);
    assert_eq!(grid.step_by(1, isize::MIN).unwrap(), parse("2x1xi32=2 5"));
}

#[test]
fn changing_a_tensor_leaves_its_views_alone() {
    let mut row = parse("3xu8=1 2 3");
    let backwards = row.step_by(0, -1).unwrap();
    row.as_mut_slice::<u8>().unwrap()[0] = 9;
    assert_eq!((row, backwards), (parse("3xu8=9 2 3"), parse("3xu8=3 2 1")));
}

#[test]
fn comparison_counts_the_differences_and_names_the_worst() {
    let compare = |found, wanted| {
        parse(found).compare(&parse(wanted), Tolerance::usual(F32)).map_err(|it| it.to_string())
    };
    assert_eq!(compare("4xf32=nan inf 1000.1 -0", "4xf32=nan inf 1000 0"), Ok(()));
    let worst = "2 of 4 elements differ; the worst is at [1, 0]: expected 3, found 5";
    assert_eq!(compare("2x2xf32=1.1 2 5 4", "2x2xf32=1 2 3 4").unwrap_err(), worst);
    for (found, wanted) in [
        ("f32=nan", "f32=0"),
        ("f32=3e38", "f32=inf"),
        ("u64=18446744073709551615", "u64=18446744073709551614"),
        ("1xf32", "f32"),
    ] {
        assert!(compare(found, wanted).is_err(), "{found} passed for {wanted}");
    }
}

#[test]
fn every_format_keeps_every_type() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(7));
    for name in ["t.npy", "t.npz:key", "t.safetensors:key", "t.txt", "t.bin"] {
        for scalar in SCALARS.into_iter().cycle().take(36) {
            let (path, tensor) =
                (folder.path().join(name), random_bits(&mut random, scalar).transpose());
            tensor.save(&path).unwrap();
            let read = match name {
                "t.bin" => Tensor::load_raw(&path, scalar, tensor.shape()),
                _ => Tensor::load(&path),
            };
            assert_same_but_for_nan_payloads(&read.unwrap(), &tensor.to_packed().unwrap());
        }
    }
}

#[test]
fn a_cut_file_is_an_error_and_a_damaged_one_is_no_panic() {
    let folder = tempfile::tempdir().unwrap();
    let tensor = Tensor::random(U8, [4, 5, 3], 1).unwrap();
    for name in ["t.npy", "t.npz", "t.safetensors", "t.png", "t.jpg"] {
        let path = folder.path().join(name);
        tensor.save(&path).unwrap();
        let (whole, intact) = (fs::read(&path).unwrap(), Tensor::load(&path).unwrap());
        for at in 0..whole.len() {
            fs::write(&path, &whole[..at]).unwrap();
            match Tensor::load(&path) {
                // What follows a PNG's pixels is not needed.
                Ok(read) => assert_eq!((name, &read), ("t.png", &intact)),
                Err(error) => assert!(error.message().contains(name), "{error}"),
            }
            let mut damaged = whole.clone();
            damaged[at] ^= 0x09;
            fs::write(&path, damaged).unwrap();
            if let (Ok(read), "t.npz" | "t.png") = (Tensor::load(&path), name) {
                assert_eq!(read, intact, "the checksum of {name} missed byte {at}");
            }
        }
    }
}
