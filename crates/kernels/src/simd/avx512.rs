//! A vector of quants is two of AVX2's, for two rows.

use std::arch::x86_64::*;

use super::avx2::{APART, Avx2, UPPER, WIDE, picker};
use super::{Floats, Quants, Rows};

impl Floats for __m512 {
    const LANES: usize = 16;

    inlined! {
        fn splat(value: f32) -> Self { _mm512_set1_ps(value) }
        fn load(from: *const u8) -> Self { _mm512_loadu_ps(from.cast()) }
        fn load_f16(from: *const u8) -> Self { _mm512_cvtph_ps(Avx2::shared(from)) }
        fn load_bf16(from: *const u8) -> Self { _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(Avx2::shared(from)))) }
        fn store(self, to: *mut u8, bypass: bool) {
            if bypass { _mm512_stream_ps(to.cast(), self) } else { to.cast::<Self>().write_volatile(self) }
        }
        fn fence(bypass: bool) { __m256::fence(bypass) }
        fn add_product(self, a: Self, b: Self) -> Self { _mm512_fmadd_ps(a, b, self) }
        fn sum(self) -> f32 { _mm512_reduce_add_ps(self) }
    }
}

pub(crate) struct Vnni;

inlined! {
    fn second(rows: Rows) -> Rows { rows.at(rows.stride) }
    fn join(low: __m256i, high: __m256i) -> __m512i { _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high) }
}

impl Quants for Vnni {
    const ROWS: usize = 2;
    type Bytes = __m512i;
    type Integers = __m512i;
    type Scales = __m512i;
    type Floats = __m512;

    inlined! {
        fn load(rows: Rows) -> __m512i { join(Avx2::load(rows), Avx2::load(second(rows))) }
        fn table(rows: Rows) -> __m512i {
            let first = _mm512_broadcast_i32x4(_mm_loadu_si128(rows.start.cast()));
            _mm512_mask_broadcast_i32x4(first, 0xff00, _mm_loadu_si128(second(rows).start.cast()))
        }
        fn nibbles(rows: Rows) -> __m512i {
            Self::and(_mm512_srlv_epi64(Self::table(rows), _mm512_set_epi64(4, 4, 0, 0, 4, 4, 0, 0)), _mm512_set1_epi8(15))
        }
        fn fifth_bits(rows: Rows) -> __m512i {
            let [low, high] = [rows.start.cast::<u32>().read_unaligned(), second(rows).start.cast::<u32>().read_unaligned()];
            _mm512_maskz_set1_epi8(u64::from(low) | u64::from(high) << 32, 16)
        }
        fn half(rows: Rows) -> __m512 {
            let [low, high] = [rows.start.cast::<i16>().read_unaligned(), second(rows).start.cast::<i16>().read_unaligned()];
            _mm512_cvtph_ps(_mm256_blend_epi32::<0xf0>(_mm256_set1_epi16(low), _mm256_set1_epi16(high)))
        }
        fn shared(from: *const u8) -> __m512i { _mm512_broadcast_i64x4(Avx2::shared(from)) }
        fn integers(from: *const i32) -> __m512i { Self::shared(from.cast()) }
        fn floats(from: *const f32) -> __m512 { _mm512_castsi512_ps(Self::shared(from.cast())) }

        fn bits(bytes: __m512i, shift: i32, mask: u8) -> __m512i {
            let count = _mm_cvtsi32_si128(shift.abs());
            let moved = if shift < 0 { _mm512_sll_epi16(bytes, count) } else { _mm512_srl_epi16(bytes, count) };
            Self::and(moved, _mm512_set1_epi8(mask as i8))
        }
        fn and(a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
        fn or(a: __m512i, b: __m512i) -> __m512i { _mm512_or_si512(a, b) }
        fn shuffle(table: __m512i, places: __m512i) -> __m512i { _mm512_shuffle_epi8(table, places) }
        fn pick(table: __m512i, places: [usize; 2], is_signed: bool) -> __m512i {
            let apart = _mm512_srai_epi16::<8>(Self::shuffle(table, Self::shared(APART.as_ptr().cast())));
            match is_signed {
                true => Self::shuffle(apart, _mm512_broadcast_i64x4(picker(places[0] / 2))),
                false => Self::shuffle(table, _mm512_set1_epi16(i16::MIN | places[0] as i16)),
            }
        }
        fn upper_floats(table: __m512i) -> __m512 { _mm512_cvtepi32_ps(Self::shuffle(table, Self::shared(UPPER.as_ptr().cast()))) }

        fn zero() -> __m512i { _mm512_setzero_si512() }
        fn dot(sum: __m512i, own: __m512i, x: __m512i) -> __m512i { _mm512_dpbusd_epi32(sum, own, x) }
        fn dot_scaled(sum: __m512i, own: __m512i, x: __m512i, scales: __m512i) -> __m512i {
            _mm512_dpwssd_epi32(sum, _mm512_maddubs_epi16(own, x), scales)
        }
        fn dot_signed(offsets: __m512i, own: __m512i, x: __m512i) -> __m512i {
            Self::dot(offsets, _mm512_xor_si512(own, _mm512_set1_epi8(i8::MIN)), x)
        }
        fn scaled_sums(table: __m512i, sums: *const i16) -> __m512i {
            let scales = _mm512_srai_epi16::<8>(Self::shuffle(table, Self::shared(WIDE.as_ptr().cast())));
            _mm512_slli_epi32::<5>(_mm512_madd_epi16(scales, Self::shared(sums.cast())))
        }

        fn splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn add_scaled(sum: __m512, dots: __m512i, scale: __m512, other: f32) -> __m512 {
            sum.add_product(_mm512_cvtepi32_ps(dots), Self::product(scale, Self::splat(other)))
        }
        fn product(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn add_product(sum: __m512, a: __m512, b: __m512) -> __m512 { sum.add_product(a, b) }
        fn sums(floats: __m512) -> [f32; 2] { [_mm512_castps512_ps256(floats).sum(), _mm512_extractf32x8_ps::<1>(floats).sum()] }
    }
}
