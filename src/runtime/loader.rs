//! OpenCL's entry points, forwarded to a loader that is opened on first use.
//!
//! Linking the loader would stop a program from starting without it, even to compile, or with one
//! that is older than its newest function. These definitions stand in for it in the whole program,
//! so they cover all that a loader of OpenCL 3.0 exports, not only what Quern calls. With no loader
//! there are no platforms.

#![allow(non_snake_case)]

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::LazyLock;

use libloading::Library;
use ocl::ffi::{CL_INVALID_OPERATION, CL_PLATFORM_NOT_FOUND_KHR};

/// Every handle, pointer and callback is passed in the same way.
type Ptr = *mut c_void;

/// Where the loader may be, in the order tried.
const PLACES: &[&str] = if cfg!(windows) {
    &["OpenCL.dll"]
} else if cfg!(target_os = "macos") {
    &["/System/Library/Frameworks/OpenCL.framework/OpenCL"]
} else if cfg!(target_os = "android") {
    // An app may open a vendor's library only by its bare name. `adb shell` may need the path.
    &[
        "libOpenCL.so",
        "libGLES_mali.so",
        "libmali.so",
        "libPVROCL.so",
        "/vendor/lib64/libOpenCL.so",
        "/vendor/lib64/egl/libGLES_mali.so",
        "/vendor/lib64/libPVROCL.so",
        "/system/lib64/libOpenCL.so",
        "/vendor/lib/libOpenCL.so",
        "/vendor/lib/egl/libGLES_mali.so",
        "/vendor/lib/libPVROCL.so",
    ]
} else {
    &["libOpenCL.so.1", "libOpenCL.so"]
};

/// It is never closed. A phone may have a graphics library of one of these names with no OpenCL.
static LOADER: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: these are ordinary libraries, and the symbol is only looked for.
    let mut opened = PLACES.iter().filter_map(|&place| unsafe { Library::new(place) }.ok());
    opened.find(|library| unsafe { library.get::<Ptr>("clGetPlatformIDs") }.is_ok())
});

/// # Safety
/// `F` must be the type of the function called `name`.
unsafe fn find<F: Copy>(name: &str) -> Option<F> {
    // Tools such as Oclgrind preload their own definitions, which must win.
    #[cfg(target_os = "linux")]
    {
        const RTLD_NEXT: Ptr = std::ptr::without_provenance_mut(usize::MAX);
        // SAFETY: `dlsym` takes this handle, and nothing else is given it.
        let next = unsafe { libloading::os::unix::Library::from_raw(RTLD_NEXT) };
        if let Ok(preloaded) = unsafe { std::mem::ManuallyDrop::new(next).get(name) } {
            return Some(*preloaded);
        }
    }
    unsafe { LOADER.as_ref()?.get(name) }.ok().map(|found| *found)
}

/// Defines each function. If it is not found, `$missing` makes the result from the last argument.
macro_rules! forward {
    (-> $result:ty, $missing:expr; $($name:ident($($ty:ty),*);)*) => {
        $(forward!($name $result, $missing; [] [a b c d e f g h i j k l m n] () $($ty,)*);)*
    };
    // Gives the next argument a name.
    ($name:ident $result:ty, $missing:expr;
        [$($done:tt)*] [$next:ident $($names:ident)*] $last:tt $ty:ty, $($rest:ty,)*) => {
        forward!($name $result, $missing; [$($done)* $next: $ty,] [$($names)*] $next $($rest,)*);
    };
    ($name:ident $result:ty, $missing:expr; [$($argument:ident: $ty:ty,)*] $names:tt $last:tt) => {
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name($($argument: $ty),*) -> $result {
            type Function = unsafe extern "system" fn($($ty),*) -> $result;
            // SAFETY: these are the types in OpenCL's headers, and the caller keeps its rules.
            static REAL: LazyLock<Option<Function>> =
                LazyLock::new(|| unsafe { find(stringify!($name)) });
            match *REAL {
                Some(real) => unsafe { real($($argument),*) },
                None => $missing($last),
            }
        }
    };
}

fn no_status<T>(_: T) -> i32 {
    if LOADER.is_some() { CL_INVALID_OPERATION } else { CL_PLATFORM_NOT_FOUND_KHR }
}

fn no_object(status: *mut i32) -> Ptr {
    // SAFETY: OpenCL's callers pass null or a place for the status.
    if let Some(status) = unsafe { status.as_mut() } {
        *status = no_status(());
    }
    null_mut()
}

fn no_address<T>(_: T) -> Ptr {
    null_mut()
}

fn nothing<T>(_: T) {}

forward! {
    -> i32, no_status;
    clBuildProgram(Ptr, u32, Ptr, Ptr, Ptr, Ptr);
    clCompileProgram(Ptr, u32, Ptr, Ptr, u32, Ptr, Ptr, Ptr, Ptr);
    clCreateKernelsInProgram(Ptr, u32, Ptr, Ptr);
    clCreateSubDevices(Ptr, Ptr, u32, Ptr, Ptr);
    clCreateSubDevicesEXT(Ptr, Ptr, u32, Ptr, Ptr);
    clEnqueueAcquireEGLObjectsKHR(Ptr, u32, Ptr, u32, Ptr, Ptr);
    clEnqueueAcquireGLObjects(Ptr, u32, Ptr, u32, Ptr, Ptr);
    clEnqueueBarrier(Ptr);
    clEnqueueBarrierWithWaitList(Ptr, u32, Ptr, Ptr);
    clEnqueueCopyBuffer(Ptr, Ptr, Ptr, usize, usize, usize, u32, Ptr, Ptr);
    clEnqueueCopyBufferRect(Ptr, Ptr, Ptr, Ptr, Ptr, Ptr, usize, usize, usize, usize, u32, Ptr, Ptr);
    clEnqueueCopyBufferToImage(Ptr, Ptr, Ptr, usize, Ptr, Ptr, u32, Ptr, Ptr);
    clEnqueueCopyImage(Ptr, Ptr, Ptr, Ptr, Ptr, Ptr, u32, Ptr, Ptr);
    clEnqueueCopyImageToBuffer(Ptr, Ptr, Ptr, Ptr, Ptr, usize, u32, Ptr, Ptr);
    clEnqueueFillBuffer(Ptr, Ptr, Ptr, usize, usize, usize, u32, Ptr, Ptr);
    clEnqueueFillImage(Ptr, Ptr, Ptr, Ptr, Ptr, u32, Ptr, Ptr);
    clEnqueueMarker(Ptr, Ptr);
    clEnqueueMarkerWithWaitList(Ptr, u32, Ptr, Ptr);
    clEnqueueMigrateMemObjects(Ptr, u32, Ptr, u64, u32, Ptr, Ptr);
    clEnqueueNDRangeKernel(Ptr, Ptr, u32, Ptr, Ptr, Ptr, u32, Ptr, Ptr);
    clEnqueueNativeKernel(Ptr, Ptr, Ptr, usize, u32, Ptr, Ptr, u32, Ptr, Ptr);
    clEnqueueReadBuffer(Ptr, Ptr, u32, usize, usize, Ptr, u32, Ptr, Ptr);
    clEnqueueReadBufferRect(
        Ptr, Ptr, u32, Ptr, Ptr, Ptr, usize, usize, usize, usize, Ptr, u32, Ptr, Ptr
    );
    clEnqueueReadImage(Ptr, Ptr, u32, Ptr, Ptr, usize, usize, Ptr, u32, Ptr, Ptr);
    clEnqueueReleaseEGLObjectsKHR(Ptr, u32, Ptr, u32, Ptr, Ptr);
    clEnqueueReleaseGLObjects(Ptr, u32, Ptr, u32, Ptr, Ptr);
    clEnqueueSVMFree(Ptr, u32, Ptr, Ptr, Ptr, u32, Ptr, Ptr);
    clEnqueueSVMMap(Ptr, u32, u64, Ptr, usize, u32, Ptr, Ptr);
    clEnqueueSVMMemFill(Ptr, Ptr, Ptr, usize, usize, u32, Ptr, Ptr);
    clEnqueueSVMMemcpy(Ptr, u32, Ptr, Ptr, usize, u32, Ptr, Ptr);
    clEnqueueSVMMigrateMem(Ptr, u32, Ptr, Ptr, u64, u32, Ptr, Ptr);
    clEnqueueSVMUnmap(Ptr, Ptr, u32, Ptr, Ptr);
    clEnqueueTask(Ptr, Ptr, u32, Ptr, Ptr);
    clEnqueueUnmapMemObject(Ptr, Ptr, Ptr, u32, Ptr, Ptr);
    clEnqueueWaitForEvents(Ptr, u32, Ptr);
    clEnqueueWriteBuffer(Ptr, Ptr, u32, usize, usize, Ptr, u32, Ptr, Ptr);
    clEnqueueWriteBufferRect(
        Ptr, Ptr, u32, Ptr, Ptr, Ptr, usize, usize, usize, usize, Ptr, u32, Ptr, Ptr
    );
    clEnqueueWriteImage(Ptr, Ptr, u32, Ptr, Ptr, usize, usize, Ptr, u32, Ptr, Ptr);
    clFinish(Ptr);
    clFlush(Ptr);
    clGetCommandQueueInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetContextInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetDeviceAndHostTimer(Ptr, Ptr, Ptr);
    clGetDeviceIDs(Ptr, u64, u32, Ptr, Ptr);
    clGetDeviceInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetEventInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetEventProfilingInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetGLContextInfoKHR(Ptr, u32, usize, Ptr, Ptr);
    clGetGLObjectInfo(Ptr, Ptr, Ptr);
    clGetGLTextureInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetHostTimer(Ptr, Ptr);
    clGetImageInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetKernelArgInfo(Ptr, u32, u32, usize, Ptr, Ptr);
    clGetKernelInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetKernelSubGroupInfo(Ptr, Ptr, u32, usize, Ptr, usize, Ptr, Ptr);
    clGetKernelSubGroupInfoKHR(Ptr, Ptr, u32, usize, Ptr, usize, Ptr, Ptr);
    clGetKernelWorkGroupInfo(Ptr, Ptr, u32, usize, Ptr, Ptr);
    clGetMemObjectInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetPipeInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetPlatformIDs(u32, Ptr, Ptr);
    clGetPlatformInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetProgramBuildInfo(Ptr, Ptr, u32, usize, Ptr, Ptr);
    clGetProgramInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetSamplerInfo(Ptr, u32, usize, Ptr, Ptr);
    clGetSupportedImageFormats(Ptr, u64, u32, u32, Ptr, Ptr);
    clReleaseCommandQueue(Ptr);
    clReleaseContext(Ptr);
    clReleaseDevice(Ptr);
    clReleaseDeviceEXT(Ptr);
    clReleaseEvent(Ptr);
    clReleaseKernel(Ptr);
    clReleaseMemObject(Ptr);
    clReleaseProgram(Ptr);
    clReleaseSampler(Ptr);
    clRetainCommandQueue(Ptr);
    clRetainContext(Ptr);
    clRetainDevice(Ptr);
    clRetainDeviceEXT(Ptr);
    clRetainEvent(Ptr);
    clRetainKernel(Ptr);
    clRetainMemObject(Ptr);
    clRetainProgram(Ptr);
    clRetainSampler(Ptr);
    clSetCommandQueueProperty(Ptr, u64, u32, Ptr);
    clSetContextDestructorCallback(Ptr, Ptr, Ptr);
    clSetDefaultDeviceCommandQueue(Ptr, Ptr, Ptr);
    clSetEventCallback(Ptr, i32, Ptr, Ptr);
    clSetKernelArg(Ptr, u32, usize, Ptr);
    clSetKernelArgSVMPointer(Ptr, u32, Ptr);
    clSetKernelExecInfo(Ptr, u32, usize, Ptr);
    clSetMemObjectDestructorCallback(Ptr, Ptr, Ptr);
    clSetProgramReleaseCallback(Ptr, Ptr, Ptr);
    clSetProgramSpecializationConstant(Ptr, u32, usize, Ptr);
    clSetUserEventStatus(Ptr, i32);
    clUnloadCompiler();
    clUnloadPlatformCompiler(Ptr);
    clWaitForEvents(u32, Ptr);
}

forward! {
    -> Ptr, no_object;
    clCloneKernel(Ptr, *mut i32);
    clCreateBuffer(Ptr, u64, usize, Ptr, *mut i32);
    clCreateBufferWithProperties(Ptr, Ptr, u64, usize, Ptr, *mut i32);
    clCreateCommandQueue(Ptr, Ptr, u64, *mut i32);
    clCreateCommandQueueWithProperties(Ptr, Ptr, Ptr, *mut i32);
    clCreateContext(Ptr, u32, Ptr, Ptr, Ptr, *mut i32);
    clCreateContextFromType(Ptr, u64, Ptr, Ptr, *mut i32);
    clCreateEventFromEGLSyncKHR(Ptr, Ptr, Ptr, *mut i32);
    clCreateEventFromGLsyncKHR(Ptr, Ptr, *mut i32);
    clCreateFromEGLImageKHR(Ptr, Ptr, Ptr, u64, Ptr, *mut i32);
    clCreateFromGLBuffer(Ptr, u64, u32, *mut i32);
    clCreateFromGLRenderbuffer(Ptr, u64, u32, *mut i32);
    clCreateFromGLTexture(Ptr, u64, u32, i32, u32, *mut i32);
    clCreateFromGLTexture2D(Ptr, u64, u32, i32, u32, *mut i32);
    clCreateFromGLTexture3D(Ptr, u64, u32, i32, u32, *mut i32);
    clCreateImage(Ptr, u64, Ptr, Ptr, Ptr, *mut i32);
    clCreateImage2D(Ptr, u64, Ptr, usize, usize, usize, Ptr, *mut i32);
    clCreateImage3D(Ptr, u64, Ptr, usize, usize, usize, usize, usize, Ptr, *mut i32);
    clCreateImageWithProperties(Ptr, Ptr, u64, Ptr, Ptr, Ptr, *mut i32);
    clCreateKernel(Ptr, Ptr, *mut i32);
    clCreatePipe(Ptr, u64, u32, u32, Ptr, *mut i32);
    clCreateProgramWithBinary(Ptr, u32, Ptr, Ptr, Ptr, Ptr, *mut i32);
    clCreateProgramWithBuiltInKernels(Ptr, u32, Ptr, Ptr, *mut i32);
    clCreateProgramWithIL(Ptr, Ptr, usize, *mut i32);
    clCreateProgramWithSource(Ptr, u32, Ptr, Ptr, *mut i32);
    clCreateSampler(Ptr, u32, u32, u32, *mut i32);
    clCreateSamplerWithProperties(Ptr, Ptr, *mut i32);
    clCreateSubBuffer(Ptr, u64, u32, Ptr, *mut i32);
    clCreateUserEvent(Ptr, *mut i32);
    clEnqueueMapBuffer(Ptr, Ptr, u32, u64, usize, usize, u32, Ptr, Ptr, *mut i32);
    clEnqueueMapImage(Ptr, Ptr, u32, u64, Ptr, Ptr, Ptr, Ptr, u32, Ptr, Ptr, *mut i32);
    clLinkProgram(Ptr, u32, Ptr, Ptr, u32, Ptr, Ptr, Ptr, *mut i32);
}

forward! {
    -> Ptr, no_address;
    clGetExtensionFunctionAddress(Ptr);
    clGetExtensionFunctionAddressForPlatform(Ptr, Ptr);
    clSVMAlloc(Ptr, u64, usize, u32);
}

forward! {
    -> (), nothing;
    clSVMFree(Ptr, Ptr);
}
