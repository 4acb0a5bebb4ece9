//! Declarations of a vendor's constants and structs, in a form that a test can check against its headers.

/// All that one module declares.
pub struct Declared {
    pub constants: &'static [(&'static str, u32)],
    pub layouts: &'static [Layout],
}

pub struct Layout {
    /// The first version of the struct that is read. Those with a higher number begin the same.
    pub name: &'static str,
    /// Each field as C names it, its offset and its size.
    pub fields: &'static [(&'static str, usize, usize)],
}

/// A struct becomes a pointer with a method for each field. Newer headers add values to enums and fields to
/// structs, so neither is given a Rust type.
macro_rules! declare {
    (
        $(const $constant:ident = $value:expr;)*
        $(struct $view:ident = $name:literal { $($method:ident: $type:ty = $field:literal at $offset:literal,)* })*
    ) => {
        $(#[allow(non_upper_case_globals)] pub(super) const $constant: u32 = $value;)*

        $(#[derive(Clone, Copy)]
        pub(super) struct $view(*const u8);

        impl $view {
            /// # Safety
            /// It must point at such a struct for as long as the result is used.
            pub(super) unsafe fn at(start: *const u8) -> Self {
                Self(start)
            }

            $(#[inline]
            pub(super) fn $method(self) -> $type {
                // SAFETY: the struct is there, and has such a field at this offset.
                unsafe { self.0.add($offset).cast::<$type>().read_unaligned() }
            })*
        })*

        pub const DECLARED: $crate::abi::Declared = $crate::abi::Declared {
            constants: &[$((stringify!($constant), $constant),)*],
            layouts: &[$($crate::abi::Layout { name: $name, fields: &[$(($field, $offset, size_of::<$type>()),)*] },)*],
        };
    };
}
