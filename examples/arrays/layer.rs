//! gelu(x @ w + bias) on the device named by the argument, through the C API.
//!
//!     rustc --edition 2021 examples/arrays/layer.rs -L build/lib
//!     LD_LIBRARY_PATH=build/lib ./layer cpu

use std::ffi::{c_void, CStr, CString};
use std::os::raw::c_char;
use std::{mem, process, ptr};

#[repr(C)]
#[derive(Clone, Copy)]
struct Handle {
    id: u64,
}

#[repr(C)]
struct Layout {
    element_type: i32,
    rank: i32,
    shape: *const i64,
    strides: *const i64,
}

const FLOAT32: i32 = 0;
const ADD: i32 = 0;
const GELU: i32 = 19;

#[link(name = "outboard")]
extern "C" {
    fn outboard_last_error() -> *const c_char;
    fn outboard_device_open(name: *const c_char, options: *const c_void, out: *mut Handle) -> i32;
    fn outboard_device_close(device: Handle) -> i32;
    fn outboard_array_upload(
        device: Handle,
        layout: *const Layout,
        data: *const c_void,
        out: *mut Handle,
    ) -> i32;
    fn outboard_array_download(array: Handle, data: *mut c_void, bytes: usize) -> i32;
    fn outboard_array_free(array: Handle) -> i32;
    fn outboard_matmul(left: Handle, right: Handle, out: *mut Handle) -> i32;
    fn outboard_binary(operation: i32, left: Handle, right: Handle, out: *mut Handle) -> i32;
    fn outboard_unary(operation: i32, x: Handle, out: *mut Handle) -> i32;
}

fn check(status: i32) -> Result<(), String> {
    match status {
        0 => Ok(()),
        _ => Err(unsafe { CStr::from_ptr(outboard_last_error()) }.to_string_lossy().into()),
    }
}

/// A handle, and the function that frees it.
struct Owned(Handle, unsafe extern "C" fn(Handle) -> i32);

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { self.1(self.0) };
    }
}

fn array(make: impl FnOnce(*mut Handle) -> i32) -> Result<Owned, String> {
    let mut array = Owned(Handle { id: 0 }, outboard_array_free);
    check(make(&mut array.0))?;
    Ok(array)
}

fn upload<const N: usize>(device: &Owned, rows: &[[f32; N]]) -> Result<Owned, String> {
    let shape = [rows.len() as i64, N as i64];
    let layout =
        Layout { element_type: FLOAT32, rank: 2, shape: shape.as_ptr(), strides: ptr::null() };
    array(|out| unsafe { outboard_array_upload(device.0, &layout, rows.as_ptr().cast(), out) })
}

fn run(name: String) -> Result<(), String> {
    let name = CString::new(name).map_err(|error| error.to_string())?;
    let mut device = Owned(Handle { id: 0 }, outboard_device_close);
    check(unsafe { outboard_device_open(name.as_ptr(), ptr::null(), &mut device.0) })?;

    let x = upload(&device, &[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])?;
    let w = upload(&device, &[[1.0, 0.0], [0.0, 1.0], [0.0, 1.0]])?;
    let bias = upload(&device, &[[-2.0, -1.5]])?;
    let y = {
        let product = array(|out| unsafe { outboard_matmul(x.0, w.0, out) })?;
        let sum = array(|out| unsafe { outboard_binary(ADD, product.0, bias.0, out) })?;
        array(|out| unsafe { outboard_unary(GELU, sum.0, out) })?
    };

    let mut result = [[0.0f32; 2]; 2];
    let bytes = mem::size_of_val(&result);
    check(unsafe { outboard_array_download(y.0, result.as_mut_ptr().cast(), bytes) })?;
    for row in result {
        println!("{:.3} {:.3}", row[0], row[1]);
    }
    Ok(())
}

fn main() {
    if let Err(message) = run(std::env::args().nth(1).unwrap_or_else(|| "auto".into())) {
        eprintln!("{}", message);
        process::exit(1);
    }
}
