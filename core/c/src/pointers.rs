//! Checked access to the caller's objects, arrays and strings.

use crate::status::Status;
use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::slice;
use densight_core::persist::{Persist, restore_record, save_record};
use densight_core::wire;

/// A nullable pointer to a result, which the caller need not initialise.
pub type Output<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// The contents of an object. The tag is last, so that the value has the object's own address.
#[repr(C)]
struct Tagged<T> {
    value: T,
    tag: u32,
}

/// Opaque caller-owned storage. Its tag marks it as initialised, and is written only with a value.
pub trait Object: Sized {
    /// The Rust value in the storage.
    type Value;
    /// Unique among objects. The pattern 0xXY00XY00 is an immediate operand in Thumb-2.
    const TAG: u32;

    /// Stores `value`.
    #[inline(always)]
    fn initialize(object: Output<Self>, value: Self::Value) -> Result<(), Status> {
        let pointer = cast_storage::<Self>(require_pointer(object)?.as_mut_ptr()).cast_mut();
        // SAFETY: the storage is exclusive, and `cast_storage` checks its size and alignment.
        unsafe {
            pointer.write(Tagged {
                value,
                tag: Self::TAG,
            })
        };
        Ok(())
    }

    /// Returns the stored value.
    #[inline(always)]
    fn get_value(object: Option<&MaybeUninit<Self>>) -> Result<&Self::Value, Status> {
        let pointer = cast_storage::<Self>(require_pointer(object)?.as_ptr());
        // SAFETY: the pointer is valid, and a matching tag means that `initialize` wrote the value.
        unsafe { check_tag::<Self>(pointer).map(|()| &(*pointer).value) }
    }

    /// Returns the stored value, for modification.
    #[inline(always)]
    fn get_value_mut(object: Option<&mut MaybeUninit<Self>>) -> Result<&mut Self::Value, Status> {
        let pointer = cast_storage::<Self>(require_pointer(object)?.as_mut_ptr()).cast_mut();
        // SAFETY: as in `get_value`, and the storage is exclusive.
        unsafe { check_tag::<Self>(pointer).map(|()| &mut (*pointer).value) }
    }
}

#[inline(always)]
fn cast_storage<O: Object>(object: *const O) -> *const Tagged<O::Value> {
    const {
        assert!(
            size_of::<Tagged<O::Value>>() <= size_of::<O>(),
            "the storage array is too short"
        );
        assert!(align_of::<Tagged<O::Value>>() <= align_of::<O>());
    }
    object.cast()
}

#[inline(always)]
unsafe fn check_tag<O: Object>(pointer: *const Tagged<O::Value>) -> Result<(), Status> {
    // SAFETY: the caller passes a valid pointer. The read is volatile, because C may not have written the memory.
    if unsafe { (&raw const (*pointer).tag).read_volatile() } != O::TAG {
        return Err(return_failure(Status::Uninitialized));
    }
    Ok(())
}

#[inline(always)]
pub fn require_pointer<T>(pointer: Option<T>) -> Result<T, Status> {
    pointer.ok_or_else(|| return_failure(Status::NullPointer))
}

/// An opaque call keeps a failed check a branch. Conditional instructions would also run on success.
#[cold]
#[inline(never)]
fn return_failure(status: Status) -> Status {
    core::hint::black_box(status)
}

pub unsafe fn borrow_slice<'a, T>(pointer: *const T, length: usize) -> Result<&'a [T], Status> {
    // SAFETY: the caller guarantees `length` elements at a pointer that is not null.
    require_pointer((!pointer.is_null()).then(|| unsafe { slice::from_raw_parts(pointer, length) }))
}

/// Zeroes the array first, because C may not have initialised it.
pub unsafe fn borrow_output_slice<'a, T: Copy + Default>(
    pointer: *mut T,
    length: usize,
) -> Result<&'a mut [T], Status> {
    require_pointer((!pointer.is_null()).then_some(()))?;
    // SAFETY: the caller guarantees exclusive access to `length` elements, and each is written before it is borrowed.
    unsafe {
        slice::from_raw_parts_mut(pointer.cast::<MaybeUninit<T>>(), length)
            .fill(MaybeUninit::new(T::default()));
        Ok(slice::from_raw_parts_mut(pointer, length))
    }
}

pub unsafe fn borrow_text<'a>(pointer: *const c_char) -> Result<&'a str, Status> {
    // SAFETY: the caller guarantees a terminated string at a pointer that is not null.
    let text = require_pointer((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }))?;
    text.to_str().map_err(|_| Status::InvalidArgument)
}

/// The caller's byte buffer, and the output for its used length.
pub struct OutputBuffer<'a> {
    bytes: &'a mut [u8],
    length: &'a mut usize,
}

impl<'a> OutputBuffer<'a> {
    /// Sets the length to 0, so that a caller who ignores a failure writes nothing.
    pub unsafe fn new(
        buffer: *mut u8,
        capacity: usize,
        length: Output<'a, usize>,
    ) -> Result<Self, Status> {
        let length = require_pointer(length)?.write(0);
        // SAFETY: the caller guarantees `capacity` bytes.
        let bytes = unsafe { borrow_output_slice(buffer, capacity) }?;
        Ok(Self { bytes, length })
    }

    /// Passes the buffer to `encode`, which returns the used part.
    pub fn write_with(
        self,
        encode: impl FnOnce(&mut [u8]) -> Result<&[u8], wire::Error>,
    ) -> Result<(), Status> {
        *self.length = encode(self.bytes)?.len();
        Ok(())
    }

    pub fn write_record(self, parts: &[&dyn Persist]) -> Result<(), Status> {
        self.write_with(|bytes| save_record(parts, bytes))
    }
}

pub unsafe fn read_record(
    parts: &mut [&mut dyn Persist],
    bytes: *const u8,
    length: usize,
) -> Result<(), Status> {
    // SAFETY: the caller guarantees `length` bytes.
    match restore_record(parts, unsafe { borrow_slice(bytes, length) }?) {
        Ok(_) => Ok(()),
        Err(wire::Error::Invalid) => Err(Status::WrongRecordType),
        Err(error) => Err(error.into()),
    }
}
