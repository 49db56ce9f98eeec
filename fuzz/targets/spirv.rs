#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| quern::fuzzing::spirv(bytes));
