//! The curve of y on x, from a sketch: kernel and k-NN fits with 95% bands, and the mean of y.
//!
//! A [`PairSketch`] accumulates rows. [`Regression`] reads it, and provides the estimators.
//!
//! ```
//! use densight_core::density::Kernel;
//! use densight_core::regression::{Cluster, Degree, PairSketch, Regression};
//!
//! let mut sketch = PairSketch::<f32, 64>::new();
//! for i in 0..5000 {
//!     let x = (i * 7919 % 5000) as f32 / 1000.0;
//!     sketch.insert_with(x, 20.0 + x * x)?;
//! }
//! let (view, mut scratch) = (sketch.view(), [Cluster::default(); 128]);
//! let regression = Regression::new(&view, &mut scratch).expect("the sketch is not empty");
//! let smoother = regression.smoother(Degree::Linear, Kernel::Gaussian, None);
//! let fit = smoother.at(3.0).expect("rows exist near x = 3");
//! assert!((fit.value - 29.0).abs() < 0.05);
//! # Ok::<(), densight_core::sketch::InsertError>(())
//! ```

mod average;
mod batch;
mod clusters;
mod dependence;
mod grid;
mod local;
mod nearest;
mod pooling;
mod responses;
mod selection;
mod smoother;

pub use average::Averages;
pub use clusters::{Cluster, Regression};
pub use local::{Degree, Fit};
pub use responses::{PairSketch, Responses};
pub use smoother::Smoother;
