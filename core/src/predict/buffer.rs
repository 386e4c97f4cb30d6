//! The memory of a predictor's window: inline on a device, growing on a host.

use super::lanes::{LANE_COUNT, Lanes};
use crate::neighbours::BufferAllocator;
use core::fmt;
use core::marker::PhantomData;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserializer, Serializer};

pub(super) const EMPTY_LANES: Lanes = [f32::NAN; LANE_COUNT];

mod sealed {
    pub trait Sealed {}
}

/// Storage for the tiles of a window. It is implemented by [`Inline`] and [`Allocated`].
pub trait LaneBuffer: sealed::Sealed + Default {
    /// The maximum number of columns, over all tiles.
    #[doc(hidden)]
    const CAPACITY: usize;
    #[doc(hidden)]
    fn as_slice(&self) -> &[Lanes];
    #[doc(hidden)]
    fn as_mut_slice(&mut self) -> &mut [Lanes];
    /// Sets the length, which must be at most the capacity. New lanes are NaN.
    #[doc(hidden)]
    fn resize(&mut self, length: usize);
}

/// `TILES` tiles of 16 rows and `C` columns, at 4 bytes a value.
#[derive(Clone, Debug)]
pub struct Inline<const C: usize, const TILES: usize> {
    tiles: [[Lanes; C]; TILES],
    length: usize,
}

impl<const C: usize, const TILES: usize> Inline<C, TILES> {
    pub(super) const EMPTY: Self = Self {
        tiles: [[[0.0; LANE_COUNT]; C]; TILES],
        length: 0,
    };
}

impl<const C: usize, const TILES: usize> Default for Inline<C, TILES> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<const C: usize, const TILES: usize> sealed::Sealed for Inline<C, TILES> {}

impl<const C: usize, const TILES: usize> LaneBuffer for Inline<C, TILES> {
    const CAPACITY: usize = C * TILES;

    fn as_slice(&self) -> &[Lanes] {
        &self.tiles.as_flattened()[..self.length]
    }

    fn as_mut_slice(&mut self) -> &mut [Lanes] {
        &mut self.tiles.as_flattened_mut()[..self.length]
    }

    fn resize(&mut self, length: usize) {
        self.tiles.as_flattened_mut()[self.length.min(length)..length].fill(EMPTY_LANES);
        self.length = length;
    }
}

/// Tiles in memory from `M`, which grows with the rows held.
pub struct Allocated<M: BufferAllocator>(M::Buffer<Lanes>);

impl<M: BufferAllocator> Default for Allocated<M> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<M: BufferAllocator> sealed::Sealed for Allocated<M> {}

impl<M: BufferAllocator> LaneBuffer for Allocated<M> {
    const CAPACITY: usize = usize::MAX;

    #[inline(always)]
    fn as_slice(&self) -> &[Lanes] {
        &self.0
    }

    #[inline(always)]
    fn as_mut_slice(&mut self) -> &mut [Lanes] {
        &mut self.0
    }

    fn resize(&mut self, length: usize) {
        M::resize(&mut self.0, length, EMPTY_LANES);
    }
}

pub(super) fn serialize<S: Serializer>(
    buffer: &impl LaneBuffer,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(buffer.as_slice())
}

pub(super) fn deserialize<'de, D: Deserializer<'de>, B: LaneBuffer>(
    deserializer: D,
) -> Result<B, D::Error> {
    deserializer.deserialize_seq(BufferVisitor(PhantomData))
}

struct BufferVisitor<B>(PhantomData<B>);

impl<'de, B: LaneBuffer> Visitor<'de> for BufferVisitor<B> {
    type Value = B;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the tiles of a window")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut columns: A) -> Result<B, A::Error> {
        let mut buffer = B::default();
        while let Some(lanes) = columns.next_element()? {
            let length = buffer.as_slice().len();
            if length == B::CAPACITY {
                return Err(A::Error::custom("the window exceeds the buffer capacity"));
            }
            buffer.resize(length + 1);
            buffer.as_mut_slice()[length] = lanes;
        }
        Ok(buffer)
    }
}
