//! A vector of quants is two registers. Stable Rust has no intrinsics for `sdot` and `fcvtl`.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{Floats, Quants, Rows};

pub(crate) type Vector = float32x4_t;

inlined! {
    fn widen(halves: uint16x4_t) -> Vector {
        let floats;
        asm!("fcvtl {:v}.4s, {:v}.4h", out(vreg) floats, in(vreg) halves, options(pure, nomem, nostack));
        floats
    }
    fn four_halves(from: *const u8) -> uint16x4_t { vreinterpret_u16_u8(vld1_u8(from)) }
}

impl Floats for Vector {
    const LANES: usize = 4;

    inlined! {
        fn splat(value: f32) -> Self { vdupq_n_f32(value) }
        fn load(from: *const u8) -> Self { vreinterpretq_f32_u8(vld1q_u8(from)) }
        fn load_f16(from: *const u8) -> Self { widen(four_halves(from)) }
        fn load_bf16(from: *const u8) -> Self { vreinterpretq_f32_u32(vshll_n_u16::<16>(four_halves(from))) }
        // Arm's cores notice a run of whole lines by themselves.
        fn store(self, to: *mut u8, _: bool) { to.cast::<Self>().write_volatile(self) }
        fn add_product(self, a: Self, b: Self) -> Self { vfmaq_f32(self, a, b) }
        fn sum(self) -> f32 { vaddvq_f32(self) }
    }
}

#[inline]
#[target_feature(enable = "dotprod")]
unsafe fn sdot(mut sum: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sum, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
    sum
}

/// `DOT` says that the CPU has the dot product of Armv8.2.
pub(crate) struct Neon<const DOT: bool>;

impl<const DOT: bool> Neon<DOT> {
    inlined! {
        fn dot_half(sum: int32x4_t, own: uint8x16_t, x: uint8x16_t) -> int32x4_t {
            let (own, x) = (vreinterpretq_s8_u8(own), vreinterpretq_s8_u8(x));
            // No activation is -128, so two products fit in 16 bits.
            if DOT { sdot(sum, own, x) } else { vpadalq_s16(sum, vmlal_high_s8(vmull_s8(vget_low_s8(own), vget_low_s8(x)), own, x)) }
        }
    }
}

/// The same for both halves.
macro_rules! both {
    ($half:ident => $value:expr) => {
        [
            {
                let $half = 0;
                $value
            },
            {
                let $half = 1;
                $value
            },
        ]
    };
}

type Bytes = [uint8x16_t; 2];

impl<const DOT: bool> Quants for Neon<DOT> {
    const ROWS: usize = 1;
    type Bytes = Bytes;
    type Integers = int32x4_t;
    type Scales = [int32x4_t; 2];
    type Floats = [Vector; 2];

    inlined! {
        fn load(rows: Rows) -> Bytes { Self::shared(rows.start) }
        fn table(rows: Rows) -> Bytes { [vld1q_u8(rows.start); 2] }
        fn nibbles(rows: Rows) -> Bytes {
            let bytes = vld1q_u8(rows.start);
            [vandq_u8(bytes, vdupq_n_u8(15)), vshrq_n_u8::<4>(bytes)]
        }
        fn fifth_bits(rows: Rows) -> Bytes {
            let all = vreinterpretq_u8_u32(vdupq_n_u32(rows.start.cast::<u32>().read_unaligned()));
            let own = vreinterpretq_u8_u64(vdupq_n_u64(0x8040_2010_0804_0201));
            both!(half => {
                let bytes = vqtbl1q_u8(all, vcombine_u8(vdup_n_u8(2 * half), vdup_n_u8(2 * half + 1)));
                vandq_u8(vtstq_u8(bytes, own), vdupq_n_u8(16))
            })
        }
        fn half(rows: Rows) -> [Vector; 2] { [widen(vdup_n_u16(rows.start.cast::<u16>().read_unaligned())); 2] }
        fn shared(from: *const u8) -> Bytes { [vld1q_u8(from), vld1q_u8(from.add(16))] }
        fn integers(from: *const i32) -> int32x4_t { vaddq_s32(vld1q_s32(from), vld1q_s32(from.add(4))) }
        fn floats(from: *const f32) -> [Vector; 2] { [vld1q_f32(from), vld1q_f32(from.add(4))] }

        fn bits(bytes: Bytes, shift: i32, mask: u8) -> Bytes {
            both!(half => vandq_u8(vshlq_u8(bytes[half], vdupq_n_s8(-shift as i8)), vdupq_n_u8(mask)))
        }
        fn and(a: Bytes, b: Bytes) -> Bytes { both!(half => vandq_u8(a[half], b[half])) }
        fn or(a: Bytes, b: Bytes) -> Bytes { both!(half => vorrq_u8(a[half], b[half])) }
        fn shuffle(table: Bytes, places: Bytes) -> Bytes { both!(half => vqtbl1q_u8(table[half], places[half])) }
        fn pick(table: Bytes, places: [usize; 2], is_signed: bool) -> [int32x4_t; 2] {
            both!(half => {
                let place = places[half] as u32;
                let places = vdupq_n_u32(if is_signed { place << 24 | 0x80_8080 } else { place | 0x8080_8000 });
                let picked = vreinterpretq_s32_u8(vqtbl1q_u8(table[0], vreinterpretq_u8_u32(places)));
                if is_signed { vshrq_n_s32::<24>(picked) } else { picked }
            })
        }
        fn upper_floats(table: Bytes) -> [Vector; 2] {
            let wide = vmovl_high_u8(table[0]);
            [vcvtq_f32_u32(vmovl_u16(vget_low_u16(wide))), vcvtq_f32_u32(vmovl_high_u16(wide))]
        }

        fn zero() -> int32x4_t { vdupq_n_s32(0) }
        fn dot(sum: int32x4_t, own: Bytes, x: Bytes) -> int32x4_t { Self::dot_half(Self::dot_half(sum, own[0], x[0]), own[1], x[1]) }
        fn dot_scaled(sum: int32x4_t, own: Bytes, x: Bytes, scales: [int32x4_t; 2]) -> int32x4_t {
            let [low, high] = both!(half => Self::dot_half(Self::zero(), own[half], x[half]));
            vaddq_s32(sum, vmlaq_s32(vmulq_s32(low, scales[0]), high, scales[1]))
        }
        fn dot_signed(_: int32x4_t, own: Bytes, x: Bytes) -> int32x4_t { Self::dot(Self::zero(), own, x) }
        fn scaled_sums(table: Bytes, sums: *const i16) -> int32x4_t {
            let table = vreinterpretq_s8_u8(table[0]);
            let scales = [vmovl_s8(vget_low_s8(table)), vmovl_high_s8(table)];
            let [low, high] = both!(half => {
                let sums = vld1q_s16(sums.add(8 * half));
                vmlal_high_s16(vmull_s16(vget_low_s16(scales[half]), vget_low_s16(sums)), scales[half], sums)
            });
            vshlq_n_s32::<5>(vaddq_s32(low, high))
        }

        fn splat(value: f32) -> [Vector; 2] { [vdupq_n_f32(value); 2] }
        fn product(a: [Vector; 2], b: [Vector; 2]) -> [Vector; 2] { both!(half => vmulq_f32(a[half], b[half])) }
        fn add_product(sum: [Vector; 2], a: [Vector; 2], b: [Vector; 2]) -> [Vector; 2] {
            both!(half => vfmaq_f32(sum[half], a[half], b[half]))
        }
        // Four integers fill only the first register.
        fn add_scaled(sum: [Vector; 2], dots: int32x4_t, scale: [Vector; 2], other: f32) -> [Vector; 2] {
            [vfmaq_f32(sum[0], vcvtq_f32_s32(dots), vmulq_n_f32(scale[0], other)), sum[1]]
        }
        fn sums(floats: [Vector; 2]) -> [f32; 2] { [vaddq_f32(floats[0], floats[1]).sum(), 0.0] }
    }
}
