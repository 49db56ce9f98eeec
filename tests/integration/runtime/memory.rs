//! Views, layouts, shared memory and the caller's own OpenCL objects.

use std::io::{self, Write};

use pretty_assertions::assert_eq;
use quern::{Device, DeviceTensor, ErrorKind, Layout, Scalar, Tensor, TensorOf, ocl};

use super::{Rig, text};

fn counting(rig: &Rig, shape: &[usize]) -> DeviceTensor {
    rig.device.upload(&Tensor::from_fn(shape, |i| i as i32).unwrap()).unwrap()
}

#[test]
fn views_bind_as_they_are() -> quern::Result<()> {
    let Some(rig) = Rig::open() else { return Ok(()) };
    let (grid, zeros) = (counting(&rig, &[3, 4]), rig.device.zeros(Scalar::I32, [2, 2])?);
    for (view, wanted) in [
        (grid.slice(0, 1..)?.slice(1, 1..3)?, "[5 6][9 10]"),
        (grid.step_by(0, -2)?.step_by(1, 3)?, "[8 11][0 3]"),
        (grid.slice(0, ..2)?.slice(1, 2..)?.transpose(), "[2 6][3 7]"),
        (grid.select(1, 3)?.slice(0, 1..)?.broadcast([2, 2])?, "[7 11][7 11]"),
        (grid.with_strides([2, 2], [-5, -1], 11)?, "[11 10][6 5]"),
    ] {
        assert_eq!(text(&rig.add(&view, &zeros)), format!("2x2xi32={wanted}"));
        assert_eq!(text(&view), format!("2x2xi32={wanted}"));
    }
    assert_eq!(text(&rig.add(&grid.slice(0, 3..)?, &grid.slice(0, ..0)?)), "0x4xi32=");
    Ok(())
}

#[test]
fn views_of_a_typed_tensor_keep_its_type() -> quern::Result<()> {
    let Some(rig) = Rig::open() else { return Ok(()) };
    let grid = TensorOf::from_slice(&rig.device, [6], &[0u8, 1, 2, 3, 4, 5])?.reshape([2, 3])?;
    let view: TensorOf<u8> = grid.with_layout("HW")?.to_layout("WH")?.slice(0, 1..)?.transpose();
    assert_eq!(view.step_by(1, -1)?.to_vec()?, [2, 1, 5, 4]);
    let refusal = DeviceTensor::from(view).typed::<i8>().unwrap_err();
    assert_eq!(refusal.to_string(), "expected a tensor of i8, found 2x2xu8");
    Ok(())
}

#[test]
fn interleaved_slices_may_be_written_but_overlapping_ones_may_not() -> quern::Result<()> {
    let Some(rig) = Rig::open() else { return Ok(()) };
    let (add, row) = (rig.kernel("add"), counting(&rig, &[6]));
    let (even, odd) = (row.step_by(0, 2)?, row.slice(0, 1..)?.step_by(0, 2)?);
    let double_odd_into =
        |result| add.call().arg("a", &odd).arg("b", &odd).arg("result", result).launch();
    double_odd_into(&even)?;
    assert_eq!(text(&row), "6xi32=2 1 6 3 10 5");
    odd.write(&"3xi32=-1 -2 -3".parse()?)?;
    assert_eq!(text(&row), "6xi32=2 -1 6 -2 10 -3");

    let (front, repeated) = (row.slice(0, ..3)?, rig.upload("1xi32").broadcast([3])?);
    assert!(double_odd_into(&front).unwrap_err().message().contains("shares an element with `a`"));
    assert!(double_odd_into(&repeated).unwrap_err().message().contains("between its own elements"));
    Ok(())
}

#[test]
fn labelled_data_binds_by_its_roles() -> quern::Result<()> {
    let Some(rig) = Rig::open() else { return Ok(()) };
    let (sums, planar) =
        (rig.kernel("channel_sums"), counting(&rig, &[2, 2, 3]).with_layout("CHW")?);
    let y = sums.call().arg("x", &planar).launch()?.tensor("y")?;
    assert_eq!(text(&y), "3x2xi32=[3 15][5 17][7 19]");
    let wanted: Layout = "CW".parse()?;
    let y = sums.call().arg("x", &planar).arg("y", &wanted).launch()?.tensor("y")?;
    assert_eq!((text(&y).as_str(), y.layout()), ("2x3xi32=[3 5 7][15 17 19]", Some(&wanted)));
    // A map lines its tensors up with the first.
    assert_eq!(text(&rig.add(&y, &y.to_layout("WC")?)), "2x3xi32=[6 10 14][30 34 38]");
    Ok(())
}

#[test]
fn more_than_two_to_the_31_elements_are_addressed() -> quern::Result<()> {
    let Some(rig) = Rig::open() else { return Ok(()) };
    let last_column =
        |x: &DeviceTensor| rig.kernel("last_column").call().arg("x", x).launch()?.tensor("y");
    let repeated = rig.upload("3x1xu8=10 20 30").broadcast([3, i32::MAX as usize])?;
    assert_eq!(text(&last_column(&repeated)?), "3xu8=11 21 31");

    // Pages that are never touched cost nothing.
    const WIDTH: usize = (1 << 30) + 8;
    let mut real = Tensor::zeros(Scalar::U8, [2, WIDTH])?;
    real.as_mut_slice::<u8>()?[WIDTH - 1] = 4;
    real.as_mut_slice::<u8>()?[2 * WIDTH - 1] = 6;
    match rig.device.share(real) {
        Ok(real) => {
            assert_eq!(text(&last_column(&real)?), "2xu8=5 7");
            let backwards = real.with_strides([2, 1], [-(WIDTH as isize), 1], 2 * WIDTH - 1)?;
            assert_eq!(text(&last_column(&backwards)?), "2xu8=7 5");
        }
        Err(refusal) => {
            assert!(rig.device.info().max_buffer_bytes < 2 * WIDTH as u64, "{refusal}");
            assert_eq!(refusal.kind(), ErrorKind::Unsupported);
            writeln!(io::stderr(), "note: only strides were tested past 2^31: {refusal}").unwrap();
        }
    }
    Ok(())
}

#[test]
fn shared_memory_comes_back_without_a_copy_and_never_changes_a_clone() -> quern::Result<()> {
    let Some(rig) = Rig::open() else { return Ok(()) };
    let reverse = |host| {
        let x = rig.device.share(host)?;
        rig.kernel("reverse").call().arg("x", &x).launch()?;
        x.into_host()
    };
    let host: Tensor = "3xi32=1 2 3".parse()?;
    let address = host.as_bytes()?.as_ptr();
    let reversed = reverse(host)?;
    assert_eq!(reversed.as_bytes()?.as_ptr() == address, rig.device.info().shares_host_memory);
    assert_eq!(reverse(reversed.clone())?.to_string(), "3xi32=1 2 3");
    assert_eq!(reversed.to_string(), "3xi32=3 2 1");
    Ok(())
}

#[test]
fn the_callers_queue_and_buffers_are_used() -> Result<(), Box<dyn std::error::Error>> {
    let Some(stranger) = Rig::open() else { return Ok(()) };
    let id = ocl::Device::from(stranger.device.queue().device()?);
    let platform = stranger.device.context().platform()?.expect("the context names it");
    let context = ocl::Context::builder().platform(platform.into()).devices(id).build()?;
    let queue = ocl::Queue::new(&context, id, None)?;
    let rig = Rig::on(Device::from_queue(&queue)?);
    let buffer = |flags| {
        let values: Vec<i32> = (0..2048).collect();
        ocl::Buffer::builder()
            .queue(queue.clone())
            .flags(flags)
            .len(2048)
            .copy_host_slice(&values)
            .build()
    };
    let (own, read_only) = (buffer(ocl::MemFlags::READ_WRITE)?, buffer(ocl::MemFlags::READ_ONLY)?);

    let (x, add) = (rig.device.wrap(&own, Scalar::I32, [2048])?, rig.kernel("add"));
    let constants = rig.device.wrap(&read_only, Scalar::I32, [2048])?;
    add.call().arg("a", &constants).arg("b", &constants).arg("result", &x).launch()?;
    let mut seen = vec![0; 3];
    own.read(&mut seen).enq()?;
    assert_eq!(seen, [0, 2, 4]);

    let upper = own.create_sub_buffer(None, 1024, 1024)?;
    let upper = rig.device.wrap(&upper, Scalar::I32, [1024])?;
    let double_into = |a: &DeviceTensor, result: &DeviceTensor| {
        add.call().arg("a", a).arg("b", a).arg("result", result).launch().map(drop)
    };
    let refusal = |result: quern::Result<()>| result.unwrap_err().to_string();
    assert!(refusal(double_into(&x.slice(0, 1..1025)?, &upper)).contains("shares an element"));
    let lower = own.create_sub_buffer(None, [0], 1024)?;
    let lower = rig.device.wrap(&lower, Scalar::I32, [1024])?;
    assert!(refusal(double_into(&x.slice(0, 0..1024)?, &upper)).contains("its buffer overlaps"));
    double_into(&lower, &upper)?;
    assert!(refusal(double_into(&x, &constants)).contains("read-only"));
    assert!(refusal(rig.device.wrap(&own, Scalar::F64, [2048]).map(drop)).contains("16384 bytes"));
    assert!(
        refusal(stranger.device.wrap(&own, Scalar::I32, [1]).map(drop)).contains("another context")
    );
    Ok(())
}
