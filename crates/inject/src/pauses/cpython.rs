//! The few functions of CPython's C API that timing a pause needs. They are looked up in the running
//! program, and have been the same since Python 3.9.
//!
//! Every method must be called with the GIL held, and none leaves an exception set.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use devprof_text::is_library;
use libloading::os::unix::Library;

/// No more frames than this are searched for the user's code.
const MAX_FRAMES: usize = 500;

/// This stands for a `PyObject`.
pub(super) type Object = c_void;
type Implementation = unsafe extern "C" fn(*mut Object, *mut Object) -> *mut Object;

/// This is a `PyMethodDef`.
#[repr(C)]
pub(super) struct Method {
    name: *const c_char,
    implementation: Implementation,
    flags: c_int,
    documentation: *const c_char,
}

// SAFETY: its pointers are to constants.
unsafe impl Sync for Method {}

impl Method {
    /// The implementation gets its arguments as a tuple.
    pub(super) const fn new(name: &'static CStr, implementation: Implementation) -> Self {
        const METH_VARARGS: c_int = 1;
        Self {
            name: name.as_ptr(),
            implementation,
            flags: METH_VARARGS,
            documentation: std::ptr::null(),
        }
    }
}

#[derive(Default)]
pub(super) struct Frame {
    pub(super) function: String,
    pub(super) file: String,
    pub(super) line: u32,
}

macro_rules! api {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Api {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            fn look_up() -> Option<Self> {
                let program = Library::this();
                // SAFETY: each function has the type that CPython's headers give it.
                unsafe { Some(Self { $($name: *program.get(stringify!($name)).ok()?,)* }) }
            }
        }
    };
}

api! {
    PyCFunction_NewEx(*const Method, *mut Object, *mut Object) -> *mut Object;
    PyDict_GetItemString(*mut Object, *const c_char) -> *mut Object;
    PyErr_Clear();
    PyEval_GetFrame() -> *mut Object;
    PyFrame_GetBack(*mut Object) -> *mut Object;
    PyFrame_GetCode(*mut Object) -> *mut Object;
    PyFrame_GetLineNumber(*mut Object) -> c_int;
    PyLong_AsLong(*mut Object) -> c_long;
    PyObject_GetAttrString(*mut Object, *const c_char) -> *mut Object;
    PyTuple_GetItem(*mut Object, isize) -> *mut Object;
    PyUnicode_AsUTF8(*mut Object) -> *const c_char;
    PyBool_FromLong(c_long) -> *mut Object;
    Py_DecRef(*mut Object);
    Py_IncRef(*mut Object);
}

impl Api {
    /// Returns `None` if the program is not CPython.
    pub(super) fn get() -> Option<&'static Self> {
        static API: OnceLock<Option<Api>> = OnceLock::new();
        API.get_or_init(Self::look_up).as_ref()
    }

    pub(super) unsafe fn new_function(&self, method: &'static Method) -> *mut Object {
        // SAFETY: the definition lives for ever, as Python requires.
        unsafe { (self.PyCFunction_NewEx)(method, null_mut(), null_mut()) }
    }

    /// A new reference to an object that a function can return when it has no result.
    pub(super) unsafe fn no_result(&self) -> *mut Object {
        // SAFETY: the call has no preconditions.
        unsafe { (self.PyBool_FromLong)(0) }
    }

    /// Turns a null result into `None`, and clears the exception that came with it.
    unsafe fn checked<T>(&self, result: *const T) -> Option<*mut T> {
        if result.is_null() {
            // SAFETY: the caller holds the GIL.
            unsafe { (self.PyErr_Clear)() };
            return None;
        }
        Some(result.cast_mut())
    }

    /// The text lives as long as the object does.
    unsafe fn text<'a>(&self, object: *mut Object) -> Option<&'a CStr> {
        // SAFETY: the function checks the object's type, and returns a C string.
        unsafe {
            Some(CStr::from_ptr(
                self.checked((self.PyUnicode_AsUTF8)(object))?,
            ))
        }
    }

    pub(super) unsafe fn has_text_at(&self, tuple: *mut Object, index: isize, text: &CStr) -> bool {
        // SAFETY: the tuple keeps its item alive.
        unsafe {
            let item = self.checked((self.PyTuple_GetItem)(tuple, index));
            item.and_then(|item| self.text(item)) == Some(text)
        }
    }

    pub(super) unsafe fn number_in_dictionary_at(
        &self,
        tuple: *mut Object,
        index: isize,
        key: &CStr,
    ) -> Option<c_long> {
        // SAFETY: the functions check the objects' types, and the tuple keeps both alive.
        unsafe {
            let dictionary = self.checked((self.PyTuple_GetItem)(tuple, index))?;
            let value = self.checked((self.PyDict_GetItemString)(dictionary, key.as_ptr()))?;
            let number = (self.PyLong_AsLong)(value);
            (self.PyErr_Clear)();
            Some(number)
        }
    }

    unsafe fn text_attribute(&self, object: *mut Object, name: &CStr) -> Option<String> {
        // SAFETY: the attribute is a new reference, which is released once its text is copied.
        unsafe {
            let value = self.checked((self.PyObject_GetAttrString)(object, name.as_ptr()))?;
            let text = self.text(value).map(|text| text.to_string_lossy().into());
            (self.Py_DecRef)(value);
            text
        }
    }

    pub(super) unsafe fn innermost_user_frame(&self) -> Option<Frame> {
        // SAFETY: `frame` always holds a reference of ours, which is released before it is replaced.
        unsafe {
            let mut frame = self.checked((self.PyEval_GetFrame)())?;
            (self.Py_IncRef)(frame);
            for _ in 0..MAX_FRAMES {
                if let Some(found) = self.describe_if_users(frame) {
                    (self.Py_DecRef)(frame);
                    return Some(found);
                }
                let caller = (self.PyFrame_GetBack)(frame);
                (self.Py_DecRef)(frame);
                frame = self.checked(caller)?;
            }
            (self.Py_DecRef)(frame);
            None
        }
    }

    unsafe fn describe_if_users(&self, frame: *mut Object) -> Option<Frame> {
        // SAFETY: the code is a new reference, which is released at the end.
        unsafe {
            let code = (self.PyFrame_GetCode)(frame);
            let file = self.text_attribute(code, c"co_filename");
            let found = file.filter(|file| !is_library(file)).map(|file| {
                // The sampler has the qualified name too, which Python keeps from 3.11 on.
                let qualified = self.text_attribute(code, c"co_qualname");
                let function = qualified.or_else(|| self.text_attribute(code, c"co_name"));
                Frame {
                    function: function.unwrap_or_default(),
                    file,
                    line: (self.PyFrame_GetLineNumber)(frame).try_into().unwrap_or(0),
                }
            });
            (self.Py_DecRef)(code);
            found
        }
    }
}
