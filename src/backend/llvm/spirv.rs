//! Drives LLVM's SPIR-V target, for which inkwell has no feature.
//!
//! That target keeps its per-module state in a static, `SPIRVModuleAnalysis::MAI`, and clears only
//! some of it between modules (LLVM issue 160613). Two threads at once crash it, and on one thread
//! stale ids silently spoil later modules. So emission takes a lock, and afterwards puts the static
//! back exactly as it was before the first module, which makes each module a process's first.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::sync::{Mutex, Once, PoisonError};

use inkwell::OptimizationLevel;
use inkwell::llvm_sys::support::LLVMParseCommandLineOptions;
use inkwell::module::Module;
use inkwell::targets::{CodeModel, FileType, RelocMode, Target, TargetMachine, TargetTriple};

use super::trim::PRINTF_EXTENSION;

/// Version 1.0 is the only one that every driver with SPIR-V must take.
const TRIPLE: &str = "spirv64v1.0-unknown-unknown";

/// The size of the static, which the build script reads from the library being linked.
const STATE_BYTES: usize = match usize::from_str_radix(env!("QUERN_SPIRV_STATE_BYTES"), 10) {
    Ok(bytes) => bytes,
    Err(_) => panic!("the build script gives a number"),
};

type State = MaybeUninit<[u8; STATE_BYTES]>;

unsafe extern "C" {
    fn LLVMInitializeSPIRVTargetInfo();
    fn LLVMInitializeSPIRVTarget();
    fn LLVMInitializeSPIRVTargetMC();
    fn LLVMInitializeSPIRVAsmPrinter();

    #[link_name = "_ZN4llvm19SPIRVModuleAnalysis3MAIE"]
    static mut STATE: State;

    #[link_name = "_ZN4llvm5SPIRV18ModuleAnalysisInfoD2Ev"]
    fn destroy(state: *mut State);
}

pub fn machine() -> TargetMachine {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(register);
    let triple = TargetTriple::create(TRIPLE);
    let target = Target::from_triple(&triple).expect("the target was just registered");
    // Any higher level runs passes whose output drivers refuse.
    let level = OptimizationLevel::None;
    target
        .create_target_machine(&triple, "", "", level, RelocMode::Default, CodeModel::Default)
        .expect("the target takes its own triple")
}

fn register() {
    // LLVM takes extensions only from its command line.
    let option = CString::new(format!("--spirv-ext=+{PRINTF_EXTENSION}")).expect("it has no zero");
    let arguments = [c"quern".as_ptr(), option.as_ptr()];
    // SAFETY: these fill in LLVM's registry and options, which nothing reads until they return.
    unsafe {
        LLVMInitializeSPIRVTargetInfo();
        LLVMInitializeSPIRVTarget();
        LLVMInitializeSPIRVTargetMC();
        LLVMInitializeSPIRVAsmPrinter();
        LLVMParseCommandLineOptions(arguments.len() as i32, arguments.as_ptr(), c"".as_ptr());
    }
}

pub fn emit(module: &Module, machine: &TargetMachine) -> Vec<u8> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let state = &raw mut STATE;
    // SAFETY: the lock excludes every other user of the static, which is `STATE_BYTES` long.
    let fresh = unsafe { state.read() };
    let object = machine.write_to_memory_buffer(module, FileType::Object);
    // SAFETY: a newly constructed state owns no heap memory, and points only into itself. So its
    // bytes, back at the same address, are a newly constructed state again.
    unsafe {
        destroy(state);
        state.write(fresh);
    }
    object.expect("the target writes objects").as_slice().to_vec()
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::{env, fs, thread};

    use crate::backend::llvm::spirv;
    use crate::compile::{Options, check};
    use crate::types::FloatMode;

    /// They differ in their types, constants, functions and extended instructions.
    const PROGRAMS: [&str; 4] = [
        "map f(a: f32) -> f32 { exp(a) * 2.0 + 1.0 }",
        "map f(a: u8x3, x) -> i64 { (a.x + a.z) as i64 * x as i64 }",
        "kernel f(x: f64[N], out s: f64[]) { s[] = sum(sqrt(x[i]) for i in 0..N); }",
        "kernel f(inout x: i32[4]) {
            launch global(4) local(4) { x[get_local_id(0)] = work_group_reduce_max(7); }
        }",
    ];

    /// Tells a run of the test that it is the fresh process for one program.
    const FRESH: &str = "QUERN_TEST_FRESH_MODULE";

    #[test]
    fn every_module_has_the_bytes_of_a_fresh_process() {
        let options = Options { unscheduled: true, ..Options::default() };
        let programs = PROGRAMS.map(|text| {
            let checked = check("test.qn", text.into(), &options).ok().expect("it is correct");
            checked.lower(&options).expect("it lowers").kernels
        });
        let emit = |index: usize| spirv(&programs[index], FloatMode::Default);
        if let Ok(index) = env::var(FRESH) {
            return fs::write(&index, emit(index.parse().unwrap())).unwrap();
        }

        let (folder, test) = (tempfile::tempdir().unwrap(), thread::current());
        let fresh = [0, 1, 2, 3].map(|index: usize| {
            let mut process = Command::new(env::current_exe().unwrap());
            process.args(["--exact", test.name().unwrap()]).env(FRESH, index.to_string());
            assert!(process.current_dir(&folder).output().unwrap().status.success());
            fs::read(folder.path().join(index.to_string())).unwrap()
        });
        thread::scope(|scope| {
            for seed in 0..4 {
                let (fresh, mut random) = (&fresh, fastrand::Rng::with_seed(seed));
                scope.spawn(move || {
                    for index in (0..12).map(|_| random.usize(..PROGRAMS.len())) {
                        assert!(emit(index) == fresh[index], "module {index} differs");
                    }
                });
            }
        });
    }
}
