//! OpenCL's entry points, forwarded to a loader that is opened on first use.
//!
//! Linking the loader would stop a program from starting without it, even to compile. These
//! definitions stand in for it in the whole program, so they cover all that `ocl` declares, not
//! only what Quern calls. With no loader there are no platforms.

#![allow(non_snake_case)]

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::LazyLock;

use libloading::os::unix::Library;
use ocl::ffi::CL_PLATFORM_NOT_FOUND_KHR;

/// Every handle, pointer and callback is passed in the same way.
type Ptr = *mut c_void;

/// # Safety
/// `F` must be the type of the function called `name`.
unsafe fn find<F: Copy>(name: &str) -> Option<F> {
    const RTLD_NEXT: Ptr = without_provenance_mut(usize::MAX);
    // SAFETY: the loader is an ordinary library, and is never closed.
    static LOADER: LazyLock<Option<Library>> = LazyLock::new(|| {
        ["libOpenCL.so.1", "libOpenCL.so"].iter().find_map(|&it| unsafe { Library::new(it) }.ok())
    });
    // SAFETY: `dlsym` takes this handle, and nothing else is given it.
    unsafe {
        // Tools such as Oclgrind preload their own definitions, which must win.
        let preloaded = ManuallyDrop::new(Library::from_raw(RTLD_NEXT));
        preloaded.get(name).ok().or_else(|| LOADER.as_ref()?.get(name).ok()).map(|found| *found)
    }
}

/// Defines each function. Without a loader, `$missing` makes the result from the last argument.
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
    CL_PLATFORM_NOT_FOUND_KHR
}

fn no_object(status: *mut i32) -> Ptr {
    // SAFETY: OpenCL's callers pass null or a place for the status.
    if let Some(status) = unsafe { status.as_mut() } {
        *status = CL_PLATFORM_NOT_FOUND_KHR;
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
    clReleaseEvent(Ptr);
    clReleaseKernel(Ptr);
    clReleaseMemObject(Ptr);
    clReleaseProgram(Ptr);
    clReleaseSampler(Ptr);
    clRetainCommandQueue(Ptr);
    clRetainContext(Ptr);
    clRetainDevice(Ptr);
    clRetainEvent(Ptr);
    clRetainKernel(Ptr);
    clRetainMemObject(Ptr);
    clRetainProgram(Ptr);
    clRetainSampler(Ptr);
    clSetDefaultDeviceCommandQueue(Ptr, Ptr, Ptr);
    clSetEventCallback(Ptr, i32, Ptr, Ptr);
    clSetKernelArg(Ptr, u32, usize, Ptr);
    clSetKernelArgSVMPointer(Ptr, u32, Ptr);
    clSetKernelExecInfo(Ptr, u32, usize, Ptr);
    clSetMemObjectDestructorCallback(Ptr, Ptr, Ptr);
    clSetUserEventStatus(Ptr, i32);
    clUnloadCompiler();
    clWaitForEvents(u32, Ptr);
}

forward! {
    -> Ptr, no_object;
    clCloneKernel(Ptr, *mut i32);
    clCreateBuffer(Ptr, u64, usize, Ptr, *mut i32);
    clCreateCommandQueue(Ptr, Ptr, u64, *mut i32);
    clCreateCommandQueueWithProperties(Ptr, Ptr, Ptr, *mut i32);
    clCreateContext(Ptr, u32, Ptr, Ptr, Ptr, *mut i32);
    clCreateContextFromType(Ptr, u64, Ptr, Ptr, *mut i32);
    clCreateFromGLBuffer(Ptr, u64, u32, *mut i32);
    clCreateFromGLRenderbuffer(Ptr, u64, u32, *mut i32);
    clCreateFromGLTexture(Ptr, u64, u32, i32, u32, *mut i32);
    clCreateFromGLTexture2D(Ptr, u64, u32, i32, u32, *mut i32);
    clCreateFromGLTexture3D(Ptr, u64, u32, i32, u32, *mut i32);
    clCreateImage(Ptr, u64, Ptr, Ptr, Ptr, *mut i32);
    clCreateImage2D(Ptr, u64, Ptr, usize, usize, usize, Ptr, *mut i32);
    clCreateImage3D(Ptr, u64, Ptr, usize, usize, usize, usize, usize, Ptr, *mut i32);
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
