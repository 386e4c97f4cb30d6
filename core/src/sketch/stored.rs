//! The serialised form of a sketch: its totals, then its cells in order.
//!
//! Decoded data is validated, so that estimators can rely on the invariants of a sketch.

use super::storage::Storage;
use super::{Binned, Cell, DyadicInterval, Sketch, Sums, Totals, View};
use crate::Real;
use core::fmt;
use core::marker::PhantomData;
use serde::de::{DeserializeSeed, Error, SeqAccess, Visitor};
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

impl<X: Real> Serialize for Totals<X> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (
            self.count,
            self.weight,
            self.squared_weight,
            self.min,
            self.max,
        )
            .serialize(serializer)
    }
}

impl<'de, X: Real> Deserialize<'de> for Totals<X> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (count, weight, squared_weight, min, max) =
            <(u64, f32, f32, X, X)>::deserialize(deserializer)?;
        let is_valid = if count == 0 {
            weight == 0.0 && squared_weight == 0.0 && min == X::INFINITY && max == X::NEG_INFINITY
        } else {
            [weight, squared_weight]
                .iter()
                .all(|sum| (0.0..=f32::MAX).contains(sum))
                && (min.is_finite() && max.is_finite() && min <= max)
        };
        let totals = Self {
            count,
            weight,
            squared_weight,
            min,
            max,
        };
        is_valid.then_some(totals).ok_or_else(|| {
            D::Error::custom("invalid sketch totals: count, weight, min and max are inconsistent")
        })
    }
}

/// The start, the level unless it is a point, and the sums.
impl<X: Real, T: Sums> Serialize for Cell<X, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let level = (!self.span.is_point()).then_some(self.span.level);
        (self.span.start, level, &self.sums).serialize(serializer)
    }
}

impl<'de, X: Real, T: Sums> Deserialize<'de> for Cell<X, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (start, level, sums) = <(X, Option<i16>, T)>::deserialize(deserializer)?;
        let span = DyadicInterval {
            level: level.unwrap_or(DyadicInterval::<X>::POINT_LEVEL),
            ..DyadicInterval::point(start)
        };
        span.is_valid()
            .then_some(Self { span, sums })
            .ok_or_else(|| D::Error::custom("invalid sketch cell: start is not aligned to level"))
    }
}

struct Cells<'a, X, T>(&'a dyn Binned<X, T>);

impl<X: Real, T: Sums> Serialize for Cells<'_, X, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut cells = serializer.serialize_seq(Some(self.0.cells().count()))?;
        self.0
            .cells()
            .try_for_each(|cell| cells.serialize_element(&cell))?;
        cells.end()
    }
}

/// Decodes as a [`Sketch`] that is large enough, or as `(Totals, Vec<Cell>)`, for which
/// [`is_consistent`](#method.is_consistent) completes the checks.
impl<X: Real, T: Sums> Serialize for dyn Binned<X, T> + '_ {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.totals(), Cells(self)).serialize(serializer)
    }
}

impl<X: Real, T: Sums> Serialize for View<'_, X, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self as &dyn Binned<X, T>).serialize(serializer)
    }
}

impl<X: Real, T: Sums> dyn Binned<X, T> + '_ {
    /// Whether the cells are sorted, overlap the range of the samples, and sum to the total weight.
    pub fn is_consistent(&self) -> bool {
        let Totals {
            weight, min, max, ..
        } = self.totals();
        let spans = (0..self.cell_count()).map(|index| self.cell(index).span);
        let sum: f32 = self.cells().map(|cell| cell.weight()).sum();
        spans.is_sorted_by(|a, b| a < b)
            && self
                .cells()
                .all(|cell| cell.span.start() - cell.span.width() <= max && cell.span.end() >= min)
            && (sum - weight).abs() <= 0.01 * weight + 1e-3
    }
}

impl<X: Real, const N: usize, T: Sums> Serialize for Sketch<X, N, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self as &dyn Binned<X, T>).serialize(serializer)
    }
}

/// Deserializes a pair of a header and a sequence, and passes each element to `push_element`.
pub(super) fn deserialize_streamed<
    'de,
    Header: Deserialize<'de>,
    Element: Deserialize<'de>,
    D: Deserializer<'de>,
>(
    deserializer: D,
    push_element: impl FnMut(Element) -> Result<(), &'static str>,
) -> Result<Header, D::Error> {
    deserializer.deserialize_tuple(
        2,
        PairVisitor(ElementVisitor(push_element, PhantomData), PhantomData),
    )
}

struct PairVisitor<Header, Elements>(Elements, PhantomData<Header>);

impl<'de, Header: Deserialize<'de>, Elements: DeserializeSeed<'de>> Visitor<'de>
    for PairVisitor<Header, Elements>
{
    type Value = Header;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the totals and cells of a sketch")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<Header, A::Error> {
        let header = pair.next_element()?;
        let elements = pair.next_element_seed(self.0)?;
        elements
            .and(header)
            .ok_or_else(|| A::Error::custom("a sketch must have totals and cells"))
    }
}

struct ElementVisitor<Element, Push>(Push, PhantomData<Element>);

impl<'de, Element: Deserialize<'de>, Push: FnMut(Element) -> Result<(), &'static str>> Visitor<'de>
    for ElementVisitor<Element, Push>
{
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence of sketch cells")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        while let Some(element) = elements.next_element()? {
            self.0(element).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}

impl<'de, Element: Deserialize<'de>, Push: FnMut(Element) -> Result<(), &'static str>>
    DeserializeSeed<'de> for ElementVisitor<Element, Push>
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

pub(super) const CAPACITY_ERROR: &str = "the stored cell count exceeds the sketch capacity";
pub(super) const CONSISTENCY_ERROR: &str = "sketch cells are unsorted or do not match the totals";

impl<X: Real, const N: usize, T: Sums> Sketch<X, N, T> {
    /// Replaces the contents with a serialized sketch, in place: the stack use does not depend on `N`.
    ///
    /// # Errors
    /// If the data is invalid or has more than `N` cells. The sketch is then empty.
    pub fn restore_from<'de, D: Deserializer<'de>>(
        &mut self,
        deserializer: D,
    ) -> Result<(), D::Error> {
        self.clear();
        let storage = &mut self.storage;
        let totals = deserialize_streamed(deserializer, |cell: Cell<X, T>| {
            let count = storage.cell_count();
            (count < N)
                .then(|| storage.insert_cell(count, &cell))
                .ok_or(CAPACITY_ERROR)
        });
        let result = totals.and_then(|totals| {
            let is_valid = self.state.add_totals(&totals, 1.0).is_ok()
                && <dyn Binned<X, T>>::is_consistent(self);
            is_valid
                .then(|| self.compact_if_full())
                .ok_or_else(|| D::Error::custom(CONSISTENCY_ERROR))
        });
        result.inspect_err(|_| self.clear())
    }
}

impl<'de, X: Real, const N: usize, T: Sums> Deserialize<'de> for Sketch<X, N, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut sketch = Self::new();
        sketch.restore_from(deserializer)?;
        Ok(sketch)
    }
}

impl<X: Real> Totals<X> {
    /// The same totals with `f64` positions.
    pub fn to_f64(self) -> Totals<f64> {
        let Self {
            count,
            weight,
            squared_weight,
            min,
            max,
        } = self;
        Totals {
            count,
            weight,
            squared_weight,
            min: min.into(),
            max: max.into(),
        }
    }
}

impl<X: Real, T: Sums> Cell<X, T> {
    /// The same cell with `f64` positions, so that a host can merge a device's sketch.
    pub fn to_f64(self) -> Cell<f64, T> {
        let point = DyadicInterval::point(self.span.start.into());
        let span = if self.span.is_point() {
            point
        } else {
            DyadicInterval {
                level: self.span.level,
                ..point
            }
        };
        Cell {
            span,
            sums: self.sums,
        }
    }
}
