//! Serialization of a [`Knn`]: its state, then its rows from oldest to newest, for any store.

use super::knn::{Knn, KnnState};
use super::settings::MAX_FEATURES;
use super::store::{Row, Store};
use crate::Real;
use crate::persist::{Persist, Reader, Writer};
use crate::wire;
use core::fmt;
use core::marker::PhantomData;
use serde::de::{DeserializeSeed, Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const INVALID_WINDOW_MESSAGE: &str =
    "invalid k-NN window: missing element, non-finite value or wrong feature count";

/// Serde adapter for the rows of a model.
struct RowSequence<T>(T);

impl<S: Store, const K: usize> Serialize for Knn<S, K> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        (&self.state, RowSequence(self)).serialize(serializer)
    }
}

impl<S: Store, const K: usize> Serialize for RowSequence<&Knn<S, K>> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        serializer.collect_seq(self.0.iter_rows())
    }
}

impl<'de, S: Store, const K: usize> Deserialize<'de> for Knn<S, K> {
    fn deserialize<R: Deserializer<'de>>(deserializer: R) -> Result<Self, R::Error> {
        deserializer.deserialize_tuple(2, KnnVisitor(PhantomData))
    }
}

impl<S: Store, const K: usize> Persist for Knn<S, K> {
    fn write_state(&self, writer: &mut Writer) -> Result<(), wire::Error> {
        writer.write_part(b'K', self)
    }

    fn read_state(&mut self, reader: &mut Reader) -> Result<(), wire::Error> {
        self.clear();
        let state: KnnState<S::X> = reader.read_part(b'K')?;
        if !is_valid_state(&state)
            || state.settings != self.state.settings
            || state.scales.weights.len() != self.features()
        {
            return Err(wire::Error::Invalid);
        }
        self.state = state;
        reader.read_field_with(|deserializer| RowSequence(self).deserialize(deserializer))
    }

    fn reset_state(&mut self) {
        self.clear();
    }
}

fn is_valid_state<X: Real>(state: &KnnState<X>) -> bool {
    state.scales.is_valid() && state.k_selector.is_valid() && state.now.is_none_or(Real::is_finite)
}

struct KnnVisitor<S, const K: usize>(PhantomData<S>);

impl<'de, S: Store, const K: usize> Visitor<'de> for KnnVisitor<S, K> {
    type Value = Knn<S, K>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a k-NN window")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Self::Value, A::Error> {
        let make_error = || A::Error::custom(INVALID_WINDOW_MESSAGE);
        let state = parts
            .next_element::<KnnState<S::X>>()?
            .filter(is_valid_state)
            .ok_or_else(make_error)?;
        let mut model =
            Knn::new(state.scales.weights.len(), state.settings).map_err(A::Error::custom)?;
        model.state = state;
        parts
            .next_element_seed(RowSequence(&mut model))?
            .ok_or_else(make_error)?;
        Ok(model)
    }
}

impl<'de, S: Store, const K: usize> DeserializeSeed<'de> for RowSequence<&mut Knn<S, K>> {
    type Value = ();

    fn deserialize<R: Deserializer<'de>>(self, deserializer: R) -> Result<(), R::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, S: Store, const K: usize> Visitor<'de> for RowSequence<&mut Knn<S, K>> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the rows of a k-NN window")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some((features, row)) =
            rows.next_element::<(heapless::Vec<S::X, MAX_FEATURES>, Row<S::X>)>()?
        {
            if self.0.validate_row(&features, row.y).is_err() || !row.time.is_finite() {
                return Err(A::Error::custom(INVALID_WINDOW_MESSAGE));
            }
            self.0.insert_row(&features, row);
        }
        Ok(())
    }
}
