//! The core's sketches as [`Accumulator`]s.

use crate::model::{Accumulator, MergeMode};
use anyhow::{Context, Result, ensure};
use densight_core::dependence::{BlockContrasts, RowPairs, Spectrum};
use densight_core::regression::Responses;
use densight_core::sketch::{
    Binned, Cell, DyadicInterval, HOST_CELLS, Moments, Sketch, Sums, Totals, bin_samples,
};
use serde::{Serialize, de::DeserializeOwned};

/// The per-series sketch on a host.
pub type HostSketch<T = Moments> = Sketch<f64, HOST_CELLS, T>;

/// The capacity of a time step, which trades its size for its accuracy.
const STEP_CELLS: usize = 256;
/// The number of row pairs that a regression step keeps for its autocorrelation.
const STEP_PAIRS: usize = 32;

/// Serializes the totals and cells of a sketch.
pub fn serialize_sketch<T: Sums>(samples: &dyn Binned<f64, T>) -> Vec<u8> {
    let mut bytes =
        postcard::to_stdvec(samples).expect("serializing cells to a vector cannot fail");
    bytes.shrink_to_fit();
    bytes
}

/// The totals and sorted cells of a stored sketch.
pub type StoredCells<T> = (Totals<f64>, Vec<Cell<f64, T>>);

/// Copies the cells with a positive weight, which estimators then read several times faster.
fn collect_cells<T: Sums>(samples: &impl Binned<f64, T>) -> StoredCells<T> {
    let mut cells = Vec::from_iter((0..samples.cell_count()).map(|index| samples.cell(index)));
    cells.retain(|cell| cell.weight() > 0.0);
    (samples.totals(), cells)
}

/// Serializes a sketch, followed by the record of its rows' order.
fn serialize_with_order<T: Sums>(samples: &dyn Binned<f64, T>, order: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_extend(order, serialize_sketch(samples))
        .expect("serializing to a vector cannot fail");
    bytes.shrink_to_fit();
    bytes
}

/// Like [`serialize_with_order`], after reducing the sketch to [`STEP_CELLS`].
fn serialize_step<T: Sums>(samples: &dyn Binned<f64, T>, order: &impl Serialize) -> Vec<u8> {
    let mut step = Sketch::<f64, STEP_CELLS, T>::new();
    if samples.cell_count() > STEP_CELLS && step.merge(samples, 1.0).is_ok() {
        serialize_with_order(&step.view(), order)
    } else {
        serialize_with_order(samples, order)
    }
}

/// Like [`serialize_step`], for samples at `positions` that carry `get_extra(index)`.
fn serialize_new_step<T: Sums, Order: Serialize>(
    positions: &[f64],
    get_extra: impl Fn(usize) -> T::Extra + Copy,
    compute_order: impl FnOnce(&StoredCells<T>) -> Order,
) -> Vec<u8> {
    fn fill_sketch<T: Sums, const N: usize>(
        positions: &[f64],
        get_extra: impl Fn(usize) -> T::Extra + Copy,
    ) -> StoredCells<T> {
        let mut sketch = Sketch::<f64, N, T>::new();
        sketch.extend_with(positions, get_extra);
        collect_cells(&sketch)
    }
    let cells = if positions.len() <= STEP_CELLS {
        fill_sketch::<T, { 2 * STEP_CELLS }>(positions, get_extra)
    } else {
        match bin_samples(
            positions,
            get_extra,
            &mut [Cell::empty(DyadicInterval::point(0.0)); _],
        ) {
            Some((totals, cells)) => (totals, cells.to_vec()),
            None => fill_sketch::<T, HOST_CELLS>(positions, get_extra),
        }
    };
    serialize_step(&cells, &compute_order(&cells))
}

/// The inverse of [`serialize_with_order`]. Devices and format version 1 record no order.
fn deserialize_with_order<T: Sums, Order: DeserializeOwned>(
    bytes: &[u8],
) -> Result<(StoredCells<T>, Option<Order>)> {
    let (cells, rest): (StoredCells<T>, _) =
        postcard::take_from_bytes(bytes).context("cannot deserialize the stored sketch")?;
    ensure!(
        <dyn Binned<f64, T>>::is_consistent(&cells),
        "the stored sketch has inconsistent cells or totals"
    );
    let order = (!rest.is_empty())
        .then(|| postcard::from_bytes(rest))
        .transpose();
    Ok((
        cells,
        order.context("cannot deserialize the stored autocorrelation")?,
    ))
}

/// Returns the total weight, and the effective count divided by the variance `inflation`.
pub fn get_weight_and_effective_count(totals: Totals<f64>, inflation: f32) -> (f64, f64) {
    // With unit weights both are the exact row count.
    let (weight, count) = if totals.weight == totals.squared_weight {
        (totals.count as f64, totals.count as f64)
    } else {
        (totals.weight.into(), totals.effective_count().into())
    };
    (weight, (count / f64::from(inflation)).max(count.min(1.0)))
}

/// The distribution of one field, with its autocorrelation.
#[derive(Clone, Default)]
pub struct DensitySketch {
    sketch: HostSketch,
    contrasts: BlockContrasts<f64>,
}

impl DensitySketch {
    /// Returns the cells, and the record of the rows' order.
    pub fn compute_view(&self) -> (StoredCells<Moments>, Spectrum) {
        let samples = collect_cells(&self.sketch);
        let spectrum = self.contrasts.compute_spectrum(&samples);
        (samples, spectrum)
    }
}

impl Accumulator for DensitySketch {
    const ACCEPTS_DEVICE_SKETCHES: bool = true;

    fn create_empty() -> Self {
        Self::default()
    }

    fn insert_rows(&mut self, columns: &[&[f64]]) {
        self.contrasts.extend(&mut self.sketch, columns[0]);
    }

    fn scale_weights(&mut self, factor: f32) {
        let result = self.contrasts.scale(&mut self.sketch, factor);
        debug_assert!(
            result.is_ok(),
            "the decay factor {factor} is outside (0, 1]"
        );
    }

    fn into_bytes(self) -> Vec<u8> {
        let (samples, spectrum) = self.compute_view();
        serialize_with_order(&samples, &spectrum)
    }

    fn into_compact_bytes(self) -> Vec<u8> {
        let (samples, spectrum) = self.compute_view();
        serialize_step(&samples, &spectrum)
    }

    fn summarize_rows(columns: &[&[f64]]) -> Vec<u8> {
        let values = columns[0];
        serialize_new_step::<Moments, _>(
            values,
            |_| (),
            |cells| BlockContrasts::compute_slice_spectrum(values, cells),
        )
    }

    fn merge_serialized(&mut self, bytes: &[u8], factor: f32) -> Result<()> {
        self.merge_in_mode(bytes, factor, MergeMode::Consecutive)
    }

    fn merge_in_mode(&mut self, bytes: &[u8], factor: f32, mode: MergeMode) -> Result<()> {
        let (cells, spectrum) = deserialize_with_spectrum(bytes)?;
        let (Self { sketch, contrasts }, other) = (self, (&cells, &spectrum));
        Ok(match mode {
            MergeMode::Consecutive => contrasts.merge(sketch, other, factor),
            MergeMode::Concurrent => contrasts.merge_concurrent(sketch, other, factor),
        }?)
    }

    fn pool_serialized(parts: &[&[u8]]) -> Result<Vec<u8>> {
        let parts = parts.iter().map(|part| deserialize_with_spectrum(part));
        let (parts, mut sketch) = (parts.collect::<Result<Vec<_>>>()?, HostSketch::default());
        parts
            .iter()
            .try_for_each(|(cells, _)| sketch.merge(cells, 1.0))?;
        let (samples, parts) = (
            sketch.view(),
            parts.iter().map(|(cells, spectrum)| (cells, spectrum)),
        );
        Ok(serialize_with_order(
            &samples,
            &Spectrum::from_concurrent_parts(&samples, parts),
        ))
    }
}

/// A sketch whose order was not recorded gets the spectrum of independent samples.
fn deserialize_with_spectrum(bytes: &[u8]) -> Result<(StoredCells<Moments>, Spectrum)> {
    let (cells, spectrum) = deserialize_with_order(bytes)?;
    let spectrum = spectrum.unwrap_or_else(|| {
        Spectrum::from_independent_samples(cells.0.weight, cells.0.effective_count())
    });
    Ok((cells, spectrum))
}

/// The distribution of x with sums of y, and a sample of the rows for their autocorrelation.
#[derive(Clone, Default)]
pub struct RegressionSketch {
    pub sketch: HostSketch<Responses<f64>>,
    pub pairs: RowPairs<f64>,
}

impl Accumulator for RegressionSketch {
    fn create_empty() -> Self {
        Self::default()
    }

    fn insert_rows(&mut self, columns: &[&[f64]]) {
        let (x, y) = (columns[0], columns[1]);
        self.sketch.extend_pairs(x, y);
        self.pairs.extend(x, y);
    }

    fn scale_weights(&mut self, factor: f32) {
        let result = self.sketch.scale(factor);
        debug_assert!(
            result.is_ok(),
            "the decay factor {factor} is outside (0, 1]"
        );
        self.pairs.scale(factor);
    }

    fn into_bytes(self) -> Vec<u8> {
        serialize_with_order(&self.sketch.view(), &self.pairs)
    }

    fn into_compact_bytes(mut self) -> Vec<u8> {
        self.pairs.shrink_to(STEP_PAIRS);
        serialize_step(&self.sketch.view(), &self.pairs)
    }

    fn summarize_rows(columns: &[&[f64]]) -> Vec<u8> {
        let (x, y, mut pairs) = (columns[0], columns[1], RowPairs::default());
        pairs.extend(x, y);
        pairs.shrink_to(STEP_PAIRS);
        serialize_new_step::<Responses<f64>, _>(x, |row| y[row], |_| &pairs)
    }

    fn merge_serialized(&mut self, bytes: &[u8], factor: f32) -> Result<()> {
        let (cells, pairs) = deserialize_with_order(bytes)?;
        self.sketch.merge(&cells, factor)?;
        if let Some(pairs) = &pairs {
            self.pairs.merge(pairs, factor);
        }
        Ok(())
    }
}
