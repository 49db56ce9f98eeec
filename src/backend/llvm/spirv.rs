//! Drives LLVM's SPIR-V target, for which inkwell has no feature.
//!
//! That target keeps its per-module state in a static, `SPIRVModuleAnalysis::MAI`, and clears only
//! some of it between modules (LLVM issue 160613). Two threads at once crash it, and on one thread
//! stale ids silently spoil later modules. So emission takes a lock, and afterwards puts the static
//! back exactly as it was before the first module, which makes each module a process's first.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::{Mutex, Once, PoisonError};

use inkwell::OptimizationLevel;
use inkwell::module::Module;
use inkwell::targets::{CodeModel, FileType, RelocMode, Target, TargetMachine, TargetTriple};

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
    // SAFETY: these only fill in LLVM's registry of targets, which nothing reads until they return.
    REGISTER.call_once(|| unsafe {
        LLVMInitializeSPIRVTargetInfo();
        LLVMInitializeSPIRVTarget();
        LLVMInitializeSPIRVTargetMC();
        LLVMInitializeSPIRVAsmPrinter();
    });
    let triple = TargetTriple::create(TRIPLE);
    let target = Target::from_triple(&triple).expect("the target was just registered");
    // Any higher level runs passes whose output drivers refuse.
    let level = OptimizationLevel::None;
    target
        .create_target_machine(&triple, "", "", level, RelocMode::Default, CodeModel::Default)
        .expect("the target takes its own triple")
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
