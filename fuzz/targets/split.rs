#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| quern::fuzzing::split(text));
